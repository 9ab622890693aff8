"""Code in messages. Each such line starts with two spaces, so that a table does not wrap it."""

_MOST_COLUMNS = 160
_SEEN_COLUMNS = 70  # what is left of a line in a table


def small_diff(old: "list[bytes]", new: "list[bytes]", most: int = 14, context: int = 1) -> str:
    """The lines that differ, each after a line end. Empty if they cannot be compared now."""
    try:
        from difflib import SequenceMatcher
    except (AttributeError, ImportError):  # one of the modules that difflib needs is half run
        return ""
    before, after = ([e.rstrip().decode("utf-8", "replace") for e in side] for side in (old, new))
    shown: list[str] = []
    for group in SequenceMatcher(None, before, after).get_grouped_opcodes(context):
        shown += ["..."] * bool(shown)
        for deed, start, stop, new_start, new_stop in group:
            lost, gained = before[start:stop], after[new_start:new_stop]
            if deed == "equal":
                shown += (" " + line for line in lost)
                continue
            if len(lost) == len(gained):
                pairs = list(map(_near_their_difference, lost, gained))
                lost, gained = ([pair[side] for pair in pairs] for side in (0, 1))
            for mark, lines in (("-", lost), ("+", gained)):
                kept = lines if len(lines) <= most // 2 else lines[: most // 2 - 1]
                shown += (mark + line for line in kept)
                shown += [f"{mark} ... and {len(lines) - len(kept)} more"] * (kept is not lines)
    if len(shown) > most + 4:
        shown[most:] = [f"... and {len(shown) - most} more lines"]
    cut = (line[:_MOST_COLUMNS] + "..." * (len(line) > _MOST_COLUMNS) for line in shown)
    return "".join(f"\n  {line}".rstrip(" ") + "  " * (not line.strip()) for line in cut)


def _near_their_difference(one: str, other: str) -> "tuple[str, str]":
    """Two long lines lose their common start, or cutting them would hide how they differ."""
    same = next(
        (e for e, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]),
        min(len(one), len(other)),
    )
    if same < _SEEN_COLUMNS:
        return one, other
    start = one[: len(one) - len(one.lstrip())][:32] + "..."
    return start + one[same - 24 :], start + other[same - 24 :]
