"""Where torch and Triton would go past a patch without a word. Loaded once either is imported.

=============================  ===================================================================
TorchScript and Triton         They compile a function's text, and under a wrapper they find the
                               original's. That is refused.
``torch.compile``              It does not notice a new method or new code. If it has traced the
                               old, it is made to compile again.
torch.fx                       A graph calls torch's operators by name, so a wrapper that has been
                               traced would run a second time. It gets the original itself.
``with torch.device(...)``     It knows the factories by identity, and would get only the wrappers.
``DataParallel``               Its replicas are shallow copies; see ``_slots/instances.py``.
=============================  ===================================================================

Each of these is a private part of its library. One that is not there is left alone.
"""

import sys

from lazypatch import _adapting, _registry
from lazypatch._cpython import FunctionType, is_loaded_and_running, namespace, trampoline_target
from lazypatch._errors import PatchError
from lazypatch._hints import Any, Callable, Iterable
from lazypatch._raw import function_inside, is_among, members, unwrapped
from lazypatch._slots.stack import by_base, by_slot

_OPERATORS = ("torch", "torch._C._nn", "torch._C._linalg", "torch._C._fft", "torch._C._special")


def notice(outdated: "Iterable[object] | None") -> None:
    """See ``tell_compilers``."""
    for module, path, adapt in _ADAPTERS:
        if module not in _registry.import_listeners:
            _registry.when_imported(module, _adapter(path, adapt))
    dynamo = namespace(sys.modules.get("torch._dynamo"))
    if "torch._dynamo" not in _registry.import_listeners:
        _registry.when_imported("torch._dynamo", _allow_operators)
    elif outdated != () and not is_loaded_and_running("torch._dynamo") and dynamo:
        _allow_operators(sys.modules["torch._dynamo"])
    # What it remembers of the parameters of each function that it has traced.
    traced = namespace(sys.modules.get("torch._dynamo.variables.functions")).get("_spec_cache")
    if outdated is None or traced is None:
        is_outdated = outdated is None or bool(list(outdated))
    else:
        functions = [each for value in outdated for each in unwrapped(value)]
        found = [traced.pop(each, None) for each in functions if type(each) is FunctionType]
        is_outdated = any(found)
    if is_outdated and "reset_code_caches" in dynamo:
        dynamo["reset_code_caches"]()


def scripted() -> "tuple[Any, list[object]]":
    """The functions that TorchScript has compiled, and the classes."""
    functions = namespace(sys.modules.get("torch.jit._state")).get("_jit_caching_layer", ())
    store = namespace(sys.modules.get("torch.jit._recursive")).get("concrete_type_store")
    return functions, list(namespace(store).get("type_store", ()))


def has_been_scripted(function: object, owner: object) -> bool:
    """Whether TorchScript has compiled this function, by itself or as a method of its owner."""
    if type(function) is not FunctionType:
        return False
    functions, classes = scripted()
    return function in functions or (function.__name__ == "forward" and is_among(owner, classes))


def _allow_operators(dynamo: "Any") -> None:
    """It knows torch's operators by their names, and so has taken each wrapper for one."""
    stacks = [stack for listed in list(by_base.values()) for stack in list(listed) if stack.layers]
    for operator in (stack.base for stack in stacks if type(stack.base) is type(len)):
        if operator.__module__ in _OPERATORS:
            dynamo.allow_in_graph(operator)


def _adapter(path: str, adapt: "Callable[[Any], object]") -> "Callable[[object], None]":
    def put_in(owner: object) -> None:
        *classes, name = path.split(".")
        for each in classes:
            owner = members(owner).get(each)
        if name in members(owner):
            _adapting.swap(owner, name, adapt(members(owner)[name]))

    return put_in


def _refuse_wrapper(function: object, compiler: str) -> None:
    *wrappers, _ = unwrapped(function)
    wrappers = [each for each in wrappers if type(each) is FunctionType]
    wrappers += filter(None, [trampoline_target(each.__code__) for each in wrappers])
    for record in list(_registry.records) if wrappers else ():
        made = getattr(record._effect, "first_code", None) or ()
        if any(is_among(reference(), wrappers) for reference in list(made)):
            raise PatchError(
                f"cannot patch {record.target.text} (from {record.origin}): {compiler} would "
                "compile the original's text, and leave the patch out; use edit(), or replace it "
                "with a function that compiles, without functools.wraps and in_place"
            )


def _for_torchscript(parse_def: "Any") -> object:
    def parse_unless_patched(fn: object) -> object:
        _refuse_wrapper(fn, "TorchScript")
        return parse_def(fn)

    return parse_unless_patched


def _for_triton(init: "Any") -> object:
    def __init__(self: object, fn: object, *args: object, **kwargs: object) -> None:
        _refuse_wrapper(fn, "Triton")
        init(self, fn, *args, **kwargs)

    return __init__


def _for_graphs(is_from_torch: "Any") -> object:
    def is_found_by_name(value: object) -> bool:
        is_patched = any(stack.layers for stack in list(by_base.get(id(value), ())))
        return not is_patched and bool(is_from_torch(value))

    return is_found_by_name


def _for_devices(factories: "Any") -> object:
    from functools import lru_cache

    def with_originals() -> "set[object]":
        known = set(factories())
        stacks = [stack for listed in list(by_slot.values()) for stack in listed]
        patched = [stack for stack in stacks if is_among(stack.installed, known)]
        return known | {function_inside(stack.top.base) for stack in patched}

    return lru_cache(1)(with_originals)


def _for_replicas(replicate: "Any") -> object:
    def _replicate_for_data_parallel(self: object) -> object:
        from lazypatch._slots.instances import rebound

        return rebound(replicate(self), self)

    return _replicate_for_data_parallel


_ADAPTERS = (
    ("torch.jit.frontend", "parse_def", _for_torchscript),
    ("triton.runtime.jit", "JITFunction.__init__", _for_triton),
    ("torch.fx.graph", "_is_from_torch", _for_graphs),
    ("torch.utils._device", "_device_constructors", _for_devices),
    ("torch.nn.modules.module", "Module._replicate_for_data_parallel", _for_replicas),
)
