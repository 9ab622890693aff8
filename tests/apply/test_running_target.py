"""A patch that is registered while its module is still executing."""

import importlib
import importlib.machinery
import importlib.resources
import importlib.util
import sys
import threading

import pytest

import lazypatch
from tests.support import M, plus

pytestmark = pytest.mark.forked


def test_registered_while_the_target_runs(project):
    project.write(
        {
            "m.py": "import registrar\nimport m\n" + M,
            "registrar.py": """
                import lazypatch
                from tests import support
                lazypatch.around("m:f", support.plus(10))
            """,
        }
    )
    from m import f

    assert f() == 11
    assert type(sys.modules["m"].__spec__) is importlib.machinery.ModuleSpec


def test_failure_of_a_patch_registered_while_the_target_runs(project):
    project.write({"m.py": "import lazypatch\nlazypatch.replace('m:nope', 1)"})
    with pytest.raises(lazypatch.PatchError, match="no attribute 'nope'"):
        import m  # noqa: F401
    assert "m" not in sys.modules


def test_registered_while_another_thread_runs_the_target(project):
    project.write(
        {
            "gate.py": "import threading\nstarted, go = threading.Event(), threading.Event()",
            "m.py": "import gate\ngate.started.set()\ngate.go.wait()\n" + M,
        }
    )
    import gate

    results = []
    threads = [threading.Thread(target=lambda: results.append(__import__("m").f())) for _ in "ab"]
    for thread in threads:
        thread.start()
    gate.started.wait()
    patch = lazypatch.around("m:f", plus(10))
    assert patch.state == "pending"
    gate.go.set()
    for thread in threads:
        thread.join()
    assert results == [11, 11]
