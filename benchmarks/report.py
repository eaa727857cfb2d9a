"""Writes results as Markdown."""

from statistics import median

from suites import Suite
from trials import Result


def table(suite: Suite, baseline: str, results: dict[str, list[Result]]) -> str:
    """`results` are by shape. `baseline` names the one that the others are compared with."""
    ratio = f"Time against {baseline}" if suite.measures_cost else f"Speed against {baseline}"
    header = [
        "Shape",
        "Load",
        "Rows",
        "Seconds",
        "Range",
        ratio,
        "Client CPU, ns/row",
        "Peak RSS, MB",
        "Table, MB",
    ]
    lines = [header]
    for shape, of_shape in results.items():
        base = next((result for result in of_shape if result.name == baseline), None)
        lines += [[shape, *_cells(suite, result, base)] for result in of_shape]
    return markdown(suite.title, lines, 2)


def markdown(title: str, rows: list[list[str]], text_columns: int) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(rows[0]) - text_columns)
    lines = [rows[0], rule, *rows[1:]]
    return f"\n## {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cells(suite: Suite, result: Result, base: Result | None) -> list[str]:
    ratio, size = "", f"{median(result.table_bytes) / 1e6:,.0f}"
    if base and suite.measures_cost:
        ratio = f"{result.median / base.median:.2f}x"
        size += f" ({median(result.table_bytes) / median(base.table_bytes):.2f}x)"
    elif base:
        ratio = f"{base.median / result.median:.0%}"
    return [
        result.name,
        f"{result.rows:,}",
        f"{result.median:#.3g}",
        f"{min(result.seconds):#.3g}-{max(result.seconds):#.3g}",
        ratio,
        f"{median(result.cpu_seconds) / result.rows * 1e9:,.0f}",
        f"{max(result.peak_rss_bytes) / 1e6:.1f}",
        size,
    ]
