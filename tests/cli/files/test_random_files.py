"""Random tables in random dialects and spellings: each loads equal or is refused, never otherwise."""

import datetime as dt
import os
import random
from decimal import Decimal

import pytest

import headrace as package

SEEDS = int(os.environ.get("HEADRACE_SEEDS", "4"))
FILES_PER_SEED = 75
NAMES = [
    "order_id",
    "unit_price",
    "first_name",
    "ship_date",
    "note",
    "seen_at",
    "item_count",
    "city",
]
WORDS = [
    "Ann",
    "Bo Kim",
    "Lee, Ann",
    'a "big" one',
    '3" pipe',
    "x;y",
    "a|b",
    "two\nlines",
    "O'Neil",
    "é山",
]
WORDS += [
    "C:\\temp\\new",
    "D:\\Users",
    "#tag",
    "Total",
    "10:30 or so",
    "a~b",
    '"Go" on',
    "it's, so",
]
UTC = dt.UTC


def number_speller(rng, style):
    mark, group = style
    group = rng.choice(["", group])
    sign = rng.choice(["{}", "{}", "${}", "{} €"])

    def spell(value):
        digits = f"{abs(value):,}".translate({ord(","): group, ord("."): mark})
        return ("-" if value < 0 else "") + sign.format(digits)

    return spell


def integer_column(rng, style):
    size = rng.choice([10, 5000, 10**7])
    spell = (
        number_speller(rng, style) if rng.random() < 0.7 else lambda value: f"{value}{style[0]}0"
    )
    # A few numbers such as 1.250 are just what a clean file of fractions has, so with points there must be millions.
    least = size // 10 if style[1] == "." and size > 5000 else -size // 5
    return (
        "bigint",
        lambda: rng.randrange(least, min(size, 999) if least < 0 and style[1] == "." else size),
        spell,
    )


def decimal_column(rng, style):
    size, scale = rng.choice([100, 10**7]), rng.choice([1, 2, 4])
    return (
        "numeric",
        lambda: Decimal(rng.randrange(-size, size)).scaleb(-scale),
        number_speller(rng, style),
    )


def date_column(rng, _style):
    form = rng.choice(
        ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y", "%Y/%m/%d", "%B %d, %Y"]
    )
    return (
        "date",
        lambda: dt.date(1990, 1, 1) + dt.timedelta(rng.randrange(15_000)),
        lambda day: day.strftime(form),
    )


def instant_column(rng, _style):
    zone = dt.timezone(dt.timedelta(minutes=rng.choice([0, 60, -480, 330])))
    forms = ["%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M:%S.000 %z", "%a %b %d %Y %H:%M:%S GMT%z"]
    form = rng.choice([*forms, "%d-%b-%Y %I.%M.%S.000000 %p %z", "%d/%m/%Y %H:%M:%S GMT%z"])
    return (
        "timestamptz",
        lambda: dt.datetime.fromtimestamp(rng.randrange(10**9, 2 * 10**9), UTC),
        lambda moment: moment.astimezone(zone).strftime(form),
    )


def text_column(rng, _style):
    words = rng.sample(WORDS, rng.randint(1, 6))
    return "text", lambda: rng.choice(words), str


class Writer:
    """One program's way to write fields."""

    def __init__(self, rng):
        self.delimiter = rng.choice([",", ",", ";", "\t", "|", "~", "||", "~|~"])
        self.quote = rng.choice(['"', '"', '"', "'"])
        self.backslashes = rng.random() < 0.2
        self.quotes_all = self.quote == "'" or rng.random() < 0.3
        self.gap = " " if self.delimiter in ",;" and rng.random() < 0.15 else ""

    def field(self, text):
        needs_quotes = any(mark in text for mark in [*self.delimiter, self.quote, "\n"])
        if self.backslashes and (self.quotes_all or needs_quotes):
            text = text.replace(self.quote, "\\" + self.quote)
        elif needs_quotes:
            text = text.replace(self.quote, self.quote * 2)
        return (
            self.quote + text + self.quote if text and (self.quotes_all or needs_quotes) else text
        )

    def line(self, fields):
        return (self.delimiter + self.gap).join(map(self.field, fields))


def random_file(rng):
    """The columns with their types, the rows, and the bytes of a file that holds them."""
    style = rng.choice([(".", ","), (".", ","), (",", "."), (",", "\u00a0")])
    makers = [integer_column, decimal_column, date_column, instant_column, text_column, text_column]
    names = rng.sample(NAMES, rng.randint(1, 5))
    columns = [("bigint", None, str), *(rng.choice(makers)(rng, style) for _ in names)]
    names.insert(0, "id")
    rows = [
        (
            number,
            *(make() if rng.random() < 0.9 or number == 1 else None for _, make, _ in columns[1:]),
        )
        for number in range(1, rng.choice([2, 4, 12, 60]))
    ]
    writer, null = Writer(rng), rng.choice(["", "", "NA", "NULL"])
    order = rng.sample(range(len(names)), len(names))
    case = rng.choice(
        [str, str.upper, lambda name: name.title().replace("_", rng.choice(["", " ", "."]))]
    )

    def spelt(row, i):
        kind, _, spell = columns[i]
        return spell(row[i]) if row[i] is not None else "" if kind == "text" else null

    header = writer.line(case(names[i]) for i in order)
    lines = [writer.line(spelt(row, i) for i in order) for row in rows]
    empty = writer.delimiter * (len(names) - 1)
    for other in rng.sample(["", empty, header], rng.choice([0, 0, 1, 2])):
        lines.insert(rng.randrange(1, len(lines) + 1), other)
    above = rng.choice(
        [
            [],
            [],
            ["Monthly report", ""],
            ["# exported", "# by us"],
            ["Monthly report" + empty, empty],
        ]
    )
    below = rng.choice([[], [], ["", f"({len(rows)} rows affected)"]])
    end = rng.choice(["\n", "\r\n"])
    text = end.join([*above, header, *lines, *below]) + rng.choice(["", end, end + "\x1a"])
    table = [(names[i], columns[i][0]) for i in order]
    return (
        table,
        [tuple(row[i] for i in order) for row in rows],
        text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])),
    )


def differs(stored, rows, report):
    """A column that is text for a reason that the report gives has the file's own spellings."""
    explained = sum("is text, because" in warning for warning in report.warnings)
    if len(stored) != len(rows) or len(stored[0]) != len(rows[0]):
        return True
    others = [
        got
        for got, meant in zip(zip(*stored, strict=True), zip(*rows, strict=True), strict=True)
        if got != meant
    ]
    return len(others) > explained or any(
        not isinstance(value, str | None) for got in others for value in got
    )


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_file_loads_equal_or_is_refused(db, write, seed, create):
    rng = random.Random(seed)
    refusals = []
    with db.connect(prepare_threshold=None) as connection:
        for _ in range(FILES_PER_SEED):
            table, rows, content = random_file(rng)
            connection.execute("DROP TABLE IF EXISTS t")
            if not create:
                connection.execute(f"CREATE TABLE t ({', '.join(map(' '.join, table))})")
            path = write(content, rng.choice(["a.csv", "a.txt", "a.tsv", "a"]))
            try:
                report = package.load(path, "t", db.conninfo, create=create)
            except (package.InputError, package.BadRowError) as refusal:
                refusals.append((content[:300], str(refusal)))
                continue
            stored = connection.execute("SELECT * FROM t ORDER BY ctid").fetchall()
            assert not differs(stored, rows, report), (
                path.name,
                content[:600],
                stored[:3],
                rows[:3],
            )
    # Refusing every file would pass the test above.
    assert len(refusals) < FILES_PER_SEED / 5, refusals
