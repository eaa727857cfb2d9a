"""What missing parents, repeated keys and one hot key cost, beside a clean load."""

from dataclasses import replace
from pathlib import Path

from contenders import HEADRACE, Contenders
from database import Contents, literal
from dataset import Dataset
from shapes import Shape
from trials import Trial

PARENTS = 100_000
PAYMENTS = Shape(
    name="payments",
    columns={"id": "bigint", "account": "int", "amount": "numeric(12,2)", "reference": "text"},
    rows=300_000,
    integer="account",
    generator=f"i, random(1, {PARENTS}), random(1, 999999) * 0.01, md5(i::text) || md5((-i)::text)",
)


class _Variants:
    """Files with the rows of a dataset, some of them spoiled."""

    def __init__(self, data: Dataset, run: Contenders, scratch: Path) -> None:
        self._data, self._run, self._scratch = data, run, scratch
        self._header, *self.lines = data.csv().read_text().splitlines(keepends=True)

    def _file(self, name: str, lines: list[str]) -> Path:
        path = self._scratch / f"{name.replace(' ', '-')}.csv"
        path.write_text(self._header + "".join(lines))
        return path

    def _contents(self, lines: list[str]) -> Contents:
        shape, db = self._data.shape, self._data.db
        copy = rf"\copy kept FROM {literal(self._file('kept', lines))} ({shape.csv_options})"
        db.run("DROP TABLE IF EXISTS kept", shape.create("kept"), copy)
        return db.contents("kept")

    def trial(
        self, name: str, setup: list[str], lines: list[str], kept: list[str], *flags: str
    ) -> Trial:
        commands = self._run.headrace(self._data.shape, self._file(name, lines), *flags)
        return Trial(name, HEADRACE, commands, setup, self._contents(kept))

    def spoiled(self, name: str, setup: list[str], bad: dict[int, str]) -> Trial:
        lines = [bad.get(number, line) for number, line in enumerate(self.lines)]
        kept = [line for number, line in enumerate(self.lines) if number not in bad]
        rejects = self._scratch / "rejects.jsonl"
        flags = ("--max-errors", "unlimited", "--reject-file", str(rejects))
        trial = self.trial(name, setup, lines, kept, *flags)
        return replace(trial, rejects=len(bad), reject_file=rejects)


def _used_table(data: Dataset, constraint: str) -> list[str]:
    """A table that has never had a row would get its constraints last."""
    setup = [data.shape.create("t"), "INSERT INTO t DEFAULT VALUES", "DELETE FROM t"]
    return [*setup, f"ALTER TABLE t ADD {constraint}"]


def missing_parents(data: Dataset, run: Contenders, scratch: Path) -> list[Trial]:
    data.db.run(
        "DROP TABLE IF EXISTS accounts",
        f"CREATE TABLE accounts AS SELECT generate_series(1, {PARENTS}) id",
        "ALTER TABLE accounts ADD PRIMARY KEY (id)",
        "VACUUM ANALYZE accounts",
    )
    setup = _used_table(data, "FOREIGN KEY (account) REFERENCES accounts")
    files = _Variants(data, run, scratch)

    def one_in(step: int) -> dict[int, str]:
        return {n: f"{n},{-n},1,x\n" for n in range(step // 2, data.rows, step)}

    return [
        files.spoiled("one in 100", setup, one_in(100)),
        files.spoiled("one in 10000", setup, one_in(10_000)),
        files.spoiled("none", setup, {}),
        files.trial("clean", setup, files.lines, files.lines),
    ]


def repeated_keys(data: Dataset, run: Contenders, scratch: Path) -> list[Trial]:
    setup, files = _used_table(data, "PRIMARY KEY (id)"), _Variants(data, run, scratch)
    tenths = range(9, data.rows, 10)
    return [
        files.spoiled("of near rows", setup, {n: f"{n - 3},1,1,x\n" for n in tenths}),
        files.spoiled("of far rows", setup, {n: f"{n // 20 * 10},1,1,x\n" for n in tenths}),
        files.trial("clean", setup, files.lines, files.lines),
    ]


def hot_key(data: Dataset, run: Contenders, scratch: Path) -> list[Trial]:
    setup = [data.shape.create("t", "PRIMARY KEY (id)", "CHECK (amount > 0)")]
    files = _Variants(data, run, scratch)
    lines = ["1," + line.partition(",")[2] for line in files.lines]

    def trial(name: str, rows: int) -> Trial:
        made = files.trial(name, setup, lines[:rows], [lines[rows - 1]], "--upsert-key", "id")
        return replace(made, rows_given=rows)

    return [trial("all rows", data.rows), trial("a tenth", data.rows // 10)]
