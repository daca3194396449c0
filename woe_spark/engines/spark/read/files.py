"""Which files a path stands for, and what format they are in."""

import posixpath
import re
import statistics
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import IO, NamedTuple
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameReader
from pyspark.sql import types as T

from woe_spark.engines.spark.session import literal_path, spark_path
from woe_spark.errors import DataError, SettingsError
from woe_spark.io.partitions import label
from woe_spark.locations import file_sizes, filesystem, for_people, is_hidden, locate, uri_near

from . import table_folders
from .partition_folders import Narrowed, code_columns, narrowed

_FORMATS = {
    **dict.fromkeys(("csv", "tsv", "txt", "psv", "tab", "dat", "data"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("xlsx", "xlsm"), "xlsx"),
    "orc": "orc",
    "avro": "avro",
}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2"}
TABLE_FILES = ("parquet", "orc", "avro")
# Spark otherwise reads a damaged page as other values.
VERIFY_PAGES = {"parquet.page.verify-checksum.enabled": "true"}


def format_named(name: str) -> str:
    """The format that `input.format` names. One that is not ours is passed to Spark."""
    return _FORMATS.get(name.lower(), name)


class _Listing(NamedTuple):
    # What the path names or its glob matches.
    roots: list[str]
    sizes: dict[str, int]
    # The folder and the kind of each table's log in or above the roots.
    logs: set[tuple[str, str]]


@dataclass(frozen=True)
class Files:
    """A file, a folder or a glob. A path that exists is taken literally, even if it looks like a glob."""

    path: str
    # Only the folders of this partition are listed.
    partition: Mapping[str, str] = field(default_factory=dict)
    # The types that a model or the settings give to columns, which those in folders' names follow.
    types: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        named = f" ({label(self.partition.items())})" if self.partition else ""
        return for_people(self.path) + named

    @cached_property
    def uris(self) -> list[str]:
        """The files that hold the rows, leaving out as Spark does those named with a leading _ or dot."""
        sizes = self._live_sizes
        if not sizes and self.partition and self._listing.roots:
            raise DataError(
                f"The input {self} has no files yet. If the data is late, run again once it is there."
            )
        if not sizes:
            problem = "does not exist"
            if self._listing.roots:
                problem = "has no data: Spark ignores names that start with _ or a dot"
            raise DataError(f"The input {self} {problem}. Check --input or input.path.")
        return sorted(uri_near(self.path, name) for name in sizes)

    @cached_property
    def is_visible(self) -> bool:
        """Spark may reach a store for which Python has no driver or credentials, and Parquet needs none."""
        try:
            return bool(self._listing.roots)
        except (SettingsError, OSError):
            return False

    @cached_property
    def is_folder(self) -> bool:
        fs, inner = filesystem(self.path)
        return bool(fs.isdir(inner))

    @property
    def partition_columns(self) -> list[str]:
        """The keys of folders named key=value."""
        folders = self.uris[0][len(locate(self.path)) :].split("/")[:-1] if self.is_folder else []
        return [folder.partition("=")[0] for folder in folders if "=" in folder]

    @property
    def unlisted_partition(self) -> dict[str, str]:
        """The part of `partition` that the folders' names do not settle."""
        settled = self._narrowed.keys if self.is_visible else ()
        return {key: value for key, value in self.partition.items() if key not in settled}

    @property
    def narrowing_advice(self) -> str:
        """A sentence for an error that another partition may have caused."""
        keys = self.partition_columns if self.is_visible and not self.partition else []
        return f" To read one partition and no other, pass --partition {keys[0]}=VALUE." if keys else ""

    @property
    def for_spark(self) -> str:
        """The whole path, which Spark lists for itself."""
        is_literal = self.is_visible and self._listing.roots == [filesystem(self.path)[1]]
        return literal_path(self.path) if is_literal else spark_path(self.path)

    def load(self, reader: DataFrameReader) -> DataFrame:
        """Has `reader` read the rows' files and no others, and keeps codes in folders' names as text."""
        frame = self._load(reader)
        fields = frame.schema.fields
        numbers = {one.name for one in fields if isinstance(one.dataType, T.NumericType)}
        parsed = {one.name for one in fields if one.name in self.types and one.dataType != T.StringType()}
        if not (codes := (numbers | parsed) & code_columns(self._folders(frame), self.types)):
            return frame
        texts = [T.StructField(one.name, T.StringType()) if one.name in codes else one for one in fields]
        return self._load(reader.schema(T.StructType(texts)))

    def _folders(self, frame: DataFrame) -> set[str]:
        """The folders below the path that hold rows."""
        if not self.is_visible:
            depth = len(PurePosixPath(locate(self.path)).parts)
            return {"/".join(PurePosixPath(unquote(uri)).parts[depth:-1]) for uri in frame.inputFiles()}
        start = len(filesystem(self.path)[1])
        return {posixpath.dirname(name[start:]) for name in self._live_sizes} if self.is_folder else set()

    def _load(self, reader: DataFrameReader) -> DataFrame:
        if self.is_visible and self._listing.logs:
            reader = reader.option("basePath", spark_path(self.path)) if self.is_folder else reader
            return reader.load([literal_path(uri) for uri in self.uris])
        if self.is_visible and self._narrowed.keys:
            folders = [literal_path(uri_near(self.path, name)) for name in self._narrowed.folders]
            return reader.option("basePath", spark_path(self.path)).load(folders)
        if self.partition and not self.is_visible:
            # Only Spark can tell whether there is such a folder.
            with suppress(AnalysisException):
                folder = literal_path(f"{self.path}/{label(self.partition.items())}")
                frame = reader.option("basePath", spark_path(self.path)).load(folder)
                _ = frame.schema
                return frame
        return reader.load(self.for_spark)

    def has_log(self, log: str) -> bool:
        """Whether the path is the very folder of a table with such a log."""
        try:
            fs, inner = filesystem(self.path)
            return bool(fs.isdir(f"{inner}/{log}"))
        except (SettingsError, OSError):
            return False

    def format(self) -> str:
        """By the commonest extension. Hive writes Parquet without one, so that is the default."""
        extension = statistics.mode(map(_extension, self.uris if self.is_visible else [self.path]))
        if extension in ("xls", "ods", "zip"):
            raise DataError(f"{self} is a .{extension} file, which cannot be read. Save it as .xlsx or .csv.")
        return _FORMATS.get(extension, "parquet")

    def refuse_empty_parts(self) -> None:
        """Spark passes over a Parquet file of no bytes, though even one without rows has a footer."""
        sizes = self._live_sizes if self.is_visible else {}
        extensions = {"parquet", *(_extension(name) for name, size in sizes.items() if size)}
        for name, size in sorted(sizes.items()):
            if not size and _extension(name) in extensions:
                part = for_people(uri_near(self.path, name))
                raise DataError(
                    f"The input's file {part} has no bytes, so rows may be lost. Restore or remove it."
                    f"{self.narrowing_advice}"
                )

    @cached_property
    def _narrowed(self) -> Narrowed:
        return narrowed(self.path, self.partition if self.is_folder else {})

    @cached_property
    def _listing(self) -> _Listing:
        fs, inner = filesystem(self.path)
        roots = self._narrowed.folders
        if not fs.exists(inner):
            roots = sorted({name for one in _globs(inner) for name in fs.glob(one)})
        sizes: dict[str, int] = {}
        logs = table_folders.logs_above(fs, roots)
        for root in roots:
            if (entry := fs.info(root))["type"] == "directory":
                inside = file_sizes(fs, root)
                logs |= table_folders.logs_among(f"{root}/{name}" for name in inside)
                sizes |= {f"{root}/{name}": size for name, size in inside.items() if not is_hidden(name)}
            elif not is_hidden(posixpath.basename(root)):
                sizes[root] = entry["size"]
        return _Listing(roots, sizes, logs)

    @cached_property
    def _live_sizes(self) -> dict[str, int]:
        sizes = self._listing.sizes
        for folder, log in sorted(self._listing.logs):
            inside = [name for name in sizes if name.startswith(f"{folder}/")]
            table = for_people(uri_near(self.path, folder))
            if log != table_folders.SINK:
                if any(_FORMATS.get(_extension(name)) in TABLE_FILES for name in inside):
                    raise table_folders.refusal(self, table, log)
                continue
            committed = table_folders.committed_names(filesystem(self.path)[0], folder)
            if folder in self._listing.roots and (lost := committed - set(map(posixpath.basename, inside))):
                raise DataError(f"The streaming sink {table} has lost its file {min(lost)}. Restore it.")
            leftovers = {name for name in inside if posixpath.basename(name) not in committed}
            sizes = {name: size for name, size in sizes.items() if name not in leftovers}
        return sizes


def _globs(pattern: str) -> list[str]:
    """Hadoop's glob as fsspec's, which lack {a,b} and [^a]."""
    if choice := re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", pattern):
        return [glob for one in choice[2].split(",") for glob in _globs(choice[1] + one + choice[3])]
    return [pattern.replace("[^", "[!")]


def open_bytes(uri: str) -> IO[bytes]:
    fs, inner = filesystem(uri)
    return fs.open(inner, "rb", compression=_COMPRESSIONS.get(posixpath.splitext(inner)[1]))


def _extension(name: str) -> str:
    stem, extension = posixpath.splitext(name.lower())
    return (posixpath.splitext(stem)[1] if extension in _COMPRESSIONS else extension)[1:]
