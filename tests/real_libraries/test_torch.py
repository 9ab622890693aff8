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
