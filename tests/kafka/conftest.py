import subprocess
import uuid
from contextlib import ExitStack

import pytest

from support import succeeds
from throwaway_kafka import ThrowawayKafka

pytest.register_assert_rewrite("topics")

from topics import Process, Source, Topic  # noqa: E402


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """Besides plain text, it speaks TLS to the user `loader` with the password `opensesame`."""
    folder = tmp_path_factory.mktemp("certificate")
    succeeds(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=broker"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"),
        cwd=folder,
    )
    store = folder / "store.pem"
    store.write_text((folder / "key.pem").read_text() + (folder / "cert.pem").read_text())
    login = "org.apache.kafka.common.security.plain.PlainLoginModule"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": store,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.secure.plain.sasl.jaas.config": f'{login} required user_loader="opensesame";',
    }
    with ThrowawayKafka(settings, listeners={"SECURE": "SASL_SSL"}) as running:
        running.certificate = folder / "cert.pem"
        yield running


@pytest.fixture
def new_topic(broker):
    return lambda *args, **config: Topic(broker.brokers, *args, **config)


@pytest.fixture
def topic(new_topic):
    return new_topic()


@pytest.fixture
def new_source(broker):
    return lambda *tables, **options: Source(broker.brokers, *tables, **options)


@pytest.fixture
def follow(spawn, db):
    """Starts `headrace-kafka run`, and leaves it running."""

    def run(*args, conninfo=db.conninfo):
        return spawn("headrace-kafka", "run", "--db", conninfo, *args)

    return run


@pytest.fixture
def kafka(headrace, db):
    """Runs `headrace-kafka` to its end."""

    def run(command, *args, stdin="", conninfo=db.conninfo):
        return subprocess.run(
            [headrace.with_name("headrace-kafka"), command, "--db", conninfo, *map(str, args)],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=90,
        )

    return run


@pytest.fixture
def consume(kafka):
    """Runs the consumer `c` until it has caught up."""

    def run(topic, *args, **options):
        source = ["--brokers", topic.brokers, "--topic", topic.name, "--name", "c"]
        return kafka("run", *source, "--until-idle", *args, **options)

    return run


@pytest.fixture
def sql(kafka):
    """Runs statements that must succeed, and returns what they print."""

    def run(script, *args, **options):
        result = kafka("sql", script, *args, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture
def spawn(headrace, tmp_path):
    with ExitStack() as processes:

        def run(program, *args, **options):
            log = tmp_path / f"{uuid.uuid4().hex}.log"
            process = Process([headrace.with_name(program), *args], log, **options)
            processes.enter_context(process)
            processes.callback(lambda: print(process.log))
            processes.callback(process.kill)
            return process

        yield run


@pytest.fixture
def worker(spawn, db):
    def run(*args, conninfo=db.conninfo):
        return spawn("headrace-kafka", "worker", "--db", conninfo, *args)

    return run


@pytest.fixture
def task(sql):
    """Creates and starts the consumer `c`."""

    def create(topic, settings="", **options):
        source = f"TRANSACTION TOPIC {topic.name} BROKERS '{topic.brokers}'"
        suffix = f"WITH {settings}" if settings else ""
        sql(f"CREATE KAFKA CONSUMER c {source} {suffix}; START KAFKA CONSUMER c", **options)

    return create
