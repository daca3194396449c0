"""Writes Arrow tables as the files that Spark would write. It runs on the executors too.

pyarrow writes Parquet and ORC. Its CSV writer quotes every text and spells numbers in its own way, and it has
no JSON writer, so lines of text are put together here, a column at a time.
"""

import base64
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import NeedsSpark, SettingsError, listing

from .spark_types import as_text, respelled

# Adds rows to one file.
Write = Callable[[pa.Table], None]

# The ending of the files' names in each format.
ENDINGS = {"parquet": "parquet", "orc": "orc", "csv": "csv", "tsv": "csv", "json": "json", "jsonl": "json"}

_CODECS = {"snappy": "snappy", "gzip": "gzip", "zstd": "zstd", "none": "none", "uncompressed": "none"}
# How many of a column's first values show whether a dictionary would make it smaller.
_SAMPLED_VALUES = 5_000
_LINES_AT_ONCE = 20_000


@contextmanager
def file_writer(stream: Any, format: str, options: Mapping[str, str], first: pa.Table) -> Iterator[Write]:
    """Begins a file for rows like `first`, and ends it afterwards."""
    if format == "parquet":
        from pyarrow.parquet import ParquetWriter

        with ParquetWriter(
            stream,
            first.schema,
            compression=_CODECS[options.get("compression", "snappy").lower()],
            use_dictionary=[name for name in first.schema.names if _repeats(first[name])],
            write_page_checksum=True,
            # The notes for Spark are written only with Arrow's own.
            store_schema=bool(first.schema.metadata),
        ) as parquet:
            yield parquet.write_table
    elif format == "orc":
        from pyarrow.orc import ORCWriter

        schema = pa.schema(list(map(_orc_field, first.schema)))
        with ORCWriter(stream, compression="snappy") as orc:
            yield lambda rows: orc.write(rows.cast(schema))
    elif format in ("csv", "tsv"):
        separator = options.get("sep", "\t" if format == "tsv" else ",")
        names = _csv_cells(pa.array(first.schema.names, pa.string()), separator)
        stream.write(f"{separator.join(names.to_pylist())}\n".encode())
        yield partial(_write_lines, stream, partial(_csv_lines, separator))
    else:
        yield partial(_write_lines, stream, lambda batch: _json(batch.to_struct_array()))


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


def _repeats(column: pa.ChunkedArray) -> bool:
    """Whether values recur. Trying a dictionary on those that do not would take most of the writing."""
    first = column[:_SAMPLED_VALUES]
    return not pa.types.is_nested(column.type) and 2 * len(first.unique()) < len(first)


def _orc_field(field: pa.Field) -> pa.Field:
    """Spark keeps a time with a zone as ORC's timestamp, and one without as a marked number."""
    if not pa.types.is_timestamp(field.type):
        return field
    if field.type.tz:
        return field.with_type(pa.timestamp("us"))
    return pa.field(field.name, pa.int64(), metadata={"spark.sql.catalyst.type": "timestamp_ntz"})


def _write_lines(stream: Any, as_lines: Callable[[pa.RecordBatch], pa.Array], rows: pa.Table) -> None:
    for batch in filter(len, rows.to_batches(_LINES_AT_ONCE)):
        whole = pa.ListArray.from_arrays([0, len(batch)], as_lines(batch))
        stream.write(pc.binary_join(whole, "\n")[0].as_buffer())
        stream.write(b"\n")


def _csv_lines(separator: str, batch: pa.RecordBatch) -> pa.Array:
    cells = [_csv_cells(column, separator).fill_null("") for column in batch.columns]
    return pc.binary_join_element_wise(*cells, separator)


def _csv_cells(values: pa.Array, separator: str) -> pa.Array:
    """An empty text is quoted, which tells it from a null."""
    if values.type != pa.string():
        return _text(values)
    needs_quotes = pc.match_substring_regex(values, f'^$|["\r\n{re.escape(separator)}]')
    if not pc.any(needs_quotes).as_py():
        return values
    return pc.if_else(needs_quotes, _between('"', pc.replace_substring(values, '"', '""'), '"'), values)


def _between(before: str, texts: pa.Array, after: str) -> pa.Array:
    return pc.binary_join_element_wise(before, texts, after, "")


def _text(values: pa.Array) -> pa.Array:
    """Returns values that are not nested as Spark spells them in a text file."""
    if not pa.types.is_timestamp(values.type):
        return as_text(values)
    texts = pc.replace_substring(values.cast(pa.timestamp("us")).cast(pa.string()), " ", "T")
    return _between("", texts, "Z") if values.type.tz else texts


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
        encoded = [base64.b64encode(one or b"").decode() for one in values.to_pylist()]
        return _between('"', pa.array(encoded, pa.string()), '"')
    if kind == pa.string():
        needs_escapes = pc.match_substring_regex(values, r'["\\\x00-\x1f]').fill_null(False)
        return respelled(_between('"', values, '"'), needs_escapes, values, _json_text)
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
