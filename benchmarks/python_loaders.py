"""One load of table `t` from memory: python_loaders.py LOADER FORM PARQUET_FILE CONNINFO WORKERS

It prints its own figures, since starting Python and reading the file are no part of the load.
"""

import multiprocessing
import sys
from collections.abc import Callable
from typing import Any

import pandas
import psycopg
import pyarrow
import pyarrow.parquet
import sqlalchemy

import headrace
from measure import time_itself

BPCHAR = 1042  # psycopg has no binary dumper for it, and its form is that of text

Load = Callable[[Any, str], object]


def _arrow(data: Any) -> Any:
    is_frame = isinstance(data, pandas.DataFrame)
    return pyarrow.Table.from_pandas(data, preserve_index=False) if is_frame else data


def _through(operator: Callable[[headrace.Batch], Any]) -> Load:
    def load(data: Any, db: str) -> None:
        graph = headrace.Graph()
        graph.read(data).then(operator).to(headrace.Postgres("t", db, no_analyze=True))
        graph.run()

    return load


def _adbc() -> Load:
    from adbc_driver_postgresql import dbapi

    def load(data: Any, db: str) -> None:
        with dbapi.connect(db) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("t", _arrow(data), mode="append")
            connection.commit()

    return load


def _pgpq() -> Load:
    from pgpq import ArrowToPostgresBinaryEncoder

    def load(data: Any, db: str) -> None:
        table = _arrow(data)
        encoder = ArrowToPostgresBinaryEncoder(table.schema)
        with psycopg.connect(db) as connection:  # noqa: SIM117
            with connection.cursor().copy("COPY t FROM STDIN (FORMAT binary)") as copy:
                copy.write(encoder.write_header())
                for batch in table.to_batches(16_384):
                    copy.write(encoder.write_batch(batch))
                copy.write(encoder.finish())

    return load


def _psycopg(data: Any, db: str) -> None:
    with psycopg.connect(db) as connection:
        types = [column.type_code for column in connection.execute("TABLE t").description or ()]
        with connection.cursor().copy("COPY t FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["text" if oid == BPCHAR else oid for oid in types])
            for batch in _arrow(data).to_batches(16_384):
                for row in zip(*(column.to_pylist() for column in batch), strict=True):
                    copy.write_row(row)


def _pgvector() -> Load:
    from pgvector.psycopg import register_vector

    def load(data: Any, db: str) -> None:
        with psycopg.connect(db) as connection:
            register_vector(connection)
            with connection.cursor().copy("COPY t FROM STDIN (FORMAT binary)") as copy:
                copy.set_types(["int8", "vector"])
                for row in zip(data["id"].tolist(), data["embedding"], strict=True):
                    copy.write_row(row)

    return load


def _psycopg_wkb(data: Any, db: str) -> None:
    """The server gives each geometry the column's SRID."""
    is_frame = isinstance(data, pandas.DataFrame)
    columns = [data["id"], data["outline"].to_wkb()] if is_frame else data.columns
    with psycopg.connect(db) as connection:  # noqa: SIM117
        with connection.cursor().copy("COPY t FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["int8", "bytea"])
            lists = (column.tolist() if is_frame else column.to_pylist() for column in columns)
            for row in zip(*lists, strict=True):
                copy.write_row(row)


def _side_by_side(load: Load, workers: int) -> Load:
    """Gives a part of the rows to each of several processes, which share them by forking."""

    def part(data: Any, number: int) -> Any:
        if isinstance(data, dict):
            return {name: part(values, number) for name, values in data.items()}
        size = -(-len(data) // workers)
        return data[number * size : (number + 1) * size]

    def load_parts(data: Any, db: str) -> None:
        process = multiprocessing.get_context("fork").Process
        started = [process(target=load, args=(part(data, n), db)) for n in range(workers)]
        for each in started:
            each.start()
        for each in started:
            each.join()
            if each.exitcode != 0:
                sys.exit("a part has failed")

    return load_parts


def _to_sql(method: object) -> Load:
    def load(data: Any, db: str) -> None:
        url = "postgresql+psycopg://"
        engine = sqlalchemy.create_engine(url, creator=lambda: psycopg.connect(db))
        data.to_sql("t", engine, if_exists="append", index=False, method=method)

    return load


LOADERS: dict[str, Callable[[], Load]] = {
    "headrace": lambda: lambda data, db: headrace.load(data, "t", db, no_analyze=True),
    "pass-through": lambda: _through(lambda batch: batch),
    "through pyarrow": lambda: _through(pyarrow.record_batch),
    "adbc_ingest": _adbc,
    "pgpq": _pgpq,
    "psycopg": lambda: _psycopg,
    "pgvector-python": _pgvector,
    "psycopg with WKB": lambda: _psycopg_wkb,
    "to_sql": lambda: _to_sql(None),
    "to_sql_method": lambda: _to_sql(headrace.to_sql_method()),
}


def _in_form(form: str, path: str) -> Any:
    if form == "geopandas":
        import geopandas

        return geopandas.read_parquet(path)
    table = pyarrow.parquet.read_table(path)
    if form == "polars":
        import polars

        return polars.from_arrow(table)
    if form == "numpy":
        numbers = table["embedding"].combine_chunks().flatten().to_numpy()
        return {"id": table["id"].to_numpy(), "embedding": numbers.reshape(len(table), -1)}
    return table.to_pandas() if form == "pandas" else table


def main() -> None:
    loader, form, path, db, workers = sys.argv[1:]
    load = LOADERS[loader]()
    if int(workers) > 1:
        load = _side_by_side(load, int(workers))
    data = _in_form(form, path)
    with time_itself():
        load(data, db)


if __name__ == "__main__":
    main()
