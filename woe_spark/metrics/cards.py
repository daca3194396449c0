"""Evaluates a card on one of its samples, whose rows are packed as bin numbers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from woe_spark.binning.bins import PROBABILITY, SCORE
from woe_spark.binning.model import Feature
from woe_spark.results import Undefined, known
from woe_spark.scans.aggregation import Aggregation, Scannable
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.scorecard.card import Card, Scaling, logistic
from woe_spark.scorecard.distribution import (
    ScoreCounter,
    ScoreSample,
    ScoreSampler,
    card_columns,
)
from woe_spark.scorecard.passes import CardScores
from woe_spark.settings import EvaluateSettings, Settings, StrategySettings

from .challenger import card_score, other_card_score
from .counting import PREDICTED_CLASS, EventsAtMost
from .decisions import DecisionPlan, Decisions, Policy, assess_decisions, settle
from .evaluation import KnownRows, evaluate_classes
from .groups import TermPoints
from .ranking import ClassWeights
from .result import Metrics
from .significance import PdError
from .strategy import CutoffRow, fill_capacity, no_cutoff

_NORMAL = NormalDist()


class CardEvaluation(NamedTuple):
    # After the training rows, it has its cut-off and its grades.
    card: Card
    metrics: Metrics
    # The results of the aggregations that shared the first pass.
    beside: list[Any]


def evaluate_card(
    rows: Scannable,
    card: Card,
    settings: Settings,
    *,
    train: Metrics | None = None,
    totals: tuple[float, float] | None = None,
    beside: Sequence[Aggregation[Any, Any]] = (),
    against_woe: bool = False,
    is_scored: bool = False,
    held_out: Sequence[Scannable] = (),
) -> CardEvaluation:
    """Measures a card on one sample. One pass gives all that no further setting asks for.

    The threshold, the cut-off and the grades are settled on the training rows, and applied to the others.

    Args:
        rows: The sample's packed rows.
        card: The card that the training rows returned, or for those rows the one that was fitted.
        settings: The settings of the run.
        train: The metrics of the training rows, or None for those rows themselves.
        totals: The weights of the sample's non-events and events. Knowing them spares a pass.
        beside: Aggregations for the first pass, which see the card's score and probability.
        against_woe: Whether the rows also have the scores of a WOE card, to test this one against.
        is_scored: Whether the rows have scores already, from other cards on this one's scale.
        held_out: The other samples, whose rows take their places in a capacity too.
    """
    scored = rows if is_scored else rows.derive(CardScores(card, fails_on_refusal=True))
    plan = _plan(card, settings)
    metrics, (sample, *results) = _measure(
        scored, card, settings.evaluate, train, totals, [ScoreSampler(plan.scored), *beside]
    )
    if train is None:
        card = with_capacity(_with_policy(card, scored, plan, sample), scored, held_out, settings)
    else:
        plan = _later_plan(plan, card, train, against_woe)
    if plan.evaluate.reference and not is_scored:
        points = TermPoints(card)
        scored = scored.derive(points)
        plan = replace(plan, points=points.by_term)
    cutoff = no_cutoff(settings.strategy or StrategySettings()) if card.cutoff is None else float(card.cutoff)
    assert metrics.scores is not None
    policy = Policy(cutoff, card.grades)
    decisions = assess_decisions(scored, plan, sample, metrics.scores, metrics.segment_scores, policy)
    if train is None:
        card = _with_shares(card, decisions)
    return CardEvaluation(card, metrics.with_decisions(decisions), results)


def _measure(
    scored: Scannable,
    card: Card,
    settings: EvaluateSettings,
    train: Metrics | None,
    totals: tuple[float, float] | None,
    beside: Sequence[Aggregation[Any, Any]],
) -> tuple[Metrics, list[Any]]:
    """Evaluates the unrounded probability. A threshold that cannot be a probability is a score in points."""
    target = card.model.target
    threshold = settings.threshold if train is None else train.threshold
    threshold = "youden" if threshold is None else threshold
    changes = {"score": PROBABILITY, "prediction": None, "higher_is_safer": False, "threshold": threshold}
    points = None if isinstance(threshold, str) or 0 <= threshold <= 1 else threshold
    if points is not None:
        scored = scored.derive(EventsAtMost(SCORE, points, target))
        changes |= {"prediction": PREDICTED_CLASS, "threshold": None}
    was_chosen = bool(train and train.heading.threshold_criterion)
    metrics, results = evaluate_classes(
        scored, target, settings.model_copy(update=changes), beside, _known_rows(card, totals), was_chosen
    )
    heading = replace(metrics.heading, score="probability", prediction=None)
    if points is None:
        return replace(metrics, heading=heading), results
    return replace(metrics, heading=replace(heading, threshold_unit="points"), threshold=points), results


def _known_rows(card: Card, totals: tuple[float, float] | None) -> KnownRows | None:
    bands = card.score_bands
    if bands is None or card.scaling is None:
        return None
    trained = ClassWeights(math.fsum(bands.non_events), math.fsum(bands.events))
    weights = trained if totals is None else ClassWeights(*totals)
    rows = round(sum(bands.rows) * sum(weights) / sum(trained))
    return KnownRows(rows, weights, partial(_probability_at, bands, card.scaling))


def _probability_at(bands: Feature, scaling: Scaling, share: float) -> float:
    """Estimates a quantile of the probability. Between and beyond the deciles, scores are taken as normal."""
    below = np.cumsum(bands.counts) / bands.counts.sum()
    deciles = zip(below, bands.bins.cuts or (), strict=False)
    fixed = [(_NORMAL.inv_cdf(at), cut) for at, cut in deciles if 0 < at < 1]
    if len(fixed) < 2:
        return 0.5
    z, cuts = np.array(fixed).T
    wanted = _NORMAL.inv_cdf(1 - share)
    slope = (cuts[-1] - cuts[0]) / max(z[-1] - z[0], 0.1)
    score = np.interp(wanted, z, cuts) + slope * (wanted - np.clip(wanted, z[0], z[-1]))
    return float(logistic((scaling.base_score - score) / scaling.factor - math.log(scaling.base_odds)))


def _plan(card: Card, settings: Settings) -> DecisionPlan:
    strategy = settings.strategy or StrategySettings()
    # Decisions are made on the population, for which the intercept was corrected.
    scored = replace(card_columns(card.model.target, strategy.amount), event_weight=math.exp(card.correction))
    champion = card_score("the card")
    return DecisionPlan(scored, champion, settings.evaluate, strategy, settings.grades, scaling=card.scaling)


def _later_plan(plan: DecisionPlan, card: Card, train: Metrics, against_woe: bool) -> DecisionPlan:
    """Only later rows compare two cards. On the training rows, the one with more freedom would always win."""
    plan = replace(plan, is_first=False, pd_error=PdError.of(card))
    if plan.grades and not plan.grades.development_shares and train.decisions:
        shares = {"development_shares": _shares(train.decisions)}
        plan = replace(plan, grades=plan.grades.model_copy(update=shares))
    return replace(plan, woe_card=other_card_score("the WOE card")) if against_woe else plan


def _with_policy(card: Card, train: Scannable, plan: DecisionPlan, sample: ScoreSample) -> Card:
    """Adds the cut-off and the grades that the settings ask for. Edges that were found are rounded down."""
    if not (plan.strategy and plan.strategy.rule) and not plan.grades:
        return card
    policy, _ = settle(train, plan, sample)
    cutoff = known(policy.cutoff)
    if cutoff is not None:
        is_given = plan.strategy and plan.strategy.cutoff is not None
        cutoff = int_if_whole(cutoff) if is_given else card.edge_below(cutoff)
    scale = policy.scale
    if scale and plan.grades and plan.grades.count:
        scale = replace(scale, cuts=tuple(map(card.edge_below, scale.cuts)))
    labels = plan.strategy.decision_labels if plan.strategy else None
    return replace(card, cutoff=cutoff, grades=scale, decision_labels=labels)


def with_capacity(card: Card, scored: Scannable, held_out: Sequence[Scannable], settings: Settings) -> Card:
    """Fills any capacity from the scored rows and the held-out ones, with or without an outcome."""
    capacity = settings.strategy.capacity if settings.strategy else None
    if capacity is None:
        return card
    samples = [scored, *(one.derive(CardScores(card)) for one in held_out)]
    counter = ScoreCounter(card.model.target)
    scores = reduce(add, (rows.result_of(counter) for rows in samples)).scored()
    cutoff, findings = fill_capacity(scores, capacity, math.exp(card.correction))
    if not any(one.code == "capacity_exceeded" for one in card.findings):
        card = replace(card, findings=(*card.findings, *findings))
    return replace(card, cutoff=None if isinstance(cutoff, Undefined) else card.edge_below(cutoff))


def _with_shares(card: Card, train: Decisions) -> Card:
    """Adds the training rows' approval rate and share of each grade, to compare later rows with."""
    if train.strategy and isinstance(train.strategy.chosen, CutoffRow):
        card = replace(card, approval_rate=round(train.strategy.chosen.approval_rate, 10))
    if card.grades and not card.grades.shares:
        card = replace(card, grades=replace(card.grades, shares=_shares(train)))
    return card


def _shares(train: Decisions) -> dict[str, float]:
    return {row.grade: round(row.share, 10) for row in train.grades.table} if train.grades else {}
