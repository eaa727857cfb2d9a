"""Folders and patterns on this machine."""

import pyarrow
import pyarrow.parquet
import pytest

from support import NUMBERED_TABLE, loaded, refused, report


@pytest.fixture
def tree(tmp_path, db):
    """Saves files below `data`, each with the one row whose id is given."""
    db.execute(NUMBERED_TABLE)

    def save(files):
        for name, content in files.items():
            path = tmp_path / "data" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if name.endswith(".parquet"):
                pyarrow.parquet.write_table(pyarrow.table({"id": [content]}), path)
            else:
                path.write_text(f"id,body\n{content},x\n" if isinstance(content, int) else content)
        return tmp_path / "data"

    return save


def ids(db):
    return [row[0] for row in db.table()]


def test_a_folder_loads_every_file_below_it_but_markers_and_hidden_ones(tree, load, db):
    junk = ["_SUCCESS", ".a.csv.crc", "__MACOSX/a.csv", "_temporary/0/a.csv", ".git/x", "~$a.xlsx"]
    junk += ["a.csv.part", "Thumbs.db", "_committed_17", "a.csv.md5"]
    data = {"a.csv": 1, "x/y/b.parquet": 2, "c.jsonl": '{"id": 3}\n', "_2024.csv": 4, "e": ""}
    loaded(load(tree(data | dict.fromkeys(junk, 99)), "--target", "t"))
    assert ids(db) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("*.csv", [1, 5]),
        ("**/*.csv", [1, 2, 3, 5]),
        ("**.csv", [1, 2, 3, 5]),
        ("x/**", [2, 3, 4]),
        ("*/?.csv", [2]),
        ("**/y/[cd].*", [3, 4]),
        ("[old].csv", [5]),
        (".*.csv", [6]),
    ],
)
def test_a_pattern_matches_as_the_shell_would(tree, load, db, pattern, wanted):
    files = {"a.csv": 1, "x/b.csv": 2, "x/y/c.csv": 3, "x/y/d.txt": 4, "[old].csv": 5, ".h.csv": 6}
    loaded(load(tree(files) / pattern, "--target", "t"))
    assert ids(db) == wanted


def test_a_file_that_several_paths_lead_to_loads_once(tree, load, db):
    data = tree({"2024/a.csv": 1, "b.csv": 2})
    (data / "latest").symlink_to("2024")
    (data / "2024/up").symlink_to("..")
    (data / "c.csv").symlink_to("b.csv")
    loaded(load(data, data / "*.csv", data / "b.csv", "--target", "t"))
    assert ids(db) == [1, 2]


def test_files_load_in_the_order_of_their_paths(tree, load, db):
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    data = tree({f"{day:02}/a.csv": f"id,body\n1,day {day}\n" for day in range(30, 0, -1)})
    loaded(load(data, "--target", "t", "--upsert-key", "id"))
    assert db.table() == [(1, "day 30")]


def test_nothing_to_load_is_an_error(tree, load):
    data = tree({"_SUCCESS": ""})
    refused(load(data, "--target", "t"), "no file to load")
    refused(load(data / "*.csv", "--target", "t"), "no file matches")
    (data / "gone.csv").symlink_to("nowhere")
    refused(load(data, "--target", "t"), "gone.csv cannot be read")


@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
@pytest.mark.parametrize("way", ["", "t", "t/**/*.parquet", "t/data/p=1", "expanded"])
def test_a_lakehouse_table_is_refused_by_name(tree, load, db, marker, kind, way):
    data = tree({f"t/{marker}": "{}", "t/data/p=1/a.parquet": 1, "t/data/p=1/b.parquet": 1})
    paths = sorted(data.rglob("*.parquet")) if way == "expanded" else [data / way]
    refused(load(*paths, "--target", "t"), f"{kind} table")
    assert ids(db) == []


def test_hive_folders_fill_columns_also_for_files_without_a_header(tree, load, db):
    db.execute("ALTER TABLE t ADD day date")
    files = {
        "day=2024-01-05/0": "1,a\n",
        "day=2024-01-06/0": "2,b,2020-02-02\n",
        "day=2024-01-07/0": 3,
    }
    assert report(load(tree(files), "--target", "t", "--json"))["warnings"] == []
    assert db.texts() == [
        ("1", "a", "2024-01-05"),
        ("2", "b", "2020-02-02"),
        ("3", "x", "2024-01-07"),
    ]


def test_the_reject_file_cannot_lie_in_the_folder(tree, load):
    data = tree({"a.csv": 1})
    refused(load(data, "--target", "t", "--reject-file", data / "bad.jsonl"), "folder", status=2)
