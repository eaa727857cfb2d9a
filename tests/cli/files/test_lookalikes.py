"""Files in which a row looks like a header or a title, or one separator like another."""

import pytest

WORDS = "a text, b text"


@pytest.fixture
def loaded(db, load, tmp_path):
    def run(columns, *texts, flags=(), suffix=".csv"):
        if columns:
            db.execute(f"CREATE TABLE t ({columns})")
        paths = [tmp_path / f"{i}{suffix}" for i in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        return load(*paths, "--target", "t", *flags, *(() if columns else ("--create",)))

    return run


@pytest.mark.parametrize(
    ("columns", "text", "flags", "rows"),
    [
        (WORDS, ",colour\napple,red\n", ["--header"], [("apple", "red")]),
        (None, ",colour\napple,red\n", ["--header"], [("apple", "red")]),
        ("word text", "term\nfoo\nword\n", ["--header"], [("foo",), ("word",)]),
        ("id int, name text", ",name\n0,foo\n", ["--skip", "unnamed_1"], [(None, "foo")]),
        (WORDS, 'a,b\r1,"x\ny"\r2,z\r', [], [("1", "x\ny"), ("2", "z")]),
        (WORDS, "a,b\r1,x\r\n2,y\r\n", [], [("1", "x"), ("2", "y")]),
        (WORDS, "a,b,\n1,x\n2,y\n", [], [("1", "x"), ("2", "y")]),
        (WORDS, "a\u00a0,b\n1,x\n", [], [("1", "x")]),
        ("c1 int, c2 int", ",c1,c2\n0,5,6\n", [], [(5, 6)]),
        (WORDS, "Lee, Ann\tRome\n", ["--format", "tsv"], [("Lee, Ann", "Rome")]),
        (None, "name\nLee, Ann\nX, Y\n", ["--format", "tsv"], [("Lee, Ann",), ("X, Y",)]),
        (None, "1,,\nx,y,z\n", [], [("1", None, None), ("x", "y", "z")]),
        ("i numeric", '{"i":1.000}\n', ["--format", "jsonl", "--decimal-comma"], [(1,)]),
    ],
)
def test_every_row_loads_as_it_was_meant(columns, text, flags, rows, loaded, db):
    result = loaded(columns, text, flags=flags)

    assert result.returncode == 0, result.stderr
    assert db.rows("SELECT * FROM t ORDER BY 1") == rows


@pytest.mark.parametrize(
    ("columns", "texts", "flags", "mention"),
    [
        (None, ["tags\nred|blue\ngreen|blue\nx|y\n"], [], "--delimiter"),
        (WORDS, ["Lee, Ann;Rome\nKim, Bo;Oslo; Norway\n"], [], "--delimiter"),
        (WORDS, ["a/b\nx/y\n"], ["--header"], "--delimiter"),
        ("city text, kind text, note text", ["Paris,city\nGiverny,village\n"], [], "--header"),
        ("id int, x int", ["1,NA\nid,x\n3,4\n"], ["--null-as", "NA"], "--header"),
        (WORDS, ["b,a\n1,2\n", "3,4\n"], [], "no header"),
        (WORDS, ["\ufeffa,b\n1,2\n"], ["--encoding", "WIN1252"], "--encoding"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(columns, texts, flags, mention, loaded):
    result = loaded(columns, *texts, flags=flags)

    assert result.returncode == 1
    assert mention in result.stderr


@pytest.mark.parametrize("conninfo", ["dbname=x;password=s3cret", "user=bob,pwd=s3cret"])
def test_a_password_after_a_wrong_separator_is_not_shown(conninfo, load):
    result = load("-", "--target", "t", stdin="1\n", conninfo=conninfo)

    assert result.returncode == 2
    assert "s3cret" not in result.stderr
