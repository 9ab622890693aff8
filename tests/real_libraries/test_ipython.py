"""IPython's ``%autoreload 2``, which gives new code to the functions that are in use."""

import pytest

pytestmark = pytest.mark.apps

NOTEBOOK = """
    import os, pathlib, time
    from IPython.core.interactiveshell import InteractiveShell
    run = InteractiveShell.instance().run_cell
    run("%load_ext autoreload")
    run("%autoreload 2")
    run("import lazypatch, m, patches")
    run("print(m.f(), lazypatch.verify().ok)")
    file = pathlib.Path({file!r})
    file.write_text(file.read_text().replace({old!r}, {new!r}))
    os.utime(file, (time.time() + 2,) * 2)
    run("print(m.f(), *(finding.kind for finding in lazypatch.verify().findings))")
"""
PATCHES = {
    "replace": "@lazypatch.replace('m:f')\ndef mine():\n    return 50\n",
    "around": "@lazypatch.around('m:f')\ndef mine(f, *_):\n    return 50\n",
}


def edit_in_a_notebook(project, verb, **edit):
    patches = "import lazypatch\n" + PATCHES[verb]
    project.write({"m.py": "def f():\n    return 1\n", "patches.py": patches})
    output = project.code(NOTEBOOK.format(**edit), env={"IPYTHONDIR": str(project.root)})
    before, after = output.splitlines()
    assert before == "50 True"
    return after


@pytest.mark.parametrize("verb", PATCHES)
@pytest.mark.parametrize("new", ["return 2", "return 2\nclass Added: pass"])
def test_saving_the_target_displaces_the_patch(project, verb, new):
    after = edit_in_a_notebook(project, verb, file="m.py", old="return 1", new=new)
    assert after == "2 displaced"


@pytest.mark.parametrize("verb", PATCHES)
def test_saving_the_patch_is_no_finding(project, verb):
    assert edit_in_a_notebook(project, verb, file="patches.py", old="50", new="60") == "60"
