"""``check --against`` across a real upgrade, from megatron-core 0.16.1 to 0.21."""

import json

import pytest

pytestmark = pytest.mark.megatron

PATCHES = """
    import lazypatch
    def anything(*args, **kwargs): ...
    def through(wrapped, instance, args, kwargs): return wrapped(*args, **kwargs)
    lazypatch.replace("megatron.core.parallel_state:initialize_model_parallel", anything)
    lazypatch.replace("megatron.core.utils:divide", anything)
    lazypatch.around("megatron.core.transformer.mlp:MLP.__init__", through)
    lazypatch.around("megatron.core.utils:ensure_divisibility", through)
"""


def test_changed_functions_and_their_new_parameters_are_named(project):
    install = ("install", "--quiet", "--no-deps", "--only-binary=:all:", "--target", "old")
    project.python("-m", "pip", *install, "megatron-core==0.16.1")
    project.write({"patches.py": PATCHES})
    command, old = ("check", "-ppatches.py", "--json"), {"PYTHONPATH": str(project.root / "old")}
    project.write({"lock.json": project.lazypatch(*command, env=old).stdout})
    project.lazypatch(*command, "--against=lock.json", env=old)
    report = json.loads(project.lazypatch(*command, "--against=lock.json", status=1).stdout)
    assert {each["kind"] for each in report["findings"]} == {"drifted"}
    found = {each["patch"]["target"].split(":")[1]: each["detail"] for each in report["findings"]}
    assert found.keys() == {"initialize_model_parallel", "MLP.__init__"}
    assert found["MLP.__init__"].startswith("it has gained the parameters name, pg_collection;")
    words, _, change = found["initialize_model_parallel"].partition("\n")
    assert "+    rank_offset: int = 0," in change
    source, gained, lost, _ = words.split("; ")
    assert source == "the original's source has changed"
    assert gained.startswith("it has gained") and " rank_offset, local_world_size," in gained
    assert lost == "it has lost the parameters hybrid_context_parallel, create_all_gather_group"
