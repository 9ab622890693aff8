"""Figures as an SVG: one panel of bars for each, on a linear scale of its own."""

from html import escape

from figure import BASE, OURS, Figure
from table import times

COLUMNS, PANEL_WIDTH, MARGIN = 2, 440, 16
LABEL_WIDTH, BAR_WIDTH, LINE = 170, 200, 18
COLOURS = {OURS: "#0969da", BASE: "#d0d7de"}
PEER_COLOUR = "#8c959f"


def draw(figures: list[Figure]) -> str:
    shapes = [text(MARGIN, 24, "Cost relative to the pale bar. Shorter is better.", 'fill="#555"')]
    top = 40
    for first in range(0, len(figures), COLUMNS):
        row = figures[first : first + COLUMNS]
        for column, figure in enumerate(row):
            shapes += panel(figure, MARGIN + column * PANEL_WIDTH, top)
        top += LINE * (max(len(figure.samples) for figure in row) + 2)
    size = f'width="{COLUMNS * PANEL_WIDTH + MARGIN}" height="{top}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" '
            'font-size="12" role="img">',
            "<title>What lazypatch costs beside its peers</title>",
            f'<rect {size} fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def panel(figure: Figure, left: int, top: int) -> list[str]:
    shapes = [text(left, top + 12, figure.work, 'font-weight="bold"')]
    ratios = {name: figure.ratio(name) for name in (BASE, *figure.contenders)}
    start = left + LABEL_WIDTH
    for index, (name, ratio) in enumerate(ratios.items(), 1):
        y, width = top + index * LINE, max(1, BAR_WIDTH * ratio / max(ratios.values()))
        colour = COLOURS.get(name, PEER_COLOUR)
        shapes += [
            text(start - 6, y + 11, figure.base if name == BASE else name, 'text-anchor="end"'),
            f'<rect x="{start}" y="{y}" width="{width:.1f}" height="14" fill="{colour}"/>',
            text(start + width + 5, y + 11, "" if name == BASE else times(ratio)),
        ]
    return shapes


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(content.replace("`", ""))}</text>'
