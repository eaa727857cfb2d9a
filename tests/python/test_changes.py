"""Changes in Python, and sinks of one's own that take a label."""

import sqlite3

import pytest

import headrace

KEYED = "CREATE TABLE t (id int PRIMARY KEY, name text, n int); INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2)"
CHANGES = [
    {"op": "UPDATE", "id": 1, "name": "new"},
    {"op": "d", "id": 2},
    {"op": "insert", "id": 3, "name": "c", "n": 3},
]


def apply(db, rows, step=lambda stream: stream, **options):
    graph = headrace.Graph()
    sink = headrace.Postgres("t", db.conninfo, changes=True)
    step(graph.read(rows).as_changes("op")).to(sink, **options)
    return graph.run()


def test_changes_are_applied_and_an_absent_value_is_kept(db):
    db.execute(KEYED)
    report = apply(db, [*CHANGES, {"op": "merge", "id": 4}], max_errors=1)
    assert [(reject.line, reject.column) for reject in report.rejects] == [(4, "op")]
    assert db.table() == [(1, "new", 1), (3, "c", 3)]


def test_an_operator_sees_the_operations_and_keeps_them(db):
    db.execute(KEYED)

    def without_deletes(batch):
        assert batch.is_absent(0, "n")
        return batch.filter(operation != "delete" for operation in batch.operations)

    apply(
        db, CHANGES, lambda stream: stream.then(without_deletes).filter(lambda row: row["id"] < 3)
    )
    assert db.table() == [(1, "new", 1), (2, "b", 2)]


def test_a_delete_cannot_become_a_row_by_accident(db):
    db.execute(KEYED)
    with pytest.raises(headrace.UsageError, match="given changes, and emitted plain rows"):
        apply(db, CHANGES, lambda stream: stream.then(lambda batch: list(batch)))
    assert db.table() == [(1, "a", 1), (2, "b", 2)]


@pytest.mark.parametrize("is_derived", [False, True])
def test_a_computed_field_stays_absent_where_it_was(db, is_derived):
    db.execute(KEYED)

    def doubled(stream):
        if is_derived:
            return stream.derive("n", "int64", lambda row: row["n"] and 2 * row["n"])
        return stream.then(
            lambda batch: batch.with_columns({"n": [n and 2 * n for n in batch["n"]]})
        )

    apply(db, CHANGES, doubled)
    assert db.table() == [(1, "new", 1), (3, "c", 6)]


def test_a_delete_with_a_null_key_is_a_bad_row(db):
    db.execute(KEYED)
    with pytest.raises(headrace.BadRowError, match="whole key"):
        apply(db, [{"op": "d", "id": 1}, {"op": "d", "id": None}])


def test_changes_refuse_what_would_alter_their_effect(db):
    db.execute(KEYED)
    graph = headrace.Graph()
    branches = graph.read(CHANGES).as_changes("op").route(2, lambda row: row["id"] % 2)
    graph.merge(*branches).to(headrace.Postgres("t", db.conninfo, changes=True))
    with pytest.raises(headrace.UsageError, match="lost their order"):
        graph.run()
    graph = headrace.Graph()
    merging = headrace.Postgres(
        "t", db.conninfo, changes=True, upsert_key="id", on_conflict="merge"
    )
    graph.read(CHANGES).as_changes("op").to(merging)
    with pytest.raises(headrace.UsageError, match="go with no other"):
        graph.run()


def test_two_sinks_that_write_the_same_rows_fail_and_do_not_hang(db):
    db.execute(KEYED)
    graph = headrace.Graph()
    stream = graph.read(CHANGES).as_changes("op")
    for _ in range(2):
        stream.to(headrace.Postgres("t", db.conninfo, changes=True))
    with pytest.raises(headrace.DestinationError, match="another sink of this run"):
        graph.start().wait(60)
    assert db.table() == [(1, "a", 1), (2, "b", 2)]


def test_a_sink_that_is_ahead_is_not_given_a_chunk_that_it_has_in_part(db):
    db.execute("CREATE TABLE a (id int); CREATE TABLE b (id int)")

    class Growing(headrace.Source):
        def __init__(self, count):
            self.count = count

        def read(self, context):
            first = context.resume["all"].offset if context.resume else 0
            rows = [(number,) for number in range(first, self.count)]
            yield headrace.Chunk(rows, headrace.Checkpoint("all", self.count))

    def run(count, *tables):
        graph = headrace.Graph()
        stream = graph.read(Growing(count))
        for table in tables:
            stream.to(headrace.Postgres(table, db.conninfo), label="feed")
        graph.run()

    run(2, "a")
    with pytest.raises(headrace.InputError, match="rows twice"):
        run(3, "a", "b")
    run(3, "a")
    run(3, "b")
    run(4, "a", "b")
    assert db.table("a") == db.table("b") == [(0,), (1,), (2,), (3,)]


class Sqlite(headrace.Sink, headrace.Slot):
    max_slots = 1

    def __init__(self, path, keeps_positions=True):
        self.keeps_positions = keeps_positions
        self.connection = sqlite3.connect(path, check_same_thread=False)
        self.connection.executescript(
            """CREATE TABLE IF NOT EXISTS t (id, name);
            CREATE TABLE IF NOT EXISTS reached (label, split, at, state, PRIMARY KEY (label, split))"""
        )
        self.commit, self.abort = self.connection.commit, self.connection.rollback

    def stored(self, label):
        self.label = label
        found = self.connection.execute(
            "SELECT split, at, state FROM reached WHERE label = ?", [label]
        )
        return [headrace.Checkpoint(*row) for row in found]

    def make_slot(self):
        return self

    def write(self, batch):
        self.connection.executemany("INSERT INTO t VALUES (?, ?)", batch.rows())

    def store(self, checkpoints):
        rows = [(self.label, each.split, each.offset, each.state) for each in checkpoints]
        self.connection.executemany(
            "REPLACE INTO reached VALUES (?, ?, ?, ?)", rows * self.keeps_positions
        )

    def ids(self):
        return [int(row[0]) for row in self.connection.execute("SELECT id FROM t")]


def test_a_sink_with_a_label_resumes_a_file_and_refuses_another(tmp_path):
    path, file = tmp_path / "rows.db", tmp_path / "rows.csv"
    file.write_text("id,name\n" + "".join(f"{n},x\n" for n in range(1000)))

    def load(fails_at=None):
        class Failing(Sqlite):
            def write(self, batch):
                if fails_at in batch["id"]:
                    raise OSError("the disk is full")
                super().write(batch)

        graph = headrace.Graph()
        graph.read(file).to(Failing(path), label="nightly", commit_every=100)
        return graph.run()

    with pytest.raises(OSError, match="full"):
        load(fails_at="650")
    assert load().rows_loaded == 400
    assert load().already_loaded
    assert Sqlite(path).ids() == list(range(1000))
    file.write_text("id,name\n1,y\n")
    with pytest.raises(headrace.InputError, match="has changed"):
        load()


def test_the_conformance_checks_tell_a_sound_sink_from_one_that_forgets(tmp_path):
    sound, forgetful = tmp_path / "sound.db", tmp_path / "forgetful.db"
    headrace.testing.check_sink(lambda: Sqlite(sound), lambda: Sqlite(sound).ids())
    with pytest.raises(AssertionError, match=r"under a label must resume.*twice"):
        headrace.testing.check_sink(
            lambda: Sqlite(forgetful, False), lambda: Sqlite(forgetful).ids()
        )


def test_the_keywords_are_those_of_the_library_s_table():
    own = {"columns", "schema", "reject_file", "reject_sink", "on_reject"}
    typed = set(headrace._options.LoadOptions.__annotations__) - own
    assert typed | {"target", "db", "no_trim"} == set(headrace._core.option_kinds())
