"""The tensor factories of torch that ``megatron_cpu`` wraps, because they take ``device=``.

The list has its own module so that the patch set can read it without importing torch.
"""

FACTORIES = (
    *("tensor", "as_tensor", "empty_strided", "eye", "arange", "linspace", "randperm"),
    *("empty", "zeros", "ones", "full", "rand", "randn", "randint"),
    *("empty_like", "zeros_like", "ones_like", "full_like"),
    *("rand_like", "randn_like", "randint_like"),
)
