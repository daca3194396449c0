"""Files that state their columns' types, read as one table with the types that Spark gives them.

A format only has to describe a file in a `_Footer` and read a range of it. Merging is the same for all.
"""

import datetime as dt
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.engines.pieces import has_old_calendar, open_parquet
from woe_spark.errors import DataError, NeedsSpark, SettingsError, listing
from woe_spark.locations import LOCAL, for_people
from woe_spark.scans.batch import arrow_feature_type, numbers

from .rows import Part, Rows, compression_of
from .spark_types import IN_UTC, MAX_DIGITS, as_in_spark, as_text

SAS_FORMATS = {"sas7bdat": "read_sas7bdat", "xpt": "read_xport", "dta": "read_dta"}

_PART_ROWS = 2**17
_MAX_BATCH_VALUES = 8_000_000
# From the narrowest, with the digits that each may need.
_WHOLE_DIGITS = {pa.int8(): 3, pa.int16(): 5, pa.int32(): 10, pa.int64(): 19}
# Before these, Spark 2's calendar differs from today's: 15 October 1582 in days, and 1900 in microseconds.
_FIRST_SURE_DAY = -141_427
_FIRST_SURE_MICROSECOND = -2_208_988_800_000_000

# pyreadstat's other types have Arrow's names. Spark has no type for a time of day.
_SAS_TIMES = {dt.date: pa.date32(), dt.datetime: pa.timestamp("us"), dt.time: pa.string()}
_SAS_FIRST_ROWS = 1_000
_SAS_BATCH_VALUES = 4_000_000


@dataclass(frozen=True)
class _Footer:
    types: dict[str, pa.DataType]
    # The rows of each row group or stripe. It is empty for a file that is read whole.
    group_rows: Sequence[int] = ()


class Format(Protocol):
    @property
    def name(self) -> str: ...

    def footer(self, part: Part) -> _Footer: ...

    def batches(self, part: Part, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Those of the columns that the file has, whatever their case, or else any one of its columns."""

    def is_blank(self, part: Part, column: str) -> bool:
        """Whether the file is known to hold only nulls in the column, so that its type means nothing."""


def _among(stored: Sequence[str], columns: Sequence[str]) -> list[str]:
    """The stored columns that `Format.batches` has to read."""
    wanted = {name.lower() for name in columns}
    return [name for name in stored if name.lower() in wanted] or list(stored[:1])


class Parquet:
    name = "parquet"

    def footer(self, part: Part) -> _Footer:
        with self._open(part) as file:
            types = {field.name: as_in_spark(field.type) for field in file.schema_arrow}
            if any(map(pa.types.is_timestamp, types.values())):
                # Spark's old kind of timestamp is a moment, though the file does not say so.
                old = {one.path for one in file.schema if one.physical_type == "INT96"}
                types |= dict.fromkeys(old & set(types), IN_UTC)
            return _Footer(types, [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)])

    def batches(self, part: Part, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with self._open(part, dictionaries=columns) as file:
            stored = _among(file.schema_arrow.names, columns)
            size = min(_PART_ROWS, _MAX_BATCH_VALUES // len(stored))
            is_old = has_old_calendar(file.metadata)
            for group in range(file.num_row_groups)[part.start : part.end]:
                for batch in file.iter_batches(size, [group], stored, use_threads=False):
                    if is_old:
                        _refuse_early_times(batch, part)
                    yield batch

    def is_blank(self, part: Part, column: str) -> bool:
        with self._open(part) as file:
            paths = [one.path for one in file.schema]
            if column not in paths:
                return False
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            found = (group.column(paths.index(column)).statistics for group in groups)
            nulls = sum(one.null_count for one in found if one and one.has_null_count)
            return nulls == file.metadata.num_rows

    def _open(self, part: Part, dictionaries: Sequence[str] = ()) -> Any:
        from pyarrow.parquet import ParquetFile

        if part.content is None:
            return open_parquet(part.uri, dictionaries, coerce_int96_timestamp_unit="us")
        content = pa.BufferReader(part.content)
        return ParquetFile(content, page_checksum_verification=True, coerce_int96_timestamp_unit="us")


def _refuse_early_times(batch: pa.RecordBatch, part: Part) -> None:
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_date32(column.type):
            early = pc.less(column.cast(pa.int32()), _FIRST_SURE_DAY)
        elif pa.types.is_timestamp(column.type):
            early = pc.less(column.cast(as_in_spark(column.type)).cast(pa.int64()), _FIRST_SURE_MICROSECOND)
        else:
            continue
        if pc.any(early).as_py():
            raise NeedsSpark(
                f"{for_people(part.uri)} has early dates of {name!r} in the calendar of Spark 2, "
                "which only Spark converts."
            )


class Orc:
    name = "orc"

    def footer(self, part: Part) -> _Footer:
        with self._open(part) as file:
            types = {field.name: self._type(field) for field in file.schema}
            return _Footer(types, [file.nrows // max(file.nstripes, 1) + 1] * file.nstripes)

    def batches(self, part: Part, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with self._open(part) as file:
            stored = _among(file.schema.names, columns)
            times = [name for name in stored if pa.types.is_timestamp(file.schema.field(name).type)]
            for stripe in range(file.nstripes)[part.start : part.end]:
                try:
                    yield file.read_stripe(stripe, stored)
                except pa.ArrowInvalid:
                    if not times:
                        raise
                    # pyarrow reads them as nanoseconds, which cannot reach the usual 9999-12-31.
                    raise NeedsSpark(
                        f"{for_people(part.uri)} seems to have times before 1678 or after 2261 in "
                        f"{listing(times)}, which only Spark reads from ORC."
                    ) from None

    def is_blank(self, part: Part, column: str) -> bool:
        return False

    def _type(self, field: pa.Field) -> pa.DataType:
        """To Spark an ORC timestamp is a moment, and it stores one without a zone as a marked number."""
        if (field.metadata or {}).get(b"spark.sql.catalyst.type") == b"timestamp_ntz":
            return pa.timestamp("us")
        return IN_UTC if pa.types.is_timestamp(field.type) else as_in_spark(field.type)

    @contextmanager
    def _open(self, part: Part) -> Iterator[Any]:
        from pyarrow.orc import ORCFile

        with part.open_packed() as file:
            yield ORCFile(file)


@dataclass(frozen=True)
class Sas:
    """SAS and Stata files, as the optional `pyreadstat` package reads them."""

    name: str
    # Without it, the file's own word for its encoding is taken.
    encoding: str | None = None

    def footer(self, part: Part) -> _Footer:
        """A date is a number with a display format, so only a column's first value shows that it is one."""
        first, notes = self._read(part, row_limit=_SAS_FIRST_ROWS)
        types = {}
        for name, values in first.items():
            value = _first_value(values)
            if value is None and notes.original_variable_types[name]:
                later = (_first_value(chunk[name]) for chunk in self._chunks(part, [name]))
                value = _first_value(later)
            types[name] = _sas_type(value, notes.readstat_variable_types[name])
        return _Footer(types)

    def batches(self, part: Part, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        _, notes = self._read(part, metadataonly=True)
        stored = _among(notes.column_names, columns)
        for chunk in self._chunks(part, stored):
            arrays = [_sas_column(chunk[name], notes.readstat_variable_types[name]) for name in stored]
            yield pa.record_batch(arrays, stored)

    def is_blank(self, part: Part, column: str) -> bool:
        return all(_first_value(chunk[column]) is None for chunk in self._chunks(part, [column]))

    def _chunks(self, part: Part, columns: list[str]) -> Iterator[dict[str, Any]]:
        size = _SAS_BATCH_VALUES // len(columns) + 1
        offset = 0
        while True:
            chunk, _ = self._read(part, usecols=columns, row_offset=offset, row_limit=size)
            yield chunk
            if len(chunk[columns[0]]) < size:
                return
            offset += size

    def _read(self, part: Part, **options: Any) -> tuple[dict[str, Any], Any]:
        source = for_people(part.uri)
        try:
            import pyreadstat
        except ImportError:
            raise SettingsError(f'{source} is a SAS or Stata file. Run: pip install ".[sas]"') from None
        read = getattr(pyreadstat, SAS_FORMATS[self.name])
        is_on_disk = part.uri.startswith(LOCAL) and part.content is None and not compression_of(part.uri)
        try:
            with part.open() as file:
                place = source if is_on_disk else file
                return read(place, encoding=self.encoding, output_format="dict", **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
            raise DataError(
                f"{source} cannot be read as .{self.name}: {str(error).rstrip('.')}. "
                "Check the file, input.format and input.encoding."
            ) from None


def _first_value(values: Any) -> Any:
    return next((value for value in values if value is not None and value == value), None)


def _sas_type(value: Any, stored: str) -> pa.DataType:
    return _SAS_TIMES.get(type(value), pa.type_for_alias(stored))


def _sas_column(values: Sequence[Any], stored: str) -> pa.Array:
    """Both programs mean a missing text by an empty one."""
    wanted = _sas_type(_first_value(values), stored)
    if wanted == pa.string():
        values = [str(value) if value not in (None, "") else None for value in values]
    return pa.array(values, wanted, from_pandas=True)


@dataclass(frozen=True)
class TypedFiles:
    """Some files of one format."""

    format: Format
    # A sentence to add to an error that another partition may have caused.
    advice: str = ""
    # The columns of `input.types`. They are parsed afterwards, so files that disagree may meet as text.
    declared: Collection[str] = ()
    # A model's features.
    binned: Collection[str] = ()
    # The type of each column, once the footers are read.
    types: Mapping[str, pa.DataType] | None = None

    def rows(self, files: Sequence[Part], size: int) -> Rows:
        """Reads the footers. Unless `types` are given, the table has every column that any file has."""
        with ThreadPoolExecutor(8) as pool:
            footers = list(pool.map(self._footer, files))
        types = self.types or self._merged_types(files, footers)
        parts = [part for file, footer in zip(files, footers, strict=True) for part in _cut(file, footer)]
        return Rows(pa.schema(types), parts, replace(self, types=types).decode, size)

    def decode(self, part: Part, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with self._explained(part):
            for batch in self.format.batches(part, columns):
                stored = dict(zip(map(str.lower, batch.schema.names), batch.columns, strict=True))
                absent = pa.nulls(len(batch))
                arrays = [self._conformed(stored.get(name.lower(), absent), name, part) for name in columns]
                yield pa.record_batch(arrays, list(columns))

    def _footer(self, part: Part) -> _Footer:
        with self._explained(part):
            return self.format.footer(part)

    @contextmanager
    def _explained(self, part: Part) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise part.gone() from None
        except PermissionError:
            raise DataError(f"The input's file {for_people(part.uri)} may not be read. Allow it.") from None
        except (pa.ArrowException, OSError):
            raise DataError(
                f"The input's file {for_people(part.uri)} is damaged or not {self.format.name}. "
                f"Restore or remove it, or set input.format.{self.advice}"
            ) from None

    def _merged_types(self, files: Sequence[Part], footers: Sequence[_Footer]) -> dict[str, pa.DataType]:
        """As in Spark, names that differ only in case are one column, and partition columns come last."""
        names: dict[str, str] = {}
        holders: dict[str, dict[pa.DataType, list[tuple[Part, str]]]] = {}
        for file, footer in zip(files, footers, strict=True):
            if len({name.lower() for name in footer.types}) < len(footer.types):
                raise DataError(f"{for_people(file.uri)} has names that differ only in case. Rename them.")
            for name, stored in footer.types.items():
                column = names.setdefault(name.lower(), name)
                holders.setdefault(column, {}).setdefault(stored, []).append((file, name))
        partition = {key: value.type for key, value in files[0].partition.items()}
        keys = {key.lower(): key for key in partition}
        types = {}
        for name, by_type in holders.items():
            key = keys.get(name.lower())
            types[key or name] = partition[key] if key else self._common_type(name, by_type)
        return types | partition

    def _common_type(self, name: str, holders: Mapping[pa.DataType, list[tuple[Part, str]]]) -> pa.DataType:
        if len(holders) == 1:
            return next(iter(holders))
        examples = {}
        for stored, places in holders.items():
            filled = (file for file, column in places if not self.format.is_blank(file, column))
            if stored != pa.null() and (file := next(filled, None)):
                examples[stored] = for_people(file.uri)
        if len(examples) == 1:
            return next(iter(examples))
        if not examples or name in self.declared:
            return pa.string()
        if all(arrow_feature_type(stored) == "number" for stored in examples):
            return _widest(examples)
        if all(map(pa.types.is_nested, examples)):
            with suppress(pa.ArrowException):
                return reduce(_united, examples)
        found = ", and ".join(f"{stored} in {file}" for stored, file in examples.items())
        raise DataError(
            f"The input's files give {name!r} different types: {found}. Rewrite the odd file, or say in "
            f'input.types how to read them all, as "number", "date" or "text".{self.advice}'
        )

    def _conformed(self, column: pa.Array, name: str, part: Part) -> pa.Array:
        """The column in the table's type. No value may change on the way."""
        assert self.types is not None
        wanted = self.types[name]
        if wanted == pa.string():
            return _encoded_text(column, name)
        if column.type == wanted:
            return column
        if column.null_count == len(column):
            return pa.nulls(len(column), wanted)
        column = getattr(column, "storage", column)
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        problem = f"{for_people(part.uri)} has {name!r} as {column.type}"
        remedy = f"Rewrite the files with one type.{self.advice}"
        if wanted == pa.float64() and column.type == pa.float32() and name in self.binned:
            # A float's 0.7 lies below the double's, so a mere cast could move it across a cut.
            return column.cast(pa.string()).cast(wanted)
        if wanted == pa.float64() and not pa.types.is_floating(column.type):
            doubles = pa.array(numbers(column), mask=column.is_null().to_numpy(zero_copy_only=False))
            changed = column.filter(pc.not_equal(doubles.cast(column.type, safe=False), column))
            if len(changed):
                raise DataError(f"{problem}, and its value {changed[0]} would change as a double. {remedy}")
            return doubles
        try:
            return column.cast(wanted)
        except pa.ArrowException:
            if pa.types.is_timestamp(wanted):
                remedy = 'Write microseconds; in pandas, to_parquet(coerce_timestamps="us").'
            raise DataError(f"{problem}, and some of its values would change as {wanted}. {remedy}") from None


def _encoded_text(column: pa.Array, name: str) -> pa.Array:
    """Text is quickest to count as a dictionary, and batches can be joined only if all have one."""
    if not (pa.types.is_dictionary(column.type) and arrow_feature_type(column.type) == "text"):
        column = as_text(column, name).dictionary_encode()
    return column.cast(pa.dictionary(pa.int32(), pa.string()))


def _cut(file: Part, footer: _Footer) -> Iterator[Part]:
    """Runs of groups that are large enough to repay opening the file again."""
    start = 0
    rows = 0
    for end, group_rows in enumerate(footer.group_rows[:-1], 1):
        rows += group_rows
        if rows >= _PART_ROWS:
            yield replace(file, start=start, end=end)
            start = end
            rows = 0
    yield replace(file, start=start)


def _widest(stored: Collection[pa.DataType]) -> pa.DataType:
    """The numeric type that holds the most of the values of these."""
    if any(map(pa.types.is_floating, stored)):
        return pa.float64()
    decimals = list(filter(pa.types.is_decimal, stored))
    whole = [one for one in _WHOLE_DIGITS if one in stored]
    if not decimals:
        return whole[-1]
    scale = max(one.scale for one in decimals)
    digits = max([*(one.precision - one.scale for one in decimals), *(_WHOLE_DIGITS[one] for one in whole)])
    return pa.decimal128(min(digits + scale, MAX_DIGITS), scale)


def _united(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """A nested type with the fields of both."""
    schemas = [pa.schema([("column", one)]) for one in (first, second)]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]
