"""The wheel, in a virtual environment that has nothing else."""

import os
import re
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest

from support import ROOT, code_blocks, succeeds

CONDA = os.environ["HEADRACE_ENV"]


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """It is made by a Python from outside conda's environment, if there is one."""
    folder = tmp_path_factory.mktemp("wheel")
    outside = [part for part in os.get_exec_path() if not part.startswith(CONDA)]
    python = shutil.which("python3", path=os.pathsep.join(outside)) or sys.executable
    for name in "builder", "bare":
        succeeds(python, "-m", "venv", folder / name)
    # With the release preset's flags, ccache has the library's objects already.
    building = os.environ | {"CMAKE_ARGS": "-DHEADRACE_WERROR=ON"}
    succeeds(ROOT / "scripts/wheel", folder / "builder/bin/python", folder / "dist", env=building)
    [wheel] = (folder / "dist").glob("headrace-*-manylinux_2_28_x86_64.whl")
    succeeds(folder / "bare/bin/pip", "install", "--no-index", wheel)
    return folder / "bare"


@pytest.fixture
def bare(venv, db, tmp_path):
    """Runs a program of the virtual environment, with no variables but the server's."""
    server = {name: value for name, value in db.environment.items() if name.startswith("PG")}
    pyarrow.parquet.write_table(pa.table({"id": [1], "item": ["a"]}), tmp_path / "rows.parquet")
    (tmp_path / "rows.csv").write_text("id,item\n2,b\n")
    return lambda name, *args: succeeds(
        venv / "bin" / name, *args, env=server, cwd=tmp_path, input=""
    )


def test_it_loads_with_none_of_condas_libraries(bare, venv, db):
    code = """import headrace
headrace.load("rows.parquet", "t", create=True)
headrace.load("rows.csv", "t")
headrace.load([(3, "c")], "t")
print(open("/proc/self/maps").read())"""
    libraries = set(re.findall(r"/\S+\.so\S*", bare("python", "-c", code)))
    assert db.table() == [(1, "a"), (2, "b"), (3, "c")]
    for name in "libpq", "libstdc++", "libarrow", "libssl":
        found = [Path(path) for path in libraries if Path(path).name.startswith(name + "-")]
        assert [path.is_relative_to(venv) for path in found] == [True], name


def test_it_brings_the_command(bare, venv, db):
    bare("headrace", "load", "rows.parquet", "--target", "t", "--create")
    bare("headrace", "load", "rows.csv", "--target", "t")
    assert db.table() == [(1, "a"), (2, "b")]
    bare("python", "-m", "zipfile", "-c", "rows.zip", "rows.csv")
    assert "Loaded 1 row" in bare("headrace", "load", "rows.zip", "--target", "t")
    with pytest.raises(AssertionError, match="no place that this program reads from"):
        bare("headrace", "load", "ftp://127.0.0.1/rows.csv", "--target", "t")
    assert "prepared insert" in bare("mxgate", "--source=stdin", "--target=t", "--log-dir=.")
    for name in "headrace-kafka", "headrace-hudi":
        assert f"{name} [OPTIONS]" in bare(name, "--help")
    for program in venv.glob("lib/*/site-packages/headrace/bin/*"):
        assert CONDA not in succeeds("ldd", program)


def test_it_asks_no_more_of_the_system_than_its_tag_says(venv):
    [packages] = venv.glob("lib/*/site-packages")
    files = [*packages.glob("headrace*/*.so*"), *packages.glob("headrace/bin/*")]
    listing = succeeds("readelf", "--version-info", *files)
    needs = re.findall(r"File: (?:libc|libm|libgcc_s)\.so\.\d.*\n((?:.*Name: .*\n)+)", listing)
    versions = re.findall(r"Name: (GLIBC|GCC)_(\d+)\.(\d+)", "".join(needs))
    assert len(versions) > 100
    newest = {"GLIBC": (2, 28), "GCC": (7, 0)}
    assert [v for v in versions if (int(v[1]), int(v[2])) > newest[v[0]]] == []


def test_it_has_its_types_and_the_commands_version(bare, venv):
    version = bare("python", "-c", "import headrace; print('headrace', headrace.__version__)")
    assert version == bare("headrace", "--version")
    [package] = venv.glob("lib/*/site-packages/headrace")
    assert (package / "py.typed").exists()
    assert (package / "_core.pyi").exists()


def test_it_runs_the_manual_beside_pypis_arrow(bare, venv, db, tmp_path):
    others = ["pyarrow", "pandas", "sqlalchemy", "psycopg[binary]"]
    succeeds(venv / "bin/pip", "install", "--quiet", "--target", tmp_path / "others", *others)
    db.execute(*code_blocks("docs/python.md", "sql"))
    parquet = "headrace.load('rows.parquet', 't', create=True)"
    code = ["import sys; sys.path.append('others')", *code_blocks("docs/python.md", "python")]
    bare("python", "-c", "\n".join([*code, "import pyarrow.parquet", parquet]))
    bare("python", "-c", "\n".join([code[0], "import headrace", parquet, "import pandas"]))
    assert (len(db.table("orders")), db.table()) == (10, [(1, "a")] * 2)
