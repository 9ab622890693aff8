"""For ``megatron_cpu``: the functions of torch that it wraps because they take ``device=``."""

FACTORIES = (
    *("tensor", "as_tensor", "asarray", "scalar_tensor", "empty_strided", "eye"),
    *("empty", "zeros", "ones", "full", "rand", "randn", "randint"),
    *("empty_like", "zeros_like", "ones_like", "full_like"),
    *("rand_like", "randn_like", "randint_like"),
    *("arange", "linspace", "logspace", "randperm", "normal", "tril_indices", "triu_indices"),
)
