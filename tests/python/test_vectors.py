"""Embeddings into the types of pgvector, compared with what the server makes of their text."""

import json
import random

import numpy as np
import pandas as pd
import polars as pl
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace
from support import loaded, places, use_clients

TYPES = ["vector", "halfvec", "sparsevec"]


@pytest.fixture
def db(extended):
    return extended


def make(db, kind="vector", size=3):
    db.execute(f"CREATE TABLE t (id int PRIMARY KEY, v elsewhere.{kind}({size}))")


def literal(numbers, kind):
    if kind != "sparsevec":
        return f"[{','.join(map(str, numbers))}]"
    items = ",".join(f"{place}:{n}" for place, n in enumerate(numbers, 1))
    return f"{{{items}}}/{len(numbers)}"


def as_the_server_reads(db, texts, declared):
    """By id, without those that it refuses."""
    found = {}
    with db.connect() as connection:
        for number, text in enumerate(texts):
            try:
                [(found[str(number)],)] = connection.execute(
                    f"SELECT %s::text::elsewhere.{declared}::text", [text]
                )
            except psycopg.DataError:
                continue
    return found


def copies(caplog):
    return [r.message for r in caplog.records if "FROM STDIN" in r.message]


MATRIX = np.array([[0.1, -2, 0], [1e-3, 0, 65504]], "float32")


def fixed(kind="float32"):
    return pa.FixedSizeListArray.from_arrays(MATRIX.astype(kind).ravel(), 3)


def pgvector_objects():
    use_clients()
    from pgvector import Vector

    return {"id": [0, 1], "v": [Vector(row) for row in MATRIX]}


class Tensor:
    def __init__(self, array):
        self.array = array

    def __array__(self):
        return self.array


FORMS = {
    "fixed-size lists": lambda: pa.table({"id": [0, 1], "v": fixed()}),
    "doubles": lambda: pa.table({"id": [0, 1], "v": fixed("float64")}),
    "lists": lambda: pa.table({"id": [0, 1], "v": pa.array(list(MATRIX))}),
    "a slice": lambda: pa.table({"id": [9, 0, 1], "v": pa.array([MATRIX[1], *MATRIX])}).slice(1),
    "tensors": lambda: pa.table(
        {"id": [0, 1], "v": pa.FixedShapeTensorArray.from_numpy_ndarray(MATRIX)}
    ),
    "Polars": lambda: pl.DataFrame({"id": [0, 1], "v": MATRIX}),
    "a matrix": lambda: {"id": np.arange(2), "v": MATRIX},
    "a matrix by columns": lambda: {"id": np.arange(2), "v": np.asfortranarray(MATRIX)},
    "big-endian": lambda: {"id": [0, 1], "v": MATRIX.astype(">f4")},
    "pandas": lambda: pd.DataFrame({"id": [0, 1], "v": list(MATRIX)}),
    "Python's lists": lambda: {"id": [0, 1], "v": MATRIX.tolist()},
    "arrays among lists": lambda: {"id": [0, 1], "v": [MATRIX[0], MATRIX[1].tolist()]},
    "another package's tensors": lambda: {"id": [0, 1], "v": [Tensor(row) for row in MATRIX]},
    "pgvector's objects": pgvector_objects,
}


@pytest.mark.parametrize("kind", TYPES)
def test_every_form_loads_in_binary(into, db, caplog, kind):
    make(db, kind)
    wanted = as_the_server_reads(db, [literal(row, kind) for row in MATRIX.tolist()], kind)
    caplog.set_level(1, "headrace")
    for name, form in FORMS.items():
        for options in ({}, {"upsert_key": "id"}):
            db.execute("DELETE FROM t")
            into(form(), trace_level=5, **options)
            assert dict(db.texts()) == wanted, name
    assert len(copies(caplog)) >= len(FORMS)
    assert all("FORMAT binary" in statement for statement in copies(caplog))


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("upserts", [False, True])
def test_odd_numbers_fare_as_their_text_does(into, db, kind, upserts):
    chance = random.Random(4)
    odd = [0.0, -0.0, 65504.0, 65519.9, 65520.0, 1e39, 2.0**-24, 2.0**-25, 1 + 2.0**-11, None]
    odd += [float("nan"), float("inf"), 1 + 3 * 2.0**-11, 6e-5, 1e-40]

    def number():
        return (
            chance.choice(odd)
            if chance.random() < 0.1
            else chance.gauss(0, 10 ** chance.randint(-6, 4))
        )

    rows = [[number() for _ in range(chance.choice([3] * 20 + [0, 2, 4]))] for _ in range(600)]
    make(db, kind)
    wanted = as_the_server_reads(db, [literal(row, kind) for row in rows], f"{kind}(3)")
    for values in (pa.array(rows), [literal(row, kind) for row in rows]):
        db.execute("DELETE FROM t")
        options = {"upsert_key": "id"} if upserts else {}
        report = into(pa.table({"id": range(600), "v": values}), max_errors=600, **options)
        assert dict(db.texts()) == wanted
        assert report.rows_rejected == 600 - len(wanted) > 20


def test_halves_and_integers_keep_their_values(into, db):
    make(db, "halfvec")
    halves = np.array([[0.1, -65504, 6e-8]], "float16")
    into({"id": [1], "v": halves})
    into(pa.table({"id": [2], "v": pa.FixedSizeListArray.from_arrays(halves.ravel(), 3)}))
    into(pa.table({"id": [3], "v": pa.array([[1, -128, 0]], pa.list_(pa.int8()))}))
    into({"id": [4], "v": np.array([[1, -128, 0]], "int8")})
    exact = "[0.099975586,-65504,5.9604645e-08]"
    assert [v for _, v in db.texts()] == [exact, exact, "[1,-128,0]", "[1,-128,0]"]


@pytest.mark.parametrize("kind", ["vector", "sparsevec"])
def test_files_as_people_save_them(load_text, load_rejecting, write, db, kind):
    make(db, kind)
    frame = pd.DataFrame({"id": [1, 2], "v": [np.array([1.5, 0, -2]), [1.5, 0, -2]]})
    loaded(load_text(frame.to_csv(index=False) + '3,"{1.5,0,-2}"\n4,NULL\n'))
    loaded(load_text(json.dumps({"id": 5, "v": [1.5, 0, -2]}), name="in.jsonl"))
    one = "[1.5,0,-2]" if kind == "vector" else "{1:1.5,3:-2}/3"
    assert [v for _, v in db.texts()] == [one, one, one, None, one]
    bad = 'id,v\n6,[1 ... 3]\n7,"[1,2]"\n8,"[1,null,3]"\n9,[]\n10,[null]\n'
    assert places(load_rejecting(write(bad))) == [(line, "v") for line in range(2, 7)]


def test_a_bad_value_elsewhere_does_not_spoil_the_vectors(into, db):
    db.execute("CREATE TABLE t (id int, v elsewhere.vector(3), words tsvector)")
    into(pa.table({"id": [0, 1], "v": fixed(), "words": ["a", "b"]}))
    assert [row[1] for row in db.texts()] == ["[0.1,-2,0]", "[0.001,0,65504]"]


def test_an_array_of_vectors_takes_nested_lists(into, db):
    db.execute("CREATE TABLE t (id int, v elsewhere.vector(2)[])")
    into(pa.table({"id": [1], "v": [[[1, 2], None, [3, 4.5]]]}))
    into({"id": [2], "v": [np.array([[1, 2], [3, 4.5]])]})
    assert [v for _, v in db.texts()] == ['{"[1,2]",NULL,"[3,4.5]"}', '{"[1,2]","[3,4.5]"}']


def test_create_makes_a_vector_of_float32_of_one_size(into, load, db, tmp_path):
    table = pa.table({"a": fixed(), "b": fixed("float64"), "c": pa.array(list(MATRIX))})
    pq.write_table(table, tmp_path / "in.parquet")
    loaded(load(tmp_path / "in.parquet", "--target", "u", "--create"))
    assert db.types("u") == ["elsewhere.vector(3)", "double precision[]", "real[]"]
    into({"v": MATRIX}, create=True)
    assert db.types() == ["elsewhere.vector(3)"]
    db.execute("DROP TABLE t, u; DROP EXTENSION vector")
    into({"v": MATRIX}, create=True)
    assert db.types() == ["real[]"]


def test_a_type_that_only_has_the_name_gets_text(into, db):
    db.execute("CREATE DOMAIN vector AS text; CREATE TABLE t (v vector)")
    into({"v": MATRIX[:1]})
    assert db.table() == [("[0.1,-2,0]",)]


def test_a_sync_writes_only_the_vectors_that_differ(into, db):
    make(db)
    into({"id": [0, 1], "v": MATRIX})
    report = into({"id": [0, 1], "v": MATRIX * np.float32([[1], [-1]])}, sync=True)
    assert (report.rows_unchanged, report.rows_updated) == (1, 1)
    assert db.texts()[1] == ("1", "[-0.001,-0,-65504]")


def test_lists_of_floats_are_spelt_as_python_spells_them(into, db):
    chance = random.Random(2)
    numbers = [chance.gauss(0, 1) * 10.0 ** chance.randint(-20, 20) for _ in range(2000)]
    numbers += [0.0, -0.0, 1.0, 1e-4, 9.9e-5, 1e16, 1e15, 9999999999999998.0, 5e-324]
    db.execute("CREATE TABLE t (v text)")
    into([(numbers,)], columns=["v"])
    assert db.table() == [(json.dumps(numbers, separators=(",", ":")),)]


def test_a_label_knows_its_matrix(into, db):
    make(db)
    into({"id": [0, 1], "v": MATRIX}, label="once")
    assert into({"id": [0, 1], "v": MATRIX}, label="once").already_loaded
    with pytest.raises(headrace.InputError):
        into({"id": [0, 1], "v": MATRIX + 1}, label="once")
