"""Figures as the lines of a Markdown table."""

from figure import BASE, OURS, Figure

HEADER = (
    "| work | relative to | lazypatch (95% interval) | at most | verdict | peers |\n"
    "|---|---|---|---|---|---|"
)
TIMES = "\N{MULTIPLICATION SIGN}"
SCALES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "\N{MICRO SIGN}s"), (1e-9, "ns")],
    "instructions": [(1e9, "billion instructions")],
    "bytes": [(1, "bytes")],
}


def line(figure: Figure, quick: bool) -> str:
    low, high = figure.interval
    ours = f"{times(figure.ratio(OURS))}, {amount(figure, OURS)}"
    peers = [f"{name} {times(figure.ratio(name))}" for name in figure.contenders[1:]]
    cells = [
        figure.work,
        f"{figure.base}, {amount(figure, BASE)}",
        ours if low == high else f"{ours} ({digits(low)} to {digits(high)})",
        "" if figure.limit is None else f"{figure.limit:g}{TIMES}",
        "not judged" if quick else figure.verdict,
        "; ".join([*peers, *(f"{name} fails" for name in figure.broken)]),
    ]
    return f"| {' | '.join(cells)} |"


def times(ratio: float) -> str:
    return digits(ratio) + TIMES


def digits(number: float) -> str:
    places = 3 if number < 0.1 or 0.98 < number < 1.02 else 2 if number < 10 else 1
    return f"{number:.{places if number < 100 else 0}f}"


def amount(figure: Figure, name: str) -> str:
    value, scales = figure.amount(name), SCALES[figure.unit]
    size, unit = next((scale for scale in scales if value >= scale[0]), scales[-1])
    return f"{digits(value / size)} {unit}"
