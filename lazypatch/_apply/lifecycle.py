"""The states of a patch, and every move between them. No other module makes one.

======  ==================  ==================  ================================================
move    from                to                  when
======  ==================  ==================  ================================================
settle  pending, applied,   applied or skipped  It has had its turn in this round.
        skipped
fail    any but undone      failed              It cannot be put in force.
undo    any                 undone              The user undoes it, or its group falls.
reopen  any but undone      pending, or what    What moved it on no longer counts: the import
                            it was before       failed, or the call that broke it was taken back.
                                                Or the launcher is about to run its program.
======  ==================  ==================  ================================================

A patch starts as pending, or as skipped if it is for ``__main__``. Undone is final, unless the undo
itself is interrupted while the patch is still on.

Rounds. The state alone cannot tell whether a patch has work to do, because an applied patch has to
apply again when its module is reloaded. So each patch counts *rounds*. A new one starts whenever
the target may be a new object, above all with each execution of its module. The patch is *due*
until it has settled in the current round. Its callback is called once in a round, however often the
patch is tried. Its guards are not asked again once they have let it through, but threads that try
the patch at the same moment each ask them.

A new round can start while an attempt is under way, since guards and refs run user code. So an
attempt notes the round in which it began, and passes that to the functions here. What it achieves
counts for that round only, and the patch stays due in the new one.
"""

import sys

from lazypatch import _registry, _watching
from lazypatch._apply import placing
from lazypatch._lookup import traps
from lazypatch._registry import Record, lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from lazypatch._errors import PatchError
    from lazypatch._registry import State


def settle(record: Record, in_round: int, skipped_because: "str | None" = None) -> None:
    state: State = "applied" if skipped_because is None else "skipped"
    with lock:
        if record.state in ("failed", "undone"):
            return
        is_news = record.settled_round != in_round or record.state != state
        record.state, record.settled_round = state, in_round
        record.problem = skipped_because or ""
        _stop_waiting(record)
    if _registry.verbose and is_news:
        announce(record)


def fail(record: Record, error: "PatchError", problem: str, importing: "str | None") -> bool:
    """``importing`` is the module whose import is under way. False if the patch is undone."""
    with lock:
        if record.state == "undone":
            return False
        record.state, record.error, record.problem = "failed", error, problem
        record.failed_in = importing
    _tell_of_failure(record)
    return True


def undo(
    records: "Iterable[Record]", take_off: "Callable[[list[Record]], None]", resumes: bool
) -> None:
    """``take_off`` removes the layers of those patches that were not undone already.

    The state changes first, so that no other thread adds a layer while they are being removed. A
    fork can come in between, and then the child has to finish the undo, which ``resumes`` is for.
    """
    with lock:
        before = {record: record.state for record in records if resumes or record.state != "undone"}
        for record in before:
            record.state = "undone"
    try:
        take_off(list(before))
    finally:
        for record, state in before.items():
            if record.stacks:  # an interrupt came before its turn, so it is still on
                record.state = state
                continue
            with lock:
                _registry.records.pop(record, None)
                retire(record)
            if state == "failed":
                _tell_of_failure(record)
            if record.on_undo is not None:
                record.on_undo(record)


def reopen(record: Record, state: "State" = "pending") -> None:
    """Put the patch back into an earlier state, and make it due."""
    with lock:
        had_failed = record.state == "failed"
        if record.state != "undone":
            record.state, record.error = state, None
            start_round(record)
    if had_failed:
        _tell_of_failure(record)


def start_round(record: Record, asks_guards: bool = True) -> None:
    with lock:
        record.round += 1
        if not asks_guards:
            pass_guards(record, record.round)


def pass_guards(record: Record, in_round: int) -> None:
    record.guards_passed_round = in_round


def claim_callback(record: Record, in_round: int) -> bool:
    """True for the one caller in each round who is to call the patch's callback."""
    with lock:
        if not record.is_due or record.called_round == in_round:
            return False
        record.called_round = in_round
    return True


def wait_for_ref(record: Record, module: str, just_imported: "str | None") -> None:
    """An import for the patch needs ``module``. Meanwhile that of ``just_imported`` goes on."""
    record.ref_waits_for = module
    if record.imported_unpatched is None and just_imported == record.found_in:
        record.imported_unpatched = just_imported
    _watching.watch(record, module)


def wait_for_use(record: Record, module: object, name: str, on_use: "traps.OnUse") -> None:
    """The patch's path runs through a lazy name of this module."""
    record.lazy_name = name
    traps.arm(module, name, record, on_use)


def call_on_undo(record: Record, clean_up: "Callable[[Record], None]") -> None:
    record.on_undo = clean_up


def retire(record: Record) -> None:
    """Keep a failed or undone patch out of every later import, and of every use of a lazy name."""
    _watching.unwatch_all(record)
    traps.disarm(record)
    placing.forget(record)


def announce(record: Record) -> None:
    """Print the patch's state, for ``-v``."""
    summary = f"{record.state} {record.verb.name} {record.target.text} (from {record.origin})"
    if sys.stderr is not None:
        sys.stderr.write(f"lazypatch: {summary}{record.problem and ': '}{record.problem}\n")


def _tell_of_failure(record: Record) -> None:
    for listener in _registry.failure_listeners:
        listener(record)


def _stop_waiting(record: Record) -> None:
    if record.ref_waits_for is not None:
        record.ref_waits_for = record.imported_unpatched = None
    if record.lazy_name is not None:
        record.lazy_name = None
        traps.disarm(record)
    for name in record.also_watches:
        if name.endswith(".*"):  # the package in which a lazy name might have turned up
            _watching.unwatch(record, name)
