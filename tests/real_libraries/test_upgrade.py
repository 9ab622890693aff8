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
    found = {each["patch"]["target"].split(":")[1]: each for each in report["findings"]}
    print(found)
    assert found == {}
