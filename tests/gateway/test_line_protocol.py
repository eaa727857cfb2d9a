"""InfluxDB's line protocol, as its clients and agents send it."""

import base64
import gzip
import json
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from clients import Held
from support import recipe, use_clients, wait_until

CPU = "CREATE TABLE cpu (time timestamptz, host text, load float8)"
MEM = "CREATE TABLE mem (time timestamptz, host text, used int8)"
GROWING = "--allow-dynamic", "--create", "--new-fields", "add"


def write(gateway, body, query="", headers=None, path="/write"):
    return gateway.post(body, headers, f"{path}?db=any&{query}")


def error_of(reply, status=400):
    assert reply.status == status, reply.text
    body = json.loads(reply.text)
    return body.get("error") or body["message"]


def columns(db, table):
    return db.rows(f"""SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
                       WHERE attrelid = '{table}'::regclass AND attnum > 0 ORDER BY attnum""")


def test_a_measurement_becomes_a_table(serve, db):
    body = 'w,city=Oslo,kind=a f=1.5,i=-2i,u=18446744073709551615u,b=T,s="x" 1700000000123456789'
    assert write(serve(*GROWING), body).status == 204
    assert columns(db, "w") == [
        ("time", "timestamp with time zone"),
        ("city", "text"),
        ("kind", "text"),
        ("f", "double precision"),
        ("i", "bigint"),
        ("u", "numeric"),
        ("b", "boolean"),
        ("s", "text"),
    ]
    when = datetime(2023, 11, 14, 22, 13, 20, 123456, UTC)
    assert db.rows("TABLE w") == [(when, "Oslo", "a", 1.5, -2, 2**64 - 1, True, "x")]


def test_escapes_comments_and_line_ends(serve, db):
    body = (
        "\ufeff# A comment\r\n\r\n"
        r'my\ table\,1,a\ b=c\,d\=e\ f,path=C:\dir s\=t="say \"hi\", \\ \n",n=1e3  5' + "\r\n"
        r"  my\ table\,1 " + 's\\=t="two\nlines x=1",n=-.5 6'
    )
    assert write(serve(*GROWING), body, "precision=s").status == 204
    assert db.rows('SELECT "a b", path, "s=t", n FROM "my table,1" ORDER BY time') == [
        ("c,d=e f", r"C:\dir", r'say "hi", \ \n', 1000),
        (None, None, "two\nlines x=1", -0.5),
    ]


def test_a_name_is_one_identifier(serve, db):
    names = ["a.b", "CPU", "cpu", 'x";DROP', "pg_catalog.pg_class"]
    assert write(serve(*GROWING), "\n".join(f"{name} v=1" for name in names)).status == 204
    made = db.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    assert sorted(made) == sorted((name,) for name in names)


@pytest.mark.parametrize(
    ("precision", "seconds"),
    [
        ("", 7.2e-6),
        ("ns", 7.2e-6),
        ("u", 0.0072),
        ("us", 0.0072),
        ("ms", 7.2),
        ("s", 7200),
        ("m", 432000),
        ("h", 25920000),
    ],
)
def test_precisions(serve, db, precision, seconds):
    db.execute(CPU)
    reply = write(serve("--target", "cpu"), "cpu load=1 7200", f"precision={precision}")
    assert reply.status == 204
    assert db.value("SELECT extract(epoch FROM time)::float8 FROM cpu") == int(seconds * 1e6) / 1e6


def test_times(serve, db):
    db.execute(f"{CPU}; CREATE TABLE exact (time int8, v int)")
    gateway = serve("--allow-dynamic")
    assert write(gateway, "cpu load=1\ncpu load=2 -1\nexact v=1i 1700000000123456789").status == 204
    assert db.value("SELECT now() - time < '1 minute' FROM cpu WHERE load = 1")
    assert db.value("SELECT time = '1969-12-31 23:59:59.999999Z' FROM cpu WHERE load = 2")
    assert db.value("SELECT time FROM exact") == 1700000000123456789
    assert "precision" in error_of(write(gateway, "cpu load=1 1700000000123", "precision=s"))
    assert "precision" in error_of(write(gateway, "cpu load=1 1", "precision=days"))


BAD_LINES = [
    "cpu",
    "cpu,host=a",
    "cpu,host load=1",
    "cpu,host= load=1",
    "cpu,host=a,host=b load=1",
    "cpu,load=a load=1",
    "cpu load=",
    "cpu load=1,",
    "cpu load=NaN",
    "cpu load=1.2.3",
    "cpu load=9223372036854775808i",
    "cpu load=-1u",
    "cpu load=1 soon",
    "cpu load=1 1 2",
    "cpu time=1",
    "cpu xmin=1",
    "cpu =1",
    ",host=a load=1",
    f"cpu {'k' * 64}=1",
    'cpu,time=1 note="first\ncpu load=99\nlast"',
    'cpu note="never closed',
]


def test_a_bad_line_costs_only_itself(serve, db):
    gateway = serve(*GROWING)
    for bad in BAD_LINES:
        error = error_of(write(gateway, f"cpu load=1\n{bad}\ncpu load=2"))
        assert error.startswith("partial write: line 2: "), bad
        assert error.endswith("written=2 dropped=1"), bad
    assert db.value("SELECT sum(load) FROM cpu") == 3 * len(BAD_LINES)
    assert [name for name, _ in columns(db, "cpu")] == ["time", "load"]


def test_an_open_quote_does_not_reach_to_the_next_string(serve, db):
    assert "written=2 dropped=1" in error_of(write(serve(*GROWING), 'g s="open\ng v=2\ng s="ok"'))


def test_a_quote_in_a_fields_key_may_be_escaped(serve, db):
    assert write(serve(*GROWING), r"m size\"=1").status == 204
    assert [name for name, _ in columns(db, "m")] == ["time", 'size"']


def test_keys_that_are_alike_get_columns_of_their_own(serve, db):
    gateway = serve(*GROWING)
    for body in ("m a_b=1 1", "m aB=2 2", "m A_B=3 3"):
        assert write(gateway, body).status == 204
    assert db.rows('SELECT a_b, "aB", "A_B" FROM m ORDER BY time') == [
        (1, None, None),
        (None, 2, None),
        (None, None, 3),
    ]
    assert "cannot store" in error_of(write(gateway, 'm a_b="007"'))


def test_points_without_a_table_or_a_column_are_set_aside(serve, db):
    db.execute(f"CREATE SCHEMA m; SET search_path = m; {CPU}; RESET search_path; {MEM}")
    gateway = serve("--target", "m.cpu")
    body = 'cpu load=1\nmem used=1i\ncpu,zone=a load=2\ncpu load="high"\ncpu,host=b load=4'
    error = error_of(write(gateway, body, path="/api/v2/write"), 422)
    assert "line 2: " in error and "is not a target" in error
    assert 'line 3: m.cpu has no column "zone"' in error
    assert "line 4: invalid input" in error and error.endswith("written=2 dropped=3")
    assert db.rows("SELECT host, load FROM m.cpu ORDER BY 2") == [(None, 1), ("b", 4)]
    assert db.value("SELECT count(*) FROM mem") == 0
    kept = db.rows("SELECT * FROM matrixgate_internal.insert_error_log")
    assert all(any(line in row for row in kept) for line in body.splitlines()[1:4])


def test_new_fields_may_be_ignored(serve, db):
    db.execute(CPU)
    gateway = serve("--target", "cpu", "--new-fields", "ignore")
    assert write(gateway, "cpu,zone=a load=2,more=1").status == 204
    assert db.rows("SELECT load FROM cpu") == [(2,)]


def test_a_missing_value_takes_the_default(serve, db):
    db.execute("CREATE TABLE cpu (time timestamptz, host text DEFAULT 'none', load float8)")
    assert (
        write(serve("--target", "cpu"), "cpu load=1\ncpu,host=a load=2\ncpu load=3").status == 204
    )
    assert db.rows("SELECT host FROM cpu ORDER BY load") == [("none",), ("a",), ("none",)]


def test_several_tables_commit_as_one(serve, db):
    db.execute(f"""{CPU}; {MEM}; CREATE SEQUENCE ids MAXVALUE 2;
                   ALTER TABLE mem ADD id int DEFAULT nextval('ids'), ADD xid int8 DEFAULT txid_current();
                   ALTER TABLE cpu ADD xid int8 DEFAULT txid_current()""")
    gateway = serve("--allow-dynamic")
    assert write(gateway, "cpu load=1\nmem used=1i").status == 204
    assert db.value("SELECT cpu.xid = mem.xid FROM cpu, mem")
    assert "sequence" in error_of(write(gateway, "cpu load=2\nmem used=2i\nmem used=3i"), 500)
    assert db.value("SELECT count(*) FROM cpu") == db.value("SELECT count(*) FROM mem") == 1


def test_a_wait_for_a_lock_times_out_with_a_status_that_agents_retry(serve, db):
    db.execute(f"{CPU}; {MEM}")
    gateway = serve("--allow-dynamic", "--request-timeout", "300")
    with Held(db, "LOCK mem"):
        assert "will not be" in error_of(write(gateway, "cpu load=1\nmem used=1i"), 503)
    assert write(gateway, "cpu load=2\nmem used=2i").status == 204
    assert db.rows("SELECT load, used FROM cpu, mem") == [(2, 2)]


def test_columns_are_added_and_widened(serve, db):
    gateway = serve(*GROWING)
    for body in ("m v=1i", "m,host=a v=2i,ok=true", "m v=2.5"):
        assert write(gateway, body).status == 204
    assert db.rows("SELECT v::float8, host, ok FROM m ORDER BY v") == [
        (1, None, None),
        (2, "a", True),
        (2.5, None, None),
    ]


def test_a_reader_holds_up_only_the_request_that_needs_a_column(serve, db):
    gateway = serve(*GROWING)
    assert write(gateway, "m v=1").status == 204
    with Held(db, "TABLE m"):
        assert "is in use" in error_of(write(gateway, "m v=2,w=1"), 503)
        assert write(gateway, "m v=3").status == 204
    wait_until(lambda: write(gateway, "m v=2,w=1").status == 204, "the column")
    assert db.rows("SELECT v, w FROM m ORDER BY v") == [(1, None), (2, 1), (3, None)]


def test_a_dropped_table(serve, db):
    db.execute(f"{CPU}; {MEM}")
    growing, fixed = serve(*GROWING), serve("--allow-dynamic")
    body = "cpu load=1\nmem used=1i"
    assert write(growing, body).status == write(fixed, body).status == 204
    db.execute("DROP TABLE mem")
    assert "public.mem does not exist" in error_of(write(fixed, body))
    assert write(growing, body).status == 204
    assert (db.value("SELECT count(*) FROM cpu"), db.value("SELECT count(*) FROM mem")) == (4, 1)


def test_limits(serve, db):
    gateway = serve(*GROWING)

    def point(keys):
        return "wide " + ",".join(f"k{key}=1" for key in keys)

    assert "more than 999" in error_of(write(gateway, point(range(1000))))
    assert write(gateway, point(range(999))).status == 204
    assert "more than 1000 columns" in error_of(write(gateway, f"{point([999])}\nother v=1"))
    assert len(columns(db, "wide")) == 1000
    assert db.value("SELECT count(*) FROM other") == 1
    assert "too many lines are bad" in error_of(write(gateway, "x\n" * 50_001))


def test_an_upsert_key_makes_a_point_replace_its_twin(serve, db):
    gateway = serve(*GROWING, "--upsert-key", "time,host")
    for load in (1, 2):
        assert write(gateway, f"cpu,host=a load={load} 5\ncpu,host=b load=7 5").status == 204
    assert db.rows("SELECT host, load FROM cpu ORDER BY 1") == [("a", 2), ("b", 7)]
    assert "written=1 dropped=1" in error_of(write(gateway, "cpu,host=a load=3\nhostless v=1"))


def test_an_idempotency_key(serve, db):
    gateway = serve(*GROWING)
    for _ in range(2):
        assert write(gateway, "a v=1\nb v=1", headers={"Idempotency-Key": "k"}).status == 204
    assert db.value("SELECT count(*) FROM a, b") == 1


def test_authorization(serve, db, tmp_path):
    (tmp_path / "tokens").write_text("all\nsome cpu\n")
    gateway = serve(*GROWING, "--token-file", tmp_path / "tokens")

    def status(body, authorization="", query=""):
        return write(gateway, body, query, {"Authorization": authorization}).status

    def basic(text):
        return "Basic " + base64.b64encode(text).decode()

    for given in ("Token all", "token me:all", "Bearer all", basic(b"me:all"), basic(b":some")):
        assert status("cpu v=1", given) == 204
    assert status("cpu v=1", query="u=me&p=all") == 204
    for given in ("", "Token", "Token al", "Digest all", basic(b"all"), basic(b"all:"), "Basic !"):
        assert status("cpu v=1", given) == 401
    assert status("cpu v=1\nmem v=1", "Token some") == 403
    assert db.value("SELECT count(*) FROM cpu") == 6
    assert db.value("SELECT to_regclass('mem')") is None


def test_what_agents_ask_before_they_write(serve):
    gateway = serve(*GROWING)
    assert gateway.request("GET", "/ping").status == 204
    assert json.loads(gateway.request("GET", "/health").text)["status"] == "pass"
    assert gateway.post("q=CREATE+DATABASE+%22telegraf%22", path="/query").status == 200
    assert "only takes writes" in error_of(gateway.post("q=DROP+DATABASE+x", path="/query"))
    assert write(gateway, "").status == 204


def test_many_agents_with_changing_fields(serve, db):
    gateways = [serve(*GROWING), serve(*GROWING)]

    def agent(number):
        chance, sent = random.Random(number), []
        for _ in range(15):
            points = [
                (f"m{chance.randrange(4)}", f"f{chance.randrange(12)}", chance.randrange(10**9))
                for _ in range(chance.choice([3, 300, 3000]))
            ]
            body = "\n".join(f"{name},by={number} {key}={value}i" for name, key, value in points)
            packed = gzip.compress(body.encode())
            while (
                reply := write(gateways[number % 2], packed, headers={"Content-Encoding": "gzip"})
            ).status == 503:
                time.sleep(0.1)
            assert reply.status == 204, reply.text
            sent += points
        return sent

    with ThreadPoolExecutor(6) as agents:
        sent = [point for points in agents.map(agent, range(6)) for point in points]
    found = [
        (f"m{table}", key, value)
        for table in range(4)
        for key, value in db.rows(f"""
            SELECT key, value::int8 FROM m{table} m, jsonb_each_text(to_jsonb(m))
            WHERE key LIKE 'f%' AND value IS NOT NULL""")
    ]
    assert sorted(found) == sorted(sent)


@pytest.fixture
def as_in_the_recipe(launch):
    """The gateway's address, and Telegraf's configuration for it."""
    command, configuration = recipe("Take Telegraf's metrics")
    port = launch(*command.replace("--http-port 8086", "").split()).port
    return f"http://127.0.0.1:{port}", configuration.replace("8086", str(port))


def test_influxdb_client_needs_only_the_url(as_in_the_recipe, db):
    use_clients()
    from influxdb_client import InfluxDBClient, Point
    from influxdb_client.client.write_api import SYNCHRONOUS
    from influxdb_client.rest import ApiException

    when, text = datetime(2026, 1, 5, 10, 0, 7, 0, UTC), 'a "b", c=d \\ é'
    points = [
        Point("air").tag("room", "living room, 1").field("celsius", 20.5).time(when),
        Point("door").field("open", True).field("count", 3).field("note", text).time(when, "ms"),
    ]
    url, _ = as_in_the_recipe
    with InfluxDBClient(url, org="any", enable_gzip=True) as client:
        assert client.ping()
        writer = client.write_api(SYNCHRONOUS)
        writer.write("any", record=points)
        with pytest.raises(ApiException, match="partial write"):
            writer.write("any", record=Point("air").field("celsius", "warm"))
    assert db.rows("TABLE air") == [(when, "living room, 1", 20.5)]
    assert db.rows("SELECT time, open, count, note FROM door") == [(when, True, 3, text)]


@pytest.mark.skipif(
    "HEADRACE_TEST_TELEGRAF" not in os.environ, reason="HEADRACE_TEST_TELEGRAF names no program"
)
@pytest.mark.parametrize("output", ["influxdb", "influxdb_v2"])
def test_telegraf_needs_only_the_url(as_in_the_recipe, db, tmp_path, output):
    inputs = "".join(f"[[inputs.{name}]]\n" for name in ("mem", "disk", "system"))
    (tmp_path / "telegraf.conf").write_text(
        inputs + as_in_the_recipe[1].replace("influxdb", output)
    )
    command = [os.environ["HEADRACE_TEST_TELEGRAF"], "--once", "--config", "telegraf.conf"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert " E! " not in said and "W! [outputs" not in said, said
    assert db.value("SELECT total > 0 AND now() - time < '1 minute' FROM mem")
    assert db.value("SELECT max(n_cpus) > 0 AND max(uptime) > 0 FROM system")
