"""Targets that are given as ``(object, "name")``. A patch must not keep that object alive."""

from lazypatch import _cpython
from lazypatch._slot import hold_weakly
from lazypatch._target import Target


def parse_live(target: object) -> Target:
    if not (isinstance(target, tuple) and len(target) == 2 and isinstance(target[1], str)):
        raise TypeError(
            "a target is a string such as 'pkg.mod:name' or a pair (object, 'name'), "
            f"not {type(target).__name__}"
        )
    owner, name = target
    if not name.isidentifier():
        raise ValueError(f"malformed attribute name {name!r}: (object, 'name') takes a single name")
    if isinstance(owner, str):
        raise TypeError(f"(object, 'name') takes a live object; for a name write '{owner}:{name}'")
    if _cpython.is_module(owner):
        text = f"{_cpython.namespace(owner).get('__name__')}:{name}"
    elif issubclass(type(owner), type):
        text = f"{owner.__module__}:{owner.__qualname__}.{name}"
    else:
        text = f"{type(owner).__module__}:{type(owner).__qualname__}.<instance>.{name}"
    return Target(text, (), None, hold_weakly(owner))
