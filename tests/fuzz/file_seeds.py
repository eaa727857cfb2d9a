"""Writes a few valid inputs for the fuzzers of files to start from: file_seeds.py CORPUS"""

import io
import json
import sys
from pathlib import Path

import fastavro

SHEET = """<x><si><r><t>a_x000D_</t></r><rPh><t>b</t></rPh></si>
<numFmts><numFmt numFmtId="164" formatCode="[h]:mm"/></numFmts>
<cellXfs><xf/><xf numFmtId="22"/><xf numFmtId="164"/></cellXfs><sheetData>
<row r="2"><c r="B2" t="s"><v>0</v></c><c s="1"><v>45296.5</v></c><c s="2"><f/><v>1E-1</v></c></row>
<row><c t="b"><v>1</v></c><c t="inlineStr"><is><t>c</t></is></c></row></sheetData></x>"""


def avro(codec):
    kinds = {"a": ["null", "long"], "b": {"type": "array", "items": "string"}}
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    rows = [{"a": 1, "b": ["x"]}, {"a": None, "b": []}]
    schema = {"type": "record", "name": "r", "fields": fields}
    fastavro.writer(file := io.BytesIO(), schema, rows, codec, sync_marker=b"0123456789abcdef")
    return file.getvalue()


def reject(raw, **reading):
    reading |= {"match": "name"}
    return json.dumps({"input": "k=v/a", "line": 2, "raw": raw, "reading": reading}).encode()


TYPED = [
    {"name": "a", "type": "list of decimal(2)"},
    {"name": "b", "type": "bytes", "absent": True},
    {"name": "c", "type": "timestamptz", "offset": 60},
]
SEEDS = {
    "rejects": [
        reject('1;;"b\nc";', format="csv", delimiter=";", blank_fields=[1], fields=["a", "b", "c"]),
        reject("a\\tb", format="text", null_as=["\\N"], fields=["a"], backslashes_must_be="data"),
        reject("[1.5],\\x41,2024-01-01 00:00:00+00", format="values", fields=TYPED),
        reject('{"a": 1}', format="jsonl", fields=[{"name": "a", "date_order": "dmy"}]),
        b'{"raw": "1,2", "header": "a,b"}',
        b'{"raw": "1", "table": "t", "storage": "0", "options": ["set=1"], "version": "0",'
        b' "run": "2024-01-01T00:00:00.000000Z", "state": "missing"}',
    ],
    "avro_file": [avro(codec) for codec in ("null", "deflate", "snappy", "bzip2")],
    "line_protocol": [b'm,a=b\\ c f=1.5e3,i=-2i,s="x\\"\ny",t=T 17\nm u=1u\n'],
    "pgoutput": [
        b"R\0\0\0\1s\0t\0d\0\2\1a\0"
        + bytes(8)
        + b"\0b\0"
        + bytes(8)
        + b"U\0\0\0\1K\0\2t\0\0\0\1xnN\0\2t\0\0\0\1yuT\0\0\0\1\0\0\0\0\1"
    ],
    "json_documents": [b'\0[{"a": "]\\""},\n 1, "x"]', b'\2{"a": [{"b": [{"c": [1]}]}, null]}'],
    "xlsx_sheet": [SHEET.encode(), b"45296.5 yyyy-mm-dd hh:mm"],
}

for target, seeds in SEEDS.items():
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)
