"""Writes Arrow tables as the files that Spark would write. It runs on the executors too.

pyarrow writes Parquet and ORC. Its CSV writer quotes every text and spells numbers in its own way, and it has
no JSON writer, so lines of text are put together here, a column at a time.
"""

import base64
import json
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import NeedsSpark, SettingsError, listing

Options = Mapping[str, str]

_CODECS = {"snappy": "snappy", "gzip": "gzip", "zstd": "zstd", "none": "none", "uncompressed": "none"}
# How many of a column's first values show whether a dictionary would make it smaller.
_SAMPLED_VALUES = 5_000
_LINES_AT_ONCE = 20_000


class FileWriter(Protocol):
    """Writes one file, which gets at least one table."""

    def write(self, rows: pa.Table) -> None: ...

    def close(self) -> None: ...


class _Parquet:
    def __init__(self, stream: Any, options: Options) -> None:
        self._stream = stream
        self._codec = _CODECS[options.get("compression", "snappy").lower()]
        self._writer: Any = None

    def write(self, rows: pa.Table) -> None:
        import pyarrow.parquet as pq

        if self._writer is None:
            self._writer = pq.ParquetWriter(
                self._stream,
                rows.schema,
                compression=self._codec,
                use_dictionary=[name for name in rows.schema.names if _repeats(rows[name])],
                write_page_checksum=True,
                # The notes for Spark are written only with Arrow's own.
                store_schema=bool(rows.schema.metadata),
            )
        self._writer.write_table(rows)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


def _repeats(column: pa.ChunkedArray) -> bool:
    """Whether values recur. Trying a dictionary on those that do not would take most of the writing."""
    first = column[:_SAMPLED_VALUES]
    return not pa.types.is_nested(column.type) and 2 * len(first.unique()) < len(first)


class _Orc:
    def __init__(self, stream: Any, options: Options) -> None:
        from pyarrow import orc

        self._writer = orc.ORCWriter(stream, compression="snappy")

    def write(self, rows: pa.Table) -> None:
        """Spark keeps a time with a zone as ORC's timestamp, and one without as a marked number."""
        fields = []
        for field in rows.schema:
            if not pa.types.is_timestamp(field.type):
                fields.append(field)
            elif field.type.tz:
                fields.append(field.with_type(pa.timestamp("us")))
            else:
                mark = {"spark.sql.catalyst.type": "timestamp_ntz"}
                fields.append(pa.field(field.name, pa.int64(), metadata=mark))
        self._writer.write(rows.cast(pa.schema(fields)))

    def close(self) -> None:
        self._writer.close()


class _Csv:
    def __init__(self, stream: Any, options: Options) -> None:
        self._stream = stream
        self._separator = options.get("sep", ",")
        self._has_header = False

    def write(self, rows: pa.Table) -> None:
        if not self._has_header:
            names = self._cells(pa.array(rows.schema.names, pa.string())).to_pylist()
            self._stream.write(f"{self._separator.join(names)}\n".encode())
            self._has_header = True
        for batch in rows.to_batches(_LINES_AT_ONCE):
            cells = [self._cells(column).fill_null("") for column in batch.columns]
            _write_lines(self._stream, pc.binary_join_element_wise(*cells, self._separator))

    def _cells(self, values: pa.Array) -> pa.Array:
        """An empty text is quoted, which tells it from a null."""
        if values.type != pa.string():
            return _text(values)
        needs_quotes = pc.match_substring_regex(values, f'^$|["\r\n{re.escape(self._separator)}]')
        if not pc.any(needs_quotes).as_py():
            return values
        return pc.if_else(needs_quotes, _between('"', pc.replace_substring(values, '"', '""'), '"'), values)

    def close(self) -> None: ...


class _Json:
    def __init__(self, stream: Any, options: Options) -> None:
        self._stream = stream

    def write(self, rows: pa.Table) -> None:
        for batch in rows.to_batches(_LINES_AT_ONCE):
            _write_lines(self._stream, _json(batch.to_struct_array()))

    def close(self) -> None: ...


# For each format, the ending of its files' names and their writer.
FORMATS: dict[str, tuple[str, Callable[[Any, Options], FileWriter]]] = {
    "parquet": ("parquet", _Parquet),
    "orc": ("orc", _Orc),
    "csv": ("csv", _Csv),
    "tsv": ("csv", lambda stream, options: _Csv(stream, {"sep": "\t", **options})),
    "json": ("json", _Json),
    "jsonl": ("json", _Json),
}


def knows_option(format: str, key: str, value: str) -> bool:
    """Whether these writers follow one of the options of Spark's."""
    if format == "parquet":
        return key == "compression" and value.lower() in _CODECS
    return format in ("csv", "tsv") and key == "sep" and value in (",", ";", "|", "\t")


def require_writable(schema: pa.Schema, format: str) -> None:
    """Refuses columns that the format cannot hold as Spark would read them."""
    nested = [field.name for field in schema if pa.types.is_nested(field.type)]
    binary = [field.name for field in schema if field.type == pa.binary()]
    if format in ("csv", "tsv") and nested + binary:
        raise SettingsError(
            f"This table cannot be written as {format}, because of the type of {listing(nested + binary)}. "
            "Change [output], or leave it out with --keys."
        )
    if format == "orc" and nested:
        # pyarrow's writer can move a struct's values to other rows.
        raise NeedsSpark(f"Only Spark can write nested columns such as {nested[0]!r} to ORC.")


def partition_texts(values: pa.Array) -> pa.Array:
    """Returns values as Spark spells them in folders' names, where an empty text is null."""
    if pa.types.is_timestamp(values.type):
        texts = values.cast(pa.timestamp("us")).cast(pa.string())
        return pc.replace_substring_regex(texts, r"\.?0{0,6}$", "", max_replacements=1)
    texts = _text(values)
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _write_lines(stream: Any, lines: pa.Array) -> None:
    if len(lines):
        whole = pa.ListArray.from_arrays([0, len(lines)], lines)
        stream.write(pc.binary_join(whole, "\n")[0].as_buffer())
        stream.write(b"\n")


def _between(before: str, texts: pa.Array, after: str) -> pa.Array:
    return pc.binary_join_element_wise(before, texts, after, "")


def _text(values: pa.Array) -> pa.Array:
    """Returns values that are not nested as Spark spells them in a text file."""
    if pa.types.is_floating(values.type):
        return _java_numbers(values)
    if pa.types.is_timestamp(values.type):
        texts = pc.replace_substring(values.cast(pa.timestamp("us")).cast(pa.string()), " ", "T")
        return _between("", texts, "Z") if values.type.tz else texts
    return values.cast(pa.string())


def _java_numbers(values: pa.Array) -> pa.Array:
    """Java writes 1 as 1.0, so it is read back as a double, and uses an exponent outside 0.001 to 1e7."""
    texts = values.cast(pa.string())
    sizes = np.abs(values.fill_null(0).to_numpy())
    is_unusual = ~((sizes >= 1e-3) & (sizes < 1e7)) & (sizes != 0)
    spelled = pc.if_else(pc.match_substring(texts, "."), texts, _between("", texts, ".0"))
    return _replaced(spelled, is_unusual, texts, _with_exponent)


def _with_exponent(text: str) -> str:
    number = Decimal(text)
    if not number.is_finite():
        return str(number)
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    sign = "-" if number < 0 else ""
    return f"{sign}{digits[0]}.{digits[1:] or 0}E{number.adjusted()}"


def _replaced(texts: pa.Array, rows: Any, values: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    """Replaces the texts of a few rows by what Python makes of their values."""
    spelled = [spell(value) for value in values.filter(rows).to_pylist()]
    return pc.replace_with_mask(texts, rows, pa.array(spelled, pa.string())) if spelled else texts


def _json(values: pa.Array) -> pa.Array:
    """Returns each value as JSON."""
    return pc.if_else(values.is_valid(), _json_of_valid(values), "null")


def _json_of_valid(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_struct(kind):
        keys = [f"{_json_text(field.name)}:" for field in kind]
        members = [_between(key, _json(part), "") for key, part in zip(keys, values.flatten(), strict=True)]
        return _between("{", pc.binary_join_element_wise(*members, ","), "}")
    if pa.types.is_map(kind) or pa.types.is_list(kind):
        return _json_collections(values)
    if kind == pa.binary():
        return pa.array(
            [f'"{base64.b64encode(one or b"").decode()}"' for one in values.to_pylist()], pa.string()
        )
    if kind == pa.string():
        needs_escapes = pc.match_substring_regex(values, r'["\\\x00-\x1f]').fill_null(False)
        return _replaced(_between('"', values, '"'), needs_escapes, values, _json_text)
    texts = _text(values)
    if pa.types.is_floating(kind):
        return pc.if_else(pc.is_finite(values), texts, _between('"', texts, '"'))
    return _between('"', texts, '"') if pa.types.is_temporal(kind) else texts


def _json_collections(values: pa.ListArray) -> pa.Array:
    """Returns lists as JSON arrays, and maps as objects."""
    start = values.offsets[0].as_py()
    items = values.values[start : values.offsets[-1].as_py()]
    if pa.types.is_map(values.type):
        keys, mapped = items.flatten()
        texts = pc.binary_join_element_wise(_json(_text(keys)), _json(mapped), ":")
        brackets = "{}"
    else:
        texts = _json(items)
        brackets = "[]"
    lists = pa.ListArray.from_arrays(values.offsets.to_numpy() - start, texts)
    return _between(brackets[0], pc.binary_join(lists, ","), brackets[1])


def _json_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
