"""FastAPI under uvicorn, on 127.0.0.1."""

import contextlib
import http.client
import signal
import socket
import subprocess
import sys

import pytest

from tests.support import M, environment

pytestmark = pytest.mark.apps

APP = """
    import fastapi, m
    app = fastapi.FastAPI()
    @app.get("/")
    def read(amount: int = 0): return m.f() + amount
    @app.get("/displace")
    def displace():
        m.f = int
"""
PATCHES = """
    import lazypatch
    for target in ("fastapi:FastAPI.__call__", "starlette.routing:Router.__call__"):
        lazypatch.around(target, lambda f, _, args, kwargs: f(*args, **kwargs))
    lazypatch.around("m:f", lambda f, *_: f() + 10)
"""


@contextlib.contextmanager
def server(project, way, workers, status):
    """Gives a function that gets a path, and a list that has the server's stderr at the end."""
    project.write({"m.py": M, "app.py": APP, "patches.py": PATCHES})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "lazypatch", "--strict", "-ppatches", *way, "-m"]
        command += ["uvicorn", "app:app", f"--fd={listener.fileno()}", f"--workers={workers}"]
        options = {"cwd": project.root, "env": environment(), "pass_fds": [listener.fileno()]}
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)

        def get(path):
            connection = http.client.HTTPConnection(*listener.getsockname(), timeout=60)
            with contextlib.closing(connection):
                connection.request("GET", path)
                response = connection.getresponse()
                return response.status, response.read()

        said = []
        try:
            yield get, said
        finally:
            process.send_signal(signal.SIGTERM)
            said.append(process.communicate(timeout=60)[1])
    assert process.returncode == status, said[0]


def test_pass_through_around_on_the_application(project):
    with server(project, [], workers=1, status=-signal.SIGTERM) as (get, _):
        assert get("/?amount=5") == (200, b"16")
        assert get("/?amount=five")[0] == 422


@pytest.mark.parametrize("way", [[], ["exec", sys.executable]])
@pytest.mark.parametrize(("path", "status"), [("/", 0), ("/displace", 1)])
def test_strict_hears_of_a_worker(project, way, path, status):
    with server(project, way, workers=2, status=status) as (get, said):
        assert get(path)[0] == 200
    assert ("displaced m:f" in said[0]) == bool(status)
