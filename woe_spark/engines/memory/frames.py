"""What differs between pandas, Polars and Arrow tables. A library is imported only when its table is met."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import compress
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa

from woe_spark.scans.arrays import Flags
from woe_spark.values.description import BLANKS
from woe_spark.values.value_text import value_text


class Library(ABC):
    @abstractmethod
    def names(self, frame: Any) -> list[str]: ...

    @abstractmethod
    def column(self, frame: Any, position: int) -> pa.ChunkedArray | None:
        """None for a column that Arrow cannot hold as it is."""

    def mixed(self, frame: Any, position: int) -> pa.ChunkedArray | None:
        """Such a column as one type, if its values allow that."""
        return None

    @abstractmethod
    def only(self, frame: Any, rows: Flags) -> Any: ...

    @abstractmethod
    def changed(self, frame: Any, dropped: Sequence[str], added: Mapping[str, pa.Array]) -> Any: ...

    @abstractmethod
    def concatenate(self, frames: Sequence[Any]) -> Any: ...


class _Arrow(Library):
    def names(self, frame: Any) -> list[str]:
        return frame.schema.names

    def column(self, frame: Any, position: int) -> pa.ChunkedArray:
        array = frame.column(position)
        return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])

    def only(self, frame: Any, rows: Flags) -> Any:
        return pa.table([_filtered(column, rows) for column in frame.columns], schema=frame.schema)

    def changed(self, frame: Any, dropped: Sequence[str], added: Mapping[str, pa.Array]) -> Any:
        kept = {name: frame[name] for name in frame.schema.names if name not in dropped}
        return pa.table({**kept, **added})

    def concatenate(self, frames: Sequence[Any]) -> Any:
        return pa.concat_tables(frames)


def _filtered(column: pa.ChunkedArray, rows: Flags) -> pa.ChunkedArray:
    """Arrow cannot filter views, nor anything that holds them."""
    if str(column.type) in ("string_view", "binary_view"):
        return column.cast(pa.large_binary()).filter(rows).cast(column.type)
    try:
        return column.filter(rows)
    except pa.ArrowNotImplementedError:
        return pa.chunked_array([pa.array(compress(column.to_pylist(), rows), column.type)])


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

    def only(self, frame: Any, rows: Flags) -> Any:
        return frame[rows].copy()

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
        if str(series.dtype) in ("Int128", "UInt128"):
            # Arrow has no such type. Numbers too long for 64 bits are codes, as in a CSV file.
            narrow = series.cast(pl.Int64, strict=False)
            series = narrow if narrow.null_count() == series.null_count() else series.cast(pl.String)
        try:
            return None if series.dtype.is_object() else pa.chunked_array([series.to_arrow()])
        except pa.ArrowException:
            return None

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


_LIBRARIES = {
    ("pyarrow", "Table"): _Arrow(),
    ("pandas", "DataFrame"): _Pandas(),
    ("polars", "DataFrame"): _Polars(),
}


def library_of(frame: object) -> Library | None:
    kinds = ((base.__module__.partition(".")[0], base.__name__) for base in type(frame).__mro__)
    return next((_LIBRARIES[kind] for kind in kinds if kind in _LIBRARIES), None)
