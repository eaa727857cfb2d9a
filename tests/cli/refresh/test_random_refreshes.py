"""Tables with random dependants are replaced and synced under readers, writers and kill -9."""

import random
import threading
import time

import psycopg
import pytest

from refreshing import DEPENDANTS, ITEMS, PRIMARY_KEY, as_csv, fill, items, schema_of, stored_items
from support import OWN_LOCKS, in_background, loaded, loader_backends, wait_until

LEVELS = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]
DIGEST = "SELECT count(*), sum(id), sum(price) FROM t WHERE id > 0"


def digest(rows):
    return len(rows), sum(int(row[0]) for row in rows), sum(float(row[3]) for row in rows)


def read(db, rng, stop):
    seen = set()
    with db.connect() as reader:
        while not stop.is_set():
            reader.execute(f"BEGIN ISOLATION LEVEL {rng.choice(LEVELS)} READ ONLY; SELECT 1")
            time.sleep(rng.choice([0, 0.01, 0.1]))
            count, ids, prices = reader.execute(DIGEST).fetchone()
            seen.add((count, ids, float(prices or 0)))
            reader.execute("COMMIT")
    return seen


def write_rows(db, stop):
    """Gives the ids that were committed, in order. They are below the input's."""
    written = []
    with db.connect() as writer:
        while not stop.wait(0.01):
            number = -len(written) - 1
            try:
                writer.execute(
                    "INSERT INTO t (id, code, price) VALUES (%s, %s, 1)", [number, f"late {number}"]
                )
            except psycopg.errors.DeadlockDetected:
                continue
            written.append(number)
    return written


@pytest.mark.parametrize("seed", range(10))
def test_schema_and_rows_are_whole_at_every_moment(db, role, start, write, seed):
    rng = random.Random(seed)
    names = [
        name for name, (_, swaps) in DEPENDANTS.items() if rng.random() < (0.5 if swaps else 0.05)
    ]
    db.execute(f"{ITEMS}; {PRIMARY_KEY}")
    rows = items(range(1, 3000))
    fill(db, rows)
    for name in names:
        db.execute(DEPENDANTS[name][0].format(role=role))
    schema, took = schema_of(db), 0.3
    for night in range(5):
        new = sorted(
            {
                *items([5]),
                *items(rng.sample(range(6, 1500), 1400)),
                *items(rng.sample(range(1500, 4000), 1500), night),
            },
            key=lambda row: int(row[0]),
        )
        is_killed = night in (1, 2, 3)
        stop = threading.Event()
        readers = [in_background(read, db, random.Random(rng.random()), stop) for _ in range(2)]
        began = time.monotonic()
        running = start(
            write(as_csv(new)),
            "--target",
            "t",
            rng.choice(["--replace", "--replace", "--sync"]),
            "--parallel",
            3,
        )
        # Rows that are written before the load has its lock are rightly replaced.
        holds = f"SELECT count(*) FROM {OWN_LOCKS} AND relation = to_regclass('t') AND mode IN ('ShareRowExclusiveLock', 'ExclusiveLock') AND granted"
        wait_until(lambda: db.value(holds) or running.poll() is not None, "the lock")  # noqa: B023
        writer = in_background(write_rows, db, stop)
        if is_killed:
            time.sleep(rng.uniform(0, took))
            running.kill()
            running.wait()
        else:
            loaded(running.result())
            took = time.monotonic() - began
        wait_until(lambda: not loader_backends(db), "its sessions to end")
        stop.set()
        written = writer.result(30)
        assert set().union(*(reader.result(30) for reader in readers)) <= {
            digest(rows),
            digest(new),
        }, names
        assert [
            number for (number,) in db.rows("SELECT id FROM t WHERE id < 0 ORDER BY 1 DESC")
        ] == written
        db.execute("DELETE FROM t WHERE id < 0")
        found = stored_items(db)
        assert found == new or (is_killed and found == rows), names
        assert is_killed or schema_of(db) == schema, names
        rows = found
