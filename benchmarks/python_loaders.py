"""One load of table `t` from memory: python_loaders.py LOADER arrow|pandas PARQUET_FILE CONNINFO

It prints its own figures, since starting Python and reading the file are no part of the load.
"""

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
    "to_sql": lambda: _to_sql(None),
    "to_sql_method": lambda: _to_sql(headrace.to_sql_method()),
}


def main() -> None:
    loader, form, path, db = sys.argv[1:]
    load = LOADERS[loader]()
    data = pyarrow.parquet.read_table(path)
    if form == "pandas":
        data = data.to_pandas()
    with time_itself():
        load(data, db)


if __name__ == "__main__":
    main()
