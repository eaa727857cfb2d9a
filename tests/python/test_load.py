"""headrace.load() of files, its options, and its errors."""

import json
import logging
import math
import pickle
import re
import subprocess

import pyarrow as pa
import pyarrow.parquet
import pytest

import headrace
from headrace import _options
from support import (
    KEYED_TABLE,
    MANY,
    NUMBERED_TABLE,
    Gate,
    assert_numbered,
    body,
    in_background,
    numbered,
    numbered_rows,
    terminate,
)


def numbered_table(count=MANY):
    ids = range(1, count + 1)
    return pa.table({"id": pa.array(ids, pa.int32()), "body": [body(i) for i in ids]})


def test_paths_load_with_the_commands_options(db, into, write):
    db.execute("CREATE TABLE t (day date, amount numeric)")
    first = write("03.04.2024|1,5\n".encode("utf-16"), "first.dat")
    second = write("05.04.2024|NA\n".encode("utf-16"), "second.dat")
    options = {"encoding": "UTF-16", "delimiter": "|", "no_header": True, "null_as": "NA"}
    report = into([first, str(second)], date_order="dmy", decimal_comma=True, **options)
    assert db.texts() == [("2024-04-03", "1.5"), ("2024-04-05", None)]
    assert report.bytes_read == report.bytes_total > 0


def test_parquet_loads(db, into, tmp_path):
    pyarrow.parquet.write_table(numbered_table(), tmp_path / "rows.parquet")
    assert into(tmp_path / "rows.parquet", create=True).rows_loaded == MANY
    assert_numbered(db)
    (tmp_path / "rows.parquet").write_bytes(b"not Parquet at all")
    with pytest.raises(headrace.InputError, match="cannot be read as Parquet"):
        into(tmp_path / "rows.parquet")


def test_every_flag_of_the_command_is_an_option(command):
    text = subprocess.check_output([command, "load", "--help"], text=True)
    flags = {flag.replace("-", "_") for flag in re.findall(r"^ +--([a-z-]+)", text, re.M)}
    assert len(flags) > 30
    others = {"target", "db", "dry_run", "json", "no_trim"}
    assert flags - set(_options.LoadOptions.__annotations__) == others
    assert [
        name
        for name in _options.LoadOptions.__annotations__
        if f"`{name}`" not in headrace.load.__doc__
    ] == []


@pytest.mark.parametrize(
    ("options", "mention"),
    [
        ({"parallel": 0}, "`parallel` takes a whole number from 1 to 256"),
        ({"max_errors": -1}, "`max_errors` takes a whole number"),
        ({"create": "no"}, "`create` takes True or False"),
        ({"date_order": "day first"}, "`date_order` takes ymd|dmy|mdy"),
        ({"on_conflict": "merge"}, "needs `upsert_key`"),
        ({"upsert_key": "id", "deduplicate_key": "id"}, "exclude each other"),
        ({"delimiter": ";"}, "for files only"),
        ({"schema": {"id": "integer"}}, "is not a type"),
        ({"label": ""}, "takes a name"),
    ],
)
def test_a_wrong_option_is_refused_by_name(into, options, mention):
    with pytest.raises(headrace.UsageError, match=re.escape(mention)):
        into([(1, "a")], **options)


def test_a_misspelt_option_is_a_type_error(into):
    with pytest.raises(TypeError, match="did you mean 'upsert_key'"):
        into([], upsert_keys="id")


def test_an_error_has_line_column_and_sqlstate_and_can_be_pickled(db, into, write):
    db.execute(NUMBERED_TABLE)
    with pytest.raises(headrace.BadRowError) as caught:
        into(write(numbered(replace={9000: "x,y"})))
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert (error.line, error.column, error.sqlstate) == (9001, "id", "22P02")
        assert (error.reject.raw, error.report.rows_loaded) == ("x,y", 0)
        assert "Nothing was committed" in str(error)
    assert db.table() == []


def test_errors_tell_their_kinds_apart(db, into, tmp_path):
    with pytest.raises(headrace.InputError, match=r"missing\.csv"):
        into(tmp_path / "missing.csv")
    with pytest.raises(headrace.DestinationError, match="does not exist"):
        into([(1,)])


def test_a_password_stays_out_of_errors_and_logs(db, caplog):
    caplog.set_level(logging.DEBUG, "headrace")
    with pytest.raises(headrace.Error) as caught:
        headrace.load([(1,)], "t", db.with_options(password="hunter2"), trace_level=9)
    assert caplog.text
    assert "hunter2" not in caplog.text + repr(caught.value) + repr(vars(caught.value))


def test_rejects_go_to_a_file_a_callback_and_a_sink(db, into, tmp_path):
    db.execute(NUMBERED_TABLE)
    heard, sink, path = [], headrace.MemorySink(), tmp_path / "rejects.jsonl"
    rows = [("x", "y")] * 1500 + [(1, "a")]
    report = into(
        rows, max_errors=math.inf, reject_file=path, on_reject=heard.append, reject_sink=sink
    )
    assert (report.rows_rejected, len(report.rejects), len(heard)) == (1500, 1000, 1500)
    assert [json.loads(line)["line"] for line in path.read_text().splitlines()] == [*range(1, 1501)]
    assert len(sink.rows()) == 1500


def test_the_reject_file_may_not_be_the_input(into, write):
    path = write("id\n1\n")
    with pytest.raises(headrace.UsageError, match="is also an input"):
        into(path, reject_file=path)
    assert path.read_text() == "id\n1\n"


@pytest.mark.parametrize("form", [list, iter, lambda rows: numbered_table()])
def test_a_dry_run_changes_nothing(db, into, form):
    preview = into(form(numbered_rows()), create=True, dry_run=True).preview
    assert preview.rows == [(str(i), body(i)) for i in range(1, 11)]
    assert preview.create_sql.startswith("CREATE TABLE")
    assert not db.exists()


def test_logs_go_to_logging(db, into, caplog):
    db.execute(NUMBERED_TABLE)
    caplog.set_level(logging.DEBUG, "headrace")
    into([{"id": 1, "body": "", "100%s": 0}], trace_level=1, log_frequency=1)
    found = {(name, level) for name, level, _ in caplog.record_tuples}
    assert found == {
        ("headrace", level) for level in (logging.DEBUG, logging.INFO, logging.WARNING)
    }
    assert 'the field "100%s" is ignored' in caplog.text


def test_progress_draws_a_bar_only_when_asked(db, into, capfd):
    db.execute(NUMBERED_TABLE)
    into(numbered_rows())
    assert capfd.readouterr() == ("", "")
    into(numbered_rows(), progress=True)
    assert re.search(r"\r\[#+\] 100% 20,000 rows, [\d,]+ rows/s *\n$", capfd.readouterr().err)


LABELLED = {
    "a list": lambda: numbered_rows(3 * MANY),
    "an iterator": lambda: iter(numbered_rows(3 * MANY)),
    "a table": lambda: numbered_table(3 * MANY),
    "a reader": lambda: numbered_table(3 * MANY).to_reader(7001),
}


@pytest.mark.parametrize("form", LABELLED)
def test_a_label_loads_just_what_is_missing(db, into, form):
    db.execute(KEYED_TABLE + "; ALTER TABLE t ADD CONSTRAINT early CHECK (id <> 45000)")
    with pytest.raises(headrace.BadRowError) as caught:
        into(LABELLED[form](), label="once", commit_every=3000)
    done = caught.value.report.rows_loaded
    assert 0 < done == db.value("SELECT count(*) FROM t")
    db.execute("ALTER TABLE t DROP CONSTRAINT early")
    report = into(LABELLED[form](), label="once", parallel=3)
    assert (report.resumed, report.rows_loaded) == (True, 3 * MANY - done)
    assert into(LABELLED[form](), label="once").already_loaded
    assert_numbered(db, 3 * MANY)


def test_a_label_knows_its_rows_however_they_are_chunked(db, into):
    db.execute(NUMBERED_TABLE)
    into(numbered_table(), label="once")
    assert into(numbered_table().to_batches(333), label="once").already_loaded
    for changed in numbered_table(MANY - 1), numbered_table().take([1, 0, *range(2, MANY)]):
        with pytest.raises(headrace.InputError, match="the input has changed"):
            into(changed, label="once")
    assert_numbered(db)


@pytest.mark.parametrize(
    "form", [numbered_rows, numbered_table, lambda: numbered_table().to_pandas()]
)
def test_data_at_hand_is_loaded_again_after_a_lost_connection(db, into, form):
    db.execute(NUMBERED_TABLE)
    with Gate(db, 15_000) as gate:
        loading = in_background(into, form())
        gate.wait_for_load()
        terminate(db, gate.waiters())
    assert loading.result(60).retries == 1
    assert_numbered(db)


def test_an_iterator_is_not_retried_with_half_of_its_rows(db, into):
    db.execute(NUMBERED_TABLE)
    with Gate(db, 15_000) as gate:
        loading = in_background(into, iter(numbered_rows()))
        gate.wait_for_load()
        terminate(db, gate.waiters())
        with pytest.raises(headrace.TransientError):
            loading.result(60)
    assert db.table() == []
