"""A loopback proxy that makes a server seem far away."""

import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

BLOCK_BYTES = 256 << 10
WINDOW_BYTES = 4 << 20  # What one direction holds at most, as Linux's send buffer would.


def _carry(source: socket.socket, sink: socket.socket, delay: float) -> None:
    under_way: queue.Queue[tuple[float, bytes]] = queue.Queue()
    room = threading.Condition()
    held = 0

    def deliver() -> None:
        nonlocal held
        while True:
            due, block = under_way.get()
            time.sleep(max(0, due - time.monotonic()))
            with suppress(OSError):
                if not block:
                    sink.shutdown(socket.SHUT_WR)
                sink.sendall(block)
            if not block:
                return
            with room:
                held -= len(block)
                room.notify()

    deliverer = threading.Thread(target=deliver, daemon=True)
    deliverer.start()
    with suppress(OSError):
        while block := source.recv(BLOCK_BYTES):
            under_way.put((time.monotonic() + delay, block))
            with room:
                held += len(block)
                while held >= WINDOW_BYTES:
                    room.wait()
    under_way.put((time.monotonic() + delay, b""))
    deliverer.join()


def _serve(client: socket.socket, port: int, round_trip: float) -> None:
    time.sleep(round_trip)  # TCP's handshake
    with client, socket.create_connection(("127.0.0.1", port)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=_carry, args=(server, client, round_trip / 2), daemon=True)
        back.start()
        _carry(client, server, round_trip / 2)
        back.join()


@contextmanager
def delayed(port: int, round_trip: float) -> Iterator[int]:
    """Gives a port that leads to `port`, with so many seconds added to each round trip."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def accept() -> None:
            with suppress(OSError):
                while True:
                    arguments = (listener.accept()[0], port, round_trip)
                    threading.Thread(target=_serve, args=arguments, daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
