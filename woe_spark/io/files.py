"""Which files a path stands for, what format they are in, and what their folders' names say."""

import datetime as dt
import logging
import math
import posixpath
import re
import statistics
import zipfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from posixpath import basename
from typing import NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa

from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.locations import file_sizes, filesystem, for_people, is_hidden, locate, uri_near

from . import table_logs
from .partitions import NULL_FOLDER, label, partition_of
from .rows import Part, compression_of, zipped_name

_log = logging.getLogger(__name__)

_FORMATS = {
    **dict.fromkeys(("csv", "tsv", "txt", "psv", "tab", "dat", "data"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("xlsx", "xlsm"), "xlsx"),
    **{name: name for name in ("orc", "avro", "sas7bdat", "xpt", "dta")},
}
# The formats of a table's files, which Spark reads for itself.
TABLE_FILES = ("parquet", "orc", "avro")
# About how many times larger compressed text is once it is unpacked.
_UNPACKING = 5
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(E-?\d+)?")
_TIME = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d)?)?")


def format_named(name: str) -> str:
    """The format that `input.format` names. One that is not ours is passed to Spark."""
    return _FORMATS.get(name.lower(), name)


class _Listing(NamedTuple):
    # What the path names or its glob matches.
    roots: list[str]
    sizes: dict[str, int]
    # The folder and the kind of each table's log in or above the roots.
    logs: set[tuple[str, str]]
    # Whether the roots are fewer than the path stands for, so that Spark must not be given the path.
    is_partial: bool


class _Narrowed(NamedTuple):
    folders: list[str]
    # The columns whose values those folders settle.
    keys: frozenset[str]


@dataclass(frozen=True)
class Files:
    """A file, a folder or a glob. A path that exists is taken literally, even if it looks like a glob."""

    path: str
    # Only the folders of this partition are listed.
    partition: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        named = f" ({label(self.partition.items())})" if self.partition else ""
        return for_people(self.path) + named

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The bytes of each file that holds rows, by URI. Names with a leading _ or dot are left out."""
        sizes = self._live_sizes()
        if sizes:
            return {uri_near(self.path, name): size for name, size in sorted(sizes.items())}
        if self.listing.roots and self.partition:
            problem = "has no files yet. If the data is late, run again once it is there"
        elif self.listing.roots:
            problem = "has no data: names that start with _ or a dot are ignored. Check --input or input.path"
        else:
            raise DataError(f"There is no file at {self}. Check --input or input.path.")
        raise DataError(f"The input {self} {problem}.")

    @property
    def uris(self) -> list[str]:
        return list(self.sizes)

    @property
    def unpacked_size(self) -> int:
        return sum(size * _UNPACKING if compression_of(uri) else size for uri, size in self.sizes.items())

    @cached_property
    def is_visible(self) -> bool:
        """Spark may reach a store for which Python has no driver or credentials, and Parquet needs none."""
        try:
            return bool(self.listing.roots)
        except (SettingsError, OSError):
            return False

    @cached_property
    def is_folder(self) -> bool:
        fs, inner = filesystem(self.path)
        return bool(fs.isdir(inner))

    @cached_property
    def is_delta(self) -> bool:
        """Whether the path is the very folder of a Delta table, as far as Python can see."""
        try:
            fs, inner = filesystem(self.path)
            return bool(fs.isdir(f"{inner}/{table_logs.DELTA}"))
        except (SettingsError, OSError):
            return False

    def require_delta(self) -> None:
        if not self.is_delta:
            _ = self.sizes  # Says so if the input is absent, out of reach or only part of a table.
            raise DataError(f"The input {self} is no Delta table: it lacks its log. Correct input.format.")

    def format(self) -> str:
        """It goes by the commonest extension. Hive writes Parquet without one, so that is the default."""
        if self.is_delta:
            return "delta"
        names = self.uris if self.is_visible else [self.path]
        extension = statistics.mode(map(_extension, names))
        zipped = [name for name in names if compression_of(name) == ".zip"]
        if zipped and extension not in _FORMATS:
            extension = _extension(_name_inside(zipped[0]))
        if extension in ("xls", "ods"):
            raise DataError(f"{self} is a .{extension} file, which cannot be read. Save it as .xlsx or .csv.")
        format = _FORMATS.get(extension, "csv" if zipped else "parquet")
        if zipped and format in TABLE_FILES:
            raise DataError(f"{self} is a zip of a .{extension} file. Unzip it.")
        return format

    def refuse_empty_parts(self) -> None:
        """Refuses a part of no bytes, which Spark would pass over. Even one without rows has a footer."""
        extensions = {"parquet", *(_extension(uri) for uri, size in self.sizes.items() if size)}
        for uri, size in self.sizes.items():
            if not size and _extension(uri) in extensions:
                raise DataError(
                    f"The input's file {for_people(uri)} has no bytes, so rows may be lost. "
                    f"Restore or remove it.{self.narrowing_advice}"
                )

    # Partition folders

    @property
    def unlisted_partition(self) -> dict[str, str]:
        """The part of `partition` that the folders' names do not settle."""
        settled = self.narrowed.keys if self.is_visible else ()
        return {key: value for key, value in self.partition.items() if key not in settled}

    @property
    def narrowing_advice(self) -> str:
        """A sentence for an error that another partition may have caused."""
        if self.partition or not (self.is_visible and self.is_folder):
            return ""
        keys = [key for key, _ in partition_of(self.folder_of(self.uris[0]))]
        return f" To read one partition and no other, pass --partition {keys[0]}=VALUE." if keys else ""

    def folder_of(self, uri: str) -> str:
        """The folders between a file and the path, or the folder that the path's glob matched."""
        if self.is_folder:
            return posixpath.dirname(uri[len(locate(self.path)) :]).strip("/")
        names = uri.split("/")[:-1]
        depths = (depth for depth in range(len(names) + 1) if "/".join(names[:depth]) in self.root_uris)
        return "/".join(names[next(depths, len(names)) :])

    def partition_texts(self, uris: Sequence[str]) -> dict[str, dict[str, str | None]]:
        """What the names of each file's folders say. All must name the same columns."""
        texts = {uri: dict(partition_of(self.folder_of(uri))) for uri in uris}
        for uri in uris:
            if list(texts[uri]) != list(texts[uris[0]]):
                raise DataError(
                    f"{for_people(uris[0])} and {for_people(uri)} lie in folders that name different "
                    "partition columns. Move one, or narrow input.path with a glob."
                )
        return texts

    def table_parts(self, types: Mapping[str, str]) -> list[Part]:
        """The files that Spark would take for a table, each with the typed values of its partition.

        `types` are those that a model or the settings give to columns.
        """
        filled = [uri for uri, size in self.sizes.items() if size]
        folders = {uri: self.folder_of(uri) for uri in filled}
        uris = [uri for uri in filled if not folders[uri] or "=" in folders[uri]]
        if apart := sorted({folders[uri] for uri in filled} - {folders[uri] for uri in uris}):
            problem = f"has files in {listing(apart, 3)}, which is no partition's folder"
            remedy = f"To read such folders, give a glob such as {for_people(self.path)}/*"
            if not uris:
                raise DataError(f"The input {self} {problem}. {remedy}.")
            _log.warning("The input %s %s. They are left out. %s.", self, problem, remedy)
        if not uris:
            raise DataError(f"The input {self} is empty: it has no bytes.")
        texts = self.partition_texts(uris)
        values = {
            key: partition_values({texts[uri][key] for uri in uris}, types.get(key)) for key in texts[uris[0]]
        }
        return [Part(uri, partition={key: values[key][texts[uri][key]] for key in values}) for uri in uris]

    @cached_property
    def narrowed(self) -> _Narrowed:
        """Walks down to the partition, and lists only the levels at which it cannot go straight on."""
        found = _Narrowed([filesystem(self.path)[1]], frozenset())
        level = found.folders if self.is_folder else []
        while wanted := {key: value for key, value in self.partition.items() if key not in found.keys}:
            below = [child for folder in level for child in self._children(folder, wanted)]
            if not below:
                break
            key = _pair(below[0])[0]
            level = [child for child in below if key not in wanted or _pair(child) == (key, wanted[key])]
            if not level:
                last = max(map(basename, below), key=_natural_order)
                raise DataError(
                    f"The input {for_people(self.path)} has no partition {label(self.partition.items())}; "
                    f"its last is {last}. If the data is late, run again once it is there. "
                    "Otherwise check --partition."
                )
            if key in wanted:
                found = _Narrowed(level, found.keys | {key})
        return found

    def _children(self, folder: str, wanted: Mapping[str, str]) -> list[str]:
        fs = filesystem(self.path)[0]
        for key, value in wanted.items():
            # Writers agree on the folder's name only where nothing in it needs escaping.
            if quote(key + value, safe="") == key + value and fs.isdir(f"{folder}/{key}={value}"):
                return [f"{folder}/{key}={value}"]
        entries = fs.ls(folder, detail=True)
        names = {entry["name"].rstrip("/") for entry in entries if entry["type"] != "file"} - {folder}
        return sorted(name for name in names if "=" in basename(name) and not is_hidden(basename(name)))

    # Listing

    @cached_property
    def listing(self) -> _Listing:
        fs, inner = filesystem(self.path)
        roots = self.narrowed.folders
        is_partial = bool(self.narrowed.keys)
        if not fs.exists(inner):
            matches = sorted({name for one in _globs(inner) for name in fs.glob(one)})
            # A wildcard also matches a folder such as _temporary, whose files are no rows.
            roots = [name for name in matches if _hidden_parts(name) <= _hidden_parts(inner)]
            is_partial = roots != matches
        sizes: dict[str, int] = {}
        logs = table_logs.logs_above(fs, roots)
        for root in roots:
            entry = fs.info(root)
            if entry["type"] == "directory":
                inside = file_sizes(fs, root)
                logs |= table_logs.logs_among(f"{root}/{name}" for name in inside)
                sizes |= {f"{root}/{name}": size for name, size in inside.items() if not is_hidden(name)}
            elif not is_hidden(basename(root)):
                sizes[root] = entry["size"]
        return _Listing(roots, sizes, logs, is_partial)

    @cached_property
    def root_uris(self) -> set[str]:
        return {uri_near(self.path, root) for root in self.listing.roots}

    def _live_sizes(self) -> dict[str, int]:
        """Leaves out what a streaming sink has not committed, and refuses files that may be deleted rows."""
        sizes = self.listing.sizes
        for folder, log in sorted(self.listing.logs):
            inside = [name for name in sizes if name.startswith(f"{folder}/")]
            table = for_people(uri_near(self.path, folder))
            if log != table_logs.SINK:
                if any(_FORMATS.get(_extension(name)) in TABLE_FILES for name in inside):
                    raise table_logs.refusal(self, table, log)
                continue
            committed = table_logs.committed_names(filesystem(self.path)[0], folder)
            lost = committed - set(map(basename, inside))
            if lost and folder in self.listing.roots:
                raise DataError(f"The streaming sink {table} has lost its file {min(lost)}. Restore it.")
            leftovers = {name for name in inside if basename(name) not in committed}
            sizes = {name: size for name, size in sizes.items() if name not in leftovers}
        return sizes


def partition_values(texts: Collection[str | None], declared: str | None) -> dict[str | None, pa.Scalar]:
    """Each folder's value, in the type that Spark finds, except that codes such as 007 stay text."""
    named = sorted(text for text in texts if text is not None)
    values = pa.array([*named, None], pa.string())
    if named and declared != "text":
        with suppress(ValueError, OverflowError, pa.ArrowException):
            values = _typed_folders(named, may_be_codes=declared is None)
    return dict(zip([*named, None], values, strict=True))


def _typed_folders(texts: Sequence[str], may_be_codes: bool) -> pa.Array:
    """The values, and a null after them. Raises ValueError if they have to stay text."""
    if all(map(_TIME.fullmatch, texts)):
        if all(" " not in text for text in texts):
            return pa.array([*map(dt.date.fromisoformat, texts), None])
        return pa.array([*texts, None]).cast(pa.timestamp("us")).cast(pa.timestamp("us", "UTC"))
    if may_be_codes and not all(map(_NUMBER.fullmatch, texts)):
        raise ValueError("They are words or codes.")
    if all(text.removeprefix("-").isdecimal() for text in texts):
        whole = list(map(int, texts))
        is_small = all(-(2**31) <= number < 2**31 for number in whole)
        return pa.array([*whole, None], pa.int32() if is_small else pa.int64())
    numbers = list(map(float, texts))
    if not all(map(math.isfinite, numbers)) or (may_be_codes and len(set(numbers)) < len(texts)):
        raise ValueError("As numbers, 1.1 and 1.10 would be one.")
    if may_be_codes and any(len(text.partition("E")[0].replace(".", "").strip("-0")) > 17 for text in texts):
        raise ValueError("They have more digits than a double.")
    return pa.array([*numbers, None])


def _pair(folder: str) -> tuple[str, str]:
    key, _, value = basename(folder).partition("=")
    return unquote(key), unquote(value)


def _natural_order(folder: str) -> tuple[bool, str]:
    """Puts day=9 before day=31, and the folder of nulls before both."""
    return not folder.endswith(NULL_FOLDER), re.sub(r"\d+", lambda digits: digits[0].zfill(20), folder)


def _globs(pattern: str) -> list[str]:
    """Hadoop's glob as fsspec's, which lack {a,b} and [^a]."""
    if choice := re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", pattern):
        return [glob for one in choice[2].split(",") for glob in _globs(choice[1] + one + choice[3])]
    return [pattern.replace("[^", "[!")]


def _hidden_parts(path: str) -> int:
    return sum(map(is_hidden, path.split("/")))


def _name_inside(uri: str) -> str:
    try:
        with Part(locate(uri)).open_packed() as file:
            return zipped_name(zipfile.ZipFile(file), uri)
    except zipfile.BadZipFile:
        raise DataError(f"{for_people(uri)} is damaged or not a zip. Restore it, or rename it.") from None


def _extension(name: str) -> str:
    """That of the format, which may stand before that of a compression."""
    name = name.lower().removesuffix(compression_of(name) or "")
    return posixpath.splitext(name)[1][1:]
