"""Updates a card on newer rows, and makes those rows the baseline that it is monitored against.

The scale stays, so a score goes on standing for the same odds. That keeps the meaning of the cut-off and of
each grade's PD, while the share of rows that they take is measured anew.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.model import BinnedModel, Feature, by_bin
from woe_spark.binning.target import RowCounts, Target, UsedRows, is_sampled
from woe_spark.errors import DataError, FailedCheck
from woe_spark.findings import Finding, Severity
from woe_spark.metrics.significance import SIGNIFICANCE, critical_z
from woe_spark.results import HIDDEN, known
from woe_spark.scans.aggregation import Scannable, sum_by_code
from woe_spark.scans.batch import Floats
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.carried import at_same_odds, with_edges
from woe_spark.scorecard.distribution import (
    MIN_CLASS_ROWS,
    BandCounter,
    OutcomeSums,
    ScoreCounter,
    card_columns,
)
from woe_spark.scorecard.fitter import correction_for, on_one_scale
from woe_spark.scorecard.fitting import with_segment_figures, with_training_figures
from woe_spark.scorecard.passes import CardScores
from woe_spark.scorecard.reasons import settle_reasons
from woe_spark.scorecard.refit import Calibration, calibrate, recalibrated, with_new_points
from woe_spark.scorecard.segment_fit import findings_of, with_mean_points
from woe_spark.scorecard.segments import SegmentedCard, naming_segment
from woe_spark.settings import CheckSettings, MonitorSettings, ScorecardSettings

from .drift import FeatureCounter
from .scores import Development

REFITS = ("intercept", "slope", "points")
# With fewer rows of either class, the intercept alone is uncertain by over 0.2 in log-odds.
_FEW_OUTCOMES = 100


@dataclass(frozen=True)
class Update:
    """A card that was updated, and what its new rows showed.

    Attributes:
        card: The new card.
        refit: What was fitted again: the intercept, the slope too, or the points.
        rows: The rows that were used and left out.
        calibrations: The intercept and the slope, of each segment if there are any. New points have none.
        parent_gini: The parent's Gini on the new rows.
        gini: The new card's Gini on them. For new points, the part put down to fitted noise is taken off.
        gini_se: The standard error of that.
        findings: What a validator should be told.
    """

    card: Card = field(metadata=HIDDEN)
    refit: str
    rows: RowCounts
    calibrations: Sequence[Calibration]
    parent_gini: float
    gini: float
    gini_se: float
    findings: Sequence[Finding] = field(default=(), metadata=HIDDEN)

    @property
    def beats_chance(self) -> bool:
        return self.gini > critical_z(0.025) * self.gini_se

    def check_gini(self, checks: CheckSettings, replaces_card: bool) -> None:
        """Fails if the card ranks too poorly to be published."""
        limit = checks.min_gini
        if limit is False:
            return
        found = f"The updated card's Gini on the new rows is {self.gini:.3f}"
        if limit is not None and self.gini < limit:
            raise FailedCheck(
                f"{found}, and checks.min_gini is {limit:g}.",
                "Check the input and its target, build a new card, or lower checks.min_gini.",
            )
        if replaces_card and (limit is None or limit > 0) and not self.beats_chance:
            raise FailedCheck(
                f"{found}, which is no better than chance, and the output holds an earlier card.",
                "Check the input and its target. To keep this card, choose another output, "
                "or set checks.min_gini = false.",
            )


class _Part(NamedTuple):
    """A card that is refitted on its own rows: a segment's, or the whole if there are no segments."""

    segment: str | None
    card: Card
    rows: Scannable
    # The rows that it scores, if those are fewer. The last segment's card is fitted on all rows.
    scored_rows: Scannable | None = None

    def naming(self) -> AbstractContextManager[None]:
        return nullcontext() if self.segment is None else naming_segment(self.segment)


def update_card(
    parent: Card, parent_hash: str, rows: Scannable, target: Target, refit: str, given: ScorecardSettings
) -> Update:
    """Refits a card on rows that are packed as its bins. Of `given`, only the population's rate is read."""
    labels = rows.result_of(LabelCounter(target))
    target = target.resolve(labels.labels)
    labels.require_variety(target)
    rows = rows.derive(UsedRows(target))
    correction = correction_for(given, labels.totals.mean)

    parts = list(_parts(parent, rows))
    cards = []
    calibrations = []
    for part in parts:
        with part.naming():
            counted = _recount(part.card.model, part.rows, target)
            if refit == "points":
                cards.append(with_new_points(part.card, counted, part.rows, correction))
            else:
                found = calibrate(part.card, part.rows, target, counted.totals.mean, refit == "slope")
                calibrations.append(replace(found, segment=part.segment))
                cards.append(_with_counts(recalibrated(part.card, found, correction), counted))
    both = zip(on_one_scale(cards, parent.scale), parts, strict=True)
    cards = [_with_figures(replace(card, parent=parent_hash), part) for card, part in both]

    card = _joined(parent, cards, rows) if parent.segments else cards[0]
    card = _with_policy(card, parent, given)
    card = _with_shares(settle_reasons(card, [rows]), rows)
    return _assessed(card, parent, rows, refit, labels.rows, calibrations)


def _parts(card: Card, rows: Scannable) -> Iterator[_Part]:
    if not isinstance(card, SegmentedCard):
        yield _Part(None, card, rows)
        return
    for one in card.segments:
        scored = None if one.levels else rows.derive(card.rows_of(one), *card.bins_of(one))
        yield _Part(one.name, replace(one.card, settings=card.settings), card.fitted_rows(one, rows), scored)


def _joined(parent: Card, cards: Sequence[Card], rows: Scannable) -> Card:
    """Puts the segments' new cards together, and counts the bins that they have in common."""
    segments = []
    findings = []
    for one, card in zip(parent.segments, cards, strict=True):
        segments.append(replace(one, card=replace(card, findings=(), settings={})))
        findings += findings_of(one, card.findings)
    first = cards[0]
    whole = replace(
        parent,
        segments=tuple(segments),
        scaling=first.scaling,
        correction=first.correction,
        parent=first.parent,
        findings=tuple(findings),
        recounted=None,
    )
    counted = _recount(parent.model, rows, first.model.target)
    whole = _with_counts(whole, counted) if first.recounted else replace(whole, model=counted)
    return with_segment_figures(whole, rows)


def _recount(model: BinnedModel, rows: Scannable, target: Target) -> BinnedModel:
    """Returns the model with the counts and the WOE of these packed rows, which all have an outcome."""
    counts = rows.result_of(FeatureCounter(model, target))
    ends = np.cumsum([len(feature.bins.parts) for feature in model.features])
    by_feature = np.split(counts.sums, ends[:-1])
    if not OutcomeSums(*by_feature[0].T).has_enough_outcomes:
        raise DataError(
            f"An update needs {MIN_CLASS_ROWS} events and {MIN_CLASS_ROWS} non-events. Wait for more."
        )
    model = replace(model, target=target, rows=counts.labels.rows, totals=counts.labels.totals)
    features = (_recounted(model, *pair) for pair in zip(model.features, by_feature, strict=True))
    return replace(model, features=tuple(features))


def _recounted(model: BinnedModel, feature: Feature, by_part: Floats) -> Feature:
    bins = feature.bins
    weights = OutcomeSums(*by_part.T).weights
    sums = OutcomeSums(*bins.merge(by_part).T)
    tallies = np.column_stack([sums.rows, *sums.classes])
    feature = replace(
        feature,
        rows=tuple(map(int, sums.rows)),
        weights=by_bin(sums.classes),
        values=by_bin(model.totals.figures(tallies, feature.shrinkage, model.sign).values),
        squares=by_bin(sums.class_squares) if is_sampled(model.target) else None,
        missing_share=bins.share("missing", weights),
        special_share=bins.share("special", weights),
        findings=(),
    )
    return feature.with_hand_set(feature.hand_set)


def _with_counts(card: Card, counted: BinnedModel) -> Card:
    """Adds the new rows' counts. They get the WOE behind the points, which outcomes must not run against."""
    both = zip(counted.features, card.model.features, strict=True)
    features = tuple(replace(new, values=old.values, hand_set=old.hand_set) for new, old in both)
    model = replace(card.model, target=counted.target)
    return replace(card, model=model, recounted=replace(counted, features=features))


def _with_figures(card: Card, part: _Part) -> Card:
    """Measures the scores, and the mean points that reasons and monitoring start from, on the new rows."""
    card = replace(with_training_figures(card, part.rows, None), recounted_points=())
    if card.recounted or part.scored_rows:
        return with_mean_points(card, part.scored_rows or part.rows)
    return card


def _with_policy(card: Card, parent: Card, given: ScorecardSettings) -> Card:
    """Hands on the cut-off, the grades and the settings. They follow a scale that was derived again."""

    def moved(score: float) -> float:
        if card.scale == parent.scale:
            return score
        digits = 0 if card.scale.whole_points else 6
        return int_if_whole(round(at_same_odds(score, parent.scale, card.scale), digits))

    settings = {name: dict(section) for name, section in with_edges(parent.settings, moved).items()}
    settings.get("grades", {}).pop("development_shares", None)
    settings.setdefault("scorecard", {}).pop("population_event_rate", None)
    settings["scorecard"] |= given.model_dump(include={"population_event_rate"}, exclude_none=True)
    return replace(
        card,
        cutoff=None if parent.cutoff is None else moved(parent.cutoff),
        decision_labels=parent.decision_labels,
        grades=parent.grades and replace(parent.grades, cuts=tuple(map(moved, parent.grades.cuts))),
        settings={name: section for name, section in settings.items() if section},
        # Later rows are held to the Gini of the new ones.
        holdout_gini=None,
        holdout_gini_se=None,
        holdout_folds=None,
    )


def _with_shares(card: Card, rows: Scannable) -> Card:
    """Measures the share of the population that reaches the cut-off, and that of each grade."""
    population = replace(card_columns(card.model.target), event_weight=math.exp(card.correction))
    grades = card.grades
    edges = np.unique([card.cutoff or 0, *(grades.cuts if grades else ())])
    bands = rows.derive(CardScores(card)).result_of(BandCounter(population, edges))
    if card.cutoff is not None:
        card = replace(card, approval_rate=round(bands.approval_rate(card.cutoff), 10))
    if grades is None:
        return card
    weights = sum_by_code(
        np.searchsorted(grades.cuts, bands.scores, "right"), bands.sums.weights, len(grades.names)
    )
    shares = dict(zip(grades.names, (weights / weights.sum()).round(10).tolist(), strict=True))
    return replace(card, grades=replace(grades, shares=shares))


def _assessed(
    card: Card,
    parent: Card,
    rows: Scannable,
    refit: str,
    counts: RowCounts,
    calibrations: Sequence[Calibration],
) -> Update:
    """Adds both cards' Gini on the new rows, and the findings."""
    scored = rows.derive(CardScores(parent, fails_on_refusal=True))
    auc, auc_error = scored.result_of(ScoreCounter(card.model.target)).auc()
    parent_gini = round(2 * (known(auc) or 0) - 1, 10)
    now = Development.of(card, MonitorSettings())
    before = Development.of(parent, MonitorSettings())
    assert now is not None and before is not None
    gini = now.gini if calibrations else round(now.gini - now.optimism, 10)
    update = Update(card, refit, counts, calibrations, parent_gini, gini, round(now.gini_se or 0, 10))

    findings = [*card.findings, *_findings(card, parent)]
    if fall := before.fall(parent_gini, 2 * (known(auc_error) or 0), SIGNIFICANCE, "on the new rows"):
        action = "An update restores the probabilities, but seldom the ranking. Consider building a new card."
        findings.append(replace(fall, text=f"The parent's {fall.text}", action=action))
    if not update.beats_chance:
        text = "The updated card is not clearly better than chance on the new rows."
        action = "Check the target, or build a new card."
        findings.append(Finding("no_better_than_chance", Severity.CRITICAL, text, action=action))
    elif not calibrations and gini < parent_gini:
        text = "Allowing for fitted noise, the new points rank no better than the parent's."
        action = "Refit only the intercept or the slope, or compare both cards on later rows."
        findings.append(Finding("refit_gains_nothing", Severity.NOTE, text, action=action))
    return replace(update, findings=findings)


def _findings(card: Card, parent: Card) -> Iterator[Finding]:
    rarer = card.baseline_model.features[0].class_evidence.sum(axis=1).min()
    if rarer < _FEW_OUTCOMES:
        text = f"The rarer class has only {rarer:.0f} rows, so the update is itself uncertain."
        yield Finding("few_outcomes", Severity.WARNING, text, action="Update again when there are more.")
    lost_weight = parent.model.target.weight and not card.model.target.weight
    if (parent.correction or lost_weight) and not card.correction:
        text = "The parent's rows were oversampled or weighted. The new rows are taken as the population."
        action = "If they are a sample too, give their weight or scorecard.population_event_rate."
        yield Finding("taken_as_population", Severity.WARNING, text, action=action)
    if card.scale != parent.scale:
        text = (
            "The scale was derived again, to keep every score in its range. Any cut-off and grades have "
            "moved to the scores that stand for the same odds."
        )
        yield Finding(
            "scale_derived_again", Severity.WARNING, text, action="Replace any copy of the cut-off."
        )
