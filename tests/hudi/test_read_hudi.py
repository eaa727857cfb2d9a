"""The library's Hudi source, in a graph of one's own."""

import pytest

import headrace
from tables import FIELDS, rows


def read(table, **options):
    graph, sink = headrace.Graph(), headrace.MemorySink()
    graph.read(headrace.read_hudi(table.path, **options)).to(sink)
    graph.run()
    return sink


def write_history(table):
    """Returns the instant of the first of two commits."""
    with table.commit() as first:
        first.base("g", rows((1, 10, "a"), (2, 10, "b")))
        first.base("h", rows((3, 10, "c")))
    with table.commit() as second:
        second.log("g", rows((1, 11, "new"), (4, 11, "d")))
        second.delete("h", 3, ordering=11)
    return first.instant


def test_a_snapshot_has_the_merged_rows_as_of_a_commit(table):
    first = write_history(table)
    assert sorted(read(table).rows()) == [(1, 11, "new"), (2, 10, "b"), (4, 11, "d")]
    assert sorted(read(table, until=first, columns=["id"]).rows()) == [(1,), (2,), (3,)]


def test_the_changes_since_a_commit_bring_a_copy_up_to_date(db, table):
    first = write_history(table)
    batches = read(table, after=first).batches()
    assert [(b.operations, b["id"]) for b in batches] == [
        (["delete"], [3]),
        (["update"], [1]),
        (["insert"], [4]),
    ]

    headrace.load(headrace.read_hudi(table.path, until=first), "t", db.conninfo, create=True)
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    headrace.load(headrace.read_hudi(table.path, after=first), "t", db.conninfo, changes=True)
    assert db.table() == sorted(read(table).rows())


@pytest.mark.parametrize("key", ["id", "id, p"])
def test_a_row_that_changes_partition_over_two_commits_is_kept(db, new_table, key):
    table = new_table(properties={"table.partition.fields": "p"}, fields={**FIELDS, "p": "string"})
    db.execute(f"CREATE TABLE t (id bigint, ts bigint, body text, p text, PRIMARY KEY ({key}))")
    with table.commit() as first:
        first.base("a/g", [rows((1, 1, "x"))[0] | {"p": "a"}])
    headrace.load(headrace.read_hudi(table.path), "t", db.conninfo)
    with table.commit() as second:
        second.base("b/h", [rows((1, 2, "y"))[0] | {"p": "b"}])
    headrace.load(
        headrace.read_hudi(table.path, after=first.instant), "t", db.conninfo, changes=True
    )
    with table.commit() as third:
        third.delete("a/g", 1, ordering=3)
    headrace.load(
        headrace.read_hudi(table.path, after=second.instant), "t", db.conninfo, changes=True
    )
    assert db.table() == [(1, 2, "y", "b")]


def test_changes_that_cannot_be_told_are_refused(table):
    write_history(table)
    with pytest.raises(headrace.InputError, match="does not reach back"):
        read(table, after="19990101000000000")


def test_a_label_loads_one_commit_once(db, source):
    def load():
        return headrace.load(
            headrace.read_hudi(source.path), "t", db.conninfo, create=True, label="copy"
        )

    assert load().rows_loaded == 2
    assert load().already_loaded
    with source.commit() as commit:
        commit.log("g", rows((1, 11, "new")))
    with pytest.raises(headrace.InputError, match="has changed"):
        load()


@pytest.mark.parametrize("as_changes", [False, True])
def test_it_conforms(new_table, as_changes):
    table = new_table()
    first = write_history(table)
    headrace.testing.check_source(
        lambda: headrace.read_hudi(table.path, after=first if as_changes else None)
    )
