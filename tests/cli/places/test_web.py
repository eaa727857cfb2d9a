import gzip
import io
import itertools
import ssl

import pyarrow
import pyarrow.parquet
import pytest
from servers import Web

from support import (
    MANY,
    NUMBERED_TABLE,
    assert_numbered,
    body,
    loaded,
    numbered,
    refused,
    report,
    succeeds,
)

CSV = numbered(3 * MANY).encode()


@pytest.fixture(params=[True, False], ids=["ranges", "whole"])
def web(request, db):
    db.execute(NUMBERED_TABLE)
    with Web(has_ranges=request.param) as server:
        server.files["/a.csv"] = CSV
        yield server


def test_text_and_parquet_load_from_an_address(web, load, db):
    file = io.BytesIO()
    pyarrow.parquet.write_table(
        pyarrow.table({"id": [3 * MANY + 1], "body": [body(3 * MANY + 1)]}), file
    )
    web.files |= {"/a.gz": gzip.compress(CSV), "/b": file.getvalue(), "/empty": b""}
    web.fault = lambda request: (
        (302, {"Location": "/b"}, b"moved") if request.path == "/old" else None
    )
    loaded(load(f"{web.url}/a.gz", f"{web.url}/old", "--target", "t"))
    assert_numbered(db, 3 * MANY + 1)


def test_cut_bodies_and_busy_servers_are_got_over(web, load, db):
    faults = itertools.chain(
        [(503, {}, b""), None, "cut", (429, {}, b""), "cut"], itertools.repeat(None)
    )
    web.fault = lambda _: next(faults)
    loaded(load(f"{web.url}/a.csv", "--target", "t"))
    assert_numbered(db, 3 * MANY)
    assert len(web.requests) > 5


def test_a_file_that_changes_in_mid_read_fails_the_load(web, load, db):
    def change(_):
        if len(web.requests) > 2:
            web.files["/a.csv"] = CSV.replace(b"0000000007", b"7777777777")
        return "cut" if len(web.requests) == 2 else None

    web.fault = change
    refused(load(f"{web.url}/a.csv", "--target", "t"), "has changed while")
    assert db.table() == []


def test_a_missing_file_fails_the_load_and_no_secret_is_shown(web, load, db):
    address = web.url.replace("//", "//me:hunter2@")
    result = load(f"{web.url}/a.csv", f"{address}/b.csv?key=hunter2", "--target", "t", "--json")
    refused(result, "/b.csv", "404")
    assert "hunter2" not in result.stdout + result.stderr
    assert db.table() == []


def test_signed_addresses_that_differ_in_their_query_are_different_files(web, load, db):
    web.fault = lambda request: (200, {"ETag": '"same"'}, f"{request.path[-1]},x\n".encode())
    for signature, count in ("one", 2), ("two", 0):
        query = f"Expires={signature}&Signature={signature}"
        addresses = [f"{web.url}/export?{query}&id={number}" for number in (1, 2)]
        result = load(*addresses, "--target", "t", "--new-files", "--json")
        assert report(result)["files_loaded"] == count
    assert db.table() == [(1, "x"), (2, "x")]


def test_ranges_under_a_weak_tag_are_not_joined(web, load, db):
    ranges = []

    def weakly(request):
        ranges.append(request.headers.get("Range"))
        status, headers, content = web.answer(request)
        return status, headers | {"ETag": 'W/"1"'}, content

    web.fault = weakly
    loaded(load(f"{web.url}/a.csv", "--target", "t"))
    assert ranges == ["bytes=0-0", None]
    assert_numbered(db, 3 * MANY)


def test_a_signed_address_is_the_same_file_under_another_signature(web, load, db):
    for signature, count in ("hunter2", 1), ("other", 0):
        result = load(
            f"{web.url}/a.csv?X-Amz-Signature={signature}", "--target", "t", "--new-files", "--json"
        )
        assert report(result)["files_loaded"] == count
    assert db.rows("SELECT file FROM headrace.files") == [(f"{web.url}/a.csv",)]
    assert_numbered(db, 3 * MANY)


@pytest.mark.parametrize(
    "address",
    [
        "https://{host}/a.csv",
        "gs://bucket/a.csv?anonymous=true&scheme=https&endpoint_override={host}",
        "az://container/a.csv",
    ],
)
def test_every_client_trusts_the_systems_authorities(load, db, tmp_path, monkeypatch, address):
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=store -keyout key -out certificate"
    )
    succeeds(*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", cwd=tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    db.execute(NUMBERED_TABLE)
    with Web() as server:
        server.finish_request = lambda plain, client: server.RequestHandlerClass(
            context.wrap_socket(plain, server_side=True), client, server
        )
        host = f"127.0.0.1:{server.server_port}"
        azure = f"AccountName=me;AccountKey=a2V5;BlobEndpoint=https://{host}/me"
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azure)
        if address.startswith("https"):
            refused(load(address.format(host=host), "--target", "t"), "certificate")
            assert not server.requests
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate"))
        refused(load(address.format(host=host), "--target", "t"))
        assert any("a.csv" in path for _, path, _ in server.requests)
