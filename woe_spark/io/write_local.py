"""Scores and writes a table in Arrow: a task reads some pieces, applies the rules and writes files.

`WriteTask` runs in a thread or on an executor, so it needs only numpy and pyarrow.
"""

from __future__ import annotations

import os
import uuid
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.derived import raw_inputs
from woe_spark.deploy.apply import StoredLevels, outputs_of_values, stored_levels
from woe_spark.deploy.rules import Rules
from woe_spark.deploy.unusual_rows import ROWS, Sums, UnusualRows
from woe_spark.errors import DataError, SettingsError
from woe_spark.locations import LOCAL, filesystem
from woe_spark.scans.aggregation import added
from woe_spark.scans.batch import Batch, Integers
from woe_spark.values.columns import Parse

from .partitions import Partition, folder_of
from .spark_types import (
    Conversion,
    Field,
    as_text,
    empty_as_null,
    json_field,
    type_name,
    type_named,
    written_type,
)
from .write_formats import ENDINGS, Write, file_writer, require_writable

if TYPE_CHECKING:
    from woe_spark.deploy.columns import Scoring
    from woe_spark.engines.local import LocalSource
    from woe_spark.engines.table import Source
    from woe_spark.settings import OutputSettings

# The types that Spark gives the added columns.
_ADDED_TYPES = {int: pa.int32(), float: pa.float64(), str: pa.string()}
# The rows that a task gathers before it writes them, which bounds both its memory and a row group.
_GATHERED_BYTES = 64 * 2**20
# For all the tasks of one machine, since a process may open as few as 256.
_MAX_OPEN_FILES = 128


@dataclass(frozen=True)
class FilePlan:
    """Where and how a table's files are written."""

    uri: str
    format: str
    options: Mapping[str, str]
    # All the table's columns. Those of `partition_by` go into the folders' names and not into the files.
    schema: pa.Schema
    partition_by: tuple[str, ...]

    @property
    def stored(self) -> pa.Schema:
        fields = [one for one in self.schema if one.name not in self.partition_by]
        return pa.schema(fields, self.schema.metadata)

    def create(self, name: str) -> Any:
        """Opens a new file, by its name below the table's folder."""
        if not self.uri.startswith(LOCAL):
            fs, path = filesystem(self.uri)
            return fs.open(f"{path}/{name}", "wb")
        path = f"{self.uri.removeprefix(LOCAL)}/{name}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return pa.OSFile(path, "wb")


class _OpenFile(NamedTuple):
    write: Write
    # Closes the writer, and then its stream.
    resources: ExitStack


class _TaskFiles:
    """The files of one task: one for each partition, unless more are written to than may be open."""

    def __init__(self, plan: FilePlan, task: int) -> None:
        self._plan = plan
        self._task = task
        # Keeps the files' names apart from those of other runs, and of other attempts at this task.
        self._attempt = uuid.uuid4().hex
        self.names: list[str] = []
        self._gathered: dict[Partition, list[pa.RecordBatch]] = defaultdict(list)
        self._gathered_bytes = 0
        self._open: dict[Partition, _OpenFile] = {}

    def add(self, partition: Partition, rows: pa.RecordBatch) -> None:
        self._gathered[partition].append(rows)
        self._gathered_bytes += rows.nbytes
        if self._gathered_bytes >= _GATHERED_BYTES:
            self.flush()

    def flush(self) -> None:
        for partition, batches in self._gathered.items():
            self.write(partition, pa.Table.from_batches(batches))
        self._gathered.clear()
        self._gathered_bytes = 0

    def write(self, partition: Partition, rows: pa.Table) -> None:
        if partition not in self._open:
            if len(self._open) * pa.cpu_count() >= _MAX_OPEN_FILES:
                # Partitions come round in turn, so closing the oldest would close each before its next rows.
                _, newest = self._open.popitem()
                newest.resources.close()
            self._open[partition] = self._new_file(partition, rows)
        self._open[partition].write(rows)

    def close(self) -> None:
        with ExitStack() as files:
            for file in self._open.values():
                files.enter_context(file.resources)

    def _new_file(self, partition: Partition, first: pa.Table) -> _OpenFile:
        plan = self._plan
        ending = ENDINGS[plan.format]
        name = f"{folder_of(partition)}part-{self._task:05}-{self._attempt}-c{len(self.names):03}.{ending}"
        self.names.append(name)
        with ExitStack() as file:
            stream = file.enter_context(plan.create(name))
            write = file.enter_context(file_writer(stream, plan.format, plan.options, first))
            return _OpenFile(write, file.pop_all())


class Written(NamedTuple):
    """What one attempt at a task wrote."""

    # By their names below the table's folder.
    files: list[str]
    # For each partition that got rows.
    sums: dict[Partition, Sums]


@dataclass(frozen=True)
class WriteTask:
    """Applies the rules to batches of `columns`, and writes the result."""

    columns: tuple[str, ...]
    parse: Parse
    rules: Rules
    levels: StoredLevels
    # The outputs of the rules that are only summed.
    counted: tuple[str, ...]
    # Each column's type before any conversion.
    types: Mapping[str, pa.DataType]
    conversions: Mapping[str, Conversion]
    files: FilePlan

    def __call__(self, task: int, batches: Iterable[pa.RecordBatch]) -> Written:
        """Writes the files of task number `task`."""
        sums: dict[Partition, Sums] = {}
        stored = self.files.stored
        with closing(_TaskFiles(self.files, task)) as files:
            for rows in batches:
                if not rows.num_rows:
                    continue
                for partition, part in _by_partition(self._scored(rows), self.files.partition_by):
                    columns = [part[name] for name in stored.names]
                    files.add(partition, pa.record_batch(columns, schema=stored))
                    found = {name: pc.sum(part[name]).as_py() for name in self.counted} | {ROWS: part.size}
                    sums[partition] = added(sums.get(partition, {}), found)
            files.flush()
        return Written(files.names, sums)

    def _scored(self, rows: pa.RecordBatch) -> Batch:
        """Returns the table's columns as they are written, and the counted ones."""
        stored = Batch.of(rows, self.columns)
        parsed = self.parse(stored)
        values = {one.name: parsed[one.name] for one in raw_inputs(self.rules.features)}
        scored = stored.with_columns(outputs_of_values(self.rules, values, self.levels))
        return scored.with_columns({name: self._typed(name, scored[name]) for name in self.types})

    def _typed(self, name: str, values: pa.Array) -> pa.Array:
        try:
            values = values.cast(self.types[name])
        except pa.ArrowInvalid as error:
            raise DataError(
                f"The column {name!r} cannot be written as {type_name(self.types[name])}: {error}. "
                "Convert it, or leave it out with --keys."
            ) from None
        return self.conversions[name].applied(values) if name in self.conversions else values


def _by_partition(rows: Batch, keys: Sequence[str]) -> Iterator[tuple[Partition, Batch]]:
    """Yields the rows of each partition, in their order."""
    if not keys:
        yield (), rows
        return
    # To Spark, a folder's empty text is null.
    encoded = empty_as_null(as_text(rows[keys[0]])).dictionary_encode(null_encoding="encode")
    codes: Integers = encoded.indices.to_numpy()
    order = np.argsort(codes, kind="stable")
    positions = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    for text, own in zip(encoded.dictionary.to_pylist(), positions, strict=True):
        for below, part in _by_partition(rows if len(own) == rows.size else rows.take(own), keys[1:]):
            yield ((keys[0], text), *below), part


class TaskRows(ABC):
    """Scored rows that tasks write to files. `SparkRows` is its twin, which leaves that to the JVM."""

    def __init__(
        self, source: Source, scoring: Scoring, unusual: UnusualRows, type_of: Callable[[str], pa.DataType]
    ) -> None:
        rules = scoring.rules
        source.require_features(rules.features)
        dropped = scoring.dropped(source.names)
        self._scoring = scoring
        self._unusual = unusual
        kept = [name for name in source.names if name not in dropped]
        self._features = [one.name for one in raw_inputs(rules.features)]
        self._parse = source.parse_step(self._features)
        # The columns that the tasks read.
        self._columns = tuple(dict.fromkeys([*kept, *self._features]))
        self._types = {name: written_type(type_of(name), name) for name in kept}
        self._types |= {name: _ADDED_TYPES[rules.type_of(name)] for name in rules.outputs}
        self._conversions: dict[str, Conversion] = {}
        self._sums: dict[Partition, Sums] = {}

    @abstractmethod
    def _run(self, task: WriteTask) -> list[Written]:
        """Runs the task on every share of the rows, and leaves each one's files in the table's folder."""

    @property
    def _schema(self) -> pa.Schema:
        converted = {name: type_named(one.target) for name, one in self._conversions.items()}
        return pa.schema(self._types | converted)

    @property
    def types(self) -> dict[str, str]:
        """Spark's name for the type of each column, in order."""
        return {one.name: type_name(one.type) for one in self._schema}

    @property
    def fields(self) -> list[Field]:
        return [json_field(one) for one in self._schema]

    def convert(self, conversions: Iterable[Conversion]) -> None:
        """A blank column does not become a nested one, so publishing then refuses its type."""
        self._conversions = {one.column: one for one in conversions if type_named(one.target) is not None}

    def reorder(self, names: Sequence[str]) -> None:
        self._types = {name: self._types[name] for name in names}

    def write_files(self, uri: str, output: OutputSettings) -> int:
        """Adds the rows to the staging folder `uri`, and returns their number."""
        plan = FilePlan(uri, output.format.lower(), output.options, self._schema, output.partition_by)
        require_writable(plan.stored, plan.format)
        for key in plan.partition_by:
            if pa.types.is_nested(self._types[key]) or self._types[key] == pa.binary():
                raise SettingsError(
                    f"output.partition_by names {key!r}, which is {self.types[key]}. Choose another."
                )
        task = WriteTask(
            columns=self._columns,
            parse=self._parse,
            rules=self._unusual.added_to(self._scoring.rules),
            levels=stored_levels(self._scoring.levels),
            counted=self._unusual.columns,
            types=self._types,
            conversions=self._conversions,
            files=plan,
        )
        self._sums = reduce(added, (written.sums for written in self._run(task)))
        if not self._sums and not plan.partition_by:
            # A table without rows still has its columns.
            with closing(_TaskFiles(plan, 0)) as files:
                files.write((), plan.stored.empty_table())
        plan.create("_SUCCESS").close()
        return sum(sums[ROWS] for sums in self._sums.values())

    def sums(self, written: int) -> Sums:
        """The sums of the counted columns over the rows that were written."""
        return reduce(added, self._sums.values())

    def sums_by(self, keys: Sequence[str]) -> dict[Partition, Sums]:
        """The sums of the counted columns for each value of some partition columns."""
        sums: dict[Partition, Sums] = {}
        for partition, own in self._sums.items():
            coarser = tuple(pair for pair in partition if pair[0] in keys)
            sums[coarser] = added(sums.get(coarser, {}), own)
        return sums


class LocalRows(TaskRows):
    """The scored rows of a local table, which threads write."""

    def __init__(self, source: LocalSource, scoring: Scoring, unusual: UnusualRows) -> None:
        super().__init__(source, scoring, unusual, source.stored_type)
        self._source = source

    def _run(self, task: WriteTask) -> list[Written]:
        return self._source.map(task.columns, task)
