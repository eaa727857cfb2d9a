"""What was stored with an earlier release, or written against it, keeps working."""

import gzip
import inspect
import io
import json
import re
import sys
import zipfile
from functools import partial

import fastavro
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as package
from earlier import counted, since
from support import ROOT, loaded, refused, report, succeeds

ROWS = 12_000
LABELLED = "--label", "nightly", "--parallel", 1, "--commit-every", 1000, "--json"
# Each of these is a part of what a label stores.
OPTIONS = "--timezone", "Europe/Paris", "--date-order", "dmy", "--time-format", "unix-ms"
OPTIONS += "--rename", "number=id", "--decimal-comma"


def csv_text():
    return ("number,note\n" + "".join(f"{i},{'x' * 60}\n" for i in range(1, ROWS + 1))).encode()


def json_lines():
    return "".join(
        f'{{"number": {i}, "note": "{"x" * 40}"}}\n' for i in range(1, ROWS + 1)
    ).encode()


def parquet(note_bytes):
    table = pa.table({"number": range(1, ROWS + 1), "note": ["x" * note_bytes] * ROWS})
    options = {"use_dictionary": False, "column_encoding": {"number": "DELTA_BINARY_PACKED"}}
    pq.write_table(table, saved := io.BytesIO(), 7000, compression="zstd", **options)
    return saved.getvalue()


def test_labels_are_resumed(release, db, load, write):
    files = {
        "csv": write(csv_text()),
        "jsonl": write(json_lines(), "rows.jsonl"),
        "gzip": release.file("rows.csv.gz", lambda: gzip.compress(csv_text(), mtime=0)),
        "parquet": release.file("narrow.parquet", lambda: parquet(1)),
        "wide": release.file("wide.parquet", lambda: parquet(300)),
        "piped": "-",
    }
    rows = [{"id": i, "note": [i, None][i % 2]} for i in range(1, ROWS + 1)]

    def run(name, table=None):
        target = "--target", f"counted_{table or name}"
        return load(files[name], *target, *LABELLED, *OPTIONS, stdin=csv_text())

    def run_in_python():
        options = {"label": "nightly", "parallel": 1, "commit_every": 1000}
        return package.load(rows, "counted_memory", db.conninfo, **options)

    def store():
        for name in [*files, "memory"]:
            columns = "id int CONSTRAINT gate CHECK (id <> 9500), note text"
            db.execute(f"CREATE TABLE counted_{name} ({columns})")
        for name in files:
            refused(run(name), "gate")
        with pytest.raises(package.BadRowError):
            run_in_python()
        db.execute("CREATE TABLE counted_whole (id int, note text)")
        loaded(run("csv", "whole"))

    release.restore("labels", store)
    for name in [*files, "memory"]:
        db.execute(f"ALTER TABLE counted_{name} DROP CONSTRAINT gate")
        missing = ROWS - db.value(f"SELECT count(*) FROM counted_{name}")
        added = (
            run_in_python().rows_loaded if name == "memory" else report(run(name))["rows_loaded"]
        )
        assert 0 < added == missing < ROWS, name
        assert db.rows(f"SELECT id FROM counted_{name} ORDER BY 1") == counted(ROWS), name
    assert report(run("csv", "whole"))["already_loaded"]


def in_newer_formats():
    rows = [{"number": i, "note": "x"} for i in range(1, ROWS + 1)]

    def archive(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as members:
            for first in range(0, ROWS, 5000):
                members.writestr(f"{first}.json", json.dumps(rows[first : first + 5000]))

    def avro(file):
        fields = [{"name": "number", "type": "long"}, {"name": "note", "type": "string"}]
        fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, rows, codec="xz")

    def arrow(file):
        table = pa.Table.from_pylist(rows, pa.schema({"number": "int16", "note": "string"}))
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_file(file, table.schema, options=options) as writer:
            writer.write_table(table, 7000)

    def workbook(file):
        book = openpyxl.Workbook()
        for row in [("number",), *counted(ROWS)]:
            book.active.append(row)
        book.save(file)

    return {"zip": archive, "avro": avro, "arrow": arrow, "xlsx": workbook}


class Renumbering(package.Operator):
    def __init__(self):
        self.count = 0

    def process(self, batch, out):
        first, self.count = self.count, self.count + len(batch)
        out.emit({"id": list(range(first + 1, self.count + 1))})

    def save(self):
        return str(self.count)

    def restore(self, state):
        self.count = int(state)


class Pages(package.Source):
    def read(self, context):
        for page in range(context.resume["p"].offset if context.resume else 0, ROWS // 1000):
            yield package.Chunk({"id": [0] * 1000}, package.Checkpoint("p", page + 1))


@since("0.2")
def test_labels_on_newer_formats_and_an_operators_state_are_resumed(release, db, load):
    def saved(save):
        save(file := io.BytesIO())
        return file.getvalue()

    savers = in_newer_formats()
    files = {name: release.file(f"rows.{name}", partial(saved, savers[name])) for name in savers}
    shaping = "--set", "note='y'", "--where", "id > 0", "--column-format", "id=decimal-point"

    def run(name):
        return load(files[name], "--target", f"counted_{name}", *LABELLED, *OPTIONS, *shaping)

    def run_operator():
        graph, sink = package.Graph(), package.Postgres("counted_state", db.conninfo)
        stream = graph.read(Pages()).then(Renumbering)
        stream.to(sink, label="nightly", parallel=1, commit_every=1000)
        graph.run()

    def store():
        for name in [*files, "state"]:
            columns = "id int CONSTRAINT gate CHECK (id <> 9500), note text"
            db.execute(f"CREATE TABLE counted_{name} ({columns})")
        for name in files:
            refused(run(name), "gate")
        with pytest.raises(package.BadRowError):
            run_operator()

    release.restore("more_labels", store)
    for name in [*files, "state"]:
        db.execute(f"ALTER TABLE counted_{name} DROP CONSTRAINT gate")
        assert 0 < db.value(f"SELECT count(*) FROM counted_{name}") < ROWS, name
        run_operator() if name == "state" else loaded(run(name))
        assert db.rows(f"SELECT id FROM counted_{name} ORDER BY 1") == counted(ROWS), name


@since("0.2")
def test_its_ledger_of_files_is_kept(release, db, load, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    (inbox / "a.csv").write_text("id\n1\n")

    def run():
        flags = "--target", "counted", "--new-files", "--quiet-period", 0, "--json"
        return report(load(inbox, *flags))

    def store():
        db.execute("CREATE TABLE counted (id int)")
        run()

    release.restore("files", store, folder=inbox)
    (inbox / "b.csv").write_text("id\n2\n")
    assert run()["files_loaded"] == 1
    assert db.table("counted") == counted(2)


@since("0.2")
def test_its_reject_file_loads(release, db, load, write, tmp_path, monkeypatch):
    db.execute("CREATE TABLE t (id int CONSTRAINT gate CHECK (id < 0), note text, region text)")
    monkeypatch.chdir(tmp_path)
    shaping = "--timezone", "UTC", "--where", "id > 0", "--set", "id=id + 0", "--date-order", "dmy"

    def store():
        (folder := tmp_path / "in/region=eu").mkdir(parents=True)
        (folder / "a.csv").write_text("note;id\n'a;b';1\n'c';2\n")
        (folder / "b.jsonl").write_text('{"id": 3}\n')
        pq.write_table(pa.table({"id": [4], "note": [b"d"]}), folder / "c.parquet")
        flags = "--target", "t", "--max-errors", 4, "--reject-file", "rejects", *shaping
        refused(load("in", *flags), status=3)
        return (tmp_path / "rejects").read_bytes().replace(database, b"@database@")

    database = db.value("SELECT current_database()").encode()
    stored = release.file("rejects.jsonl", store).read_bytes()
    rejects = write(stored.replace(b"@database@", database))
    db.execute("ALTER TABLE t DROP CONSTRAINT gate; CREATE TABLE u (LIKE t); DROP TABLE t")
    db.execute("ALTER TABLE u RENAME TO t")
    refused(load(rejects, "--target", "t", "--format", "rejects", *shaping), "truncated, replaced")
    write(rejects.read_text().replace('"missing"', '"checked"'))
    loaded(load(rejects, "--target", "t", "--format", "rejects", *shaping))
    assert db.table() == [(1, "a;b", "eu"), (2, "c", "eu"), (3, None, "eu"), (4, "d", "eu")]


def test_its_cpp_program_runs(release, db, headrace, tmp_path):
    program = headrace.with_name(f"release_{release.folder.name}")
    assert succeeds(program, db.conninfo, cwd=tmp_path) == "done\n"


def test_its_python_program_runs(release, db, tmp_path):
    program = release.folder / "program.py"
    assert succeeds(sys.executable, program, db.conninfo, cwd=tmp_path) == "done\n"


def documented(names):
    """Those that the README or a page of the manual shows."""
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in pages))) | {"__init__"}
    return {name for name in names if set(re.findall(r"[A-Za-z_]\w*", name)) <= words}


def assert_still_offered(release, name, offered, promised=set):
    then = release.file(
        name, lambda: "".join(f"{line}\n" for line in sorted(promised(offered))).encode()
    )
    assert set(then.read_text().splitlines()) - offered == set()


def test_its_flags_are_there(release, headrace):
    def flags(*command):
        text = succeeds(headrace.with_name(command[0]), *command[1:], "--help")
        spellings = re.findall(r"^ {2,10}((?:-[\w-]+, +)*--[\w-]+)", text, re.M)
        names = re.findall(r"--[\w-]+", " ".join(spellings))
        return {f"{' '.join(command)} {name}" for name in names}

    offered = flags("mxgate")
    for program in ("headrace", "headrace-kafka", "headrace-hudi"):
        commands = succeeds(headrace.with_name(program), "--help").partition("SUBCOMMANDS:")[2]
        names = re.findall(r"^  ([a-z][\w-]+)", commands, re.M)
        assert names, commands
        offered = offered.union(*(flags(program, name) for name in names))
    assert_still_offered(release, "flags.txt", offered)


def test_its_python_names_are_there(release):
    def parameters(name, function):
        for place, each in enumerate(inspect.signature(function).parameters.values()):
            if each.kind == each.KEYWORD_ONLY:
                yield f"{name}({each.name}=)"
            elif each.kind == each.POSITIONAL_OR_KEYWORD and not each.name.startswith(
                ("_", "self")
            ):
                yield f"{name}({place}: {each.name})"

    items = {name: getattr(package, name) for name in package.__all__}
    items["spark.write"] = package.spark.write
    for name, item in list(items.items()):
        members = vars(item).items() if inspect.isclass(item) else ()
        items |= {f"{name}.{k}": v for k, v in members if k == "__init__" or k[0] != "_"}
    offered = {name for name in items if not name.endswith("__init__")}
    offered |= {f"load({name}=)" for name in package._options.LoadOptions.__annotations__}
    for name, item in items.items():
        offered |= set(parameters(name, item)) if inspect.isfunction(item) else set()
    assert_still_offered(release, "python.txt", offered, documented)
