"""Seeded faults in labelled loads. HEADRACE_FAULT_ROUNDS sets how many rounds."""

import json
import os
import random
import signal
from collections import Counter

from commit_cutter import CommitCutter
from support import MANY, assert_numbered, loader_backends, numbered, terminate, wait_until

ROUNDS = int(os.environ.get("HEADRACE_FAULT_ROUNDS", "8"))
KINDS = [
    "kill -9",
    "terminate backends",
    "fast restart",
    "immediate restart",
    "cut before COMMIT",
    "cut after COMMIT",
    "kill -9 during COMMIT",
    "crash during COMMIT",
]
# The sequence shows uncommitted progress, and the pauses leave time to act on it.
SCHEMA = """
    DROP TABLE IF EXISTS t, steps;
    CREATE SEQUENCE IF NOT EXISTS progress;
    CREATE TABLE steps (name text);
    CREATE TABLE t (id int, body text, CHECK (
        CASE WHEN id % 200 = 0 THEN nextval('progress')::text || pg_sleep(0.003) <> '' END))"""
BAD = range(777, MANY, 3000)


class Round:
    def __init__(self, number, server, cutter, start, write):
        self.rng = rng = random.Random(number)
        self.server, self.db, self.cutter, self.start = server, server.db, cutter, start
        self.succeeded = False
        self.bad = rng.choice([[], BAD])
        self.rejects = write("", "rejects.jsonl")
        self.db.execute(SCHEMA)
        text = numbered(replace=dict.fromkeys(self.bad, "x,y"))
        self.args = [write(text), "--target", "t", "--label", f"round {number}", "--json"]
        self.args += ["--init-sql", "INSERT INTO steps VALUES ('init')"]
        self.args += ["--finalize-sql", "INSERT INTO steps VALUES ('finalize')"]
        if self.bad:
            self.args += ["--max-errors", len(self.bad), "--reject-file", self.rejects]
        if rng.random() < 0.25:
            self.db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
            self.args += rng.choice([[], ["--upsert-key", "id"]])

    def launch(self):
        flags = ["--parallel", self.rng.randint(1, 4), "--retry-count", self.rng.choice([0, 3])]
        flags += self.rng.choice([[], ["--commit-every", 1000], ["--commit-every", 4000]])
        return self.start(*self.args, *flags, conninfo=self.db.with_options(**self.cutter.options))

    def end_of(self, process):
        result = process.result()
        assert result.returncode in (0, 1, 3, -signal.SIGKILL), result.stderr
        self.succeeded = result.returncode in (0, 3)
        if self.succeeded:
            self.check()
        return result

    def run_with_fault(self, kind):
        """Returns whether the fault hit a load that was under way."""
        return self.fault_at_commit(kind) if "COMMIT" in kind else self.fault_among_rows(kind)

    def fault_at_commit(self, kind):
        actions = {
            "kill -9 during COMMIT": lambda: process.kill(),
            "crash during COMMIT": lambda: self.server.restart("immediate"),
        }
        cuts, acted = self.cutter.cuts, []
        process = self.launch()
        rows_only = self.rng.random() < 0.7
        self.cutter.arm(
            delivered=kind != "cut before COMMIT",
            skip=self.rng.randrange(2 if rows_only else 5),
            rows_only=rows_only,
            then=lambda: acted.append(actions.get(kind, lambda: None)()),
        )
        self.end_of(process)
        self.cutter.disarm()
        wait_until(lambda: len(acted) == self.cutter.cuts - cuts, "the fault to finish")
        return bool(acted)

    def fault_among_rows(self, kind):
        with self.db.connect() as watcher:
            goal = watcher.execute("SELECT nextval('progress')").fetchone()[0]
            goal += self.rng.randint(1, 70)
            process = self.launch()
            reached = f"SELECT FROM progress WHERE last_value >= {goal}"
            wait_until(
                lambda: process.poll() is not None or watcher.execute(reached).rowcount, "progress"
            )
        if kind == "kill -9":
            process.kill()
        elif kind == "terminate backends":
            pids = loader_backends(self.db)
            terminate(self.db, self.rng.choice([pids, pids[::2], pids[-1:]]))
        else:
            self.server.restart(kind.split()[0])
        result = self.end_of(process)
        return not self.succeeded or json.loads(result.stdout)["retries"] > 0

    def check(self):
        assert_numbered(self.db, without=self.bad)
        assert self.db.table("steps") == [("finalize",), ("init",)]
        lines = [json.loads(line)["line"] for line in self.rejects.read_text().splitlines()]
        assert sorted(lines) == [i + 1 for i in self.bad]


def test_after_any_fault_a_rerun_makes_the_table_exact(own_server, start, write, capsys):
    server = own_server({"fsync": "on", "synchronous_commit": "on"})
    tried, landed = Counter(), Counter()
    with CommitCutter(server.port) as cutter:
        for number in range(ROUNDS):
            this = Round(number, server, cutter, start, write)
            kinds = [KINDS[number % len(KINDS)], *this.rng.sample(KINDS, 2)]
            print(f"round {number}: {kinds}")
            for kind in kinds:
                tried[kind] += 1
                landed[kind] += this.run_with_fault(kind)
                if this.succeeded:
                    break
            result = this.end_of(this.launch())
            assert this.succeeded, result.stderr
    with capsys.disabled():
        counts = ", ".join(f"{kind} {landed[kind]}/{tried[kind]}" for kind in KINDS)
        print(f"\n{ROUNDS} rounds; faults that landed mid-load, of those tried: {counts}")
    assert landed.total() >= ROUNDS // 2
