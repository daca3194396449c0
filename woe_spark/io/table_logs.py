"""The logs of folders whose files are not all rows.

Table formats keep deleted rows, and streaming sinks keep leftovers. Delta's log is read by the optional
`deltalake` package.
"""

import datetime as dt
import json
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa

from woe_spark.engines.pieces import PartitionValues
from woe_spark.errors import DataError, NeedsSpark, listing
from woe_spark.locations import filesystem, for_deltalake, for_people, locate

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

DELTA = "_delta_log"
HUDI = ".hoodie"
ICEBERG = "metadata"
SINK = "_spark_metadata"

_LOG_ENTRY = re.compile(
    r"(|.*/)(?:(_delta_log|\.hoodie|_spark_metadata)/.*|(metadata)/[^/]*\.metadata\.json(?:\.gz)?)"
)
_REMEDIES = {
    DELTA: ("Delta", "Give the table's own folder as the input, and choose partitions with input.filter"),
    HUDI: ("Hudi", 'Give the table\'s own folder as the input, and set input.format = "hudi"'),
    ICEBERG: ("Iceberg", "Read it through its catalog, with --input-table"),
}
_USE_SOURCE = "Start Spark with its Delta source, the package io.delta:delta-spark"
# Column mapping changes how files are read only once it is switched on.
_HARMLESS_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "columnMapping"}


def logs_among(names: Iterable[str]) -> set[tuple[str, str]]:
    """The folder and the kind of each table's log that has a file among `names`."""
    entries = filter(None, map(_LOG_ENTRY.fullmatch, names))
    return {(entry[1].rstrip("/"), entry[2] or entry[3]) for entry in entries}


def logs_above(fs: "AbstractFileSystem", paths: Collection[str]) -> set[tuple[str, str]]:
    """The same for the folders that hold `paths`, at any height."""
    folders = {str(parent) for path in paths for parent in PurePosixPath(path).parents} - {".", "/"}
    found = set()
    for folder in folders:
        # A policy may forbid looking above the input.
        with suppress(OSError):
            found |= {(folder, log) for log in (DELTA, HUDI, SINK) if fs.isdir(f"{folder}/{log}")}
            if f"{folder}/data" in folders or f"{folder}/data" in paths:
                found |= logs_among(fs.ls(f"{folder}/{ICEBERG}", detail=False))
    return found


def refusal(source: object, table: str, log: str) -> DataError:
    kind, remedy = _REMEDIES[log]
    return DataError(
        f"The input {source} has files of the {kind} table {table}, which may hold deleted rows. {remedy}."
    )


def committed_names(fs: "AbstractFileSystem", sink: str) -> set[str]:
    """The names of the files that a streaming sink has committed. Each holds a UUID, so a sink may move."""
    batches = sorted(
        (int(batch[1]), bool(batch[2]), name)
        for name in fs.ls(f"{sink}/{SINK}", detail=False)
        if (batch := re.search(r"/(\d+)(\.compact)?$", name))
    )
    # A compacted batch repeats all before it. Each begins with a line that gives the log's version.
    start = max((number for number, is_compact, _ in batches if is_compact), default=0)
    logs = [fs.cat_file(name) for number, _, name in batches if number >= start]
    try:
        entries = [json.loads(line) for log in logs for line in log.splitlines()[1:]]
        return {unquote(posixpath.basename(one["path"])) for one in entries if one["action"] == "add"}
    except (ValueError, KeyError):
        raise DataError(f"The streaming sink's log {sink}/{SINK} is damaged. Restore it.") from None


@dataclass(frozen=True)
class Snapshot:
    """One version of a Delta table."""

    uri: str
    version: int
    # The columns as Spark's JSON, and as Arrow's types.
    schema: dict[str, Any]
    arrow_schema: pa.Schema
    files: dict[str, PartitionValues]
    # The bytes of those files.
    size: int


def read_snapshot(
    path: str, options: Mapping[str, str], partition: Mapping[str, str] | None = None
) -> Snapshot:
    """Refuses a table whose rows are anything but those of its live files.

    It may leave out the files of other partitions than the one given, but some of their rows can remain.
    """
    uri = locate(path)
    table = _open(path, {key.lower(): value for key, value in options.items()})
    # Older deltalake cannot list the actions of a table without files.
    actions = pa.table(table.get_add_actions() if table.file_uris() else {"path": [], "deletion_vector": []})
    needed = set(table.protocol().reader_features or ()) - _HARMLESS_FEATURES
    if table.metadata().configuration.get("delta.columnMapping.mode", "none").lower() != "none":
        needed.add("columnMapping")
    if "deletion_vector" in actions.column_names and actions["deletion_vector"].null_count == len(actions):
        needed.discard("deletionVectors")
    if needed:
        raise NeedsSpark(f"The Delta table {for_people(uri)} uses {listing(sorted(needed))}. {_USE_SOURCE}.")
    keys = table.metadata().partition_columns
    files = {}
    size = 0
    for row, name in enumerate(map(unquote, actions["path"].to_pylist())):
        # A shallow clone names another table's files in full.
        file = locate(name) if ":/" in name or name.startswith("/") else f"{uri}/{name}"
        values = {key: actions["partition"][row][key] for key in keys}
        if _may_hold(values, partition or {}):
            files[file] = values
            size += actions["size_bytes"][row].as_py()
    as_json = json.loads(table.schema().to_json())
    as_arrow = pa.schema(table.schema().to_arrow())
    return Snapshot(uri, table.version(), as_json, as_arrow, dict(sorted(files.items())), size)


def _may_hold(values: PartitionValues, named: Mapping[str, str]) -> bool:
    with suppress(pa.ArrowException):
        keys = (key for key in named if key in values and values[key].is_valid)
        return all(pa.scalar(named[key]).cast(values[key].type) == values[key] for key in keys)
    return True


def _open(path: str, options: dict[str, str]) -> Any:
    try:
        import deltalake
    except ImportError:
        remedy = f'{_USE_SOURCE}, or run: pip install ".[delta]"'
        raise NeedsSpark(f"The input {for_people(path)} is a Delta table. {remedy}") from None
    version = options.pop("versionasof", None)
    time = options.pop("timestampasof", None)
    if options or (version and time):
        raise NeedsSpark(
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
