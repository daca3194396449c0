"""What a card records of the rows that it was fitted on, for its reasons and for monitoring."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.counts import FeatureCounts
from woe_spark.binning.feature import deciles
from woe_spark.binning.histogram import EXACT, Histogram
from woe_spark.binning.kinds import Binary
from woe_spark.binning.kinds.kind import ROWS
from woe_spark.binning.model import BinnedModel, Feature, by_bin
from woe_spark.binning.target import Target, UsedRows
from woe_spark.binning.woe import gini_and_ks
from woe_spark.errors import DataError
from woe_spark.results import known
from woe_spark.scans.aggregation import Scannable, added
from woe_spark.scans.batch import Floats
from woe_spark.scans.evidence import class_rows

from .card import Card
from .distribution import ScoreCounter, ScoreDistribution
from .error_sums import ErrorCounter
from .passes import PREDICTION, BinTallies, CardScores, EntryWeights
from .reasons import with_best_baselines, with_mean_baselines
from .segments import SegmentedCard


def with_training_figures(card: Card, rows: Scannable, of_rejects: list[Floats] | None = None) -> Card:
    """Adds in one pass the bands of the score, the Gini and the baselines of the reasons.

    `of_rejects` are the `EntryWeights` of any rejects, who count among the applicants.
    """
    target = card.model.target
    scored = rows.derive(CardScores(card))
    if card.has_score:
        scores, weights = scored.aggregate([ScoreCounter(target), EntryWeights(card)])
        card = _with_score_bands(card, scores.labelled())
    else:
        errors, weights = scored.aggregate([ErrorCounter(target, PREDICTION), EntryWeights(card)])
        gini = known(errors.gini)
        bands = deciles("prediction", errors.actual_by_prediction, errors.actual.totals)
        card = replace(card, score_bands=bands, training_gini=None if gini is None else round(gini, 10))
    if card.recounted:
        card = _with_mean_points(card, weights)
    if card.reason_rules.baseline != "mean":
        return with_best_baselines(card)
    return with_mean_baselines(card, added(weights, of_rejects) if of_rejects else weights)


def _with_mean_points(card: Card, weights: Sequence[Floats]) -> Card:
    """Records each term's mean points on rows other than those behind its WOE, if there are any."""
    if not weights[0].any():
        return card
    return replace(card, recounted_points=with_mean_baselines(card, weights).baselines)


def _with_score_bands(card: Card, distribution: ScoreDistribution) -> Card:
    gini, _ = gini_and_ks(*distribution.scored().sums.classes)
    auc_error = known(distribution.auc()[1])
    return replace(
        card,
        score_bands=_score_deciles(distribution),
        training_gini=round(gini, 10),
        training_gini_se=None if auc_error is None else 2 * round(auc_error, 10),
    )


def _score_deciles(distribution: ScoreDistribution) -> Feature:
    """Bins the scores as if they were one more feature. The rows that have none are its missing values."""
    sums = distribution.sums
    tallies = np.column_stack([sums.rows, *sums.classes, *sums.class_squares])
    rows, non_events, events, *squares = tallies.sum(axis=0).tolist()
    totals = Binary.of(non_events, events, int(rows), tuple(squares))
    is_scored = ~np.isnan(distribution.scores)
    scores = distribution.scores[is_scored]
    histogram = Histogram(EXACT, scores, scores, tallies[is_scored])
    layout = Binary(sampled=True)
    missing = tallies[~is_scored].sum(axis=0)
    counts = FeatureCounts("score", "number", histogram, missing=missing, tail=0 * missing, layout=layout)
    return deciles("score", counts, totals)


def with_segment_cards(whole: SegmentedCard, cards: Sequence[Card], rows: Scannable) -> Card:
    """Gives the segments these cards, which share a scale, and measures them on rows in the common bins."""
    segments = []
    findings = []
    for segment, card in zip(whole.segments, cards, strict=True):
        if card != segment.card:
            card = with_training_figures(card, whole.fitted_rows(segment, rows))
        if not segment.levels:
            # This card is fitted on all rows, but scores only those that are left over.
            own = rows.derive(whole.rows_of(segment), UsedRows(card.model.target), *whole.bins_of(segment))
            card = _with_mean_points(card, own.derive(CardScores(card)).result_of(EntryWeights(card)))
        for finding in (*card.findings, *(() if card.parent else card.model.findings)):
            findings.append(replace(finding, text=f"In the segment {segment.name!r}: {finding.text}"))
        segments.append(replace(segment, card=replace(card, findings=(), settings={})))
    whole = replace(whole, segments=tuple(segments), scaling=cards[0].scaling, findings=tuple(findings))
    scores = rows.derive(CardScores(whole)).result_of(ScoreCounter(whole.model.target))
    return _with_score_bands(whole, scores.labelled())


def recounted(model: BinnedModel, rows: Scannable, target: Target, fewest: int = 0) -> BinnedModel:
    """Returns the model with the counts and the WOE of packed rows, which need `fewest` of each class."""
    sizes = {feature.name: len(feature.bins.parts) for feature in model.features}
    labels, tallies = rows.aggregate([LabelCounter(target), BinTallies(target, sizes)])
    totals = labels.totals
    if class_rows(labels.tally[1:], labels.squares[1:]).min() < fewest:
        raise DataError(f"An update needs {fewest} events and {fewest} non-events. Wait for more.")
    features = []
    for feature in model.features:
        bins = feature.bins
        by_part = tallies[feature.name]
        merged = bins.merge(by_part)
        figures = totals.figures(merged, feature.shrinkage, model.sign)
        feature = replace(
            feature,
            rows=tuple(map(int, merged[:, ROWS])),
            weights=by_bin(figures.weights),
            values=by_bin(figures.values),
            squares=by_bin(totals.squares_of(merged).T) if totals.is_sampled else None,
            missing_share=bins.share("missing", totals.weights(by_part)),
            special_share=bins.share("special", totals.weights(by_part)),
            findings=(),
        )
        features.append(feature.with_hand_set(feature.hand_set))
    return replace(model, target=target, rows=labels.rows, totals=totals, features=tuple(features))
