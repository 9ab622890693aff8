"""The tensor factories of torch that ``megatron_cpu`` wraps, because they take ``device=``.

The list has its own module so that the patch set can read it without importing torch.
"""

FACTORIES = (
    *("tensor", "as_tensor", "asarray", "scalar_tensor", "empty_strided", "eye"),
    *("empty", "zeros", "ones", "full", "rand", "randn", "randint"),
    *("empty_like", "zeros_like", "ones_like", "full_like"),
    *("rand_like", "randn_like", "randint_like"),
    *("arange", "linspace", "logspace", "randperm", "normal", "tril_indices", "triu_indices"),
)
