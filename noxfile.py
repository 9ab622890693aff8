"""The project's checks. Each Python that a session names must be on PATH."""

import os
import shutil
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.download_python = "never"
nox.options.error_on_missing_interpreters = True

ROOT = Path(__file__).parent.resolve()

# A library is compiled as it is first imported, which spares most of its files.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Make uv see the local wheels that pip sees, such as torch's CPU build.
if links := os.environ.get("PIP_FIND_LINKS", "").split():
    os.environ.setdefault("UV_FIND_LINKS", ",".join(links))

SUITE = "not apps and not heavy and not megatron and not kfp and not clusters"
SHORT_SUITE = f"{SUITE} and (races or not system)"


def skip_the_last_collection(session):
    """A process that has loaded torch or Ray spends a quarter of its time on it, as it exits."""
    for packages in Path(session.virtualenv.location).glob("lib/python3.*/site-packages"):
        (packages / "quick_exit.pth").write_text("import atexit, gc; atexit.register(gc.freeze)\n")


@nox.session(python=["3.10", "3.11", "3.12", "3.13", "3.14t", "3.15"])
def tests(session):
    """The suite, less the tests on heavy libraries."""
    session.install("-e", ".[test]")
    session.run("pytest", "-n", "auto", "-m", SUITE, *session.posargs)


@nox.session(python=["3.12", "3.14t"])
def core(session):
    """For the Pythons between the oldest and the newest. Without the GIL, the races matter too."""
    session.install("-e", ".[test]")
    chosen = f"{SHORT_SUITE} and not commands" + " and not races" * (session.python[-1] != "t")
    session.run("pytest", "-n", "auto", "-m", chosen, *session.posargs)


@nox.session(python="3.10")
def oldest(session):
    """The suite, with the lowest release of each dependency that pyproject.toml allows."""
    required = nox.project.load_toml(ROOT / "pyproject.toml")["project"]["dependencies"]
    session.install("-e", ".[test]", *(text.replace(">=", "==", 1) for text in required))
    session.run("pytest", "-n", "auto", "-m", SHORT_SUITE, *session.posargs)


@nox.session(python="3.10")
@nox.parametrize("pytest", ["6.2.5", "7.0.0", "8.0.0"])
def plugin(session, pytest):
    """The plugin's tests under old releases of pytest, each of which imports the plugin."""
    session.install("-e", ".", f"pytest=={pytest}", "pytest-forked", "pytest-xdist")
    session.run("pytest", "-n", "auto", "tests/test_pytest_plugin.py", *session.posargs)


@nox.session(python=["3.11", "3.15"])
def apps(session):
    """The tests on FastAPI, uvicorn, pydantic, attrs, IPython, Django and requests."""
    session.install("-e", ".[test,apps]")
    session.run("pytest", "-n", "auto", "-m", "apps", *session.posargs)


@nox.session(python="3.11")
def heavy(session):
    """The tests on torch, transformers and megatron-core 0.16.1."""
    session.install("-e", ".[test,heavy]")
    skip_the_last_collection(session)
    session.run("pytest", "-n", "auto", "-m", "heavy", *session.posargs)


@nox.session(python="3.12", venv_backend="micromamba")
def megatron(session):
    """Training on megatron-core 0.21, with conda-forge's CPU build of torch and no triton."""
    session.conda_install("pytorch-cpu=2.13", channel="conda-forge")
    session.install("megatron-core==0.21.0", "pyyaml", "-e", ".[test]")
    skip_the_last_collection(session)
    session.run("pytest", "-n", "auto", "-m", "megatron", *session.posargs)


@nox.session(python="3.11")
def kfp(session):
    """The integration example on kfp 1.8, which needs distutils and lib2to3."""
    session.install("-e", ".[test]", "kfp==1.8.22")
    session.run("pytest", "-n", "auto", "-m", "kfp", *session.posargs)


@nox.session(python="3.12")
def clusters(session):
    """The tests on Ray and Dask. They need iproute2, and the right to make namespaces."""
    session.install("-e", ".[test,ray,distributed]", "ray[default,serve]")
    skip_the_last_collection(session)
    session.run("pytest", "-n", "auto", "--dist", "loadfile", "-m", "clusters", *session.posargs)


@nox.session(venv_backend="venv")
def windows(session):
    """The tests that need no fork, on conda-forge's Python for Windows, under wine."""
    folder = Path(session.create_tmp()).resolve()
    session.env.update(WINEPREFIX=str(folder / "prefix"), WINEDEBUG="-all")
    session.env["WINEDLLOVERRIDES"] = "mscoree,mshtml="  # or wine would offer to download them
    python, wheels = folder / "venv/Scripts/python.exe", folder / "wheels"

    def wine(*words):
        """Python for Windows takes pipes for its standard streams, and no files."""
        piped = 'set -o pipefail; wine "$@" </dev/null 2>&1 | cat'
        session.run("bash", "-c", piped, "wine", *map(str, words), external=True)

    if not python.exists():
        conda = ("--platform", "win-64", "--override-channels", "--channel", "conda-forge")
        create = ("micromamba", "create", "--quiet", "--yes", "--prefix", folder / "python")
        session.run(*create, *conda, "python=3.11", external=True)
        shutil.rmtree(folder / "python/lib", ignore_errors=True)  # it would hide Windows's Lib
        wine(folder / "python/python.exe", "-m", "venv", folder / "venv")
    tools = ("pytest>=9.1,<9.2", "pytest-xdist", "hypothesis", "coverage", "colorama")
    session.run("pip", "wheel", "--no-deps", "--wheel-dir", wheels, ".", silent=True)
    [own] = wheels.glob("lazypatch-*.whl")
    for_windows = ("--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:")
    session.run("pip", "download", "--dest", wheels, *for_windows, own, *tools, silent=True)
    install = ("install", "--quiet", "--force-reinstall", "--no-index", "--find-links", wheels)
    wine(python, "-m", "pip", *install, "lazypatch", *tools)
    wine(
        python.with_name("pytest.exe"), "-n", "2", "-m", SUITE, r"--basetemp=C:\t", *session.posargs
    )


@nox.session
def lint(session):
    """ruff on all code, and strict mypy on the source."""
    session.install("-e", ".[test]", "ruff", "mypy")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")


@nox.session(venv_backend="venv")
def install(session):
    """The README's example, away from the checkout: from a wheel, then from a git URL."""
    folder, example = Path(session.create_tmp()).resolve(), ROOT / "docs/examples/first"
    session.run("pip", "wheel", "--no-deps", "--wheel-dir", folder, ".", silent=True)
    session.chdir(folder)
    for source in (*folder.glob("lazypatch-*.whl"), f"git+{ROOT.as_uri()}"):
        session.install("--force-reinstall", str(source))
        sets = ("-p", example / "patches.py", "-p", example / "fix.patch")
        output = session.run("lazypatch", "--strict", *sets, example / "script.py", silent=True)
        child = "import statistics; print(statistics.mean([]))"
        own_path = ("env", "PYTHONPATH=elsewhere", "python", "-c", child)
        output += session.run("lazypatch", "exec", *sets, *own_path, silent=True)
        if output != "mean of [1, 2, 6]\n3\nmean of []\n0\nmean of []\n0\n":
            session.error(f"installed from {source}, the example printed {output!r}")


@nox.session
def invisibility(session):
    """CPython's own import tests, with and without the hook. Needs its `test` package."""
    session.install("-e", ".")
    session.run("python", "tests/invisibility.py", *session.posargs)
