"""Where bytes come from: pipes, several files, compression and encodings."""

import gzip
import os
import subprocess

import pytest

from support import MANY, NUMBERED_TABLE, assert_numbered, loaded, numbered, refused, report


def zstd(data):
    return subprocess.check_output(["zstd", "-c"], input=data)


packers = pytest.mark.parametrize(("suffix", "pack"), [("gz", gzip.compress), ("zst", zstd)])


@pytest.fixture(autouse=True)
def table(db):
    db.execute(NUMBERED_TABLE)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstd])
def test_standard_input_loads_plain_or_packed(db, load, pack):
    loaded(load("-", "--target", "t", "--parallel", 3, stdin=pack(numbered().encode())))
    assert_numbered(db)


def test_a_named_pipe_loads(db, start, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    process = start(tmp_path / "pipe", "--target", "t")
    (tmp_path / "pipe").write_text(numbered())
    loaded(process.result())
    assert_numbered(db)


def test_a_bad_row_in_a_pipe_ends_the_load_without_waiting_for_more(db, start):
    process = start("-", "--target", "t", "--parallel", 1)
    process.feed(numbered(20) + "x,y\n")
    refused(process.result(15), "line 22")
    assert db.table() == []


@pytest.mark.parametrize("text", ["", "\n\n", "\ufeff", "id,body", "id,body\r\n"])
def test_an_input_without_rows_loads_none(db, load_text, text):
    assert report(load_text(text, "--json"))["rows_loaded"] == 0
    assert db.table() == []


def test_each_of_several_files_has_its_own_header_and_format(db, load, write):
    files = [
        write("id,body\n1,a", "a.csv"),
        write("BODY;ID\nb;2\n", "b.csv"),
        write("", "empty.csv"),
        write("id\n3\n", "c.csv"),
        write("4\td\n", "d.tsv"),
        write(gzip.compress(b'{"body": "e", "id": 5}\n'), "e.jsonl.gz"),
    ]
    loaded(load(*files, "--target", "t"))
    assert db.table() == [(1, "a"), (2, "b"), (3, None), (4, "d"), (5, "e")]


def test_files_may_follow_a_repeatable_flag(db, load, write):
    loaded(load("--target", "t", "--rename", "key=id", write("key,body\n1,a\n")))
    assert db.table() == [(1, "a")]


def test_several_large_files_load_as_one(db, load, write):
    files = [write(numbered(5000, first=1 + 5000 * i), f"{i}.csv") for i in range(4)]
    loaded(load(*files, "--target", "t", "--parallel", 3))
    assert_numbered(db)


def test_a_bad_row_in_the_second_file_names_it_and_undoes_the_first(db, load, write):
    files = write(numbered(), "first.csv"), write("id,body\n1,a\nx,b\n", "second.csv")
    refused(load(*files, "--target", "t"), "second.csv", "line 3")
    assert db.table() == []


@packers
def test_members_of_a_packed_file_join_in_mid_row(db, load_text, suffix, pack):
    data = numbered().encode()
    loaded(load_text(pack(data[:1001]) + pack(b"") + pack(data[1001:]), name=f"a.csv.{suffix}"))
    assert_numbered(db)


@packers
def test_lines_are_counted_after_unpacking(load_text, suffix, pack):
    data = pack(numbered(replace={MANY - 5: "x,y"}).encode())
    refused(load_text(data, name=f"a.csv.{suffix}"), f"line {MANY - 4}")


@packers
@pytest.mark.parametrize("harm", ["half", "last byte gone", "flipped", "checksum", "appended"])
def test_a_damaged_packed_file_loads_nothing(db, load_text, suffix, pack, harm):
    data = pack(numbered().encode())
    middle = len(data) // 2
    damaged = {
        "half": data[:middle],
        "last byte gone": data[:-1],
        "flipped": data[:middle] + bytes([data[middle] ^ 0x55]) + data[middle + 1 :],
        "checksum": data[:-1] + bytes([data[-1] ^ 1]),
        "appended": data + b"7,more\n",
    }[harm]
    name = f"a.csv.{suffix}"
    refused(load_text(damaged, "--max-errors", "unlimited", name=name), name)
    assert db.table() == []


@pytest.mark.parametrize(
    ("name", "codec", "word"),
    [
        ("LATIN1", "latin-1", "Zoë ½"),
        ("win1252", "cp1252", "“5 €”"),
        ("WIN1251", "cp1251", "Привет"),
        ("SJIS", "cp932", "表ソ"),
        ("GBK", "gbk", "数据"),
        ("UTF-16", "utf-16", "Ċ 😀"),
        ("UTF-16BE", "utf-16-be", "Ċ 😀"),
        ("utf-8", "utf-8-sig", "é 😀"),
    ],
)
def test_encoding_converts_a_large_file(db, load_text, name, codec, word):
    text = "id,body\n" + "".join(f"{i},{word * 10}\n" for i in range(MANY))
    loaded(load_text(text.encode(codec), "--encoding", name))
    found = db.rows("SELECT body, count(*), count(DISTINCT id) FROM t GROUP BY 1")
    assert found == [(word * 10, MANY, MANY)]


@pytest.mark.parametrize("codec", ["latin-1", "utf-16-be", "utf-16-le"])
def test_another_encoding_is_refused_naming_the_flag(db, load_text, codec):
    refused(load_text("id,body\n1,Zoë\n".encode(codec)), "--encoding")
    assert db.table() == []


def test_a_byte_that_the_encoding_lacks_costs_only_its_row(db, load_rejecting, write):
    rejects = load_rejecting(write(b"id,body\n1,\x80\n2,\x81\n3,c\n"), "--encoding", "WIN1252")
    assert [reject["line"] for reject in rejects] == [3]
    assert db.table() == [(1, "€"), (3, "c")]
