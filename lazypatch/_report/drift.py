"""Telling what an upgrade has changed under each patch.

The earlier state is in a report of ``lazypatch check --json``, which users keep as a lock file.
"""

import ast
import json
from pathlib import Path
from typing import Any

from lazypatch._errors import Refusal
from lazypatch._registry import Record
from lazypatch._report import FORMAT
from lazypatch._target import parse_path
from lazypatch._text import OBSOLETE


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
        """The detail of a ``drifted`` finding, if there is one. ``now`` has today's facts."""
        then = self._entries.get(record.target.path)
        if then is not None and _has_lost_target(record):
            return f"it is now skipped, since {record.problem}; find its successor, or delete it"
        if then is None or record.state != "applied":
            return None
        was_added = record.target.path in self._added
        if is_added:
            gone = "upstream no longer has this name, so the patch has only added it"
            return None if was_added else gone + "; find its successor"
        changes = []
        if record.effect.hides_original() and then["fingerprint"] != now["fingerprint"]:
            source = "the original's source has changed"
            changes.append("upstream now has this name itself" if was_added else source)
        old, new = then["parameters"], _parameters(now["signature"])
        # An edit's signature is read from the source, where a decorator's doing does not show. A
        # lock file may have that of the live function, so the source has to have changed as well.
        is_same_text = (
            record.effect.changes_definition() and then["fingerprint"] == now["fingerprint"]
        )
        if old is not None and new is not None and not is_same_text:
            for deed, names, others in (("gained", new, old), ("lost", old, new)):
                if different := [name for name in names if name not in others]:
                    noun = "parameters" if len(different) > 1 else "parameter"
                    changes.append(f"it has {deed} the {noun} {', '.join(different)}")
        advice = "review the patch against upstream, then record the lock file again"
        return "; ".join([*changes, advice]) if changes else None


def _has_lost_target(record: Record) -> bool:
    is_wanted = not record.has_guard or record.effect.guard_answers(record.round) == [None]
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
