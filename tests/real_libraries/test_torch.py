"""``around`` on torch: under ``torch.compile``, and on a method written in C."""

import pytest

pytestmark = pytest.mark.heavy


def test_around_under_torch_compile_and_on_a_c_method(project):
    project.write(
        {
            "model.py": """
                import torch
                def act(x): return x * 2
                class Net(torch.nn.Module):
                    def forward(self, x): return act(x)
            """
        }
    )
    output = project.code("""
        import lazypatch
        def plus(amount):
            return lambda wrapped, instance, args, kwargs: wrapped(*args, **kwargs) + amount
        lazypatch.around("model:act", plus(10))
        lazypatch.around("model:Net.forward", plus(100))
        import torch, model
        for thing in (model.act, model.Net()):
            print(torch.compile(thing, fullgraph=True, backend="eager")(torch.ones(1)).item())
        before = dict(vars(torch.Tensor))
        with lazypatch.around("torch:Tensor.type", plus("!")):
            print(torch.ones(1).type())
        print(torch.ones(1).type(), dict(vars(torch.Tensor)) == before)
    """)
    assert output.split() == ["12.0", "112.0", "torch.FloatTensor!", "torch.FloatTensor", "True"]


@pytest.mark.parametrize(
    "patch",
    [
        "around('model:inner', lambda f, _, args, kwargs: 2 * f(*args))",
        "wrap('model:inner', lambda f: functools.wraps(f)(lambda x: 2 * f(x)))",
        "replace('model:inner', functools.wraps(f := model.inner)(lambda x: 2 * f(x)))",
    ],
)
def test_compiled_caller_does_not_skip_a_patch_on_a_compiled_function(project, patch):
    source = """
        import torch
        @torch.compile(backend="eager")
        def inner(x): return x + 1
        @torch.compile(backend="eager")
        def outer(x): return inner(x) + 0
    """
    project.write({"model.py": source})
    output = project.code(f"""
        import functools, lazypatch, model, torch
        lazypatch.{patch}
        print(model.inner(torch.ones(1)).item(), model.outer(torch.ones(1)).item())
    """)
    assert output == "4.0 4.0\n"


def test_generator_under_torch_compile(project):
    source = """
        def parts(x):
            yield x
            yield x + 1
        class Net:
            def parts(self, x): yield x
        def total(x): return sum(parts(x)) + sum(Net().parts(x))
    """
    project.write({"model.py": source})
    output = project.code("""
        import lazypatch, model, torch
        for target in ("model:parts", "model:Net.parts"):
            lazypatch.around(target, lambda f, _, args, kwargs: f(args[0] * 10))
        print(torch.compile(model.total, fullgraph=True, backend="eager")(torch.ones(1)).item())
    """)
    assert output == "31.0\n"


@pytest.mark.parametrize("verb", ["around", "wrap"])
def test_deep_copy_of_a_model_with_accelerates_hooks(project, verb):
    output = project.code(f"""
        import copy, lazypatch, torch
        from accelerate.hooks import ModelHook, add_hook_to_module
        model = add_hook_to_module(torch.nn.Linear(1, 1, bias=False), ModelHook())
        torch.nn.init.ones_(model.weight)
        around = lambda f, _, args, kwargs: 2 * f(*args)
        wrap = lambda f: lambda x: 2 * f(x)
        lazypatch.{verb}((model, "forward"), {verb})
        twin = copy.deepcopy(model)
        torch.nn.init.constant_(twin.weight, 10)
        print(model(torch.ones(1)).item(), twin(torch.ones(1)).item())
    """)
    assert output == "2.0 20.0\n"


@pytest.mark.parametrize("patch", ["around(T, lambda f, _, a, k: f(*a) * 0)", "wrap(T, zeroed)"])
def test_inherited_forward_under_torch_compile(project, patch):
    output = project.code(f"""
        import lazypatch, torch
        class Net(torch.nn.Linear): pass
        T, zeroed = (Net, "forward"), lambda f: lambda self, x: f(self, x) * 0 + 0
        lazypatch.{patch}
        print(abs(torch.compile(Net(1, 1), fullgraph=True, backend="eager")(torch.ones(1)).item()))
    """)
    assert output == "0.0\n"


def test_patches_that_torch_wraps_in_its_turn_are_in_force(project):
    output = project.code("""
        import lazypatch
        for target in ("torch.optim:AdamW.step", "torch:manual_seed"):
            lazypatch.around(target, lambda f, _, args, kwargs: print("ran") or f(*args, **kwargs))
        import torch
        torch.optim.AdamW(torch.nn.Linear(1, 1).parameters()).step()
        torch.manual_seed(0)
        print(lazypatch.verify().ok)
    """)
    assert output.split() == ["ran", "ran", "True"]
