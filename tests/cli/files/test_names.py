"""Fields find their columns, and a load in which one may have missed its column is refused."""

import pytest

from support import loaded, refused, report


@pytest.mark.parametrize(
    ("field", "column"),
    [
        ("firstName", "first_name"),
        ("first_name", '"firstName"'),
        ("Read.Depth", "read_depth"),
        ("#chrom", "chrom"),
        ("Qty.", "qty"),
        ("Weight (kg)", "weight_kg"),
        ("E-Mail", "email"),
        ("Größe.Innen", "größe_innen"),
    ],
)
def test_a_name_finds_its_column_however_its_words_are_joined(db, load_text, field, column):
    db.execute(f"CREATE TABLE t (id int, {column} text)")
    loaded(load_text(f"{field},id\nx,1\n"))
    loaded(load_text(f'{{"{field}": "y", "id": 2}}\n'))
    assert db.table() == [(1, "x"), (2, "y")]


@pytest.mark.parametrize(("field", "column"), [("price%", "price"), ("_id", "id"), ("q1.1", "q11")])
def test_a_sign_with_a_meaning_keeps_names_apart(db, load_text, field, column):
    db.execute(f"CREATE TABLE t (a int, b int, {column} text)")
    refused(load_text(f"a,b,{field}\n1,2,x\n"), f"{field}={column}")


def test_a_field_is_left_over_only_if_no_column_goes_without(db, load_text):
    db.execute("CREATE TABLE t (id int, qty int, note text DEFAULT 'none')")
    text = "id,quantity,colour\n1,5,red\n"
    refused(load_text(text), "--rename quantity=qty", "--skip quantity --skip colour")
    refused(load_text(text, "--skip", "colour"), "--rename quantity=qty")
    refused(load_text('{"id": 1, "quantity": 5}\n'), "--rename quantity=qty")
    warnings = report(load_text(text, "--rename", "quantity=qty", "--json"))["warnings"]
    assert warnings == ['the field "colour" is ignored: it matches no column']
    loaded(load_text("id,qty,colour\n2,6,red\n"))
    assert db.table() == [(1, 5, "none"), (2, 6, "none")]


@pytest.mark.parametrize(
    "text",
    ["surname,town\nLee,Bonn\n", "who,where\na@b.org,12 High St\nc@d.org,3 Low Rd\n"],
)
def test_a_header_of_other_names_is_not_loaded_as_a_row(db, load_text, text):
    db.execute("CREATE TABLE t (a text, b text)")
    refused(load_text(text, "--max-errors", 5), "line 1", "--header", "--rename")


def test_names_in_another_order_are_not_mapped_by_position(db, load_text):
    db.execute("CREATE TABLE t (name text, city text)")
    text = "Home City,Full Name\nBonn,Ann\n"
    refused(load_text(text), "'Home City=city'")
    refused(load_text(text, "--header"), "'Home City=city'")


@pytest.mark.parametrize(
    ("columns", "text", "row"),
    [
        ("id serial, x int, y int", "10,20\n", (1, 10, 20)),
        ("x int, y int, z int DEFAULT 7", "10,20\n", (10, 20, 7)),
        ("id serial, x text, y int DEFAULT 7", "10,Ann\n", (10, "Ann", 7)),
        ("id serial, x int, y int DEFAULT 7", "10,20\n", None),
        ("x int, y int, z int", "10,20\n", None),
    ],
)
def test_too_few_fields_load_only_where_the_missing_columns_are_evident(
    db, load_text, columns, text, row
):
    db.execute(f"CREATE TABLE t ({columns})")
    result = load_text(text)
    if row is None:
        refused(result, "2 fields", "--rename c1=", "--rename c2=")
    assert db.table() == ([row] if row else [])


def test_a_long_name_finds_its_column_where_a_letter_is_one_byte(db, load_text):
    name = f"{db.name}_win"
    db.execute(f"CREATE DATABASE {name} ENCODING 'WIN1251' LOCALE 'C' TEMPLATE template0")
    try:
        other = type(db)(db.with_options(dbname=name, client_encoding="UTF8"))
        text = f"id,{'я' * 40}а,{'я' * 40}б,{'ю' * 70}\n1,a,b,c\n"
        other.execute(
            f"CREATE TABLE t ({'я' * 40}б text, {'ю' * 63} text, {'я' * 40}а text, id int)"
        )
        loaded(load_text(text, conninfo=other.conninfo))
        assert other.table() == [("b", "c", "a", 1)]
        other.execute("DROP TABLE t")
        loaded(load_text(text, "--create", conninfo=other.conninfo))
        assert other.table() == [(1, "a", "b", "c")]
    finally:
        db.execute(f"DROP DATABASE {name} WITH (FORCE)")
