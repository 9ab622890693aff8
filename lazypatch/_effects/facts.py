"""What a lock file records of upstream. Only ``lazypatch check`` loads this file.

The facts come from the source, so they are the same on a machine that cannot import it. What the
live original shows comes on top, for where the source cannot tell.
"""

import ast
from dataclasses import dataclass, field
from importlib.util import decode_source
from inspect import Parameter, Signature
from typing import Any

from lazypatch._effects.sources import Installed, Sources
from lazypatch._errors import Missing
from lazypatch._raw import is_literal
from lazypatch._target import Target
from lazypatch._text import syntax
from lazypatch._text.fingerprint import fingerprints
from lazypatch._text.headers import Elided, header_of, unchecked_signature
from lazypatch._text.names import Builtin, Definition, Generated, Meaning, Module


@dataclass
class Facts:
    fingerprint: str | None = None  # as fingerprint() would give it
    signature: Signature | None = None
    module: str | None = None  # whose source shows the original
    kinds: tuple[str, ...] = ()  # see Header
    source: list[str] = field(default_factory=list)  # of each definition that may be the one
    of_source: str | None = None  # the fingerprint of all that
    accepted: set[str] = field(default_factory=set)  # each fingerprint that it may go by
    is_sure: bool = False  # whether an import would give one of those
    is_imported: bool = False
    live_signature: Signature | None = None

    def to_dict(self, with_source: bool) -> dict[str, Any]:
        takes = self.signature or self.live_signature
        entry: dict[str, Any] = {"fingerprint": self.fingerprint, "signature": takes and str(takes)}
        original = {
            "module": self.module,
            "kind": ", ".join(self.kinds),
            "defaults": self.signature and defaults_of(self.signature),
            "fingerprint": with_source and self.of_source != self.fingerprint and self.of_source,
            "source": with_source and self.source,
        }
        known = {key: value for key, value in original.items() if value}
        return {**entry, "original": known} if known else entry

    def add_live(self, fingerprint: str | None, signature: Signature | None = None) -> "Facts":
        self.is_imported = True
        if fingerprint:
            self.fingerprint = fingerprint
            self.accepted.add(fingerprint)
        self.live_signature = signature and bare(signature)
        return self


def of_target(sources: Sources, target: Target) -> Facts:
    """Its callers see the edited signature. All else is upstream's."""
    found, facts = meanings(sources.upstream, target), Facts()
    facts.is_sure = is_sure(sources.upstream, found)
    if target.keys and not any(isinstance(each, Definition) for each in found):
        found = meanings(
            sources.upstream, Target(target.path.partition("[")[0], target.modules, target.split)
        )
    # Another library's definition may be there on one machine only.
    definitions = [each for each in found if isinstance(each, Definition)]
    own = [each for each in definitions if each.module.name.partition(".")[0] == target.parts[0]]
    shown = {str(each): each for each in own or definitions[:1]}.values()
    facts.accepted = {fingerprints(each.statements)[0] for each in definitions}
    if shown:
        facts.module = next(iter(shown)).module.name
        facts.fingerprint = fingerprints(definitions[0].statements)[0]
        statements = [node for each in shown for node in each.statements]
        facts.of_source = fingerprints(statements)[0]
        facts.accepted.add(facts.of_source)
        facts.source = [
            line for e in shown for node in e.statements for line in _lines(e.module, node)
        ]
    for meaning in meanings(sources.patched, target)[:1]:
        if header := header_of(sources.patched, meaning):
            facts.kinds, facts.signature = header
        elif isinstance(meaning, Definition) and not isinstance(
            meaning.value,
            (ast.Call, ast.Name, ast.Attribute, ast.IfExp, ast.Subscript, ast.BoolOp, type(None)),
        ):
            facts.kinds = ("value",)
    return facts


def of_file(name: str, text: bytes | None) -> Facts:
    module = Module(name, text or b"")
    if text is None or not module.tree or module.error:  # a fork may be there for that very reason
        return Facts()
    fingerprint = fingerprints(module.tree.body)[0]
    source = decode_source(text).splitlines()
    return Facts(source=source, of_source=fingerprint).add_live(fingerprint)


def meanings(names: Installed, target: Target) -> list[Meaning]:
    try:
        return names.at(target)
    except (Missing, ValueError):  # the name of a live object's module may be anything
        return []


def is_sure(names: Installed, found: list[Meaning]) -> bool:
    """Whether the original is one of these definitions, and not made by a call or unknown."""
    for each in found:
        if not isinstance(each, (Definition, Generated)):
            return False
        if isinstance(each, Definition) and isinstance(each.value, ast.Call):
            makers = names.evaluate(each.value.func, each)
            if not all(isinstance(e, Builtin) or getattr(e, "is_class", False) for e in makers):
                return False
    return True


def bare(signature: Signature) -> Signature:
    """Without annotations, which say nothing about the calls that work."""

    def of(parameter: Parameter) -> Parameter:
        is_kept = parameter.default is parameter.empty or is_literal(parameter.default)
        return Parameter(
            parameter.name, parameter.kind, default=parameter.default if is_kept else Elided()
        )

    return unchecked_signature(list(map(of, signature.parameters.values())))


def defaults_of(signature: Signature) -> dict[str, str]:
    """The text of each default that the signature leaves out."""
    parameters = signature.parameters.values()
    return {
        e.name: e.default.text
        for e in parameters
        if isinstance(e.default, Elided) and e.default.text
    }


def _lines(module: Module, node: Any) -> list[str]:
    span = syntax.lines_of(node)
    lines = module.lines[span.start : span.stop]
    margin = lines[0][: len(lines[0]) - len(lines[0].lstrip())]
    return [line.removeprefix(margin).rstrip() for line in lines]
