"""An earlier release's record of a sync."""

import io
import tarfile

from hudi_writer import Table
from tables import FIELDS, bodies, changes, rows


def test_its_sync_goes_on_incrementally(release, db, sync, tmp_path):
    def write(path):
        table = Table(path, FIELDS)
        with table.commit() as commit:
            commit.base("g", rows((1, 10, "a"), (2, 10, "b")))
            commit.base("h", rows((3, 10, "c"), (2, 5, "older twin")))
        with table.commit() as commit:
            commit.log("g", rows((1, 11, "d")))
        return table

    def archive():
        with tarfile.open(fileobj=(saved := io.BytesIO()), mode="w:gz") as out:
            out.add(write(tmp_path / "recorded").path, ".")
        return saved.getvalue()

    # The writer learns the history, and the files are then replaced by those that were synced.
    table = write(tmp_path / "table")
    with tarfile.open(release.file("hudi.tar.gz", archive)) as files:
        files.extractall(table.path, filter="data")
    release.restore("hudi", lambda: sync(table), folder=table.path)
    assert changes(sync(table)) == (0, 0)
    with table.commit() as commit:
        commit.delete("g", 2)
        commit.log("h", rows((4, 10, "e")))
    assert changes(sync(table)) == (2, 0)
    assert bodies(db) == {1: "d", 2: "older twin", 3: "c", 4: "e"}
    assert db.value("SELECT count(*) FROM headrace.hudi_show_sync_state()") == 1
