"""A reject file loses nothing, and its rows can be loaded once they are repaired."""

import stat

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import loaded, refused

TABLE = "CREATE TABLE t (name text, city text, qty numeric)"


@pytest.fixture
def rejects(tmp_path):
    return tmp_path / "rejects.jsonl"


def test_no_run_takes_an_earlier_reject_away_or_repeats_it(db, load, load_text, write, rejects):
    db.execute(TABLE)
    flags = "--max-errors", 9, "--reject-file", rejects
    refused(load_text("qty\nfirst\n", *flags, "--label", "l"), status=3)
    assert stat.S_IMODE(rejects.stat().st_mode) == 0o600
    rejects.chmod(0o640)
    before = rejects.read_text()
    loaded(load_text("qty\nfirst\n", *flags, "--label", "l"))
    loaded(load_text("qty\n1\n", *flags))
    refused(load(write("qty\n1\n"), "--target", "mistyped", *flags))
    assert rejects.read_text() == before
    for _ in range(2):
        refused(load_text("qty\nsecond\n", *flags), status=3)
    assert rejects.read_text().startswith(before)
    assert len(rejects.read_text().splitlines()) == 2
    assert stat.S_IMODE(rejects.stat().st_mode) == 0o640


@pytest.mark.parametrize(
    "text",
    [
        'Title\n\ncity;qty;name\nBonn;BAD;"A\nnn"\nKiel;1;Bo\n',
        '{"city": "Bonn", "qty": "BAD", "name": "A\\nnn"}\n{"name": "Bo", "city": "Kiel", "qty": 1}\n',
        '"A\nnn",Bonn,BAD\nBo,Kiel,1\n',
        None,
    ],
    ids=["csv", "jsonl", "no header", "parquet"],
)
def test_repaired_rejects_go_to_their_columns(db, load, write, rejects, text):
    db.execute(TABLE)
    path = write(text or "", "input")
    if text is None:
        pq.write_table(
            pa.table({"city": ["Bonn", "Kiel"], "qty": ["BAD", "1"], "name": ["A\nnn", "Bo"]}), path
        )
    header = ["--no-header"] if text and text.startswith('"') else []
    refused(
        load(path, "--target", "t", "--max-errors", 1, "--reject-file", rejects, *header), status=3
    )
    rejects.write_text(rejects.read_text().replace("BAD", "5"))
    loaded(load(rejects, "--target", "t", "--format", "rejects"))
    assert db.table() == [("A\nnn", "Bonn", 5), ("Bo", "Kiel", 1)]


def test_a_reject_is_not_read_by_another_decimal_mark_or_header(db, load, load_text, rejects):
    db.execute(f"{TABLE}; ALTER TABLE t ADD CONSTRAINT known CHECK (name <> 'Ann')")
    flags = "--max-errors", 1, "--reject-file", rejects
    refused(load_text("name;qty\nAnn;1.200\nBo;2,5\n", *flags), status=3)
    again = rejects, "--target", "t", "--format", "rejects"
    refused(load(*again), "qty=decimal-comma")
    refused(load_text("city,name\nBonn,Ann\n", *flags), status=3)
    db.execute("ALTER TABLE t DROP CONSTRAINT known")
    refused(load(*again, "--decimal-comma"), "line 2", "another header")
