"""The early patches of one execution, which apply while the module's body runs.

``_text/instrument.py`` compiles the module so that it calls ``on_bound`` after a statement that
binds a patched name. A patch whose call never comes gets its turn at the end, like any other.
"""

from lazypatch import _cpython
from lazypatch._cpython import namespace
from lazypatch._effects.value import Value
from lazypatch._engine import followed, lifecycle
from lazypatch._engine.executions import Execution
from lazypatch._engine.turn import take_turn
from lazypatch._errors import Missing, Refusal, suggest
from lazypatch._raw import ABSENT
from lazypatch._text.instrument import instrument


class EarlyPatches:
    def __init__(self, execution: Execution, patches: "list[Value]") -> None:
        """Give the execution the code with the calls in it."""
        self._execution, self._name = execution, execution.name
        self._tried: set[Value] = set()
        self._seen: dict[str, object] = {}  # what each name held when we last looked
        self._by_name: dict[str, list[Value]] = {}  # by the top-level name that each waits for
        for patch in filter(self._ends_here, patches):
            patch.early_obstacle, execution.notes[patch] = None, self
            first = followed(patch.record.target).parts[self._name.count(".") + 1]
            self._by_name.setdefault(first, []).append(patch)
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
        if execution.code is None or execution.text is None:
            file, text = execution.read()
        else:  # it is edited
            file, text = execution.code.co_filename, execution.text
        execution.code, unbound = instrument(text, file, self._by_name, self.on_bound)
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
        self._tried.update(patches)
        for patch in patches:
            lifecycle.start_round(patch.record)
        if patches:
            self._execution.new_event().complete([patch.record for patch in patches])

    def _ends_here(self, patch: Value) -> bool:
        """Whether this is the last module on the patch's path, and not a package above that."""
        modules = followed(patch.record.target).modules
        if self._name not in modules or self._name == modules[-1]:
            return self._name in modules
        # In the dotted spelling, the next part is an attribute if there is no such submodule.
        path = namespace(self._execution.module).get("__path__")
        child = modules[modules.index(self._name) + 1]
        is_exact = patch.record.target.split is not None
        return not is_exact and (path is None or _cpython.find_spec(child, path) is None)
