"""The Python samples of the manual."""

import subprocess
import sys

from support import code_blocks


def run(code, db, folder):
    result = subprocess.run(
        [sys.executable, "-c", code], env=db.environment, cwd=folder, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_the_manuals_samples_run_in_order(db, tmp_path):
    [table] = code_blocks("docs/python.md", "sql")
    db.execute(table)
    run("\n".join(code_blocks("docs/python.md", "python")), db, tmp_path)
    ids = [1, 2, 3, 10, 11, 12, 20, 100, 101, 102]
    assert [row[0] for row in db.table("orders")] == ids
    assert db.table("stock") == [("jam", None), ("tea", 12)]
