"""Recording what upstream has under each patch, and telling what an upgrade has changed there.

The record is the report of ``lazypatch check --json``, which users keep as a lock file.
"""

import ast
import inspect
import json
from inspect import Parameter
from pathlib import Path
from typing import Any

from lazypatch._dummy.redirects import runs_file
from lazypatch._errors import PatchError, Refusal
from lazypatch._layers.descriptors import function_behind, function_inside
from lazypatch._layers.lookalike import is_literal
from lazypatch._lookup import original
from lazypatch._lookup.fingerprint import fingerprints
from lazypatch._registry import Record
from lazypatch._report.findings import FORMAT
from lazypatch._report.review import signature_of
from lazypatch._slot import Slot, is_class, is_placeholder
from lazypatch._source.loading import read_upstream
from lazypatch._source.revision import OBSOLETE
from lazypatch._target import parse_path


class _Elided:
    """For a default whose repr may differ from run to run."""

    def __repr__(self) -> str:
        return "..."


def facts(record: Record) -> dict[str, str | None]:
    """The keys that ``check`` adds to a patch's entry. Each is None where there is none to give."""
    found: dict[str, str | None] = {"fingerprint": None, "signature": None}
    has_original = not record.verb.targets_module or record.target.is_file
    if record.state == "applied" and runs_file(record):
        found["fingerprint"] = _fingerprint_of_forked(record.target.text)
    elif record.state == "applied" and has_original and not record.is_for_program:
        try:
            if not record.target.is_file:
                walk = original.walk_to(record.target)
                raw = original.raw_original(walk.slot, walk.served)
                found["signature"] = _signature(raw, walk.name)
            found["fingerprint"] = original.fingerprint_of(record.target)
        except PatchError:  # it has no source, or a patch has added it
            pass
    return found


def _fingerprint_of_forked(module: str) -> str | None:
    try:
        text = read_upstream(module)[1]
        return None if text is None else fingerprints(ast.parse(text).body)[0]
    except (Refusal, SyntaxError):  # a fork may be there because the original does not compile
        return None


def _signature(raw: Any, name: str) -> str | None:
    """Without annotations, which say nothing about the calls that work."""
    value = function_inside(raw)
    if is_class(value):  # its __init__ may be patched too
        init = original.raw_original(Slot(value, "__init__"))
        value = init.__get__(value) if inspect.isfunction(init) else value
    value = function_behind(value, name) or value
    takes = signature_of(value) if callable(value) and not is_placeholder(value) else None
    if takes is None:
        return None
    parameters = [
        Parameter(each.name, each.kind, default=_default(each))
        for each in takes.parameters.values()
    ]
    return str(inspect.Signature(parameters, __validate_parameters__=False))


def _default(parameter: Parameter) -> object:
    is_kept = parameter.default is parameter.empty or is_literal(parameter.default)
    return parameter.default if is_kept else _Elided()


class Lock:
    """A recorded report. Patches are told by their targets, since lines and folders change."""

    def __init__(self, file: str) -> None:
        """Raises Refusal."""
        self._entries: dict[str, dict[str, Any]] = {}
        try:
            report = json.loads(Path(file).read_bytes())
            if report["format"] != FORMAT:
                raise Refusal(f"it has the format {report['format']!r}, and not {FORMAT}")
            added = [each["patch"] for each in report["findings"] if each["kind"] == "added"]
            for entry in report["patches"]:
                if "fingerprint" not in entry:
                    raise Refusal("it has no fingerprints; record it with `lazypatch check --json`")
                if entry["state"] == "applied":
                    known = {**entry, "parameters": _parameters(entry["signature"])}
                    self._entries[_path(entry["target"])] = known
            self._added = {_path(entry["target"]) for entry in added}
        except OSError as error:
            raise Refusal(str(error.strerror)) from None
        except (ValueError, RecursionError) as error:
            raise Refusal(f"it is not JSON: {error}") from None
        except (AttributeError, LookupError, SyntaxError, TypeError):
            raise Refusal("it is no report of `lazypatch check --json`") from None

    def has(self, record: Record) -> bool:
        return record.target.path in self._entries

    def drift(self, record: Record, now: dict[str, str | None], is_added: bool) -> str | None:
        """The detail of a ``drifted`` finding, if there is one. ``now`` is from ``facts``."""
        if self.has(record) and _has_lost_target(record):
            return f"it is now skipped, since {record.problem}; find its successor, or delete it"
        if record.state != "applied" or not self.has(record):
            return None
        then = self._entries[record.target.path]
        if is_added:
            gone = "upstream no longer has this name, so the patch has only added it"
            return None if record.target.path in self._added else gone + "; find its successor"
        changes = []
        hides_original = record.verb.replaces or record.verb.redirects
        if hides_original and then["fingerprint"] != now["fingerprint"]:
            changes.append(
                "upstream now has this name itself"
                if record.target.path in self._added
                else "the original's source has changed"
            )
        old, new = then["parameters"], _parameters(now["signature"])
        if old is not None and new is not None:
            for deed, names, others in (("gained", new, old), ("lost", old, new)):
                if different := [name for name in names if name not in others]:
                    changes.append(f"it has {deed} {_listed(different)}")
        advice = "review the patch against upstream, then record the lock file again"
        return "; ".join([*changes, advice]) if changes else None


def _has_lost_target(record: Record) -> bool:
    is_wanted = not record.has_guard or record.guards_passed_round == record.round
    is_skipped = record.state == "skipped" and record.problem != OBSOLETE
    return is_skipped and is_wanted and record.missing == "skip" and not record.is_for_program


def _path(target: str) -> str:
    if target.endswith("]"):
        return parse_path(target, "target").path
    return target.replace(":", ".").removesuffix(".")


def _parameters(signature: str | None) -> list[str] | None:
    """What ``*args`` and ``**kwargs`` are called makes no difference to a caller."""
    if signature is None:
        return None
    definition: Any = ast.parse(f"def _{signature}: pass").body[0]
    takes = definition.args
    names = [each.arg for each in (*takes.posonlyargs, *takes.args, *takes.kwonlyargs)]
    return names + ["*args"] * bool(takes.vararg) + ["**kwargs"] * bool(takes.kwarg)


def _listed(names: list[str]) -> str:
    return f"the parameter{'s' * (len(names) > 1)} {', '.join(names)}"
