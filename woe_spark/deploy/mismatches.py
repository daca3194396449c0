"""Where another implementation's answers differ from the rules', and which bins most likely explain that."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from woe_spark.binning.bins import Bins
from woe_spark.scans.arrays import Flags, Integers
from woe_spark.scans.arrow_columns import arrow_feature_type, numbers
from woe_spark.scorecard.terms import Binned
from woe_spark.values.value_text import number_text

from .rules import Value

# A value's place is 0, or for the cut that it is next to, 1 + 3 x the cut's position + its position here.
_SIDES = ("just below", "on", "just above")
# Next to a cut is within what a 4-byte float, or a time without its seconds, can move a value.
_NEAR_SHARE = 1e-6
_NEAR_DAYS = 1 / 1440
_MAX_SUSPECTS = 5


@dataclass(frozen=True)
class Suspect:
    """The rows in a feature's bin, or only those of them that are next to a cut."""

    feature: str
    bin: str
    where: str | None
    rows: int
    mismatches: int
    # The bin that gives the answers which those rows hold, if there is one.
    scored_as: str | None

    def __str__(self) -> str:
        place = f"{self.where} (bin {self.bin})" if self.where else f"in bin {self.bin}"
        moved = f", scored as if in bin {self.scored_as}" if self.scored_as else ""
        return f"{self.feature} {place}: {self.mismatches:,} of {self.rows:,} rows differ{moved}."


@dataclass(frozen=True)
class Example:
    row: dict[str, str | None]
    # Only the answers that differ.
    expected: dict[str, Value]
    found: dict[str, Value]


@dataclass(frozen=True)
class Verification:
    rows: int
    mismatches: int
    # For each column that was compared, the rows in which it differs.
    columns: dict[str, int]
    not_compared: list[str]
    # The likeliest first.
    suspects: list[Suspect]
    examples: list[Example]

    @property
    def largest_gap(self) -> float:
        """Among the examples. It is infinite where a text differs or an answer is absent."""
        pairs = [(one.expected[name], found) for one in self.examples for name, found in one.found.items()]
        gaps = (
            abs(a - b) if isinstance(a, int | float) and isinstance(b, float) else math.inf for a, b in pairs
        )
        return max(gaps, default=0)

    def differences(self) -> str:
        """In one sentence, which is empty when there are none."""
        cause = f", most likely because of {self.suspects[0].feature}" if self.suspects else ""
        return f"{self.mismatches:,} of {self.rows:,} rows differ{cause}." if self.mismatches else ""


class MismatchedRow(NamedTuple):
    order: int
    values: dict[str, str | None]
    bins: list[int]
    places: list[int]
    answers: dict[str, Value]


class MismatchCounts(NamedTuple):
    rows: int
    mismatches: int
    # The mismatches that a feature could have caused.
    blamed: int
    by_column: Integers
    # For each feature, `place_counts`.
    by_place: list[Integers]
    kept: list[MismatchedRow]


def places_of(bins: Bins, column: pa.Array) -> Integers:
    places = np.zeros(len(column), np.int64)
    if _cuts(bins) and arrow_feature_type(column.type) in ("number", "date", "timestamp"):
        values = numbers(column)
        is_number = bins.type == "number"
        # The farther reach is marked first, as a value may be on one cut and next to another.
        for exact in (False, True):
            for position, cut in enumerate(_cuts(bins)):
                reach = max(abs(cut) * _NEAR_SHARE, 1e-20) if is_number else _NEAR_DAYS
                near = np.flatnonzero(np.abs(values - cut) <= (0 if exact else reach))
                places[near] = 3 * position + 2 + np.sign(values[near] - cut)
    return places


def place_counts(bins: Bins, found: Integers, places: Integers, blamed: Flags) -> Integers:
    """By bin and place, the rows that agree and those that do not."""
    shape = (len(bins), 1 + 3 * len(_cuts(bins)), 2)
    cells = np.ravel_multi_index((found, places, blamed.astype(np.int64)), shape)
    return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)


def suspects(
    features: Sequence[Binned], counts: MismatchCounts, moves: Sequence[Sequence[Sequence[int]]]
) -> list[Suspect]:
    """`moves` has, for each kept row and feature, the other bins that would give the row its answers.

    A set of rows is suspect by its correlation with the mismatches, plus half the share of the kept rows
    that are in it and that a move of its feature explains.
    """
    weighed = []
    for position, feature in enumerate(features):
        for index, place, (right, wrong) in _sets_of_rows(counts.by_place[position]):
            explained = [
                [to for to in own[position] if to != index]
                for row, own in zip(counts.kept, moves, strict=True)
                if row.bins[position] == index and place in (None, row.places[position])
            ]
            to, times = next(iter(Counter(to for own in explained for to in own).most_common(1)), (0, 0))
            weight = _correlation(right + wrong, wrong, counts) + times / len(counts.kept) / 2
            labels = [one.label for one in feature.bins.bins]
            agreed = 2 * times > len(explained)
            where = _described(feature.bins, place) if place else None
            suspect = Suspect(
                feature.name, labels[index], where, right + wrong, wrong, labels[to] if agreed else None
            )
            weighed.append((weight, suspect))
    # Of a bin and a part of it, only the likelier is given.
    weighed.sort(key=lambda pair: -pair[0])
    best: dict[tuple[str, str], Suspect] = {}
    for weight, suspect in weighed:
        if weight > 0 and weight >= 0.6 * weighed[0][0]:
            best.setdefault((suspect.feature, suspect.bin), suspect)
    return list(best.values())[:_MAX_SUSPECTS]


def _sets_of_rows(by_place: Integers) -> Iterator[tuple[int, int | None, list[int]]]:
    """Each bin that has mismatches, whole and then next to each cut."""
    for index in np.flatnonzero(by_place[..., 1].any(axis=1)).tolist():
        yield index, None, by_place[index].sum(axis=0).tolist()
        for place in np.flatnonzero(by_place[index, 1:, 1]).tolist():
            yield index, place + 1, by_place[index, place + 1].tolist()


def _correlation(rows: int, wrong: int, counts: MismatchCounts) -> float:
    spread = rows * (counts.rows - rows) * counts.blamed * (counts.rows - counts.blamed)
    return (wrong * counts.rows - rows * counts.blamed) / math.sqrt(spread) if spread else 0


def _described(bins: Bins, place: int) -> str:
    position, side = divmod(place - 1, 3)
    return f"{_SIDES[side]} the cut {number_text(_cuts(bins)[position], bins.type)}"


def _cuts(bins: Bins) -> list[float]:
    return [rule.cut for rule in bins.rules() if math.isfinite(rule.cut)]
