"""A SeaweedFS server on loopback, which speaks S3 and checks signatures."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.fs

KEY, SECRET = "throwaway", "not-a-real-secret"


@dataclass(frozen=True)
class Store:
    port: int
    files: Any
    """pyarrow's file system for it."""

    def environment(self, port: int | None = None) -> dict[str, str]:
        """What leads a client here, or to a proxy on that port, and nowhere else."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def put(self, path: str, content: bytes) -> None:
        with self.files.open_output_stream(path, compression=None) as file:
            file.write(content)


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


@contextmanager
def throwaway_s3(bucket: str) -> Iterator[Store]:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    with tempfile.TemporaryDirectory() as name, Path(name, "log").open("w") as log:
        identity = {
            "name": KEY,
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin"],
        }
        Path(name, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *("weed", "server", "-s3", f"-dir={name}", f"-s3.config={name}/s3.json"),
            *(
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                "-master.telemetry=false",
                "-master.peers=none",
            ),
            *("-s3.port.iceberg=0", "-volume.max=100", "-master.volumeSizeLimitMB=1024"),
            *(f"-{option}={port}" for option, port in ports.items()),
        ]
        with subprocess.Popen(command, stdout=log, stderr=log, cwd=name) as server:
            try:
                files = pyarrow.fs.S3FileSystem(
                    access_key=KEY,
                    secret_key=SECRET,
                    region="us-east-1",
                    endpoint_override=f"http://127.0.0.1:{ports['s3.port']}",
                    allow_bucket_creation=True,
                )
                store = Store(ports["s3.port"], files)
                deadline = time.monotonic() + 120
                while True:
                    try:
                        files.create_dir(bucket)
                        store.put(f"{bucket}/.ready", b"ready" * 1000)
                        break
                    except OSError:
                        if server.poll() is not None or time.monotonic() > deadline:
                            raise RuntimeError(Path(name, "log").read_text()[-3000:]) from None
                        time.sleep(0.2)
                yield store
            finally:
                server.kill()
