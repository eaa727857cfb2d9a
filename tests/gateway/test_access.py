"""Who may load what, and how that changes while the gateway runs."""

import http.client
import signal
import socket
import ssl

import pytest

from clients import PAIRS, Held, read_reply, replies_on, reply_on
from support import refused, succeeds, wait_until


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def reload(gateway):
    """Returns what the gateway logged about it."""
    start = len(gateway.output)
    gateway.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in gateway.output[start:], "the reload")
    return gateway.output[start:]


@pytest.fixture
def tables(db):
    db.execute(PAIRS)
    db.execute("CREATE SCHEMA app")
    for name in "u", '"T"', '"two words"', "app.t", "app.v":
        db.execute(f"CREATE TABLE {name} (LIKE t)")


@pytest.mark.parametrize("dynamic", [False, True])
def test_each_token_loads_only_its_tables(db, tables, serve, tmp_path, dynamic):
    file = tmp_path / "tokens"
    file.write_text(
        '\ufeff# A comment\r\nevery # Another\r\n\r\nfirst T, "two words"\r\nsecond\tapp.* "T"\r\n'
    )
    names = ["t", "u", '"T"', '"two words"', "app.t", "app.v"]
    targets = ["--allow-dynamic"] if dynamic else [f for n in names for f in ("--target", n)]
    gateway = serve("--token-file", file, *targets)
    allowed = {
        "first": {"t", '"two words"'},
        "second": {"app.t", "app.v", '"T"'},
        "every": {*names},
    }
    for number, (token, own) in enumerate(allowed.items()):
        for name in names:
            reply = gateway.post(f"{name}\n{number},a", bearer(token))
            assert reply.status == (204 if name in own else 403), (token, name)
    for name in names:
        wanted = [number for number, own in enumerate(allowed.values()) if name in own]
        assert db.value(f"SELECT array_agg(id ORDER BY id) FROM {name}") == wanted
    for spelling in "U", "public.u", '"public"."u"', "missing", "headrace.labels":
        assert gateway.post(f"{spelling}\n9,a", bearer("first")).status == 403
    assert gateway.post_named("id\n9", bearer("first"), "u").status == 403
    assert gateway.post_named("id\n9", bearer("second"), "app.missing").status == 404
    for method in "SendData", "GetJobMetadata":
        answer = gateway.call(method, {2: "u", 3: "9,a"}, bearer("first"))
        assert b"does not allow" in answer[2][0]
    assert gateway.call("SendData", {2: "t", 3: "3,a"}, bearer("first")) == {3: [1]}
    assert db.value("SELECT count(*) FROM u") == 1
    assert gateway.request("GET", "/metrics", headers=bearer("first")).status == 403
    assert gateway.request("GET", "/metrics", headers=bearer("every")).status == 200
    assert gateway.post("t\n9,a", bearer("#")).status == 401


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# hunter2\n", "holds no token"),
        ("hunter2 t\nhunter2 u\n", "line 2 has the token of an earlier line"),
        ('a "hunter2\n', "line 1: a quote is not closed"),
    ],
)
def test_a_bad_token_file_is_refused_without_quoting_it(mxgate, write, text, cause):
    result = mxgate("serve", "--target", "t", "--token-file", write(text), program="headrace")
    refused(result, cause, status=2)
    assert "hunter2" not in result.stdout + result.stderr


def test_a_hang_up_reloads_the_tokens(db, serve, tmp_path):
    db.execute(PAIRS)
    file = tmp_path / "tokens"
    file.write_text("old\n")
    gateway = serve("--token-file", file)
    kept = http.client.HTTPConnection("127.0.0.1", gateway.port)

    def status(token):
        kept.request("POST", "/", "t\n1,a", bearer(token))
        return read_reply(kept.getresponse()).status

    assert status("old") == 204
    file.write_text("new\n")
    reload(gateway)
    assert (status("old"), status("new")) == (401, 204)
    assert gateway.call("SendData", {2: "t", 3: "1,a"}, bearer("old")) == 16
    assert gateway.call("SendData", {2: "t", 3: "1,a"}, bearer("new")) == {3: [1]}
    file.write_text("")
    assert "nothing was reloaded" in reload(gateway)
    assert (status("new"), gateway.post("t\n1,a").status) == (204, 401)
    kept.close()
    assert len(db.table()) == 4


def test_a_hang_up_reloads_the_certificate_on_both_ports(db, serve, tmp_path):
    db.execute(PAIRS)
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"

    def issue(key_file=key):
        making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
        succeeds(*making.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key_file, "-out", cert)
        context = ssl.create_default_context(cafile=cert)
        context.set_alpn_protocols(["h2", "http/1.1"])
        return context

    def is_served(context, port):
        with socket.create_connection(("127.0.0.1", port)) as plain:
            try:
                context.wrap_socket(plain, server_hostname="127.0.0.1").close()
            except ssl.SSLCertVerificationError:
                return False
        return True

    first = issue()
    gateway = serve("--tls-cert", cert, "--tls-key", key)
    ports = gateway.port, gateway.grpc_port
    kept = http.client.HTTPSConnection("127.0.0.1", gateway.port, context=first)
    kept.connect()
    second = issue()
    assert not any(is_served(second, port) for port in ports)
    reload(gateway)
    assert all(is_served(second, port) for port in ports)
    kept.request("POST", "/", "t\n1,a")
    assert read_reply(kept.getresponse()).status == 204
    kept.close()
    issue(tmp_path / "other.pem")
    assert "key.pem cannot be used for TLS" in reload(gateway)
    assert all(is_served(second, port) for port in ports)


@pytest.fixture
def configure(db, tmp_path):
    def write(*targets, top=""):
        path = tmp_path / "gateway.toml"
        entries = "".join(f'[[job.target]]\ntable = "{name}"\n{own}\n' for name, own in targets)
        database = f'[database]\ndb = "{db.conninfo}"\n'
        job = '[job]\nformat = "csv"\ndelimiter = ","\ntime-format = "raw"\n'
        path.write_text(top + database + job + entries)
        return path

    return write


def test_a_hang_up_adds_changes_and_removes_targets(db, tables, launch, configure):
    gateway = launch("headrace", "serve", "--config", configure(("t", ""), ("u", "")))
    with Held(db, "LOCK t, u") as lock:
        queued = [gateway.send("u\n1,a")]
        lock.wait_for_gateway()
        configure(("t", ""), ("app.t", ""), ("missing", ""))
        said = reload(gateway)
        assert gateway.post("u\n2,a").status == 400
        assert gateway.post("app.t\n3,a").status == 204
    assert replies_on(queued)[0].status == 204
    assert '"public.u" was removed' in said
    assert '"public.missing" was not added' in said
    configure(("t", 'delimiter = ";"'), ("app.t", ""), ("u", ""))
    assert '"public.t" was changed' in reload(gateway)
    assert gateway.post("t\n4;a,b").status == 204
    assert gateway.post("u\n5,a").status == 204
    assert db.table() == [(4, "a,b")]
    assert db.value("SELECT array_agg(id ORDER BY id) FROM u") == [1, 5]
    page = gateway.request("GET", "/metrics").text
    assert page.count('headrace_rows_loaded_total{table="public.u"}') == 1
    gateway.terminate()
    assert gateway.wait() == 0


def test_a_reload_says_what_it_leaves_alone(tables, launch, configure, mxgate):
    gateway = launch("headrace", "serve", "--config", configure(("t", ""), ("u", "")))
    assert mxgate("pause", "--job", "public.u").returncode == 0
    configure(("t", ""), top="[writer]\ninterval = 7\n")
    said = reload(gateway)
    assert "public.u is paused; resume it first" in said
    assert "take a restart" in said
    assert mxgate("resume").returncode == 0
    assert gateway.post("u\n1,a").status == 204


def test_refusals_are_logged_at_a_bounded_rate(db, serve):
    db.execute(PAIRS)
    gateway = serve("--token", "s3cret")
    assert gateway.call("SendData", {2: "t", 3: "1,a"}) == 16
    assert gateway.post("other\n1,a", bearer("s3cret")).status == 400
    for _ in range(98):
        assert gateway.post("t\n1,a", bearer("hunter2"), "/?key=hunter2").status == 401
    gateway.terminate()
    assert gateway.wait() == 0
    lines = [line for line in gateway.output.splitlines() if "refused" in line]
    assert 'from 127.0.0.1: "other" is not a target' in lines[1]
    counts = [int(line.split()[-1]) if "not logged" in line else 1 for line in lines]
    assert (sum(counts), counts[:10]) == (100, [1] * 10)
    assert len(lines) < 50
    assert "hunter2" not in gateway.output


@pytest.mark.parametrize(
    ("target", "body", "status"),
    [
        ("http://gateway:8086/v1/tables/t?a=b", "id,body\n1,a", 200),
        ("HTTPS://gateway", "t\n1,a", 204),
        ("http://gateway?a=/v1/tables/u", "t\n1,a", 204),
    ],
)
def test_a_whole_address_stands_for_its_path(db, serve, target, body, status):
    db.execute(PAIRS)
    with serve().connect() as connection:
        head = f"POST {target} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        assert reply_on(connection).status == status
    assert db.table() == [(1, "a")]
