"""An output folder: which of its files the product wrote, and whether a run may replace them."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from pydantic import BaseModel, Field

from woe_spark.errors import SettingsError, listing
from woe_spark.io.partitions import Partition, Scope, is_calendar_part, label, partition_of, unpadded
from woe_spark.locations import LOCAL, PathLike, filesystem, for_comparing, for_people, is_hidden, locate

# Spark, Hive and pyarrow all pass over names that begin with _ or a dot.
MANIFEST = "_manifest.json"
RECORD = "_run.json"
TYPE_REMEDY = (
    "If the input is wrong, correct it. If the column has changed for good, set its type in input.types and "
    "run once over all partitions"
)


@dataclass(frozen=True)
class FileLayout:
    """How a table lies in its folder."""

    format: str
    partition_by: tuple[str, ...] = ()

    @property
    def has_history(self) -> bool:
        """Whether the table holds more than its last run wrote."""
        return bool(self.partition_by) or self.format == "delta"

    @property
    def is_positional(self) -> bool:
        """Whether readers match the columns of its partitions by position and not by name."""
        return bool(self.partition_by) and self.format in ("csv", "tsv")


class Manifest(BaseModel, frozen=True):
    """The files that the product wrote into a folder. It never deletes any other."""

    files: list[str] = Field(alias="woe_spark_files")
    table: FileLayout | None = None
    # The types of a table's columns, which later partitions have to share.
    types: dict[str, str] = {}
    # By partition, a digest of the input that filled it.
    sources: dict[str, str] = {}

    @property
    def binding_types(self) -> dict[str, str]:
        """Those that a new partition takes. A folder's name has no type, but month=3 must not become 03."""
        if self.table is None or self.table.format == "delta":
            return self.types
        folders = set(map(posixpath.dirname, self.files))
        pairs = {pair for folder in folders for pair in partition_of(folder)}
        short = {key for key, value in pairs if is_calendar_part(key) and len(value or "") == 1}
        free = set(self.table.partition_by) - short
        return {name: kind for name, kind in self.types.items() if name not in free}

    def older_spellings(self, written: Iterable[Partition]) -> set[Partition]:
        """What a release that noted no sources called these partitions: branch=1 for branch=01."""
        numbers = {name for name, kind in self.types.items() if kind in ("int", "bigint")}
        spellings = (unpadded(one, numbers) for one in written)
        return {one for one in spellings if label(one) not in self.sources}

    def to_json(self) -> bytes:
        return self.model_dump_json(by_alias=True, indent=1).encode()


class OutputFolder:
    """The folder that a run is about to write.

    `layout` is that of the table to be written, or None for models and reports. `scope` says which of a
    table's partitions the run stands for. Only a run that `writes_model` may replace a model.
    """

    def __init__(
        self,
        path: PathLike,
        layout: FileLayout | None = None,
        may_replace: bool = True,
        scope: Scope | None = None,
        writes_model: bool = False,
    ):
        self.is_local = locate(path).startswith(LOCAL)
        self.uri = for_comparing(path) if self.is_local else locate(path)
        self.fs, self.path = filesystem(self.uri)
        self.name = for_people(self.uri)
        self.layout = layout
        self.writes_model = writes_model
        self._may_replace = may_replace
        self.partition_by = layout.partition_by if layout else ()
        self.scope = scope or Scope()
        # The columns of the table about to be written: their types by name, and as in Spark's JSON.
        self.types: dict[str, str] = {}
        self.fields: list[dict[str, Any]] = []
        parent, name = posixpath.split(self.path)
        # Files are staged beside the folder, unless its parent is another disk or may be out of bounds.
        may_use_parent = os.access(parent, os.W_OK) or not os.path.exists(parent)
        self.stages_beside = self.is_local and may_use_parent and not os.path.ismount(self.path)
        home = LOCAL + parent if self.stages_beside else self.uri
        # Spark takes any name with = in it for a partition.
        stem = name.replace("=", "-") if self.stages_beside else "last"
        self.staging_root = f"{home}/.{stem}.woe_spark"
        self.unfinished_record = f"{home}/_{stem}.run.json"

    def manifest(self) -> Manifest:
        """What earlier runs wrote here, which is nothing for a new folder."""
        path = f"{self.path}/{MANIFEST}"
        if not self.fs.isfile(path):
            return Manifest(woe_spark_files=[])
        try:
            return Manifest.model_validate_json(self.fs.cat_file(path))
        except ValueError:
            raise self.refusal(f"has a {MANIFEST} that woe_spark cannot read", "Delete the folder") from None

    def check(self) -> None:
        """Refuses a folder that this run must not write into."""
        if self.fs.isfile(self.path):
            raise self.refusal("is a file, but the output is a folder", "Move it")
        earlier = self.manifest()
        if earlier.files and not self._may_replace:
            raise self.refusal('holds an earlier output, and output.mode is "error"', 'Set it to "overwrite"')
        is_delta = self.layout is not None and self.layout.format == "delta"
        # A run on one partition must not erase the rest, and a Delta commit removes only its own files.
        keeps_rows = self.scope.named or is_delta
        if earlier.table and earlier.table != self.layout and (earlier.table.has_history or keeps_rows):
            was = f"format = {earlier.table.format!r}, partition_by = {list(earlier.table.partition_by)}"
            remedy = "Set the same with --output-format and --partition-by"
            raise self.refusal(f"holds a table with {was}, which this run would erase", remedy)
        # Beside a model, other files do no harm. In a table they would be read as its rows.
        if not earlier.files or (self.layout and not self.layout.has_history):
            ours = set(earlier.files)
            self.refuse_foreign(name for name in self._visible_files() if name not in ours)

    def require_types(self, earlier: Mapping[str, object], types: Mapping[str, object]) -> None:
        """A partition whose column has another type would make the whole table unreadable."""
        for name, found in types.items():
            if name not in self.partition_by and earlier.get(name, found) != found:
                problem = f"holds {name!r} as {earlier[name]}, but this run has it as {found}"
                raise self.refusal(problem, TYPE_REMEDY)

    def require_order(self, earlier: Iterable[str]) -> None:
        """A text partition that lacks a column would be read with the later ones under the wrong names."""
        if not (self.layout and self.layout.is_positional):
            return
        stored = (name for name in earlier if name not in self.partition_by)
        found = (name for name in self.types if name not in self.partition_by)
        for before, now in zip(stored, found, strict=False):
            if before != now:
                problem = f"has the column {before!r} where this run has {now!r}, and is read by position"
                raise self.refusal(problem, "Restore the column, or run once over all partitions")

    def manifest_after(
        self, earlier: Manifest, files: Iterable[str], written: Iterable[Partition] = ()
    ) -> Manifest:
        """The manifest once this run is in place. `earlier` describes the partitions that stay."""
        sources = {label(one): self.scope.source for one in written}
        types = earlier.types | self.types
        if self.layout and self.layout.format != "delta":
            # The folders that stay are still named as their own type spells them.
            types |= {key: earlier.types[key] for key in self.partition_by if key in earlier.types}
        return Manifest(
            woe_spark_files=sorted(files),
            table=self.layout,
            types=types,
            sources=earlier.sources | sources,
        )

    def refuse_foreign(self, names: Iterable[str]) -> None:
        if some := listing(islice(names, 5)):
            raise self.refusal(f"holds files that woe_spark did not write there, such as {some}", "Move them")

    def refusal(self, problem: str, remedy: str) -> SettingsError:
        return SettingsError(f"The output {self.name} {problem}. {remedy}, or choose another output.")

    def _visible_files(self) -> Iterator[str]:
        """Walks lazily, because a mistaken output may be a huge tree."""
        for folder, inner, files in self.fs.walk(self.path):
            is_another_output = folder != self.path and MANIFEST in files and self.layout is None
            if is_another_output:
                inner.clear()
                continue
            inner[:] = [name for name in inner if not is_hidden(name)]
            for name in sorted(files):
                if name and not is_hidden(name):
                    yield posixpath.relpath(f"{folder}/{name}", self.path)


def refuse_overlap(output: str, inputs: Iterable[str]) -> None:
    """Refuses an output that is, contains or lies inside an input. An input may be a glob."""
    ours = _parts(output)
    for uri in inputs:
        theirs = _parts(uri)
        pairs = zip(ours, theirs, strict=False)
        if not all(part == pattern or fnmatchcase(part, wider_glob(pattern)) for part, pattern in pairs):
            continue
        if len(ours) == len(theirs):
            relation = "is"
        else:
            relation = "lies inside" if len(ours) > len(theirs) else "contains"
        raise SettingsError(
            f"The output {for_people(output)} {relation} the input {for_people(uri)}. "
            "Choose an output apart from the inputs."
        )


def wider_glob(pattern: str) -> str:
    """A glob of Python's that matches at least what Hadoop's does, which also knows {a,b} and [^a]."""
    return re.sub(r"\{.*\}", "*", pattern).replace("[^", "[!")


def _parts(uri: str) -> list[str]:
    return [part for part in for_comparing(uri).split("/") if part]
