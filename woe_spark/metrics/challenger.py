"""Whether a challenger ranks better than the champion, and whom it would decide differently."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from woe_spark.binning.kinds.kind import EVENT, NON_EVENT
from woe_spark.binning.target import is_sampled
from woe_spark.results import HIDDEN, Figure, Interval, Undefined, quotient, written
from woe_spark.scans.aggregation import KeyedRows, Scannable, Sum
from woe_spark.scans.batch import Batch, Floats
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.scorecard.auc import ONE_CLASS, PlacementSums, placements
from woe_spark.scorecard.distribution import (
    CARD_PROBABILITY,
    CARD_SCORE,
    BandCounter,
    ScoreColumn,
    ScoredColumns,
    ScoreDistribution,
    ScoreSample,
    ScoreSampler,
)
from woe_spark.scorecard.passes import OF_WOE_CARD
from woe_spark.scorecard.ranges import (
    OverRanges,
    ScoreEntries,
    ScoreRange,
    received_ranges,
    run_starts,
    sample_edges,
)

from .significance import upper_tail, wald
from .strategy import CutoffSearch, first_reaching
from .wording import p_text

# Without a chosen cut-off, the swap sets are shown at these.
USUAL_APPROVAL_RATES = (0.5, 0.6, 0.7, 0.8, 0.9)
# Sums of fractional weights leave up to this much of a standard error of 0.
_DUST = 1e-13


@dataclass(frozen=True)
class ComparedScore:
    """A champion or a challenger. A card is cut by its points, and ranked by its unrounded probability."""

    name: str
    score: ScoreColumn
    ranking: ScoreColumn

    @classmethod
    def of_column(cls, score: ScoreColumn) -> "ComparedScore":
        return cls(score.name, score, score)


def card_score(name: str) -> ComparedScore:
    return ComparedScore(name, CARD_SCORE, CARD_PROBABILITY)


def other_card_score(name: str) -> ComparedScore:
    """Returns the score of a second card, which rows hold beside that of the first."""
    score, probability = (one._replace(name=OF_WOE_CARD[one.name]) for one in (CARD_SCORE, CARD_PROBABILITY))
    return ComparedScore(name, score, probability)


@dataclass(frozen=True)
class SwapSet:
    """Only the challenger approves the rows swapped in, and only the champion those swapped out."""

    cutoff: float
    challenger_cutoff: float
    approval_rate: float
    challenger_approval_rate: float
    event_rate: Figure
    challenger_event_rate: Figure
    swapped_in: float
    swapped_in_share: float
    swapped_in_events: float
    swapped_in_event_rate: Figure
    swapped_out: float
    swapped_out_share: float
    swapped_out_events: float
    swapped_out_event_rate: Figure

    @classmethod
    def of(cls, cutoff: float, challenger_cutoff: float, weights: Floats) -> "SwapSet":
        """`weights` is indexed by the champion's approval, the challenger's, and the class or lack of one."""

        def event_rate(by_class: Floats) -> Figure:
            return quotient(
                by_class[EVENT], by_class[NON_EVENT] + by_class[EVENT], "no such row has an outcome"
            )

        def swapped(by_class: Floats) -> tuple[float, float, float, Figure]:
            share = float(by_class.sum() / weights.sum())
            return int_if_whole(by_class.sum()), share, int_if_whole(by_class[EVENT]), event_rate(by_class)

        return cls(
            int_if_whole(cutoff),
            int_if_whole(challenger_cutoff),
            float(weights[1].sum() / weights.sum()),
            float(weights[:, 1].sum() / weights.sum()),
            event_rate(weights[1].sum(axis=0)),
            event_rate(weights[:, 1].sum(axis=0)),
            *swapped(weights[0, 1]),
            *swapped(weights[1, 0]),
        )


@dataclass(frozen=True)
class PairedTest:
    """DeLong's two-sided test of two AUCs, on the rows that have both scores."""

    champion: str
    challenger: str
    rows: int
    rows_without_challenger: int
    # The approval rates of each pair of cut-offs are as near as tied scores allow, and seldom equal.
    swaps: tuple[SwapSet, ...]
    champion_auc: Figure
    auc: Figure
    # The challenger's AUC less the champion's, and the standard error of that.
    auc_difference: Figure
    se: Figure
    confidence: float = field(metadata=HIDDEN)
    # Whether a higher score is safer, for the champion and for the challenger.
    directions: tuple[bool, bool] = field(metadata=HIDDEN)

    @written
    def z(self) -> Figure:
        if isinstance(self.auc_difference, Undefined):
            return self.auc_difference
        if isinstance(self.se, Undefined):
            return self.se
        if self.se >= _DUST:
            return self.auc_difference / self.se
        if abs(self.auc_difference) < _DUST:
            return Undefined("the two rank the rows alike")
        return Undefined("the difference has no variance")

    @written
    def p_value(self) -> Figure:
        return self.z if isinstance(self.z, Undefined) else 2 * upper_tail(abs(self.z))

    @written
    def auc_difference_interval(self) -> Interval:
        if isinstance(self.z, Undefined):
            return None
        return wald(self.auc_difference, self.se, self.confidence, lowest=-1.0)

    @written
    def verdict(self) -> str:
        if isinstance(self.p_value, Undefined):
            return f"There is no test of {self.challenger} against {self.champion}: {self.p_value.reason}."
        lower, upper = self.auc_difference_interval or (0, 0)
        found = f"neither {self.challenger} nor {self.champion} clearly ranks better"
        if lower > 0 or upper < 0:
            found = f"{self.challenger} ranks {'better' if lower > 0 else 'worse'} than {self.champion}"
        return (
            f"By the paired DeLong test, {found}: AUC {self.auc:.4f} against {self.champion_auc:.4f}, "
            f"{p_text(self.p_value)}."
        )


def swap_cutoffs(scores: ScoreDistribution, chosen: float | None) -> list[float]:
    """Returns the safeties at which to show swap sets, the strictest first."""
    if chosen is not None:
        return [chosen]
    return scores.cutoffs[np.unique(first_reaching(scores.approval_rates, USUAL_APPROVAL_RATES))].tolist()


def paired_test(
    rows: Scannable,
    scored: ScoredColumns,
    champion: ComparedScore,
    challenger: ComparedScore,
    cutoffs: Sequence[float],
    all_rows: int,
    confidence: float,
) -> PairedTest:
    """Compares two scores in two or three passes. One is that of `scored`, to which `cutoffs` apply."""
    is_champion = champion.score == scored.score
    other = challenger.score if is_champion else champion.score
    required = (*scored.required, scored.score.name, other.name)
    both = ScoredColumns(scored.target, scored.score, required=required)
    columns = list(dict.fromkeys((champion.ranking, challenger.ranking, other)))
    samplers = [ScoreSampler(replace(both, score=column)) for column in columns]
    bands, *found = rows.aggregate([BandCounter(both, np.sort(cutoffs)), *samplers])
    samples = dict(zip(columns, found, strict=True))
    used = int(bands.sums.labelled_rows.sum())
    why = ONE_CLASS if used else Undefined("no row has both scores")
    test = PairedTest(
        champion=champion.name,
        challenger=challenger.name,
        rows=used,
        rows_without_challenger=all_rows - used,
        swaps=(),
        champion_auc=why,
        auc=why,
        auc_difference=why,
        se=why,
        confidence=confidence,
        directions=(champion.score.higher_is_safer, challenger.score.higher_is_safer),
    )
    if not used:
        return test

    nearest = _nearest_cutoffs(rows, replace(both, score=other), samples[other], bands.approval_rates[:-1])
    pairs = tuple(zip(cutoffs, nearest, strict=True))
    first = champion.ranking
    second = challenger.ranking
    # A score with few values goes first. As the second, its ties would gather many rows in one task.
    if samples[second].is_complete and not samples[first].is_complete:
        first = challenger.ranking
        second = champion.ranking
    placer = PairedPlacements(both, (first, second), (samples[first], samples[second]))
    placers = [placer] if bands.sums.has_both_classes else []
    swapped, *placed = rows.aggregate([SwapSums(both, other, pairs), *placers])

    swaps = []
    for (own, theirs), weights in zip(pairs, swapped, strict=True):
        if is_champion:
            swaps.append(SwapSet.of(scored.score.sign * own, other.sign * theirs, weights))
        else:
            swaps.append(SwapSet.of(other.sign * theirs, scored.score.sign * own, weights.swapaxes(0, 1)))
    test = replace(test, swaps=tuple(swaps))
    if not placed:
        return test
    differences, by_second = placed[0]
    difference = differences.events.mean
    auc = min(by_second / differences.events.weight, 1.0)
    if first != champion.ranking:
        auc = min(auc - difference, 1.0)
        difference = -difference + 0.0
    error = differences.standard_error(bands.sums.rows_by_class)
    return replace(test, champion_auc=auc - difference, auc=auc, auc_difference=difference, se=error)


def _nearest_cutoffs(
    rows: Scannable, scored: ScoredColumns, sample: ScoreSample, rates: Floats
) -> list[float]:
    """Returns for each approval rate the cut-off that comes nearest to it."""
    if sample.is_complete:
        cutoffs = sample.distribution.cutoffs
        reached = sample.distribution.approval_rates
    else:
        cutoffs, reached = rows.result_of(CutoffSearch(scored, sample_edges(sample), tuple(rates.tolist())))
    return [float(cutoffs[np.abs(reached - rate).round(10).argmin()]) for rate in rates]


class PairedSums(NamedTuple):
    # The sums of each row's placement by the second score less that by the first.
    differences: PlacementSums
    # The weighted sum of the events' placements by the second score.
    by_second: float


@dataclass(frozen=True)
class PairedPlacements(OverRanges[PairedSums, PairedSums]):
    """Each row carries its placements by the first score into a sort by the second.

    They are looked up where the first score has few values, and otherwise take a sort of their own.
    """

    scored: ScoredColumns
    scores: tuple[ScoreColumn, ScoreColumn]
    samples: tuple[ScoreSample, ScoreSample]

    @property
    def columns(self) -> list[str]:
        return [*self.scored.names, *(score.name for score in self.scores)]

    @property
    def shuffles_twice(self) -> bool:
        return not self.samples[0].is_complete

    @property
    def edges(self) -> Floats:  # type: ignore[override]
        return sample_edges(self.samples[0] if self.shuffles_twice else self.samples[1])

    @property
    def spread(self) -> int:
        return max(len(sample_edges(sample)) for sample in self.samples) + 1

    def empty(self) -> PairedSums:
        return PairedSums(PlacementSums(), 0)

    def entries(self, batch: Batch) -> ScoreEntries:
        rows = self.scored.read(batch)
        first, second = (score.safety(rows.batch) for score in self.scores)
        sums = rows.by_class(rows.weights)
        # Without sampling weights the squares are the weights, and need not be sorted.
        if is_sampled(self.scored.target):
            sums = np.vstack([sums, rows.by_class(rows.squares)])
        if self.shuffles_twice:
            return ScoreEntries.of(first, sums, second[None])
        counted = self.samples[0].distribution
        by_first = placements(counted.sums.classes, np.zeros((2, 1)), counted.sums.total().classes)
        return ScoreEntries.of(second, sums, by_first[:, np.searchsorted(counted.scores, first)])

    def rekey(self, rows: Iterator[KeyedRows]) -> Iterator[KeyedRows]:
        edges = sample_edges(self.samples[1])
        for part in received_ranges(rows):
            (second,) = part.entries.carried
            yield self.send(ScoreEntries.of(second, part.entries.sums, _placements_in(part)), edges)

    def summarise_range(self, part: ScoreRange) -> PairedSums:
        sums = part.entries.sums
        by_second = _placements_in(part)
        differences = PlacementSums.of(by_second - part.entries.carried, sums[:2], sums[-2:])
        return PairedSums(differences, float(sums[1] @ by_second[1]))


def _placements_in(part: ScoreRange) -> Floats:
    """Returns the placements of each entry, of which several may share a score."""
    starts = run_starts(part.entries.safety)
    weights = np.add.reduceat(part.entries.sums[:2], starts, axis=1)
    found = placements(weights, part.riskier[:2], part.totals[:2])
    return np.repeat(found, np.diff(starts, append=len(part.entries.safety)), axis=1)


@dataclass(frozen=True)
class SwapSums(Sum[Floats]):
    """Sums weights by pair of cut-offs, the first score's approval (0 or 1), the second's, and the class."""

    scored: ScoredColumns
    other: ScoreColumn
    cutoffs: tuple[tuple[float, float], ...]

    @property
    def columns(self) -> list[str]:
        return [*self.scored.names, self.other.name]

    def empty(self) -> Floats:
        return np.zeros((len(self.cutoffs), 2, 2, 3))

    def summarise(self, batch: Batch) -> Floats:
        rows = self.scored.read(batch)
        other = self.other.safety(rows.batch)
        sums = self.empty()
        for position, (own, theirs) in enumerate(self.cutoffs):
            codes = 6 * (rows.safety >= own) + 3 * (other >= theirs) + rows.outcomes.classes
            sums[position] = np.bincount(codes, rows.all_weights, 12).reshape(2, 2, 3)
        return sums
