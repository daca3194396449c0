"""Which bin a value falls in, which wider bin holds a bin, and rows packed as bin numbers.

WOE, points, drift and SQL differ only in what they attach to each bin. Packed rows take about a byte a
feature, and are what regression, validation and monitoring read.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.scans.batch import Batch, Floats, Integers, is_float32, numbers
from woe_spark.scans.feature_types import EXACT_INTEGERS, TIME_TYPES, FeatureType, number_text, parse_number
from woe_spark.values.columns import missing_numbers, moved_cut, spellings_of, trimmed_levels, typed
from woe_spark.values.reading import Reading

BinKind = Literal["range", "levels", "special", "missing", "other"]
UNLIMITED = (-math.inf, math.inf)
# The columns that a card adds to packed rows.
SCORE = "_woe_spark_score"
PROBABILITY = "_woe_spark_probability"
_AND = " | "


class Bin(NamedTuple):
    kind: BinKind
    label: str
    lower: float | None = None
    upper: float | None = None
    values: tuple[str, ...] = ()


class Rule(NamedTuple):
    """One WHEN of the CASE that finds a bin. The first rule that holds decides."""

    test: Literal["missing", "word", "in", "<", "<=", "else"]
    bin: int
    values: tuple[str, ...] = ()
    cut: float = math.nan


@dataclass(frozen=True)
class Bins:
    """A feature's bins: ranges when `cuts` is not None, otherwise `groups` of levels.

    Levels and special values are held as their canonical text.
    """

    type: FeatureType
    cuts: tuple[float, ...] | None = None
    closed: Literal["left", "right"] = "left"
    # Values beyond these count as missing.
    limits: tuple[float, float] = UNLIMITED
    groups: tuple[tuple[str, ...], ...] = ()
    # (name, values); an unnamed group goes by its values.
    special: tuple[tuple[str | None, tuple[str, ...]], ...] = ()
    # (part, the part that it joins), as positions in `parts`.
    merges: tuple[tuple[int, int], ...] = ()
    # Levels too many for the driver. They share the first bin here, and have their own WOE in a table.
    stored_levels: int = 0
    reading: Reading = Reading()  # noqa: RUF009

    @cached_property
    def parts(self) -> tuple[Bin, ...]:
        """The bins before any is merged: ranges or levels, then special, missing and other."""
        parts = [Bin("levels", f"{self.stored_levels:,} levels")] if self.stored_levels else []
        if self.cuts is not None:
            edges = (self.limits[0], *self.cuts, self.limits[1])
            parts += [Bin("range", self._range_label(*ends), *ends) for ends in pairwise(edges)]
        parts += [Bin("levels", _levels_label(group), values=group) for group in self.groups]
        parts += [Bin("special", name or _levels_label(group), values=group) for name, group in self.special]
        parts.append(Bin("missing", "missing"))
        return (*parts, Bin("other", "other")) if self.cuts is None else tuple(parts)

    @cached_property
    def unmerged(self) -> "Bins":
        return replace(self, merges=())

    def merge(self, per_part: Floats) -> Floats:
        """Sums rows of counts for the `unmerged` bins into rows for these."""
        per_bin = np.zeros((len(self), *per_part.shape[1:]))
        np.add.at(per_bin, self.bin_of_part, per_part)
        return per_bin

    def share(self, kind: BinKind, per_part: Floats) -> float:
        """Returns the share of the counts for the `unmerged` bins that is in bins of this kind."""
        return float(per_part[[part.kind == kind for part in self.parts]].sum() / per_part.sum())

    @cached_property
    def bin_of_part(self) -> list[int]:
        joins = dict(self.merges)
        standing = {part: i for i, part in enumerate(p for p in range(len(self.parts)) if p not in joins)}
        return [standing[joins.get(part, part)] for part in range(len(self.parts))]

    @cached_property
    def bins(self) -> tuple[Bin, ...]:
        bins = dict(enumerate(self.parts))
        for part, into in self.merges:
            guest = bins.pop(part)
            host = bins[into]
            bins[into] = host._replace(
                label=host.label + _AND + guest.label, values=host.values + guest.values
            )
        return tuple(bins.values())

    def __len__(self) -> int:
        return len(self.bins)

    @property
    def regular(self) -> int:
        """How many bins are ranges or levels. They come first."""
        return len(self.groups) + bool(self.stored_levels) if self.cuts is None else len(self.cuts) + 1

    @property
    def missing(self) -> int:
        return self.bin_of_part[self.regular + len(self.special)]

    @property
    def other(self) -> int:
        """The bin of a level that is not listed."""
        return len(self.bins) - 1

    @cached_property
    def listed(self) -> dict[str, int]:
        """The bin of every level and special value."""
        return {value: index for index, one in enumerate(self.bins) for value in one.values}

    @cached_property
    def words(self) -> tuple[str, ...]:
        """Special values of a numeric feature that are not numbers."""
        special = (value for _, values in self.special for value in values)
        return tuple(v for v in special if self.type == "number" and parse_number(v, self.type) is None)

    @cached_property
    def matched(self) -> dict[str, int]:
        """The bin of every value that is found by equality: those listed, and those that mean missing."""
        if self.type == "text":
            trimmed = {self.reading.trim(level): index for level, index in self.listed.items()}
            return dict.fromkeys(self.reading.missing, self.missing) | trimmed
        gaps = [number_text(number, self.type) for number in missing_numbers(self.type, self.reading)]
        found = self.listed | dict.fromkeys(gaps, self.missing)
        if not self.reading.float32 or self.type != "number":
            return found
        return {same: index for text, index in found.items() for same in _with_float32(text)}

    @cached_property
    def for_float32(self) -> "Bins":
        """The same bins for a float32 column, whose values any engine widens before it compares them."""
        if self.reading.float32 is None:
            return self
        return replace(self, reading=replace(self.reading, float32=True))

    def reads(self, column_type: str) -> bool:
        """Says whether a column of this type can be put into these bins."""
        if self.type in TIME_TYPES and column_type in TIME_TYPES:
            return True
        if column_type != "text" or self.type == "text" or self.words:
            return column_type in (self.type, "text")
        # Text is parsed as doubles, which would confuse long whole numbers.
        long = (level.lstrip("-").isdecimal() and abs(int(level)) >= EXACT_INTEGERS for level in self.listed)
        return not (self.stored_levels or (self.cuts is None and any(long)))

    def rules(self) -> Iterator[Rule]:
        """Yields the definition that every SQL engine is given. `assign` is its vectorised twin."""
        for word in self.words:
            yield Rule("word", self.listed[word], (word,))
        yield Rule("missing", self.missing)
        by_bin = defaultdict(list)
        for value, index in self.matched.items():
            if value not in self.words:
                by_bin[index].append(value)
        for index, values in sorted(by_bin.items()):
            yield Rule("in", index, tuple(values))
        if self.cuts is None:
            yield Rule("else", self.other)
            return
        edges, last = self._edges
        for cut, index in edges:
            yield Rule("<" if self.closed == "left" else "<=", index, cut=cut)
        yield Rule("else", last)

    @cached_property
    def _edges(self) -> tuple[list[tuple[float, int]], int]:
        """Each finite edge with the bin below it, and the bin above them all."""
        lowest, highest = self.limits
        edges = [(cut, index) for index, cut in enumerate(self.cuts or ())]
        last = self.regular - 1
        if lowest > -math.inf:
            edges.insert(0, (lowest, self.missing))
        if highest < math.inf:
            edges = [*edges, (highest, last)]
            last = self.missing
        if self.reading.float32:
            edges = [(moved_cut(cut, self.closed), index) for cut, index in edges]
        return edges, last

    def assign(self, column: pa.Array, name: str = "") -> Integers:
        """Returns the bin of each value of a column that `reads` accepts."""
        if column.null_count == len(column):
            return np.full(len(column), self.missing)
        bins = self.for_float32 if is_float32(column.type) else self
        words = None
        if self.type != "text":
            column, words = typed(column, self.type, self.reading, self.words, name)
        if self.cuts is None:
            codes, texts = trimmed_levels(column, self.reading, name)
            found = bins.assign_levels(texts)[codes]
        else:
            found = bins.assign_numbers(numbers(column))
        if words is None:
            return found
        return np.where(words.is_valid().to_numpy(zero_copy_only=False), self.assign_levels(words), found)

    def assign_levels(self, texts: pa.Array) -> Integers:
        found = pc.index_in(texts, pa.array(self.matched, pa.string())).fill_null(len(self.matched))
        bins = np.array([*self.matched.values(), self.other])[found.to_numpy()]
        return np.where(texts.is_null().to_numpy(zero_copy_only=False), self.missing, bins)

    def assign_numbers(self, values: Floats) -> Integers:
        edges, last = self._edges
        # For a handful of cuts, counting comparisons is several times faster than a binary search.
        passed = np.zeros(len(values), np.min_scalar_type(len(edges)))
        for cut, _ in edges:
            passed += (values >= cut if self.closed == "left" else values > cut).view(np.uint8)
        bins = np.array([*(index for _, index in edges), last]).take(passed, mode="clip")
        for text, index in self.matched.items():
            if text not in self.words:
                bins[values == parse_number(text, self.type)] = index
        bins[np.isnan(values)] = self.missing
        return bins

    def label_of(self, indexes: Sequence[int]) -> str:
        """Returns one label for several bins in order, with neighbouring ranges run together."""
        ranges = [i for i in indexes if self.bins[i] == self.parts[i] and self.bins[i].kind == "range"]
        edges = (self.limits[0], *(self.cuts or ()), self.limits[1])
        starts = [i for i in ranges if i - 1 not in ranges]
        ends = [i for i in ranges if i + 1 not in ranges]
        labels = {i: self.bins[i].label for i in indexes if i not in ranges}
        labels |= {i: self._range_label(edges[i], edges[j + 1]) for i, j in zip(starts, ends, strict=True)}
        return _AND.join(labels[i] for i in sorted(labels))

    def _range_label(self, lower: float, upper: float) -> str:
        opening = "[" if self.closed == "left" and lower > -math.inf else "("
        closing = "]" if self.closed == "right" and upper < math.inf else ")"
        return f"{opening}{number_text(lower, self.type)}, {number_text(upper, self.type)}{closing}"


def _with_float32(text: str) -> list[str]:
    number = parse_number(text, "number")
    return (
        [text] if number is None else [number_text(same, "number") for same in sorted(spellings_of(number))]
    )


def _levels_label(values: tuple[str, ...]) -> str:
    """Joins levels as typed, in quotes only where they could be taken for another bin's label."""
    return _AND.join(
        json.dumps(value, ensure_ascii=False) if _confusable(value) else value for value in values
    )


def _confusable(level: str) -> bool:
    return level in ("", "missing", "other") or level != level.strip() or "|" in level or level[0] == '"'


class Binned(Protocol):
    """Anything that has a column's name and its bins, such as a feature."""

    @property
    def name(self) -> str: ...

    @property
    def bins(self) -> Bins: ...


def bin_column(feature: str) -> str:
    return f"_woe_spark_bin_{feature}"


def bin_columns(features: Iterable[Binned]) -> list[str]:
    return [bin_column(feature.name) for feature in features]


def packed_bins(batch: Batch, features: Iterable[Binned]) -> list[Integers]:
    """Returns each feature's bin for each packed row, after any merge."""
    numbers = ((one.bins, batch[bin_column(one.name)].to_numpy()) for one in features)
    return [np.take(bins.bin_of_part, part) if bins.merges else part for bins, part in numbers]


@dataclass(frozen=True)
class BinNumbers:
    """The step that adds each feature's position in `Bins.parts`.

    Those are the bins before any merge, so that missing and special values can still be told apart.
    """

    bins: Mapping[str, Bins]

    @classmethod
    def of(cls, features: Iterable[Binned]) -> "BinNumbers":
        return cls({feature.name: feature.bins.unmerged for feature in features})

    @property
    def columns(self) -> list[str]:
        return list(self.bins)

    @property
    def adds(self) -> dict[str, str]:
        return {bin_column(name): "number" for name in self.bins}

    def __call__(self, batch: Batch) -> Batch:
        return batch.with_columns(
            {
                bin_column(name): pa.array(
                    bins.assign(batch[name], name).astype(np.min_scalar_type(len(bins)))
                )
                for name, bins in self.bins.items()
            }
        )


def common_bins(several: Iterable[Bins]) -> Bins:
    """Returns the widest bins that part any two values which one of these parts. None of them is merged.

    Each segment, and each fold, bins a column in its own way. The column is still binned only once, by their
    common bins, and each one's own bin is then looked up.
    """
    distinct = list(dict.fromkeys(bins.unmerged for bins in several))
    if len(distinct) == 1:
        return distinct[0]
    ranged = [bins for bins in distinct if bins.cuts is not None]
    first = (ranged or distinct)[0]
    values = {value for bins in distinct for value in bins.listed}
    if first.type == "text":
        # A word that means missing to only some of them has to be told from the other missing values.
        gaps = [set(bins.reading.missing) for bins in distinct]
        values |= set.union(*gaps) - set.intersection(*gaps)
    ordered = sorted(values)
    alike = defaultdict(list)
    for value, *parts in zip(ordered, *(_parts_of(ordered, bins) for bins in distinct), strict=True):
        alike[tuple(parts)].append(value)

    declared = {value for bins in distinct for _, group in bins.special for value in group}
    special = [tuple(group) for group in alike.values() if ranged or group[0] in declared]
    groups = tuple(tuple(group) for group in alike.values() if tuple(group) not in special)
    cuts = tuple(sorted({cut for bins in ranged for cut in bins.cuts or ()})) if ranged else None
    return replace(first, cuts=cuts, groups=groups, special=tuple((None, group) for group in special))


def holding_parts(common: Bins, bins: Bins) -> Integers:
    """Returns for each of the `common_bins` the position in `bins.parts` of the part that holds it."""
    bins = bins.unmerged
    if common == bins:
        return np.arange(len(bins))
    found: list[int] = []
    if common.cuts is not None and bins.cuts is not None:
        found += np.searchsorted(bins.cuts, [-np.inf, *common.cuts], "right").tolist()
    elif common.cuts is not None:
        found += [bins.other] * common.regular
    found += _parts_of([part.values[0] for part in common.parts if part.values], bins)
    found.append(bins.missing)
    if common.cuts is None:
        found.append(bins.other)
    return np.array(found)


def holding_bins(narrow: Bins, wide: Bins) -> Integers:
    """Returns for each of some narrow bins, such as common bins or slices, the wider bin that holds it."""
    if narrow == wide:
        return np.arange(len(wide))
    return np.take(wide.bin_of_part, holding_parts(narrow, wide))


def _parts_of(values: Sequence[str], bins: Bins) -> list[int]:
    """Returns the bin of each value, which is given as its canonical text."""
    if bins.cuts is None:
        found = bins.assign_levels(pa.array(values, pa.string()))
    else:
        found = bins.assign_numbers(np.array([parse_number(value, bins.type) for value in values], float))
    return [bins.listed.get(value, part) for value, part in zip(values, found.tolist(), strict=True)]


def common_step(steps: Iterable[BinNumbers]) -> BinNumbers:
    """Returns the step that packs each column once, in bins that stand for those of all these steps."""
    by_column = defaultdict(list)
    for step in steps:
        for name, bins in step.bins.items():
            by_column[name].append(bins)
    return BinNumbers({name: common_bins(several) for name, several in by_column.items()})
