"""A report as a table that reads well at 80 columns."""

import os
import textwrap

from lazypatch._hints import Any

WIDTH = 80
_RED, _GREEN, _YELLOW, _FAINT = "31", "32", "33", "2"
_COLOURS = dict.fromkeys(("stale", "signature", "added", "obsolete"), _YELLOW)
_COLOURS |= dict.fromkeys(("pending", "skipped"), _FAINT)


def render(report: "dict[str, Any]", is_coloured: bool = False, lists_skipped: bool = False) -> str:
    """``report`` is in the JSON format."""

    def paint(text: str, colour: str) -> str:
        return f"\x1b[{colour}m{text}\x1b[0m" if is_coloured else text

    rows = [("error", [error]) for error in report.get("errors", ())]
    obsolete = [each["patch"] for each in report["findings"] if each["kind"] == "obsolete"]
    skipped = [
        {"kind": "skipped", "patch": patch, "detail": patch["skipped_because"]}
        for patch in report["patches"]
        if lists_skipped and patch["state"] == "skipped" and patch not in obsolete
    ]
    for finding in (*report["findings"], *skipped):
        patch = finding["patch"]
        cells = [patch["target"], f"from {_shorten(patch['origin'])}", finding["detail"]]
        if patch["reason"]:
            cells.append(f"reason: {patch['reason']}")
        rows.append((finding["kind"], cells))
    for file in report.get("skipped_files", ()):
        rows.append(("skipped", [file["path"], f"from {_shorten(file['diff'])}", file["because"]]))
    indent = max([len("displaced"), *(len(kind) for kind, _ in rows)]) + 2
    lines = [f"{'FINDING':{indent}}PATCH"] if rows else []
    for kind, cells in rows:
        first, *rest = (line for cell in cells for line in _wrap(cell, WIDTH - indent))
        lines.append(paint(kind, _COLOURS.get(kind, _RED)) + " " * (indent - len(kind)) + first)
        lines += [*(" " * indent + line for line in rest), ""]
    states = [patch["state"] for patch in report["patches"]]
    order = ("applied", "skipped", "pending", "failed")
    counts = ", ".join(f"{states.count(state)} {state}" for state in order if state in states)
    total = "1 patch" if len(states) == 1 else f"{len(states)} patches"
    verdict = paint("ok", _GREEN) if report["ok"] else paint("not ok", _RED)
    return "\n".join([*lines, f"{verdict}: {total}" + (f" ({counts})" if counts else "")])


def _wrap(text: str, room: int) -> "list[str]":
    """A long name stays whole, so that it can be copied."""
    wrapper = textwrap.TextWrapper(room, break_long_words=False, break_on_hyphens=False)
    return [part for line in text.splitlines() or [""] for part in wrapper.wrap(line) or [""]]


def _shorten(origin: str) -> str:
    try:
        return origin.removeprefix(os.path.join(os.getcwd(), ""))
    except OSError:
        return origin
