"""Works through a build folder's compile commands: compile_commands.py list|check FOLDER [FILE]...

`list` prints the files that are ours. `check` has the compiler read each of them, and make no code.
With files, it takes only those.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def compiles(entry: dict[str, str]) -> bool:
    command = entry["command"] + " -fsyntax-only"
    return subprocess.run(command, shell=True, cwd=entry["directory"]).returncode == 0


def main() -> None:
    action, folder, *only = sys.argv[1:]
    listed = json.loads(Path(folder, "compile_commands.json").read_text())
    entries = {entry["file"]: entry for entry in listed if not entry["file"].endswith(".pb.cc")}
    if only:
        wanted = {Path(name).resolve() for name in only}
        entries = {file: each for file, each in entries.items() if Path(file).resolve() in wanted}
    if action == "list":
        print(*entries, sep="\n")
        return
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(compiles, entries.values()))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
