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
                                                Or the launcher is about to run its program, or
                                                `check` is about to judge it from the source.
revive  undone              pending             It gave way to a patch with its key, whose group
                                                has now failed.
======  ==================  ==================  ================================================

A patch starts as pending, or as skipped if it is for ``__main__``. An undo that is interrupted
leaves the state as it was, if the patch is still on.

Rounds. The state alone cannot tell whether a patch has work to do, because an applied patch has to
apply again when its module is reloaded. So each patch counts *rounds*. A new one starts whenever
the target may be a new object, above all with each execution of its module. The patch is *due*
until it has settled in the current round.

A new round can start while a turn is under way, since guards and refs run user code. So a
turn notes the round in which it began, and passes that to the functions here. What it achieves
counts for that round only, and the patch stays due in the new one.

At all times a failed patch has an ``error``, a failed or skipped one has a ``problem``, and
``settled_round`` is at most ``round``.
"""

import sys

from lazypatch import _engine, _registry
from lazypatch._errors import PatchError
from lazypatch._hints import Any, Callable
from lazypatch._registry import Record, State, lock


def settle(record: Record, in_round: int, skipped_because: "str | None" = None) -> None:
    state: State = "applied" if skipped_because is None else "skipped"
    with lock:
        if not record.is_alive:
            return
        is_news = record.settled_round != in_round or record.state != state
        record.state, record.settled_round = state, in_round
        record.problem = skipped_because or ""
        record.effect.stop_waiting()
    if is_news:
        tell_listeners(record)
        if _registry.verbose:
            announce(record)


def fail(record: Record, error: "PatchError", problem: str, importing: "str | None") -> bool:
    """``importing`` is the module whose import is under way. False if the patch is undone."""
    with lock:
        if record.state == "undone":
            return False
        record.state, record.error, record.problem = "failed", error, problem
        record.failed_in = importing
    return True


def undo(
    records: "list[Record]", take_off: "Callable[[list[Record]], None]", resumes: bool
) -> None:
    """``take_off`` ends the effects of those patches that were not undone already.

    The state changes first, so that no other thread applies one while it is being taken off. A
    fork can come in between, and then the child has to finish the undo, which ``resumes`` is for.
    """
    with lock:
        before = dict(
            (record, record.state) for record in records if resumes or record.state != "undone"
        )
        for record in records:
            record.state, record.may_come_back = "undone", False
    try:
        take_off(list(before))
    finally:
        for record, state in before.items():
            if record.effect.is_on:  # an interrupt came before its turn, so it is still on
                record.state = state
                continue
            with lock:
                _registry.records.pop(record, None)
                retire(record)
            if state == "failed":
                tell_listeners(record)
            for clean_up in record.effect.clean_ups:
                clean_up(record)


def note_successor(record: Record, older: "list[Record]") -> None:
    """The older patches have just been undone, because this one has their key."""
    if record.group is not None or record.owner is not None:
        record.predecessors += tuple(older)
        for each in older:
            each.may_come_back, each.predecessors = True, ()


def revive(record: Record) -> bool:
    """Make a patch as new. False if its user has undone it since it gave way."""
    with lock:
        if not record.may_come_back:
            return False
        record.state, record.may_come_back, record._effect = type(record).state, False, None
        record.problem, record.error = type(record).problem, None
        start_round(record)
    return True


def reopen(record: Record, state: "State" = "pending") -> None:
    """Put the patch back into an earlier state, and make it due."""
    with lock:
        had_failed = record.state == "failed"
        if record.state != "undone":
            record.state, record.error = state, None
            start_round(record)
    if had_failed:
        tell_listeners(record)


def hand_over(record: Record, effect: "Any") -> None:
    """Let another effect try the patch afresh. The guards have had their say, if they have."""
    with lock:
        answers = list(record.effect.guard_answers(record.round))
        record.effect.stop_waiting()
        record._effect, record.problem = effect, ""
        reopen(record)
        effect.guard_answers(record.round).extend(answers)


def start_round(record: Record, asks_guards: bool = True) -> None:
    with lock:
        record.round += 1
        if not asks_guards:
            record.effect.guard_answers(record.round).append(None)


def retire(record: Record) -> None:
    """Keep a failed or undone patch out of every later import, and of every use of a lazy name."""
    record.effect.stop_waiting()
    record.effect.retire()
    _engine.unwatch_all(record)


def announce(record: Record) -> None:
    """Print the patch's state, for ``-v``."""
    summary = f"{record.state} {record.verb.name} {record.target.text} (from {record.origin})"
    if sys.stderr is not None:
        sys.stderr.write(f"lazypatch: {summary}{record.problem and ': '}{record.problem}\n")


def tell_listeners(record: Record) -> None:
    for listener in _registry.state_listeners:
        listener(record)
