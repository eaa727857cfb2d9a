"""Draws the refresh and CSV suites as SVG: a panel for each case, a bar for each loader."""

from html import escape

from contenders import CEILING, HEADRACE, PSQL
from refresh import Figure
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


def _heading(title: str, note: str) -> list[str]:
    return [
        _text(MARGIN, 26, title, 'font-size="16" font-weight="bold"'),
        _text(MARGIN, 45, note, f'fill="{FAINT}"'),
    ]


def _names(names: list[str]) -> list[str]:
    bold = {HEADRACE: ' font-weight="bold"'}
    return [
        _text(
            NAMES_WIDTH - 10,
            TOP + ROW_HEIGHT * row + 19,
            name,
            'text-anchor="end"' + bold.get(name, ""),
        )
        for row, name in enumerate(names)
    ]


def _refreshing(figures: list[Figure], width: int) -> tuple[list[str], int]:
    jobs = list(dict.fromkeys(each.job for each in figures))[:2]
    names = list(dict.fromkeys([HEADRACE, *(each.contender for each in figures)]))
    note = "A table with three indexes and a foreign key, in each loader's safe way, against psql."
    parts = _heading("Speed of refreshing a table", note) + _names(names)
    panel = (width - NAMES_WIDTH) // len(jobs)
    for column, job in enumerate(jobs):
        left = NAMES_WIDTH + panel * column
        seconds = {each.contender: each.seconds for each in figures if each.job == job}
        parts.append(_text(left, TOP - 10, job, 'font-weight="bold"'))
        for name, time in seconds.items():
            top, bar = (
                TOP + ROW_HEIGHT * names.index(name) + 4,
                (panel - 60) * min(seconds.values()) / time,
            )
            colour = OURS if name == HEADRACE else THEIRS
            parts.append(
                f'<rect x="{left}" y="{top}" width="{bar:.1f}" height="20" fill="{colour}"/>'
            )
            parts.append(_text(left + bar + 5, top + 15, f"{seconds[PSQL] / time:.1f}x"))
    return parts, TOP + ROW_HEIGHT * len(names) + MARGIN


def draw(by_shape: dict[str, list[Result]], refreshes: list[Figure]) -> str:
    names = [result.name for result in next(iter(by_shape.values())) if result.name != CEILING]
    width = NAMES_WIDTH + PANEL_WIDTH * len(by_shape)
    above, offset = _refreshing(refreshes, width)
    height = offset + TOP + ROW_HEIGHT * len(names) + MARGIN
    note = (
        "The dashed line is the ceiling: the same rows, already in binary, on as many connections."
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="{INK}">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        *above,
        f'<g transform="translate(0 {offset})">',
        *_heading("Speed of loading CSV into PostgreSQL", note),
        *_names(names),
    ]
    for column, (shape, results) in enumerate(by_shape.items()):
        by_name = {result.name: result for result in results}
        parts += _panel(NAMES_WIDTH + PANEL_WIDTH * column, shape, by_name, names)
    return "\n".join([*parts, "</g>", "</svg>\n"])
