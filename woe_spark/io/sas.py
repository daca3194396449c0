"""SAS and Stata files, as the optional `pyreadstat` package reads them."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from woe_spark.errors import DataError, SettingsError
from woe_spark.locations import LOCAL, for_people

from .rows import Part, compression_of
from .typed_files import Footer, among

SAS_FORMATS = {"sas7bdat": "read_sas7bdat", "xpt": "read_xport", "dta": "read_dta"}

_STORED = {
    "string": pa.string(),
    "double": pa.float64(),
    "float": pa.float32(),
    "int8": pa.int8(),
    "int16": pa.int16(),
    "int32": pa.int32(),
}
# Spark has no type for a time of day.
_TIMES = {dt.date: pa.date32(), dt.datetime: pa.timestamp("us"), dt.time: pa.string()}
_FIRST_ROWS = 1_000
_BATCH_VALUES = 4_000_000


@dataclass(frozen=True)
class Sas:
    name: str
    # Without it, the file's own word for its encoding is taken.
    encoding: str | None = None

    def footer(self, part: Part) -> Footer:
        """A date is a number with a display format, so only a column's first value shows that it is one."""
        first, notes = self._read(part, row_limit=_FIRST_ROWS)
        types = {}
        for name, values in first.items():
            value = _first_value(values)
            if value is None and notes.original_variable_types[name]:
                later = (_first_value(chunk[name]) for chunk in self._chunks(part, [name]))
                value = _first_value(later)
            types[name] = _TIMES.get(type(value), _STORED[notes.readstat_variable_types[name]])
        return Footer(types)

    def batches(self, part: Part, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        _, notes = self._read(part, metadataonly=True)
        stored = among(notes.column_names, columns)
        for chunk in self._chunks(part, stored):
            arrays = [_column(chunk[name], _STORED[notes.readstat_variable_types[name]]) for name in stored]
            yield pa.record_batch(arrays, stored)

    def is_blank(self, part: Part, column: str) -> bool:
        return all(_first_value(chunk[column]) is None for chunk in self._chunks(part, [column]))

    def _chunks(self, part: Part, columns: list[str]) -> Iterator[dict[str, Any]]:
        size = _BATCH_VALUES // len(columns) + 1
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


def _column(values: Sequence[Any], stored: pa.DataType) -> pa.Array:
    """Both programs mean a missing text by an empty one."""
    wanted = _TIMES.get(type(_first_value(values)), stored)
    if wanted == pa.string():
        values = [str(value) if value not in (None, "") else None for value in values]
    return pa.array(values, wanted, from_pandas=True)
