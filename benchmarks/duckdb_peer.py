"""One load of table `t` by DuckDB's postgres extension: duckdb_peer.py [FILE NULL CONNINFO]

It prints its own figures, without the start of Python. With no arguments, it only finds out
whether the extension is installed.
"""

import sys

import duckdb

from measure import time_itself


def main() -> None:
    session = duckdb.connect(config={"autoinstall_known_extensions": False})
    session.load_extension("postgres")
    if len(sys.argv) == 1:
        return
    file, null, db = sys.argv[1:]
    with time_itself():
        session.execute(f"ATTACH '{db}' AS server (TYPE postgres)")
        session.execute(f"COPY server.t FROM '{file}' (FORMAT csv, HEADER, NULLSTR '{null}')")


if __name__ == "__main__":
    main()
