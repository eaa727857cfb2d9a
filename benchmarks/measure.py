"""Times client processes."""

import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Usage:
    """CPU and memory are summed over the processes."""

    seconds: float
    cpu_seconds: float
    peak_rss_bytes: int
    stdout: str


def installed(*what: str) -> Path:
    """The folder that scripts/env names for those arguments."""
    script = Path(__file__).resolve().parent.parent / "scripts/env"
    return Path(subprocess.check_output([script, *what], text=True).strip())


@contextmanager
def time_itself() -> Iterator[None]:
    """For a client whose start is no part of its load: prints the figures that replace Usage's."""

    def cpu() -> float:
        return time.process_time() + os.times().children_user + os.times().children_system

    began, cpu_began = time.perf_counter(), cpu()
    yield
    seconds, cpu_seconds = time.perf_counter() - began, cpu() - cpu_began
    print(json.dumps({"seconds": seconds, "cpu_seconds": cpu_seconds}))


def measure(commands: Sequence[Sequence[str]], status: int = 0) -> Usage:
    """Runs the commands side by side. Each must exit with `status`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        processes: list[subprocess.Popen[bytes]] = []
        cpu_seconds = 0.0
        with (folder / "out").open("ab") as out, (folder / "err").open("ab") as err:
            began = time.perf_counter()
            try:
                for command in commands:
                    # A child's peak RSS starts at its parent's size, so the parent must be tiny:
                    # GNU time, not Python.
                    timed = ["time", "--quiet", "--format=%M", "--append", "-o", f"{folder}/rss"]
                    processes.append(
                        subprocess.Popen(
                            [*timed, *command],
                            stdin=subprocess.DEVNULL,
                            stdout=out,
                            stderr=err,
                            process_group=0,
                        )
                    )
                for process in processes:
                    _, wait_status, usage = os.wait4(process.pid, 0)
                    process.returncode = os.waitstatus_to_exitcode(wait_status)
                    cpu_seconds += usage.ru_utime + usage.ru_stime
                seconds = time.perf_counter() - began
            finally:
                for process in processes:
                    if process.poll() is None:
                        os.killpg(process.pid, signal.SIGKILL)

        for command, process in zip(commands, processes, strict=True):
            if process.returncode != status:
                raise RuntimeError(
                    f"{shlex.join(command)}\nexited with {process.returncode}, not {status}:\n"
                    + (folder / "err").read_text(errors="replace")[-2000:]
                )
        peak_kib = sum(map(int, (folder / "rss").read_text().split()))
        return Usage(seconds, cpu_seconds, peak_kib * 1024, (folder / "out").read_text())
