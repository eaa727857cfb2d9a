"""--dry-run shows what would load, and changes nothing."""

from support import NUMBERED_TABLE, loaded, numbered, refused, report


def test_it_shows_the_mapping_and_values_as_they_would_be_stored(db, load_text):
    db.execute("CREATE TABLE t (n serial, day date, price numeric(5,2))")
    text, flags = "Day,cost,spare\n03/04/2024,1.005,x\n,,y\n", ["--rename", "cost=price"]
    flags += ["--date-order", "dmy", "--dry-run"]
    found = report(load_text(text, *flags, "--json"))
    mapping = {(entry["field"], entry["column"]) for entry in found["mapping"]}
    assert mapping == {("Day", "day"), ("cost", "price"), ("spare", None), (None, "n")}
    assert found["rows"] == [["2024-04-03", "1.01"], [None, None]]
    words = loaded(load_text(text, *flags)).stdout
    for part in ("2024-04-03", "1.01", "(ignored)", "(default)", "Nothing was changed"):
        assert part in words


def test_it_touches_no_row_sequence_label_or_file(db, load_text, write):
    db.execute("CREATE TABLE t (n serial, id int, body text); INSERT INTO t VALUES (0, 0, 'old')")
    earlier = write("earlier rejects\n", "rejects.jsonl")
    flags = ["--label", "l", "--reject-file", earlier, "--max-errors", 1]
    flags += ["--init-sql", "TRUNCATE t; SELECT nextval('t_n_seq')"]
    flags += ["--finalize-sql", "DROP TABLE t"]
    assert len(report(load_text(numbered(), "--dry-run", "--json", *flags))["rows"]) == 10
    assert db.table() == [(0, 0, "old")]
    assert db.value("SELECT is_called FROM t_n_seq") is False
    assert db.value("SELECT to_regnamespace('headrace')") is None
    assert earlier.read_text() == "earlier rejects\n"


def test_with_create_it_shows_the_statement_and_makes_no_table(db, load_text):
    found = report(load_text("id,code\n1,007\n", "--dry-run", "--create", "--json"))
    assert found["rows"] == [["1", "007"]]
    assert not db.exists()
    db.execute(found["create_sql"])
    assert db.table() == []


def test_it_finds_the_bad_rows_among_the_first(db, load_text):
    db.execute("CREATE TABLE t (id int, body varchar(2))")
    text = "id,body\n1,a\nx,b\n3,long\n4\n"
    refused(load_text(text, "--dry-run"), "line 3", "line 4", "line 5")
    assert report(load_text(text, "--dry-run", "--max-errors", 3, "--json"), 3)["rows"] == [
        ["1", "a"]
    ]


def test_it_does_not_wait_for_the_end_of_a_pipe(db, start):
    db.execute(NUMBERED_TABLE)
    process = start("-", "--target", "t", "--dry-run", "--json")
    process.feed(numbered(50))
    assert len(report(process.result())["rows"]) == 10


def test_it_says_that_a_read_only_session_could_not_load(db, load_text):
    db.execute(NUMBERED_TABLE)
    conninfo = db.with_options(options="-c default_transaction_read_only=on")
    refused(load_text(numbered(3), "--dry-run", conninfo=conninfo), "session is read-only")
