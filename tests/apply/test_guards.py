"""``requires``, ``when`` and ``expect`` decide whether a patch applies."""

import importlib
import json
import sys

import pytest

import lazypatch
from lazypatch import PatchError
from tests.support import M, fingerprint, plus, two

pytestmark = pytest.mark.forked


@pytest.mark.parametrize(
    ("requirement", "state"),
    [
        ("some-lib", "applied"),
        ("some_lib>=1.6,<2", "applied"),
        ("some-lib>=2", "skipped"),
        ("some-lib; python_version < '3'", "skipped"),
        ("not-installed", "skipped"),
    ],
)
def test_requires(project, requirement, state):
    metadata = "Name: some-lib\nVersion: 1.8rc1"
    project.write({"m.py": M, "some_lib-1.8rc1.dist-info/METADATA": metadata})
    patch = lazypatch.replace("m:f", two, requires=requirement)
    assert patch.state == "pending"
    assert (importlib.import_module("m").f is two, patch.state) == (state == "applied", state)


def install(project, version):
    project.write({"m.py": M, "up-1.dist-info/METADATA": f"Name: up\nVersion: {version}"})
    __import__("m")


def holds(requirement):
    with lazypatch.around("m:f", plus(10), requires=requirement) as patch:
        return patch.state == "applied"


@pytest.mark.parametrize(
    ("version", "is_five"),
    [
        ("4.9.9+cu121", False),
        ("4.99rc1", False),
        ("5.0.0.dev0", True),
        ("5.0.0a0+git1a2b3c", True),
        ("5.0.0a0+6ddf5cf85e.nv24.4", True),
        ("5.0rc2.post1", True),
        ("5.0.0+cpu", True),
        ("5.0.0.post1", True),
        ("5.1.dev20260101+rocm6.2", True),
    ],
)
def test_one_of_two_complementary_guards_holds(project, version, is_five):
    install(project, version)
    assert (holds("up<5"), holds("up>=5")) == (not is_five, is_five)
    for named in ("5", "5.0.0", "5.0rc1", "5.0.0.post1", "5.0.dev1"):
        for one, other in ("<", ">="), (">", "<="), ("==", "!="):
            assert holds(f"up{one}{named}") != holds(f"up{other}{named}"), (one, named)


def test_requirement_that_names_a_pre_release_tells_builds_apart(project):
    install(project, "5.0rc1")
    assert [holds(f"up{clause}") for clause in (">=5.0rc2", "==5.0rc1", "==5.*", "~=5.0")] == [
        *(False, True, True, True)
    ]


def test_version_that_cannot_be_compared(project):
    install(project, "2.1.0-vendor build")
    assert holds("up")
    with pytest.raises(PatchError, match=r"has the version '2\.1\.0-vendor build'.*use when="):
        holds("up>=2")


def test_empty_dist_info_is_passed_over(project):
    (project.root / "wrapt-0.1.dist-info").mkdir()
    install(project, "1")
    assert holds("wrapt>=1")


def test_malformed_requirement_fails_when_due(project):
    project.write({"m.py": M})
    lazypatch.replace("m:f", two, requires="lib >>= 1")
    with pytest.raises(PatchError, match="is malformed"):
        importlib.import_module("m")


def test_when_is_asked_once_per_execution_and_excuses_a_missing_target(project):
    project.write({"m.py": M})
    answers = [True, False]
    patch = lazypatch.around("m:f", plus(10), when=answers.pop)
    gone = lazypatch.around("m:gone", plus(10), when=lambda: False)
    import m

    assert (m.f(), patch.state, gone.state, answers) == (1, "skipped", "skipped", [True])
    assert (importlib.reload(m).f(), patch.state) == (11, "applied")


def test_expect(project):
    old, new = fingerprint(project, M), fingerprint(project, "def f(): return 5")
    with lazypatch.replace("m:f", two, expect=[old, new]) as patch:
        assert patch.state == "applied"
    with pytest.raises(PatchError, match=f"upstream changed: its fingerprint is now '{new}'"):
        lazypatch.replace("m:f", two, expect=old)


def test_original_and_expect_look_under_a_replaced_class(project):
    expected = fingerprint(project, "class C:\n  " + M, "C.f")
    lazypatch.replace("m:C", type("New", (), {"f": two}))
    lazypatch.around("m:C.f", plus(10), expect=expected)
    assert (sys.modules["m"].C.f(), lazypatch.original("m:C.f")()) == (12, 1)


def wheel(name, version, *files):
    folder = f"site/{name}-{version}.dist-info"
    return {
        f"{folder}/METADATA": f"Name: {name}\nVersion: {version}",
        f"{folder}/RECORD": "".join(f"{file},,\n" for file in files),
        **{f"site/{file}": "" for file in files},
    }


@pytest.fixture
def site(project):
    project.write({"m.py": M, **wheel("PyUp", "6.0", "up/__init__.py", "tests/__init__.py")})
    project.write(wheel("space_core", "2.0", "space/core/__init__.py"))
    sys.path.append(str(project.root / "site"))
    __import__("m")


def test_requires_takes_either_name_and_imports_nothing(site):
    for name in ("PyUp", "up"):
        assert (holds(f"{name}>=5"), holds(f"{name}<5")) == (True, False)
    assert holds("space-core==2") and not {"up", "space"} & sys.modules.keys()


@pytest.mark.parametrize(("name", "package"), [("PyUp", "up"), ("space-core", "space/core")])
def test_requires_goes_by_the_code_that_is_imported(project, site, name, package):
    project.write({f"checkout/{package}/__init__.py": ""})
    sys.path.insert(0, str(project.root / "checkout"))
    assert holds(name)
    with pytest.raises(PatchError, match=r"checkout.*which no distribution owns"):
        holds(f"{name}<9")
    source = {"url": (project.root / "checkout").as_uri(), "dir_info": {"editable": True}}
    editable = f"checkout/{name.replace('-', '_')}-9.dist-info"
    project.write(
        {
            f"{editable}/METADATA": f"Name: {name}\nVersion: 9",
            f"{editable}/top_level.txt": package.replace("/", "."),
        }
    )
    project.write({f"{editable}/direct_url.json": json.dumps(source)})
    assert not holds(f"{name}<9")


def test_requires_with_a_slip_in_the_targets_own_name(project):
    project.write({"mylib.py": M})
    __import__("mylib")
    with pytest.raises(PatchError, match="did you mean 'mylib'"):
        lazypatch.replace("mylib:f", two, requires="myllib>=4")
    assert lazypatch.replace("mylib:f", two, requires="mylibx").state == "skipped"


def test_requires_on_a_namespace_goes_by_the_targets_package(site):
    __import__("space.core")
    assert lazypatch.on_import("space.core", id, requires="space==2").state == "applied"
    assert holds("space")
    with pytest.raises(PatchError, match="cannot be judged"):
        holds("space>1")
