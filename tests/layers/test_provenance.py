"""Who holds a replacement as a copy, and how little source is read to tell."""

import importlib
import importlib.util
import sys

import pytest

import lazypatch
from tests.support import M, plus

pytestmark = pytest.mark.forked
FILES = {"m.py": M, "r.py": "def g(): return 2"}


@pytest.fixture
def parsed(project):
    """The source of each file that is parsed, and not just compiled for its import."""
    project.write(FILES)
    sources = []

    def note(event, arguments):
        if event == "compile" and arguments[1] == "<lazypatch>":
            sources.append(arguments[0])

    sys.addaudithook(note)
    return sources


def load(project, **modules):
    project.write({f"{name}.py": text for name, text in modules.items()})
    return [importlib.import_module(name) for name in modules]


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("aliases", [None, False])
def test_earlier_holder_is_no_copy_whatever_its_source(project, parsed, aliases, is_loaded):
    (old,) = load(project, old="import r\nmine = getattr(r, 'g')")
    if is_loaded:
        import m
    with lazypatch.replace("m:f", old.mine, aliases=aliases):
        import m
    assert (old.mine(), m.f()) == (2, 1)
    assert parsed == [] or not is_loaded


def test_earlier_holder_in_the_running_program_is_not_read(project):
    program = """
        import sys, lazypatch, m
        from r import g as f
        sys.addaudithook(lambda _, args: args[1:2] == ("<lazypatch>",) and print(args))
        lazypatch.replace("m:f", f).undo()
        print(f(), m.f())
    """
    project.write(FILES)
    assert project.code(program) == "2 1\n"


def test_names_that_mislead_are_settled_by_one_parse(project, parsed):
    with lazypatch.replace("m:f", importlib.import_module("r").g):
        (u,) = load(project, u="from m import f as g\nfrom r import g as f\nh = g")
    assert (u.f(), u.g(), u.h(), len(parsed)) == (2, 1, 1, 1)


def test_import_inside_a_function_of_an_older_module(project, parsed):
    (u,) = load(project, u="def load():\n  global mine\n  from m import f as mine")
    with lazypatch.replace("m:f", importlib.import_module("r").g):
        u.load()
        assert u.mine() == 2
    assert u.mine() == 1


def test_file_that_is_run_by_its_path(project, parsed):
    project.write({"plugin.py": "from m import f as a\nfrom r import g as b"})
    spec = importlib.util.spec_from_file_location("by_path", project.root / "plugin.py")
    with lazypatch.replace("m:f", importlib.import_module("r").g):
        plugin = sys.modules["by_path"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(plugin)
    assert (plugin.a(), plugin.b()) == (1, 2)


@pytest.mark.parametrize("step", [1, -1])
def test_two_functions_that_change_places(project, parsed, step):
    r, m, u = load(project, r=FILES["r.py"], m=M, u="from m import f\nfrom r import g")
    f, g = m.f, r.g
    patches = [lazypatch.replace("m:f", g), lazypatch.replace("r:g", f)]
    (later,) = load(project, later="from m import f\nfrom r import g")
    assert (m.f, u.f, later.f, r.g, later.g) == (g, g, g, f, f)
    for patch in patches[::step]:
        patch.undo()
    assert (m.f, u.f, later.f, r.g, u.g, later.g) == (f, f, f, g, g, g)


def test_stranger_that_got_it_through_a_name_which_is_patched_since(project, parsed):
    r, _, u = load(
        project, r=FILES["r.py"], middle="from r import g as f", u="from middle import f"
    )
    lazypatch.wrap("middle:f", lambda function: lambda: function())
    with lazypatch.replace("m:f", r.g):
        importlib.import_module("m")
    assert u.f is r.g


def test_known_copy_that_gets_the_replacement_at_once_is_no_stranger(project, parsed):
    r, m, u = load(project, r=FILES["r.py"], m=M, u="from m import f")
    original = m.f
    with (
        lazypatch.replace("m:f", lambda: 3),
        lazypatch.replace("m:f", r.g, override=True),
        lazypatch.around("u:f", plus(10)),
    ):
        assert importlib.reload(u).f() == 12
    assert u.f is original


@pytest.mark.parametrize("by_ref", [False, True])
@pytest.mark.parametrize("disturb", [importlib.reload, lambda last: sys.modules.pop(last.__name__)])
def test_strangers_of_a_nameless_replacement_after_the_last_module_is_gone(
    project, by_ref, disturb
):
    """The order of ``sys.modules`` then no longer tells which modules are older than the patch."""
    r, old = load(project, r="g = lambda: 2", old="from r import g")
    project.write({"m.py": M + "\nimport last", "last.py": ""})
    g = r.g
    with lazypatch.replace("m:f", lazypatch.ref("r:g") if by_ref else g):
        (u,) = load(project, u="from m import f as renamed")
        disturb(sys.modules["last"])
    assert (r.g, old.g, u.renamed) == (g, g, sys.modules["m"].f)
    assert u.renamed() == 1


def test_silent_holder_of_a_replacement_that_is_on_two_targets(project, parsed):
    r, _, n = load(project, r=FILES["r.py"], m=M, n=M)
    with lazypatch.replace("n:f", r.g), lazypatch.replace("m:f", r.g):
        (u,) = load(project, u="f = __import__('n').f")
    assert u.f is n.f
