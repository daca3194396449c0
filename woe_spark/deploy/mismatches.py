"""Finds the rows in which another implementation's answers differ, and the bins that likely explain that."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.bins import Binned, Bins
from woe_spark.binning.derived import raw_inputs, with_derived_values
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.batch import Batch, Flags, Integers, arrow_feature_type, numbers
from woe_spark.scans.feature_types import number_text, value_text
from woe_spark.values.columns import trimmed_levels
from woe_spark.values.parsing import parse
from woe_spark.values.reading import BLANKS, NULL_WORDS, Reading

from .apply import find_bins, outputs_of_bins, readable_columns
from .rules import Banding, Rules, Value

# A value's place is 0, or for the cut that it is next to, 1 + 3 x the cut's position + its position here.
_SIDES = ("just below", "on", "just above")
# Next to a cut is within what a 4-byte float, or a time without its seconds, can move a value.
_NEAR_SHARE = 1e-6
_NEAR_DAYS = 1 / 1440
_MAX_SUSPECTS = 5
_KEPT_ROWS = 100
_EXAMPLES = 10
_DECIMAL_POINT = Reading(decimal=".")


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
    """A row that differs."""

    row: dict[str, str | None]
    # Only the answers that differ.
    expected: dict[str, Value]
    found: dict[str, Value]


@dataclass(frozen=True)
class Mismatches:
    """What differs between the answers that a table holds and those of the rules."""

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
    """A row that is kept as evidence. Those of the lowest `order` are kept."""

    order: int
    values: dict[str, str | None]
    bins: list[int]
    places: list[int]
    answers: dict[str, Value]


class MismatchCounts(NamedTuple):
    """The state of `MismatchCounter`."""

    rows: int
    mismatches: int
    # The mismatches that a feature could have caused.
    blamed: int
    by_column: Integers
    # For each feature, `_place_counts`.
    by_place: list[Integers]
    kept: list[MismatchedRow]


def _places_of(bins: Bins, column: pa.Array) -> Integers:
    """For each value, the cut that it is next to and the side that it is on, as one number."""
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


def _place_counts(bins: Bins, found: Integers, places: Integers, blamed: Flags) -> Integers:
    """By bin and place, the rows that agree and those that do not."""
    shape = (len(bins), 1 + 3 * len(_cuts(bins)), 2)
    cells = np.ravel_multi_index((found, places, blamed.astype(np.int64)), shape)
    return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)


def _suspects(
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


@dataclass(frozen=True)
class MismatchCounter(Aggregation[MismatchCounts, Mismatches]):
    """Scores a table again, and counts the rows whose answers differ from those that it holds."""

    rules: Rules
    # For each output that the table holds, its column.
    compared: Mapping[str, str]
    tolerance: float
    # Columns that identify a row in the examples.
    keys: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self._shown, *self.compared.values()]))

    def empty(self) -> MismatchCounts:
        no_rows = np.zeros(0, np.int64)
        by_place = [_place_counts(one.bins, no_rows, no_rows, no_rows > 0) for one in self.rules.features]
        return MismatchCounts(0, 0, 0, np.zeros(len(self.compared), np.int64), by_place, [])

    def summarise(self, batch: Batch) -> MismatchCounts:
        features = self.rules.features
        raw = readable_columns(features, {one.name: batch[one.name] for one in raw_inputs(features)})
        arrays = with_derived_values(features, raw)
        bins = find_bins(features, arrays)
        expected = outputs_of_bins(self.rules, bins)
        found = {name: self._answers(name, batch[column]) for name, column in self.compared.items()}
        differing = np.array([self._differs(expected[name], found[name]) for name in found])
        wrong = differing.any(axis=0)
        # A grade that is wrong while its score is right owes nothing to a feature.
        blamed = np.logical_or.reduce(differing[[not self._is_band_of_compared(name) for name in found]])
        places = [_places_of(one.bins, arrays[one.name]) for one in features]

        rows = np.flatnonzero(wrong)
        # Rows are kept by a hash of their bins, so that the choice does not follow the table's order.
        odd = np.random.default_rng(0).integers(2**62, size=len(bins)) * 2 + 1
        order = odd @ (np.stack([own[rows] for own in bins]) + 1)
        kept = [
            MismatchedRow(
                int(order[i]),
                {name: value_text(batch[name][rows[i]].as_py()) for name in self._shown},
                [int(own[rows[i]]) for own in bins],
                [int(own[rows[i]]) for own in places],
                {name: answers[rows[i]].as_py() for name, answers in found.items()},
            )
            for i in np.argsort(order)[:_KEPT_ROWS]
        ]
        by_place = [
            _place_counts(f.bins, b, p, blamed) for f, b, p in zip(features, bins, places, strict=True)
        ]
        return MismatchCounts(batch.size, len(rows), int(blamed.sum()), differing.sum(axis=1), by_place, kept)

    def add(self, first: MismatchCounts, second: MismatchCounts) -> MismatchCounts:
        return MismatchCounts(
            first.rows + second.rows,
            first.mismatches + second.mismatches,
            first.blamed + second.blamed,
            first.by_column + second.by_column,
            list(map(np.add, first.by_place, second.by_place)),
            sorted([*first.kept, *second.kept], key=lambda row: (row.order, repr(row)))[:_KEPT_ROWS],
        )

    def finish(self, state: MismatchCounts) -> Mismatches:
        moves = [self._moves(row) for row in state.kept]
        return Mismatches(
            state.rows,
            state.mismatches,
            dict(zip(self.compared.values(), state.by_column.tolist(), strict=True)),
            [name for name in self.rules.outputs if name not in self.compared],
            _suspects(self.rules.features, state, moves),
            [self._example(row) for row in state.kept[:_EXAMPLES]],
        )

    @property
    def _shown(self) -> list[str]:
        features = self.rules.features
        return [*self.keys, *(feature.name for feature in (*features, *raw_inputs(features)))]

    def _is_band_of_compared(self, name: str) -> bool:
        output = self.rules.outputs[name]
        return isinstance(output, Banding) and output.total in self.compared

    def _answers(self, name: str, column: pa.Array) -> pa.Array:
        """As doubles or as text."""
        is_text = self.rules.type_of(name) is str
        if column.null_count == len(column):
            return pa.nulls(len(column), pa.string() if is_text else pa.float64())
        if is_text or arrow_feature_type(column.type) != "number":
            codes, texts = trimmed_levels(column, Reading(), self.compared[name])
            if not is_text:
                texts = parse(texts, "number", _DECIMAL_POINT, self.compared[name])
            column = texts.take(codes)
        return column if is_text else pa.array(numbers(column), from_pandas=True)

    def _differs(self, expected: pa.Array, found: pa.Array) -> Flags:
        if found.type != pa.string():
            return ~(np.abs(numbers(expected) - numbers(found)) <= self.tolerance)
        # Formats that have no null write empty text, or a word such as NULL.
        found = found.fill_null("")
        same = pc.coalesce(
            pc.equal(pc.ascii_trim(expected, BLANKS), found), pc.is_in(found, pa.array(NULL_WORDS))
        )
        return ~same.to_numpy(zero_copy_only=False)

    def _moves(self, row: MismatchedRow) -> list[list[int]]:
        """For each feature, the bins that would give the row the very answers that it holds."""
        tried = [np.flatnonzero(~self.rules.failing_bins(i)) for i in range(len(row.bins))]
        moved = np.repeat(np.arange(len(tried)), list(map(len, tried)))
        to: Integers = np.concatenate(tried)
        answers = outputs_of_bins(
            self.rules, [np.where(moved == i, to, own) for i, own in enumerate(row.bins)]
        )
        same = ~np.any(
            [self._differs(answers[name], self._held(row, name, len(to))) for name in row.answers], axis=0
        )
        return [to[same & (moved == i)].tolist() for i in range(len(tried))]

    def _held(self, row: MismatchedRow, name: str, times: int = 1) -> pa.Array:
        kind = pa.string() if self.rules.type_of(name) is str else pa.float64()
        return pa.repeat(pa.scalar(row.answers[name], kind), times)

    def _example(self, row: MismatchedRow) -> Example:
        expected = outputs_of_bins(self.rules, [np.array([index]) for index in row.bins])
        wrong = [name for name in row.answers if self._differs(expected[name], self._held(row, name))[0]]

        def written(value: Any) -> Any:
            return str(value) if value in (np.inf, -np.inf) else value

        return Example(
            row.values,
            {name: expected[name][0].as_py() for name in wrong},
            {name: written(row.answers[name]) for name in wrong},
        )
