"""Rewrites a shape's CSV file as Parquet."""

import re
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.csv
import pyarrow.parquet

from shapes import Shape

ROW_GROUP_ROWS = 131_072


def _arrow_type(sql_type: str) -> Any:
    if numeric := re.fullmatch(r"numeric\((\d+),(\d+)\)", sql_type):
        return pyarrow.decimal128(int(numeric[1]), int(numeric[2]))
    # uuid and jsonb stay strings, as most writers leave them.
    return {
        "int": pyarrow.int32(),
        "bigint": pyarrow.int64(),
        "float8": pyarrow.float64(),
        "date": pyarrow.date32(),
        "timestamptz": pyarrow.timestamp("us", "UTC"),
    }.get(sql_type, pyarrow.string())


def convert(shape: Shape, csv: Path, destination: Path) -> None:
    options = pyarrow.csv.ConvertOptions(
        column_types={name: _arrow_type(sql_type) for name, sql_type in shape.columns.items()},
        null_values=[shape.null],
        strings_can_be_null=True,
    )
    table = pyarrow.csv.read_csv(csv, convert_options=options)
    pyarrow.parquet.write_table(table, destination, row_group_size=ROW_GROUP_ROWS)
