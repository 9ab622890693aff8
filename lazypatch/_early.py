"""The early patches of one execution, which apply while the module's body runs."""

from lazypatch import _cpython, _instrument
from lazypatch._cpython import namespace
from lazypatch._messages import Refusal
from lazypatch._registry import Record
from lazypatch._slot import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class EarlyPatches:
    def __init__(
        self,
        name: str,
        module: object,
        records: "list[Record]",
        apply: "Callable[[list[Record]], None]",
    ) -> None:
        self._name = name
        self._module = module
        self._apply = apply
        self._tried: set[Record] = set()
        self.restore_loader: Callable[[], None] = lambda: None
        self.by_name: dict[str, list[Record]] = {}  # by the top-level name that each waits for
        for record in filter(self._ends_here, records):
            record.early_obstacle = None
            self.by_name.setdefault(record.target.parts[name.count(".") + 1], []).append(record)

    def prepare(self, loader: object) -> None:
        if not self.by_name:
            return
        try:
            self.restore_loader, unbound = _instrument.substitute_code(
                loader, self._name, self.by_name, self.on_bound
            )
        except Refusal as refusal:
            for records in self.by_name.values():
                for record in records:
                    record.early_obstacle = str(refusal)
        else:  # a name that the body lacks is there before it starts
            added = [record for name in unbound for record in self.by_name[name]]
            if any(record.missing == "add" for record in added):
                self.apply([record for record in added if record.missing == "add"])

    def on_bound(self, name: str) -> None:
        """The module's body calls this after a statement that may have bound the name."""
        records = [record for record in self.by_name[name] if not self.is_done(record)]
        if records and name in namespace(self._module):
            self.apply(records)

    def apply(self, records: "list[Record]") -> None:
        self._tried.update(records)
        for record in records:
            record.round += 1
        self._apply(records)

    def is_done(self, record: Record) -> bool:
        """False again if the body has bound the name anew."""
        if record not in self._tried:
            return False
        return record.state != "applied" or any(
            stack.is_in_force or stack.slot.read() is ABSENT for stack in record.stacks[-1:]
        )

    def _ends_here(self, record: Record) -> bool:
        """Whether the path leaves modules for attributes in this module."""
        modules = record.target.modules
        if self._name not in modules or self._name == modules[-1]:
            return self._name in modules
        path = namespace(self._module).get("__path__")
        child = modules[modules.index(self._name) + 1]
        is_exact = record.target.split is not None
        return not is_exact and (path is None or _cpython.find_spec(child, path) is None)
