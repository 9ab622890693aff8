"""Find the self-attention modules of a model's decoder layers, without importing torch.

The search goes by structure and names. It starts at the model's decoder, takes the outermost list
of layers that contains attention, and picks the innermost self-attention modules of each layer.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_ATTENTION_CLASS = re.compile(r"(Attention|Attn|MLA)\d*$")
_CROSS = re.compile(r"cross|enc(oder)?_?(att|dec)", re.IGNORECASE)
_QUERY = {"q_proj", "query", "wq", "q"}
_KEY = {"k_proj", "key", "wk", "k"}
_FUSED = {"qkv_proj", "query_key_value", "c_attn", "wqkv", "qkv", "w_pack"}


class FoundAttention(NamedTuple):
    """An attention module, in layer number ``layer`` of a list of ``layer_count`` layers."""

    path: str
    module: Any
    layer: int
    layer_count: int


def search(model: Any) -> list[FoundAttention]:
    """Return the self-attention modules of all decoder layers, in order. Raises if none."""
    if not callable(getattr(model, "named_modules", None)):
        raise TypeError(f"a model is a torch.nn.Module, not {type(model).__name__}")
    # Fall back on the whole model, because some models' get_decoder() returns the output head.
    for root in (_decoder(model), model):
        found = _in_layer_lists(root)
        if found:
            paths = {id(module): path for path, module in model.named_modules()}
            return [item._replace(path=paths[id(item.module)]) for item in found]
    raise ValueError(_not_found_message(model))


def _decoder(model: Any) -> Any:
    """Return the part that generates text (not an encoder or vision tower), else the model."""
    parts = {id(part): part for part in model.modules()}
    # Ask the outermost module that has get_decoder(). The model itself may be a wrapper without
    # one, such as DistributedDataParallel.
    for module in parts.values():
        if hasattr(type(module), "get_decoder"):
            decoder = module.get_decoder()
            if decoder is not model and id(decoder) in parts:
                return _decoder(decoder)  # a language model may have an encoder of its own
            break
    return model


def _in_layer_lists(root: Any) -> list[FoundAttention]:
    """Search breadth first, and stop at the first depth where a list of layers has attention.

    Lists that lie deeper belong to encoders embedded in the model. The caller fills in ``path``.
    """
    level = [root]
    while level:
        found = [
            FoundAttention("", attention, index, len(layers))
            for layers in filter(_is_layer_list, level)
            for index, layer in enumerate(layers)
            if layer is not None
            for attention in _self_attention("", layer)
        ]
        if found:
            return found
        level = [child for module in level for child in module.children()]
    return []


def _self_attention(name: str, module: Any) -> Iterator[Any]:
    """Yield the innermost self-attention modules at or below ``module``.

    Some models nest the real attention in an outer "attention" module that adds a norm and a
    residual connection.
    """
    if _is_cross(name, module):
        return
    is_attention = _is_attention(module)
    inner = [
        attention
        for child_name, child in module.named_children()
        # Inside an attention module, go by class name only: a helper such as an indexer may have
        # query and key projections too.
        if not is_attention or _is_named_attention(child)
        for attention in _self_attention(child_name, child)
    ]
    yield from inner or ([module] if is_attention else [])


def _is_attention(module: Any) -> bool:
    """Whether the module is named like attention, or has query and key projections.

    Projections next to a convolution are taken for a recurrent layer, and do not count.
    """
    if _is_named_attention(module):
        return True
    children = dict(module.named_children())
    names = {name.lower() for name in children}
    is_recurrent = any("conv" in name for name in names)
    return bool(names & _FUSED or (names & _QUERY and names & _KEY)) and not is_recurrent


def _is_named_attention(module: Any) -> bool:
    """Whether the module's class is named like attention, and one of its children has weights.

    The name alone would also match some norms and projections, whose weights are their own, and
    attention kernels, which have no weights.
    """
    return any(_ATTENTION_CLASS.search(cls.__name__) for cls in type(module).__mro__) and any(
        next(child.parameters(), None) is not None for child in module.children()
    )


def _is_cross(name: str, module: Any) -> bool:
    return (
        bool(_CROSS.search(name))
        or type(module).__name__.endswith("CrossAttention")
        or getattr(module, "is_cross_attention", False) is True
    )


def _is_layer_list(module: Any) -> bool:
    return any(cls.__name__ in ("ModuleList", "Sequential") for cls in type(module).__mro__)


def _not_found_message(model: Any) -> str:
    modules = dict(model.named_modules())
    lists = [path or "the model" for path, module in modules.items() if _is_layer_list(module)]
    classes = sorted({type(module).__name__ for module in modules.values()})
    return (
        f"found no attention layers in {type(model).__name__}: looked in its lists of layers "
        f"({', '.join(lists[:5]) or 'it has none'}{', ...' * (len(lists) > 5)}) for a module that "
        "holds query and key projections, or whose class name ends in 'Attention'; "
        f"its modules are {', '.join(classes)}"
    )
