"""A fitted card: a frozen value that needs only numpy to be applied."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from woe_spark.binning.model import BinnedModel, Feature
from woe_spark.errors import SettingsError
from woe_spark.findings import Finding
from woe_spark.scans.batch import Flags, Floats, Integers
from woe_spark.scans.feature_types import int_if_whole

from .terms import Pair, ReasonRules, Term, Wording

Link = Literal["identity", "logistic"]
# A value for each entry of a term. A row in an entry that has None fails the job.
ByEntry = tuple[float | None, ...]

_EDGE_STEPS = 1_000_000


def logistic(log_odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -log_odds))


def logit(rate: float) -> float:
    return math.log(rate / (1 - rate))


def extremes(values: Sequence[ByEntry]) -> tuple[float, float]:
    """Returns the lowest and the highest sum of one entry from each term."""
    by_term = [[value for value in by_entry if value is not None] for by_entry in values]
    return sum(map(min, by_term)), sum(map(max, by_term))


class Estimate(NamedTuple):
    """A coefficient of a regression. One that was not estimated has no error or p-value."""

    coefficient: float
    standard_error: float | None
    p_value: float | None


class FreeLogOdds(NamedTuple):
    """A term's log-odds where each entry was fitted on its own, not as a coefficient times its WOE."""

    values: ByEntry
    # Their standard errors, where they were estimated.
    errors: ByEntry
    # Twice the log of the Bayes factor for having the term, given the others.
    evidence: float


@dataclass(frozen=True)
class Dropped:
    """Why selection left a feature out."""

    step: str
    figure: float | None
    reason: str
    # The stronger feature that it correlates with, if that was the reason. A file does not keep it.
    displaced_by: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class HandSetValue:
    """A bin's WOE or points as set by hand, beside the card that is refitted without this one value."""

    feature: str
    setting: str
    bin: str
    value: float
    # What the refitted card gives the bin, and its Gini less this card's on the training rows.
    otherwise: float | None
    gini_cost: float | None


@dataclass(frozen=True)
class Scaling:
    """How log-odds become points. `base_score` stands for `base_odds` non-events per event."""

    base_score: float
    base_odds: float
    points_to_double: float
    whole_points: bool
    # The lowest and the highest score allowed. With it, `base_score` and `points_to_double` are derived.
    range: tuple[float, float] | None = None

    @property
    def factor(self) -> float:
        """Points per unit of log-odds."""
        return self.points_to_double / math.log(2)

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The lowest and the highest score that the range allows, which are whole if the points are."""
        if self.range is None:
            return None
        low, high = self.range
        return (math.ceil(low), math.floor(high)) if self.whole_points else (float(low), float(high))

    def neutral(self, intercept: float, terms: int) -> float:
        """Returns the points of an entry that leaves the odds as they are."""
        return (self.base_score - self.factor * (math.log(self.base_odds) + intercept)) / terms

    def score_at(self, event_rate: float) -> float:
        return self.base_score + self.points_to_double * math.log2((1 / event_rate - 1) / self.base_odds)

    def points(self, intercept: float, log_odds: Sequence[ByEntry]) -> tuple[ByEntry, ...]:
        """Returns each term's points. The intercept is spread evenly, so that a score is simply their sum."""
        neutral = self.neutral(intercept, len(log_odds))
        finish = round if self.whole_points else float
        return tuple(
            tuple(None if part is None else finish(neutral - self.factor * part) for part in parts)
            for parts in log_odds
        )


@dataclass(frozen=True)
class GradeScale:
    """Grades as bands of a score, from the lowest score up. A score on a cut is in the grade above it.

    Attributes:
        cuts: The edges. There are none where no two grades could be told apart.
        names: One for each grade.
        pd: The master scale. A grade that it leaves out is tested at its rows' mean probability.
        correlation: The correlation of defaults that the tests of grades allow for.
        shares: Each grade's share of the development rows, where those are known.
    """

    cuts: tuple[int | float, ...]
    names: tuple[str, ...]
    pd: dict[str, float] = field(default_factory=dict)
    correlation: float = 0.12
    shares: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        rising = all(low <= high for low, high in pairwise((-math.inf, *self.cuts, math.inf)))
        if not rising or not len(self.names) == len(set(self.names)) == len(self.cuts) + 1:
            raise ValueError("its grades need rising cuts, and a name of their own each")
        if not all(0 < pd < 1 for pd in self.pd.values()) or not 0 <= self.correlation < 1:
            raise ValueError("its grades' PDs and correlation must be between 0 and 1")
        if not all(share >= 0 for share in self.shares.values()):
            raise ValueError("its grades' shares must not be negative")


@dataclass(frozen=True)
class Segment:
    """Some of the rows, and the card that scores them.

    Attributes:
        name: What its rows are told their segment is.
        levels: The values of the dividing column that it takes. The last segment also takes all others,
            and lists none if its card was fitted on all rows.
        card: An ordinary card, on the same scale as the others. It has no cut-off or grades of its own.
    """

    name: str
    levels: tuple[str, ...]
    card: "Card"

    def title(self, name: str) -> str:
        """Names a feature or a term within this segment."""
        return f"{name} [{self.name}]"


@dataclass(frozen=True)
class Card:
    """An additive model: a row's prediction is the intercept plus an effect from each term, through a link.

    The terms are the features, and then the pairs. A card for two classes scales its effects, which are
    log-odds, into points whose sum is a score. A card for a continuous target has no scaling, and its points
    are the effects themselves.

    Attributes:
        model: The bins of the card's features, and of no others.
        link: What turns the sum of the effects into the prediction.
        scaling: How log-odds become points, or None if the card has no score.
        intercept: On the scale of the link. It includes `correction`.
        estimates: By feature, the coefficient on its WOE or its means. None if its log-odds are `free`.
        points: By term and entry.
        correction: The shift in log-odds from the sample's event rate to the population's.
        pairs: The terms over two features.
        free: By name, the log-odds of every pair and of every feature that was fitted jointly.
        unseen_log_odds: By term, what its `unseen` entries are given. Without them those are neutral.
        standard_errors: "robust" if they are the sandwich's.
        reasons: By term, the text of its reason.
        baselines: By term, the points that its reasons are measured from. Without them it gives no reasons.
        reason_rules: The rest of how reasons are worded and ranked.
        cutoff: The lowest score that is approved.
        decision_labels: The decision at or above the cut-off and that below it, for a card that flags rows.
            Reports of a card without them speak of approvals.
        grades: The bands of the score.
        dropped: By feature, why selection left it out.
        overrides: The values that were set by hand, each with its cost.
        findings: What a validator should be told of the fit. A file keeps only their texts.
        notes: How the card treats what training barely saw.
        settings: What it was built with, by section and ready for JSON.
        score_bands: The training scores, or without a score the predictions, in deciles. Monitoring compares
            later rows with these and with the figures below.
        training_gini: On the training rows, with its standard error in `training_gini_se`.
        holdout_gini: On the holdout of `run`, with its standard error in `holdout_gini_se`.
        holdout_folds: The number of folds, if cross-validation gave `holdout_gini`.
        approval_rate: The share of the training population that reaches the cut-off.
        parent: The hash of the card that this one is an update of.
        recounted: The bins on the rows of an update that kept the parent's WOE. The figures above are then
            those rows' too, while `model` still has the rows that the WOE rests on.
        recounted_points: By term, the mean points on the rows of `recounted`, or on those of a segment that
            the card of all rows scores.
        segments: The cards that a `SegmentedCard` is made of. Any other card has none.
    """

    model: BinnedModel
    link: Link
    scaling: Scaling | None
    intercept: Estimate
    estimates: tuple[Estimate | None, ...]
    points: tuple[ByEntry, ...] = ()
    correction: float = 0.0
    pairs: tuple[Pair, ...] = ()
    free: Mapping[str, FreeLogOdds] = field(default_factory=dict)
    unseen_log_odds: tuple[float, ...] = ()
    standard_errors: Literal["model", "robust"] = "model"

    reasons: tuple[str, ...] = ()
    baselines: tuple[float, ...] = ()
    reason_rules: ReasonRules = field(default_factory=ReasonRules)
    cutoff: float | None = None
    decision_labels: tuple[str, str] | None = None
    grades: GradeScale | None = None

    dropped: Mapping[str, Dropped] = field(default_factory=dict)
    overrides: tuple[HandSetValue, ...] = ()
    findings: tuple[Finding, ...] = field(default=(), compare=False)
    notes: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)

    score_bands: Feature | None = None
    training_gini: float | None = None
    training_gini_se: float | None = None
    holdout_gini: float | None = field(default=None, compare=False)
    holdout_gini_se: float | None = field(default=None, compare=False)
    holdout_folds: int | None = field(default=None, compare=False)
    approval_rate: float | None = field(default=None, compare=False)

    parent: str | None = None
    recounted: BinnedModel | None = None
    recounted_points: tuple[float, ...] = ()
    segments: tuple[Segment, ...] = ()

    @property
    def baseline_model(self) -> BinnedModel:
        """The counts that monitoring compares later rows with."""
        return self.recounted or self.model

    def require_whole(self, job: str) -> None:
        """Refuses a card with segments, for a job that needs one set of bins for each feature."""
        if self.segments:
            raise SettingsError(
                f"This card has segments, each with its own bins, and {job} needs one set of bins. "
                "Build it again with run, or use the model.json beside it."
            )

    @property
    def has_score(self) -> bool:
        """Whether its points add up to a score, which a cut-off and grades can divide."""
        return self.scaling is not None

    @property
    def scale(self) -> Scaling:
        """The scaling, for code that only a card with a score reaches."""
        assert self.scaling is not None
        return self.scaling

    @property
    def has_reasons(self) -> bool:
        return bool(self.baselines)

    @property
    def is_empty(self) -> bool:
        """Whether every row gets the same prediction. Such a card still has one feature, as any must."""
        return all(len(set(effects) - {None}) == 1 for effects in self.effects)

    @property
    def used_features(self) -> list[str]:
        return [] if self.is_empty else self.model.names

    @property
    def method(self) -> str:
        """How it was fitted, as a reader is told."""
        if not self.has_score:
            return "linear regression" if self.link == "identity" else "fractional logit"
        return "joint" if self.free.keys() & set(self.model.names) else "woe"

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        singles = (Term.single(position, feature) for position, feature in enumerate(self.model.features))
        return (*singles, *(pair.term for pair in self.pairs))

    @property
    def tables(self) -> tuple[Feature | Pair, ...]:
        """For each term, its name and the training rows of each entry."""
        return (*self.model.features, *self.pairs)

    @cached_property
    def labels(self) -> tuple[list[str], ...]:
        """For each term, the label of each entry."""
        of_features = ([one.label for one in feature.bins.bins] for feature in self.model.features)
        return (*of_features, *(pair.labels(self.model.features) for pair in self.pairs))

    def features_of(self, term: Term) -> list[str]:
        return [self.model.features[axis.feature].name for axis in term.axes]

    @cached_property
    def effects(self) -> tuple[ByEntry, ...]:
        """For each term, what each entry adds to the intercept, on the scale of the link."""
        if not self.has_score:
            return self.points
        effects = list(map(self._log_odds, self.model.features, self.estimates))
        effects += [self.free[pair.name].values for pair in self.pairs]
        for position, riskiest in enumerate(self.unseen_log_odds[: len(effects)]):
            entries = zip(effects[position], self.unseen(position), strict=False)
            effects[position] = tuple(riskiest if unseen else value for value, unseen in entries)
        return tuple(effects)

    def _log_odds(self, feature: Feature, estimate: Estimate | None) -> ByEntry:
        """Returns the fitted log-odds of each bin, except that hand-set points decide their own."""
        if estimate is None:
            log_odds = list(self.free[feature.name].values)
        else:
            applied = self.model.applied(feature)
            log_odds = [None if woe is None else estimate.coefficient * woe + 0.0 for woe in applied]
        for index, points in feature.hand_set_points.items():
            log_odds[index] = (self.neutral_points - points) / self.scale.factor
        return tuple(log_odds)

    @property
    def neutral_points(self) -> float:
        """The points of an entry that leaves the odds as they are."""
        return self.scale.neutral(self.intercept.coefficient, len(self.terms))

    def unseen(self, position: int) -> Flags:
        """Flags the entries of a term that have no training rows, and no value that the user chose."""
        table = self.tables[position]
        empty = np.array(table.rows) == 0
        if isinstance(table, Pair):
            sides = [self.model.features[axis.feature] for axis in table.term.axes]
            return empty & any(feature.empty_bin != "zero" for feature in sides)
        empty[[*table.hand_set_woe, *table.hand_set_points]] = False
        return empty & (table.empty_bin == "auto")

    @cached_property
    def own_points(self) -> list[Floats]:
        """For each term, the points that a difference between mean scores is traced to. A refusal has 0."""
        return [np.nan_to_num(np.array(points, float)) for points in self.points]

    @property
    def mean_points(self) -> Floats:
        """The mean of each term's `own_points` in the population that the training rows stand for."""
        if self.recounted_points:
            return np.array(self.recounted_points)
        both = zip(self.own_points, self.tables, strict=True)
        return np.array([np.average(points, weights=self._population(table)) for points, table in both])

    def _population(self, table: Feature | Pair) -> Floats:
        if not self.correction:
            return table.counts
        return table.non_events + math.exp(self.correction) * np.array(table.events)

    @cached_property
    def costs(self) -> tuple[ByEntry, ...]:
        """For each term, how far each entry's points raise the prediction above that of its baseline."""
        return tuple(
            tuple(None if points is None else self._cost(points, baseline) for points in by_entry)
            for by_entry, baseline in zip(self.points, self.baselines, strict=True)
        )

    def _cost(self, points: float, baseline: float) -> float:
        if not self.has_score:
            return points - baseline
        if self.reason_rules.baseline == "best":
            return baseline - points
        # Means are inexact, and that must not break a tie.
        return round(baseline - points, 9)

    @cached_property
    def wordings(self) -> tuple[list[Wording | None], ...]:
        """For each term, the reason of each entry, or None where it is never given."""
        if not self.has_reasons:
            return tuple([None] * term.size for term in self.terms)
        return tuple(
            [self.reason_rules.wording(term.name, text, label) for label in labels]
            for term, text, labels in zip(self.terms, self.reasons, self.labels, strict=True)
        )

    def scores(self, bins: Sequence[Integers]) -> Floats:
        """Returns each row's sum of points, given each feature's bin per row."""
        total = self._sum(0.0, self.points, bins)
        return total.clip(*self.score_bounds) if self.score_bounds else total

    @cached_property
    def score_bounds(self) -> tuple[float, float] | None:
        """The ends of the range, if a sum of points can pass them. A fold's card has another card's scale."""
        bounds = self.scaling and self.scaling.bounds
        if not bounds:
            return None
        lowest, highest = extremes(self.points)
        return bounds if lowest < bounds[0] or highest > bounds[1] else None

    def predictions(self, bins: Sequence[Integers]) -> Floats:
        """Returns each row's probability of an event, or its predicted amount."""
        total = self._sum(self.intercept.coefficient, self.effects, bins)
        return logistic(total) if self.link == "logistic" else total

    def _sum(self, start: float, values: Sequence[ByEntry], bins: Sequence[Integers]) -> Floats:
        """Adds from left to right, as every export does. A row in an entry that fails the job gets NaN."""
        total = np.full(len(bins[0]), start, np.float64)
        for term, by_entry in zip(self.terms, values, strict=True):
            total += np.array(by_entry, np.float64).take(term.entries(bins))
        return total

    def edge_below(self, score: float) -> float:
        """Returns a cut-off or a grade's edge that this score passes, however its points are added."""
        if self.scale.whole_points:
            return int_if_whole(score)
        return int_if_whole(math.floor(score * _EDGE_STEPS - 0.01) / _EDGE_STEPS)
