"""``replace``, ``wrap`` and ``around``, as far as the source of the target and the ref can tell."""

import re
from collections.abc import Iterable
from typing import Any

from lazypatch import _engine, _registry
from lazypatch._effects import Finding, discarding, facts
from lazypatch._effects.sources import ADDED, OnSource
from lazypatch._effects.value import Around, review
from lazypatch._effects.value.review import Callee
from lazypatch._engine import refs
from lazypatch._engine.turn import Event, NotNow
from lazypatch._errors import Missing, Refusal
from lazypatch._slots.own_code import may_reach
from lazypatch._slots.stack import CONFLICT
from lazypatch._target import Ref, Target, is_within
from lazypatch._text.headers import header_of
from lazypatch._text.names import Definition, Meaning, Module, Unknown


class ValueOnSource(OnSource):
    doubt = ""
    _found: list[Meaning]
    _payload: Meaning | None = None  # what its ref stands for

    def find(self, target: Target, module: str) -> list[Meaning]:
        self._found = self.sources.patched.at(target)
        return self._found

    def definitions(self, place: list[Meaning], event: Event) -> list[list[Any]]:
        upstream = facts.meanings(self.sources.upstream, self.record.target)
        if not facts.is_sure(self.sources.upstream, upstream):
            self.doubt = "the source does not show which definition expect= is for"
            return []
        return [each.statements for each in upstream if isinstance(each, Definition)]

    def apply(self, place: list[Meaning], event: Event) -> None:
        record, self._found = self.record, place
        self.check_compiles(_engine.followed(record.target))
        if isinstance(record.payload, Ref):
            self._read_ref(record.payload)
        doubts = [each for each in place if isinstance(each, Unknown) and not each.is_there]
        if len(doubts) == len(place) and not (record.missing == "add" and self.hides_original()):
            self.doubt = f"the source does not show this name: {doubts[0].why}"
            raise NotNow
        if isinstance(self.real, Around) and all(getattr(e, "is_class", False) for e in place):
            raise Refusal(
                "it is a class, and around() is for calls; put it on the class's __init__"
            )
        if self.hides_original():
            rivals = _registry.replacements.get(record.target.path, ())
            record.refuse_rivals((each for each in rivals if each.state == "applied"), *CONFLICT)
            if isinstance(place[0], Definition):
                discarding.setdefault(place[0].module.name, {})[self] = None

    def review(self, sources: Any) -> Iterable[Finding]:
        if self.record.state != "applied":
            return
        payload = self.record.payload
        is_ref, new = isinstance(payload, Ref), self._callee(self._payload)
        if isinstance(self.real, Around):
            review.check_wrapper(
                new and new.takes if is_ref else review.signature_of(payload, False)
            )
        elif self.hides_original() and self._found == [ADDED]:
            yield "added", review.ADDED
        elif self.hides_original() and (old := self._callee(self._found[0])):
            if not is_ref:
                new = review.replacement(payload, old.takes_self)
            elif new and not (new.is_async is None or getattr(self._payload, "owner", None)):
                new = new._replace(takes_self=old.takes_self)  # it is a plain function
            else:
                new = new if new and new.is_async is None else None
            if new and (detail := review.narrower_signature(old, new)):
                yield "signature", detail

    def facts(self, sources: Any) -> "facts.Facts":
        return facts.of_target(sources, self.record.target)

    def discarded(self) -> "list[str] | None":
        record, original, target = self.record, self._found[0], _engine.followed(self.record.target)
        if record.state != "applied" or record.early is False or record.aliases not in (None, True):
            return None
        if (
            not isinstance(original, Definition)
            or original.path[-1] != target.parts[-1]
            or target.keys
        ):
            return None
        [owner, *_] = self.sources.patched.find(target.parts[:-1], target.split)
        is_own = (
            is_within(original.module.name, owner.name)
            if isinstance(owner, Module)
            else owner == original.owner
        )
        if isinstance(self._payload, Definition):
            name = re.escape(original.path[-1]).encode()
            ways = rb"original|__wrapped__|(\.|import\b[^\n]*\b|^\s+)%s\b(?!\s*=)" % name
            may_call = bool(re.search(ways, self._payload.module.text, re.MULTILINE))
        else:
            may_call = isinstance(record.payload, Ref) or may_reach(
                record.payload, {record.registrar}, []
            )
        return list(original.path) if is_own and not may_call else None

    def _read_ref(self, ref: Ref) -> None:
        refs.extend_path(ref._target, self.record.folder)
        try:
            self._payload = self.sources.patched.at(ref._target)[0]
        except Missing as missing:
            raise Refusal(f"{ref!r} is not there: {missing}") from None
        self.check_compiles(ref._target)
        if isinstance(self._payload, Unknown) and not self._payload.is_there:
            self.doubt = f"the source does not show {ref!r}: {self._payload.why}"
        for module in filter(None, map(self.sources.patched.module, ref._target.modules)):
            if problem := self.sources.broken_import(module):
                raise Refusal(f"{ref!r} cannot be imported: {problem}")

    def _callee(self, meaning: Meaning | None) -> Callee | None:
        header = meaning and header_of(self.sources.patched, meaning)
        if not (header and header.signature) or any("property" in each for each in header.kinds):
            return None
        if header.kinds == ("class",):
            return Callee(header.signature, False, None)
        takes_self = bool(getattr(meaning, "owner", None)) and "static method" not in header.kinds
        return Callee(header.signature, takes_self, "coroutine function" in header.kinds)
