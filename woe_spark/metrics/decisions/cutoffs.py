"""Finds the cut-offs worth looking at among any number of distinct scores. Runs on executors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from woe_spark.metrics.ranking import ROUNDING
from woe_spark.scans.aggregation import KeyedAggregation, KeyedRows
from woe_spark.scans.arrays import Floats, Integers
from woe_spark.scans.batch import Batch

from .bands import first_reaching
from .ordering import received_ranges, send_to_ranges
from .scored import ScoredColumns


def within_event_rate(events: Floats, approved: Floats, limit: float) -> Integers:
    """The most lenient cut-off whose approved rows keep to the limit, if there is one."""
    return np.flatnonzero(events <= limit * approved * (1 + ROUNDING))[-1:]


def most_profitable(profits: Floats, scale: float) -> int:
    """Of equals, the strictest. `scale` is what all rows could gain or lose."""
    return int(np.argmax(profits >= profits.max() - 1e-13 * scale))


@dataclass(frozen=True)
class CutoffSearch(KeyedAggregation[Floats, Floats]):
    """Two rows, strictest first: cut-offs, and their approval rates.

    They include those on either side of each of `approval_rates`, and any that the event rate or the
    profit could choose. A cut-off that matters to the whole table matters to the range that holds it, so each
    range offers its own.
    """

    scored: ScoredColumns
    edges: Floats
    approval_rates: tuple[float, ...]
    max_event_rate: float | None = None
    gain: float | None = None
    loss: float | None = None
    batch_rows = 1_000_000

    @property
    def columns(self) -> list[str]:
        return self.scored.names

    @property
    def spread(self) -> int:
        return len(self.edges) + 1

    def empty(self) -> Floats:
        return np.empty((2, 0))

    def keyed_rows(self, batch: Batch) -> KeyedRows:
        rows = self.scored.read(batch)
        stakes = rows.weights * rows.amounts * np.where(rows.is_event, self.loss or 0, self.gain or 0)
        sums = np.array([rows.weights, rows.by_class[1], np.where(rows.is_event, -stakes, stakes), stakes])
        return send_to_ranges(self.edges, rows.safety[None], sums)

    def summarise_keys(self, rows: Iterator[KeyedRows]) -> Floats:
        found, limit = self.empty(), self.max_event_rate
        for part in (part for part in received_ranges(rows) if part.keys.size):
            approved, events, profits, _ = part.running
            rates = approved / part.total[0]
            reaching = first_reaching(rates, self.approval_rates)
            picked = [
                reaching,
                (reaching - 1).clip(min=0),
                np.array([len(rates) - 1, most_profitable(profits, part.total[3])]),
            ]
            kept = np.unique(np.concatenate(picked))
            if limit is not None:
                kept = np.union1d(kept, within_event_rate(events, approved, limit))
            found = self.add(found, np.array([part.keys[0], rates])[:, kept])
        return found

    def add(self, first: Floats, second: Floats) -> Floats:
        return np.hstack([first, second])

    def finish(self, state: Floats) -> Floats:
        return state[:, np.argsort(-state[0])]
