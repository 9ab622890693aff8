"""Finding the self-attention modules of a model's decoder layers, without importing torch."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_ATTENTION_CLASS = re.compile(r"(Attention|Attn|MLA)\d*$")
_CROSS = re.compile(r"cross|enc(oder)?_?(att|dec)", re.IGNORECASE)
_QUERY = {"q_proj", "query", "wq", "q"}
_KEY = {"k_proj", "key", "wk", "k"}
_FUSED = {"qkv_proj", "query_key_value", "c_attn", "wqkv", "qkv", "w_pack"}


class Found(NamedTuple):
    path: str
    module: Any
    layer: int
    layer_count: int


def search(model: Any) -> list[Found]:
    """The self-attention of every decoder layer, in the model's order."""
    if not callable(getattr(model, "named_modules", None)):
        raise TypeError(f"a model is a torch.nn.Module, not {type(model).__name__}")
    # get_decoder() is a best effort: some models answer with their output head.
    for root in (_decoder(model), model):
        found = _in_layer_lists(root)
        if found:
            paths = {id(module): path for path, module in model.named_modules()}
            return [item._replace(path=paths[id(item.module)]) for item in found]
    raise ValueError(_nothing_found(model))


def _decoder(model: Any) -> Any:
    """The part that generates text, as opposed to an encoder or a vision tower."""
    parts = {id(part): part for part in model.modules()}
    for module in parts.values():  # wrappers such as DistributedDataParallel come first
        if hasattr(type(module), "get_decoder"):
            decoder = module.get_decoder()
            if decoder is not model and id(decoder) in parts:
                return _decoder(decoder)  # a language model may have an encoder of its own
            break
    return model


def _in_layer_lists(root: Any) -> list[Found]:
    """Search the shallowest lists that hold attention: deeper ones belong to embedded encoders."""
    level = [root]
    while level:
        found = [
            Found("", attention, index, len(layers))
            for layers in filter(_is_list, level)
            for index, layer in enumerate(layers)
            if layer is not None
            for attention in _self_attention("", layer)
        ]
        if found:
            return found
        level = [child for module in level for child in module.children()]
    return []


def _self_attention(name: str, module: Any) -> Iterator[Any]:
    """The innermost attention modules: some models enclose them with a norm and a residual."""
    if _is_cross(name, module):
        return
    is_attention = _is_attention(module)
    inner = [
        attention
        for child_name, child in module.named_children()
        # An attention module's helper, such as an indexer, may have projections of its own.
        if not is_attention or _is_named_attention(child)
        for attention in _self_attention(child_name, child)
    ]
    yield from inner or ([module] if is_attention else [])


def _is_attention(module: Any) -> bool:
    if _is_named_attention(module):
        return True
    children = dict(module.named_children())
    names = {name.lower() for name in children}
    is_recurrent = any("conv" in name for name in names)
    return bool(names & _FUSED or (names & _QUERY and names & _KEY)) and not is_recurrent


def _is_named_attention(module: Any) -> bool:
    """Norms and projections hold only their own weights, and attention kernels hold none."""
    return any(_ATTENTION_CLASS.search(cls.__name__) for cls in type(module).__mro__) and any(
        next(child.parameters(), None) is not None for child in module.children()
    )


def _is_cross(name: str, module: Any) -> bool:
    return (
        bool(_CROSS.search(name))
        or type(module).__name__.endswith("CrossAttention")
        or getattr(module, "is_cross_attention", False) is True
    )


def _is_list(module: Any) -> bool:
    return any(cls.__name__ in ("ModuleList", "Sequential") for cls in type(module).__mro__)


def _nothing_found(model: Any) -> str:
    modules = dict(model.named_modules())
    lists = [path or "the model" for path, module in modules.items() if _is_list(module)]
    classes = sorted({type(module).__name__ for module in modules.values()})
    return (
        f"found no attention layers in {type(model).__name__}: looked in its lists of layers "
        f"({', '.join(lists[:5]) or 'it has none'}{', ...' * (len(lists) > 5)}) for a module that "
        "holds query and key projections, or whose class name ends in 'Attention'; "
        f"its modules are {', '.join(classes)}"
    )
