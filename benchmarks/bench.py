"""A clean venv with lazypatch and its peers, and the means to time programs in it."""

import copy
import json
import os
import platform
import shutil
import subprocess
import sys
import time
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS = ("wrapt", "importhook")
VERSIONS = """
import importlib.metadata, sys
print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in sys.argv[1:]))
"""


class Failure(SystemExit):
    """A measured program has failed. Unless someone expects that, it ends the run."""


class Bench:
    def __init__(self, folder: Path, quick: bool) -> None:
        self.quick = quick
        self.work = folder / "work"
        shutil.copytree(ROOT / "benchmarks" / "workloads", self.work)
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if "LAZYPATCH" not in name and not name.startswith(("PYTHON", "COVERAGE"))
        }
        self.environment |= {"PYTHONHASHSEED": "0", "HF_HUB_OFFLINE": "1"}
        self.environment["LAZYPATCH_CACHE"] = str(folder / "cache")
        # No pip and no setuptools in it: their .pth files would slow the bare start down.
        venv.create(folder / "venv", symlinks=True)
        self.python = str(folder / "venv" / "bin" / "python")
        pip = [sys.executable, "-m", "pip", "--python", self.python, "install", "--quiet"]
        self.run([*pip, str(ROOT), *PEERS])
        self._shared = folder / "shared"
        (packages,) = (folder / "venv" / "lib").glob("*/site-packages")
        for name in ("lazypatch", "importhook"):  # wrapt is compiled for one interpreter
            shutil.copytree(packages / name, self._shared / name)

    def on(self, python: str) -> "Bench":
        """The same bench for an interpreter that has lazypatch's dependencies."""
        other = copy.copy(self)
        other.python = os.path.abspath(shutil.which(python) or python)
        other.environment = {**self.environment, "PYTHONPATH": str(self._shared)}
        return other

    def describe(self) -> str:
        versions = self.output("-c", VERSIONS, "lazypatch", *PEERS).strip()
        machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
        return f"Python {platform.python_version()} on {machine}; {versions}"

    def rounds(self, full: int) -> int:
        return 1 if self.quick else full

    def write(self, name: str, text: str) -> Path:
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def run(self, command: list[str], env: dict[str, str] | None = None) -> str:
        environment = self.environment | (env or {})
        result = subprocess.run(
            command, cwd=self.work, env=environment, capture_output=True, text=True
        )
        if result.returncode:
            raise Failure(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
        return result.stdout

    def output(self, *arguments: object, env: dict[str, str] | None = None) -> str:
        return self.run([self.python, *map(str, arguments)], env)

    def workload(self, *arguments: object) -> dict:
        """Run a program that measures itself, and prints JSON on its last line."""
        return json.loads(self.output(*arguments).splitlines()[-1])

    def cpu_time(self, *arguments: object, env: dict[str, str] | None = None) -> float:
        """That of the program and of the children that it waits for."""
        with self._start(arguments, env or {}) as process:
            output = process.stdout.read()
            _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            raise Failure(f"{' '.join(process.args)} failed:\n{output}")
        return usage.ru_utime + usage.ru_stime

    def time_until(self, text: str, *arguments: object, env: dict[str, str] | None = None) -> float:
        """Wall-clock seconds until the program prints this text. It then runs to its end."""
        start = time.perf_counter()
        with self._start(arguments, (env or {}) | {"PYTHONUNBUFFERED": "1"}) as process:
            lines = [(line, time.perf_counter() - start) for line in process.stdout]
        moments = [moment for line, moment in lines if text in line]
        if process.returncode or not moments:
            output = "".join(line for line, _ in lines)
            raise Failure(f"{' '.join(process.args)} failed:\n{output}")
        return moments[0]

    def _start(self, arguments: tuple[object, ...], env: dict[str, str]) -> subprocess.Popen:
        command = [self.python, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.work, env=self.environment | env, **pipes)
