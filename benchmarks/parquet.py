"""Rewrites a shape's CSV file as Parquet."""

import json
import re
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.compute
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


def _with_wkb(table: Any, place: int) -> Any:
    """GeoParquet has plain WKB, so the SRID and its flag go from each of the server's polygons."""
    name = table.column_names[place]
    wkb = [bytes.fromhex("0103000000" + text[18:]) for text in table[name].to_pylist()]
    geo = {"version": "1.0.0", "primary_column": name, "columns": {name: {"encoding": "WKB"}}}
    return table.set_column(place, name, [wkb]).replace_schema_metadata({"geo": json.dumps(geo)})


def convert(shape: Shape, csv: Path, destination: Path) -> None:
    options = pyarrow.csv.ConvertOptions(
        column_types={name: _arrow_type(sql_type) for name, sql_type in shape.columns.items()},
        null_values=[shape.null],
        strings_can_be_null=True,
    )
    table = pyarrow.csv.read_csv(csv, convert_options=options)
    for place, (name, sql_type) in enumerate(shape.columns.items()):
        if size := re.fullmatch(r"vector\((\d+)\)", sql_type):
            numbers = pyarrow.compute.split_pattern(
                pyarrow.compute.utf8_trim(table[name], "[]"), ","
            )
            table = table.set_column(
                place, name, numbers.cast(pyarrow.list_(pyarrow.float32(), int(size[1])))
            )
        if sql_type.startswith("geometry"):
            table = _with_wkb(table, place)
    pyarrow.parquet.write_table(table, destination, row_group_size=ROW_GROUP_ROWS)
