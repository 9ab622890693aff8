"""The early patches of one execution, which apply while the module's body runs.

``_source/instrument.py`` compiles the module so that it calls ``on_bound`` after a statement that
binds a patched name. A patch whose call never comes gets its turn at the end, like any other.
"""

from lazypatch import _cpython
from lazypatch._apply import lifecycle
from lazypatch._cpython import namespace
from lazypatch._registry import Record
from lazypatch._slot import ABSENT
from lazypatch._source import instrument
from lazypatch._watching import followed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType


class EarlyPatches:
    def __init__(
        self,
        name: str,
        module: object,
        records: "list[Record]",
        apply: "Callable[[list[Record]], None]",
    ) -> None:
        """``apply`` takes patches that are due through a run."""
        self._name = name
        self._module = module
        self._apply = apply
        self._tried: set[Record] = set()
        self._seen: dict[str, object] = {}  # what each name held when we last looked
        self.by_name: dict[str, list[Record]] = {}  # by the top-level name that each waits for
        for record in filter(self._ends_here, records):
            record.early_obstacle = None
            first = followed(record.target).parts[name.count(".") + 1]
            self.by_name.setdefault(first, []).append(record)

    def compile(self, text: bytes, file: str) -> "CodeType | None":
        """The module's code, with the calls to ``on_bound`` in it."""
        try:
            code, unbound = instrument.instrument(text, file, self.by_name, self.on_bound)
        except SyntaxError:
            return None  # the loader is about to say so itself
        # A name that a patch adds, and that the body never binds, is there before the body starts.
        waiting = [record for name in unbound for record in self.by_name[name]]
        adding = [record for record in waiting if record.missing == "add"]
        if adding:
            self.apply(adding)
        return code

    def refuse(self, obstacle: str) -> None:
        """The code cannot be changed. Each patch fails in its turn, unless a guard skips it."""
        for records in self.by_name.values():
            for record in records:
                record.early_obstacle = obstacle

    def on_bound(self, names: "list[str]") -> None:
        """The module's body calls this after a statement that may have bound these names."""
        held, seen = namespace(self._module), self._seen
        changed = [name for name in names if held.get(name, ABSENT) is not seen.get(name, ABSENT)]
        waiting = [record for name in changed if name in held for record in self.by_name[name]]
        records = [record for record in waiting if not self.is_done(record)]
        if records:
            self.apply(records)
        seen.update((name, held.get(name, ABSENT)) for name in changed)

    def apply(self, records: "list[Record]") -> None:
        self._tried.update(records)
        for record in records:
            lifecycle.start_round(record)
        self._apply(records)

    def is_done(self, record: Record) -> bool:
        """Whether the patch has had its turn, and the body has not bound the name anew since."""
        if record not in self._tried:
            return False
        return record.state != "applied" or any(
            stack.is_in_force or stack.slot.read() is ABSENT for stack in record.stacks[-1:]
        )

    def _ends_here(self, record: Record) -> bool:
        """Whether this is the last module on the patch's path, and not a package above that."""
        modules = followed(record.target).modules
        if self._name not in modules or self._name == modules[-1]:
            return self._name in modules
        # In the dotted spelling, the next part is an attribute if there is no such submodule.
        path = namespace(self._module).get("__path__")
        child = modules[modules.index(self._name) + 1]
        is_exact = record.target.split is not None
        return not is_exact and (path is None or _cpython.find_spec(child, path) is None)
