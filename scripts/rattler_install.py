"""Installs conda-forge packages on a machine that has no conda: rattler_install.py PREFIX SPEC...

This runs on the system's Python, so it needs only the standard library.
"""

from __future__ import annotations

import asyncio
import html
import importlib.util
import io
import os
import platform
import re
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
import zipfile

VERSION = "0.30.0"


def unpack_rattler(folder: str) -> None:
    if importlib.util.find_spec("pip"):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
        subprocess.run([*pip, f"py-rattler=={VERSION}"], check=True)
    else:
        # Debian's bare python3 has neither pip nor ensurepip. A wheel is only a zip file.
        with urllib.request.urlopen(wheel_url()) as wheel:
            zipfile.ZipFile(io.BytesIO(wheel.read())).extractall(folder)


def wheel_url() -> str:
    index = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/")
    with urllib.request.urlopen(f"{index}/py-rattler/") as page:
        links: list[str] = re.findall(r'href="([^"]+)"', page.read().decode())
        base: str = page.url
    wanted = rf"py_rattler-{re.escape(VERSION)}-[^/]*abi3-manylinux[^/]*{platform.machine()}\.whl"
    for link in links:
        if re.search(wanted, link):
            return urllib.parse.urljoin(base, html.unescape(link))
    sys.exit(f"py-rattler {VERSION} has no wheel for this machine. Install micromamba instead.")


async def install(prefix: str, specs: list[str]) -> None:
    rattler = importlib.import_module("rattler")
    records = await rattler.solve(
        ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())


def main() -> None:
    prefix, *specs = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        unpack_rattler(folder)
        sys.path.insert(0, folder)
        asyncio.run(install(prefix, specs))


if __name__ == "__main__":
    main()
