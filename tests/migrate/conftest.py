import subprocess
import uuid
from contextlib import ExitStack

import pytest

from migrating import LOGICAL, Migration


@pytest.fixture
def source(own_server):
    """A database of a server that can be followed."""
    server = own_server(LOGICAL)
    database = server.db
    database.server = server
    return database


@pytest.fixture
def migration(headrace, tmp_path):
    """Makes the commands for a source and a target."""
    with ExitStack() as processes:

        def start(command):
            log = tmp_path / f"{uuid.uuid4().hex}.log"
            with log.open("w") as out:
                process = subprocess.Popen(command, stdout=out, stderr=out)
            processes.enter_context(process)
            processes.callback(process.kill)
            process.output = log.read_text
            return process

        yield lambda source, target: Migration(headrace, start, source, target)


@pytest.fixture
def move(migration, source, db):
    return migration(source, db)
