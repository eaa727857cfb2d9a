"""What each release stored, kept in tests/releases/VERSION. No file there may change afterwards.

To add a release, make its folder and run the tests with HEADRACE_RECORD=VERSION. That writes the
files that are missing.
"""

import os
import re
import socket

import pytest

from support import ROOT, succeeds

FOLDERS = sorted(path for path in (ROOT / "tests/releases").iterdir() if path.name[0].isdigit())
# These hold 1 to some N, which one statement says more briefly than a dump.
COUNTING = "counted"


class Release:
    def __init__(self, folder, db):
        self.folder, self.db = folder, db

    def file(self, name, make):
        """`make` gives its bytes, if it is being recorded."""
        path = self.folder / name
        if not path.exists() and os.environ.get("HEADRACE_RECORD") == self.folder.name:
            path.write_bytes(make())
        return path

    def restore(self, name, store, **varying):
        """Fills the database as `store` did under that release. `varying` differ from run to run."""
        varying = {f"@{key}@": str(value) for key, value in varying.items()}

        def record():
            store()
            text = self._dump()
            for mark, value in varying.items():
                text = text.replace(value, mark)
            self.db.execute("""DROP SCHEMA IF EXISTS headrace, headrace_migration, matrixgate_internal,
                                   public CASCADE;
                               CREATE SCHEMA public""")
            return re.sub(rf"'{re.escape(socket.gethostname())}\b", "'host", text).encode()

        text = self.file(f"{name}.sql", record).read_text()
        for mark, value in varying.items():
            text = text.replace(mark, value)
        self.db.execute(text)

    def _dump(self):
        flags = "--no-owner", "--rows-per-insert=100", f"--exclude-table-data={COUNTING}*"
        text = succeeds("pg_dump", *flags, self.db.conninfo)
        # The oldest server knows neither the setting nor psql's commands.
        text = re.sub(r"^(--.*|\\.*|SET transaction_timeout.*|)\n", "", text, flags=re.M)
        # Nor has this function as many columns there.
        text = re.sub(r" pg_stat_get_activity\(datid, [^)]*\)", "", text)
        tables = f"SELECT relname FROM pg_stat_user_tables WHERE relname ^@ '{COUNTING}' ORDER BY 1"
        for (table,) in self.db.rows(tables):
            count = self.db.value(f"SELECT count(*) FROM {table}")
            assert self.db.rows(f"SELECT id FROM {table} ORDER BY 1") == counted(count)
            text += f"INSERT INTO public.{table} (id) SELECT generate_series(1, {count});\n"
        return text


def since(version):
    """Runs a test only for the releases that had what it is about."""
    folders = FOLDERS[[folder.name for folder in FOLDERS].index(version) :]
    return pytest.mark.parametrize(
        "release", folders, ids=lambda folder: folder.name, indirect=True
    )


def counted(count):
    return [(number,) for number in range(1, count + 1)]
