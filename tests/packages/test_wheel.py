"""The release files: the wheels in a virtual environment that has nothing else, and the archive."""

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
OF_THE_SYSTEM = {"libc", "libm", "libdl", "librt", "libpthread", "libresolv", "libutil", "libgcc_s"}


def new_venv(folder):
    """It is made by a Python from outside conda's environment, if there is one."""
    outside = [part for part in os.get_exec_path() if not part.startswith(CONDA)]
    succeeds(
        shutil.which("python3", path=os.pathsep.join(outside)) or sys.executable,
        "-m",
        "venv",
        folder,
    )
    return folder


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    # With the release preset's flags, ccache has the library's objects already.
    building = os.environ | {"CMAKE_ARGS": "-DHEADRACE_WERROR=ON"}
    succeeds(
        ROOT / "scripts/release",
        folder / "dist",
        new_venv(folder / "builder") / "bin/python",
        env=building,
    )
    return folder / "dist"


@pytest.fixture(scope="module")
def venv(dist):
    folder = new_venv(dist.with_name("bare"))
    wheels = list(dist.glob("*-manylinux_2_28_*.whl"))
    assert len(wheels) == 2
    succeeds(folder / "bin/pip", "install", "--no-index", *wheels)
    return folder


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
    with pytest.raises(AssertionError, match="this program cannot read from"):
        bare("headrace", "load", "ftp://127.0.0.1/rows.csv", "--target", "t")
    assert "prepared insert" in bare("mxgate", "--source=stdin", "--target=t", "--log-dir=.")
    for name in "headrace-kafka", "headrace-hudi":
        assert f"{name} [OPTIONS]" in bare(name, "--help")
    for program in venv.glob("lib/*/site-packages/headrace/bin/*"):
        assert CONDA not in succeeds("ldd", program)


def test_the_first_wheel_loads_files_alone_and_names_the_other(dist, bare, db, tmp_path):
    programs = new_venv(tmp_path / "small") / "bin"
    succeeds(programs / "pip", "install", "--no-index", *dist.glob("headrace-*.whl"))
    code = "import headrace; headrace.load('rows.parquet', 't', create=True)"
    succeeds(programs / "python", "-c", code, cwd=tmp_path, env=db.environment)
    succeeds(
        programs / "headrace", "load", "rows.csv", "--target", "t", cwd=tmp_path, env=db.environment
    )
    assert db.table() == [(1, "a"), (2, "b")]
    for command in ["headrace", "serve"], ["mxgate"], ["headrace-kafka"], ["headrace-hudi"]:
        with pytest.raises(AssertionError, match="headrace-services"):
            succeeds(programs / command[0], *command[1:])


def test_the_archive_runs_where_it_is_unpacked(dist, bare, db, tmp_path):
    succeeds("tar", "-xf", *dist.glob("*.tar.gz"), "--strip-components=1", cwd=tmp_path)
    server = {name: value for name, value in db.environment.items() if name.startswith("PG")}

    def run(program, *args):
        return succeeds(tmp_path / "bin" / program, *args, cwd=tmp_path, env=server, input="2|b")

    run("headrace", "load", "rows.parquet", "--target", "t", "--create")
    run(
        "mxgate",
        "--source=stdin",
        "--target=t",
        "--time-format=raw",
        "--grpc-port=0",
        "--log-dir=.",
    )
    assert db.table() == [(1, "a"), (2, "b")]
    for name in "headrace-kafka", "headrace-hudi":
        assert run(name, "--version").startswith("headrace")
    found = re.findall(r"=> (.*)", succeeds("ldd", *(tmp_path / "bin").iterdir()))
    outside = {Path(each.split()[0]).name for each in found if not each.startswith(str(tmp_path))}
    assert {name.split(".")[0] for name in outside} <= OF_THE_SYSTEM


def test_every_bundled_package_has_its_licence(venv):
    [folder] = venv.glob("lib/*/site-packages/headrace-*.dist-info/licenses")
    names = re.findall(r"^(\S+) \S+: ", (folder / "NOTICE").read_text(), re.M)
    assert {"libpq", "openssl", "libarrow", "libstdcxx", "cli11"} <= {*names}
    assert [name for name in names if not any(folder.glob(f"{name}/*"))] == []
    assert "GNU GENERAL PUBLIC LICENSE" in (folder / "GPL-3.0").read_text()


def test_it_asks_no_more_of_the_system_than_its_tag_says(venv):
    [packages] = venv.glob("lib/*/site-packages")
    files = [*packages.glob("headrace/**/*.so*"), *packages.glob("headrace/bin/*")]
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
