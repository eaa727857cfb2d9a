"""A loopback proxy for PostgreSQL that drops a connection at its COMMIT. It needs plain text."""

import socket
import threading
from contextlib import suppress


class CommitCutter:
    def __init__(self, port):
        self.server_port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._lock = threading.Lock()
        self._plan = None
        self.cuts = 0
        self.refusing = False
        self.before_sending = lambda message: None
        self.options = {"host": "127.0.0.1", "port": self._listener.getsockname()[1]}
        self.options |= {"sslmode": "disable", "gssencmode": "disable"}

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def arm(self, *, delivered, skip=0, rows_only=True, then=lambda: None):
        """Cuts once, after letting `skip` commits by, and calls `then` just before it does."""
        with self._lock:
            self._plan, self._skip, self._rows_only = (delivered, then), skip, rows_only

    def disarm(self):
        with self._lock:
            self._plan = None

    def _take_plan(self, carried_rows):
        with self._lock:
            if not self._plan or (self._rows_only and not carried_rows):
                return None
            self._skip -= 1
            if self._skip >= 0:
                return None
            plan, self._plan = self._plan, None
            self.cuts += 1
            return plan

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.refusing:
                    client.close()
                else:
                    threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        address = ("127.0.0.1", self.server_port)
        with client, suppress(OSError), socket.create_connection(address) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            muted = threading.Event()
            answers = threading.Thread(target=_relay, args=[server, client, muted], daemon=True)
            answers.start()
            with suppress(OSError):
                self._forward(client, server, muted)
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
            server.shutdown(socket.SHUT_WR)
            answers.join()

    def _forward(self, client, server, muted):
        carried_rows = False
        with client.makefile("rb") as stream:
            head_size = 4  # The first message has no type.
            while len(head := stream.read(head_size)) == head_size:
                message = head + stream.read(int.from_bytes(head[-4:]) - 4)
                head_size = 5
                carried_rows |= message.startswith((b"d", b"B")) and len(message) > 1000
                carried_rows |= b"FROM pg_temp.headrace_pull" in message
                if message.startswith(b"Q") and message.endswith(b"COMMIT\0"):
                    if plan := self._take_plan(carried_rows):
                        delivered, then = plan
                        muted.set()
                        if delivered:
                            server.sendall(message)
                        then()
                        return
                    carried_rows = False
                self.before_sending(message)
                server.sendall(message)


def _relay(server, client, muted):
    with suppress(OSError):
        while data := server.recv(65536):
            if not muted.is_set():
                client.sendall(data)
    if not muted.is_set():
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)
