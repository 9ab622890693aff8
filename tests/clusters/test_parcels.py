"""What travels to a worker, and how it is unpacked. This needs no engine."""

import io
import zipfile

import pytest

import lazypatch
from lazypatch import PatchError
from lazypatch._clusters import parcel
from lazypatch._clusters.packing import pack
from lazypatch._jobs import sets
from tests.clusters.support import SETS

pytestmark = pytest.mark.forked


def packed(project, files, *names):
    project.write(files)
    lazypatch.install(*(project.root / name for name in names))
    return pack(list(sets.shared.values()))


def names_in(data):
    return {name.removeprefix("files/") for name in zipfile.ZipFile(io.BytesIO(data)).namelist()}


def test_only_what_the_sets_need_travels(project):
    data = packed(project, SETS, "port/patches.py")
    left = {"port/credentials.py", "port/.env", "other.py"}
    assert names_in(data) == {"manifest", *SETS.keys() - left}
    assert pack(list(sets.shared.values())) == data


def test_what_a_callback_or_a_redirect_names_travels_and_the_library_does_not(project):
    patches = """
        import importlib, lazypatch as z
        importlib.import_module("com" + "puted")
        z.redirect("lib.old", "fork.py")
        def later(module):
            import lib.core
            z.replace((module, "f"), z.ref("late:f"))
            z.apply_diff("late.patch")
        z.on_import("lib", later)
    """
    needed = {
        "s.py": patches,
        **dict.fromkeys(["computed.py", "fork.py", "late.py", "late.patch"], ""),
    }
    data = packed(project, {**needed, "lib/__init__.py": "", "lib/core.py": ""}, "s.py")
    assert names_in(data) == {"manifest", *needed}


def test_more_than_16_mib_is_refused(project):
    with pytest.raises(PatchError, match=r"over 16 MiB, most of all .*big\.py"):
        packed(project, {"s.py": "def f(): import big", "big.py": b"#" * (16 << 20)}, "s.py")


def test_files_are_used_where_they_lie_only_if_they_are_the_same(project):
    data = packed(project, SETS, "port/patches.py")
    assert not parcel.unpack(data, parcel.name_of(data)).is_unpacked
    project.write({"port/fast/value.py": "VALUE = 3"})
    [patch_set] = parcel.cached(parcel.name_of(data)).sets
    assert patch_set.name.startswith(str(project.root / ".cache"))


def test_damaged_cache_is_unpacked_again_and_a_damaged_parcel_is_refused(project):
    data = packed(project, SETS, "port/patches.py")
    name = parcel.name_of(data)
    parcel.unpack(data, name)
    next(project.root.glob(".cache/**/value.py")).unlink()
    assert parcel.cached(name) is None and parcel.unpack(data, name).files
    with pytest.raises(PatchError, match="damaged"):
        parcel.unpack(data[:-1], name)


def test_nothing_is_unpacked_outside_the_cache(project):
    stream = io.BytesIO(packed(project, SETS, "other.py"))
    with zipfile.ZipFile(stream, "a") as archive:
        for name in ("../../../../out", str(project.root / "out")):
            archive.writestr(zipfile.ZipInfo(name), "")
    parcel.unpack(stream.getvalue(), parcel.name_of(stream.getvalue()))
    assert not (project.root / "out").exists()
