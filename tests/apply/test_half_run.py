"""A patch can be due while the modules that it needs are only half run."""

import importlib.util
import sys

import pytest

import lazypatch
from tests.support import M, two

# Importing logging imports threading, and packaging and wrapt import logging or threading.
PATCHES = {
    "requires": "lazypatch.wrap('threading:Thread.run', lambda f: f, requires='wrapt')",
    "in email": "lazypatch.wrap('email.errors:MessageError', lambda f: f, requires='wrapt')",
    "in re": "lazypatch.wrap('enum:unique', lambda f: f, requires='wrapt')",
    "a proxy": "lazypatch.replace('reprlib:f', Thing(), missing='add'); "
    "lazypatch.around('reprlib:f', print)",
}


@pytest.mark.parametrize("patch", PATCHES)
def test_library_that_lazypatch_needs_meets_a_half_run_module(project, patch):
    folders = [str(project.root), *sys.path]
    program = f"""if True:
        import sys
        sys.path += {folders!r}
        import lazypatch
        class Thing: __call__ = print
        {PATCHES[patch]}
        import logging, email.parser
        print(*{{each.state for each in lazypatch.patches()}}, lazypatch.verify().ok)
    """
    assert project.python("-S", "-c", program).stdout == "applied True\n"


@pytest.mark.forked
@pytest.mark.parametrize("source", ["from . import helper\n" + M, M + "\nfrom . import helper"])
def test_module_that_is_being_run_by_its_path(project, source):
    project.write({"p/__init__.py": "", "p/helper.py": "", "p/model.py": source})
    lazypatch.replace("p.model:f", two)
    spec = importlib.util.spec_from_file_location("p.model", project.root / "p/model.py")
    model = sys.modules["p.model"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(model)
    assert (model.f(), lazypatch.verify().findings) == (2, ())
