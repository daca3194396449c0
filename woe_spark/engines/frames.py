"""What differs between pandas, Polars and Arrow tables. A library is imported only when its table is met."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa

from woe_spark.errors import DataError, listing
from woe_spark.scans.aggregation import BATCH_ROWS
from woe_spark.scans.batch import Flags, Integers, arrow_feature_type
from woe_spark.scans.feature_types import value_text
from woe_spark.values.reading import BLANKS

# By the first letter of pandas' name for a frequency.
_PERIOD_LENGTHS = {
    "D": "day",
    "B": "day",
    "W": "week",
    "M": "month",
    "Q": "quarter",
    "Y": "year",
    "A": "year",
}
_WIDE_INTEGERS = ("Int128", "UInt128")


class Library(ABC):
    """The operations on one library's tables."""

    @abstractmethod
    def names(self, frame: Any) -> list[str]: ...

    @abstractmethod
    def column(self, frame: Any, position: int) -> pa.ChunkedArray | None:
        """Returns a column, or None if Arrow cannot hold it as it is."""

    def mixed(self, frame: Any, position: int) -> pa.ChunkedArray | None:
        """Returns a column of mixed values as one type, or None if its values do not allow that."""
        return None

    @abstractmethod
    def from_arrow(self, rows: pa.Table) -> Any: ...

    @abstractmethod
    def only(self, frame: Any, rows: Flags) -> Any: ...

    @abstractmethod
    def changed(self, frame: Any, dropped: Sequence[str], added: Mapping[str, pa.Array]) -> Any: ...

    @abstractmethod
    def concatenate(self, frames: Sequence[Any]) -> Any: ...

    def renumbered(self, frame: Any) -> Any:
        """Returns the frame with its rows labelled from 0, if the library labels rows."""
        return frame


class _Arrow(Library):
    def names(self, frame: Any) -> list[str]:
        return frame.schema.names

    def column(self, frame: Any, position: int) -> pa.ChunkedArray:
        array = frame.column(position)
        return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])

    def from_arrow(self, rows: pa.Table) -> Any:
        return rows

    def only(self, frame: Any, rows: Flags) -> Any:
        positions = np.flatnonzero(rows)
        return pa.table([_taken(column, positions) for column in frame.columns], schema=frame.schema)

    def changed(self, frame: Any, dropped: Sequence[str], added: Mapping[str, pa.Array]) -> Any:
        kept = {name: frame[name] for name in frame.schema.names if name not in dropped}
        return pa.table({**kept, **added})

    def concatenate(self, frames: Sequence[Any]) -> Any:
        return pa.concat_tables(frames)


def _taken(column: pa.ChunkedArray, positions: Integers) -> pa.ChunkedArray:
    """Arrow cannot take rows of views, nor anything that holds them."""
    if str(column.type) in ("string_view", "binary_view"):
        return column.cast(pa.large_binary()).take(positions).cast(column.type)
    try:
        return column.take(positions)
    except pa.ArrowNotImplementedError:
        values = column.to_pylist()
        return pa.chunked_array([pa.array([values[row] for row in positions], column.type)])


class _Pandas(Library):
    def names(self, frame: Any) -> list[str]:
        return list(map(str, frame.columns))

    def column(self, frame: Any, position: int) -> pa.ChunkedArray | None:
        import pandas as pd

        series = frame.iloc[:, position]
        # The bands of `pd.cut` are levels, named as pandas shows them.
        if isinstance(getattr(series.dtype, "categories", None), pd.IntervalIndex):
            series = series.cat.rename_categories(str)
        try:
            array = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            return None
        return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])

    def mixed(self, frame: Any, position: int) -> pa.ChunkedArray | None:
        series = frame.iloc[:, position]
        return _mixed(series.astype(object).where(series.notna(), None).tolist())

    def from_arrow(self, rows: pa.Table) -> Any:
        """Whole numbers with gaps stay whole, where pandas would round them to floats."""
        import pandas as pd

        frame = rows.to_pandas()
        for name, column in zip(rows.schema.names, rows.columns, strict=True):
            if column.null_count and pa.types.is_integer(column.type):
                nullable = pd.Series(np.array([], column.type.to_pandas_dtype())).convert_dtypes().dtype
                frame[name] = column.to_pandas(types_mapper={column.type: nullable}.get)
        return frame

    def only(self, frame: Any, rows: Flags) -> Any:
        return frame[rows].copy()

    def renumbered(self, frame: Any) -> Any:
        return frame.reset_index(drop=True)

    def changed(self, frame: Any, dropped: Sequence[str], added: Mapping[str, pa.Array]) -> Any:
        import pandas as pd

        kept = frame.loc[:, [name not in dropped for name in self.names(frame)]]
        return pd.concat([kept, pa.table(added).to_pandas().set_axis(frame.index)], axis=1)

    def concatenate(self, frames: Sequence[Any]) -> Any:
        import pandas as pd

        return pd.concat(frames)


def _mixed(values: Sequence[Any]) -> pa.ChunkedArray | None:
    """Values of one type with blanks among them keep that type. Any other mixture is as in a CSV file."""
    filled = [None if isinstance(value, str) and not value.strip(BLANKS) else value for value in values]
    try:
        return pa.chunked_array([pa.array(filled)])
    except (pa.ArrowException, OverflowError, TypeError):
        if all(isinstance(value, str | Number | np.bool_ | dt.date | None) for value in filled):
            return pa.chunked_array([[value_text(value) for value in filled]], pa.large_string())
        return None


class _Polars(Library):
    def names(self, frame: Any) -> list[str]:
        return frame.columns

    def column(self, frame: Any, position: int) -> pa.ChunkedArray | None:
        import polars as pl

        series = frame.to_series(position)
        if str(series.dtype) in _WIDE_INTEGERS:
            # Arrow has no such type. Numbers too long for 64 bits are codes, as in a CSV file.
            narrow = series.cast(pl.Int64, strict=False)
            series = narrow if narrow.null_count() == series.null_count() else series.cast(pl.String)
        try:
            return None if series.dtype.is_object() else pa.chunked_array([series.to_arrow()])
        except pa.ArrowException:
            return None

    def from_arrow(self, rows: pa.Table) -> Any:
        import polars as pl

        return pl.from_arrow(rows)

    def only(self, frame: Any, rows: Flags) -> Any:
        return frame.filter(rows)

    def changed(self, frame: Any, dropped: Sequence[str], added: Mapping[str, pa.Array]) -> Any:
        import polars as pl

        # By Series, since Polars reads a name such as ^a$ as a pattern.
        kept = [series for series in frame.get_columns() if series.name not in dropped]
        return pl.DataFrame([*kept, *(pl.Series(name, column) for name, column in added.items())])

    def concatenate(self, frames: Sequence[Any]) -> Any:
        import polars as pl

        return pl.concat(frames)


@dataclass(frozen=True)
class _LazyPolars(_Polars):
    # The query's own types.
    schema: Mapping[str, Any]

    def from_arrow(self, rows: pa.Table) -> Any:
        """Enums and 128-bit numbers, which Arrow held as other types, get their own back."""
        import polars as pl

        columns = []
        for series in super().from_arrow(rows).get_columns():
            own = self.schema.get(series.name)
            was_enum = own == pl.Enum and series.dtype == pl.Categorical
            was_wide = str(own) in _WIDE_INTEGERS and series.dtype in (pl.Int64, pl.String)
            columns.append(series.cast(pl.String).cast(own) if was_enum or was_wide else series)
        return pl.DataFrame(columns).lazy()


PANDAS = _Pandas()
_LIBRARIES = {"pyarrow.Table": _Arrow(), "pandas.DataFrame": PANDAS, "polars.DataFrame": _Polars()}


def library_of(frame: object) -> Library | None:
    """Returns the library of a table that is in memory, or None for anything else."""
    return next((_LIBRARIES[name] for name in _class_names(frame) if name in _LIBRARIES), None)


def _class_names(value: object) -> list[str]:
    return [f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in type(value).__mro__]


@dataclass(frozen=True)
class Stream:
    """Rows that arrive in batches, and perhaps only once."""

    schema: pa.Schema
    batches: Iterable[pa.RecordBatch]
    # Makes the frames that are handed back.
    library: Library


def stream_of(source: Any) -> Stream | None:
    """Returns the rows of a Polars LazyFrame, a DuckDB relation or an Arrow stream, or else None."""
    classes = _class_names(source)
    if "polars.LazyFrame" in classes:
        return _polars_stream(source)
    # A Spark DataFrame offers an Arrow stream too, but that would bring all its rows to the driver.
    if not hasattr(type(source), "__arrow_c_stream__") or any(one.startswith("pyspark.") for one in classes):
        return None
    try:
        if hasattr(type(source), "to_arrow_reader"):
            # DuckDB's own batches have a million rows.
            reader = source.to_arrow_reader(BATCH_ROWS)
        else:
            reader = pa.RecordBatchReader.from_stream(source)
    except pa.ArrowInvalid:
        # The stream of a single column is no table.
        return None
    is_read_once = isinstance(source, pa.RecordBatchReader)
    return Stream(reader.schema, _unspent(reader) if is_read_once else reader, _Arrow())


def _unspent(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """Yields a reader's batches. One that was read before has none, and would pass for an empty table."""
    first = next(iter(reader), None)
    if first is None:
        raise DataError(
            "The Arrow stream is empty or has been read already, and it can be read only once. "
            "Open it again, or pass the table from its read_all()."
        )
    yield first
    yield from reader


def _polars_stream(query: Any) -> Stream:
    empty = query.clear().collect()
    library = _LazyPolars(empty.schema)

    def as_arrow(frame: Any) -> pa.Table:
        columns = {name: library.column(frame, position) for position, name in enumerate(frame.columns)}
        if objects := [name for name, column in columns.items() if column is None]:
            raise DataError(f"The LazyFrame holds Python objects in {listing(objects)}. Cast or drop them.")
        return pa.table(columns)

    frames = query.collect_batches() if hasattr(query, "collect_batches") else [query.collect()]
    batches = (batch for frame in frames for batch in as_arrow(frame).to_batches(BATCH_ROWS))
    return Stream(as_arrow(empty).schema, batches, library)


def readable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns a column as a type that scans take: periods as their first moments, and views as text."""
    if _is_period(column.type):
        starts = pa.chunked_array([pa.array(column.to_pandas().dt.start_time)])
        return starts.cast(pa.date32()) if period_length(column.type) else starts
    is_encoded = pa.types.is_dictionary(column.type)
    values = column.type.value_type if is_encoded else column.type
    if _is_period(values):
        return readable(pa.chunked_array([chunk.dictionary_decode() for chunk in column.chunks], values))
    # Few of Arrow's functions take views.
    unviewed = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(values))
    if unviewed is None:
        return column
    if is_encoded:
        return column.cast(pa.dictionary(column.type.index_type, unviewed, column.type.ordered))
    return column.cast(unviewed)


def period_length(arrow_type: pa.DataType) -> str | None:
    """Returns the length of a type of periods. It is None below a day, and for any other type."""
    values = getattr(arrow_type, "value_type", arrow_type)
    return _PERIOD_LENGTHS.get(values.freq.lstrip("0123456789")[0]) if _is_period(values) else None


def category_order(parts: Iterable[pa.DictionaryArray]) -> tuple[str, ...]:
    """Returns the levels of an ordered categorical, lowest first, if they are text."""
    order: dict[str, None] = {}
    for part in parts:
        if arrow_feature_type(part.type) != "text":
            return ()
        order |= dict.fromkeys(text.strip(BLANKS) for text in part.dictionary.drop_null().to_pylist())
    return tuple(order)


def holds_periods(arrow_type: pa.DataType) -> bool:
    return _is_period(getattr(arrow_type, "value_type", arrow_type))


def _is_period(arrow_type: pa.DataType) -> bool:
    return getattr(arrow_type, "extension_name", None) == "pandas.period"
