"""--time-format, --timezone, --date-order and --decimal-comma."""

import pytest

from support import loaded, refused


@pytest.fixture
def load_value(db, load_text):
    def run(type_name, text, *flags):
        db.execute(f"CREATE TABLE t (id int, v {type_name})")
        return load_text(f'id,v\n1,"{text}"\n', *flags)

    return run


@pytest.mark.parametrize(
    ("type_name", "text", "flags", "stored"),
    [
        ("timestamptz", "1700000000", "--time-format unix-second", "2023-11-14 22:13:20+00"),
        ("timestamptz", "-0.25", "--time-format unix-second", "1969-12-31 23:59:59.75+00"),
        ("timestamptz", "1700000000123", "--time-format unix-ms", "2023-11-14 22:13:20.123+00"),
        ("timestamp", "-1", "--time-format unix-us", "1969-12-31 23:59:59.999999"),
        ("timestamp", "1000001000", "--time-format unix-nano", "1970-01-01 00:00:01.000001"),
        ("timestamp(0)", "1600", "--time-format unix-ms", "1970-01-01 00:00:02"),
        ("bigint", "1700000000", "--time-format unix-ms", "1700000000"),
        (
            "timestamptz",
            "0",
            "--time-format unix-ms --timezone Asia/Tokyo",
            "1970-01-01 00:00:00+00",
        ),
        ("timestamptz", "2024-07-01 12:00", "--timezone Europe/Berlin", "2024-07-01 10:00:00+00"),
        ("timestamptz", "2024-07-01 12:00Z", "--timezone Asia/Tokyo", "2024-07-01 12:00:00+00"),
        ("timestamptz", "July 1 2024 12:00", "--timezone Asia/Tokyo", "2024-07-01 03:00:00+00"),
        ("timestamp", "2024-07-01 12:00", "--timezone Asia/Tokyo", "2024-07-01 12:00:00"),
        ("date", "03/04/2024", "--date-order dmy", "2024-04-03"),
        ("date", "03/04/2024", "--date-order mdy", "2024-03-04"),
        ("date", "24/03/04", "--date-order ymd", "2024-03-04"),
        ("date", "2024-03-04", "--date-order dmy", "2024-03-04"),
        ("timestamp", "3.4.2024 05:06", "--date-order dmy", "2024-04-03 05:06:00"),
        ("date[]", "{03/04/2024}", "--date-order dmy", "{2024-04-03}"),
        ("date", "4 March 2024", "", "2024-03-04"),
        ("numeric", "-1.234.567,50", "--decimal-comma", "-1234567.50"),
        ("numeric", "1 234,5", "--decimal-comma", "1234.5"),
        ("float8", "1,5E3", "--decimal-comma", "1500"),
        ("int", "1.234", "--decimal-comma", "1234"),
        ("text", "1.234,5", "--decimal-comma", "1.234,5"),
    ],
)
def test_the_flags_say_how_a_value_is_read(db, load_value, type_name, text, flags, stored):
    loaded(load_value(type_name, text, *flags.split()))
    assert db.texts() == [("1", stored)]


@pytest.mark.parametrize(
    ("type_name", "text", "flags", "remedy"),
    [
        ("date", "03/04/2024", "", "--date-order"),
        ("date", "03-04-24", "", "--date-order"),
        ("date", "12/25/2024", "--date-order dmy", "--column-format v=mdy"),
        ("timestamptz", " 3.4.2024 10:00", "", "--date-order"),
        ("date[]", "{2024-01-01,03/04/2024}", "", "--date-order"),
        ("daterange", "[03/04/2024,05/06/2024)", "", "--date-order"),
        ("timestamptz", "1700000000", "", "--time-format"),
        ("timestamptz", "1700000000000", "--time-format unix-second", "--time-format"),
        ("timestamptz", "soon", "--time-format unix-ms", "--column-format"),
        ("numeric", "1,234.5", "--decimal-comma", "1,234.5"),
        ("int", "1,5", "--decimal-comma", "1,5"),
    ],
)
def test_a_doubtful_value_is_refused_with_its_remedy(
    db, load_value, type_name, text, flags, remedy
):
    refused(load_value(type_name, text, *flags.split()), "line 2", '"v"', remedy)
    assert db.table() == []


def test_an_unknown_zone_is_refused(db, load_value):
    result = load_value("timestamptz", "2024-01-01", "--timezone", "Mars/Olympus")
    assert result.returncode in (1, 2)
    assert "Mars/Olympus" in result.stderr
    assert db.table() == []


def test_an_offset_as_the_zone_is_never_read_backwards(db, load_value):
    # PostgreSQL reads this spelling as POSIX does: west of Greenwich.
    result = load_value("timestamptz", "2024-01-01 12:00", "--timezone", "+05:30")
    assert db.texts() == ([("1", "2024-01-01 06:30:00+00")] if result.returncode == 0 else [])


def test_without_the_flag_the_zone_is_the_sessions(db, load_text):
    db.execute("CREATE TABLE t (v timestamptz)")
    conninfo = db.with_options(options="-c TimeZone=Asia/Tokyo")
    loaded(load_text("v\n2024-01-01 09:00:00\n", conninfo=conninfo))
    assert db.texts() == [("2024-01-01 00:00:00+00",)]
