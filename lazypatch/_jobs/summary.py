"""What the entries of a job's ledger come to: its lines on stderr, its status and its report."""

import os
import sys

from lazypatch import _registry
from lazypatch._hints import Any, Iterator
from lazypatch._jobs.ledger import Entry, Ledger
from lazypatch._jobs.verdict import A_PYTHON, NO_PATCH, identity, say

_FIELDS = ("target", "verb", "state", "origin", "reason", "skipped_because")
_STATES = ("undone", "pending", "skipped", "applied", "failed")  # a later one tells more
_MOST_SHOWN, _MOST_NAMED = 20, 3  # lines, and patches in a line
_NO_PYTHON = (
    "--strict: no process loaded the patch sets; the command starts no Python that has lazypatch, "
    "or runs it with -I, -E or -S, or with an environment of its own"
)


class Summary:
    def __init__(self, entries: "list[Entry]", ledger: "Ledger | None" = None) -> None:
        self._ledger = ledger
        self._by_kind: dict[str, list[Entry]] = {}
        for kind, *rest in entries:
            self._by_kind.setdefault(kind, []).append(rest)
        self._found = {name for names in self._all("found") for name in names}
        self.errors = [text for (text,) in self._all("error")]
        self.errors += (
            f"a process of the job may have had a problem, but {why}"
            for (why,) in self._all("lost")
        )
        self.words = list(dict.fromkeys(text for (text,) in self._all("word")))
        # Each finding, with the processes that have it.
        self.problems: dict[tuple[str, ...], list[str]] = {}
        latest = {(pid, key): finding for pid, key, *finding in self._all("problem")}
        for (pid, _), finding in latest.items():
            if finding:
                self.problems.setdefault(tuple(finding), []).append(pid)
        self._add_what_nobody_has_found()
        self.errors = list(dict.fromkeys(self.errors))
        self.tally = (
            _registry.load("lazypatch._jobs.calls:Tally")(self._all) if self._all("calls") else None
        )

    @property
    def is_ok(self) -> bool:
        return not (self.problems or self.errors)

    def conclude(self, needs_patches: bool, needs_python: bool) -> bool:
        """Speak, and write the report. Returns whether the job's status may stay as it is."""
        assert self._ledger is not None
        rule, is_written = self._ledger.rule, True
        if needs_python and A_PYTHON not in self._found:
            self.errors.append(_NO_PYTHON)
        elif needs_patches:
            self.errors.append(f"--strict: {NO_PATCH}")
        self.say()
        is_failed = not self.is_ok and rule in ("strict", "default")
        if is_failed and rule == "default" and list(self._lines()):
            say("not every patch is in force, so the job fails; --no-strict would let it pass")
        for line in self.lines_on_calls():
            say(line)
        if self._ledger.report:
            from lazypatch._files import write_report
            from lazypatch._report import to_json

            is_written = write_report(self._ledger.report, to_json(self.to_dict()))
        return is_written and not is_failed

    def say(self) -> None:
        lines = [*self._lines(), *self.words]
        if len(lines) > _MOST_SHOWN:
            lines[_MOST_SHOWN:] = [f"and {len(lines) - _MOST_SHOWN} more; --report FILE lists all"]
        for line in lines:
            say(line)

    def lines_on_calls(self) -> "list[str]":
        if self.tally is None:
            return []
        lines = [f"unused {e[2]} (from {e[5]}): {e[1]}" for e in self.tally.unused]
        if len(lines) > 2 * _MOST_SHOWN:
            lines[2 * _MOST_SHOWN :] = [
                f"and {len(lines) - 2 * _MOST_SHOWN} more; --report FILE lists all"
            ]
        return [*lines, str(self.tally)]

    def to_dict(self) -> "dict[str, Any]":
        """The JSON report of the whole job. Each patch is in the state that tells most."""
        from lazypatch._report import FORMAT, KINDS

        patches: dict[tuple[str, ...], Entry] = {}
        for fields in (*self._all("patch"), *(list(finding[2:]) for finding in self.problems)):
            known = patches.setdefault(identity(fields), fields)
            if _STATES.index(fields[2]) > _STATES.index(known[2]):
                patches[identity(fields)] = fields
        troubled = {identity(finding[2:]) for finding in self.problems}
        findings = [
            {**_finding(finding), **_places(pids)} for finding, pids in self.problems.items()
        ]
        for note in dict.fromkeys(map(tuple, self._all("note"))):
            patch = identity(note[2:])
            if note[0] != "pending" or (patches[patch][2] == "pending" and patch not in troubled):
                findings.append(_finding(note))
        findings += map(_finding, self.tally.findings() if self.tally else ())
        findings.sort(key=lambda finding: KINDS.index(finding["kind"]))
        document = {"format": FORMAT, "ok": self.is_ok, "findings": findings}
        document["patches"] = [_patch(fields) for fields in patches.values()]
        document.update({"calls": self.tally.to_dict()} if self.tally else {})
        return {**document, "errors": self.errors} if self.errors else document

    def _all(self, kind: str) -> "list[Entry]":
        return self._by_kind.get(kind, [])

    def _add_what_nobody_has_found(self) -> None:
        sets = ("", *self._ledger.sets) if self._ledger and self._ledger.rule else ()
        told = {identity(finding[2:]) for finding in self.problems}
        for key, name, module, *finding in self._all("absent"):
            if key in sets and self._found.isdisjoint((name, module)):
                if len(finding) == 1:
                    self.errors += finding
                elif identity(finding[2:]) not in told:
                    told.add(identity(finding[2:]))
                    self.problems[tuple(finding)] = []

    def _lines(self) -> "Iterator[str]":
        yield from self.errors
        alike: dict[tuple[str, str, str], list[str]] = {}  # one absent module can stop many patches
        for (kind, detail, target, _, _, origin, reason, _), pids in self.problems.items():
            others = [pid for pid in pids if pid != str(os.getpid())]
            if others or not (pids and _has_been_shown(target, origin)):
                where = f", in process {others[0]}" if others else ""
                where += f" and {len(pids) - 1} more" * (len(pids) > 1)
                why = f"; {reason}" if reason else ""
                alike.setdefault((kind, where, detail), []).append(f"{target} (from {origin}{why})")
        for (kind, where, detail), names in alike.items():
            more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
            yield f"{kind} {', '.join(names[:_MOST_NAMED])}{more}{where}: {detail}"


def _has_been_shown(target: str, origin: str) -> bool:
    """Whether the program has ended with this patch's own error, which Python has printed."""
    error = getattr(sys, "last_value", None)
    failures = [each.error for each in list(_registry.records) if each.error is not None]
    is_ours = error is not None and any(error.args == failure.args for failure in failures)
    return is_ours and f"{target} (from {origin})" in str(error)


def _places(pids: "list[str]") -> "dict[str, object]":
    """A worker of a cluster is called "PID on HOST"."""
    numbers, hosts = ([each.partition(" on ")[part] for each in pids] for part in (0, 2))
    return {"processes": list(map(int, numbers)), **({"hosts": hosts} if any(hosts) else {})}


def _patch(fields: "Any") -> "dict[str, object]":
    return {name: value or None for name, value in zip(_FIELDS, fields, strict=True)}


def _finding(finding: "tuple[str, ...]") -> "dict[str, Any]":
    return {"kind": finding[0], "patch": _patch(finding[2:]), "detail": finding[1]}
