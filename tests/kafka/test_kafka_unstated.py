"""What a message leaves unsaid is settled by evidence or by a setting, and never guessed."""

import pytest

from support import loaded, refused
from topics import debezium

NOON = 1_709_294_400
TRUST = "--types-from-target"
# The column, the connector, the value, the setting that is asked for, the flags, and the result.
VALUES = [
    ("time(3)", "postgresql", 45_296_789, "time_units", [TRUST], "12:34:56.789"),
    ("time(3)", "postgresql", 45_296_789_000, None, [], "12:34:56.789"),
    ("time(3)", "mysql", 1_000_000, None, [], "00:00:01"),
    ("timestamp", "mysql", NOON * 1000, "types_from_target", [TRUST], "2024-03-01 12:00:00"),
    ("timestamp", "mysql", NOON * 10**6, None, [], "2024-03-01 12:00:00"),
    ("timestamp", "sqlserver", NOON * 10**9, None, [], "2024-03-01 12:00:00"),
    ("timestamp", "", NOON, "time_units", ["--time-units", "v=s"], "2024-03-01 12:00:00"),
    ("numeric(9,4)", "mysql", "B88=", "scales", ["--scales", "t:v=2"], "19.9900"),
    ("numeric(9,2)", "mysql", "B88=", "scales", [TRUST], "19.99"),
    ("numeric(9,2)", "mysql", "19.99", None, [], "19.99"),
    ("numeric(9,2)", "mysql", "1234", "decimal_mode", ["--decimal-mode", "string"], "1234.00"),
    ("numeric(9,2)", "mysql", "1234", "decimal_mode", ["--decimal-mode", "base64", TRUST], "-26588.24"),
    ("bytea", "mysql", "00ff", "binary_mode", ["--binary-mode", "hex"], "\\x00ff"),
]  # fmt: skip


@pytest.mark.parametrize(("column", "connector", "value", "setting", "flags", "wanted"), VALUES)
def test_a_value_without_an_envelope(
    db, topic, consume, column, connector, value, setting, flags, wanted
):
    db.execute(f"CREATE TABLE t (v {column})")
    event = debezium("c", {"v": value})
    event["source"]["connector"] = connector
    topic.send(event)
    if setting:
        refused(consume(topic, "--format", "debezium"), "column v", setting)
    loaded(consume(topic, "--format", "debezium", *flags))
    assert db.texts() == [(wanted,)]


def test_canal_gives_enums_and_sets_their_labels(db, topic, consume):
    db.execute("CREATE TABLE t (e text, s text, a text[], n int, l text)")
    enum, members = "enum('s','it''s, m')", "SET('a','b','c')"
    topic.send(
        {
            "table": "t",
            "type": "INSERT",
            "mysqlType": {"e": enum, "s": members, "a": members, "n": enum, "l": enum},
            "data": [{"e": "2", "s": "5", "a": "6", "n": "2", "l": "it's, m"}],
        }
    )
    loaded(consume(topic, "--format", "canal"))
    assert db.table() == [("it's, m", "a,c", ["b", "c"], 2, "it's, m")]


def test_maxwell_writes_utc_whatever_the_sessions_zone(db, topic, consume):
    name = db.value("SELECT current_database()")
    db.execute(f"CREATE TABLE t (v timestamptz); ALTER DATABASE {name} SET timezone = 'Asia/Tokyo'")
    topic.send({"table": "t", "type": "insert", "data": {"v": "2024-03-01 12:00:00"}})
    loaded(consume(topic, "--format", "maxwell"))
    assert db.value("SELECT extract(epoch FROM v) FROM t") == NOON
