"""How far features, or the terms of a card, say the same thing on the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from woe_spark.binning.bins import bin_columns, packed_bins
from woe_spark.binning.model import Feature, MeanModel, WoeModel
from woe_spark.binning.target import used_rows
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch
from woe_spark.scorecard.card import Card

_BLOCK_ROWS, _CONSTANT, _COLLINEAR = 10_000, 1e-14, 1e-9


@dataclass(frozen=True)
class Correlations:
    """Of each term's WOE, or of its points where those are free. NaN for a term that is constant."""

    terms: tuple[str, ...]
    matrix: list[list[float]]
    vif: list[float]


@dataclass(frozen=True)
class TermCorrelations(Aggregation[Floats, Correlations]):
    card: Card

    @property
    def columns(self) -> list[str]:
        return [*self.card.model.target.columns, *bin_columns(self.card.model.features)]

    def _values(self) -> list[Floats]:
        """Higher is safer."""
        model = self.card.model
        values = [-np.array(one, float) for one in self.card.log_odds]
        for position, (feature, estimate) in enumerate(zip(model.features, self.card.estimates, strict=True)):
            if estimate and not feature.judgement.points:
                values[position] = model.sign * np.array(model.applied_woe(feature), float)
        return list(map(np.nan_to_num, values))

    def empty(self) -> Floats:
        return np.zeros((1 + len(self.card.terms),) * 2)

    def summarise(self, batch: Batch) -> Floats:
        rows, outcomes = used_rows(batch, self.card.model.target)
        bins, values, total = packed_bins(rows, self.card.model.features), self._values(), self.empty()
        for start in range(0, rows.size, _BLOCK_ROWS):
            block = [one[start : start + _BLOCK_ROWS] for one in bins]
            terms = (own.take(term.cells(block)) for term, own in zip(self.card.terms, values, strict=True))
            x = np.array([np.ones(len(block[0])), *terms])
            if outcomes.weights is not None:
                x *= np.sqrt(outcomes.weights[start : start + _BLOCK_ROWS])
            total += x @ x.T
        return total

    def add(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def finish(self, state: Floats) -> Correlations:
        second = state / state[0, 0]
        covariance = second[1:, 1:] - np.outer(second[0, 1:], second[0, 1:])
        varies = np.diag(covariance) > _CONSTANT
        spread = np.sqrt(np.where(varies, np.diag(covariance), np.nan))
        matrix, vif = covariance / np.outer(spread, spread), np.full(len(spread), np.nan)
        among = matrix[np.ix_(varies, varies)]
        if varies.any() and np.linalg.eigvalsh(among)[0] > _COLLINEAR:
            vif[varies] = np.diag(np.linalg.inv(among))
        names = tuple(term.name for term in self.card.terms)
        return Correlations(names, (matrix.round(8) + 0.0).tolist(), vif.round(6).tolist())


@dataclass(frozen=True)
class ClosestTo(Aggregation[Floats, dict[str, float]]):
    """For each feature, the largest absolute correlation of its WOE or mean with that of the chosen ones."""

    model: WoeModel | MeanModel
    chosen: Sequence[str]

    @property
    def columns(self) -> list[str]:
        return [*self.model.target.columns, *bin_columns(self.model.features)]

    @cached_property
    def _standardised(self) -> list[Floats]:
        """By the model's own counts, which are those of the training rows."""
        values = []
        for feature in self.model.features:
            shares = feature.counts / feature.counts.sum()
            centred = np.array(feature.woe if isinstance(feature, Feature) else feature.means)
            centred = centred - shares @ centred
            values.append(centred / (np.sqrt(shares @ centred**2) or 1))
        return values

    def empty(self) -> Floats:
        return np.zeros((len(self.model.features), len(self.chosen)))

    def summarise(self, batch: Batch) -> Floats:
        rows, outcomes = used_rows(batch, self.model.target)
        bins = packed_bins(rows, self.model.features)
        weights = 1 if outcomes.weights is None else outcomes.weights
        places = map(self.model.names.index, self.chosen)
        chosen = np.array([self._standardised[place].take(bins[place]) * weights for place in places])
        pairs = zip(self._standardised, bins, strict=True)
        return np.array([chosen @ values.take(own) for values, own in pairs])

    def add(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def finish(self, state: Floats) -> dict[str, float]:
        closest = np.abs(state).max(axis=1) / self.model.totals.weight
        return dict(zip(self.model.names, closest.round(8).tolist(), strict=True))
