"""The recipe as a patch set: it loads without imports, and passes ``check``."""

import importlib.util
import json

from tests.recipes.megatron_cpu.support import RECIPE, on_both_versions


def test_loading_the_recipe_imports_no_library_and_each_patch_has_a_reason(project):
    program = """
        import sys
        import lazypatch

        assert not {"torch", "megatron", "triton", "wrapt"} & set(sys.modules)
        assert all(patch.reason for patch in lazypatch.patches())
        print({patch.state for patch in lazypatch.patches()})
    """
    project.write({"program.py": program})
    output = project.lazypatch("--no-strict", "-p", RECIPE, "program.py").stdout
    assert output == "{'pending'}\n"


@on_both_versions
def test_check_passes_and_skips_only_what_is_not_installed(project):
    report = json.loads(project.lazypatch("check", "--json", "-p", RECIPE).stdout)
    training = [
        p["state"] for p in report["patches"] if p["target"].startswith("megatron.training")
    ]
    others = [
        p["state"] for p in report["patches"] if p["target"].startswith(("torch", "megatron.core"))
    ]
    assert report["ok"]
    assert set(others) == {"applied"}
    assert set(training) == {
        "applied" if importlib.util.find_spec("megatron.training") else "skipped"
    }
