import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pyarrow
import pyarrow.parquet
import pytest

from support import (
    MANY,
    NUMBERED_TABLE,
    Gate,
    assert_numbered,
    body,
    loaded,
    numbered,
    refused,
    report,
)


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, content in members.items():
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def parquet(first, count):
    file = io.BytesIO()
    ids = range(first, first + count)
    table = pyarrow.table({"id": ids, "body": map(body, ids)})
    pyarrow.parquet.write_table(table, file, compression=None)
    return file.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "xz": lambda data: lzma.compress(data, preset=1),
    "bzip2": bz2.compress,
}
ARCHIVERS = {"zip": zipped, "tar": tarred} | {
    f"tar with {name}": lambda members, pack=pack: pack(tarred(members))
    for name, pack in PACKERS.items()
}


@pytest.fixture(autouse=True)
def table(db):
    db.execute(NUMBERED_TABLE)


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_every_stream_of_a_packed_file_loads_and_a_cut_one_fails(load_text, db, pack):
    packed = pack(numbered(MANY).encode()) + pack(
        numbered(5, first=MANY + 1, header=False).encode()
    )
    refused(load_text(packed[:-9]), "damaged")
    loaded(load_text(packed))
    loaded(load_text(pack(parquet(MANY + 6, 5))))
    assert_numbered(db, MANY + 10)


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("archive", ARCHIVERS.values(), ids=ARCHIVERS)
def test_members_of_any_format_load_together(load, write, db, archive, piped):
    content = archive(
        {
            "./empty.csv": "",
            "größe/a.csv": numbered(MANY),
            "__MACOSX/._a.csv": b"\0\5\x16\7",
            "b.parquet": parquet(MANY + 1, MANY),
            "../c.csv.gz": gzip.compress(numbered(1, first=2 * MANY + 1).encode()),
            "inner.zip": zipped(
                {"d.json": f'[{{"id": {2 * MANY + 2}, "body": "{body(2 * MANY + 2)}"}}]'}
            ),
        }
    )
    result = load(
        "-" if piped else write(content, "any name"), "--target", "t", "--json", stdin=content
    )
    assert report(result)["rows_loaded"] == 2 * MANY + 2
    assert piped or report(result)["bytes_read"] == len(content)
    assert_numbered(db, 2 * MANY + 2)


def test_a_bad_row_is_named_by_its_member_and_members_can_be_chosen(
    load_rejecting, load, write, db
):
    path = write(zipped({"größe/body=x/a.csv": "id\n1\nx\n", "README": "<html>"}), "a.zip")
    refused(load(path, "--target", "t", "--max-errors", 5), "a.zip/README")
    refused(load(path, "--target", "t", "--members", "*.tsv"), "no file that matches")
    [reject] = load_rejecting(path, "--members", "*.csv")
    assert (reject["input"], reject["line"]) == (f"{path}/größe/body=x/a.csv", 3)
    assert db.table() == [(1, "x")]


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


TWO = {"a.csv": "id,body\n1,a\n", "b.csv": "id,body\n2,b\n"}


@pytest.mark.parametrize(
    "content",
    [
        zipped(TWO)[:-30],
        zipped(TWO, zipfile.ZIP_STORED).replace(b"2,b", b"3,b"),
        tarred(TWO)[:2048],
        tarred(TWO)[:1540],
        flipped(gzip.compress(tarred(TWO)), -6),
        zipped({}),
        tarred(TWO) * 2,
        zipped(TWO | {"t/_delta_log/0.json": "{}"}),
        zipped({"a.zip": zipped({"b.zip": zipped({"c.zip": zipped(TWO)})})}),
    ],
    ids=[
        "cut zip",
        "wrong sum",
        "tar cut between",
        "tar cut within",
        "gzip's sum",
        "empty",
        "joined",
        "Delta",
        "deep",
    ],
)
def test_an_archive_that_is_not_whole_loads_nothing(load_text, db, content):
    refused(load_text(content, name="data"), "data")
    assert db.table() == []


def test_a_bomb_is_refused_however_it_is_divided(load_text, db):
    part = gzip.compress(b"id,body\n" + b"\n" * (40 << 20))
    refused(load_text(zipped({f"{i}.csv.gz": part for i in range(200)})), "--max-expansion")
    refused(load_text(zipped({"a.zip": zipped({"b": part * 200})})), "--max-expansion")


def test_a_label_goes_on_inside_an_archive(write, start, load, db):
    members = {f"{i}.csv": numbered(MANY // 2, first=1 + i * MANY // 2) for i in range(3)}
    path = write(tarred(members | {"3.parquet": parquet(3 * MANY // 2 + 1, MANY // 2)}), "a.tar")
    flags = "--target", "t", "--label", "x", "--commit-every", 3000, "--parallel", 1
    with Gate(db, 2 * MANY - 5) as gate:
        running = start(path, *flags)
        gate.wait_for_load()
        running.kill()
    assert 0 < report(load(path, *flags, "--json"))["rows_loaded"] < MANY // 2
    assert_numbered(db, 2 * MANY)
