"""Checking the options of the verbs and of ``group()``, before anything is registered."""

from lazypatch._hints import Any
from lazypatch._registry import Verb
from lazypatch._target import parse_module

_MISSING = ("error", "skip", "add", "dummy")
# For each option, the types that it takes, and how an error words that.
_TYPES: "dict[str, tuple[tuple[type, ...], str]]" = {
    "aliases": ((bool, type(None)), "True, False, None or 'name'"),
    "follow": ((bool,), "True or False"),
    "early": ((bool, type(None)), "True, False or None"),
    "in_place": ((bool,), "True or False"),
    "key": ((str, type(None)), "a string"),
    "override": ((bool,), "True or False"),
    "order": ((int, float), "a number"),
    "reason": ((str, type(None)), "a string"),
    "origin": ((str,), "a string such as 'file.py:12'"),
    "requires": ((str, type(None)), "a string such as 'pkg>=1.2'"),
    "version": ((str, type(None)), "a string"),
    "expect": ((str, tuple, list, set, frozenset, type(None)), "a fingerprint or several"),
    "missing": ((str,), "a string"),
}


def check_verb_options(verb: "Verb", options: "dict[str, Any]") -> "dict[str, Any]":
    checked = check_options(verb.name, verb.options, options)
    if checked.get("missing", "error") not in verb.missing:
        taken = f"{', '.join(map(repr, verb.missing[:-1]))} or {verb.missing[-1]!r}"
        raise ValueError(f"{verb.name}() takes missing={taken}, not {checked['missing']!r}")
    if checked.get("in_place") and checked.get("aliases") in (False, "name"):
        raise ValueError("in_place=True reaches all who hold the function, so leave aliases= out")
    return checked


def check_options(
    function: str, allowed: "tuple[str, ...]", options: "dict[str, Any]"
) -> "dict[str, Any]":
    """Return the options as they are stored. ``function`` is the name that errors give."""
    checked = {}
    for name, value in options.items():
        if name not in allowed:
            raise TypeError(f"{function}() has no option {name!r}; it takes {', '.join(allowed)}")
        checked[name] = check_option(name, value)
    return checked


def check_option(name: str, value: "Any") -> "Any":
    """Return the value as it is stored."""
    if name == "when":
        if value is not None and not callable(value):
            raise TypeError(f"when= takes a callable without arguments, not {value!r}")
        return value
    if name == "visible_to":
        return None if value is None else _packages(value)
    if name == "aliases" and type(value) is str and value == "name":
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


def _packages(value: "Any") -> "tuple[str, ...]":
    if not hasattr(value, "__iter__"):
        raise TypeError(f"visible_to= takes a package name or several, not {value!r}")
    names = tuple(
        parse_module(name).text for name in ([value] if isinstance(value, str) else value)
    )
    if not names:
        raise ValueError("visible_to= takes at least one package name")
    return names


def check_edit(old: object, new: object, count: int) -> None:
    for name, text in (("old", old), ("new", new)):
        if not isinstance(text, str):
            raise TypeError(f"edit() takes {name} as a string, not {type(text).__name__}")
    if not str(old).strip():
        raise ValueError("edit() needs some old text, to know where the new text goes")
    if type(count) is not int:
        raise TypeError(f"count= takes a whole number, not {count!r}")
    if count < 1:
        raise ValueError(f"count= is at least 1, not {count}")
