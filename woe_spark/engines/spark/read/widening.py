"""Reads Parquet or ORC files that give a column different types, which Spark cannot merge."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce

import pyarrow as pa
from pyspark.sql import DataFrame, DataFrameReader
from pyspark.sql import types as T

from woe_spark.engines.spark.casts import widest
from woe_spark.engines.spark.session import literal_path, spark_path
from woe_spark.engines.spark.sql_text import quoted
from woe_spark.errors import DataError
from woe_spark.io.write_spark import exact_cast, with_casts
from woe_spark.locations import for_people

from .files import Files, open_bytes

# A column's type in one file, and whether the file has any value in it.
_Stored = tuple[str, bool]


@dataclass(frozen=True)
class _Group:
    """Files that agree with each other."""

    example: str
    frame: DataFrame
    # Of the columns in which it has values.
    types: dict[str, T.DataType]


def read_widened(
    new_reader: Callable[[], DataFrameReader],
    files: Files,
    format: str,
    declared: Collection[str],
    binned: Collection[str],
) -> DataFrame:
    """`declared` columns are parsed afterwards, so they may meet as text. `binned` are a model's features."""
    # With a schema of its own, Spark opens no file and adds the columns in the folders' names.
    partitions = files.load(new_reader().schema("woe_spark_none int")).schema.fields[1:]
    groups = [_group(new_reader, uris, empty, partitions) for uris, empty in _alike(files, format)]
    names = list(dict.fromkeys(name for group in groups for name in group.frame.columns))
    targets = {name: _common_type(name, groups, name in declared, files) for name in names}
    frames = [_cast(group, targets, binned, files) for group in groups]
    united = reduce(lambda first, second: first.unionByName(second, allowMissingColumns=True), frames)
    last = {field.name for field in partitions}
    return united.selectExpr(*map(quoted, sorted(names, key=last.__contains__)))


def _alike(files: Files, format: str) -> Iterable[tuple[list[str], set[str]]]:
    """Each set of files that agree, with the disputed columns in which they hold only nulls."""
    with ThreadPoolExecutor(8) as pool:
        footers = list(pool.map(partial(_footer, format), files.uris))
    kinds = defaultdict(set)
    for footer in footers:
        for name, (kind, _) in footer.items():
            kinds[name].add(kind)
    disputed = [name for name in kinds if len(kinds[name]) > 1]
    alike = defaultdict(list)
    for uri, footer in zip(files.uris, footers, strict=True):
        alike[tuple((name, footer[name]) for name in disputed if name in footer)].append(uri)
    return [(uris, {name for name, (_, filled) in key if not filled}) for key, uris in alike.items()]


def _footer(format: str, uri: str) -> dict[str, _Stored]:
    from pyarrow import orc, parquet

    try:
        with open_bytes(uri) as file:
            if format == "orc":
                return {field.name: (str(field.type), True) for field in orc.ORCFile(file).schema}
            footer = parquet.read_metadata(file)
    except (pa.ArrowException, OSError):
        problem = f"is damaged or not {format}. Restore or remove it"
        raise DataError(f"The input's file {for_people(uri)} {problem}.") from None
    nulls: dict[str, int] = defaultdict(int)
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            if column.statistics is not None and column.statistics.has_null_count:
                nulls[column.path_in_schema] += column.statistics.null_count
    return {
        field.name: (str(field.type), field.type != pa.null() and nulls[field.name] < footer.num_rows)
        for field in footer.schema.to_arrow_schema()
    }


def _group(
    new_reader: Callable[[], DataFrameReader],
    uris: list[str],
    empty: set[str],
    partitions: list[T.StructField],
) -> _Group:
    paths = [literal_path(uri) for uri in uris]
    frame = new_reader().load(paths)
    if partitions:
        keys = {field.name.lower() for field in partitions}
        own = [field for field in frame.schema.fields if field.name.lower() not in keys]
        base = uris[0].rpartition(f"/{partitions[0].name}=")[0]
        frame = new_reader().schema(T.StructType(own + partitions)).load(paths, basePath=spark_path(base))
    types = {field.name: field.dataType for field in frame.schema.fields if field.name not in empty}
    return _Group(for_people(uris[0]), frame, types)


def _common_type(name: str, groups: list[_Group], is_declared: bool, files: Files) -> str | None:
    """None leaves the column to Spark, which can unite the fields of structs."""
    examples = {group.types[name]: group.example for group in reversed(groups) if name in group.types}
    if not examples:
        return "string"
    if all(isinstance(kind, T.StructType) for kind in examples):
        return None
    if len(examples) == 1:
        return next(iter(examples)).simpleString()
    if all(isinstance(kind, T.NumericType) for kind in examples) and not is_declared:
        return widest(examples)
    if is_declared:
        return "string"
    found = ", and ".join(f"{kind.simpleString()} in {file}" for kind, file in reversed(examples.items()))
    raise DataError(
        f"The input's files give {name!r} different types: {found}. Rewrite the odd file, or say in "
        f'input.types how to read them all, as "number", "date" or "text".{files.narrowing_advice}'
    )


def _cast(group: _Group, targets: dict[str, str | None], binned: Collection[str], files: Files) -> DataFrame:
    casts = {}
    for name, kind in group.frame.dtypes:
        target = targets[name]
        if target in (None, kind):
            continue
        if name not in group.types:
            casts[name] = f"CAST(NULL AS {target})"
        elif target == "string":
            casts[name] = f"CAST({quoted(name)} AS string)"
        elif kind == "float" and name in binned:
            # A float's 0.7 lies below the double's, so a plain cast could move it across a cut.
            casts[name] = f"CAST(CAST({quoted(name)} AS string) AS double)"
        else:
            remedy = f"which other files need. Rewrite them with one type.{files.narrowing_advice}"
            casts[name] = exact_cast(name, kind, str(target), "_metadata.file_path", remedy)
    return with_casts(group.frame, casts)
