"""Two cards on the same rows: how they differ, how the scores and decisions move, and which ranks better."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from woe_spark.binning.bins import PROBABILITY, SCORE
from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.kinds.kind import EVENT, NON_EVENT
from woe_spark.binning.target import Labelled, Target, label_key
from woe_spark.errors import NoRows, listing
from woe_spark.findings import Finding, Severity
from woe_spark.results import HIDDEN, Figure, Undefined, quotient
from woe_spark.scans.aggregation import Scannable, Sum, sum_by_code
from woe_spark.scans.batch import Batch, Floats, Integers, numbers
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.distribution import ScoredColumns, ScoreSampler

from .challenger import PairedTest, SwapSet, card_score, other_card_score, paired_test, swap_cutoffs
from .significance import upper_tail

_CHAMPION = other_card_score("the champion")
_CHALLENGER = card_score("the challenger")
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
class MigrationTest:
    """Whether more of a grade's rows move to another grade than to the next nearer one. A small p says so."""

    grade: str
    to_grade: str
    z: Figure
    p_value: Figure


@dataclass(frozen=True)
class Migration:
    """The matrix of grades, with the tests of the ECB's instructions for reporting validation results.

    Its rows are the champion's grades, the safest first. The upper bandwidth is of moves to riskier ones.
    """

    grades: Sequence[str]
    challenger_grades: Sequence[str]
    counts: Sequence[Sequence[float]]
    same_grade: Figure
    upper_bandwidth: Figure
    lower_bandwidth: Figure
    tests: Sequence[MigrationTest] = ()

    @classmethod
    def of(
        cls,
        grades: Sequence[str],
        challenger_grades: Sequence[str],
        counts: Floats,
        sizes: Floats,
        rows: Floats,
    ) -> "Migration":
        """`sizes` is the weight that began in each grade, and `rows` the independent rows it is worth."""
        listed = [list(map(int_if_whole, row)) for row in counts.tolist()]
        if grades != challenger_grades:
            unlike = Undefined("the cards have different grades")
            return cls(grades, challenger_grades, listed, unlike, unlike, unlike)
        return cls(
            grades,
            grades,
            listed,
            same_grade=float(counts.trace() / sizes.sum()),
            upper_bandwidth=_bandwidth(np.triu(counts, 1), "no row moves to a riskier grade"),
            lower_bandwidth=_bandwidth(np.tril(counts, -1), "no row moves to a safer grade"),
            tests=tuple(_migration_tests(grades, counts, sizes, rows)),
        )


def _bandwidth(moves: Floats, why_undefined: str) -> Figure:
    start, end = np.indices(moves.shape)
    furthest = np.maximum(start, len(moves) - 1 - start)
    return quotient((np.abs(start - end) * moves).sum(), (furthest * moves).sum(), why_undefined)


def _migration_tests(
    grades: Sequence[str], counts: Floats, sizes: Floats, rows: Floats
) -> Iterator[MigrationTest]:
    for start, end in np.ndindex(counts.shape):
        if start == end or not sizes[start]:
            continue
        further = counts[start, end] / sizes[start]
        nearer = counts[start, end - 1 if end > start else end + 1] / sizes[start]
        variance = (nearer + further - (nearer - further) ** 2) / rows[start]
        if variance > 1e-24:
            z = float(nearer - further) / math.sqrt(variance)
            yield MigrationTest(grades[start], grades[end], z, upper_tail(-z))
        else:
            constant = Undefined("the difference has no variance")
            yield MigrationTest(grades[start], grades[end], constant, constant)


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
    """A champion and a challenger on the same rows."""

    rows: int
    labelled_rows: int
    event_rate: Figure
    champion: CardSummary
    challenger: CardSummary
    # Of the challenger's score less the champion's.
    mean_change: float
    change_std: float
    features: Sequence[FeatureChange]
    # At each card's own cut-off, over all rows.
    swaps: SwapSet | None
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
        swaps=SwapSet.of(cutoffs[0][0], cutoffs[1][0], moves.decisions) if all(cutoffs) else None,
        migration=_migration(champion, challenger, moves.grades),
        findings=tuple(_differences(champion, challenger)),
    )


def with_paired_test(
    found: CardComparison, rows: Scannable, target: Target, confidence: float
) -> CardComparison:
    """Adds the test on the rows that have an outcome, if any have."""
    if not found.labelled_rows:
        return found
    scored = ScoredColumns(target, _CHAMPION.score)
    if found.champion.cutoff is None:
        cutoffs = swap_cutoffs(rows.result_of(ScoreSampler(scored)).distribution, None)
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


def _differences(champion: Card, challenger: Card) -> Iterator[Finding]:
    """Reports what makes the two cards' figures mean different things."""
    first = champion.model.target
    second = challenger.model.target
    if first.column != second.column or {*map(label_key, first.event)} != {*map(label_key, second.event)}:
        text = (
            f"The champion predicts {listing(first.event)} in {first.column!r}, and the challenger "
            f"{listing(second.event)} in {second.column!r}. Both are judged by the same outcome here."
        )
        action = "Check that the two mean the same event, before you compare their scores or probabilities."
        yield Finding("different_targets", Severity.WARNING, text, action=action)
    if not all(
        math.isclose(champion.scale.score_at(pd), challenger.scale.score_at(pd)) for pd in (0.01, 0.5)
    ):
        text = "The cards have different scales, so the same score stands for other odds on each."
        action = "Compare their probabilities, decisions and grades, and not their points."
        yield Finding("different_scales", Severity.NOTE, text, action=action)
