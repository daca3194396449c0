"""Reading on Spark: our `Rows` in its tasks, and the sources that Spark reads by itself.

Spark keeps Parquet, ORC and Delta, because it then skips columns and row groups for any later query, and
needs no access to the store from Python.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema

from woe_spark.engines.spark.expressions import TextParser
from woe_spark.engines.spark.failures import damaged_file, explained, reason_of
from woe_spark.engines.spark.session import (
    failure_on_executor,
    has_connector,
    is_remote,
    literal_path,
    spark_path,
)
from woe_spark.engines.spark.sql_text import quoted, text_literal
from woe_spark.engines.spark.table import SparkTable
from woe_spark.errors import DataError, SettingsError, WoeSparkError
from woe_spark.locations import LOCAL, filesystem, locate
from woe_spark.settings import InputSettings
from woe_spark.settings.output import is_jdbc
from woe_spark.values.text_types import ColumnUses, TextTypes, check_types

from .catalog import catalog_files
from .database import read_jdbc
from .files import TABLE_FILES, Files, format_named, partition_values
from .partitions import NULL_FOLDER, label, partition_of
from .rows import PART_BYTES, Rows, compression_of, is_handed_by_lines, read_handed, read_numbered
from .table_logs import DELTA, Snapshot, read_snapshot

# Spark otherwise reads a damaged page as other values.
_VERIFY_PAGES = {"parquet.page.verify-checksum.enabled": "true"}
_OPTIONS = {
    # Left alone, Spark takes the columns of one file and drops those that only others have.
    "parquet": {"mergeSchema": "true", **_VERIFY_PAGES},
    "orc": {"mergeSchema": "true"},
    "json": {"mode": "FAILFAST"},
}
_TASK_BYTES = 2**26
# Opening a file costs about as much as reading so many bytes.
_OPENING_BYTES = 2**22

_NO_SOURCE = r"DATA_SOURCE_NOT_FOUND|Failed to find (?:the )?data source"
_TYPE_CLASH = r"CANNOT_MERGE_\w+|Failed (?:to merge|merging)"
_NANOSECONDS = r"TIMESTAMP\(NANOS"
# Spark refuses a glob that matches several folders with partitions inside.
_SEVERAL_ROOTS = "Conflicting directory structures"
_BAD_FOOTER = "CANNOT_READ_FILE_FOOTER|not a Parquet file|Could not read footer|Malformed ORC"
# Spark's words for mistakes in the input, which it does not raise as an AnalysisException.
_BAD_FILES = {
    _NANOSECONDS: "has timestamps in nanoseconds, which Spark cannot read. Write microseconds; "
    'in pandas, to_parquet(coerce_timestamps="us")',
    _TYPE_CLASH: "has files that give one column different types. "
    "Rewrite them with one type, or read one partition with --partition",
    _NO_SOURCE: "needs a reader for {format!r}, which this Spark lacks. "
    "Correct input.format, or add the package that provides it",
    "Malformed records|MALFORMED_RECORD": "is not valid {format}. Correct it or input.options",
}


@dataclass(frozen=True)
class SparkReader:
    spark: SparkSession
    settings: InputSettings
    uses: ColumnUses

    def table(self, rows: Rows) -> SparkTable:
        """Tasks decode the rows. Where their Python cannot open the files, Spark hands over the bytes."""
        schema = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
        pieces = None
        if self._needs_bytes(rows):
            frame = self._bytes(rows).mapInArrow(partial(read_handed, rows), schema)
        else:
            wanted = math.ceil((rows.size + _OPENING_BYTES * len(rows.parts)) / _TASK_BYTES)
            numbers = self.spark.range(0, len(rows.parts), 1, max(min(max(wanted, 2), len(rows.parts)), 1))
            frame = numbers.mapInArrow(partial(read_numbered, rows), schema)
            pieces = rows.pieces
        return SparkTable(
            frame,
            pieces=pieces,
            text_readings=rows.readings,
            numbers_with_words=rows.numbers_with_words,
            version=rows.version,
        )

    def _needs_bytes(self, rows: Rows) -> bool:
        if rows.is_held or not rows.parts:
            return False
        first = rows.parts[0]
        # Only Hadoop can start in the middle of a bzip2 file.
        if rows.is_divisible and rows.size > PART_BYTES and compression_of(first.uri) == ".bz2":
            return has_connector(first.uri)
        if first.uri.startswith(LOCAL) and not is_remote(self.spark.range(1)):
            return False
        return failure_on_executor(self.spark, first.probe) is not None

    def _bytes(self, rows: Rows) -> DataFrame:
        """The files as Spark reads them without parsing: by lines if they are text, and otherwise whole."""
        paths = list(map(literal_path, dict.fromkeys(part.uri for part in rows.parts)))
        file = "_metadata.file_path AS file"
        if not is_handed_by_lines(rows):
            return self.spark.read.format("binaryFile").load(paths).selectExpr(file, "0L AS start", "content")
        text = self.spark.read.option("lineSep", "\n").text(paths)
        lines = text.selectExpr(
            file, "_metadata.file_block_start AS start", "CAST(value AS binary) AS content"
        )
        if rows.is_divisible:
            return lines
        numbered = lines.withColumn("line", F.monotonically_increasing_id())
        in_order = numbered.repartition("file").sortWithinPartitions("file", "start", "line")
        return in_order.selectExpr("file", "0L AS start", "content")

    def filtered(self, table: SparkTable, partition: Mapping[str, str]) -> SparkTable:
        """Compares each column as it is, so that a catalog or a database can skip the other partitions."""
        for name, text in partition.items():
            value = text_literal(text)
            if isinstance(table.fields[name].dataType, T.IntegralType) and re.fullmatch(r"-?[0-9]+", text):
                value = text
            elif table.types[name] != "text":
                value = f"try_cast({value} AS {table.fields[name].dataType.simpleString()})"
            test = "IS NULL" if text == NULL_FOLDER else f"= {value}"
            table = table.where(f"{quoted(name)} {test}")
        if self.settings.filter:
            with _blamed_on(f"input.filter = {self.settings.filter!r}"):
                table = _analysed(table.where(self.settings.filter))
        if self.settings.table is None or self.settings.options or is_jdbc(self.settings.format):
            return table
        files = catalog_files(table, self.settings.table)
        return replace(table, plain_parquet=True, live_files=files) if files else table

    def named(self) -> SparkTable:
        """A source that has no path."""
        settings = self.settings
        if is_jdbc(settings.format):
            return self._with_declared_types(SparkTable(read_jdbc(self.spark, settings)))
        if settings.table is not None:
            with _blamed_on(f"input.table = {settings.table!r}"):
                frame = self.spark.read.options(**_VERIFY_PAGES | settings.options).table(settings.table)
                table = _analysed(SparkTable(frame))
        elif settings.query is not None:
            with _blamed_on("input.query"):
                table = _analysed(SparkTable(self.spark.sql(settings.query)))
        else:
            format = format_named(str(settings.format))
            with _explained_files(None, format):
                table = _analysed(SparkTable(self._reader(format).load()))
        return self._with_declared_types(table)

    def by_itself(self, files: Files, format: str) -> SparkTable | None:
        """The files as Spark's own source reads them, or None where it cannot and our reader can."""
        if format == "parquet" and files.is_visible:
            files.refuse_empty_parts()
        with _explained_files(files, format):
            if format == "delta":
                table = self._delta(files)
            elif format in (*TABLE_FILES, "json"):
                table = self._folder(files, format)
            else:
                table = _analysed(SparkTable(self._reader(format).load(_whole_path(Files(files.path)))))
        return table and self._with_declared_types(table)

    def _reader(self, format: str) -> DataFrameReader:
        options = _OPTIONS.get(format, {})
        if format == "json" and "encoding" in self.settings.model_fields_set:
            options = {**options, "encoding": self.settings.encoding, "lineSep": "\n"}
        return self.spark.read.format(format).options(**options).options(**self.settings.options)

    def _with_declared_types(self, table: SparkTable) -> SparkTable:
        """Applies `input.types` in SQL, so that no other column has to pass through Python."""
        check_types(table.names, self.settings, self.uses)
        texts = {
            name: f"CAST({quoted(name)} AS string)" for name in table.names if name in self.settings.types
        }
        if not texts:
            return table
        printed = frozenset(name for name in texts if table.feature_type(name) == "number")
        types = TextTypes(list(texts), self.settings, self.uses, printed=printed)
        as_texts = table.frame.selectExpr(*(f"{sql} AS {quoted(name)}" for name, sql in texts.items()))
        parsers = types.parsers(SparkTable(as_texts).aggregate(list(types.surveys.values())))
        values = {
            name: TextParser(**vars(one)).converted_sql(texts[name], name) for name, one in parsers.items()
        }
        return SparkTable(
            table.frame.selectExpr(
                *(f"{values.get(one, quoted(one))} AS {quoted(one)}" for one in table.names)
            ),
            text_readings={name: parser.reading for name, parser in parsers.items()},
            numbers_with_words=frozenset(name for name, one in parsers.items() if one.has_special_words),
            version=table.version,
        )

    # Parquet, ORC and the like

    def _folder(self, files: Files, format: str) -> SparkTable | None:
        try:
            table = _analysed(SparkTable(_load(self._reader(format), files)))
        except Exception as error:
            if files.is_visible and re.search(f"{_TYPE_CLASH}|{_NANOSECONDS}", str(error)):
                return None
            if files.is_visible and not files.is_folder and _SEVERAL_ROOTS in str(error):
                return None
            raise
        folders = _folder_texts(files, table.frame)
        # Spark takes the code 007 in a folder's name for the number 7.
        declared = {**self.settings.types, **self.uses.typed}
        retyped = [key for key in folders if table.types.get(key, "text") != "text"]
        codes = [
            key for key in retyped if partition_values(folders[key], declared.get(key))[None].type == "string"
        ]
        if codes:
            fields = [
                T.StructField(name, T.StringType()) if name in codes else field
                for name, field in table.fields.items()
            ]
            table = SparkTable(_load(self._reader(format).schema(T.StructType(fields)), files))
        table = replace(table, plain_parquet=format == "parquet" and not self.settings.options)
        return _with_decoded_folders(table, files) if files.is_visible else table

    # Delta

    def finds_delta(self, files: Files) -> bool:
        """Looks for a Delta log where Python cannot see the store."""
        return not files.is_delta and not files.is_visible and self._latest_version(files) is not None

    def _delta(self, files: Files) -> SparkTable | None:
        """By Spark's Delta source, or else by its Parquet reader from the files that the log lists."""
        try:
            return self._by_delta_source(files)
        except Exception as error:
            if not re.search(_NO_SOURCE, str(error)):
                raise
        files.require_delta()
        snapshot = read_snapshot(files.path, self.settings.options, files.partition)
        if not (snapshot.files and has_connector(files.path) and _folders_agree(snapshot)):
            return None
        schema = T.StructType.fromJson(snapshot.schema)
        reader = self.spark.read.schema(schema).options(**_VERIFY_PAGES, basePath=spark_path(snapshot.uri))
        frame = reader.parquet(*map(literal_path, snapshot.files)).selectExpr(*map(quoted, schema.names))
        return SparkTable(frame, plain_parquet=True, live_files=snapshot.files, version=snapshot.version)

    def _by_delta_source(self, files: Files) -> SparkTable:
        def load(**pinned: str) -> SparkTable:
            reader = self.spark.read.format("delta").options(**_VERIFY_PAGES | self.settings.options | pinned)
            return _analysed(SparkTable(reader.load(spark_path(files.path))))

        table = load()
        options = {key.lower(): value for key, value in self.settings.options.items()}
        if set(options) - {"versionasof"}:
            return table
        version = int(options["versionasof"]) if options else self._latest_version(files)
        if version is None:
            return table
        if not options:
            # Pinned, so that every scan sees the rows of the version on record.
            table = load(versionAsOf=str(version))
        live_files = None
        with suppress(WoeSparkError):
            if files.is_delta:
                live_files = read_snapshot(files.path, {"versionAsOf": str(version)}).files
        return replace(table, plain_parquet=live_files is not None, live_files=live_files, version=version)

    def _latest_version(self, files: Files) -> int | None:
        with suppress(Exception):  # There is no log, or this platform keeps it to itself.
            log = self.spark.read.format("binaryFile").load(f"{literal_path(files.path)}/{DELTA}/*[0-9].json")
            commits = (re.search(r"/(\d+)\.json$", uri) for uri in log.inputFiles())
            return max(int(commit[1]) for commit in commits if commit)
        return None


def _folders_agree(snapshot: Snapshot) -> bool:
    """Whether Spark would read the log's partition values from the folders' names, which it need not."""
    for uri, partition in snapshot.files.items():
        if any(pa.types.is_timestamp(value.type) for value in partition.values()):
            return False
        expected = [
            f"{key}={value.as_py() if value.is_valid else NULL_FOLDER}" for key, value in partition.items()
        ]
        # Spark takes each %XX for a character, not for a byte of UTF-8.
        folders = [unquote(name, "latin-1") for name in uri.removeprefix(f"{snapshot.uri}/").split("/")[:-1]]
        if folders != expected:
            return False
    return True


def _load(reader: DataFrameReader, files: Files) -> DataFrame:
    """Has `reader` read the rows' files and no others."""
    base = spark_path(files.path)
    if files.is_visible and (files.listing.logs or files.listing.is_partial):
        uris = files.uris if files.listing.logs else sorted(files.root_uris)
        reader = reader.option("basePath", base) if files.is_folder else reader
        return reader.load([literal_path(uri) for uri in uris])
    if files.partition and not files.is_visible:
        # Only Spark can tell whether there is such a folder.
        with suppress(AnalysisException):
            folder = literal_path(f"{files.path}/{label(files.partition.items())}")
            return _analysed(SparkTable(reader.option("basePath", base).load(folder))).frame
    return reader.load(_whole_path(files))


def _whole_path(files: Files) -> str:
    """The path for Spark to list, in which a glob is left to it."""
    is_literal = files.is_visible and files.listing.roots == [filesystem(files.path)[1]]
    return literal_path(files.path) if is_literal else spark_path(files.path)


def _folder_texts(files: Files, frame: DataFrame) -> Mapping[str, set[str | None]]:
    """What the folders' names give for each partition column."""
    folders: Iterable[str]
    if files.is_visible:
        folders = set(map(files.folder_of, files.uris))
    else:
        depth = len(PurePosixPath(locate(files.path)).parts)
        folders = {"/".join(PurePosixPath(unquote(uri)).parts[depth:-1]) for uri in frame.inputFiles()}
    texts = defaultdict(set)
    for folder in folders:
        for key, text in partition_of(folder):
            texts[key].add(text)
    return texts


def _with_decoded_folders(table: SparkTable, files: Files) -> SparkTable:
    """pyarrow writes 東 in a folder's name as %E6%9D%B1, and Spark reads each byte as a character."""
    folders = {folder for uri in files.uris for folder in files.folder_of(uri).split("/")}
    cases = defaultdict(list)
    for name, _, written in sorted(folder.partition("=") for folder in folders):
        read = unquote(written, "latin-1")
        meant = unquote(written)
        if read != meant and table.types.get(name) == "text":
            cases[name].append(f"WHEN {text_literal(read)} THEN {text_literal(meant)}")
    decoded = {
        name: F.expr(f"CASE {quoted(name)} {' '.join(whens)} ELSE {quoted(name)} END")
        for name, whens in cases.items()
    }
    return replace(table, frame=table.frame.withColumns(decoded)) if decoded else table


def _analysed(table: SparkTable) -> SparkTable:
    """Spark Connect checks a plan only when asked for its schema, and a filter inherits a known one."""
    _ = table.frame.selectExpr("*").schema
    return table


@contextmanager
def _explained_files(files: Files | None, format: str) -> Iterator[None]:
    source = f"The input {files or format}"
    with _blamed_on(source), explained():
        try:
            yield
        except WoeSparkError:
            raise
        except Exception as error:
            if re.search(_BAD_FOOTER, str(error)):
                problem = f"is damaged or not {format}. Restore or remove it, or set input.format."
                advice = files.narrowing_advice if files else ""
                raise DataError(f"{damaged_file(error)} {problem}{advice}") from None
            for pattern, problem in _BAD_FILES.items():
                if re.search(pattern, str(error)):
                    raise DataError(f"{source} {problem.format(format=format)}.") from None
            raise


@contextmanager
def _blamed_on(setting: str) -> Iterator[None]:
    try:
        yield
    except (AnalysisException, ParseException) as error:
        raise SettingsError(f"{setting} cannot be read: {reason_of(error)}") from None
