"""Draws the CSV suite as SVG: a panel for each shape, and a bar for each loader."""

from html import escape

from contenders import CEILING, HEADRACE
from trials import Result

NAMES_WIDTH, PANEL_WIDTH, BAR_WIDTH = 190, 170, 140  # a bar of that width is the ceiling
TOP, ROW_HEIGHT, MARGIN = 84, 28, 16
OURS, THEIRS, INK, FAINT = "#0b6bcb", "#a7b0ba", "#1f2328", "#59636e"


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def _panel(left: int, shape: str, results: dict[str, Result], names: list[str]) -> list[str]:
    ceiling = results[CEILING].median
    bottom = TOP + ROW_HEIGHT * len(names)
    parts = [
        _text(left, TOP - 10, shape, 'font-weight="bold"'),
        f'<path d="M{left + BAR_WIDTH} {TOP - 4}V{bottom}" stroke="{FAINT}" stroke-dasharray="3"/>',
    ]
    for row, name in enumerate(names):
        share, top = ceiling / results[name].median, TOP + ROW_HEIGHT * row + 4
        width, colour = BAR_WIDTH * share, OURS if name == HEADRACE else THEIRS
        parts.append(
            f'<rect x="{left}" y="{top}" width="{width:.1f}" height="20" fill="{colour}"/>'
        )
        inside = f'text-anchor="end" fill="{"white" if name == HEADRACE else INK}"'
        x, style = (width - 5, inside) if share > 0.4 else (width + 5, "")
        parts.append(_text(left + x, top + 15, f"{share:.0%}", style))
    return parts


def draw(by_shape: dict[str, list[Result]]) -> str:
    names = [result.name for result in next(iter(by_shape.values())) if result.name != CEILING]
    width, height = (
        NAMES_WIDTH + PANEL_WIDTH * len(by_shape),
        TOP + ROW_HEIGHT * len(names) + MARGIN,
    )
    note = (
        "The dashed line is the ceiling: the same rows, already in binary, on as many connections."
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="{INK}">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        _text(
            MARGIN, 26, "Speed of loading CSV into PostgreSQL", 'font-size="16" font-weight="bold"'
        ),
        _text(MARGIN, 45, note, f'fill="{FAINT}"'),
    ]
    for row, name in enumerate(names):
        style = 'text-anchor="end"' + (' font-weight="bold"' if name == HEADRACE else "")
        parts.append(_text(NAMES_WIDTH - 10, TOP + ROW_HEIGHT * row + 19, name, style))
    for column, (shape, results) in enumerate(by_shape.items()):
        by_name = {result.name: result for result in results}
        parts += _panel(NAMES_WIDTH + PANEL_WIDTH * column, shape, by_name, names)
    return "\n".join([*parts, "</svg>\n"])
