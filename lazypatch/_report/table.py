"""A report as a table that reads well at 80 columns."""

import os
import re
import textwrap

from lazypatch._hints import Any, Iterator

WIDTH, _INDENT = 80, 11
_RED, _GREEN, _YELLOW, _FAINT = "31", "32", "33", "2"
_COLOURS = dict.fromkeys(("undefined", "stale", "signature", "added", "obsolete"), _YELLOW)
_COLOURS |= dict.fromkeys(("unchecked", "pending", "skipped"), _FAINT)


def render(
    report: "dict[str, Any]",
    is_coloured: bool = False,
    is_check: bool = False,
    is_whole: bool = False,
) -> str:
    """``report`` is in the JSON format. Unless ``is_whole``, some long parts are cut."""

    def paint(text: str, colour: str) -> str:
        return f"\x1b[{colour}m{text}\x1b[0m" if is_coloured else text

    rows = [("error", [error]) for error in report.get("errors", ())]
    told = {
        _identity(e["patch"]) for e in report["findings"] if e["kind"] in ("obsolete", "unchecked")
    }
    skipped = [
        {"kind": "skipped", "patch": patch, "detail": patch["skipped_because"]}
        for patch in report["patches"]
        if is_check and patch["state"] == "skipped" and _identity(patch) not in told
    ]
    brief: dict[tuple[str, ...], str] = {}
    for finding in (*report["findings"], *skipped):
        patch = finding["patch"]
        if finding["kind"] == "stale" and is_check and report["ok"] and not is_whole:
            brief.setdefault(
                _identity(patch), f"{patch['target']}, {_first_holder(finding['detail'])}"
            )
            continue
        cells = [patch["target"], f"from {_shorten(patch['origin'])}", _shorten(finding["detail"])]
        if patch["reason"]:
            cells.append(f"reason: {patch['reason']}")
        rows.append((finding["kind"], cells))
    for file in report.get("skipped_files", ()):
        rows.append(("skipped", [file["path"], f"from {_shorten(file['diff'])}", file["because"]]))
    lines = [f"{'FINDING':{_INDENT}}PATCH"] if rows or brief else []
    for kind, cells in rows:
        first, *rest = (line for cell in cells for line in _wrap(cell, is_whole))
        lines += [paint(kind, _COLOURS.get(kind, _RED)) + first[len(kind) :], *rest, ""]
    lines += (paint("stale", _YELLOW) + " " * (_INDENT - 5) + line for line in brief.values())
    lines += [" " * _INDENT + "(-v names all holders, and the cure)", ""] * bool(brief)
    states = [
        "unchecked" if e["state"] == "pending" and _identity(e) in told else e["state"]
        for e in report["patches"]
    ]
    order = ("applied", "skipped", "pending", "unchecked", "failed")
    counts = ", ".join(f"{states.count(state)} {state}" for state in order if state in states)
    total = "1 patch" if len(states) == 1 else f"{len(states)} patches"
    verdict = paint("ok", _GREEN) if report["ok"] else paint("not ok", _RED)
    read = f"; {report['from_source']} judged from source" if "from_source" in report else ""
    return "\n".join([*lines, f"{verdict}: {total}" + (f" ({counts})" if counts else "") + read])


def _identity(patch: "dict[str, Any]") -> "tuple[str, ...]":
    return patch["target"], patch["verb"], patch["origin"]


def _first_holder(detail: str) -> str:
    first, _, rest = (
        detail.partition("; ")[0].removeprefix("the original is still ").partition(", ")
    )
    return first + (", and more" if rest or "\n" in detail else "")


def _wrap(text: str, is_whole: bool) -> "Iterator[str]":
    """A long name stays whole, so that it can be copied. Code gets the whole width."""
    margin = " " * _INDENT
    wrapper = textwrap.TextWrapper(
        WIDTH, margin, margin, break_long_words=False, break_on_hyphens=False
    )
    for place, line in enumerate(text.split("\n")):
        if place and line.startswith("  "):  # see _text/quoting.py
            yield line.rstrip() if len(line) <= WIDTH or is_whole else line[: WIDTH - 3] + "..."
        else:
            yield from wrapper.wrap(line) or [""]


def _shorten(text: str) -> str:
    """Paths in the current folder become relative."""
    try:
        folder = os.path.join(os.getcwd(), "")
    except OSError:
        return text
    return re.sub(rf"(?m)(^|\(|from ){re.escape(folder)}", r"\1", text)
