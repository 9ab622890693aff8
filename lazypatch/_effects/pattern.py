"""``on_import`` for a pattern: its callback is called after each execution of each match.

Other patches have one target, and rounds tell whether they are due. A pattern has many, which can
execute inside one another and in several threads. So it is always due, and keeps a list of the
modules that it has seen. Each execution of a module takes that module off the list.
"""

import os
import sys

from lazypatch import _cpython, _registry
from lazypatch._cpython import namespace
from lazypatch._effects import Finding
from lazypatch._effects.callback import Callback
from lazypatch._engine.executions import Execution, watch_import
from lazypatch._engine.turn import Event, take_turn
from lazypatch._errors import Missing, PatchError, Refusal, describe
from lazypatch._hints import Any, Callable, Iterable
from lazypatch._raw import hold_weakly
from lazypatch._registry import Record, lock


class Pattern(Callback):
    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self._seen: dict[int, Callable[[], object]] = {}  # weak references, by id

    @property
    def is_due(self) -> bool:
        return self.record.is_alive

    def is_for(self, module: str) -> bool:
        return _matches(self.record.target.parts, module.split("."))

    def is_concerned(self, execution: Execution) -> bool:
        return super().is_concerned(execution) or self.is_for(execution.name)

    @staticmethod
    def before_body(execution: Execution, records: "list[Record]") -> None:
        patterns: list[Any] = [record.effect for record in records]
        for pattern in patterns:
            pattern._seen.pop(id(execution.module), None)

    def locate(self, event: Event) -> "Iterable[tuple[str, object]]":
        """A new pattern, and one whose ref had to wait, catch up on the modules that are loaded."""
        due = dict(event.finished)
        if event.importing is None or self.waits_for is not None:
            for name in self._loaded():
                watch_import(name)
            due |= self._unseen()
        return [(name, module) for name, module in due.items() if self.is_for(name)]

    def guard_answers(self, in_round: int) -> "list[str | None]":
        """They are asked for each match."""
        return []

    def pass_over(self, place: "tuple[str, object]", event: Event) -> bool:
        if not isinstance(place, Missing):
            self._claim(place[1])
        return self.record.state != "applied"

    def apply(self, place: "tuple[str, object]", event: Event) -> None:
        (name, module), callback = place, self.callback(event)
        try:
            if self._claim(module):
                self.call(callback, module)
        except PatchError:
            raise
        except Exception as error:
            raise Refusal(f"the callback fails for {name}: {describe(error)}") from error

    def examine(self) -> "Iterable[Finding]":
        if self.waits_for is not None:
            return super().examine()
        with lock:
            # A module without a file may be made up by its package, with no execution to hear of.
            unseen = list(name for name, each in self._unseen().items() if _has_file(each))
            unseen = list(name for name in unseen if name not in _cpython.executing)
            if unseen and self.record not in _registry.being_applied:
                problem = f"{unseen[0]} has run without importlib's loaders"
                cure = "patch the loaded module with (module, 'name')"
                return [("missed", f"{problem}, so the callback has not seen it; {cure}")]
        problem = "no module that matches was imported; if one should be, check the spelling"
        return [("pending", problem)] if self.record.state == "pending" else []

    def is_in_doubt(self) -> bool:
        return self.waits_for is not None or bool(self._unseen())

    def can_do_without(self, module: str) -> bool:
        """A library may make the whole package as it runs, as it does ``transformers_modules``."""
        return "." not in module or super().can_do_without(module)

    def try_out(self, broken: "dict[str, BaseException]") -> None:
        """The package before the first star has to exist."""
        from lazypatch._engine import findings

        absent = findings.first_absent(self.record.target)
        maker = (absent or "").rpartition("_")[0] if "." not in str(absent) else ""
        if absent is None:
            errors: dict[str, BaseException] = {}
            self._import_matches(self.record.target.modules[-2], errors)
            broken.update(errors | broken)
            if self.record.state == "pending":  # or else it has run for some match
                self.obstacle = next(iter(errors.values()), None)
        elif not (findings.is_supplied(absent) or (maker and _cpython.find_spec(maker, None))):
            event = Event()
            take_turn(self.record, event, Missing(findings.no_module(absent)))
            event.complete()

    def may_add_to(self, owner: str, is_a_module: bool) -> bool:
        return self.is_for(owner)

    def _import_matches(self, name: str, broken: "dict[str, BaseException]") -> None:
        from pkgutil import iter_modules

        from lazypatch._engine.refs import import_for_patch

        try:
            import_for_patch(name)
        except (Exception, SystemExit) as error:
            broken[name] = error
            return
        for found in list(iter_modules(namespace(sys.modules.get(name)).get("__path__") or [])):
            child = f"{name}.{found.name}"
            is_wanted = self.is_for(child) or (found.ispkg and self._may_match_below(child))
            if self.is_due and is_wanted and found.name != "__main__":
                self._import_matches(child, broken)

    def _may_match_below(self, package: str) -> bool:
        pattern, parts = self.record.target.parts, package.split(".")
        ends = [end for end in range(1, len(pattern) + 1) if _matches(pattern[:end], parts)]
        return any(end < len(pattern) or pattern[-1] == "**" for end in ends)

    def _loaded(self) -> "dict[str, object]":
        """The matches that are loaded, or on their way."""
        start = self.record.target.modules[-1].removesuffix("*")
        loaded = [item for item in sys.modules.copy().items() if str(item[0]).startswith(start)]
        return {name: module for name, module in loaded if module is not None and self.is_for(name)}

    def _unseen(self) -> "dict[str, object]":
        """The matches that have run to their end, and have not had their turn."""
        return {
            name: module
            for name, module in self._loaded().items()
            if not (self._has_seen(module) or _cpython.is_asleep(module))
            if not _cpython.is_running(name, module)
        }

    def _claim(self, module: object) -> bool:
        """True for the one caller who is to give this execution of the module its turn."""
        with lock:
            if not self.is_due or self._has_seen(module):
                return False
            self._seen[id(module)] = hold_weakly(module)
        return True

    def _has_seen(self, module: object) -> bool:
        known = self._seen.get(id(module))
        return known is not None and known() is module


def _matches(pattern: "list[str]", parts: "list[str]") -> bool:
    if not (pattern and parts):
        return not (pattern or parts)
    if pattern[0] == "**" and _matches(pattern, parts[1:]):
        return True
    return pattern[0] in ("*", "**", parts[0]) and _matches(pattern[1:], parts[1:])


def _has_file(module: object) -> bool:
    file = namespace(module).get("__file__")
    return type(file) is str and file.endswith(".py") and os.path.isabs(file)
