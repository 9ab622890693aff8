"""Clusters in namespaces of their own. Their nodes cannot see the driver's folder.

The network has nothing but loopback, so nothing that an engine probes is reached. Ending the first
process of the namespace ends all the others.
"""

import secrets
import shlex
import subprocess
import sys
import sysconfig
import textwrap
import time
from pathlib import Path

from tests.support import environment

BIN = Path(sys.executable).parent
LIBRARY = {"m.py": "def f():\n    return 1\n", "n.py": "LIMIT = 1\n"}
SETS = {
    "port/patches.py": """
        import lazypatch
        import helper
        lazypatch.replace("m:f", lazypatch.ref("fast.kernels:f"))
        lazypatch.apply_diff("../diffs")
    """,
    "port/helper.py": "",
    "port/fast/__init__.py": "",
    "port/fast/kernels.py": "def f():\n    from .value import VALUE\n    return VALUE",
    "port/fast/value.py": "VALUE = 2",
    "port/credentials.py": "TOKEN = 'hunter2'",
    "port/.env": "TOKEN=hunter2",
    "diffs/series": "limit",
    "diffs/limit": "--- a/n.py\n+++ b/n.py\n@@ -1 +1 @@\n-LIMIT = 1\n+LIMIT = 5\n",
    "other.py": "import lazypatch\nlazypatch.replace('m:f', lambda: 3)",
}
WORK = """
    def work():
        import m, n
        return m.f(), n.LIMIT
    def in_child():
        import subprocess, sys
        return int(subprocess.check_output([sys.executable, "-c", "import m; print(m.f())"]))
    def displace():
        import m
        m.f = len
"""


class Cluster:
    def __init__(self, root):
        self.root, self.home, self._started = root, root / "driver", []
        self._token = secrets.token_hex(32)  # or Ray would want one in the user's home
        self.write({f"../library/{name}": text for name, text in LIBRARY.items()} | SETS)
        self.write({"../empty": "", "../elsewhere/.keep": ""})
        unshare = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
        keep = "ip link set lo up && echo up && exec sh -c 'while sleep 1; do :; done'"
        self._keeper = subprocess.Popen([*unshare, "sh", "-c", keep], stdout=subprocess.PIPE)
        assert self._keeper.stdout.readline() == b"up\n"
        first = Path(f"/proc/{self._keeper.pid}/task/{self._keeper.pid}/children").read_text()
        self._enter = ["nsenter", "--target", first.strip(), "--net", "--pid", "--mount"]

    def write(self, files):
        self.home.mkdir(exist_ok=True)
        for name, text in files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(textwrap.dedent(text))

    def node(self, host, *command, has_lazypatch=True, library="library"):
        """Start a process without lazypatch's launcher, on a machine of this name."""
        steps = [["hostname", host], ["mount", "-t", "tmpfs", "none", str(self.home)]]
        for path in Path(sysconfig.get_path("purelib")).glob("*lazypatch*"):
            cover = self.root / ("elsewhere" if path.is_dir() else "empty")
            steps += [["mount", "--bind", str(cover), str(path)]] * (not has_lazypatch)
        steps += [["cd", str(self.root / "elsewhere")], ["unset", "SHLVL"]]
        steps += [["exec", *map(str, command)]]
        script = " && ".join(map(shlex.join, steps))
        env = self._environment(host) | {"PYTHONPATH": str(self.root / library)}
        with open(self.root / f"{host}.log", "a") as log:
            command = [*self._enter, "unshare", "--mount", "--uts", "sh", "-c", script]
            self._started.append(subprocess.Popen(command, env=env, stdout=log, stderr=log))
        return self._started[-1]

    def start(self, *command):
        """On the driver's machine."""
        return subprocess.Popen(
            [*self._enter, "env", "-C", self.home, *command],
            env=self._environment("home") | {"PYTHONPATH": str(self.root / "library")},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *command, status=0):
        return finish(self.start(*command), status)

    def wait_for(self, host, words):
        deadline = time.monotonic() + 180
        while words not in (log := (self.root / f"{host}.log").read_text()):
            assert time.monotonic() < deadline and self._started[-1].poll() is None, log
            time.sleep(0.1)

    def stop(self):
        self._keeper.kill()
        self._keeper.communicate()
        for process in self._started:
            process.wait()

    def _environment(self, host):
        return environment(
            {
                "PATH": f"{BIN}:{environment()['PATH']}",
                "LAZYPATCH_CACHE": str(self.root / f"cache-{host}"),
                "RAY_USAGE_STATS_ENABLED": "0",
                "RAY_AUTH_TOKEN": self._token,
                "RAY_DEDUP_LOGS": "0",
            }
        )


def finish(process, status=0):
    """Its output and its errors. A hang is a failure."""
    try:
        output, errors = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == status, output + errors
    return output, errors


def said(errors):
    return [line for line in errors.splitlines() if line.startswith("lazypatch: ")]
