"""TorchScript, Triton and ``torch.compile`` see a patch, or it is refused or reported."""

import textwrap

import pytest

MODEL = """
    import torch
    def inc(x): return x + 1
    def outer(x): return inc(x) * 1
    class Inc(torch.nn.Module):
        def forward(self, x): return x + 1
    class Net(torch.nn.Module):
        def __init__(self): super().__init__(); self.inc = Inc()
        def forward(self, x): return self.inc(x) * 1
    @torch.compile(backend="eager")
    def step(x): return x + 1
"""
START = """
import functools, lazypatch
double = lambda f, _, args, kwargs: 2 * f(*args, **kwargs)
def attempt(deed):
    try: print(deed())
    except lazypatch.PatchError as error: print("refused:", str(error).partition("): ")[2][:22])
"""


def run(project, program):
    project.write({"m.py": MODEL, "program.py": START + textwrap.dedent(program)})
    result = project.python("-W", "ignore", "program.py")
    return result.stdout.splitlines(), result.stderr


@pytest.mark.heavy
def test_torchscript(project):
    program = """
        first = lazypatch.around("m:inc", double)
        import m, torch
        def script(thing): attempt(lambda: torch.jit.script(thing)(torch.ones(1)).item())
        script(m.inc); script(m.outer); first.undo()
        with lazypatch.wrap("m:inc", lambda f: functools.wraps(f)(lambda x: f(x))): script(m.inc)
        with lazypatch.around("m:inc", double, in_place=True): script(m.inc)
        with lazypatch.around("m:Inc.forward", double): script(m.Net())
        one = m.Inc()
        with lazypatch.around((one, "forward"), double): script(one)
        def twice(x): return x * 4
        with lazypatch.replace("m:inc", twice): script(m.inc)
        script(m.outer)
        lazypatch.replace("m:inc", twice)
        script(m.Inc()); lazypatch.around("m:Inc.forward", double)
    """
    printed, said = run(project, program)
    assert printed == ["refused: TorchScript would comp"] * 6 + ["4.0", "2.0", "2.0"]
    assert said.count("TorchScript has compiled the original") == 2


@pytest.mark.heavy
def test_wrapper_of_a_method_may_break_the_graph(project):
    program = """
        import m, torch
        @lazypatch.around("m:Inc.forward")
        def noisy(wrapped, instance, args, kwargs):
            print("once")
            return 2 * wrapped(*args, **kwargs)
        print(torch.compile(m.Net(), backend="eager")(torch.ones(1)).item())
    """
    assert run(project, program)[0] == ["once", "4.0"]


@pytest.mark.heavy
def test_torch_compile(project):
    program = """
        import m, torch
        graphs = []
        def backend(graph, inputs): graphs.append(graph); return graph
        fast, one = torch.compile(m.Net(), backend=backend), torch.ones(1)
        print(fast(one).item())
        for options in ({}, {"in_place": True}):
            with lazypatch.around("m:Inc.forward", double, **options): print(fast(one).item())
            print(fast(one).item())
        graphs.clear()
        with lazypatch.around("m:outer", double): fast(one); print(len(graphs))
        lazypatch.edit("m:Inc.forward", "x + 1", "x + 5"); print(fast(one).item())
        lazypatch.around("m:step", double)
        print(torch.compile(m.step, backend="eager")(one).item())
        relu = lambda x: torch.nn.functional.relu(x)
        torch.compile(lambda x: relu(x) + 0, backend="eager")(one)
        with lazypatch.around("torch.nn.functional:relu", double):
            print(torch.compile(relu, backend="eager")(one).item())
    """
    assert run(project, program) == (
        ["2.0", "4.0", "2.0", "4.0", "2.0", "0", "6.0", "4.0", "2.0"],
        "",
    )


@pytest.mark.heavy
def test_torchs_tables_and_replicas(project):
    program = """
        lazypatch.wrap("torch:zeros", lambda f: lambda *a, **k: f(*a, **k), early=False)
        for name in ("matmul", "load", "cat"): lazypatch.around(f"torch:{name}", double)
        import torch
        fast = torch.compile(lambda x: torch.matmul(x, x), fullgraph=True, backend="eager")
        print(fast(torch.ones(1)).item())
        with torch.device("meta"): print(torch.zeros(1).device)
        net = torch.nn.Linear(1, 1, bias=False); lazypatch.around((net, "forward"), double)
        replica = net._replicate_for_data_parallel()
        replica.weight, replica.bias = torch.full((1, 1), 5.0), None
        print(replica(torch.ones(1)).item())
    """
    assert run(project, program) == (["2.0", "meta", "10.0"], "")


@pytest.mark.apps
def test_triton(project):
    pytest.importorskip("triton")
    kernels = """
        import triton, triton.language as tl
        def body(p): tl.store(p, 1)
        @triton.jit
        def add(p): tl.store(p, tl.load(p) + 1)
        @triton.autotune([triton.Config({})], [])
        @triton.jit
        def tuned(p): tl.store(p, 1)
    """
    project.write({"k.py": kernels})
    program = """
        lazypatch.edit("k:add", "+ 1", "+ 2")
        import k, triton
        print("+ 2" in k.add.src)
        for name in ("k:add", "k:tuned"):
            attempt(lambda: lazypatch.around(name, double))
            attempt(lambda: lazypatch.replace(name, print, in_place=True))
        with lazypatch.around("k:add.run", lambda *_: "launched"): print(k.add[(1,)](0))
        with lazypatch.around("k:body", double): attempt(lambda: triton.jit(k.body))
    """
    refusals = ["refused: it is a Triton kernel,"] * 4
    assert run(project, program) == (
        ["True", *refusals, "launched", "refused: Triton would compile t"],
        "",
    )


@pytest.mark.heavy
def test_scripted_caller_of_a_scripted_function_under_around(project):
    source = "import torch\n@torch.jit.script\ndef f(x): return x\ndef g(x): return f(x)"
    project.write({"s.py": source})
    program = """
        lazypatch.around("s:f", double)
        import s, torch
        print(s.g(torch.ones(1)).item())
        try: torch.jit.script(s.g)
        except RuntimeError as error: print("lazypatch" in str(error))
    """
    assert run(project, program)[0] == ["2.0", "True"]
