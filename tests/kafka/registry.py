"""As much of a schema registry's REST API as producers and consumers use."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Registry(ThreadingHTTPServer):
    """`login` is the Authorization that it wants. With a `status`, it answers nothing else."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas = []
        self.subjects = {}
        self.login = None
        self.status = None
        self.asked = 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def require_password(self, user_info):
        self.login = "Basic " + base64.b64encode(user_info.encode()).decode()

    def entry(self, subject, version):
        number = self.subjects[subject][version - 1]
        return self.schemas[number - 1] | {"id": number, "subject": subject, "version": version}

    def register(self, subject, schema):
        if schema not in self.schemas:
            self.schemas.append(schema)
        number, versions = self.schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
        if number not in versions:
            versions.append(number)
        return self.entry(subject, versions.index(number) + 1)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body):
        text = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    @property
    def steps(self):
        return [unquote(step) for step in self.path.split("?")[0].split("/")[1:]]

    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(200, self.server.register(self.steps[1], schema))

    def do_GET(self):
        registry = self.server
        registry.asked += 1
        if registry.status:
            return self.reply(registry.status, {})
        if registry.login and self.headers["Authorization"] != registry.login:
            return self.reply(401, {"error_code": 401})
        match self.steps:
            case ["schemas", "ids", number] if 0 < int(number) <= len(registry.schemas):
                self.reply(200, registry.schemas[int(number) - 1])
            case ["schemas", "ids", _]:
                self.reply(404, {"error_code": 40403})
            case ["subjects", subject, "versions", version]:
                self.reply(200, registry.entry(subject, int(version)))
            case _:
                self.reply(404, {"error_code": 404})
