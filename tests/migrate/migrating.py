"""The commands of a migration, and a comparison of its two databases that shares no code with them."""

import json
import re
import subprocess
from pathlib import Path

from support import wait_until

LOGICAL = {"wal_level": "logical"}
AWKWARD = Path(__file__).with_name("awkward.sql").read_text()
TABLES = """SELECT format('%s%I.%I', CASE relkind WHEN 'r' THEN 'ONLY ' END, nspname, relname)
            FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'm', 'S') AND relispopulated AND nspname !~ '^(pg_|information_schema|headrace_migration)'"""


def contents(db):
    with db.connect() as connection:
        found = {}
        for (name,) in connection.execute(TABLES).fetchall():
            row = "t::text" if name.startswith("ONLY") else "to_jsonb(t) - 'log_cnt'"
            query = f"SELECT ({row})::text FROM (SELECT * FROM {name}) t"
            found[name] = sorted(text for (text,) in connection.execute(query))
        found["large objects"] = connection.execute("""
            SELECT oid, md5(lo_get(oid)), lomacl IS NULL, obj_description(oid, 'pg_largeobject')
            FROM pg_largeobject_metadata ORDER BY 1""").fetchall()
        return found


def definitions(db):
    dump = subprocess.check_output(["pg_dump", "--schema-only", db.conninfo], text=True)
    return re.sub(r"(?m)^(.(un)?restrict|-- Dumped) .*", "", dump)


class Migration:
    def __init__(self, program, start, source, target):
        self.program, self._start, self.source, self.target = program, start, source, target

    def command(self, name, *flags):
        addresses = ["--from", self.source.conninfo, "--db", self.target.conninfo]
        return [self.program, name, *addresses, *flags]

    def run(self, name, *flags, status=0):
        result = subprocess.run(
            self.command(name, *flags), capture_output=True, text=True, timeout=120
        )
        assert result.returncode == status, result.stdout + result.stderr
        return json.loads(result.stdout) if "--json" in flags else result.stdout + result.stderr

    def start(self, *flags):
        return self._start(self.command("migrate", *flags))

    def follow(self, *flags):
        """Returns once the first copy is complete."""
        process = self.start("--follow", *flags)
        wait_until(
            lambda: "following" in process.output() or process.poll() is not None, "the copy"
        )
        assert process.poll() is None, process.output()
        return process

    def leftovers(self):
        return self.source.rows("""SELECT slot_name FROM pg_replication_slots
                                   UNION SELECT pubname FROM pg_publication WHERE pubname ~ '^headrace'""")

    def assert_equal(self):
        assert contents(self.target) == contents(self.source)
        assert "No difference" in self.run("verify")
        assert self.leftovers() == []
        assert not self.target.exists("headrace_migration.plan")
