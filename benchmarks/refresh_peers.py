"""Replaces the rows of `t` as a peer does it safely: refresh_peers.py PEER FILE URL FOLDER

It runs in an environment of its own, and prints its figures without the start of Python.
"""

import os
import sys
from importlib.resources import files

from measure import time_itself


def by_duckdb(file: str, url: str, _: str) -> None:
    import duckdb

    session = duckdb.connect(config={"autoinstall_known_extensions": False})
    kind = file.rpartition(".")[2]
    for name in "postgres_scanner", *{"avro": ["avro"], "xlsx": ["excel"]}.get(kind, []):
        folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        session.load_extension(str(folder / f"{name}.duckdb_extension"))
    if kind == "arrow":
        import pyarrow.dataset

        session.register("batches", pyarrow.dataset.dataset(file, format="ipc"))
    sources = {
        "arrow": "batches",
        "avro": f"read_avro('{file}')",
        "json": f"read_json('{file}')",
        "xlsx": f"read_xlsx('{file}')",
    }
    with time_itself():
        session.execute(f"SET TimeZone = UTC; ATTACH '{url}' AS server (TYPE postgres)")
        session.execute("BEGIN; CALL postgres_execute('server', 'TRUNCATE t')")
        if kind in sources:
            session.execute(f"INSERT INTO server.t FROM {sources[kind]}; COMMIT")
        else:
            session.execute(f"COPY server.t FROM '{file}' (FORMAT csv, HEADER); COMMIT")


def by_dlt(file: str, url: str, folder: str) -> None:
    """From Arrow batches by COPY, which is its fastest way, into a staging table."""
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    os.environ["DLT_DATA_DIR"] = folder
    os.environ["DESTINATION__REPLACE_STRATEGY"] = "insert-from-staging"
    import dlt
    import pyarrow.csv

    with time_itself():
        rows = pyarrow.csv.open_csv(file, pyarrow.csv.ReadOptions(block_size=16 << 20))
        pipeline = dlt.pipeline(
            "refresh", destination=dlt.destinations.postgres(url), dataset_name="public"
        )
        pipeline.run(
            iter(rows),
            table_name="t",
            write_disposition="replace",
            loader_file_format="csv",
            columns={"token": {"data_type": "text"}},
        )


if __name__ == "__main__":
    {"duckdb": by_duckdb, "dlt": by_dlt}[sys.argv[1]](*sys.argv[2:])
