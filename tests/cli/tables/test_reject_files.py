"""A repaired reject loads as its row would have."""

import gzip
import io
import json
import re
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from itertools import count
from uuid import UUID

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace
from support import loaded, refused

TABLE = "CREATE TABLE t (name text, city text, qty numeric)"


@pytest.fixture
def rejects(tmp_path):
    return tmp_path / "rejects.jsonl"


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


TOKYO, UTC = pa.timestamp("us", "Asia/Tokyo"), pa.timestamp("us", "UTC")


@pytest.mark.parametrize(
    ("column", "given"),
    [
        ("text", "id,n,v\n1,\\N,x\n2,5,\\N\n"),
        ("text", 'id,n,v\n1,1,"a\\"b"\n2,2,"c\\\\d"\n'),
        ("text", 'id\tn\tv\n1\t1\t"Go" on\n2\t2\t"b"\n'),
        ("text", "id,n,v\n1,1,'a,b'\n2,2,'c'\n"),
        ("text", "1\t\\N\ta\n2\t2\ta\\tb\n"),
        ("text", pa.array(["a", "\\N"])),
        ("text", pa.array([b"Hi", b"Yo"])),
        ("bytea", pa.array([b"Hi", b"\\x00"])),
        ("text[]", pa.array([[b"Hi"]] * 2)),
        ("pair", pa.array([{"b": b"Hi"}] * 2)),
        ("timestamp", pa.array([0, 0], TOKYO)),
        ("timestamptz", pa.array([0, 0], TOKYO)),
        ("jsonb", pa.array([0, 0], TOKYO)),
        ("date[]", pa.array([[-1]] * 2, pa.list_(TOKYO))),
    ],
)
@pytest.mark.parametrize(
    "mode",
    [[], ["--sync"], ["--set", "n=n + 1"], ["--where", "1 / (2 - id) > 0"]],
    ids=["append", "sync", "set", "where"],
)
def test_a_reject_loads_as_its_row_would_have(db, load, write, rejects, column, given, mode):
    db.execute(
        f"CREATE TYPE pair AS (b text); CREATE TABLE t (id int PRIMARY KEY, n int, v {column})"
    )
    path = write(given if isinstance(given, str) else "", "input")
    if not isinstance(given, str):
        pq.write_table(pa.table({"id": [1, 2], "n": [1, 2], "v": given}), path)
    shaping = mode if "--set" in mode else []
    loaded(load(path, "--target", "t", *shaping))
    expected = sorted(db.texts(), key=str)
    db.execute("DELETE FROM t WHERE id = 2; ALTER TABLE t ADD CONSTRAINT one CHECK (id = 1)")
    db.execute("" if "--sync" in mode else "TRUNCATE t")
    flags = "--max-errors", 1, "--reject-file", rejects
    refused(load(path, "--target", "t", *mode, *flags), status=3)
    db.execute("ALTER TABLE t DROP CONSTRAINT one")
    # The condition was what failed, so the repair goes without it.
    rejects.write_text(re.sub(r',"where=#\w+"', "", rejects.read_text()))
    loaded(load(rejects, "--target", "t", "--format", "rejects", *shaping))
    assert sorted(db.texts(), key=str) == expected


@pytest.mark.parametrize("value", ['"a":1}', '"a":1,"a":2}', '"a":[1,2]]'])
def test_a_nested_object_that_lost_its_brace_is_rejected(db, load_text, value):
    db.execute("CREATE TABLE t (id int, j jsonb, b bool)")
    refused(load_text(f'{{"id":2,"j":{value},"b":true}}\n', name="a.jsonl"), "not valid JSON")


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize(
    ("columns", "content", "flags"),
    [
        ("v numeric", "id;v\n1;1.200\n2;2,5\n", []),
        ("v date", "id,v\n1,03/04/2024\n2,25/04/2024\n", []),
        ("v date", '{"id":1,"v":"03/04/2024"}\n{"id":2,"v":"04/25/2024"}\n', []),
        ("v text", "id,v,\n1,a,\n2,b,\n", []),
        ("v text", "id,,v\n1,,a\n2,,b\n", []),
        ("v text", "id, v\n1, a\n2, b\n", []),
        ("v text", "id,v\n1,\n2,NA\n", ["--null-as", "NA"]),
        ("v text, n numeric", workbook([["id", "v", "n"], [1, None, 1.234], [2, "a", 2]]), []),
        ("v numeric", parquet(id=[1, 2], v=[Decimal("1.200")] * 2), ["--decimal-comma"]),
        ("v date", parquet(id=[1, 2], v=["03/04/2024", "25/04/2024"]), []),
        ("v text, w text", parquet(id=[1, 2], v=["NA"] * 2, w=[None, ""]), ["--null-as", "NA"]),
        (
            "v int",
            parquet(id=[1, 2], a=[10] * 2, b=[9] * 2),
            ["--where", "a > b", "--set", "v=a*b"],
        ),
        ("v text", parquet(id=[1, 2], u=[{"city": b"Oslo"}] * 2), ["--rename", "u.city=v"]),
        ("v text, w jsonb", parquet(id=[1, 2], v=[[], [1]], w=[[0.5, None]] * 2), []),
        ("v timestamp", parquet(id=[1, 2], v=pa.array([0, 0], UTC)), ["--timezone", "Asia/Tokyo"]),
    ],
    ids=count(),
)
def test_a_lone_reject_is_read_as_among_its_neighbours(
    db, load, write, rejects, columns, content, flags
):
    db.execute(f"CREATE TABLE t (id int, {columns})")
    path, flags = write(content, "input"), ["--target", "t", *flags]
    loaded(load(path, *flags))
    expected = sorted(db.texts(), key=str)
    db.execute("TRUNCATE t; ALTER TABLE t ADD CONSTRAINT one CHECK (id <> 1)")
    refused(load(path, *flags, "--max-errors", 1, "--reject-file", rejects), status=3)
    db.execute("ALTER TABLE t DROP CONSTRAINT one")
    loaded(load(rejects, "--format", "rejects", *flags))
    assert sorted(db.texts(), key=str) == expected


@pytest.mark.parametrize(
    ("columns", "text"),
    [
        ("id int, v text, w text", "1,a,b\n2,c\n3,d,e\n"),
        ("id int, v text, w text", "id,v,w\n1,a,b\n2,Smith, J,\n3,d,e\n"),
        ("v text, n int", "v,n\na,1\nb,2\nTotal,3\n"),
        ("id int, v numeric", "id,v\n1,$5\n2,€6\n3,$7\n"),
        ("id int, v text", b"id,v\n1,a\n2,caf\xe9\n"),
        ("id int", '{"id":1}\n{"id":2,\n{"id":3}\n'),
        ("id int, v text", 'id,v\n1,"a"\n2,"b\n'),
    ],
)
def test_a_reject_that_nobody_repaired_is_rejected_again(db, load, write, rejects, columns, text):
    db.execute(f"CREATE TABLE t ({columns})")
    flags = "--target", "t", "--max-errors", 9, "--reject-file"
    refused(load(write(text), *flags, rejects), status=3)
    before, lines = db.texts(), rejects.read_text()
    # Two open quotes must not close each other.
    rejects.write_text(2 * lines)
    refused(
        load(rejects, "--format", "rejects", *flags, again := rejects.with_name("again")), status=3
    )
    assert db.texts() == before
    first, second = json.loads(lines), json.loads(again.read_text().splitlines()[0])
    for key in "input", "line", "raw", "reading":
        assert second[key] == first[key]


@pytest.mark.parametrize("mode", ["--replace", "--replace-partitions", "--sync"])
def test_rejects_cannot_take_the_place_of_the_rows_that_loaded(load, write, mode):
    refused(load(write(""), "--target", "t", "--format", "rejects", mode), "--upsert-key", status=2)


def test_rejects_without_a_reading_load_unless_they_are_in_doubt(db, load, write):
    db.execute(TABLE)
    flags = "--target", "t", "--format", "rejects"
    lines = [{"raw": "Ann,Bonn,1"}, {"raw": '{"name": "Bo"}', "input": "b", "line": 4}]
    lines += [{"raw": "2;Cy", "header": "qty;name"}]
    loaded(load(write("".join(json.dumps(line) + "\n" for line in lines)), *flags))
    assert db.table() == [("Ann", "Bonn", 1), ("Bo", None, None), ("Cy", None, 2)]
    refused(load(write('{"raw": "1,200;Di", "header": "qty;name"}'), *flags), "--column-format")


@pytest.mark.parametrize(
    "save",
    [bytes, gzip.compress, lambda text: text.decode().encode("utf-16")],
    ids=["as written", "gzip", "UTF-16"],
)
def test_each_reject_is_read_as_its_own_input_was(db, load, tmp_path, rejects, save):
    db.execute("""CREATE TABLE t (id int, name text, region text, file text,
                                  CONSTRAINT late CHECK (id > 4), CONSTRAINT later CHECK (id > 1))""")
    for name, text in {
        "region=eu/a.csv": "Title\nid;name\n1;Zoë\n2;Bo\n",
        "region=us/b.csv": "Title\nname,id\nCy,3\n",
        "region=us/c.csv": "Title\nid,name\n4,Di\n",
    }.items():
        (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "latin1")
    flags = "--target", "t", "--skip-lines", 1, "--encoding", "LATIN1", "--file-column", "file"
    flags += "--max-errors", 4, "--reject-file"
    refused(load(tmp_path / "in", *flags, rejects), status=3)
    rejects.write_bytes(save(rejects.read_bytes()))
    db.execute("ALTER TABLE t DROP CONSTRAINT late")
    refused(load(rejects, "--format", "rejects", *flags, rest := tmp_path / "rest"), status=3)
    db.execute("ALTER TABLE t DROP CONSTRAINT later")
    loaded(load(rest, "--format", "rejects", *flags[:-1]))
    assert db.rows("SELECT id, name, region, right(file, 5) FROM t ORDER BY 1") == [
        (1, "Zoë", "eu", "a.csv"),
        (2, "Bo", "eu", "a.csv"),
        (3, "Cy", "us", "b.csv"),
        (4, "Di", "us", "c.csv"),
    ]


def test_an_empty_reject_file_loads_nothing_and_a_damaged_one_is_refused(db, load, write):
    db.execute(TABLE)
    flags = "--target", "t", "--format", "rejects"
    loaded(load(write(""), *flags))
    refused(load(write('{"raw": "a,b,1"}\n\n{"input": "other"}\n'), *flags), "line 3 is not a")
    refused(load(write('{"raw": "a", "reading": {"fields": 1}}'), *flags), "line 1 is damaged")
    assert db.table() == []


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("text", pa.array([b"Hi", b"", b"a\\b"])),
        ("text DEFAULT 'none'", [{"id": 1}, {"id": 2, "v": None}]),
        (
            "timestamp",
            [{"v": datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=h)))} for h in (0, 5, -3)],
        ),
        (
            "timestamp",
            [{"v": datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=5)))}, {"v": "2024-01-02"}],
        ),
        ("text", [{"v": None}, {"v": "a"}]),
        ("float8", pa.array([0.1, float("nan"), float("-inf"), 5e-324])),
        ("float8[]", pa.array([[0.1, float("nan"), None]], pa.list_(pa.float32()))),
        ("numeric[]", pa.array([[Decimal("-0.001")]])),
        ("date", pa.array([-800_000, -719_469, 3_000_000, 2**31 - 1], pa.date32())),
        ("timestamp[]", pa.array([[0, -(2**56), 2**60, 2**63 - 1]], pa.list_(pa.timestamp("us")))),
        ("time", pa.array([time(0), time(23, 59, 59, 1)])),
        ("interval", pa.array([timedelta(-400, 1, 1)])),
        ("uuid", [{"v": UUID(int=5)}]),
        ("bool[]", pa.array([[True, False]])),
        ("bytea[]", pa.array([[b"\0", b""]])),
        ("date[]", pa.array([[date(2024, 2, 29)]])),
        ("bytea", pa.array([b"Hi", b"", b"\\x00", b"0x41", b"NA", b"\xff\0"])),
        ("text[]", pa.array([[b"Hi", None]])),
        ("timestamp", pa.array([0, -(2**56), 2**60], TOKYO)),
        ("timestamptz", pa.array([0, -(2**56), 2**60], TOKYO)),
        ("date[]", pa.array([[-1]], pa.list_(TOKYO))),
    ],
)
def test_a_row_that_an_operator_rejected_loads_as_it_would_have(db, load, rejects, column, values):
    class Refuse(headrace.Operator):
        def process(self, batch, out):
            for row in range(len(batch)):
                out.reject(batch.reject(row, "not now"))

    db.execute(f"CREATE TABLE t (id int, v {column})")
    table = values if isinstance(values, list) else pa.table({"v": values})
    headrace.load(table, "t", db.conninfo)
    expected = sorted(db.texts(), key=str)
    db.execute("TRUNCATE t")
    graph = headrace.Graph()
    refusing = graph.read(table).then(Refuse)
    refusing.to(headrace.Discard(), max_errors=9, reject_file=rejects)
    graph.run()
    loaded(load(rejects, "--target", "t", "--format", "rejects"))
    assert sorted(db.texts(), key=str) == expected


@pytest.mark.parametrize(
    "bad",
    [("p", {1}), {"a": "p", "b": {1}}, ("p",), ("p", "q", "r"), ("p", "a\ud800")],
    ids=count(),
)
def test_a_python_row_loads_only_once_it_is_repaired(db, load, rejects, bad):
    db.execute("CREATE TABLE t (a text, b text)")
    options = {"columns": ["b", "a"], "max_errors": 1, "reject_file": rejects}
    headrace.load([("x", "y"), bad], "t", db.conninfo, **options)
    again = rejects, "--target", "t", "--format", "rejects"
    refused(load(*again), "line 2")
    reject = json.loads(rejects.read_text())
    reject.pop("raw_hex", None)
    reject["raw"] = "p,q" if "header" in reject else '{"b": "p",\n "a": "q"}'
    rejects.write_text(json.dumps(reject))
    loaded(load(*again))
    assert db.table() == [("q", "p"), ("y", "x")]


def test_repaired_rows_apply_in_the_order_of_their_runs_and_lines(db, load, load_text, rejects):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n < 10))")
    flags = "--upsert-key", "id", "--max-errors", 9, "--reject-file", rejects
    refused(load_text("id,n\n1,11\n1,2,\n3,0\n4,0\n2,13\n", *flags), status=3)
    refused(load_text("id,n\n2,14\n", *flags), status=3)
    rejects.write_text(rejects.read_text().replace('"1,2,"', '"1,2"'))
    db.execute("ALTER TABLE t DROP CONSTRAINT t_n_check")
    loaded(
        load(
            rejects, "--target", "t", "--format", "rejects", *flags[:2], "--on-conflict", "replace"
        )
    )
    assert db.table() == [(1, 2), (2, 14), (3, 0), (4, 0)]


def test_the_same_line_under_another_header_is_another_reject(db, load_text, rejects):
    db.execute("CREATE TABLE t (id int, a text, b text)")
    for header in "id,a,b", "id,b,a":
        flags = "--max-errors", 1, "--reject-file", rejects
        refused(load_text(f"{header}\nx,c,d\n", *flags), status=3)
    assert len(rejects.read_text().splitlines()) == 2


def test_folders_above_the_input_or_the_reject_file_give_no_field(db, load, tmp_path, monkeypatch):
    db.execute("CREATE TABLE t (id int CONSTRAINT one CHECK (id = 1), r text, s text)")
    (folder := tmp_path / "r=above/in/s=below").mkdir(parents=True)
    (folder / "a.csv").write_text("id\n1\n2\n")
    monkeypatch.chdir(tmp_path / "r=above")
    rejects = tmp_path / "r=above/rejects"
    flags = "--new-files", "--quiet-period", 0, "--max-errors", 1, "--reject-file", rejects
    refused(load("in", "--target", "t", *flags), status=3)
    db.execute("ALTER TABLE t DROP CONSTRAINT one")
    loaded(load(rejects, "--target", "t", "--format", "rejects"))
    assert db.table() == [(1, None, "below"), (2, None, "below")]


def test_a_workbooks_reject_keeps_the_fields_of_its_folders(db, load, tmp_path, rejects):
    db.execute("CREATE TABLE t (id int CONSTRAINT one CHECK (id = 1), region text)")
    (folder := tmp_path / "in/region=eu").mkdir(parents=True)
    (folder / "a.xlsx").write_bytes(workbook([["id"], [1], [2]]))
    flags = "--target", "t", "--max-errors", 1, "--reject-file", rejects
    refused(load(tmp_path / "in", *flags), status=3)
    db.execute("ALTER TABLE t DROP CONSTRAINT one")
    loaded(load(rejects, "--target", "t", "--format", "rejects"))
    assert db.table() == [(1, "eu"), (2, "eu")]


def test_a_line_end_inside_a_json_string_does_not_become_a_space(db, load, write):
    db.execute(TABLE)
    line = json.dumps({"raw": '{"name": "A\nnn"}', "reading": {"format": "jsonl"}})
    refused(load(write(line), "--target", "t", "--format", "rejects"), "JSON")
    assert db.table() == []
