"""Writes Hudi tables file by file, for tests, the demo and benchmarks. It merges nothing itself.

A file group is named by its partition's path and its id, as in "city=oslo/g1".
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

import avro_writer as avro

Row = Mapping[str, Any]
TEXT = ["null", "string"]
META = ("commit_time", "commit_seqno", "record_key", "partition_path", "file_name")
META_FIELDS = {f"_hoodie_{name}": TEXT for name in META}
_TEXTS = {"type": "array", "items": "string"}
_REPLACED = {"partitionToReplaceFileIds": {"type": "map", "values": _TEXTS}}
_STAT = {"fileId": TEXT, "path": TEXT, "prevCommit": TEXT, "numWrites": "long"}
_STATS = {"type": "map", "values": {"type": "array", "items": avro.record("Stat", _STAT)}}
_EXTRA = {"type": "map", "values": "string"}
_COMMIT = avro.record(
    "Commit", {"partitionToWriteStats": _STATS, "extraMetadata": _EXTRA, **_REPLACED}
)
_CLEANED = {"type": "map", "values": avro.record("Partition", {"successDeleteFiles": _TEXTS})}
_ARCHIVED = avro.record(
    "Entry",
    dict.fromkeys(("commitTime", "actionType", "actionState"), TEXT)
    | {"hoodieReplaceCommitMetadata": avro.record("Replace", _REPLACED)},
)


def arrow_type(kind: Any) -> Any:
    if isinstance(kind, tuple | list):
        return arrow_type(next(it for it in kind if it != "null"))
    if isinstance(kind, str):
        names = {"int": "int32", "long": "int64", "bytes": "binary", "boolean": "bool"}
        return pa.type_for_alias(names.get(kind, kind))
    match kind.get("logicalType", kind["type"]):
        case "timestamp-micros" | "timestamp-millis" as name:
            return pa.timestamp("us" if name.endswith("micros") else "ms", "UTC")
        case "date":
            return pa.date32()
        case "array":
            return pa.list_(arrow_type(kind["items"]))
        case "map":
            return pa.map_(pa.string(), arrow_type(kind["values"]))
        case _:
            return pa.struct({field["name"]: arrow_type(field["type"]) for field in kind["fields"]})


class Table:
    """`fields` gives each column's Avro type. Property names lack "hoodie."; None removes one."""

    def __init__(
        self,
        path: Path,
        fields: Mapping[str, Any],
        version: int = 6,
        properties: Mapping[str, str | None] | None = None,
    ) -> None:
        self.path, self.fields, self.version = path, dict(fields), version
        self.timeline = path / (".hoodie/timeline" if version >= 8 else ".hoodie")
        self.timeline.mkdir(parents=True)
        self.properties: dict[str, str | None] = {
            "table.name": "generated",
            "table.type": "MERGE_ON_READ",
            "table.version": str(version),
            "timeline.layout.version": "2" if version >= 8 else "1",
            "table.recordkey.fields": "id",
            "table.precombine.field": "ts" if "ts" in fields else None,
        }
        self.configure(properties or {})
        self.commits: list[Commit] = []
        self.slices: dict[str, str] = {}  # the instant of each group's newest slice
        self._clock = 20260101000000000

    def configure(self, properties: Mapping[str, str | None]) -> None:
        self.properties |= properties
        lines = [f"hoodie.{k}={v}\n" for k, v in self.properties.items() if v is not None]
        (self.path / ".hoodie/hoodie.properties").write_text("".join(lines))

    def tick(self) -> str:
        self._clock += 10
        return str(self._clock)

    def commit(self, instant: str | None = None) -> "Commit":
        """Begins one. As a context manager, it completes at the end."""
        return Commit(self, instant or self.tick())

    def finish(self, instant: str, action: str, content: bytes) -> Path:
        times = f"{instant}_{self.tick()}" if self.version >= 8 else instant
        draft = self.path / ".hoodie/draft"
        draft.write_bytes(content)
        return draft.rename(self.timeline / f"{times}.{action}")

    def clean(self, files: Sequence[Path]) -> None:
        partitions: dict[str, dict[str, list[str]]] = {}
        for file in files:
            partition = "/".join(file.parent.relative_to(self.path).parts)
            done = partitions.setdefault(partition, {"successDeleteFiles": []})
            done["successDeleteFiles"].append(file.name)
            file.unlink()
        schema = avro.record("Clean", {"partitionMetadata": _CLEANED})
        self.finish(self.tick(), "clean", avro.container(schema, {"partitionMetadata": partitions}))

    def archive(self, before: str) -> None:
        """Moves the instants older than that one out of the active timeline."""
        for file in self.timeline.glob("[0-9]*"):
            if file.name[:17] < before:
                file.unlink()
        old = [commit for commit in self.commits if commit.instant < before]
        folder = self.timeline / ("history" if self.version >= 8 else "archived")
        folder.mkdir(exist_ok=True)
        if self.version < 8:
            entries = [
                {
                    "commitTime": commit.instant,
                    "actionType": commit.action,
                    "actionState": "COMPLETED",
                    "hoodieReplaceCommitMetadata": commit.metadata,
                }
                for commit in old
            ]
            log = avro.avro_block({}, _ARCHIVED, entries)
            (folder / ".commits_.archive.1_1-0-1").write_bytes(log)
            return
        columns = {
            "instantTime": pa.array([commit.instant for commit in old], pa.string()),
            "completionTime": pa.array([commit.file.stem[18:] for commit in old], pa.string()),
            "action": pa.array([commit.action for commit in old], pa.string()),
            "metadata": pa.array([avro.container(_COMMIT, c.metadata) for c in old], pa.binary()),
        }
        pq.write_table(pa.table(columns), folder / "0_1_0.parquet")
        (folder / "manifest_1").write_text('{"files": [{"fileName": "0_1_0.parquet"}]}')
        (folder / "_version_").write_text("1")


class Commit:
    file: Path  # the completed one

    def __init__(self, table: Table, instant: str) -> None:
        self.table, self.instant, self.action = table, instant, "commit"
        self.fields = META_FIELDS | table.fields
        self.metadata: dict[str, Any] = {
            "partitionToWriteStats": {},
            "partitionToReplaceFileIds": {},
            "extraMetadata": {"schema": json.dumps(avro.record("Row", table.fields))},
        }
        (table.timeline / f"{instant}.commit.requested").touch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.complete()

    def complete(self) -> None:
        is_avro = self.table.version >= 8
        content = (
            avro.container(_COMMIT, self.metadata)
            if is_avro
            else json.dumps(self.metadata).encode()
        )
        self.file = self.table.finish(self.instant, self.action, content)
        self.table.commits.append(self)

    def undo(self) -> None:
        """Takes it off the timeline, as a rollback does, and leaves its data files."""
        for file in self.table.timeline.glob(f"{self.instant}*"):
            file.unlink()
        self.table.commits = [other for other in self.table.commits if other is not self]

    def with_meta(self, rows: Sequence[Row]) -> list[Row]:
        if self.table.properties.get("populate.meta.fields") == "false":
            return list(rows)
        keys = (self.table.properties["table.recordkey.fields"] or "id").split(",")
        label = "{0}:{1}" if len(keys) > 1 else "{1}"
        return [
            {
                "_hoodie_commit_time": self.instant,
                "_hoodie_record_key": ",".join(label.format(key, row.get(key)) for key in keys),
                **row,
            }
            for row in rows
        ]

    def arrow(self, rows: Sequence[Row]) -> Any:
        schema = pa.schema({name: arrow_type(kind) for name, kind in self.fields.items()})
        return pa.Table.from_pylist(self.with_meta(rows), schema)

    def base(self, group: str, rows: Any, compression: str = "gzip") -> Path:
        """The rows are dictionaries, or an Arrow table that has the meta columns."""
        name = f"{group.rpartition('/')[2]}_0-1-1_{self.instant}.parquet"
        path = self._add_file(group, name, len(rows))
        self.table.slices[group] = self.instant
        content = self.arrow(rows) if isinstance(rows, list) else rows
        pq.write_table(content, path, compression=compression, store_schema=False)
        return path

    def append(self, group: str, blocks: bytes, count: int = 1) -> Path:
        self.action = "deltacommit"
        has_own_log = self.table.version >= 8
        instant = self.instant if has_own_log else self.table.slices.get(group, self.instant)
        path = self._add_file(group, f".{group.rpartition('/')[2]}_{instant}.log.1_0-1-1", count)
        self.table.slices.setdefault(group, instant)
        with path.open("ab") as log:
            log.write(blocks)
        return path

    def block(self, rows: Sequence[Row], header: Mapping[int, str] | None = None) -> bytes:
        entries = {avro.INSTANT: self.instant, **(header or {})}
        return avro.avro_block(entries, avro.record("Row", self.fields), self.with_meta(rows))

    def log(self, group: str, rows: Sequence[Row]) -> Path:
        return self.append(group, self.block(rows), len(rows))

    def partial(self, group: str, rows: Sequence[Row]) -> Path:
        """As MERGE INTO writes them: with the first row's fields alone, but for the key."""
        fields = META_FIELDS | {name: self.fields[name] for name in rows[0] if name != "id"}
        entries = {avro.INSTANT: self.instant, avro.PARTIAL: "true"}
        block = avro.avro_block(entries, avro.record("Row", fields), self.with_meta(rows))
        return self.append(group, block, len(rows))

    def delete(self, group: str, *keys: object, ordering: object = 0) -> Path:
        payload = avro.deletes(group.rpartition("/")[0], [(str(key), ordering) for key in keys])
        return self.append(group, avro.delete_block(self.instant, payload), len(keys))

    def replace(self, group: str) -> None:
        self.action = "replacecommit"
        partition, _, file_id = group.rpartition("/")
        self.metadata["partitionToReplaceFileIds"].setdefault(partition, []).append(file_id)

    def _add_file(self, group: str, name: str, count: int) -> Path:
        partition, _, file_id = group.rpartition("/")
        folder = self.table.path / partition
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".hoodie_partition_metadata").write_text(
            f"commitTime={self.instant}\npartitionDepth={len(Path(partition).parts)}\n"
        )
        stat = {
            "fileId": file_id,
            "path": str(Path(partition, name)),
            "prevCommit": self.table.slices.get(group, "null"),
            "numWrites": count,
        }
        self.metadata["partitionToWriteStats"].setdefault(partition, []).append(stat)
        return folder / name
