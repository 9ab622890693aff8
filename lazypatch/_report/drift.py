"""Telling what an upgrade has changed under each patch.

The earlier state is in a report of ``lazypatch check --json``, which users keep as a lock file. One
of lazypatch 0.1.0 has no ``original``, and took its signatures from the live functions.
"""

import json
from collections.abc import Iterator
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

from lazypatch._effects import Finding
from lazypatch._effects.facts import Facts, defaults_of, meanings, of_target
from lazypatch._effects.sources import Sources
from lazypatch._errors import Refusal
from lazypatch._registry import Record
from lazypatch._report import FORMAT
from lazypatch._target import Target, is_within, parse_path
from lazypatch._text import OBSOLETE
from lazypatch._text.headers import Elided, signature_in
from lazypatch._text.quoting import small_diff

_ADVICE = "review the patch against upstream, then record the lock file again"
_FIELDS = ("target", "verb", "state", "origin", "reason", "skipped_because")
_MOST_LINES = 200  # of a diff
_STARS: dict[object, str] = {Parameter.VAR_POSITIONAL: "*args", Parameter.VAR_KEYWORD: "**kwargs"}


class Entry:
    """One patch in a lock file."""

    was_added = False

    def __init__(self, entry: dict[str, Any]) -> None:
        """Raises one of several errors if it is malformed."""
        self.patch = {name: entry.get(name) and _text(entry[name]) for name in _FIELDS}
        self.target = _target(entry["target"])
        self.fingerprint = entry["fingerprint"] and _text(entry["fingerprint"])
        self.signature = entry["signature"] and signature_in(_text(entry["signature"]))
        original = entry.get("original", {})
        self.is_from_source = bool(original)
        self.module, self.kind = (_text(original.get(name, "")) for name in ("module", "kind"))
        self.defaults = {name: _text(text) for name, text in original.get("defaults", {}).items()}
        self.of_source = _text(original.get("fingerprint", "")) or self.fingerprint
        self.source = list(map(_text, original.get("source", ())))

    def compare(self, now: Facts, hides_original: bool) -> Finding | None:
        changes, shown = [], ""
        is_same = self.of_source in now.accepted and (
            self.fingerprint in now.accepted or not now.is_imported
        )
        if hides_original and self.was_added and (now.fingerprint or now.live_signature):
            changes.append("upstream now has this name itself")
        elif hides_original and self.fingerprint and not is_same:
            if not (now.is_imported or now.is_sure or (self.module and now.module)):
                return "unchecked", "the source does not show the original that the lock file has"
            changes.append("the original's source has changed")
            if self.source and now.source:
                old, new = ([line.encode() for line in each] for each in (self.source, now.source))
                shown = small_diff(old, new, most=_MOST_LINES, context=2)
        if self.kind and now.kinds and self.kind != ", ".join(now.kinds):
            was, became = _with_article(self.kind), _with_article(", ".join(now.kinds))
            changes.append(f"it was {was}, and is now {became}")
        changes += self._changes_of_signature(now, is_same)
        return (
            ("drifted", "; ".join([*changes, _ADVICE]) + ":" * bool(shown) + shown)
            if changes
            else None
        )

    def _changes_of_signature(self, now: Facts, is_same: bool) -> Iterator[str]:
        new = now.signature or now.live_signature
        if not (self.is_from_source and self.kind):
            new = now.live_signature or new
        if not (self.signature and new):
            return
        # A decorator's doing shows in a live signature only. So while the text of a function is the
        # same, two signatures can differ only in how they were got, or in a constant's value.
        is_opaque = all(each.kind in _STARS for each in self.signature.parameters.values())
        is_opaque = is_opaque and bool(self.signature.parameters) and not self.is_from_source
        if new is now.live_signature or not (is_opaque or (is_same and "class" not in now.kinds)):
            yield from _changes_of_parameters(self.signature, new)
        texts = defaults_of(new) if self.is_from_source else {}  # or else it has their values
        for name, old in self.signature.parameters.items():
            if name in new.parameters and old.kind not in _STARS:
                was, became = _default(old, self.defaults), _default(new.parameters[name], texts)
                if was and became and was != became:
                    yield f"the default of {name} was {was[:60]}, and is now {became[:60]}"


class Lock:
    """A recorded report. Patches are told by their targets, since lines and folders change."""

    def __init__(self, file: str) -> None:
        """Raises Refusal."""
        self._entries: dict[str, list[Entry]] = {}
        try:
            if not (data := Path(file).read_bytes()):
                raise Refusal("it is not JSON, but empty; `> FILE` empties it before check begins")
            report = json.loads(data)
        except OSError as error:
            raise Refusal(str(error.strerror)) from None
        except (ValueError, RecursionError) as error:
            raise Refusal(f"it is not JSON: {error}") from None
        try:
            if report["format"] != FORMAT:
                raise Refusal(f"it has the format {report['format']!r:.40}, and not {FORMAT}")
            added = {e["patch"]["target"] for e in report["findings"] if e["kind"] == "added"}
            for each in report["patches"]:
                if "fingerprint" not in each:
                    raise Refusal("it has no fingerprints; record it with `lazypatch check --json`")
                if each["state"] == "applied":
                    entry = Entry(each)
                    entry.was_added = each["target"] in added
                    self._entries.setdefault(entry.target.path, []).append(entry)
        except (AttributeError, LookupError, RecursionError, SyntaxError, TypeError, ValueError):
            raise Refusal("it is no report of `lazypatch check --json`") from None

    def entry_for(self, record: Record) -> Entry | None:
        entries = self._entries.get(record.target.path, [])
        own = [each for each in entries if each.patch["verb"] == record.verb.name]
        return next(iter(own or entries), None)

    def drift(
        self, record: Record, now: Facts, kinds: set[str], sources: Sources
    ) -> Finding | None:
        """``kinds`` are those of the patch's other findings."""
        if (then := self.entry_for(record)) is None:
            return None
        if _has_lost_target(record):
            return (
                "drifted",
                f"it is now skipped, since {record.problem}; find its successor, or delete it",
            )
        is_readable = then.module and sources.upstream.module(then.module.partition(".")[0])
        is_alive = record.state == "applied" or (record.state == "pending" and "unchecked" in kinds)
        if "added" in kinds:
            gone = "upstream no longer has this name, so the patch has only added it"
            return None if then.was_added else ("drifted", gone + "; find its successor")
        if is_alive and is_readable and not (now.module or record.target.keys):
            return "drifted", f"{then.module} no longer defines it; find its successor"
        # A patch on a name that is now only imported or inherited there reaches less than it did.
        was_own = then.module and is_within(record.target.path, then.module)
        if was_own and now.module and not is_within(now.module, then.module):
            return "drifted", f"upstream has moved it to {now.module}; patch it there"
        if record.state != "applied":
            return None
        return then.compare(now, record.effect.hides_original())

    def without_patch(
        self, records: list[Record], sources: Sources, is_whole: bool
    ) -> Iterator[tuple[Entry, Finding | None]]:
        """The entries that no patch is for. Unless ``is_whole``, a callback may not have run.

        If the target is gone, a pattern or an ``if`` may have dropped the patch in silence.
        """
        paths = {record.target.path for record in records}
        for entry in (
            e for path, each in self._entries.items() if path not in paths for e in each[:1]
        ):
            is_live = "<" in entry.target.text
            if (
                not (is_live or entry.was_added or meanings(sources.patched, entry.target))
                and "*" not in entry.target.text
            ):
                gone = "the lock file has this patch, but it is gone, and so is its target"
                yield (
                    entry,
                    ("drifted", f"{gone}; find its successor, or record the lock file again"),
                )
            elif not is_whole:
                now = of_target(sources, entry.target)
                yield entry, entry.compare(now, entry.patch["verb"] == "replace")
            else:
                yield entry, None


def _changes_of_parameters(old: Signature, new: Signature) -> Iterator[str]:
    """What ``*args`` and ``**kwargs`` are called makes no difference to a caller."""
    before, after = (
        {_STARS.get(e.kind, e.name): e.kind for e in each.parameters.values()}
        for each in (old, new)
    )
    for deed, names, others in (("gained", after, before), ("lost", before, after)):
        if different := [name for name in names if name not in others]:
            noun = "parameters" if len(different) > 1 else "parameter"
            yield f"it has {deed} the {noun} {', '.join(different)}"
    yield from (
        f"{e} is now {after[e].description}" for e in before if before[e] != after.get(e, before[e])
    )
    placed = {
        e
        for e in before
        if max(before[e], after.get(e, Parameter.KEYWORD_ONLY)) < Parameter.VAR_POSITIONAL
    }
    order = [name for name in after if name in placed]
    if order != [name for name in before if name in placed]:
        yield f"its parameters now come in the order {', '.join(order)}"


def _default(parameter: Parameter, texts: dict[str, str]) -> str:
    """Empty if it is not known."""
    if isinstance(parameter.default, Elided):
        return texts.get(parameter.name, "")
    return "absent" if parameter.default is parameter.empty else repr(parameter.default)


def _with_article(kind: str) -> str:
    kind = kind.removesuffix(", function").replace(", ", " and ")
    return f"an {kind}" if kind.startswith("a") else f"a {kind}"


def _has_lost_target(record: Record) -> bool:
    is_wanted = not record.has_guard or record.effect.guard_answers(record.round) == [None]
    is_skipped = record.state == "skipped" and record.problem != OBSOLETE
    return is_skipped and is_wanted and record.missing == "skip" and not record.is_for_program


def _target(text: str) -> Target:
    if text.endswith("]"):
        return parse_path(text, "target")
    module = text.partition(":")[0]
    return Target(text.removesuffix(":"), (), module.count(".") + 1 if ":" in text else None)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value
