"""An edit or a hunk inside a function that a replacement discards. It applies, and never runs."""

from lazypatch._effects import discarding
from lazypatch._effects.text import Draft, Text
from lazypatch._hints import Any
from lazypatch._text import syntax
from lazypatch._text.fingerprint import fingerprints
from lazypatch._text.placing import Lines

_last_compared: "list[tuple[Draft | None, Lines, Lines]]" = [(None, Lines(b""), Lines(b""))]


def why_shadowed(patch: Text, draft: Draft) -> "str | None":
    for replacement in list(discarding.get(draft.name, ())):
        if _may_be_changed(draft, replacement.record.target.parts[-1]) and (
            path := replacement.discarded()
        ):
            if patch in _editors(draft, path):
                return (
                    f"its change to {'.'.join(path)} never runs, because the replacement from "
                    f"{replacement.record.origin} discards that code; make the change in the "
                    "replacement, or turn that into a diff with `lazypatch edit --from`"
                )
    return None


def _may_be_changed(draft: Draft, name: str) -> bool:
    """Each process asks at its exit, so this goes by lines, and spares most of them a parse."""
    known, old, new = _last_compared[0]
    if known is not draft:
        old, new = Lines(draft.upstream or b""), Lines(draft.text or b"")
        _last_compared[0] = draft, old, new
    one, other = (
        [e.all[s.start - 1 : s.stop - 1] for s in e.spans_under(name.encode())] for e in (old, new)
    )
    return one != other


def _editors(draft: Draft, path: "list[str]") -> "list[Text]":
    if (key := ".".join(path)) not in draft.editors:
        draft.editors[key] = [
            patch
            for patch, before, after in draft.history()
            if (old := _bodies(before, path)) and old != _bodies(after, path)
        ]
    return draft.editors[key]


def _bodies(text: bytes, path: "list[str]") -> "list[str]":
    """Decorators, defaults and a class's own statements run at the import, and so do not count."""
    try:
        nodes: list[Any] = list(syntax.definition(syntax.parse_shared(text), path))
    except (SyntaxError, ValueError):  # a later edit mends it
        return []
    bodies = []
    for node in (each for each in nodes if isinstance(each, syntax.DEFINITIONS)):  # the list grows
        if hasattr(node, "bases"):
            nodes += syntax.simple_statements(node)
        elif not any(
            syntax.dotted(each).endswith(("setter", "deleter")) for each in node.decorator_list
        ):
            bodies.append(fingerprints(node.body)[0])
    return bodies
