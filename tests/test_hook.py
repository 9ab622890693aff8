"""The import hook does not show, and gets along with other hooks."""

import importlib
import importlib.machinery
import importlib.resources
import importlib.util
import os
import sys
import traceback
import warnings

import pytest

import lazypatch
from tests.support import M, plus

pytestmark = pytest.mark.forked


@pytest.mark.parametrize("with_dummy", [False, True])
def test_frames_do_not_show(project, with_dummy):
    project.write(
        {
            "m.py": "import warnings\nwarnings.warn('old', stacklevel=2)\n" + M,
            "bad.py": "import worse",
            "worse.py": "raise ValueError",
        }
    )
    if with_dummy:
        lazypatch.dummy("gone", visible_to="bad")
    for name in ("m", "bad", "worse"):
        lazypatch.around(f"{name}:f", plus(10))
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        import m  # noqa: F401
    assert [warning.filename for warning in warned] == [__file__]
    with pytest.raises(ValueError) as caught:
        import bad  # noqa: F401
    files = [os.path.basename(frame.filename) for frame in traceback.extract_tb(caught.tb)]
    assert files == ["test_hook.py", "bad.py", "worse.py"]


@pytest.mark.parametrize("ours_first", [False, True])
def test_wrapts_hook_takes_effect_too(project, ours_first):
    import wrapt

    project.write({"m.py": M})
    seen = []
    steps = [
        lambda: lazypatch.around("m:f", plus(10)),
        lambda: wrapt.register_post_import_hook(seen.append, "m"),
    ]
    for step in steps[:: 1 if ours_first else -1]:
        step()
    import m

    assert (m.f(), seen) == (11, [m])


def test_pytests_rewriter_takes_effect_too(project):
    project.write({"m.py": M + "\ndef check(x): assert x == 2"})
    pytest.register_assert_rewrite("m")
    lazypatch.around("m:f", plus(10))
    import m

    assert m.f() == 11
    with pytest.raises(AssertionError, match="1 == 2"):
        m.check(1)


@pytest.mark.parametrize("how", ["insert", "rebind"])
def test_finder_that_is_put_first_and_used_at_once(project, how):
    project.write({"m.py": M})

    class Greedy:
        def find_spec(self, name, path, target=None):
            spec = importlib.machinery.PathFinder.find_spec(name, path) if name == "m" else None
            if spec:
                spec.loader_state = "greedy"
            return spec

    lazypatch.around("m:f", plus(10))
    finder = Greedy()
    if how == "insert":
        sys.meta_path.insert(0, finder)
    else:
        sys.meta_path = [finder] + sys.meta_path  # noqa: RUF005
    import m

    assert (m.f(), m.__spec__.loader_state, sys.meta_path[0]) == (11, "greedy", finder)


def test_uninstall_takes_the_hook_out(project):
    project.write({"m.py": M})
    finders, contents = sys.meta_path, list(sys.meta_path)
    patch = lazypatch.around("m:f", plus(10))
    lazypatch.install()
    lazypatch.uninstall()
    assert sys.meta_path is finders
    assert (sys.meta_path, patch.state) == (contents, "undone")
    lazypatch.around("m:f", plus(100))
    assert __import__("m").f() == 101
