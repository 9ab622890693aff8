"""A job's stay in a worker on another machine: its sets, and its findings on their way home.

The worker has a ledger of its own, which its children write to as they would on the driver's
machine. Whenever that has grown, all of it is sent, so a later message makes up for a lost one.

An engine ends its workers without notice, as a rule after the driver. So the patches are examined
after each task. That must not slow down a stream of tiny tasks, and it gets 1% of the time. Beyond
that it is put off for a moment, and the worker says that it is *behind*. It may be killed in that
moment, so it still takes a *glance* after each task, which costs next to nothing: if a patched name
has another value, or a module has been imported, nothing is put off.
"""

import _operator
import _thread
import os
import sys
from time import monotonic

from lazypatch import _registry, _start
from lazypatch._clusters import marked
from lazypatch._clusters.parcel import Parcel
from lazypatch._cpython import namespace
from lazypatch._hints import Any, Callable, Sequence
from lazypatch._jobs import VARIABLE, PatchSet, Plan, digest, encode, ledger, sets, verdict
from lazypatch._jobs.ledger import Entry, Ledger
from lazypatch._jobs.verdict import process
from lazypatch._raw import members
from lazypatch._target import is_within

BEHIND = "behind"  # the last line of such a worker's message
_SHARE, _MOST_SAVED = 0.01, 0.03  # of the time; and how much may be saved up, in seconds
_SOON, _SELDOM = 0.2, 2.0  # the pauses of the thread that looks if no task does


class _Relay(Ledger):
    """It would grow with each task, if it took the same entries again."""

    send: "Callable[[], None]"
    said: "dict[tuple[str, ...], Entry]"

    def enter(self, entries: "list[Entry]", is_problem: bool = False) -> bool:
        keys = [tuple(each[:3] if each[0] == "problem" else each) for each in entries]
        new = {
            key: each for key, each in zip(keys, entries, strict=True) if self.said.get(key) != each
        }
        self.said.update(new)
        is_heard = not new or super().enter(list(new.values()))
        if new and self.owner == str(os.getpid()):
            self.send()
        return is_heard


class _Snapshot:
    """The patched names of modules and classes, in a form that C code alone can compare."""

    def __init__(self) -> None:
        applied = (each for each in list(_registry.records) if each.state == "applied")
        slots = (stack.slot for each in applied for stack in each.effect.patched_stacks())
        places = [(members(slot.owner()), slot.name) for slot in slots]
        places = [(table, name) for table, name in places if name in table]
        self._tables, self._names = [e[0] for e in places], [e[1] for e in places]
        self._seen = self._look()

    def is_outdated(self) -> bool:
        return self._look() != self._seen

    def _look(self) -> "list[int]":
        try:
            return [len(sys.modules), *map(id, map(_operator.getitem, self._tables, self._names))]
        except KeyError:
            return []


class Visit:
    send: "Callable[[str], object] | None" = None  # until the worker is connected

    def __init__(
        self, parcel: Parcel, terms: "list[str]", host: str, path: "Sequence[str]" = ()
    ) -> None:
        """Loads the sets that the worker does not have. Raises PatchError.

        ``path`` are folders from which the tasks are going to import, and so the sets may too.
        """
        self._parcel, self._host, self._there_before = parcel, host, set(sys.modules)
        self._state: object = None  # of the ledger, when it was last sent
        self._sent, self._is_behind, self._is_over = "", False, False
        self._credit, self._counted_at = _MOST_SAVED, monotonic()
        self._lock, self._wake = _thread.RLock(), _thread.allocate_lock()
        self._environment = {
            name: os.environ.get(name) for name in (VARIABLE, ledger.VARIABLE, "PYTHONPATH")
        }
        plan, present = Plan(), identities()
        plan.calls = self._begins_watch = "" if _registry.watch else terms[3]
        plan.sets = self._sets = [each for each in parcel.sets if identity(each) not in present]
        plan.path += path
        report = {"whole": "a report", "brief": os.devnull}.get(terms[2], "")
        keys = (each.key for each in parcel.sets)
        self._relay = _Relay(*Ledger.open(terms[1], report, *keys).row)
        self._relay.send, self._relay.said = self._send, {}
        verdict.join([])
        process.ledgers.append(self._relay)
        process.found, process.expected = None, parcel.expected
        ledger.export(process.ledgers)
        self._folders = parcel.folders if parcel.is_unpacked else []
        sys.path[:0] = self._folders
        for package in _packages(parcel) if parcel.is_unpacked else ():
            _registry.when_imported(package, _add_the_nodes_own)
        try:
            _start.carry_out(plan)
        except BaseException:
            self.end()
            raise
        plan.export()
        own = marked(sets.records_of(sets.loaded.values()))
        self._unregistered = [each for each in parcel.patches if each[0] not in own]

    def begin(self, send: "Callable[[str], object]") -> None:
        self.send = send
        self._snapshot = _Snapshot()
        self._wake.acquire()
        self._send()
        _thread.start_new_thread(self._watch, ())

    def after_task(self) -> None:
        if (self._time_left() > 0 and not self._is_behind) or self._snapshot.is_outdated():
            self.examine()
        elif not self._is_behind:
            with self._lock:
                self._is_behind = True
                self._send()
                if self._wake.locked():
                    self._wake.release()

    def glance(self) -> None:
        if self._snapshot.is_outdated():
            self.examine()

    def examine(self) -> str:
        """Returns all that there is to send."""
        with self._lock:
            began, self._is_behind = monotonic(), False
            try:
                if not self._is_over:
                    self._snapshot = _Snapshot()
                    verdict.enter()
                    self._relay.enter(self._skipped())
            except Exception as error:  # the task must not get it
                self._relay.enter([["error", f"the patches cannot be judged: {error!r}"]])
            self._send()
            self._credit -= monotonic() - began
            return self._sent

    def end(self) -> "list[str]":
        """Leave a worker that other jobs are going to use. Returns the packages that stay patched.

        Undo cannot take back what has run, such as an edited class. So such a package is forgotten,
        and the next job imports it afresh, unless it was there before or has a part in C.
        """
        import warnings

        with self._lock:
            self._is_over = True
            process.ledgers.remove(self._relay)
            process.entered, process.found, process.expected = (), None, ()
            self._relay.close()
            if self._begins_watch and _registry.watch:
                _registry.watch.stop()
        loads = [sets.loaded[each.key] for each in self._sets if each.key in sets.loaded]
        records = [e for e in list(_registry.records) if any(load.has(e) for load in loads)]
        lasting: set[str] = set()
        for record in reversed(records):
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always")
                record.patch.undo()
            lasting.update(record.target.parts[:1] if said else ())
        kept = [each for each in sorted(lasting) if each in self._there_before or not _forget(each)]
        sets.forget(loads)
        _start.forget(self._sets)
        inside = tuple(os.path.join(each, "") for each in self._folders)
        for name, module in sys.modules.copy().items():
            if str(namespace(module).get("__file__")).startswith(inside):
                del sys.modules[name]
        sys.path[:] = [each for each in sys.path if each not in self._folders]
        for name, value in self._environment.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        return kept

    def _skipped(self) -> "list[Entry]":
        """A condition may come out otherwise here, since the driver's environment stays at home."""
        found = []
        for each in list(_registry.records):
            is_handled = each.state == "failed" and not each.has_failed_unhandled
            if each.state == "skipped" or is_handled:
                why = "it has failed, and its group has fallen back: " * is_handled + each.problem
                found.append(["skipped", self._host, verdict.name_of(each), why])
        if needed := [mark for mark, module in self._unregistered if _is_imported(module)]:
            own = marked(list(_registry.records))  # a group's fallback may have come since
            found += (["unregistered", self._host, mark] for mark in needed if mark not in own)
        return found

    def _time_left(self) -> float:
        now, before = monotonic(), self._counted_at
        self._credit, self._counted_at = (
            min(self._credit + (now - before) * _SHARE, _MOST_SAVED),
            now,
        )
        return self._credit

    def _watch(self) -> None:
        """For what was put off, and for a task that is still running when the driver ends."""
        while not self._is_over:
            if self._wake.acquire(timeout=max(_SELDOM, -self._time_left() / _SHARE)):
                self._wake.acquire(timeout=_SOON)
            self.examine()

    def _send(self) -> None:
        with self._lock:
            if self.send is None or self._is_over:
                return
            state = (
                os.path.getsize(self._relay.main) if self._relay.main else -monotonic(),
                self._is_behind,
            )
            if state != self._state:
                entries = [self._as_at_home(each) for each in self._relay.read()]
                text = encode(entries) + f"\n{BEHIND}" * self._is_behind
                if text != self._sent and (entries or self._sent or self._is_behind):
                    try:
                        self.send(text)
                    except Exception:  # the cluster is going down. It is tried again.
                        return
                    self._sent = text
                self._state = state

    def _as_at_home(self, entry: Entry) -> Entry:
        if self._parcel.is_unpacked:
            entry = [each.replace(self._parcel.root, self._parcel.home) for each in entry]
        if entry[0] == "problem":
            return [entry[0], f"{entry[1]} on {self._host}", *entry[2:]]
        return (
            [entry[0], f"on {self._host}, {entry[1]}"] if entry[0] in ("error", "lost") else entry
        )


def identity(patch_set: PatchSet) -> str:
    """What a set is known by on any machine."""
    if not patch_set.is_file:
        return patch_set.name
    marks, files = [os.path.basename(patch_set.key)], [patch_set.key]
    if os.path.isdir(patch_set.key):
        from lazypatch._diff.folders import diffs_in

        marks, files = [], list(diffs_in(patch_set.key))  # a parcel need not keep its name
    for file in files:
        try:
            with open(file, "rb") as stream:
                marks.append(digest(stream.read().decode("latin-1")))
        except OSError:  # it has been deleted since it was loaded
            return patch_set.key
    return " ".join(marks)


def identities() -> "list[str]":
    """Those of the sets that this process has loaded."""
    return [identity(each.patch_set) for each in list(sets.loaded.values())]


def _is_imported(module: str) -> bool:
    """In the dotted spelling of a target, the last part may be a class."""
    package, _, last = module.rpartition(".")
    return module in sys.modules or last in namespace(sys.modules.get(package))


def _forget(package: str) -> bool:
    """False if it cannot be imported a second time."""
    own = {name: each for name, each in sys.modules.copy().items() if is_within(name, package)}
    if any(str(namespace(each).get("__file__")).endswith((".so", ".pyd")) for each in own.values()):
        return False
    for name in own:
        del sys.modules[name]
    return True


def _packages(parcel: Parcel) -> "list[str]":
    files = [
        os.path.join(parcel.root, *e.split("/")) for e in parcel.files if e.endswith("/__init__.py")
    ]
    paths = [
        os.path.relpath(os.path.dirname(file), folder)
        for folder in parcel.folders
        for file in files
    ]
    return [path.replace(os.sep, ".") for path in paths if not path.startswith(".")]


def _add_the_nodes_own(package: "Any") -> None:
    """Only a part of the package has travelled. A task may need the rest, if the node has that."""
    folders = (os.path.join(str(entry), *package.__name__.split(".")) for entry in sys.path)
    package.__path__ += [e for e in folders if os.path.isdir(e) and e not in package.__path__]
