"""The regression's passes with inferred outcomes or weights. They read the accepts' card's scores."""

from dataclasses import dataclass, field, replace

from woe_spark.binning.bins import PROBABILITY, SCORE
from woe_spark.binning.kinds import Outcomes
from woe_spark.binning.target import Labelled
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch, numbers
from woe_spark.scorecard.design import LikelihoodSums
from woe_spark.scorecard.regression import Likelihood

from .bands import Bands


def with_odds_times(chances: Floats, factor: float) -> Floats:
    return factor * chances / (1 - chances + factor * chances)


@dataclass(frozen=True, eq=False)
class AcceptSums(LikelihoodSums):
    """Not rescaled, so that they add to the rejects'. With `bands`, each accept stands for rejects too."""

    bands: Bands | None = field(default=None, kw_only=True)

    @property
    def columns(self) -> list[str]:
        return [*super().columns, *([SCORE] if self.bands else [])]

    def observations(self, batch: Batch) -> tuple[Batch, Outcomes, Floats]:
        rows, outcomes, y = super().observations(batch)
        if self.bands:
            factors = self.bands.inverse_acceptance[self.bands.index(numbers(rows[SCORE]))]
            outcomes = replace(
                outcomes, weights=factors * (1 if outcomes.weights is None else outcomes.weights)
            )
        return rows, outcomes, y

    def finish(self, state: Likelihood) -> Likelihood:
        return state


@dataclass(frozen=True, eq=False)
class RejectSums(LikelihoodSums):
    """A reject is a fraction of an event: by its band's event rate or, without `bands`, by its own odds."""

    factor: float = field(kw_only=True)
    bands: Bands | None = field(default=None, kw_only=True)

    @property
    def columns(self) -> list[str]:
        return [*super().columns, SCORE if self.bands else PROBABILITY]

    def observations(self, batch: Batch) -> tuple[Batch, Outcomes, Floats]:
        if self.bands:
            y = self.bands.parcelled_rates(self.factor)[self.bands.index(numbers(batch[SCORE]))]
        else:
            y = with_odds_times(numbers(batch[PROBABILITY]), self.factor)
        return batch, Labelled.read(batch, self.target).outcomes, y

    def finish(self, state: Likelihood) -> Likelihood:
        return state
