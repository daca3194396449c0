"""What a card does to rows that are packed as bin numbers. These steps and sums run on the executors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from woe_spark.binning.bins import (
    PROBABILITY,
    SCORE,
    Binned,
    BinNumbers,
    bin_column,
    bin_columns,
    holding_parts,
    packed_bins,
)
from woe_spark.binning.kinds.kind import EVENT, NON_EVENT
from woe_spark.binning.target import Labelled, Target, is_sampled, used_rows
from woe_spark.errors import DataError
from woe_spark.scans.aggregation import Scannable, Sum, sum_by_code
from woe_spark.scans.batch import Batch, Floats, Integers, levels, numbers
from woe_spark.scans.samples import FOLD

from .card import Card
from .terms import Term, empty_bin_message

# A card's prediction of two classes is the probability of an event, so one column holds either.
PREDICTION = PROBABILITY
OF_WOE_CARD = {SCORE: "_woe_spark_woe_score", PROBABILITY: "_woe_spark_woe_probability"}


@dataclass(frozen=True)
class CardScores:
    """The step that adds a card's score and prediction. Both are NaN in a bin that the card refuses."""

    card: Card
    fails_on_refusal: bool = False
    adds: ClassVar[Mapping[str, str]] = {SCORE: "number", PREDICTION: "number"}

    @property
    def columns(self) -> list[str]:
        return bin_columns(self.card.model.features)

    def __call__(self, batch: Batch) -> Batch:
        card = self.card
        bins = packed_bins(batch, card.model.features)
        for term, points in zip(card.terms, card.points, strict=True):
            may_fail = self.fails_on_refusal and None in points
            if may_fail and np.isnan(np.array(points, float)[term.entries(bins)]).any():
                raise DataError(empty_bin_message(term.name))
        with np.errstate(invalid="ignore"):
            added = {SCORE: pa.array(card.scores(bins)), PREDICTION: pa.array(card.predictions(bins))}
        return batch.with_columns(added)


@dataclass(frozen=True, eq=False)
class SlicesToBins:
    """The step that turns the numbers of narrow slices into those that `BinNumbers` gives for wider bins."""

    # By packed column, the bin of each slice.
    bins: Mapping[str, Integers]

    @property
    def columns(self) -> list[str]:
        return list(self.bins)

    @property
    def adds(self) -> dict[str, str]:
        return dict.fromkeys(self.bins, "number")

    def __call__(self, batch: Batch) -> Batch:
        def column(name: str) -> pa.Array:
            if name not in self.bins:
                return batch[name]
            slices = batch[name].to_numpy()
            return pa.array(self.bins[name].astype(slices.dtype).take(slices))

        return Batch(batch.size, column)

    def applied_to(self, rows: Scannable) -> Scannable:
        return rows.derive(self) if self.bins else rows


def as_packed_by(common: BinNumbers, own: BinNumbers) -> SlicesToBins:
    """Returns the step that turns rows packed in narrower bins into those that `own` would have packed."""
    differing = {name: bins for name, bins in own.bins.items() if bins != common.bins.get(name, bins)}
    return SlicesToBins(
        {bin_column(name): holding_parts(common.bins[name], bins) for name, bins in differing.items()}
    )


@dataclass(frozen=True)
class WoeCardScores:
    """The step that adds the score and probability of the simpler card that another is tested against."""

    card: Card
    # Later steps do not see these bin numbers, as the other card has its own.
    to_bins: SlicesToBins
    adds: ClassVar[Mapping[str, str]] = dict.fromkeys(OF_WOE_CARD.values(), "number")

    @property
    def columns(self) -> list[str]:
        return bin_columns(self.card.model.features)

    def __call__(self, batch: Batch) -> Batch:
        scored = CardScores(self.card)(self.to_bins(batch))
        return batch.with_columns({new: scored[old] for old, new in OF_WOE_CARD.items()})


@dataclass(frozen=True)
class FoldCard:
    """The card that was fitted without a fold, and the step that turns packed rows into its bins."""

    fold: str
    card: Card
    to_bins: SlicesToBins

    @classmethod
    def of(cls, fold: str, card: Card, packed_by: BinNumbers) -> "FoldCard":
        return cls(fold, card, as_packed_by(packed_by, BinNumbers.of(card.model.features)))


@dataclass(frozen=True)
class OutOfFoldScores:
    """The step that adds the columns of `CardScores`, for each row from the card that never saw it."""

    cards: Sequence[FoldCard]
    adds: ClassVar[Mapping[str, str]] = CardScores.adds

    @property
    def columns(self) -> list[str]:
        return [FOLD, *bin_columns(feature for one in self.cards for feature in one.card.model.features)]

    def __call__(self, batch: Batch) -> Batch:
        codes, names = levels(batch[FOLD])
        added = {name: np.full(batch.size, np.nan) for name in self.adds}
        for one in self.cards:
            is_own = codes == names.index(one.fold).as_py()
            rows = CardScores(one.card, fails_on_refusal=True)(one.to_bins(batch.only(is_own)))
            for name, values in added.items():
                values[is_own] = numbers(rows[name])
        return batch.with_columns({name: pa.array(values) for name, values in added.items()})


@dataclass(frozen=True)
class PairEntries:
    """The step that packs each pair's entry as if it were the bin of one more feature."""

    features: Sequence[Binned]
    pairs: Sequence[Term]

    @property
    def columns(self) -> list[str]:
        return bin_columns(self.features)

    @property
    def adds(self) -> dict[str, str]:
        return {bin_column(pair.name): "number" for pair in self.pairs}

    def __call__(self, batch: Batch) -> Batch:
        bins = packed_bins(batch, self.features)
        return batch.with_columns({bin_column(one.name): pa.array(one.entries(bins)) for one in self.pairs})


@dataclass(frozen=True)
class BinTallies(Sum[dict[str, Floats]]):
    """Tallies the rows of a target with two classes in each bin of some packed columns."""

    target: Target
    # By feature or pair, how many bins it has.
    sizes: Mapping[str, int]

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, *map(bin_column, self.sizes)]

    def empty(self) -> dict[str, Floats]:
        return {}

    def summarise(self, batch: Batch) -> dict[str, Floats]:
        rows, outcomes = used_rows(batch, self.target)
        outcomes = outcomes.in_layout(outcomes.layout.with_squares(is_sampled(self.target)))
        return {
            name: outcomes.tally(rows[bin_column(name)].to_numpy().astype(np.int64), size)
            for name, size in self.sizes.items()
        }


@dataclass(frozen=True)
class EntryWeights(Sum[list[Floats]]):
    """By term and entry, the weight in the population of the rows that score from `lowest` to `highest`.

    It reads rows that have the card's `CardScores`, and counts those without an outcome too.
    """

    card: Card
    lowest: float = -np.inf
    highest: float = np.inf

    @property
    def columns(self) -> list[str]:
        return [*self.card.model.target.columns, *bin_columns(self.card.model.features), SCORE]

    def empty(self) -> list[Floats]:
        return [np.zeros(term.size) for term in self.card.terms]

    def summarise(self, batch: Batch) -> list[Floats]:
        scores = numbers(batch[SCORE])
        weights = np.where((scores >= self.lowest) & (scores <= self.highest), self._weights(batch), 0.0)
        bins = packed_bins(batch, self.card.model.features)
        return [sum_by_code(term.entries(bins), weights, term.size) for term in self.card.terms]

    def _weights(self, batch: Batch) -> Floats | float:
        """Weights oversampled events back. The rows with an outcome keep their total beside those without."""
        card = self.card
        outcomes = Labelled.read(batch, card.model.target).outcomes
        weights = 1.0 if outcomes.weights is None else outcomes.weights
        if not card.correction:
            return weights
        event = math.exp(card.correction)
        mean = 1 + card.model.totals.mean * (event - 1)
        classes = [outcomes.classes == EVENT, outcomes.classes == NON_EVENT]
        return weights * np.select(classes, [event / mean, 1 / mean], 1.0)
