"""``edit()`` changes a module's text before it is compiled."""

import importlib
import io
import itertools
import sys
import tokenize
from pathlib import Path

import pytest

import lazypatch
from lazypatch import PatchError
from lazypatch._text import tokens
from tests.edits.support import block, states, text_of
from tests.support import M, plus, run_by_hand

pytestmark = pytest.mark.forked

SOURCE = block("""
    import functools

    LIMIT = 1

    @functools.lru_cache(maxsize=1)
    def f(x):
        if x:
            a = 1
            b = 2
            return a + b
        return 1

    class C:
        def g(self):
            if True:
                a = 1
                b = 2
            return a + b
""")


@pytest.mark.parametrize(
    ("target", "old", "new", "before", "after"),
    [
        ("m:f", "a + b", "a - b", "a + b\n    return 1", "a - b\n    return 1"),
        ("m.f", "maxsize=1", "maxsize=9", "maxsize=1", "maxsize=9"),
        ("m:LIMIT", "1", "2", "LIMIT = 1", "LIMIT = 2"),
        ("m:", "import functools", "import functools, os", "functools\n", "functools, os\n"),
        ("m.C.g", "b = 2", "b = 3\nc = 4", "2\n        return a + b\n", None),
        ("m:f", "\n  a = 1\n  b = 2\n  ", "\n  if x:\n    a = b = 3\n  ", "", ""),
    ],
)
def test_forms(project, target, old, new, before, after):
    project.write({"m.py": SOURCE})
    patch = lazypatch.edit(target, old, new)
    assert (patch.state, "m" in sys.modules) == ("pending", False)
    if after is None:
        before, after = "            b = 2\n", "            b = 3\n            c = 4\n"
    elif not after:
        before = "if x:\n        a = 1\n        b = 2\n"
        after = "if x:\n        if x:\n          a = b = 3\n"
    assert text_of("m") == SOURCE.replace(before, after) != SOURCE
    assert (patch.state, lazypatch.verify().findings) == ("applied", ())


def test_several_lines_match_at_any_indentation_and_can_be_removed(project):
    project.write({"m.py": SOURCE})
    lazypatch.edit("m:", "a = 1\nb = 2", "a = 5\n\nb = 6", count=2)
    lazypatch.edit("m:f", "if x:\n    a = 5\n\n    b = 6\n    return a + b", "")
    import m

    assert (m.f(True), m.C().g()) == (1, 11)
    assert "def f(x):\n    return 1\n" in text_of("m")


def test_all_that_the_body_builds_follows(project):
    source = """
        import dataclasses
        TABLE = []
        def register(f): TABLE.append(f); return f
        @register
        def f(): return 1
        @dataclasses.dataclass
        class Config:
            rate: int = 1
    """
    project.write({"m.py": source})
    lazypatch.edit("m:f", "1", "2")
    lazypatch.edit("m:Config", "rate: int = 1", "rate: int = 5\nsize: int = 7")
    import m

    assert (m.TABLE[0](), repr(m.Config(size=8))) == (2, "Config(rate=5, size=8)")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            ("m:f", "a + c", "0"),
            ["old text is not there", "nearest", "   10:         return a + b"],
        ),
        (("m:f", "a = 1\nb = 3", "0"), ["    8:         a = 1\n    9:         b = 2"]),
        (("m:f", "1", "2"), ["stands 3 times, not 1", "count=3", "    5: @functools", "   11: "]),
        (("m:f", "a * b", "a + b"), ["but the new text is"]),
        (("m:f", "a + b", "a +"), ["does not compile", "line 10", "return a +"]),
        (("m:ff", "a", "b"), ["no attribute 'ff'; did you mean 'f'"]),
        (("m:C.h", "a", "b"), ["no attribute 'h'"]),
        (("m.functools", "a", "b"), ["write 'functools:'"]),
    ],
)
def test_misfit_says_what_is_there(load, arguments, words):
    load(SOURCE)
    with pytest.raises(PatchError) as failure:
        lazypatch.edit(*arguments)
        __import__("m")
    assert all(word in str(failure.value) for word in words), failure.value


def test_failure_fails_each_import_until_undo(project):
    project.write({"m.py": M})
    good, bad = lazypatch.edit("m:f", "1", "2"), lazypatch.edit("m:f", "1", "3")
    for _ in range(2):
        with pytest.raises(PatchError, match="old text is not there"):
            __import__("m")
    assert (states(), lazypatch.verify().ok) == (["pending", "failed"], False)
    bad.undo()
    assert (__import__("m").f(), good.state) == (2, "applied")


def test_the_edit_that_breaks_the_syntax_is_blamed(project):
    project.write({"m.py": "a = 1\nb = 2\nc = 3"})
    for old, new in (("1", "5"), ("2", "("), ("3", "6")):
        lazypatch.edit("m:", old, new)
    with pytest.raises(PatchError, match="does not compile"):
        __import__("m")
    assert states() == ["pending", "failed", "pending"]


@pytest.mark.parametrize(
    ("files", "target"),
    [
        ({"p/__init__.py": "from p.impl import f"}, "p:f"),
        ({"p/__init__.py": "from p.impl import *"}, "p.f"),
        ({"p/__init__.py": "from p import impl\nclass C(impl.Base): pass"}, "p:C.g"),
    ],
)
def test_re_export_is_answered_with_the_defining_module(project, files, target):
    project.write({"p/impl.py": M + "\nclass Base:\n  def g(self): return 1", **files})
    lazypatch.edit(target, "1", "2", missing="skip")
    with pytest.raises(PatchError, match=r"write 'p\.impl:(f|Base\.g)'"):
        __import__("p")


def test_dotted_spelling_in_a_package(project):
    project.write({"p/__init__.py": "class C:\n  " + M, "p/m.py": M})
    lazypatch.edit("p.C.f", "1", "2")
    lazypatch.edit("p.m.f", "1", "3")
    import p.m

    assert (p.C.f(), p.m.f(), lazypatch.verify().findings) == (2, 3, ())


def test_order_and_the_layers_above(project):
    project.write({"m.py": M + "\nSEEN = f()"})
    fingerprint = project.python("-c", "import lazypatch as l; print(l.fingerprint('m:f'))").stdout
    lazypatch.around("m:f", plus(100), early=False)
    lazypatch.around("m:f", plus(10), early=True)
    lazypatch.edit("m:f", "1", "2")
    lazypatch.edit("m:f", "2", "3", expect=fingerprint.strip())
    import m

    assert (m.f(), m.SEEN, lazypatch.original("m:f")()) == (113, 13, 3)
    assert lazypatch.fingerprint("m:f") == fingerprint.strip()
    assert "return 3" in text_of("m")


@pytest.mark.parametrize("target", ["m:f", "m:"])
def test_expect(project, target):
    project.write({"m.py": M})
    fingerprint = lazypatch.fingerprint(target)
    lazypatch.edit(target, "1", "2", expect=fingerprint).undo()
    project.write({"m.py": "def f(): return 1 + 0"})
    del sys.modules["m"]
    lazypatch.edit(target, "1", "2", expect=fingerprint)
    with pytest.raises(PatchError, match="upstream changed"):
        __import__("m")


def test_guards_are_asked_before_each_execution(project):
    project.write({"m.py": M})
    seen, answers = [], [False, True]

    def when():
        seen.append(hasattr(sys.modules["m"], "f"))
        return answers.pop()

    lazypatch.edit("m:f", "1", "2", when=when, reason="why", origin="here:1")
    lazypatch.edit("m:f", "gone", "", requires="not-installed")
    lazypatch.edit("m:gone", "1", "2", missing="skip")
    import m

    assert (m.f(), states(), seen) == (2, ["applied", "skipped", "skipped"], [False])
    assert (importlib.reload(m).f(), states(), text_of("m")) == (1, ["skipped"] * 3, M + "\n")


def test_absent_submodule(project):
    project.write({"p/__init__.py": "", "q/__init__.py": "", "q/mod.py": ""})
    skipped = lazypatch.edit("p.gone:", "1", "2", missing="skip")
    lazypatch.edit("q.mud:f", "1", "2")
    assert (__import__("p").__name__, skipped.state) == ("p", "skipped")
    with pytest.raises(PatchError, match="did you mean 'mod'"):
        __import__("q")


def test_group_falls_back_to_another_edit(project):
    project.write({"m.py": "X = 1\nY = 1"})
    with lazypatch.group("g", on_failure=lambda _: lazypatch.edit("m:Y", "1", "3")) as group:
        lazypatch.edit("m:X", "1", "2")
        lazypatch.edit("m:Y", "7", "2")
    import m

    assert (m.X, m.Y, states(group)) == (1, 3, ["undone", "failed"])


@pytest.mark.parametrize(
    ("old", "new", "upstream"),
    [
        ("a + b", "a + b + 1", ("a + b\n    return 1", "a + b + 1\n    return 1")),
        (
            "a + b",
            "0\nreturn a + b",
            ("return a + b\n    r", "return 0\n        return a + b\n    r"),
        ),
        (
            "a = 1\nb = 2",
            "if 7:\n    a = 1\n    b = 2",
            ("x:\n        a = 1\n        b", "x:\n        if 7:\n            a = 1\n            b"),
        ),
    ],
)
def test_edit_that_upstream_has_is_not_made_twice(project, old, new, upstream):
    project.write({"m.py": SOURCE, "n.py": SOURCE.replace(*upstream)})
    lazypatch.edit("m:f", old, new)
    lazypatch.edit("n:f", old, new)
    assert text_of("m") == text_of("n") == SOURCE.replace(*upstream)
    assert states() == ["applied", "skipped"]


def test_failed_import_leaves_the_edit_pending(project):
    project.write({"m.py": "X = 1\nraise KeyError(X)"})
    patch = lazypatch.edit("m:X", "1", "2")
    with pytest.raises(KeyError, match="2"):
        __import__("m")
    assert patch.state == "pending"
    patch.undo()


@pytest.mark.parametrize(
    "source",
    [
        "# coding: latin-1\ndef f():\n    return 'é'\n".encode("latin-1"),
        "def f():\r\n    return 'é'\r\n".encode(),
        "\ufeffdef f():\n    return 'é'".encode(),
    ],
)
def test_files_as_they_are_saved(load, source):
    load(source)
    lazypatch.edit("m:f", "def f():\r\n    return 'é'", "def f():\n    return 'ü'")
    assert (__import__("m").f(), "'ü'" in text_of("m")) == ("ü", True)


def test_character_that_the_file_cannot_hold(project):
    project.write({"m.py": b"# coding: latin-1\nX = 'a'"})
    lazypatch.edit("m:X", "a", "€")
    with pytest.raises(PatchError, match=r"iso-8859-1, which has no '\\u20ac'"):
        __import__("m")


def test_another_tools_loader_is_refused(project):
    project.write({"m.py": M})
    machinery = importlib.machinery

    class Rewriter(machinery.SourceFileLoader):
        def source_to_code(self, data, path, *args, **options):
            return compile(data, path, "exec")

    sys.path_importer_cache[str(project.root)] = machinery.FileFinder(
        str(project.root), (Rewriter, [".py"])
    )
    lazypatch.edit("m:f", "1", "2")
    with pytest.raises(PatchError, match="Rewriter, does not simply run a source file"):
        __import__("m")


def test_module_that_is_loaded_past_the_hook_is_missed(project):
    project.write({"m.py": M})
    lazypatch.edit("m:f", "1", "2")
    for _ in ("pending", "applied"):
        run_by_hand("m", project.root / "m.py")
        assert [finding.kind for finding in lazypatch.verify().findings] == ["missed"]
        del sys.modules["m"]
        __import__("m")


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (((sys, "f"), "a", "b"), {}, "takes a string"),
        (("m", "a", "b"), {}, "malformed target"),
        (("m:f", b"a", "b"), {}, "old as a string"),
        (("m:f", "a", None), {}, "new as a string"),
        (("m:f", " \n", "b"), {}, "needs some old text"),
        (("m:f", "a", "b"), {"count": 0}, "at least 1"),
        (("m:f", "a", "b"), {"count": True}, "whole number"),
        (("m:f", "a", "b"), {"missing": "add"}, "'error' or 'skip'"),
        (("m:f", "a", "b"), {"early": True}, "no option 'early'"),
    ],
)
def test_bad_arguments_register_nothing(project, arguments, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        lazypatch.edit(*arguments, **options)
    assert lazypatch.patches() == ()


@pytest.mark.parametrize(
    ("line", "old"),
    [
        ("f(timeout=50)", "timeout=5"),
        ("f(read_timeout=5)", "timeout=5"),
        ("f(timeout=5.5)", "timeout=5"),
        ("f(0.5)", "5"),
        ("f(1e-5)", "-5"),
        ("f(größe)", "gr"),
        ("f(a <= b)", "a <"),
        ("f(a ** b)", "* b"),
        ("f(f'{retries + 10}')", "retries + 1"),
        ("f(int(x))  # faster than round(x)", "round(x)"),
        ("f('\"')  # if x is not None:", "if x is not None:"),
        ("f('''\n''')  # x", "x"),
    ],
)
def test_old_text_matches_no_half_token_and_no_comment(load, line, old):
    load(f"def g():\n    {line}\n".encode())
    with pytest.raises(PatchError, match="except in a comment or as a part of a longer token"):
        lazypatch.edit("m:g", old, "0")
        __import__("m")


@pytest.mark.parametrize(
    ("line", "old", "new", "result"),
    [
        ("f(5, 50, 0.5)  # was 5", "5", "6", "f(6, 50, 0.5)  # was 5"),
        ("f(1, 10)", "1", "10", "f(10, 10)"),
        ("f('http://old#top')", "ld#t", "ld#s", "f('http://old#sop')"),
        ("f('\\'#', x)", "x", "y", "f('\\'#', y)"),
        ("f(f'{x:#x} {{50}}', z)", "{5", "{6", "f(f'{x:#x} {{60}}', z)"),
        ("f(f'{x:#x}', z)", "z", "y", "f(f'{x:#x}', y)"),
        ("f(x)  # noqa", "f(x)  # noqa", "f(y)", "f(y)"),
        ("f(x)  # is too slow", "too slow", "fast", "f(x)  # is fast"),
        ("f(x.y)", "y", "z", "f(x.z)"),
        ("f(x=-1)", "x=", "y=", "f(y=-1)"),
    ],
)
def test_whole_tokens_parts_of_strings_and_prose_match(project, line, old, new, result):
    project.write({"m.py": f"def g():\n    {line}\n"})
    lazypatch.edit("m:g", old, new)
    assert text_of("m") == f"def g():\n    {result}\n"


@pytest.mark.parametrize("name", ["tokenize", "_pydecimal", "argparse", "pydoc", "fractions"])
def test_tokens_end_where_python_says(name):
    text = Path(importlib.import_module(name).__file__).read_bytes()
    text = text.decode().encode("ascii", "replace")  # so that columns are offsets
    starts = [0, *itertools.accumulate(map(len, text.splitlines(keepends=True)))]
    expected = {tokenize.COMMENT: tokens.IN_COMMENT}
    expected |= dict.fromkeys((tokenize.NAME, tokenize.NUMBER, tokenize.OP), tokens.IN_TOKEN)
    roles, depth, count = tokens.roles(text), 0, 0
    for token in tokenize.tokenize(io.BytesIO(text).readline):
        kind = tokenize.tok_name[token.type]
        depth += kind.endswith("STRING_START") - kind.endswith("STRING_END")
        if token.type in expected and not depth:
            start, count = starts[token.start[0] - 1] + token.start[1], count + 1
            inside = [expected[token.type]] * (len(token.string) - 1)
            assert list(roles[start : start + len(token.string)]) == [tokens.FREE, *inside], token
    assert count > 1000


@pytest.mark.parametrize("target", ["m:C.run", "m:decorated", "m:LIMIT"])
def test_expect_takes_what_fingerprint_gives_for_an_assignment(project, target):
    source = """
        import functools
        def slow(): return 1
        decorated = functools.cache(slow) if 1 else 0
        LIMIT = 1
        class C:
            def slow(self): return 1
            run = slow if 1 else 0
    """
    project.write({"m.py": source})
    fingerprint = lazypatch.fingerprint(target)
    del sys.modules["m"]
    patch = lazypatch.edit(target, "1", "2", expect=fingerprint)
    assert ("2" in text_of("m"), patch.state) == (True, "applied")


def test_code_does_not_match_in_a_docstring_alone(project):
    source = 'def f(timeout=50):\n    """Waits for timeout=50 s."""\n    return (\n    "a=1")\n'
    project.write({"m.py": source, "n.py": source})
    lazypatch.edit("m:f", "timeout=5", "timeout=9")
    with pytest.raises(PatchError, match="stands only in a docstring"):
        __import__("m")
    for old, new in (("Waits", "Sleeps"), ("timeout=50 s", "a minute"), ("a=1", "a=2")):
        lazypatch.edit("n:f", old, new)
    assert (__import__("n").f.__doc__, __import__("n").f()) == ("Sleeps for a minute.", "a=2")
