"""Registering: check what was asked for, record it, and apply it if its target is loaded."""

import sys

from lazypatch import _cpython, _hook, _patch, _registry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from lazypatch._target import Target

_GUARDS = ("requires", "when", "reason", "origin")
_COMMON = (*_GUARDS, "missing", "aliases", "early", "expect")
OPTIONS = {
    "replace": _COMMON,
    "wrap": _COMMON,
    "around": _COMMON,
    "group": _COMMON,
    "on_import": (*_GUARDS, "missing"),
    "dummy": _GUARDS,
}
_MISSING = ("error", "skip", "add", "dummy")
_TYPES: "dict[str, tuple[tuple[type, ...], str]]" = {
    "aliases": ((bool, type(None)), "True, False or None"),
    "early": ((bool,), "True or False"),
    "override": ((bool,), "True or False"),
    "order": ((int, float), "a number"),
    "reason": ((str, type(None)), "a string"),
    "origin": ((str,), "a string such as 'file.py:12'"),
    "requires": ((str, type(None)), "a string such as 'pkg>=1.2'"),
    "version": ((str, type(None)), "a string"),
    "expect": ((str, tuple, list, set, frozenset, type(None)), "a fingerprint or several"),
    "missing": ((str,), "a string"),
}


def check_option(name: str, value: "Any") -> "Any":
    """Return the value as it is stored."""
    if name == "when":
        if value is not None and not callable(value):
            raise TypeError(f"when= takes a callable without arguments, not {value!r}")
        return value
    types, expected = _TYPES[name]
    if not issubclass(type(value), types):
        raise TypeError(f"{name}= takes {expected}, not {value!r}")
    if name == "missing" and value not in _MISSING:
        raise ValueError(f"missing= takes {', '.join(map(repr, _MISSING))}, not {value!r}")
    if name == "order" and value != value:
        raise ValueError("order= takes a number, not nan")
    if name == "requires" and value is not None and not value.strip()[:1].isalnum():
        raise ValueError(f"requires= starts with a name, as in 'pkg>=1.2', not {value!r}")
    if name == "expect" and value is not None:
        value = (value,) if isinstance(value, str) else tuple(value)
        if not all(isinstance(item, str) for item in value):
            raise TypeError(f"expect= takes {expected}, not {value!r}")
        if not value:
            raise ValueError("expect= takes at least one fingerprint")
    return value


def check_options(verb: str, options: "dict[str, Any]") -> "dict[str, Any]":
    for name, value in options.items():
        if name not in OPTIONS[verb]:
            raise TypeError(f"{verb}() has no option {name!r}; it takes {', '.join(OPTIONS[verb])}")
        options[name] = check_option(name, value)
    if verb == "on_import" and options.get("missing") == "add":
        raise ValueError("on_import() has no attribute to add; missing='dummy' makes a module")
    return options


def register(
    verb: str, target: "Target", payload: object, options: "dict[str, Any]"
) -> _patch.Patch:
    record = _registry.Record(verb, target, payload)
    _note_caller(record)
    for name, value in {**_defaults(record), **options}.items():
        if value != getattr(record, name):
            setattr(record, name, value)
    record.patch = patch = _patch.Patch(record)
    modules = target.modules()
    _hook.install()
    if record.is_for_main:
        record.state = "skipped"  # until the launcher runs its program
        _registry.settings.has_main_patches = True
        _registry.add(record, [])
        return patch
    _registry.add(record, modules)
    if _needs_engine(record, modules):
        with _cpython.lock:
            from lazypatch import _admit
        _admit.admit(record)
    return patch


def _defaults(record: _registry.Record) -> "dict[str, Any]":
    """Join the patch set and the groups that are being registered, and collect their options."""
    defaults: dict[str, Any] = {}
    loading = _registry.thread.loading
    if loading is not None:
        record.folder = loading.folder
        if loading.missing is not None and record.verb != "dummy":
            defaults["missing"] = loading.missing
    group = _patch.current_group()
    if group is not None:
        record.group = group
        for member in reversed(group.lineage()):
            defaults.update(
                item for item in member.options.items() if item[0] in OPTIONS[record.verb]
            )
    return defaults


def _needs_engine(record: _registry.Record, modules: "list[str]") -> bool:
    """False for the common case, in which all there is to do is wait for an import."""
    for name in modules:
        # In this order: an import that has ended by the first test has filled sys.modules.
        if _cpython.is_being_imported(name) or name in sys.modules:
            return True
    return (
        not modules
        or record.visible_to is not None
        or (record.group is not None and any(group.fallen for group in record.group.lineage()))
        or (record.verb == "replace" and len(_registry.replacements[record.target.path]) > 1)
    )


def _note_caller(record: _registry.Record) -> None:
    """The origin is the user's line; for a patch set that ships with lazypatch, that set's."""
    shipped = None
    frame = sys._getframe(2)
    while (outer := frame.f_back) is not None:
        module = str(frame.f_globals.get("__name__"))
        if frame.f_code.co_filename == _cpython.IMPORTLIB_FILE:
            frame = shipped or frame
            break
        if not module.startswith("lazypatch."):
            break
        if shipped is None and not module.startswith("lazypatch._"):
            shipped = frame
        frame = outer
    record.origin = f"{frame.f_code.co_filename}:{frame.f_lineno}"
    record.registrar = frame.f_globals.get("__name__")
    if shipped is not None and shipped.f_globals["__name__"].startswith("lazypatch.recipes."):
        record.registrar = shipped.f_globals["__name__"]  # a recipe never calls its user's copy
