"""Copies the libraries that a wheel needs into it: bundle_wheel.py WHEEL FOLDER"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import auditwheel.main
import auditwheel.policy
from auditwheel.libc import Libc
from auditwheel.wheeltools import InWheel
from elftools.elf.elffile import ELFFile

# The manylinux rules leave these to the system, but its copies may be older than the compiler's.
ALSO_BUNDLED = {
    "libstdc++.so.6": ("GLIBCXX", "CXXABI"),
    "libgcc_s.so.1": ("GCC",),
    "libz.so.1": ("ZLIB",),
}
# The libraries that unwind need the libgcc of GCC 7, which every system of this age has.
PLATFORM = "manylinux_2_28_x86_64"
WEAK, GNU_UNIQUE = 2, 10


def widen_policies(scratch: Path) -> None:
    """auditwheel has no option for this."""
    files = auditwheel.policy._POLICY_JSON_MAP
    policies = json.loads(files[Libc.GLIBC].read_text())
    for policy in policies:
        policy["lib_whitelist"] = [
            lib for lib in policy["lib_whitelist"] if lib not in ALSO_BUNDLED
        ]
        for versions in policy["symbol_versions"].values():
            for prefixes in ALSO_BUNDLED.values():
                for prefix in prefixes:
                    versions.pop(prefix, None)
    files[Libc.GLIBC] = scratch / "policies.json"
    files[Libc.GLIBC].write_text(json.dumps(policies))


def keep_symbols_apart(library: Path) -> None:
    """The loader merges "unique" symbols across a whole process.

    That would mix the state of our libstdc++ and Arrow with that of NumPy's and pyarrow's copies.
    """
    with library.open("r+b") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        symbols = bytearray(table.data())
        for info in range(4, len(symbols), table["sh_entsize"]):
            if symbols[info] >> 4 == GNU_UNIQUE:
                symbols[info] = WEAK << 4 | symbols[info] & 15
        file.seek(table["sh_offset"])
        file.write(symbols)


def share_unwinder(library: Path) -> None:
    """glibc ends threads with the system's libgcc, and a second unwinder cannot work with that one.

    So the bundled libgcc serves only the libraries that do not unwind, for its newer arithmetic.
    """
    with library.open("rb") as file:
        elf = ELFFile(file)
        tags = elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        bundled = [tag.needed for tag in tags if tag.needed.startswith("libgcc_s-")]
        if not bundled or b"_Unwind_" not in elf.get_section_by_name(".dynstr").data():
            return
    subprocess.run(["patchelf", "--replace-needed", *bundled, "libgcc_s.so.1", library], check=True)


def main() -> None:
    wheel, folder = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        widen_policies(Path(scratch))
        platform = ["--plat", PLATFORM, "--only-plat", "--zip-compression-level=0"]
        sys.argv[1:] = ["repair", *platform, "--wheel-dir", scratch, str(wheel)]
        if auditwheel.main.main():
            sys.exit("auditwheel failed")
        [repaired] = Path(scratch).glob("*.whl")
        with InWheel(repaired, folder / repaired.name) as unpacked:
            for library in (*unpacked.rglob("*.so*"), *unpacked.glob("headrace/bin/*")):
                keep_symbols_apart(library)
                share_unwinder(library)


if __name__ == "__main__":
    main()
