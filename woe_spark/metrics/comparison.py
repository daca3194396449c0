"""Two cards on the same rows: how they differ, how the scores and decisions move, and which ranks better."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from woe_spark.binning.bins import PROBABILITY, SCORE
from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.kinds import EVENT, NON_EVENT
from woe_spark.binning.target import Labelled, Target
from woe_spark.errors import NoRows
from woe_spark.findings import Finding, Severity
from woe_spark.results import HIDDEN, Figure, Undefined, quotient
from woe_spark.scans.aggregation import Scannable, Sum, sum_by_code
from woe_spark.scans.batch import Batch, Floats, Integers, numbers
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.distribution import (
    CARD_PROBABILITY,
    CARD_SCORE,
    ScoreColumn,
    ScoredColumns,
    ScoreSampler,
)

from .challenger import ComparedScore, PairedTest, paired_test, swap_cutoffs
from .migration import Migration

_CHAMPION = ComparedScore(
    "the champion",
    ScoreColumn("_woe_spark_champion_score", higher_is_safer=True),
    ScoreColumn("_woe_spark_champion_probability", higher_is_safer=False),
)
_CHALLENGER = ComparedScore("the challenger", CARD_SCORE, CARD_PROBABILITY)
# What a comparison reads of its rows, beside the target.
BOTH_SCORES = (_CHAMPION.score.name, SCORE, _CHAMPION.ranking.name, PROBABILITY)


@dataclass(frozen=True)
class AsChampion:
    """The step that sets a card's score and probability aside, so that the challenger can add its own."""

    columns: ClassVar[Sequence[str]] = (SCORE, PROBABILITY)
    adds: ClassVar[Mapping[str, str]] = {_CHAMPION.score.name: "number", _CHAMPION.ranking.name: "number"}

    def __call__(self, batch: Batch) -> Batch:
        return batch.with_columns(
            {_CHAMPION.score.name: batch[SCORE], _CHAMPION.ranking.name: batch[PROBABILITY]}
        )


class _Moves(NamedTuple):
    """Weighted sums over all rows, with or without an outcome."""

    # Of each of `BOTH_SCORES`.
    totals: Floats
    squared_change: float
    # By the champion's decision and the challenger's, where 1 approves, and then by class.
    decisions: Floats
    # The weights and their squares, each by the champion's grade and the challenger's, the riskiest first.
    grades: Floats


@dataclass(frozen=True)
class _MoveCounter(Sum[_Moves]):
    target: Target
    # For the champion and the challenger.
    cutoffs: Sequence[Sequence[float]]
    grade_cuts: Sequence[Sequence[float]]

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, *BOTH_SCORES]

    def empty(self) -> _Moves:
        sizes = [len(cuts) + 1 for cuts in self.grade_cuts]
        return _Moves(np.zeros(len(BOTH_SCORES)), 0, np.zeros((2, 2, 3)), np.zeros((2, *sizes)))

    def summarise(self, batch: Batch) -> _Moves:
        outcomes = Labelled.read(batch, self.target).outcomes
        weights = np.ones(batch.size) if outcomes.weights is None else outcomes.weights
        squares = weights if outcomes.squared_weights is None else outcomes.squared_weights
        values = np.array([numbers(batch[name]) for name in BOTH_SCORES])
        scores = values[:2]
        empty = self.empty()

        def summed(codes: Sequence[Integers], shape: tuple[int, ...], by_row: Floats) -> Floats:
            return sum_by_code(np.ravel_multi_index(codes, shape), by_row, math.prod(shape)).reshape(shape)

        def bands(cuts: Sequence[Sequence[float]]) -> list[Integers]:
            return [np.searchsorted(own, score, "right") for own, score in zip(cuts, scores, strict=True)]

        grades = bands(self.grade_cuts)
        return _Moves(
            values @ weights,
            float(weights @ (scores[1] - scores[0]) ** 2),
            summed([*bands(self.cutoffs), outcomes.classes], empty.decisions.shape, weights),
            np.array([summed(grades, empty.grades.shape[1:], by_row) for by_row in (weights, squares)]),
        )


@dataclass(frozen=True)
class CardSummary:
    """What one card does to the rows. It has an approval rate if it has a cut-off."""

    mean_score: float
    mean_probability: float
    cutoff: float | None
    approval_rate: float | None


@dataclass(frozen=True)
class Swaps:
    """The rows that only the challenger approves, and only the champion, each at its own cut-off."""

    swapped_in: float
    swapped_in_share: float
    swapped_in_event_rate: Figure
    swapped_out: float
    swapped_out_share: float
    swapped_out_event_rate: Figure

    @classmethod
    def of(cls, decisions: Floats) -> "Swaps":
        def figures(by_class: Floats) -> tuple[float, float, Figure]:
            labelled = by_class[NON_EVENT] + by_class[EVENT]
            event_rate = quotient(by_class[EVENT], labelled, "no such row has an outcome")
            return int_if_whole(by_class.sum()), float(by_class.sum() / decisions.sum()), event_rate

        return cls(*figures(decisions[0, 1]), *figures(decisions[1, 0]))


@dataclass(frozen=True)
class PointsPair:
    """A bin's points on either card. They are None on a card that lacks the bin."""

    bin: str
    points: float | None
    challenger_points: float | None


@dataclass(frozen=True)
class FeatureChange:
    """A feature or a pair. Its `change` is "added", "removed", "bins", "points" or "none"."""

    feature: str
    change: str
    bins: Sequence[PointsPair]


@dataclass(frozen=True)
class CardComparison:
    """A champion and a challenger on the same rows.

    Attributes:
        rows: The rows that were read.
        labelled_rows: Those that have an outcome.
        event_rate: Their event rate.
        champion: The first card's figures.
        challenger: The second card's.
        mean_change: The mean of the challenger's score less the champion's.
        change_std: The standard deviation of that difference.
        features: What differs in each feature and pair.
        swaps: Whom they decide differently, if both have a cut-off.
        migration: How rows move between grades, if both have grades.
        paired_test: The test of their AUCs and the swap sets at equal approval rates, if there are outcomes.
        findings: What the reader should be told.
    """

    rows: int
    labelled_rows: int
    event_rate: Figure
    champion: CardSummary
    challenger: CardSummary
    mean_change: float
    change_std: float
    features: Sequence[FeatureChange]
    swaps: Swaps | None
    migration: Migration | None
    paired_test: PairedTest | None = None
    findings: Sequence[Finding] = field(default=(), metadata=HIDDEN)


def compare_cards(champion: Card, challenger: Card, rows: Scannable, target: Target) -> CardComparison:
    """Compares the cards in one pass over rows that have `BOTH_SCORES`. It makes no paired test."""
    cards = (champion, challenger)
    cutoffs = [[] if card.cutoff is None else [card.cutoff] for card in cards]
    grade_cuts = [card.grades.cuts if card.grades else () for card in cards]
    moves, labels = rows.aggregate([_MoveCounter(target, cutoffs, grade_cuts), LabelCounter(target)])
    target.resolve(labels.labels)
    weight = moves.decisions.sum()
    if not weight:
        raise NoRows

    means = (moves.totals / weight).tolist()
    approved = (moves.decisions[1].sum(), moves.decisions[:, 1].sum())
    summaries = []
    for position, card in enumerate(cards):
        approval_rate = None if card.cutoff is None else float(approved[position] / weight)
        summaries.append(CardSummary(means[position], means[position + 2], card.cutoff, approval_rate))
    mean_change = means[1] - means[0]
    by_class = moves.decisions.sum(axis=(0, 1))
    return CardComparison(
        rows=labels.rows.read,
        labelled_rows=labels.rows.used,
        event_rate=quotient(by_class[EVENT], by_class[NON_EVENT] + by_class[EVENT], "no row has an outcome"),
        champion=summaries[0],
        challenger=summaries[1],
        mean_change=mean_change,
        change_std=math.sqrt(max(moves.squared_change / weight - mean_change**2, 0)),
        features=tuple(_feature_changes(champion, challenger)),
        swaps=Swaps.of(moves.decisions) if all(cutoffs) else None,
        migration=_migration(champion, challenger, moves.grades),
        findings=tuple(_scale_findings(champion, challenger)),
    )


def with_paired_test(
    found: CardComparison, rows: Scannable, target: Target, confidence: float
) -> CardComparison:
    """Adds the test on the rows that have an outcome, if any have."""
    if not found.labelled_rows:
        return found
    scored = ScoredColumns(target, _CHAMPION.score)
    if found.champion.cutoff is None:
        scores = rows.result_of(ScoreSampler(scored)).distribution
        cutoffs = swap_cutoffs(scores, Undefined("the champion has no cut-off"))
    else:
        cutoffs = [found.champion.cutoff]
    test = paired_test(rows, scored, _CHAMPION, _CHALLENGER, cutoffs, found.labelled_rows, confidence)
    findings = list(found.findings)
    if test.auc_difference_interval and test.auc_difference_interval[1] < 0:
        action = "Keep the champion, unless these are the rows that it was fitted on."
        findings.append(Finding("challenger_worse", Severity.WARNING, test.verdict, action=action))
    return replace(found, paired_test=test, findings=tuple(findings))


def _migration(champion: Card, challenger: Card, sums: Floats) -> Migration | None:
    if not (champion.grades and challenger.grades):
        return None
    counts, squares = sums[:, ::-1, ::-1]
    sizes = counts.sum(axis=1)
    rows = sizes**2 / squares.sum(axis=1).clip(1e-300)
    return Migration.of(champion.grades.names[::-1], challenger.grades.names[::-1], counts, sizes, rows)


def _feature_changes(champion: Card, challenger: Card) -> Iterator[FeatureChange]:
    before = _points_by_label(champion)
    after = _points_by_label(challenger)
    for name in before | after:
        old = before.get(name, {})
        new = after.get(name, {})
        if not old:
            change = "added"
        elif not new:
            change = "removed"
        elif old.keys() != new.keys():
            change = "bins"
        else:
            change = "none" if old == new else "points"
        bins = tuple(PointsPair(label, old.get(label), new.get(label)) for label in old | new)
        yield FeatureChange(name, change, bins)


def _points_by_label(card: Card) -> dict[str, dict[str, float | None]]:
    if card.segments:
        by_segment = ((segment, _points_by_label(segment.card)) for segment in card.segments)
        return {segment.title(name): own[name] for segment, own in by_segment for name in own}
    terms = zip(card.terms, card.labels, card.points, strict=True)
    return {term.name: dict(zip(labels, points, strict=True)) for term, labels, points in terms}


def _scale_findings(champion: Card, challenger: Card) -> Iterator[Finding]:
    if not all(
        math.isclose(champion.scale.score_at(pd), challenger.scale.score_at(pd)) for pd in (0.01, 0.5)
    ):
        text = "The cards have different scales, so the same score stands for other odds on each."
        action = "Compare their probabilities, decisions and grades, and not their points."
        yield Finding("different_scales", Severity.NOTE, text, action=action)
