"""Updates a card on newer rows, and makes those rows the baseline that it is monitored against.

The scale stays, so a score goes on standing for the same odds. That keeps the meaning of the cut-off and of
each grade's PD, while the share of rows that they take is measured anew.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.target import RowCounts, Target, UsedRows
from woe_spark.findings import Finding, Severity
from woe_spark.metrics.significance import SIGNIFICANCE
from woe_spark.results import HIDDEN, known
from woe_spark.scans.aggregation import Scannable, sum_by_code
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.carried import at_same_odds, with_edges
from woe_spark.scorecard.distribution import (
    BandCounter,
    ScoreCounter,
    card_columns,
)
from woe_spark.scorecard.fitter import correction_for
from woe_spark.scorecard.passes import CardScores
from woe_spark.scorecard.reasons import settle_reasons
from woe_spark.scorecard.refit import Calibration, refit_card
from woe_spark.settings import MonitorSettings, ScorecardSettings

from .checks import beats_chance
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


def update_card(
    parent: Card, parent_hash: str, rows: Scannable, target: Target, refit: str, given: ScorecardSettings
) -> Update:
    """Refits a card on rows that are packed as its bins. Of `given`, only the population's rate is read."""
    labels = rows.result_of(LabelCounter(target))
    target = target.resolve(labels.labels)
    labels.require_variety(target)
    used = rows.derive(UsedRows(target))
    correction = correction_for(given, labels.totals.mean)
    card, calibrations = refit_card(replace(parent, parent=parent_hash), used, target, refit, correction)
    card = settle_reasons(_with_policy(card, parent, given), [used])
    card = _with_shares(card, rows)

    scored = used.derive(CardScores(parent, fails_on_refusal=True))
    auc, auc_error = scored.result_of(ScoreCounter(target)).auc()
    parent_gini = round(2 * (known(auc) or 0) - 1, 10)
    now = Development.of(card, MonitorSettings())
    assert now is not None
    gini = now.gini if calibrations else round(now.gini - now.optimism, 10)
    update = Update(card, refit, labels.rows, calibrations, parent_gini, gini, round(now.gini_se or 0, 10))
    findings = [*card.findings, *_findings(update, parent, 2 * (known(auc_error) or 0))]
    return replace(update, findings=findings)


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
    in_grade = np.searchsorted(grades.cuts, bands.scores, "right")
    weights = sum_by_code(in_grade, bands.sums.labelled_weights, len(grades.names))
    shares = dict(zip(grades.names, (weights / weights.sum()).round(10).tolist(), strict=True))
    return replace(card, grades=replace(grades, shares=shares))


def _findings(update: Update, parent: Card, parent_gini_se: float) -> Iterator[Finding]:
    card = update.card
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
        action = "Replace any copy of the cut-off."
        yield Finding("scale_derived_again", Severity.WARNING, text, action=action)
    before = Development.of(parent, MonitorSettings())
    if before and (fall := before.fall(update.parent_gini, parent_gini_se, SIGNIFICANCE, "on the new rows")):
        action = "An update restores the probabilities, but seldom the ranking. Consider building a new card."
        yield replace(fall, text=f"The parent's {fall.text}", action=action)
    if not beats_chance(update):
        text = "The updated card is not clearly better than chance on the new rows."
        action = "Check the target, or build a new card."
        yield Finding("no_better_than_chance", Severity.CRITICAL, text, action=action)
    elif not update.calibrations and update.gini < update.parent_gini:
        text = "Allowing for fitted noise, the new points rank no better than the parent's."
        action = "Refit only the intercept or the slope, or compare both cards on later rows."
        yield Finding("refit_gains_nothing", Severity.NOTE, text, action=action)
