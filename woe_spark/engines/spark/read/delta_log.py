"""What a Delta table's log says of one version, as the optional `deltalake` package reads it."""

import datetime as dt
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa

from woe_spark.engines.pieces import PartitionValues
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.locations import filesystem, for_deltalake, for_people, locate

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_USE_SOURCE = "Start Spark with its Delta source, the package io.delta:delta-spark"
# Column mapping changes how files are read only once it is switched on.
_PLAIN_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "columnMapping"}


@dataclass(frozen=True)
class Snapshot:
    uri: str
    version: int
    # The columns as Spark's JSON, and as Arrow's types.
    schema: dict[str, Any]
    arrow_schema: pa.Schema
    files: dict[str, PartitionValues]


def read_snapshot(path: str, options: Mapping[str, str]) -> Snapshot:
    """Refuses a table whose rows are anything but those of its live files."""
    table, uri = _open(path, {key.lower(): value for key, value in options.items()}), locate(path)
    # Older deltalake cannot list the actions of a table without files.
    actions = pa.table(table.get_add_actions() if table.file_uris() else {"path": [], "deletion_vector": []})
    needed = set(table.protocol().reader_features or ()) - _PLAIN_FEATURES
    if table.metadata().configuration.get("delta.columnMapping.mode", "none").lower() != "none":
        needed.add("columnMapping")
    if "deletion_vector" in actions.column_names and actions["deletion_vector"].null_count == len(actions):
        needed.discard("deletionVectors")
    if needed:
        raise DataError(f"The Delta table {for_people(uri)} uses {listing(sorted(needed))}. {_USE_SOURCE}.")
    keys, files = table.metadata().partition_columns, {}
    for row, name in enumerate(map(unquote, actions["path"].to_pylist())):
        # A shallow clone names another table's files in full.
        file = locate(name) if ":/" in name or name.startswith("/") else f"{uri}/{name}"
        files[file] = {key: actions["partition"][row][key] for key in keys}
    schema = table.schema()
    columns = json.loads(schema.to_json()), pa.schema(schema.to_arrow())
    return Snapshot(uri, table.version(), *columns, dict(sorted(files.items())))


def _open(path: str, options: dict[str, str]) -> Any:
    try:
        import deltalake
    except ImportError:
        remedy = f'{_USE_SOURCE}, or run: pip install ".[delta]"'
        raise SettingsError(f"The input {for_people(path)} is a Delta table. {remedy}") from None
    version, time = options.pop("versionasof", None), options.pop("timestampasof", None)
    if options or (version and time):
        raise SettingsError(
            "Without Spark's Delta source, input.options may hold just one of versionAsOf and timestampAsOf."
        )
    place, storage = for_deltalake(path)
    try:
        number = None if version is None else int(version)
        if time is not None:
            number = _version_at(path, time)
        return deltalake.DeltaTable(place, number, storage)
    except (deltalake.exceptions.DeltaError, OSError, ValueError, OverflowError) as error:
        at = f" at {version or time}" if version or time else ""
        reason = " ".join(str(error).split()).rstrip(".")[:300]
        raise DataError(
            f"The Delta table {for_people(path)} cannot be read{at}: {reason}. Check it and input.options."
        ) from None


def _version_at(path: str, time: str) -> int:
    """The last version committed by then. deltalake would go by the files' times, which a copy changes."""
    moment = _zoned(dt.datetime.fromisoformat(time.replace("Z", "+00:00")))
    fs, table = filesystem(path)
    files = fs.ls(f"{table}/_delta_log", detail=False)
    commits = {int(found[1]): file for file in files if (found := re.search(r"/(\d{20})\.json$", file))}
    next_is_dated = True
    for version in sorted(commits, reverse=True):
        stated = _stated_time(fs, commits[version])
        if (stated or _zoned(fs.modified(commits[version]))) <= moment:
            # This file is younger than its commit, so the next file's time proves nothing.
            if not next_is_dated and _zoned(fs.modified(commits[version])) > moment:
                raise ValueError(f"its log does not say when version {version + 1} was made; use versionAsOf")
            return version
        next_is_dated = stated is not None
    raise ValueError("it has no version so old")


def _zoned(time: dt.datetime) -> dt.datetime:
    """A time without a zone is in UTC, as are those of older fsspec."""
    return time if time.tzinfo else time.replace(tzinfo=dt.timezone.utc)


def _stated_time(fs: "AbstractFileSystem", commit: str) -> dt.datetime | None:
    with fs.open(commit) as lines:
        actions = (json.loads(line) for line in lines if b'"commitInfo"' in line)
        info: dict[str, Any] = next((one["commitInfo"] for one in actions if one.get("commitInfo")), {})
    millis = info.get("inCommitTimestamp") or info.get("timestamp")
    return dt.datetime.fromtimestamp(millis / 1000, dt.timezone.utc) if millis else None
