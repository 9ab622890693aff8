"""The early patches of one execution, which apply while the module's body runs.

``_text/instrument.py`` compiles the module so that it calls ``on_bound`` after a statement that
binds a patched name. A patch whose call never comes gets its turn at the end, like any other.

``early=True`` and the launched program make a patch early. With ``early=None`` it is if the body
reads its target, and takes nothing out of it. Such a patch is *free to be late*: where an early
one would fail, as when its ref has to wait, it applies at the end.
"""

from lazypatch import _cpython, _registry
from lazypatch._cpython import namespace
from lazypatch._effects.value import Value
from lazypatch._engine import lifecycle
from lazypatch._engine.executions import Execution
from lazypatch._engine.turn import Event, take_turn
from lazypatch._errors import Missing, Refusal, suggest
from lazypatch._raw import ABSENT
from lazypatch._slots.stack import is_shared_by_chance
from lazypatch._text.instrument import instrument
from lazypatch._text.syntax import parse_shared
from lazypatch._text.uses import Body


class EarlyPatches:
    def __init__(self, execution: Execution, paths: "dict[Value, list[str]]") -> None:
        """Give the execution the code with the calls in it. ``paths`` lead from the module."""
        self._execution = execution
        self._body: Body | None = None
        self._handed_over: set[Value] = set()
        self._tried: set[Value] = set()
        self._seen: dict[str, object] = {}  # what each name held when we last looked
        self._by_name: dict[str, list[Value]] = {}  # by the top-level name that each waits for
        for patch, path in paths.items():
            if self._must_be_early(patch) or self._gains_by_it(patch, path):
                patch.early_obstacle, execution.notes[patch] = None, self
                self._by_name.setdefault(path[0], []).append(patch)
        try:
            if self._by_name:
                self._instrument()
        except SyntaxError:
            pass  # the loader is about to say so itself
        except Refusal as refusal:  # each fails in its turn, unless a guard skips it
            for name, waiting in self._by_name.items():
                for patch in waiting:
                    patch.early_obstacle = str(refusal)
                self._give_up(name, str(refusal))

    def on_bound(self, names: "list[str]") -> None:
        """The module's body calls this after a statement that may have bound these names."""
        held, seen = namespace(self._execution.module), self._seen
        changed = [name for name in names if held.get(name, ABSENT) is not seen.get(name, ABSENT)]
        waiting = [patch for name in changed if name in held for patch in self._by_name[name]]
        self._apply([patch for patch in waiting if not self.is_done(patch)])
        seen.update((name, held.get(name, ABSENT)) for name in changed)

    def is_done(self, patch: Value) -> bool:
        """Whether the patch has had its turn, and the body has not bound the name anew since."""
        if patch not in self._tried:
            return False
        return patch.record.state != "applied" or any(
            stack.is_in_force or stack.slot.read() is ABSENT for stack in patch.stacks[-1:]
        )

    def _instrument(self) -> None:
        execution = self._execution
        file, text = self._source()
        execution.code, unbound = instrument(text, self._by_name, self.on_bound)
        _cpython.rename_file(execution.code, file)
        if _registry.watch and execution.text is not None:  # this is not the code that it watches
            _registry.load("lazypatch._effects.text.calls:watch_code")(
                execution.code, _registry.watch
            )
        patches = (patch for waiting in self._by_name.values() for patch in waiting)
        execution.need_code += (patch.record for patch in patches if patch.record.is_early)
        # A name that a patch adds, and that the body never binds, is there before the body starts.
        waiting = [patch for name in unbound for patch in self._by_name[name]]
        self._apply([patch for patch in waiting if patch.record.missing == "add"])
        for name in unbound if not execution.has_end else ():
            near = suggest(name, execution.code.co_names)
            self._give_up(name, f"the program defines no {name!r}{near}")

    def _give_up(self, name: str, problem: str) -> None:
        """No call is going to come for the name. In a program, no later turn will either."""
        for patch in () if self._execution.has_end else self._by_name[name]:
            event = self._execution.new_event()
            take_turn(patch.record, event, Missing(problem))
            event.complete()

    def _apply(self, patches: "list[Value]") -> None:
        if not patches:
            return
        event = self._execution.new_event()
        patches = [e for e in patches if self._must_be_early(e) or self._is_ready(e, event)]
        self._tried.update(patches)
        for patch in patches:
            lifecycle.start_round(patch.record)
        event.complete([patch.record for patch in patches])
        for patch in patches:
            patch.is_unread = not patch.is_due

    def _must_be_early(self, patch: Value) -> bool:
        return patch.record.is_early or not self._execution.has_end

    def _gains_by_it(self, patch: Value, path: "list[str]") -> bool:
        try:
            self._body = self._body or Body(parse_shared(self._source()[1]))
        except (OSError, Refusal, SyntaxError):
            return False
        patch.is_unread = not self._body.uses(path)
        if self._body.hands_over(path):
            self._handed_over.add(patch)
        return self._body.gains_by_early_patch(path)

    def _is_ready(self, patch: Value, event: Event) -> bool:
        """Whether a patch that is free to be late can apply now.

        The body may yet give a class its attribute. And only a number or the like is safe to hand
        to unknown code, which may want a function's very name, marks or parameters.
        """
        walk = patch.walk(event)
        if walk.status != "found":
            return False
        return patch not in self._handed_over or is_shared_by_chance(walk.slot.read())

    def _source(self) -> "tuple[str, bytes]":
        execution = self._execution
        if execution.code is None or execution.text is None:
            return execution.read()
        return execution.code.co_filename, execution.text  # it is edited
