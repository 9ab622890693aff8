"""``requires=`` on installed distributions, and a server's workers under the default verdict."""

import signal
import socket
import subprocess
import sys
import urllib.request

import pytest

from tests.support import environment

pytestmark = pytest.mark.apps


def test_requires_takes_the_import_name(project):
    program = """
        import lazypatch, yaml
        for text in ("yaml>=5", "PyYAML>=5", "yaml<5", "attr>=20"):
            print(lazypatch.around("yaml:safe_load", print, requires=text).state)
    """
    assert project.code(program).split() == ["applied", "applied", "skipped", "applied"]


@pytest.mark.parametrize(("path", "status"), [("", 0), ("displace", 1)])
def test_gunicorn(project, path, status):
    app = """
        def word(): return b"upstream"
        def app(environ, start):
            global word
            start("200 OK", []); answer = word()
            if "displace" in environ["PATH_INFO"]: word = bytes
            return [answer]
    """
    patches = "import lazypatch; lazypatch.replace('app:word', lambda: b'patched')"
    project.write({"app.py": app, "s.py": patches})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [
            sys.executable,
            "-m",
            "lazypatch",
            "exec",
            "-ps.py",
            sys.executable,
            "-m",
            "gunicorn",
        ]
        command += ["--log-level=critical", "-w2", f"--bind=fd://{listener.fileno()}", "app:app"]
        options = {
            "cwd": project.root,
            "env": environment({"HOME": str(project.root)}),
            "text": True,
        }
        server = subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=-1, **options)
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            answer = opener.open(
                f"http://127.0.0.1:{listener.getsockname()[1]}/{path}", timeout=60
            ).read()
        finally:
            server.send_signal(signal.SIGTERM)
            said = server.communicate(timeout=60)[1]
    assert (answer, server.returncode) == (b"patched", status)
    assert "displaced app:word" in said if status else said == ""
