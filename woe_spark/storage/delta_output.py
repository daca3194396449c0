"""Publishes staged Parquet files as one commit of a Delta table, with the optional `deltalake` package.

The files move into the table's folder first, where no reader sees them before the commit. No row is read.
"""

import json
import time
from posixpath import dirname
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, Schema, TableFeatures, transaction
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, create_table_with_add_actions

from woe_spark.io.partitions import Partition, partition_of
from woe_spark.io.spark_types import Field
from woe_spark.locations import for_deltalake, is_hidden

from .files import write_bytes
from .folder import MANIFEST, RECORD, Manifest
from .publish import Staging
from .record import RunRecord


class DeltaStaging(Staging):
    def _put_in_place(self, record: RunRecord) -> None:
        folder = self.folder
        earlier = folder.manifest()
        added = [self._action(name) for name in sorted(self.files()) if not is_hidden(name)]
        place, options = for_deltalake(folder.uri)
        try:
            if folder.fs.exists(f"{folder.path}/_delta_log/") and DeltaTable.is_deltatable(place, options):
                written = self._replace(DeltaTable(place, storage_options=options), added, earlier)
            else:
                written = self._create(added)
        except DeltaError as error:
            reason = " ".join(str(error).split()).rstrip(".")[:300]
            raise folder.refusal(f"cannot be written as a Delta table: {reason}", "Correct that") from None
        beside = {name for name in self.files() if name.startswith("_") and name.endswith((".html", ".json"))}
        self._move(beside, self._new, folder.path)
        self._note(folder.manifest_after(earlier, [MANIFEST, RECORD, *beside], written))
        for name in (f"_runs/{record.id}.json", RECORD):
            write_bytes(f"{folder.uri}/{name}", record.to_json())

    def _create(self, added: list[AddAction]) -> set[Partition]:
        folder = self.folder
        schema = _schema(folder.fields)
        written = self._partitions(added, schema)
        # The folder is marked as ours first, so that a run killed before its commit blocks no other.
        self._note(Manifest(woe_spark_files=[MANIFEST], table=folder.layout))
        self._move({one.path for one in added}, self._new, folder.path)
        place, options = for_deltalake(folder.uri)
        keys = list(folder.partition_by)
        create_table_with_add_actions(place, schema, added, partition_by=keys, storage_options=options)
        return written

    def _replace(self, table: DeltaTable, added: list[AddAction], earlier: Manifest) -> set[Partition]:
        folder = self.folder
        keys = list(folder.partition_by)
        if (found := table.metadata().partition_columns) != keys:
            raise folder.refusal(f"holds a Delta table with partition_by = {found}", "Set the same")
        live = _live_files(table)
        existing = set(live.values())
        written = self._partitions(added, table.schema())
        folder.scope.refuse_stale(existing, written, earlier.sources)
        replaced = folder.scope.replaced(existing, written) if keys else existing
        stored = json.loads(table.schema().to_json())["fields"]
        keeps_rows = replaced != existing
        if keeps_rows:
            folder.require_types(_types(stored), _types(folder.fields))
        self._move({one.path for one in added}, self._new, folder.path)
        if not keeps_rows:
            _allow_zoneless_times(table, folder.fields)
            table.create_write_transaction([*added], "overwrite", _schema(folder.fields), keys)
            return written
        if new := [field for field in folder.fields if field["name"] not in _types(stored)]:
            table.alter.add_columns(_schema(new).fields)
        self._commit(table, added, live, replaced)
        return written

    def _commit(
        self, table: DeltaTable, added: list[AddAction], live: dict[str, Partition], replaced: set[Partition]
    ) -> None:
        keys = list(self.folder.partition_by)
        leaving = [name for name, one in live.items() if one in replaced]
        shared = {pair for pair in next(iter(replaced), ()) if all(pair in one for one in replaced)}
        filters = [(key, "=", value) for key, value in shared if value is not None]
        # deltalake's filters can pick one partition, with all below it, but not any set of them.
        if len(filters) == len(shared) and {one for one in live.values() if shared <= set(one)} == replaced:
            table.create_write_transaction([*added], "overwrite", table.schema(), keys, filters)
            return
        if leaving and not hasattr(transaction, "RemoveAction"):
            problem = "has several partitions to replace at once, which needs deltalake 1.7"
            raise self.folder.refusal(problem, "Upgrade it, or run each with --partition")
        removed = [transaction.RemoveAction(name, True, _now()) for name in leaving]
        table.create_write_transaction([*removed, *added], "append", table.schema(), keys)

    def _action(self, name: str) -> AddAction:
        with self._fs.open(f"{self._new}/{name}", "rb") as file:
            stats = json.dumps({"numRecords": pq.read_metadata(file).num_rows})
        size = self._fs.size(f"{self._new}/{name}")
        return AddAction(name, size, dict(partition_of(dirname(name))), _now(), True, stats)

    def _partitions(self, added: list[AddAction], schema: Schema) -> set[Partition]:
        """Their values as the table's types print them."""
        types = pa.schema(schema.to_arrow())
        values = [one.partition_values.items() for one in added]
        return {
            tuple((key, self._value(key, text, types.field(key).type)) for key, text in v) for v in values
        }

    def _value(self, key: str, text: str | None, kind: pa.DataType) -> str | None:
        if pa.types.is_timestamp(kind):
            problem = f"cannot be a Delta table partitioned by the timestamp {key!r}"
            raise self.folder.refusal(problem, "Partition it by a date")
        try:
            value = _text(pa.scalar(text, pa.string()).cast(kind).as_py())
        except pa.ArrowException:
            value = None
        if value != text and (value is None or pa.types.is_integer(kind)):
            problem = f"holds {key!r} as {kind}, which cannot keep the value {text!r}"
            raise self.folder.refusal(problem, "Give it one type in input.types")
        return value

    def _note(self, manifest: Manifest) -> None:
        write_bytes(f"{self.folder.uri}/{MANIFEST}", manifest.to_json())


def _live_files(table: DeltaTable) -> dict[str, Partition]:
    if not table.file_uris():
        return {}
    keys = table.metadata().partition_columns
    actions = pa.table(table.get_add_actions()).select(["path", "partition"] if keys else ["path"])
    return {
        unquote(one["path"]): tuple((key, _text(one["partition"][key])) for key in keys)
        for one in actions.to_pylist()
    }


def _allow_zoneless_times(table: DeltaTable, fields: list[Field]) -> None:
    """deltalake would commit such a column without the feature, and nothing could then open the table."""
    is_allowed = "timestampNtz" in (table.protocol().reader_features or ())
    if not is_allowed and '"timestamp_ntz"' in json.dumps([field["type"] for field in fields]):
        table.alter.add_feature(TableFeatures.TimestampWithoutTimezone, allow_protocol_versions_increase=True)


def _schema(fields: list[Field]) -> Schema:
    """A later run may have nulls where this one has none."""
    nullable = [field | {"nullable": True, "metadata": {}} for field in fields]
    return Schema.from_json(json.dumps({"type": "struct", "fields": nullable}))


def _types(fields: list[Field]) -> dict[str, Any]:
    return {field["name"]: field["type"] for field in fields}


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _now() -> int:
    return int(time.time() * 1000)
