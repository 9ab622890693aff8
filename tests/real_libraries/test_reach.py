"""Items, patches in place, redirects, patterns and keys on real libraries."""

import importlib.metadata
import inspect
import json
import warnings

import pytest

import lazypatch
from tests.support import kinds, plus

APP = """
    import click, fastapi, functools, pydantic
    app = fastapi.FastAPI()

    @app.get("/plain/{size}")
    def plain(size: int, scale: int = 1): return size * scale

    @app.get("/awaited/{size}")
    async def awaited(size: int, scale: int = 1): return size * scale

    @click.command()
    @click.option("--size", default=1)
    def command(size): return size

    class Model(pydantic.BaseModel):
        size: int
        @pydantic.field_validator("size")
        @classmethod
        def check(cls, value): return value

    @functools.singledispatch
    def show(value): return 0
    @show.register
    def show_int(value: int): return value
"""
TINY = "vocab_size=8, hidden_size=8, intermediate_size=8, num_attention_heads=2"


@pytest.mark.apps
@pytest.mark.forked
def test_in_place_reaches_what_frameworks_have_registered(project):
    project.write({"app.py": APP})
    import app
    from fastapi.testclient import TestClient

    async def awaiting(wrapped, instance, args, kwargs):
        return await wrapped(*args, **kwargs) + 1

    def results():
        return [
            *(client.get(f"/{route}/2?scale=5").json() for route in ("plain", "awaited", "late")),
            app.command.main(["--size", "10"], standalone_mode=False),
            app.Model(size=10).size,
            app.show(10),
        ]

    client, signature = TestClient(app.app), inspect.signature(app.awaited)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with lazypatch.group("held", in_place=True) as group:
            lazypatch.around("app:awaited", awaiting)
            for name in ("plain", "command", "Model.check", "show_int"):
                lazypatch.around(f"app:{name}", plus(1))
        assert inspect.signature(app.awaited) == signature
        app.app.get("/late/{size}")(app.awaited)  # FastAPI reads the patched function's signature
        assert (results(), kinds()) == ([11] * 6, [])
        group.undo()
    assert results() == [10] * 6


@pytest.mark.apps
def test_old_import_path_for_a_library_that_still_uses_it(project):
    """``django.urls`` was once ``django.core.urlresolvers``."""
    project.write({"plugin.py": "from django.core.urlresolvers import NoReverseMatch, reverse"})
    assert "No module named" in project.python("-c", "import plugin", status=1).stderr
    output = project.code("""
        import lazypatch
        lazypatch.redirect("django.core.urlresolvers", "django.urls")
        import django.core.urlresolvers.base, django.urls, plugin
        print(plugin.reverse is django.urls.reverse, django.core.urlresolvers.base.__name__)
        print(lazypatch.verify().findings)
    """)
    assert output == "True django.urls.base\n()\n"


@pytest.mark.apps
def test_fork_of_one_file_of_requests(project):
    text = importlib.metadata.distribution("requests").locate_file("requests/utils.py").read_bytes()
    project.write({"forks/utils.py": text.replace(b'"python-requests"', b'"forked"')})
    project.write(
        {"forks/set.py": "import lazypatch as l; l.redirect('requests.utils', 'utils.py')"}
    )
    program = "import requests; print(requests.Session().headers['User-Agent'].split('/')[0])"
    assert project.lazypatch("--strict", "-pforks/set.py", "-c", program).stdout == "forked\n"


@pytest.mark.apps
def test_cell_with_a_key_is_run_three_times(project):
    notebook = """
        from IPython.core.interactiveshell import InteractiveShell
        def run(cell):
            return InteractiveShell.instance().run_cell(cell, store_history=True).error_in_exec
        run("import lazypatch, m; calls = []")
        for amount in (10, 10, 20):
            run(f'''
        @lazypatch.around("m:f", key="mine")
        def add(wrapped, instance, args, kwargs):
            calls.append(1)
            return wrapped() + {amount}
        ''')
            run("print(m.f(), len(calls), len(lazypatch.patches()))")
        errors = [run(f"_ = lazypatch.replace('m:X', {n})") for n in (1, 2)]
        print("key=" in str(errors[1]))
    """
    project.write({"m.py": "def f(): return 1\nX = 0"})
    lines = project.code(notebook, env={"IPYTHONDIR": str(project.root)}).splitlines()
    assert [*lines[:3], lines[-1]] == ["11 1 1", "11 2 1", "21 3 1", "True"]


@pytest.mark.heavy
def test_attention_function_runs_once_for_each_layer_of_llama(project):
    output = project.code(f"""
        import lazypatch
        layers = []
        @lazypatch.around('transformers.modeling_utils:ALL_ATTENTION_FUNCTIONS["sdpa"]')
        def note(wrapped, instance, args, kwargs):
            layers.append(args[0].layer_idx)
            return wrapped(*args, **kwargs)
        import torch, transformers
        model = transformers.LlamaModel(transformers.LlamaConfig({TINY}, num_hidden_layers=3))
        model(torch.tensor([[1, 2]]))
        print(layers, lazypatch.verify().findings)
        lazypatch.uninstall()
        transformers.AttentionInterface.register("sdpa", len)
        print(transformers.modeling_utils.ALL_ATTENTION_FUNCTIONS["sdpa"] is len)
    """)
    assert output == "[0, 1, 2] ()\nTrue\n"


EVERY_FORWARD = """
        import lazypatch
        calls = []
        def note(wrapped, instance, args, kwargs):
            calls.append(type(instance).__name__)
            return wrapped(*args, **kwargs)
        def patch_forwards(module):
            for cls in list(vars(module).values()):
                if isinstance(cls, type) and cls.__module__ == module.__name__:
                    if "forward" in vars(cls):
                        lazypatch.around((cls, "forward"), note)
"""


@pytest.mark.heavy
def test_pattern_patches_remote_code(project):
    code = """
        import torch, transformers
        class Config(transformers.PretrainedConfig):
            model_type = "tiny"
        class Tiny(transformers.PreTrainedModel):
            config_class = Config
            def __init__(self, config):
                super().__init__(config)
                self.linear = torch.nn.Linear(1, 1)
                self.post_init()
            def forward(self, x): return self.linear(x)
    """
    classes = {"AutoConfig": "tiny.Config", "AutoModel": "tiny.Tiny"}
    config = json.dumps({"model_type": "tiny", "auto_map": classes})
    project.write({"my-model/tiny.py": code, "my-model/config.json": config})
    program = """
        lazypatch.on_import("transformers_modules.**", patch_forwards)
        import safetensors.torch, torch, transformers
        weights = {"linear.weight": torch.full((1, 1), 2.0), "linear.bias": torch.zeros(1)}
        safetensors.torch.save_file(weights, "my-model/model.safetensors")
        for _ in range(2):
            model = transformers.AutoModel.from_pretrained("my-model", trust_remote_code=True)
            print(model(torch.ones(1)).item(), calls, lazypatch.verify().findings)
    """
    output = project.code(EVERY_FORWARD + program, env={"HF_HOME": str(project.root / "hf")})
    assert output == "2.0 ['Tiny'] ()\n2.0 ['Tiny', 'Tiny'] ()\n"


@pytest.mark.heavy
def test_pattern_patches_every_forward_below_a_package(project):
    program = f"""
        lazypatch.on_import("transformers.models.llama.**", patch_forwards)
        import torch, transformers
        config = transformers.LlamaConfig({TINY}, num_hidden_layers=1)
        model = transformers.LlamaForCausalLM(config)
        model(torch.tensor([[1, 2]]))
        own = [type(part).__name__ for part in model.modules() if "llama" in type(part).__module__]
        print(sorted(calls) == sorted(own), len(own), lazypatch.verify().ok)
    """
    assert project.code(EVERY_FORWARD + program) == "True 9 True\n"


@pytest.mark.heavy
def test_torch_compile_runs_a_wrapper_in_place(project):
    project.write({"net.py": "def act(x): return x * 2\ndef net(x, act=act): return act(x) + 1"})
    output = project.code("""
        import lazypatch, net, torch
        def compiled():
            return torch.compile(net.net, backend="eager", fullgraph=True)(torch.ones(1)).item()
        print(compiled())
        with lazypatch.around("net:act", lambda f, _, args, kwargs: f(*args) + 10, in_place=True):
            print(compiled())
        torch._dynamo.reset()
        print(compiled())
    """)
    assert output == "3.0\n13.0\n3.0\n"
