"""JSON Lines, and JSON arrays of objects.

pyarrow's reader refuses a key whose values are of several types, such as numbers beside "NA", so Python's
reads the records.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from woe_spark.errors import DataError
from woe_spark.locations import for_people
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.batch import Batch, arrow_feature_type
from woe_spark.values.text_types import ColumnUses, TextTypes, is_used

from .column_types import Scanner, typed_rows
from .delimited import asks_for_multiline
from .files import Files
from .rows import HEAD_BYTES, Part, Rows, codec_of, shows_line_ends

if TYPE_CHECKING:
    from woe_spark.settings import InputSettings

_Record = dict[str, Any]
_KEYS = "woe_spark_keys"
_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
_VISIBLE = re.compile(r"\S")


def read_json(files: Files, settings: "InputSettings", uses: ColumnUses, scanner: Scanner) -> Rows:
    """JSON has no dates and does not keep a key to one type, so its text is typed as a CSV file's is."""
    codec = codec_of(settings.encoding)
    parts = files.table_parts({**settings.types, **uses.typed})
    head = next((block for part in parts for block in Part(part.uri).blocks(codec, HEAD_BYTES)), "")
    records = _Records(codec, is_lines=not (head.lstrip().startswith("[") or asks_for_multiline(settings)))
    whole = Rows(
        schema=pa.schema([(_KEYS, pa.binary())]),
        parts=parts,
        decode=records.keys,
        size=files.unpacked_size,
        is_lines=records.is_lines and shows_line_ends(codec),
    )

    def with_keys(rows: Rows) -> Rows:
        found = scanner(rows).result_of(_Keys())
        if not found.num_fields:
            raise DataError(f"{files} is empty: it has no record with a key.")
        types = {one.name: _settled(one.type) for one in _in_order_of_use(found, head)}
        types |= {key: value.type for key, value in parts[0].partition.items()}
        return replace(rows, schema=pa.schema(types))

    rows = whole.in_parallel(files.sizes, with_keys)
    uses = uses.among(rows.schema.names)
    stored = {one.name: one.type for one in rows.schema}
    parsed = [name for name in stored if _needs_parsing(name, stored[name], settings, uses)]
    texts = {name: pa.string() for name in parsed if name not in parts[0].partition}
    rows = replace(rows, schema=pa.schema(stored | texts), decode=partial(records.columns, stored | texts))
    printed = frozenset(name for name in parsed if arrow_feature_type(stored[name]) == "number")
    return typed_rows(rows, TextTypes(parsed, settings, uses, printed=printed), scanner)


def _in_order_of_use(keys: pa.StructType, head: str) -> list[pa.Field]:
    """The keys in the order of their first use at the start of the file, and then any others by name."""
    used = dict.fromkeys(re.findall(r'("(?:\\.|[^"\\])*")\s*:', head[:HEAD_BYTES]))
    places = {written: place for place, written in enumerate(used)}

    def place(key: pa.Field) -> int:
        spellings = (json.dumps(key.name, ensure_ascii=escaped) for escaped in (False, True))
        return min(places.get(written, len(places)) for written in spellings)

    return sorted(keys, key=place)


def _needs_parsing(name: str, stored: pa.DataType, settings: "InputSettings", uses: ColumnUses) -> bool:
    found = arrow_feature_type(stored)
    if found is None or not is_used(name, settings, uses):
        return False
    is_retyped = name in settings.types or uses.typed.get(name, found) != found
    return found == "text" or is_retyped or bool(settings.null_values)


@dataclass(frozen=True)
class _Records:
    codec: str
    # Otherwise a record may span lines, and each file is read whole.
    is_lines: bool

    def keys(self, part: Part, _: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """One row for each block of records, which holds its keys and their types as a schema."""
        for records in self._blocks(part):
            if records:
                schema = pa.schema(list(_type_of(records)))
                yield pa.record_batch([pa.array([schema.serialize().to_pybytes()])], [_KEYS])

    def columns(self, types: Mapping[str, Any], part: Part, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for records in self._blocks(part):
            yield pa.record_batch([_column(records, name, types[name]) for name in names], list(names))

    def _blocks(self, part: Part) -> Iterator[list[_Record]]:
        source = for_people(part.uri)
        if not self.is_lines:
            yield _documents("".join(part.blocks(self.codec)), source)
            return
        above = 0
        for block in part.blocks(self.codec):
            lines = enumerate(block.replace("\r\n", "\n").replace("\r", "\n").split("\n"), above + 1)
            yield [_record(line, number, source) for number, line in lines if line.strip()]
            above += block.count("\n")


def _record(line: str, number: int, source: str) -> _Record:
    try:
        record = json.loads(line)
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise DataError(
            f"Line {number:,} of {source} is not a JSON object: {line.strip()[:200]!r}. "
            "Write one object on each line, or set input.options = { multiLine = true }."
        )
    return record


def _documents(text: str, source: str) -> list[_Record]:
    """The objects that follow each other in the text, or stand in arrays."""
    records = []
    end = 0
    while start := _VISIBLE.search(text, end):
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.start())
        except ValueError as error:
            raise DataError(f"{source} is not valid JSON: {error}. Correct it.") from None
        records += value if isinstance(value, list) else [value]
    if not all(isinstance(record, dict) for record in records):
        raise DataError(f"{source} holds values that are not JSON objects. Write one object for each row.")
    return records


@dataclass(frozen=True)
class _Keys(Aggregation[pa.StructType, pa.StructType]):
    """Finds every key of the records, and the type that holds all its values."""

    @property
    def columns(self) -> list[str]:
        return [_KEYS]

    def empty(self) -> pa.StructType:
        return pa.struct([])

    def summarise(self, batch: Batch) -> pa.StructType:
        schemas = (pa.ipc.read_schema(pa.py_buffer(one)) for one in batch[_KEYS].to_pylist())
        return reduce(_common_type, (pa.struct(list(schema)) for schema in schemas), self.empty())

    def add(self, first: pa.StructType, second: pa.StructType) -> pa.StructType:
        return _common_type(first, second)


def _type_of(values: Iterable[Any]) -> pa.DataType:
    values = [value for value in values if value is not None]
    classes = set(map(type, values))
    if classes == {dict}:
        keys = sorted({key for record in values for key in record})
        return pa.struct({key: _type_of(record.get(key) for record in values) for key in keys})
    if classes == {list}:
        return pa.list_(_type_of(item for items in values for item in items))
    if int in classes and any(type(value) is int and abs(value) >= 2**63 for value in values):
        return pa.string()
    return reduce(_common_type, (_SCALARS.get(one, pa.string()) for one in classes), pa.null())


def _common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """Values that have no other type in common are text, in which JSON writes them."""
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    if pa.types.is_struct(first) and pa.types.is_struct(second):
        types = {key.name: key.type for key in first}
        for key in second:
            types[key.name] = _common_type(types.get(key.name, pa.null()), key.type)
        return pa.struct(sorted(types.items()))
    if pa.types.is_list(first) and pa.types.is_list(second):
        return pa.list_(_common_type(first.value_type, second.value_type))
    return pa.float64() if {first, second} == {pa.int64(), pa.float64()} else pa.string()


def _settled(found: pa.DataType) -> pa.DataType:
    """A type that Parquet can store: what is always null, or an object without keys, becomes text."""
    if pa.types.is_list(found):
        return pa.list_(_settled(found.value_type))
    if pa.types.is_struct(found) and found.num_fields:
        return pa.struct({key.name: _settled(key.type) for key in found})
    return found if found in _SCALARS.values() else pa.string()


def _column(records: Sequence[_Record], name: str, wanted: pa.DataType) -> pa.Array:
    values = [record.get(name) for record in records]
    if {_SCALARS.get(one) for one in set(map(type, values)) - {type(None)}} <= {wanted}:
        return pa.array(values, wanted)
    return pa.array([_conformed(value, wanted) for value in values], wanted)


def _conformed(value: Any, wanted: pa.DataType) -> Any:
    if value is None or isinstance(value, str):
        return value
    if pa.types.is_string(wanted):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if pa.types.is_struct(wanted):
        return {key.name: _conformed(value.get(key.name), key.type) for key in wanted}
    if pa.types.is_list(wanted):
        return [_conformed(item, wanted.value_type) for item in value]
    return float(value) if pa.types.is_floating(wanted) else value
