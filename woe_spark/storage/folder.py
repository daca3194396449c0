"""An output folder: which of its files the product wrote, and whether a run may replace them."""

import json
import os
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from woe_spark.errors import SettingsError, listing
from woe_spark.locations import LOCAL, PathLike, filesystem, for_people, is_hidden, locate

from .files import read_bytes

# Spark, Hive and pyarrow all pass over names that begin with _ or a dot.
MANIFEST = "_manifest.json"
RECORD = "_run.json"
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Layout:
    """How a table lies in its folder."""

    format: str
    partition_by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Manifest:
    """The files that the product wrote into a folder. It never deletes any other."""

    files: frozenset[str] = frozenset()
    layout: Layout | None = None
    # The types of a table's columns, which later partitions have to share.
    types: Mapping[str, str] = field(default_factory=dict)

    def to_json(self) -> bytes:
        table = self.layout and vars(self.layout)
        fields = {"woe_spark_files": sorted(self.files), "table": table, "types": self.types}
        return json.dumps(fields, indent=1).encode()

    @classmethod
    def from_json(cls, data: bytes) -> "Manifest":
        fields = json.loads(data)
        table = fields["table"]
        layout = Layout(table["format"], tuple(table["partition_by"])) if table else None
        return cls(frozenset(fields["woe_spark_files"]), layout, fields["types"])


class OutputFolder:
    """`layout` is that of the table about to be written, or None for models and reports."""

    def __init__(self, path: PathLike, layout: Layout | None = None, may_replace: bool = True):
        self.uri = locate(path)
        self.is_local = self.uri.startswith(LOCAL)
        if self.is_local:
            self.uri = locate(os.path.realpath(for_people(path)))
        self.fs, self.path = filesystem(self.uri)
        self.layout = layout
        self.types: dict[str, str] = {}
        self._may_replace = may_replace
        parent, name = posixpath.split(self.path)
        # Work happens beside the folder, unless its parent is another disk or may be out of bounds.
        self.works_beside = (
            self.is_local
            and not os.path.ismount(self.path)
            and (os.access(parent, os.W_OK) or not os.path.exists(parent))
        )
        # Spark takes any name with = in it for a partition.
        home, stem = (LOCAL + parent, name.replace("=", "-")) if self.works_beside else (self.uri, "last")
        self.workshop = f"{home}/.{stem}.woe_spark"
        self.unfinished_record = f"{home}/_{stem}.run.json"

    def manifest(self) -> Manifest:
        if not self.fs.isfile(f"{self.path}/{MANIFEST}"):
            return Manifest()
        try:
            return Manifest.from_json(read_bytes(f"{self.uri}/{MANIFEST}"))
        except (ValueError, KeyError, TypeError):
            raise self.refusal(f"has a {MANIFEST} that woe_spark cannot read", "Delete the folder") from None

    def check(self) -> None:
        """Refuses a folder that this run must not write into."""
        if self.fs.isfile(self.path):
            raise self.refusal("is a file, but the output is a folder", "Move it")
        earlier = self.manifest()
        if earlier.files and not self._may_replace:
            raise self.refusal('holds an earlier output, and output.mode is "error"', 'Set it to "overwrite"')
        if earlier.layout and earlier.layout.partition_by and earlier.layout != self.layout:
            was = f"format = {earlier.layout.format!r}, partition_by = {list(earlier.layout.partition_by)}"
            raise self.refusal(f"holds a table with {was}, which this run would erase", "Set the same")
        # Beside a model, other files do no harm. In a table they would be read as its rows.
        if not earlier.files or (self.layout and not self.layout.partition_by):
            strangers = (name for name in self._visible_files(self.path) if name not in earlier.files)
            self.refuse_strangers(list(islice(strangers, _NAMES_SHOWN)))

    def expect_types(self, types: dict[str, str]) -> None:
        """A partition whose column has another type would make the whole table unreadable."""
        partition_by = self.layout.partition_by if self.layout else ()
        earlier = self.manifest().types if partition_by else {}
        for name, found in types.items():
            if name not in partition_by and earlier.get(name, found) != found:
                problem = f"holds {name!r} as {earlier[name]}, but this run has it as {found}"
                raise self.refusal(problem, "Give it one type in input.types")
        self.types = {**earlier, **types}

    def refuse_strangers(self, names: list[str]) -> None:
        if names:
            problem = (
                f"holds files that woe_spark did not write there, such as {listing(names, _NAMES_SHOWN)}"
            )
            raise self.refusal(problem, "Move them")

    def refusal(self, problem: str, remedy: str) -> SettingsError:
        return SettingsError(
            f"The output {for_people(self.uri)} {problem}. {remedy}, or choose another output."
        )

    def _visible_files(self, folder: str) -> Iterator[str]:
        """Walks lazily, because a mistaken output may be a huge tree."""
        entries = self.fs.ls(folder, detail=True) if self.fs.isdir(folder) else []
        by_name = {posixpath.relpath(entry["name"], folder): entry for entry in entries}
        if folder != self.path and MANIFEST in by_name and self.layout is None:
            return  # Another run's output, which can stay where it is.
        for name, entry in sorted(by_name.items()):
            if is_hidden(name):
                continue
            if entry["type"] == "directory":
                yield from self._visible_files(f"{folder}/{name}")
            else:
                yield posixpath.relpath(f"{folder}/{name}", self.path)
