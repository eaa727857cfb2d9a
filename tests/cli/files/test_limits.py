"""Limits on the size of a row, on nesting and on how far a file unpacks."""

import gzip
import subprocess

import pytest

from support import NUMBERED_TABLE, loaded, numbered, refused


@pytest.fixture(autouse=True)
def table(db):
    db.execute(NUMBERED_TABLE)


@pytest.mark.parametrize("size", [2000, 3_000_000])
@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("a.csv", "id,body\n1,a\n2,{}\n"),
        ("a.txt", "id\tbody\n1\ta\n2\t{}\n"),
        ("a.jsonl", '\n{{"id":1,"body":"a"}}\n{{"id":2,"body":"{}"}}\n'),
    ],
)
def test_max_row_bytes_is_the_longest_row(db, load_text, size, name, form):
    text = form.format("x" * size)
    refused(load_text(text, "--max-row-bytes", size, name=name), "line 3", "--max-row-bytes")
    loaded(load_text(text, "--max-row-bytes", size + 30, name=name))
    assert db.rows("SELECT id, length(body) FROM t ORDER BY 1") == [(1, 1), (2, size)]


@pytest.mark.parametrize("flags", [[], ["--max-row-bytes", 100_000]])
def test_an_unclosed_quote_is_refused_at_its_line(db, load_text, flags):
    refused(load_text(numbered(replace={5000: '5000,"open'}), *flags), "line 5001", "quote")
    assert db.table() == []


def test_an_unclosed_quote_does_not_pass_thousands_of_rows_off_as_one_reject(db, load_text):
    refused(load_text(numbered(replace={5000: '5000,"open'}), "--max-errors", 1), "line 5001")
    assert db.table() == []


def test_an_unclosed_quote_in_a_pipe_is_refused_before_the_pipe_ends(start):
    process = start("-", "--target", "t", "--max-row-bytes", 1000)
    process.feed(numbered(300, replace={50: '50,"open'}))
    refused(process.result(), "line 51", "quote")


@pytest.mark.parametrize(("depth", "flags"), [(10, ["--max-json-depth", 10]), (1000, [])])
def test_max_json_depth_is_the_deepest_nesting(db, load_text, depth, flags):
    def nested(levels):
        return "[" * (levels - 1) + "]" * (levels - 1)

    def load_nested(levels):
        return load_text(f'{{"id":1,"body":{nested(levels)}}}\n', *flags, name="a.jsonl")

    refused(load_nested(depth + 1), "line 1", "--max-json-depth")
    loaded(load_nested(depth))
    assert db.table() == [(1, nested(depth))]


@pytest.mark.parametrize("flags", [[], ["--max-json-depth", 10_000_000]])
def test_a_million_levels_crash_nothing(load_text, flags):
    text = '{"id":1,"body":' + "[" * 1_000_000 + "]" * 1_000_000 + "}\n"
    assert load_text(text, *flags, name="a.jsonl").returncode in (0, 1, 2)


def zstd(data):
    return subprocess.check_output(["zstd", "-c"], input=data)


@pytest.mark.parametrize("pack", [gzip.compress, zstd])
def test_a_bomb_of_one_endless_row_is_refused(db, load_text, pack):
    bomb = pack(b"id,body\n1,a\n2,") + pack(b"x" * 2**24) * 200
    refused(load_text(bomb), "line 3", "--max-row-bytes")
    assert db.table() == []


def test_a_bomb_of_many_rows_is_refused_unless_allowed(db, load_text):
    row = b"2,b," + b"x" * 2**16 + b"\n"
    bomb = zstd(b"id,body,ignored\n") + zstd(row * 256) * 20
    refused(load_text(bomb, "--max-errors", "unlimited"), "--max-expansion")
    assert db.table() == []
    loaded(load_text(bomb, "--max-expansion", 0))
    assert db.rows("SELECT id, body, count(*) FROM t GROUP BY 1, 2") == [(2, "b", 5120)]


def test_thousands_of_files_load_with_few_descriptors(db, headrace, tmp_path):
    for number in range(3000):
        (tmp_path / f"{number}.csv").write_text(f"id,body\n{number},a\n")
    line = [headrace, "load", *tmp_path.glob("*.csv"), "--target", "t", "--db", db.conninfo]
    limits = 'ulimit -n 256 && ulimit -v 1500000 && exec "$@"'
    loaded(subprocess.run(["sh", "-c", limits, "sh", *line], capture_output=True, text=True))
    assert db.value("SELECT count(DISTINCT id) FROM t") == 3000
