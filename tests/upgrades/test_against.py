"""``check --json`` records the originals, and ``check --against`` tells what has changed."""

import codecs
import json
from pathlib import Path

import pytest

UPSTREAM = """
    import dataclasses
    def body(x): return x
    def wrapped(x: int, mask=None, *rest, scale=1.5, dtype=int, **more): return x
    def gone(): pass
    def held(x): return x
    def edited(x): return 1
    LIMIT = 1
    TABLE = {"k": held}
    @dataclasses.dataclass
    class Config:
        size: int = 1
"""
PATCHES = """
    import lazypatch
    def through(wrapped, instance, args, kwargs): return wrapped(*args, **kwargs)
    lazypatch.replace("up:body", lambda x: x)
    lazypatch.around("up:wrapped", through)
    lazypatch.replace("up:gone", lambda: 0, missing="add")
    lazypatch.replace("up:ours", lambda: 0, missing="add")
    lazypatch.replace("up:held", lambda *args, **kwargs: 0, in_place=True)
    lazypatch.around("up:TABLE['k']", through)
    lazypatch.edit("up:edited", "return", "return 1 +")
    lazypatch.replace("up:LIMIT", 2)
    lazypatch.wrap("up:Config", lambda cls: cls)
    lazypatch.replace("math:sqrt", abs)
    lazypatch.on_import("up", id)
"""
DAMAGED = (
    '{"format": 1, "findings": [], "patches": [{"target": "up:f", "state": "applied", '
    '"fingerprint": "0", %s}]}'
)
REORDERED = (
    "its parameters now come in the order mask, x; the default of x was absent, and is now None; "
    "the default of mask was None, and is now absent"
)


@pytest.fixture
def lock(project):
    project.write({"up.py": UPSTREAM, "patches.py": PATCHES})
    output = project.lazypatch("check", "-ppatches.py", "--json").stdout
    project.write({"lock.json": output})
    return json.loads(output)


@pytest.fixture(params=[[], ["--no-import"]])
def way(request):
    return request.param


def drift(project, *options, status):
    command = ("check", "-ppatches.py", "--against", "lock.json", "--json", *options)
    report = json.loads(project.lazypatch(*command, status=status).stdout)
    found = [each for each in report["findings"] if each["kind"] == "drifted"]
    return {each["patch"]["target"]: each["detail"].rpartition(";")[0] for each in found}


def test_what_is_recorded(project, lock):
    entries = {each["target"]: (each["fingerprint"], each["signature"]) for each in lock["patches"]}
    printed = project.code("import lazypatch; print(lazypatch.fingerprint('up:held'))").strip()
    assert entries["up:held"] == entries["up:TABLE['k']"] == (printed, "(x)")
    assert entries["up:wrapped"][1] == "(x, mask=None, *rest, scale=1.5, dtype=..., **more)"
    assert (entries["up:Config"][1], entries["math:sqrt"]) == ("(size=1)", (None, "(x, /)"))
    assert entries["up:ours"] == entries["up"] == (None, None)
    assert json.loads(project.lazypatch("check", "-ppatches.py", "--json").stdout) == lock


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("body(x): return x", "body(x): return x  # a comment", {}),
        ("**more): return x", "**kwargs): return 2 * x", {}),
        (
            "body(x): return x",
            "body(x): return -x",
            {"up:body": "the original's source has changed"},
        ),
        ("LIMIT = 1", "LIMIT = 3", {"up:LIMIT": "the original's source has changed"}),
        (
            "mask=None",
            "a=None, b=True",
            {"up:wrapped": "it has gained the parameters a, b; it has lost the parameter mask"},
        ),
        (
            "held(x)",
            "held(x, y=0)",
            {
                "up:held": "the original's source has changed; it has gained the parameter y",
                "up:TABLE['k']": "it has gained the parameter y",
            },
        ),
        ("x: int, mask=None", "mask, x=None", {"up:wrapped": REORDERED}),
        ("scale=1.5, dtype=int", "dtype=int, scale=1.5", {}),
        (
            "dtype=int",
            "dtype=bool",
            {"up:wrapped": "the default of dtype was int, and is now bool"},
        ),
        ("x: int,", "x, /,", {"up:wrapped": "x is now positional-only"}),
        (
            "def wrapped",
            "async def wrapped",
            {"up:wrapped": "it was a function, and is now a coroutine function"},
        ),
        ("edited(x)", "edited()", {"up:edited": "it has lost the parameter x"}),
        (
            "size: int = 1",
            "size: int = 1; depth: int = 2",
            {"up:Config": "it has gained the parameter depth"},
        ),
        (
            "def gone",
            "def ours",
            {
                "up:gone": "upstream no longer has this name, so the patch has only added it",
                "up:ours": "upstream now has this name itself",
            },
        ),
    ],
)
def test_drift(project, lock, way, old, new, expected):
    project.write({"up.py": UPSTREAM.replace(old, new)})
    assert drift(project, *way, status=int(bool(expected))) == expected


def test_fork_of_a_file(project):
    patches = "import lazypatch; lazypatch.redirect('pkg.m', 'fork.py')"
    project.write({"pkg/m.py": "X = 1", "pkg/other.py": "", "fork.py": "", "patches.py": patches})
    project.write({"lock.json": project.lazypatch("check", "-ppatches.py", "--json").stdout})
    project.write({"fork.py": "X = 5"})
    assert drift(project, status=0) == {}
    project.write({"pkg/m.py": "X = 20"})
    assert drift(project, status=1) == {"pkg.m": "the original's source has changed"}
    (project.root / "pkg/m.py").unlink()
    assert "no longer has this name" in drift(project, status=1)["pkg.m"]
    assert "added      pkg.m" in project.lazypatch("check", "-ppatches.py").stdout
    project.write({"fork.py": "def f(:"})
    assert "SyntaxError" in project.lazypatch("check", "-ppatches.py", status=1).stdout


def test_patch_that_is_skipped_since_its_target_is_gone(project):
    patches = """
        import lazypatch, sys
        lazypatch.replace("up:A", 2, missing="skip", when=lambda: True)
        lazypatch.replace("up:B", 2, missing="skip", when=lambda: hasattr(sys.modules["up"], "B"))
        lazypatch.replace("up:NEVER", 2, missing="skip")
    """
    project.write({"up.py": "A = B = 1", "patches.py": patches})
    project.write({"lock.json": project.lazypatch("check", "-ppatches.py", "--json").stdout})
    project.write({"up.py": ""})
    [(target, detail)] = drift(project, status=1).items()
    assert target == "up:A" and detail.startswith("it is now skipped, since module up has no")


def test_patches_may_move_change_their_spelling_and_be_new(project, lock):
    patches = PATCHES.replace("up:body", "up.body") + "    lazypatch.around('os:getenv', through)"
    project.write({"other/p.py": patches, "up.py": UPSTREAM.replace("body(x)", "body(y)")})
    result = project.lazypatch("check", "-pother/p.py", "--against=lock.json", status=1)
    assert "drifted    up.body" in result.stdout and "gained the parameter y" in result.stdout
    assert result.stderr == "lazypatch: the lock file has nothing on os:getenv\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lock_file_as_windows_saves_it(project, lock, encoding):
    text = json.dumps(lock, indent=2).replace("\n", "\r\n")
    project.write({"lock.json": codecs.encode(text, encoding)})
    assert drift(project, status=0) == {}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "there is no such file"),
        ("", "it is not JSON"),
        ("[]", "no report of"),
        (DAMAGED % '"signature": "(x, ", "original": {}', "no report of"),
        (DAMAGED % '"signature": null, "original": {"source": [1]}', "no report of"),
        ('{"format": 2}', "the format 2"),
        ('{"format": 1, "findings": [], "patches": [{"target": "up:f"}]}', "no fingerprints"),
    ],
)
def test_bad_lock_file(project, content, words):
    project.write(
        {"up.py": UPSTREAM, "patches.py": PATCHES} | ({} if content is None else {"x": content})
    )
    result = project.lazypatch("check", "-ppatches.py", "--against", "x", status=2)
    assert words in result.stderr and "Traceback" not in result.stderr and not result.stdout


def test_only_check_takes_it(project):
    assert "belongs to" in project.lazypatch("--against", "x", "-c", "", status=2).stderr


OF_THE_LAST_RELEASE = """
    import dataclasses, functools
    EPS = 1e-5
    def body(x, axis=-1, eps=EPS, size=2**4, kind=int): return x
    def plain(function): return lambda *args, **kwargs: function(*args, **kwargs)
    @plain
    def hidden(x): return x
    @functools.cache
    def cached(x): return x
    run = body
    LIMITS = {"wait": 5}
    @dataclasses.dataclass
    class Config:
        size: int = 1
        @classmethod
        def load(cls, path=("a", 1)): pass
    def edited(x=-1): return 1
"""
ITS_PATCHES = """
    import lazypatch
    for name in ("body", "hidden", "cached", "run", "Config.load", "LIMITS['wait']"):
        lazypatch.replace(f"up:{name}", lambda *args, **kwargs: 0, aliases=False)
    lazypatch.wrap("up:Config", lambda cls: cls)
    lazypatch.edit("up:edited", "return 1", "return 2")
"""


def test_lock_file_of_the_last_release(project, way):
    stored = (Path(__file__).parent / "lock-0.1.0.json").read_bytes()
    project.write({"up.py": OF_THE_LAST_RELEASE, "patches.py": ITS_PATCHES, "lock.json": stored})
    assert drift(project, *way, status=0) == {}
    project.write({"up.py": OF_THE_LAST_RELEASE.replace("body(x, axis=-1", "body(axis, x=-1")})
    assert drift(project, *way, status=1).keys() == {"up:body", "up:run"}


@pytest.mark.parametrize(
    ("target", "text", "changed", "words"),
    [
        ("C.f", "class C:\n    def f(self):\n        return 1", "return 2", "\n  +    return 2"),
        ("T['wait']", "T = dict(wait=1, other=0)", "wait=2", "+T = dict(wait=2"),
        ("T['a']", "T = {key: 1 for key in 'ab'}", "key: 2", "source has changed"),
        ("f", "WAIT = 1\ndef f(wait=WAIT): pass", "WAIT = 2", "wait was 1, and is now 2"),
        (
            "f",
            "def make():\n    def f(): return 1\n    return f\nf = make()",
            "return 2",
            "changed",
        ),
    ],
)
def test_upstreams_change_is_shown(project, target, text, changed, words):
    patches = f'import lazypatch\nlazypatch.replace("up:{target}", lambda *args, **kwargs: 0)'
    project.write({"up.py": text, "patches.py": patches})
    project.write({"lock.json": project.lazypatch("check", "-ppatches.py", "--json").stdout})
    assert drift(project, "--no-import", status=0) == {}
    project.write({"up.py": text.replace(changed.replace("2", "1"), changed) + " "})
    said = project.lazypatch("check", "-ppatches.py", "--against=lock.json", status=1).stdout
    assert words in said.replace("\n" + " " * 11, " ")


def test_method_that_is_gone_from_a_class_whose_base_is_not_installed(project):
    text = "import torch\nclass C(torch.Module):\n    def f(self): pass"
    project.write({"up.py": text, "patches.py": "import lazypatch\nlazypatch.wrap('up:C.f', abs)"})
    project.write({"lock.json": project.lazypatch("check", "-ppatches.py", "--json").stdout})
    project.write({"up.py": text.replace("def f", "def g")})
    assert drift(project, status=1) == {"up:C.f": "up no longer defines it"}


@pytest.mark.parametrize(
    ("text", "words"),
    [("def __getattr__(name): return len", "no longer defines"), ("from new import f", "moved it")],
)
def test_name_that_is_only_kept_for_old_callers(project, way, text, words):
    project.write({"up.py": "def f(): pass", "new.py": "def f(): pass"})
    project.write({"patches.py": "import lazypatch\nlazypatch.wrap('up:f', lambda old: old)"})
    project.write({"lock.json": project.lazypatch("check", "-ppatches.py", "--json").stdout})
    project.write({"up.py": text})
    assert words in drift(project, *way, status=1)["up:f"]


def test_patch_of_a_callback_that_has_gone_or_drifted(project, way):
    patches = "import lazypatch as z\nz.on_import('p.*', lambda m: z.replace((m, 'f'), lambda: 0))"
    project.write({"p/m.py": "def f(): return 1", "p/n.py": "def f(): pass", "patches.py": patches})
    project.write({"lock.json": project.lazypatch("check", "-ppatches.py", "--json").stdout})
    assert drift(project, *way, status=0) == {}
    project.write({"p/m.py": "def f(): return 22"})
    (project.root / "p/n.py").unlink()
    assert drift(project, *way, status=1).keys() == {"p.m:f", "p.n:f"}


def test_deleted_patch_is_only_named(project, lock):
    project.write({"patches.py": PATCHES.replace('lazypatch.replace("up:LIMIT", 2)', "")})
    said = project.lazypatch("check", "-ppatches.py", "--against=lock.json").stderr
    assert said == "lazypatch: the lock file's patch on up:LIMIT is gone\n"
