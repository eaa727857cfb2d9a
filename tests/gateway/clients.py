"""A running gateway, and ways to talk to it that share no code with it."""

import http.client
import json
import re
import socket
import subprocess
import time
import uuid
from dataclasses import dataclass

import h2.connection
import h2.events

from support import wait_until

PAIRS = "CREATE TABLE t (id int, body text)"


@dataclass
class Reply:
    status: int
    text: str
    headers: http.client.HTTPMessage

    @property
    def json(self):
        assert self.headers["Content-Type"] == "application/json"
        return json.loads(self.text)

    @property
    def errors(self):
        """By line. mxgate's clients need exactly two lines for each."""
        assert self.status == 200, self.text
        lines = self.text.splitlines()
        numbers = [int(re.fullmatch(r"At line: (\d+)", line)[1]) for line in lines[::2]]
        return dict(zip(numbers, lines[1::2], strict=True))


def read_reply(response):
    return Reply(response.status, response.read().decode(), response.headers)


def reply_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return read_reply(response)


class Client:
    def __init__(self, port, grpc_port=0):
        self.port, self.grpc_port = port, grpc_port

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            body = body.encode() if isinstance(body, str) else body
            connection.request(method, path, body, headers or {})
            return read_reply(connection.getresponse())
        finally:
            connection.close()

    def post(self, body, headers=None, path="/"):
        return self.request("POST", path, body, headers)

    def post_named(self, body, headers=None, table="t"):
        return self.post(body, headers, f"/v1/tables/{table}")

    def send(self, body, fields=""):
        """Returns the connection once the request is on its way; `reply_on` reads the answer."""
        connection = self.connect()
        head = f"POST / HTTP/1.1\r\nHost: x\r\n{fields}Content-Length: {len(body.encode())}\r\n\r\n"
        connection.sendall((head + body).encode())
        return connection

    def call(self, method, fields=None, metadata=None, pings=0):
        """A gRPC call. Returns the reply's fields by number, or a status that is not OK."""
        message = encode(fields or {})
        peer = h2.connection.H2Connection()
        peer.initiate_connection()
        head = {":method": "POST", ":scheme": "http", ":path": f"/api.MXGate/{method}"}
        head |= {":authority": "x", "content-type": "application/grpc", "te": "trailers"}
        peer.send_headers(1, list((head | (metadata or {})).items()))
        unsent = b"\0" + len(message).to_bytes(4) + message
        answer, trailers = b"", {}
        with socket.create_connection(("127.0.0.1", self.grpc_port), timeout=30) as connection:
            while b"grpc-status" not in trailers:
                while (
                    size := min(len(unsent), peer.local_flow_control_window(1), 16384)
                    if unsent
                    else 0
                ):
                    peer.send_data(1, unsent[:size], end_stream=size == len(unsent))
                    unsent = unsent[size:]
                if (pings := pings - 1) >= 0:
                    peer.ping(bytes(8))
                connection.sendall(peer.data_to_send())
                received = connection.recv(65536)
                assert received, "the gRPC connection was closed"
                for event in peer.receive_data(received):
                    if isinstance(event, h2.events.DataReceived):
                        answer += event.data
                        peer.acknowledge_received_data(event.flow_controlled_length, 1)
                    trailers |= dict(getattr(event, "headers", []))
        assert len(answer) <= 4 << 20, "most clients refuse so long a reply"
        return int(trailers[b"grpc-status"]) or decode(answer[5:])


class Served(subprocess.Popen, Client):
    def __init__(self, command, folder, environment, awaited="http listening on"):
        self.output_file = folder / f"{uuid.uuid4().hex}.out"
        self.awaited = awaited
        with self.output_file.open("wb") as out:
            super().__init__(
                command, stdin=subprocess.PIPE, stdout=out, stderr=out, env=environment
            )

    @property
    def output(self):
        return self.output_file.read_text(errors="replace")

    def wait_for(self, phrase):
        wait_until(lambda: phrase in self.output or self.poll() is not None, phrase)
        assert phrase in self.output, self.output

    def wait_until_ready(self):
        self.wait_for(self.awaited)
        ports = dict(re.findall(r"(http|grpc) listening on [\d.]+:(\d+)", self.output))
        self.port, self.grpc_port = int(ports.get("http", 0)), int(ports["grpc"])

    def feed(self, text):
        self.stdin.write(text.encode())
        self.stdin.flush()


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(fields):
    values = {n: v.encode() if isinstance(v, str) else v for n, v in fields.items()}
    return b"".join(varint(n << 3 | 2) + varint(len(v)) + v for n, v in values.items())


def decode(message):
    """A protobuf message as lists of integers and bytes, by field number."""
    fields, rest = {}, iter(message)

    def number(byte):
        return byte if byte < 128 else byte & 127 | number(next(rest)) << 7

    for first in rest:
        tag = number(first)
        value = number(next(rest))
        fields.setdefault(tag >> 3, []).append(
            bytes(next(rest) for _ in range(value)) if tag & 7 else value
        )
    return fields


class Held:
    """Within a `with` block, a transaction that has run `sql` stays open. Its end commits it."""

    def __init__(self, db, sql="LOCK t"):
        self.db, self.sql = db, sql

    def __enter__(self):
        self.connection = self.db.connect(autocommit=False)
        self.connection.execute(self.sql)
        return self

    def __exit__(self, *_):
        self.connection.commit()
        self.connection.close()

    def wait_for_gateway(self):
        query = """SELECT count(*) FROM pg_stat_activity
                   WHERE datname = current_database() AND wait_event_type = 'Lock'"""
        wait_until(lambda: self.db.value(query), "the gateway to wait for the lock")


def pooled(gateway, db, *bodies):
    """Sends requests so that they share a transaction, and returns the replies."""
    with Held(db) as lock:
        connections = []
        for body in bodies:
            connections.append(gateway.send(body))
            time.sleep(0.02)  # Nothing tells that a request has been queued.
        lock.wait_for_gateway()
    return replies_on(connections)


def replies_on(connections):
    try:
        return [reply_on(connection) for connection in connections]
    finally:
        for connection in connections:
            connection.close()


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout
