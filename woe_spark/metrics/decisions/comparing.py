"""The passes over the rows that compare two scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from woe_spark.results import Figure, Undefined
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.arrays import Floats
from woe_spark.settings import EvaluateSettings

from .bands import BandSums, DistinctScores, ScoreBands, ScoreSample, first_reaching
from .challenger import USUAL_APPROVAL_RATES, PairedTest, SwapSet, auc_figures
from .cutoffs import CutoffSearch
from .paired import PairedPlacements, SwapSums
from .scored import ScoreColumn, ScoredColumns


@dataclass(frozen=True)
class Contender:
    """A champion or a challenger. A card is cut by its points, and ranked by its unrounded probability."""

    name: str
    score: ScoreColumn
    ranking: ScoreColumn

    @classmethod
    def column(cls, score: ScoreColumn) -> "Contender":
        return cls(score.name, score, score)

    @classmethod
    def challenger(cls, settings: EvaluateSettings) -> "Contender":
        own = settings.challenger_higher_is_safer
        return cls.column(
            ScoreColumn(str(settings.challenger), settings.higher_is_safer if own is None else own)
        )


def swap_cutoffs(bands: ScoreBands, chosen: Figure) -> list[float]:
    if not isinstance(chosen, Undefined):
        return [chosen]
    bands = bands.occupied
    return bands.cutoffs[np.unique(first_reaching(bands.approval_rates, USUAL_APPROVAL_RATES))].tolist()


def compare(
    rows: Scannable,
    scored: ScoredColumns,
    pair: tuple[Contender, Contender],
    cutoffs: Sequence[float],
    all_rows: int,
    confidence: float,
) -> PairedTest:
    """Champion and challenger. `cutoffs`, strictest first, are of the one that `scored` has."""
    champion, challenger = pair
    own_is_champion = champion.score == scored.score
    other = challenger.score if own_is_champion else champion.score
    both = ScoredColumns(
        scored.target, scored.score, required=(*scored.required, scored.score.name, other.name)
    )
    scores = list(dict.fromkeys((champion.ranking, challenger.ranking, other)))
    bands, *found = rows.aggregate(
        [BandSums(both, np.sort(cutoffs)), *(DistinctScores(replace(both, score=one)) for one in scores)]
    )
    samples = dict(zip(scores, found, strict=True))
    used, swaps, sums = int(bands.sums.rows.sum()), [], None
    if used:
        rates = bands.approval_rates[:-1]
        nearest = _nearest_cutoffs(rows, replace(both, score=other), samples[other], rates)
        pairs = tuple(zip(cutoffs, nearest, strict=True))
        placed = _placements(both, champion.ranking, challenger.ranking, samples)
        has_both_classes = bands.sums.events.any() and bands.sums.non_events.any()
        swapped, *found = rows.aggregate(
            [SwapSums(both, other, pairs), *([placed] if has_both_classes else [])]
        )
        if found:
            sums = found[0] if placed.scores[0] == champion.ranking else found[0].exchanged()
        for (own, theirs), weights in zip(pairs, swapped, strict=True):
            as_scores = scored.score.sign * own, other.sign * theirs
            swaps.append(
                SwapSet.of(*as_scores, weights)
                if own_is_champion
                else SwapSet.of(*as_scores[::-1], weights.swapaxes(0, 1))
            )
    events = int(bands.sums.event_rows.sum())
    figures = auc_figures(sums, (used - events, events), confidence)
    return PairedTest(champion.name, challenger.name, used, all_rows - used, tuple(swaps), *figures)


def _placements(
    both: ScoredColumns, first: ScoreColumn, second: ScoreColumn, samples: Mapping[ScoreColumn, ScoreSample]
) -> PairedPlacements:
    """A score with few values goes first. As the second, its ties would gather many rows in one task."""
    if samples[second].is_complete and not samples[first].is_complete:
        first, second = second, first
    return PairedPlacements(both, (first, second), (samples[first], samples[second]))


def _nearest_cutoffs(
    rows: Scannable, scored: ScoredColumns, sample: ScoreSample, rates: Floats
) -> list[float]:
    """For each approval rate, the cut-off that comes nearest to it."""
    if sample.is_complete:
        bands = sample.bands()
        cutoffs, reached = bands.cutoffs, bands.approval_rates
    else:
        cutoffs, reached = rows.result_of(CutoffSearch(scored, sample.range_edges, tuple(rates.tolist())))
    return [float(cutoffs[np.abs(reached - rate).round(10).argmin()]) for rate in rates]
