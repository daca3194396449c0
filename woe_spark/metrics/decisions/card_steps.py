"""The columns that a card's decisions read, and the steps that add them. Runs on executors."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from woe_spark.binning.bins import PROBABILITY, SCORE, bin_columns, packed_bins
from woe_spark.binning.target import Target
from woe_spark.scans.aggregation import Step
from woe_spark.scans.batch import Batch
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.passes import CardScores

from .scored import ScoreColumn, ScoredColumns

POINTS, CHANCE = ScoreColumn(SCORE, True), ScoreColumn(PROBABILITY, False)
OF_WOE_CARD = {SCORE: "_woe_spark_woe_score", PROBABILITY: "_woe_spark_woe_probability"}


def card_columns(target: Target, amount: str | None = None) -> ScoredColumns:
    """Those that CardScores adds."""
    return ScoredColumns(target, POINTS, CHANCE, amount)


@dataclass(frozen=True)
class TermPoints:
    """The step that adds each term's points."""

    card: Card

    @property
    def by_term(self) -> dict[str, str]:
        return {term.name: f"_woe_spark_points_{place}" for place, term in enumerate(self.card.terms)}

    @property
    def columns(self) -> list[str]:
        return bin_columns(self.card.model.features)

    @property
    def adds(self) -> dict[str, str]:
        return dict.fromkeys(self.by_term.values(), "number")

    def __call__(self, batch: Batch) -> Batch:
        bins = packed_bins(batch, self.card.model.features)
        terms = zip(self.adds, self.card.terms, self.card.points, strict=True)
        return batch.with_columns(
            {name: pa.array(np.array(points, float)[term.cells(bins)]) for name, term, points in terms}
        )


@dataclass(frozen=True)
class WoeCardScores:
    """The step that adds a second card's score and probability, under names of their own."""

    card: Card
    # It turns the packed columns into that card's bin numbers, which later steps do not see.
    to_bins: Step

    @property
    def columns(self) -> list[str]:
        return bin_columns(self.card.model.features)

    @property
    def adds(self) -> dict[str, str]:
        return dict.fromkeys(OF_WOE_CARD.values(), "number")

    def __call__(self, batch: Batch) -> Batch:
        scored = CardScores(self.card)(self.to_bins(batch))
        return batch.with_columns({new: scored[old] for old, new in OF_WOE_CARD.items()})
