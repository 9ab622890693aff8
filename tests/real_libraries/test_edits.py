"""Edits and diffs on requests, torch and Megatron."""

import difflib
import importlib.metadata

import pytest

from tests.recipes.megatron_cpu.support import torchrun

REDIRECTS = """
    import http.server, threading, requests
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302)
            self.send_header("Location", "/again")
            self.end_headers()
    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    session = requests.Session()
    session.trust_env, session.max_redirects = False, 2
    try:
        session.get(f"http://127.0.0.1:{server.server_port}/")
    except requests.TooManyRedirects as error:
        print(error)
"""
LIMIT = "if len(resp.history) >= self.max_redirects:"
NEW_LIMIT = """\
paths = [each.request.path_url for each in hist]
if len(set(paths)) < len(paths):
    raise TooManyRedirects(f"A circle: {paths}", response=resp)
"""


def diff_for(distribution, path, old, new):
    text = importlib.metadata.distribution(distribution).locate_file(path).read_text("utf-8")
    assert text.count(old) == 1
    sides = (each.splitlines(keepends=True) for each in (text, text.replace(old, new)))
    return "".join(difflib.unified_diff(*sides, f"a/{path}", f"b/{path}")).encode()


@pytest.mark.apps
@pytest.mark.parametrize("patch_set", ["fix.patch", "early.py", "late.py"])
def test_three_lines_in_a_long_function_of_requests(project, patch_set):
    new = NEW_LIMIT + LIMIT
    diff = diff_for("requests", "requests/sessions.py", LIMIT, new.replace("\n", "\n" + " " * 12))
    target = "requests.sessions:SessionRedirectMixin.resolve_redirects"
    edit = f"import lazypatch\nlazypatch.edit({target!r}, {LIMIT!r}, {new!r})"
    project.write({"fix.patch": diff, "early.py": edit, "late.py": "import requests\n" + edit})
    project.write({"job.py": REDIRECTS})
    assert project.python("job.py").stdout == "Exceeded 2 redirects.\n"
    result = project.lazypatch("--strict", "-p", patch_set, "job.py")
    assert result.stdout == "A circle: ['/', '/again', '/again']\n"


@pytest.mark.heavy
def test_torchscript_compiles_the_edited_text(project):
    source = """
        import torch
        def act(x: torch.Tensor): return x + 1
        @torch.jit.script
        class Box:
            def __init__(self): self.size = 1
        class Net(torch.nn.Module):
            def forward(self, x): return act(x) * Box().size
    """
    project.write({"model.py": source})
    output = project.code("""
        import lazypatch
        lazypatch.edit("model:act", "x + 1", "x + 2")
        lazypatch.edit("model:Box", "size = 1", "size = 10")
        import model, torch
        print(torch.jit.script(model.Net())(torch.ones(1)).item())
    """)
    assert output == "30.0\n"


@pytest.mark.heavy
def test_new_field_of_transformer_config_in_both_ranks(project):
    field = "    hidden_dropout: float = 0.1\n"
    path = "megatron/core/transformer/transformer_config.py"
    train = """
        import dataclasses, os, pathlib
        from megatron.core.transformer import TransformerConfig
        config = TransformerConfig(num_layers=1, hidden_size=4, num_attention_heads=1, npu_tiles=8)
        seen = dataclasses.asdict(config)["npu_tiles"]
        pathlib.Path("rank" + os.environ["RANK"]).write_text(str(seen))
    """
    diff = diff_for("megatron-core", path, field, "    npu_tiles: int = 1\n\n" + field)
    project.write({"fix.patch": diff, "train.py": train})
    torchrun(project, 2, "train.py", patches="fix.patch")
    assert [file.read_text() for file in project.root.glob("rank?")] == ["8", "8"]


@pytest.mark.heavy
def test_edit_lets_a_subclass_replace_column_parallel_linear(project):
    program = """
        import lazypatch, torch
        {}
        from megatron.core import ModelParallelConfig
        from megatron.core.tensor_parallel import layers
        @lazypatch.replace("megatron.core.tensor_parallel.layers:ColumnParallelLinear")
        class Ours(layers.ColumnParallelLinear): pass
        config = ModelParallelConfig(use_cpu_initialization=True, perform_initialization=False)
        try:
            made = layers.ColumnParallelLinear(2, 4, config=config, init_method=None)
            print(type(made).__name__, tuple(made.weight.shape), lazypatch.verify().ok)
        except (RecursionError, TypeError):
            print(lazypatch.verify().findings[0].detail)
    """
    assert "make that call super() with edit()" in project.code(program.format(""))
    target = "megatron.core.tensor_parallel.layers:ColumnParallelLinear"
    edit = f"lazypatch.edit({target!r}, 'super(ColumnParallelLinear, self)', 'super()')"
    assert project.code(program.format(edit)).splitlines()[-1] == "Ours (4, 2) True"
