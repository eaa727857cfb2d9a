"""The `headrace` command of an installed wheel, which is a native program inside the package."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).with_name("bin") / "headrace", sys.argv)
