"""Against SeaweedFS, through a proxy that makes the faults."""

import io
import itertools
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pyarrow
import pyarrow.parquet
import pytest
from servers import Proxy

from support import MANY, NUMBERED_TABLE, assert_numbered, loaded, numbered, refused, report
from throwaway_s3 import SECRET, throwaway_s3


@pytest.fixture(scope="module")
def store():
    with throwaway_s3("bucket") as running:
        yield running


@pytest.fixture
def proxy(store, monkeypatch, db):
    db.execute(NUMBERED_TABLE)
    with Proxy(store.port) as server:
        for name, value in store.environment(server.server_port).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def folder(store):
    """Puts objects into a new folder, and returns its address."""
    name = f"bucket/{uuid.uuid4().hex}"

    def put(objects):
        def put_one(key):
            content = objects[key]
            store.put(f"{name}/{key}", content.encode() if isinstance(content, str) else content)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(put_one, objects))
        return f"s3://{name}"

    return put


def parquet(**columns):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), file, row_group_size=5000)
    return file.getvalue()


def reads_object(request):
    return request.command == "GET" and "Range" in request.headers


@pytest.mark.parametrize(
    ("ending", "wanted"),
    [
        ("", [1, 2, 3]),
        ("/", [1, 2, 3]),
        ("/*.csv", [1]),
        ("/**/?.csv", [3]),
        ("/a b+%41.csv", [1]),
        ("/*/*.parquet", [2]),
    ],
)
def test_objects_folders_and_patterns(proxy, folder, load, db, ending, wanted):
    objects = {
        "a b+%41.csv": "id\n1\n",
        "body=x/b.parquet": parquet(id=[2]),
        "y/z/c.csv": "id\n3\n",
    }
    address = folder(objects | {"_SUCCESS": "", "y/.c.csv.crc": "junk"})
    loaded(load(address + ending, "--target", "t"))
    assert db.table() == [(i, "x" if i == 2 else None) for i in wanted]


def test_cut_bodies_and_busy_answers_are_got_over(proxy, folder, load, db):
    address = folder({"a.csv": numbered(5 * MANY)})
    reads, others = itertools.cycle(["cut", "busy", None]), itertools.cycle(["busy", None, None])
    faults = []

    def fault(request):
        faults.append(kind := next(reads if reads_object(request) else others))
        body = b"" if request.command == "HEAD" else b"<Error><Code>SlowDown</Code></Error>"
        return (503, {}, body) if kind == "busy" else kind

    proxy.fault = fault
    loaded(load(address, "--target", "t"))
    assert_numbered(db, 5 * MANY)
    assert {"cut", "busy"} <= set(faults)


def test_a_listing_is_followed_through_its_pages_also_empty_ones(proxy, folder, load, db):
    address = folder({f"{i:04}.csv": numbered(1, first=i) for i in range(1, 1051)})
    emptied = set()

    def empty_page(request):
        token = parse_qs(urlsplit(request.path).query).get("continuation-token", [None])[0]
        if token is None or token in emptied:
            return None
        emptied.add(token)
        more = (
            f"<IsTruncated>true</IsTruncated><NextContinuationToken>{token}</NextContinuationToken>"
        )
        return (
            200,
            {},
            f"<ListBucketResult><KeyCount>0</KeyCount>{more}</ListBucketResult>".encode(),
        )

    proxy.fault = empty_page
    loaded(load(address + "/", "--target", "t"))
    assert_numbered(db, 1050)
    assert emptied


@pytest.mark.parametrize("change", ["rewritten", "deleted"])
def test_an_object_that_changes_in_mid_read_fails_the_load(proxy, folder, store, load, db, change):
    text = numbered(3 * MANY)
    address = folder({"a.csv": text})
    changed = []

    def fault(request):
        if (
            reads_object(request)
            and not request.headers["Range"].startswith("bytes=0-")
            and not changed
        ):
            changed.append(True)
            if change == "deleted":
                store.files.delete_file(f"{address[5:]}/a.csv")
            else:
                folder({"a.csv": text.replace("00000", "77777")})

    proxy.fault = fault
    refused(
        load(address, "--target", "t"),
        "a.csv",
        "has changed" if change == "rewritten" else "cannot be read",
    )
    assert db.table() == []


def test_only_the_parquet_columns_that_are_needed_are_fetched(proxy, folder, load, db):
    content = parquet(
        id=range(MANY), blob=[os.urandom(500) for _ in range(MANY)], body=["x"] * MANY
    )
    result = report(load(folder({"a.parquet": content}), "--target", "t", "--json"))
    assert db.rows("SELECT count(DISTINCT id), min(body) FROM t") == [(MANY, "x")]
    assert proxy.sent < len(content) / 10
    assert "blob" in result["warnings"][0]


def test_what_is_missing_or_forbidden_fails_the_load(proxy, folder, load, monkeypatch):
    address = folder(
        {"a.csv": "id\n1\n", "t/_delta_log/0.json": "{}", "t/p=1/a.parquet": parquet(id=[1])}
    )
    refused(load(f"{address}/b.csv", "--target", "t"), "b.csv does not exist")
    refused(load(f"{address}/b.csv", "--target", "t", "--new-files"), "b.csv does not exist")
    refused(load("s3://no-such-bucket/a/", "--target", "t"), "no-such-bucket")
    for ending in "t", "t/p=1/", "t/**/*.parquet":
        refused(load(f"{address}/{ending}", "--target", "t"), "Delta table")
    result = refused(load(f"s3://me:{SECRET}@bucket/a.csv", "--target", "t"), "no secret", status=2)
    assert SECRET not in result.stderr
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    refused(load(f"{address}/a.csv", "--target", "t"), "cannot be read")


def test_new_objects_load_once_and_known_ones_are_not_fetched(proxy, folder, load, db):
    flags = "--target", "t", "--new-files", "--quiet-period", 0, "--json"
    address = folder({"b.csv": numbered(2)}) + "/"
    assert report(load(address, *flags))["files_loaded"] == 1
    folder({"a.csv": numbered(2, first=3)})
    proxy.requests.clear()
    assert report(load(address, *flags))["files_loaded"] == 1
    assert not any("b.csv" in path for _, path, _ in proxy.requests)
    folder({"b.csv": numbered(3)})
    [problem] = report(load(address, *flags), 1)["file_problems"]
    assert (problem["file"], problem["has_changed"]) == (address + "b.csv", True)
    assert_numbered(db, 4)
