"""A seeded stream of Debezium changes to one table: 70% inserts, 25% updates and 5% deletes."""

import base64
import itertools
import json
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

TABLE = """CREATE TABLE t (id bigint PRIMARY KEY, customer int NOT NULL, status text NOT NULL,
    amount numeric(12,2), quantity int, note text, updated timestamp)"""
COLUMNS = ("id", "customer", "status", "amount", "quantity", "note", "updated")
EPOCH = datetime(1970, 1, 1)
SOURCE = {
    **{"version": "3.3.1.Final", "connector": "postgresql", "name": "shop", "ts_ms": 1735689600000},
    **{
        "snapshot": "false",
        "db": "shop",
        "sequence": '["24023119","24023128"]',
        "schema": "public",
    },
    **{"table": "t", "txId": 555, "lsn": 24023128},
}

_POSITIONS = itertools.count(24023128, 8)

Row = dict[str, Any]


def _field(name: str, kind: str, /, **more: object) -> Row:
    return {"type": kind, "optional": name != "id", **more, "field": name}


_ROW_FIELDS = [
    _field("id", "int64"),
    _field("customer", "int32"),
    _field("status", "string"),
    _field("amount", "bytes", name="org.apache.kafka.connect.data.Decimal", version=1,
           parameters={"scale": "2", "connect.decimal.precision": "12"}),
    _field("quantity", "int32"),
    _field("note", "string"),
    _field("updated", "int64", name="io.debezium.time.MicroTimestamp", version=1),
]  # fmt: skip
_SOURCE_FIELDS = [_field(k, "int64" if isinstance(v, int) else "string") for k, v in SOURCE.items()]
KEY_SCHEMA = {
    "type": "struct",
    "fields": _ROW_FIELDS[:1],
    "optional": False,
    "name": "shop.public.t.Key",
}
VALUE_SCHEMA = {
    "type": "struct",
    "fields": [
        {**_field("before", "struct", fields=_ROW_FIELDS), "name": "shop.public.t.Value"},
        {**_field("after", "struct", fields=_ROW_FIELDS), "name": "shop.public.t.Value"},
        {
            **_field("source", "struct", fields=_SOURCE_FIELDS),
            "name": "io.debezium.connector.postgresql.Source",
        },
        _field("op", "string"),
        _field("ts_ms", "int64"),
    ],
    "optional": False,
    "name": "shop.public.t.Envelope",
}


def values_of(row: Row) -> tuple[Any, ...]:
    cents = int.from_bytes(base64.b64decode(row["amount"]), signed=True)
    updated = EPOCH + timedelta(microseconds=row["updated"])
    amount = Decimal(cents).scaleb(-2)
    return row["id"], row["customer"], row["status"], amount, row["quantity"], row["note"], updated


def _text(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


_ENVELOPES = [f'{{"schema":{_text(s)},"payload":%s}}' for s in (KEY_SCHEMA, VALUE_SCHEMA)]


class History:
    """`rows` is the table after the messages that have been taken."""

    def __init__(self, table: str = "t", first_key: int = 0) -> None:
        self.rows: dict[int, Row] = {}
        self._table = table
        self._chance = random.Random(7 + first_key)
        self._numbers = itertools.count(first_key)
        self._keys: list[int] = []

    def messages(self, changes: int, enveloped: bool) -> Iterator[tuple[str, str | None]]:
        """Keys and values, with a tombstone after each delete."""
        for _ in range(changes):
            op, key = self._choose(next(self._numbers))
            message = self._change(op, key, enveloped)
            yield message
            if op == "d":
                yield message[0], None

    def lone_insert(self, enveloped: bool) -> tuple[int, tuple[str, str]]:
        """The id and the message of a row that never changes, and so shows how far a reader is."""
        key = next(self._numbers)
        return key, self._change("c", key, enveloped)

    def _change(self, op: str, key: int, enveloped: bool) -> tuple[str, str]:
        lsn = next(_POSITIONS)
        source = SOURCE | {"table": self._table, "lsn": lsn, "sequence": f'["{lsn - 1}","{lsn}"]'}
        event = {"before": None, "after": None, "source": source, "op": op, "ts_ms": 1735689600000}
        if op == "d":
            event["before"] = {"id": self.rows.pop(key)["id"]}
        else:
            event["after"] = self.rows[key] = self._row(key)
        forms = _ENVELOPES if enveloped else ["%s", "%s"]
        return forms[0] % _text({"id": key}), forms[1] % _text(event)

    def _choose(self, number: int) -> tuple[str, int]:
        """Any row that exists is as likely to change as any other, so few changes can be folded."""
        draw, keys = self._chance.random(), self._keys
        if draw < 0.7 or not keys:
            keys.append(number)
            return "c", number
        place = self._chance.randrange(len(keys))
        keys[place], keys[-1] = keys[-1], keys[place]
        return ("u", keys[-1]) if draw < 0.95 else ("d", keys.pop())

    def _row(self, key: int) -> Row:
        chance = self._chance
        return {
            "id": key,
            "customer": chance.randrange(100_000),
            "status": chance.choice(["new", "paid", "packed", "shipped"]),
            "amount": base64.b64encode(chance.randrange(1 << 22).to_bytes(3)).decode(),
            "quantity": chance.randrange(1, 50),
            "note": f"leave at door {chance.getrandbits(64):x}",
            "updated": 1735689600000000 + chance.randrange(10**12),
        }
