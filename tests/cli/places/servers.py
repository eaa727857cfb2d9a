"""A web server and a proxy that fail on request. Both listen on loopback."""

import hashlib
import http.client
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append((self.command, self.path, self.headers.get("Range")))
        fault = self.server.fault(self)
        status, headers, body = fault if isinstance(fault, tuple) else self.server.answer(self)
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.close_connection = fault == "cut"
            self.server.sent += len(body)
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_GET


class Server(ThreadingHTTPServer):
    """`fault` is given each request, and may return "cut", or a status, headers and a body."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.sent, self.fault = [], 0, lambda _: None
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        pass

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Web(Server):
    def __init__(self, *, has_ranges=True):
        super().__init__()
        self.files, self.has_ranges = {}, has_ranges

    def answer(self, request):
        body = self.files.get(request.path.partition("?")[0])
        if body is None:
            return 404, {}, b"<html>Not found</html>"
        headers = {"ETag": f'"{hashlib.md5(body).hexdigest()}"'}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
        if not wanted or not self.has_ranges:
            return 200, headers, body
        first, last = map(int, wanted.groups())
        headers["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
        return 206, headers, body[first : last + 1]


class Proxy(Server):
    def __init__(self, port):
        super().__init__()
        self.port = port

    def answer(self, request):
        upstream = http.client.HTTPConnection("127.0.0.1", self.port)
        upstream.request(request.command, request.path, headers=dict(request.headers))
        answer = upstream.getresponse()
        headers = {k: v for k, v in answer.getheaders() if k.lower() != "transfer-encoding"}
        body = answer.read()
        upstream.close()
        return answer.status, headers, body
