"""What is asked of a scored table, and the cut-off and grades that are settled on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from woe_spark.errors import SettingsError
from woe_spark.results import Figure, Undefined
from woe_spark.scans.aggregation import Scannable
from woe_spark.scorecard.card import GradeScale, Scaling
from woe_spark.settings import EvaluateSettings, GradeSettings, StrategySettings
from woe_spark.validation.drift.development import PdError

from .bands import PERCENTILES, BandSums, ScoreBands, ScoreSample
from .comparing import Contender
from .cutoffs import CutoffSearch
from .grading import banded_scale, master_scale
from .scored import ScoreColumn, ScoredColumns
from .strategy import choose_cutoff


@dataclass(frozen=True)
class DecisionPlan:
    scored: ScoredColumns
    evaluate: EvaluateSettings
    strategy: StrategySettings | None
    grades: GradeSettings | None
    # Champion and challenger, under the key of their result.
    pairs: Mapping[str, tuple[Contender, Contender]] = field(default_factory=dict)
    # The column of each feature's points.
    points: Mapping[str, str] = field(default_factory=dict)
    # Where the score is a card's.
    scaling: Scaling | None = None
    warns_of_grades: bool = True
    # Of a card, for tests on rows that it was not fitted on.
    pd_error: PdError | None = None

    @property
    def graded(self) -> ScoreColumn:
        """What a scale cuts. Only a card can turn a master scale's PDs into scores."""
        grades, scored = self.grades, self.scored
        if grades is None or self.scaling or grades.column is not None or grades.cuts or grades.count:
            return scored.score
        if scored.probability is None:
            raise SettingsError(
                "A master scale grades probabilities, and the score is not from 0 to 1. "
                "Set evaluate.probability, or grades.cuts."
            )
        return scored.probability


@dataclass(frozen=True)
class Policy:
    """What is settled on one sample and applied to all. The cut-off is a safety."""

    cutoff: Figure
    scale: GradeScale | None


def settle(plan: DecisionPlan, bands: ScoreBands) -> Policy:
    cutoff = choose_cutoff(bands, plan.strategy or StrategySettings(), plan.scored.score.sign)
    return Policy(cutoff, _grade_scale(plan, bands))


def score_bands(
    rows: Scannable, plan: DecisionPlan, sample: ScoreSample, policy: Policy | None
) -> ScoreBands:
    """With every cut-off that could matter. That takes two passes, unless the sample has every score."""
    scored, strategy = plan.scored, plan.strategy or StrategySettings()
    also: tuple[float, ...] = () if strategy.cutoff is None else (scored.score.sign * strategy.cutoff + 0.0,)
    if policy and not isinstance(policy.cutoff, Undefined):
        also = (policy.cutoff,)
    if sample.is_complete:
        return sample.bands(also)
    rates = (*PERCENTILES, strategy.approval_rate or 1)
    limits = strategy.max_event_rate, strategy.gain, strategy.loss
    cutoffs, _ = rows.result_of(CutoffSearch(scored, sample.range_edges, rates, *limits))
    return rows.result_of(BandSums(scored, np.union1d(cutoffs, also)))


def _grade_scale(plan: DecisionPlan, bands: ScoreBands) -> GradeScale | None:
    settings, scaling, higher_is_safer = plan.grades, plan.scaling, plan.graded.higher_is_safer
    if settings is None or settings.column is not None:
        return None
    if settings.cuts or settings.count:
        return banded_scale(settings, bands, higher_is_safer)
    if scaling:
        finish = math.ceil if scaling.whole_points else float
        return master_scale(settings, lambda pd: finish(scaling.score_at(pd)))
    return master_scale(settings, lambda pd: 1 - pd if higher_is_safer else pd)
