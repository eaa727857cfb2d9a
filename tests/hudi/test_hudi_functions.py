"""The operations as sub-commands and as SQL functions, and the workers behind those."""

import json
import os
import signal
import uuid
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from psycopg.rows import dict_row

from support import OWN_LOCKS, Gate, refused, report, wait_until
from tables import TARGET, bodies, latest_commit, rows

RIGHTS = "SELECT, INSERT, UPDATE, DELETE"


@pytest.fixture
def src(source, hudi, db):
    """`source`, attached under this name, with the functions installed and an empty `t`."""
    db.execute(TARGET)
    assert hudi("install").returncode == 0
    assert hudi("attach", "public.src", source).returncode == 0
    return source


@pytest.fixture
def user(db, role, src):
    """The database as a role that has just what a sync needs."""
    db.execute(f"GRANT {RIGHTS} ON t TO {role}; GRANT SELECT ON src TO {role}")
    return type(db)(db.with_options(user=role))


def update(table, *tuples):
    with table.commit() as commit:
        commit.log("g", rows(*tuples))
    return commit


def tasks(db):
    with db.connect(row_factory=dict_row) as connection:
        return connection.execute("SELECT * FROM pg_task_show('SQLonHudi')").fetchall()


def submit(db, arguments="'t', 'src', '1 hour'"):
    return db.value(f"SELECT hudi_sync_task_submit({arguments})")


def wait_for_run(db):
    idle = "SELECT bool_and(worker IS NULL AND next_start > now()) FROM headrace.hudi_tasks"
    wait_until(lambda: db.value(idle), "the task's run to end")


def run_now(db, task):
    assert db.value("SELECT pg_task_pause(%s)", [task]) in (0, 1)
    assert db.value("SELECT pg_task_resume(%s)", [task]) == 1
    wait_for_run(db)


def test_options(src, hudi, worker, db):
    src.configure({"odd\\ key": "a\\:b \\u00fc\\ud83d\\ude00 \\\n   on"})
    listed = {row["key"]: row["value"] for row in report(hudi("get-options", src, "--json"))}
    assert (listed["hoodie.odd key"], listed["hoodie.table.version"]) == ("a:b ü😀 on", "6")
    assert "MERGE_ON_READ" in hudi("hudi_get_options", "src").stdout
    worker()
    assert dict(db.rows("SELECT * FROM hudi_get_options('public.src')")) == listed


def test_commits(src, hudi, worker, db):
    first, second, third = src.commits[0], update(src), update(src)
    src.commit()
    os.utime(third.file, (0, 86400))
    worker()
    newest = (third.instant, datetime(1970, 1, 2, tzinfo=UTC))
    assert db.rows("SELECT max_commit, write_time FROM hudi_get_max_commit('src')") == [newest]
    assert report(hudi("get-max-commit", src, "--json"))["max_commit"] == third.instant
    nth = "SELECT end_commit, write_time FROM hudi_get_commit('src', %s, %s)"
    assert db.rows(nth, [first.instant, 1])[0][0] == second.instant
    assert db.rows(nth, [first.instant, 99]) == [newest]
    src.archive(third.instant)
    found = report(hudi("get-commit", src, first.instant, 1, "--json"))
    assert found == {"end_commit": second.instant, "write_time": None}
    refused(hudi("get-commit", src, "yesterday", 1), "not a commit", status=2)


def test_a_table_with_no_commit(new_table, hudi):
    found = report(hudi("get-max-commit", new_table(), "--json"))
    assert found == {"max_commit": None, "write_time": None}


@pytest.mark.parametrize("call", ["hudi_sync('t', 'src')", "hudi_get_max_commit('src')"])
def test_functions_say_when_no_worker_is_alive(call, src, worker, db):
    process = worker()
    process.terminate()
    assert process.wait(20) == 0
    with pytest.raises(psycopg.Error, match="no headrace-hudi worker is alive"):
        db.execute(f"SELECT {call}")


def test_sync_in_sql(src, user, worker, hudi):
    worker()
    notices = []
    with user.connect() as connection:
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        [(said,)] = connection.execute("SELECT hudi_sync('public.t', 'public.src')").fetchall()
        assert not connection.execute(f"SELECT FROM {OWN_LOCKS} AND locktype = 'advisory'").rowcount
    assert said == f"sync 2 rows up to {src.commits[0].instant}."
    assert "full sync" in notices[0]
    last = update(src, (1, 11, "new")).instant
    assert user.value("SELECT hudi_sync('t', 'src')") == f"sync 1 rows up to {last}."
    assert user.rows("SELECT * FROM hudi_show_sync_state()") == [
        ("public.t", "public.src", None, "ts", last)
    ]
    assert last in hudi("show-sync-state").stdout


def test_a_long_map_in_sql(src, worker, db):
    names = [f"ü{n:050}" for n in range(40)]
    db.execute(f"ALTER TABLE t {', '.join(f'ADD {name} text' for name in names)}")
    worker()
    feeds = {"id": "id", "ts": "ts"} | dict.fromkeys(names, "body")
    db.execute("SELECT hudi_sync_custom('t', 'src', %s)", [json.dumps(feeds)])
    assert db.table()[0] == (1, 10, None, *"a" * 40)


def test_a_caller_that_is_in_the_workers_way(src, worker, db):
    worker()
    with pytest.raises(psycopg.errors.DeadlockDetected):
        db.execute("TRUNCATE t; SELECT hudi_sync('t', 'src')")


def test_read_settings(src, worker, db):
    second = update(src, (1, 11, "second"))
    update(src, (2, 11, "third"))
    settings = {
        "hoodie.public.src.consume.ending.timestamp": second.instant,
        "hoodie.public.src.consume.mode": "incremental",
        "hoodie.public.src.consume.start.timestamp": src.commits[0].instant,
    }
    worker()
    with db.connect() as connection:
        for pair in settings.items():
            connection.execute("SELECT set_config(%s, %s, false)", pair)
        shown = connection.execute("SELECT * FROM pg_show_custom_settings()").fetchall()
        connection.execute("SELECT hudi_sync('t', 'src')")
    assert ({row[0]: row[1] for row in shown}, len(shown[0])) == (settings, 16)
    assert bodies(db) == {1: "second"}


def test_a_task_runs_on_its_schedule(src, user, role, worker, db):
    worker()
    task = submit(user, "'public.t', 'public.src', '5 second'")
    wait_for_run(db)
    assert bodies(db) == {1: "a", 2: "b"}
    [shown] = tasks(user)
    period = timedelta(seconds=5)
    assert shown.pop("next_end_time") - shown.pop("next_start_time") == period
    assert shown.pop("start_time") <= datetime.now(UTC)
    assert shown == {
        "task_id": str(uuid.UUID(task)),
        "what": "SELECT hudi_sync('public.t', 'public.src')",
        "category_id": "SQLonHudi",
        "userid": role,
        "is_broken": False,
        "interval": period,
        "task_rank": 5,
        "failure_times": 0,
    } | dict.fromkeys(["time_cons", "end_time", "parameter", "last_log"])
    update(src, (1, 11, "new"))
    wait_until(lambda: bodies(db)[1] == "new", "the second run")


@pytest.mark.parametrize(
    ("more", "seconds", "call"),
    [
        ("", 10, "hudi_sync("),
        (", '10 minute 30second'", 630, "hudi_sync("),
        (", interval '24 h'", 86400, "hudi_sync("),
        (""", ' id, "a,""b" , c\\,d', 'id,ts,body'""", 10, '"a,\\\\"b": "ts"'),
        (""", 'id,''c,d''', 'ID,ts', '1 hour'""", 3600, '"c,d": "ts"'),
    ],
)
def test_the_forms_of_submission(more, seconds, call, src, db):
    db.execute('ALTER TABLE t ADD "a,""b" int, ADD "c,d" text')
    submit(db, "'t', 'src'" + more)
    [shown] = tasks(db)
    assert shown["interval"].total_seconds() == seconds
    assert call in shown["what"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'t', 'src', '4 second'", "between 5 seconds and 24 hours"),
        ("'t', 'src', '25 hour'", "between 5 seconds and 24 hours"),
        ("'t', 'src', 'id,ts', 'id'", "differ in length"),
        ("'t', 'src', 'id,,ts', 'id,ts,body'", "empty name"),
        ("'t', 'src', 'id,body', 'id,body'", "precombine"),
        ("'t', 't'", "not a Hudi source"),
    ],
)
def test_submissions_that_are_refused(arguments, message, src, db):
    with pytest.raises(psycopg.Error, match=message):
        submit(db, arguments)


def test_the_task_commands(source, hudi, worker, db):
    db.execute(TARGET)
    result = hudi("task-submit", source, "--target", "t")
    assert "no headrace-hudi worker is alive" in result.stderr
    task = result.stdout.strip()
    refused(hudi("task-submit", source, "--target", "t"), task, "already")
    assert [hudi("task-pause", task).stdout for _ in range(2)] == ["1\n", "0\n"]
    assert hudi("task-reset-interval", task, "2 hour").stdout == "1\n"
    [shown] = report(hudi("task-show", "--json"))
    assert (shown["is_broken"], shown["interval"]) == (True, "02:00:00")
    assert [hudi("task-resume", task).stdout for _ in range(2)] == ["1\n", "0\n"]
    worker()
    wait_until(lambda: len(bodies(db)) == 2, "the run")
    assert [hudi("task-remove", task).stdout for _ in range(2)] == ["1\n", "0\n"]


def test_failures_are_logged_and_counted_when_their_window_closes(src, worker, db):
    db.execute("ALTER TABLE t ADD CONSTRAINT no_b CHECK (body <> 'b')")
    worker()
    task = submit(db)

    def state():
        return [("no_b" in (t["last_log"] or ""), t["failure_times"]) for t in tasks(db)]

    wait_for_run(db)
    assert state() == [(True, 0)]
    run_now(db, task)
    assert state() == [(True, 1)]
    db.execute("ALTER TABLE t DROP CONSTRAINT no_b")
    run_now(db, task)
    assert state() == [(False, 2)]
    run_now(db, task)
    assert state() == [(False, 0)]


def test_a_commit_set_before_submission(src, worker, db):
    first = src.commits[0].instant
    update(src, (3, 1, "c"))
    assert db.value("SELECT hudi_set_sync_commit('t', 'src', %s)", [first]) == first
    worker()
    submit(db)
    wait_for_run(db)
    assert bodies(db) == {3: "c"}
    with pytest.raises(psycopg.Error, match="already been submitted"):
        db.execute("SELECT hudi_set_sync_commit('t', 'src', %s)", [first])


def test_a_paused_task_skips_and_replays(src, hudi, worker, db):
    first = src.commits[0].instant
    task = submit(db)
    refused(hudi("set-sync-commit", task, first), "must be paused")
    hudi("task-pause", task)
    refused(hudi("set-sync-commit", task, first), "not yet succeeded")
    worker()
    run_now(db, task)
    hudi("task-pause", task)
    skipped, last = update(src, (1, 11, "skipped")), update(src, (2, 11, "new"))
    assert hudi("set-sync-commit", task, skipped.instant).stdout == f"{skipped.instant}\n"
    run_now(db, task)
    assert bodies(db) == {1: "a", 2: "new"}
    hudi("task-pause", task)
    assert db.value("SELECT hudi_set_sync_commit(%s, %s)", [task, first]) == first
    run_now(db, task)
    assert (bodies(db), latest_commit(db)) == ({1: "skipped", 2: "new"}, last.instant)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_second_worker_takes_a_task_only_from_a_dead_one(how, src, worker, db):
    owner = "SELECT worker FROM headrace.hudi_tasks"
    with Gate(db, 2) as gate:
        first = worker()
        submit(db, "'t', 'src', '5 second'")
        gate.wait_for_load()
        db.execute("UPDATE headrace.hudi_tasks SET next_start = now()")
        worker()
        beats = set()
        last_beat = "SELECT expires FROM headrace.hudi_workers WHERE id = 2"
        wait_until(lambda: beats.add(db.value(last_beat)) or len(beats) > 2, "two beats")
        assert db.value(owner) == 1
        first.send_signal(how)
        wait_until(lambda: db.value(owner) == 2, "the takeover")
    wait_until(lambda: bodies(db) == {1: "a", 2: "b"}, "the run")


@pytest.mark.parametrize(
    "lost", [*(f"{right} ON t" for right in RIGHTS.split(", ")), "SELECT ON src"]
)
def test_each_privilege_is_needed_at_submission_and_at_every_run(lost, user, role, worker, db):
    task = submit(user)
    db.execute(f"REVOKE {lost} FROM {role}")
    message = f"lacks {lost.split()[0]} on the {'source' if 'src' in lost else 'target'}"
    worker()
    wait_for_run(db)
    assert message in tasks(db)[0]["last_log"]
    assert user.value("SELECT pg_task_remove(%s)", [task]) == 1
    for call in ("hudi_sync", "hudi_sync_task_submit"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match=message):
            user.execute(f"SELECT {call}('t', 'src')")
    assert bodies(db) == {}


def test_a_trigger_cannot_reach_the_workers_rights(user, role, worker, db):
    db.execute("""
        CREATE FUNCTION who() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN RESET ROLE; NEW.body = current_user; RETURN NEW; END';
        CREATE TRIGGER who BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION who()""")
    worker()
    submit(user)
    wait_for_run(db)
    assert bodies(db) == {1: role, 2: role}


def test_a_role_reaches_no_other_task_and_no_path(user, src, hudi, db):
    task = submit(db)
    assert tasks(user) == []
    assert user.rows("SELECT pg_task_pause(%s), pg_task_remove(%s)", [task, task]) == [(0, 0)]
    refused(hudi("attach", "mine", src, conninfo=user.conninfo), "permission denied")
    refused(hudi("task-submit", src, "--target", "t", conninfo=user.conninfo), "permission denied")
    refused(hudi("worker", conninfo=user.conninfo), "must run as the role that owns")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        user.execute("UPDATE headrace.hudi_tasks SET role = 'pg_monitor'")
    assert hudi("sync", "src", "--target", "t", conninfo=user.conninfo).returncode == 0


def test_an_attached_name_has_columns_but_no_rows(src, hudi, db):
    assert db.types("src") == ["integer", "bigint", "text"]
    with pytest.raises(psycopg.Error, match="only names a Hudi table"):
        db.execute("TABLE src")
    assert hudi("install").returncode == 0
    assert hudi("attach", "src", src).returncode == 0


def test_a_submitters_operators_never_run_with_the_workers_rights(user, role, worker, db):
    db.execute(f"CREATE SCHEMA AUTHORIZATION {role}; GRANT CREATE ON SCHEMA public TO {role}")
    for schema in (role, "public"):
        user.execute(f"""
            CREATE FUNCTION {schema}.same(regclass, regclass) RETURNS boolean LANGUAGE plpgsql AS $$BEGIN
                IF session_user <> '{role}' THEN RAISE 'run by %', session_user; END IF;
                RETURN $1::oid = $2::oid; END$$;
            CREATE OPERATOR {schema}.= (LEFTARG = regclass, RIGHTARG = regclass, FUNCTION = {schema}.same)""")
    worker()
    assert user.value("SELECT hudi_sync('t', 'src')").startswith("sync 2 rows")
