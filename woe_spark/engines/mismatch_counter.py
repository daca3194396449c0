"""Scores a table again, and counts the rows whose answers differ from those that it holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.deploy.apply import find_bins, outputs_of_bins, readable_columns
from woe_spark.deploy.mismatches import (
    Example,
    MismatchCounts,
    MismatchedRow,
    Verification,
    place_counts,
    places_of,
    suspects,
)
from woe_spark.deploy.rules import Banding, Rules
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.arrays import Flags, Integers
from woe_spark.scans.arrow_columns import arrow_feature_type, numbers
from woe_spark.scans.batch import Batch
from woe_spark.values.columns import trimmed_levels
from woe_spark.values.description import BLANKS, NULL_WORDS, Reading
from woe_spark.values.parsing import parse
from woe_spark.values.value_text import value_text

_KEPT_ROWS = 100
_EXAMPLES = 10
_PLAIN = Reading(decimal=".")


@dataclass(frozen=True)
class MismatchCounter(Aggregation[MismatchCounts, Verification]):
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
        by_place = [place_counts(one.bins, no_rows, no_rows, no_rows > 0) for one in self.rules.features]
        return MismatchCounts(0, 0, 0, np.zeros(len(self.compared), np.int64), by_place, [])

    def summarise(self, batch: Batch) -> MismatchCounts:
        features = self.rules.features
        arrays = readable_columns(features, {one.name: batch[one.name] for one in features})
        bins = find_bins(features, arrays)
        expected = outputs_of_bins(self.rules, bins)
        found = {name: self._answers(name, batch[column]) for name, column in self.compared.items()}
        differing = np.array([self._differs(expected[name], found[name]) for name in found])
        wrong = differing.any(axis=0)
        # A grade that is wrong while its score is right owes nothing to a feature.
        blamed = np.logical_or.reduce(differing[[not self._is_band_of_compared(name) for name in found]])
        places = [places_of(one.bins, arrays[one.name]) for one in features]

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
            place_counts(f.bins, b, p, blamed) for f, b, p in zip(features, bins, places, strict=True)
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

    def finish(self, state: MismatchCounts) -> Verification:
        moves = [self._moves(row) for row in state.kept]
        return Verification(
            state.rows,
            state.mismatches,
            dict(zip(self.compared.values(), state.by_column.tolist(), strict=True)),
            [name for name in self.rules.outputs if name not in self.compared],
            suspects(self.rules.features, state, moves),
            [self._example(row) for row in state.kept[:_EXAMPLES]],
        )

    @property
    def _shown(self) -> list[str]:
        return [*self.keys, *(feature.name for feature in self.rules.features)]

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
            column = (texts if is_text else parse(texts, "number", _PLAIN, self.compared[name])).take(codes)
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
