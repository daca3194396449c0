"""Finds the files of a catalog table, and writes such a table without risking the one that is there.

Spark's own overwrite drops the old table before it computes the new one, so the rows go to a table aside.
The table then takes them over and stays the same table, because grants belong to it and not to its name.
"""

import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from woe_spark.engines.pieces import PartitionValues
from woe_spark.engines.spark.direct_parquet import arrow_type, partition_value
from woe_spark.engines.spark.sql_text import quoted
from woe_spark.engines.spark.table import SparkTable
from woe_spark.errors import SettingsError, listing
from woe_spark.locations import locate
from woe_spark.settings import OutputSettings

from .table_logs import read_snapshot
from .write_spark import explained_format, writer

_MARK = "SET TBLPROPERTIES ('written_by' = 'woe_spark')"
_NAME = re.compile(r"((?:\w+|`[^`$]+`)\.){0,2}\w+")
_OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"
# The formats whose overwrite is one commit.
_TRANSACTIONAL = ("delta", "iceberg")
# What two tables must agree in for one to read the other's files.
_STORAGE = ("Type", "Provider", "Storage Properties", "Num Buckets")
_PARQUET = "org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat"
_DELTA = "org.apache.spark.sql.delta.DeltaParquetFileFormat"
# The options of a table that change neither its files nor their values.
_HARMLESS_OPTIONS = {
    "path",
    "compression",
    "mergeschema",
    "serialization.format",
    "parquet.page.verify-checksum.enabled",
}


def check_table(spark: SparkSession, output: OutputSettings) -> None:
    """Refuses a table that this run must not replace."""
    name = str(output.table)
    if not _NAME.fullmatch(name):
        raise SettingsError(f"output.table = {name!r} is not a table name. Write it as database.table.")
    if not spark.catalog.tableExists(name):
        return
    if output.mode == "error":
        raise SettingsError(f'The table {name} exists, and output.mode is "error". Choose another table.')
    if ("written_by", "woe_spark") not in map(tuple, spark.sql(f"SHOW TBLPROPERTIES {name}").collect()):
        raise SettingsError(
            f"woe_spark did not write the table {name}. Choose another, or hand it over with: "
            f"ALTER TABLE {name} {_MARK}"
        )
    partitions = [column.name.lower() for column in spark.catalog.listColumns(name) if column.isPartition]
    if partitions != [column.lower() for column in output.partition_by]:
        raise SettingsError(
            f"The table {name} has partition_by = {partitions}. Set the same, or choose another table."
        )


def existing_rows(spark: SparkSession, output: OutputSettings) -> DataFrame | None:
    name = str(output.table)
    return spark.table(name) if spark.catalog.tableExists(name) else None


def table_location(spark: SparkSession, name: str | None) -> str | None:
    if name is None or not spark.catalog.tableExists(name):
        return None
    details = _details(spark, name)
    return locate(unquote(details["Location"])) if "Location" in details else None


def files_behind(frame: DataFrame, table: str | None) -> list[str]:
    """Returns the URIs that a catalog table or a query reads, which only Spark can name."""
    location = table_location(frame.sparkSession, table)
    return [location] if location else [locate(unquote(uri)) for uri in frame.inputFiles()]


def catalog_files(table: SparkTable, name: str) -> dict[str, PartitionValues] | None:
    """Returns the Parquet files that Spark would scan, with their partitions, if they are the table's rows.

    Spark's plan is the proof. A row filter, a mask, a padded column or a cache shows there as more than a
    bare relation, and the relation knows partitions that lie in folders of any name.
    """
    # Spark Connect and some platforms do not show their plans, and they then take the general path.
    with suppress(Exception):
        relation = _plan(table.whole_frame).relation()
        format = relation.fileFormat().getClass().getName()
        options = relation.options().keys().mkString("\n").lower().splitlines()
        by_ids = table.frame.sparkSession.conf.get("spark.sql.parquet.fieldId.read.enabled") == "true"
        if format not in (_PARQUET, _DELTA) or by_ids or not _HARMLESS_OPTIONS.issuperset(options):
            return None
        listed = list(_listed_files(table))
        files = dict(listed)
        if format == _DELTA:
            # This refuses deletion vectors and column mapping, which the plan does not show.
            snapshot = read_snapshot(str(table_location(table.frame.sparkSession, name)), {})
            return files if files.keys() <= snapshot.files.keys() else None
        # Two partitions may share a folder.
        return files if len(files) == len(listed) else None
    return None


def _plan(frame: DataFrame) -> Any:
    return vars(frame)["_jdf"].queryExecution().optimizedPlan()


def _listed_files(table: SparkTable) -> Iterator[tuple[str, PartitionValues]]:
    """The plan of the filtered frame has already left out the partitions that the catalog can rule out."""
    relation = _plan(table.frame).collectLeaves().head().relation()
    keys = [(field.name(), field.dataType()) for field in relation.partitionSchema().fields()]
    no_filters = _plan(table.whole_frame).children()
    for folder in _items(relation.location().listFiles(no_filters, no_filters)):
        values = {}
        for position, (key, kind) in enumerate(keys):
            value = folder.values().get(position, kind)
            value = value.toString() if hasattr(value, "toString") else value
            values[key] = partition_value(key, value, arrow_type(table.fields[key]))
        for file in _items(folder.files()):
            yield locate(file.getPath().toString()), values


def _items(scala_sequence: Any) -> Iterator[Any]:
    items = scala_sequence.iterator()
    while items.hasNext():
        yield items.next()


def write_table(
    frame: DataFrame,
    output: OutputSettings,
    approve: Callable[[int, DataFrame], None] = lambda rows, written: None,
    partition: Mapping[str, str] = {},
) -> int:
    """Replaces the table, or this run's partitions of it, and returns the number of rows written.

    `approve` sees the rows aside, and raises to keep the table as it is. `partition` is replaced whole.
    """
    spark = frame.sparkSession
    name = str(output.table)
    aside = f"{name}_new_{uuid.uuid4().hex[:8]}"
    try:
        with explained_format(output):
            writer(frame, output).saveAsTable(aside)
        spark.sql(f"ALTER TABLE {aside} {_MARK}")
        rows = spark.table(aside).count()
        approve(rows, spark.table(aside))
        exists = spark.catalog.tableExists(name)
        if output.partition_by:
            if not exists:
                # Not by renaming, which in some catalogs leaves the partitions at their old location.
                writer(frame.limit(0), output).saveAsTable(name)
                spark.sql(f"ALTER TABLE {name} {_MARK}")
            _replace_partitions(spark, aside, name, output.partition_by, partition)
        elif exists:
            _replace_table(spark, aside, name)
        else:
            spark.sql(f"ALTER TABLE {aside} RENAME TO {name}")
        return rows
    finally:
        with suppress(Exception):
            _drop(spark, aside)


def _details(spark: SparkSession, name: str) -> dict[str, str]:
    return {row[0]: row[1] for row in spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect()}


def _drop(spark: SparkSession, name: str) -> None:
    """Iceberg keeps a dropped table's files unless told to purge them, which other catalogs may refuse."""
    is_iceberg = _details(spark, name).get("Provider", "").lower() == "iceberg"
    spark.sql(f"DROP TABLE {name}{' PURGE' if is_iceberg else ''}")


def _replace_table(spark: SparkSession, aside: str, name: str) -> None:
    """Gives the table the rows aside, or refuses if only a new table could hold them."""
    old = _details(spark, name)
    new = _details(spark, aside)
    rows = spark.table(aside)
    columns = spark.table(name).dtypes
    provider = old.get("Provider", "").lower()
    if provider in _TRANSACTIONAL:
        if rows.dtypes == columns:
            rows.write.insertInto(name, overwrite=True)
        else:
            rows.writeTo(name).using(provider).tableProperty("written_by", "woe_spark").replace()
        return
    if "Location" not in old or any(old.get(key) != new.get(key) for key in _STORAGE):
        raise _cannot_replace(name, "is stored in another way than this run's rows")
    if rows.dtypes[: len(columns)] != columns:
        changed = sorted({column for column, _ in set(columns) ^ set(rows.dtypes)})
        difference = listing(changed) if changed else "the order of its columns"
        raise _cannot_replace(name, f"differs from this run in {difference}")
    if added := rows.dtypes[len(columns) :]:
        # Until the folders are swapped, the old rows have nulls there.
        declared = ", ".join(f"{quoted(column)} {kind}" for column, kind in added)
        spark.sql(f"ALTER TABLE {name} ADD COLUMNS ({declared})")
    _swap_folders(spark, aside, name, old["Location"], new["Location"])


def _cannot_replace(name: str, problem: str) -> SettingsError:
    return SettingsError(
        f"The table {name} {problem}, and making it anew would lose its grants. Nothing was published. "
        "Choose another table, or drop this one and give its grants again after the next run."
    )


def _swap_folders(spark: SparkSession, aside: str, name: str, old: str, new: str) -> None:
    """The two never share a folder, so whenever this stops, dropping the table aside does no harm."""
    _move(spark, aside, f"{new}_none")
    _move(spark, name, new)
    _move(spark, aside, old)


def _move(spark: SparkSession, name: str, location: str) -> None:
    # Versions of Spark differ in whether they describe a location with escapes.
    for spelling in dict.fromkeys((unquote(location), location)):
        spark.sql(f"ALTER TABLE {name} SET LOCATION {_constant(spelling)}")
        if _details(spark, name)["Location"] == location:
            return
    raise SettingsError(f"The catalog did not move the table {name} to {location}. Choose another table.")


def _replace_partitions(
    spark: SparkSession, aside: str, name: str, keys: tuple[str, ...], partition: Mapping[str, str]
) -> None:
    rows = spark.table(aside)
    existing = spark.table(name)
    if differing := set(rows.dtypes) ^ set(existing.dtypes):
        columns = ", ".join(f"{column} {kind}" for column, kind in sorted(differing))
        raise SettingsError(f"This run and the table {name} differ in {columns}. Choose another table.")
    if partition:
        # Static mode also clears what lies below the partition. It is the default where it cannot be set.
        with _overwrite_mode(spark, "static"):
            named = {key: _constant(text) for key, text in partition.items()}
            spark.sql(_overwrite(aside, name, existing.columns, keys, named))
        return
    with _overwrite_mode(spark, "dynamic") as is_set:
        if is_set:
            # insertInto matches columns by position.
            rows.selectExpr(*map(quoted, existing.columns)).write.insertInto(name, overwrite=True)
            return
    # A statement that names its partition needs no setting.
    texts = [f"CAST({quoted(key)} AS string)" for key in keys]
    for values in rows.selectExpr(*texts).distinct().collect():
        literals = ["NULL" if value is None else _constant(value) for value in values]
        named = dict(zip(keys, literals, strict=True))
        chosen = " AND ".join(f"{text} <=> {value}" for text, value in zip(texts, literals, strict=True))
        spark.sql(f"{_overwrite(aside, name, existing.columns, keys, named)} WHERE {chosen}")


@contextmanager
def _overwrite_mode(spark: SparkSession, mode: str) -> Iterator[bool]:
    """Yields whether the platform let the mode be set."""
    try:
        before = spark.conf.get(_OVERWRITE_MODE)
        spark.conf.set(_OVERWRITE_MODE, mode)
    except PySparkException:
        yield False
        return
    try:
        yield True
    finally:
        spark.conf.set(_OVERWRITE_MODE, str(before))


def _overwrite(
    aside: str, name: str, columns: list[str], keys: tuple[str, ...], named: dict[str, str]
) -> str:
    """The statement that replaces a partition. `named` has the SQL for the values of its upper keys."""
    partition = ", ".join(f"{quoted(key)} = {named[key]}" if key in named else quoted(key) for key in keys)
    others = ", ".join(quoted(column) for column in columns if column not in named)
    return f"INSERT OVERWRITE {name} PARTITION ({partition}) SELECT {others} FROM {aside}"


def _constant(text: str) -> str:
    """PARTITION and LOCATION take no expression, so what could end or change the text is escaped."""
    return "'" + re.sub(r"['\\$\x00-\x1f]", lambda found: f"\\u{ord(found[0]):04x}", text) + "'"
