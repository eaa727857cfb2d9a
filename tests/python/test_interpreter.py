"""Ctrl-C, exit and fork, each in an interpreter of its own."""

import signal
import subprocess
import sys
import textwrap
from contextlib import ExitStack

import pytest

from support import NUMBERED_TABLE, Gate, loader_backends, wait_until

PRELUDE = """
import itertools, os, signal, sys, threading, time
import headrace
signal.signal(signal.SIGINT, signal.default_int_handler)
db = sys.argv[1]
def endless():
    return ((i, "body") for i in itertools.count())
"""


@pytest.fixture
def python(db):
    db.execute(NUMBERED_TABLE)
    with ExitStack() as processes:

        def start(code):
            command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), db.conninfo]
            process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            processes.enter_context(process)
            processes.callback(process.kill)
            return process

        yield start


INTERRUPTED = {
    "a list": "headrace.load([(i, '') for i in range(100_000)], 't', db, progress=True)",
    "an endless iterator": "headrace.load(endless(), 't', db)",
    "an iterator that sleeps": """
        def slow():
            yield from itertools.islice(endless(), 100_000)
            time.sleep(3600)
        headrace.load(slow(), 't', db)""",
    "a writer": """
        with headrace.Writer('t', db) as writer:
            for row in endless():
                writer.write(row)""",
    "a started run": """
        graph = headrace.Graph()
        graph.read(endless()).then(lambda batch: batch).to(headrace.Postgres('t', db))
        graph.start().wait()""",
}


@pytest.mark.parametrize("case", INTERRUPTED)
def test_ctrl_c_stops_a_load_that_the_server_holds_up(db, python, case):
    with Gate(db, 10) as gate:
        process = python(INTERRUPTED[case])
        gate.wait_for_load()
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=30)[1]
        assert process.returncode == -signal.SIGINT, errors
        assert errors.endswith("KeyboardInterrupt\nheadrace: nothing was committed.\n")
        wait_until(lambda: not loader_backends(db), "the connections to close")
    assert db.table() == []


LEFT_RUNNING = {
    "a run": """
        graph = headrace.Graph()
        graph.read(endless()).then(list).to(headrace.Postgres('t', db))
        run = graph.start()
        while not run.progress().rows_uncommitted: time.sleep(0.01)""",
    "a paused run": """
        graph = headrace.Graph()
        graph.read(endless()).to(headrace.Postgres('t', db)).pause()
        graph.start()""",
    "a writer": """
        writer = headrace.Writer('t', db, commit_every=9)
        writer.write((1, 'a'))
        while not writer.report().rows_uncommitted: time.sleep(0.01)""",
    "daemon threads that load again and again": """
        def again():
            while True:
                try: headrace.load(endless(), 't', db, trace_level=9)
                except headrace.Error: pass
        for _ in range(3): threading.Thread(target=again, daemon=True).start()
        time.sleep(0.3)""",
    "an operator that never returns": """
        headrace._run._PATIENCE_SECONDS = 0.1
        entered = threading.Event()
        def spin(batch):
            entered.set()
            while True: pass
        graph = headrace.Graph()
        graph.read([(1, 'a')]).then(spin).to(headrace.Postgres('t', db))
        graph.start()
        entered.wait()""",
}


@pytest.mark.parametrize("case", LEFT_RUNNING)
def test_exit_neither_hangs_nor_crashes_nor_commits(db, python, case):
    process = python(LEFT_RUNNING[case])
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0, errors
    assert "Traceback" not in errors
    assert db.table() == []


def test_a_forked_child_loads_and_leaves_its_parents_run_alone(db, python):
    process = python("""
        writer = headrace.Writer('t', db, commit_every=9)
        writer.write((1, 'parent'))
        while not writer.report().rows_uncommitted: time.sleep(0.01)
        if os.fork() == 0:
            try: writer.write((3, 'lost'))
            except headrace.UsageError: headrace.load([(2, 'child')], 't', db)
            sys.exit()
        assert os.wait()[1] == 0
        writer.close()""")
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0, errors
    assert db.table() == [(1, "parent"), (2, "child")]


def test_an_exit_handler_may_still_load(db, python):
    process = python("import atexit; atexit.register(headrace.load, [(1, 'a')], 't', db)")
    assert (process.communicate(timeout=60)[1], db.table()) == ("", [(1, "a")])


def test_an_exit_handler_may_close_a_writer(db, python):
    process = python("""
        import atexit
        atexit.register(lambda: writer.close())
        writer = headrace.Writer('t', db)
        writer.write((1, 'a'))""")
    assert (process.communicate(timeout=60)[1], db.table()) == ("", [(1, "a")])


def test_a_writer_keeps_every_row_that_it_took_before_ctrl_c(python):
    process = python("""
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for trial in range(60):
            graph, writer, taken = headrace.Graph(), headrace.Writer(), 0
            graph.read(writer).to(headrace.Discard())
            with graph.start() as run, writer:
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.01 + trial / 3000)
                    while True:
                        writer.write((taken, 'a') * 20)
                        taken += 1
                except KeyboardInterrupt:
                    pass
            assert run.wait().rows_loaded - taken in (0, 1)""")
    assert process.communicate(timeout=120)[1] == ""


def test_pyarrow_is_not_needed(db, python):
    process = python("""
        sys.modules['pyarrow'] = None
        import pandas, polars
        headrace.load(pandas.DataFrame({'id': [1], 'body': ['pandas']}), 't', db)
        headrace.load(polars.DataFrame({'id': [2], 'body': ['Polars']}), 't', db)""")
    assert process.communicate(timeout=60)[1] == ""
    assert db.table() == [(1, "pandas"), (2, "Polars")]
