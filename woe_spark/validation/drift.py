"""Compares each feature's bins in a sample with its training rows: their shares, and their outcomes.

`run` compares its holdout in this way and `monitor` its new rows, for every kind of target.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from woe_spark.binning.bins import bin_columns
from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.counts import LabelCounts
from woe_spark.binning.kinds import Binary, Continuous
from woe_spark.binning.model import BinnedModel, Feature
from woe_spark.binning.target import Labelled, Target, UsedRows, used_rows
from woe_spark.binning.woe import HALF_ROW, information, ratio, weight_of_evidence
from woe_spark.metrics.significance import SIGNIFICANCE
from woe_spark.results import INLINE
from woe_spark.scans.aggregation import Scannable, Step, Sum
from woe_spark.scans.batch import Batch, Floats, Integers
from woe_spark.scans.evidence import effective_rows
from woe_spark.scorecard.distribution import MIN_CLASS_ROWS, OutcomeSums, outcome_sums
from woe_spark.scorecard.segments import SegmentedCard

# With fewer labelled rows, chance alone can reverse the trend of an amount or halve its Gini.
MIN_LABELLED_ROWS = 2 * MIN_CLASS_ROWS
_BANDS = ((0.1, "stable"), (0.25, "moderate"))
# The most by which few rows raise the mean of a bin's part in the G statistic.
_MOST_INFLATION = 1 / 6
# Small enough to stay in the processor's cache.
_BLOCK_VALUES = 200_000

# Figures by their names in the JSON. They depend on the kind of target, and there may be one for each class.
OutcomeFigures = Mapping[str, float | None]


@dataclass(frozen=True)
class BinDrift:
    """One bin's share of a sample, beside its share in training."""

    bin: str
    kind: str
    count: float
    baseline_share: float
    share: float
    psi: float
    # "emptied" or "new" where only one side has rows.
    flag: str
    # With labels: such as `event_rate` and `woe`, or `mean`, each also as `baseline_...`.
    outcomes: OutcomeFigures = field(default_factory=dict, metadata=INLINE)


@dataclass(frozen=True)
class Reversal:
    """The test of whether outcomes run against training. Both are None where outcomes are too few."""

    reversed: bool | None
    reversed_p: float | None


@dataclass(frozen=True)
class Drift:
    """A feature in a sample, against its training rows. An undefined figure is NaN."""

    psi: float
    band: str
    p_value: float
    # At this feature's part of the chance of a false alarm. `Stability` allows for the periods too.
    beyond_sampling: bool
    # The PSI that chance alone can reach at that level.
    psi_from_sampling: float
    effective_rows: float
    flagged: bool
    missing_share: float
    special_share: float
    unseen_share: float
    baseline_missing_share: float
    baseline_special_share: float
    baseline_unseen_share: float
    # With labels: its strength in the sample, such as `iv` or `variance_explained`.
    outcomes: OutcomeFigures = field(metadata=INLINE)
    reversal: Reversal | None = field(metadata=INLINE)
    bins: tuple[BinDrift, ...]

    @property
    def has_shifted(self) -> bool:
        return self.band != "stable" and self.beyond_sampling

    @property
    def is_reversed(self) -> bool:
        return bool(self.reversal and self.reversal.reversed)


class BinOutcomes(NamedTuple):
    """What the labelled rows of a sample say of one feature."""

    strength: OutcomeFigures
    by_bin: Sequence[OutcomeFigures]
    # One-sided: it is small when outcomes run against training. None where they are too few to say.
    reversed_p: float | None


class FeatureCounts(NamedTuple):
    """A sample's labels, and a row of sums for each unmerged bin of each feature."""

    labels: LabelCounts
    sums: Floats
    # In the layout of `labels`. For a target with events it has no rows, as `sums` tells all.
    tallies: Floats


@dataclass(frozen=True)
class FeatureCounter(Sum[FeatureCounts]):
    """Counts rows that are packed as bin numbers, and compares them with the model's training rows."""

    model: BinnedModel
    # That of the sample, whose columns and labels may differ from the model's.
    target: Target

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, *bin_columns(self.model.features)]

    @property
    def _starts(self) -> Integers:
        return np.cumsum([0, *(len(feature.bins.parts) for feature in self.model.features)])

    def empty(self) -> FeatureCounts:
        labels = LabelCounter(self.target).empty()
        bins = self._starts[-1]
        tallied = 0 if self.model.kind.has_events else bins
        sums = np.zeros((bins, OutcomeSums.WIDTH))
        return FeatureCounts(labels, sums, np.zeros((tallied, labels.layout.width)))

    def summarise(self, batch: Batch) -> FeatureCounts:
        labels = LabelCounter(self.target).summarise(batch)
        tallies = np.zeros((0, labels.layout.width)) if self.model.kind.has_events else self._tallies(batch)
        return FeatureCounts(labels, self._sums(batch), tallies)

    def _sums(self, batch: Batch) -> Floats:
        """Count several features in one call when the batch is small, as it is with many periods."""
        outcomes = Labelled.read(batch, self.target).outcomes
        bins = batch.matrix(bin_columns(self.model.features))
        starts = self._starts
        step = max(_BLOCK_VALUES // batch.size, 1)
        sums = []
        for first in range(0, len(bins), step):
            edges = starts[first : first + step + 1] - starts[first]
            sums.append(outcome_sums(bins[first : first + step] + edges[:-1, None], edges[-1], outcomes))
        return np.concatenate(sums)

    def _tallies(self, batch: Batch) -> Floats:
        rows, outcomes = used_rows(batch, self.target)
        features = zip(self.model.features, rows.matrix(bin_columns(self.model.features)), strict=True)
        return np.concatenate(
            [outcomes.tally(bins.astype(np.int64), len(feature.bins.parts)) for feature, bins in features]
        )

    def add(self, first: FeatureCounts, second: FeatureCounts) -> FeatureCounts:
        labels = LabelCounter(self.target).add(first.labels, second.labels)
        tallies = [one.labels.layout.convert(one.tallies, labels.layout) for one in (first, second)]
        return FeatureCounts(labels, first.sums + second.sums, tallies[0] + tallies[1])

    def totals(self, counts: FeatureCounts) -> OutcomeSums:
        """Return sums that cover each row once, which are those of any one feature."""
        return OutcomeSums(*counts.sums[: self._starts[1]].T)

    def compare(self, counts: FeatureCounts, level: float) -> dict[str, Drift]:
        """Return each feature's drift. `level` is the chance of a false alarm for each of them."""
        splits = self._starts[1:-1]
        parts = zip(np.split(counts.sums, splits), np.split(counts.tallies, splits), strict=True)
        drifts = {}
        for feature, (sums, tallies) in zip(self.model.features, parts, strict=True):
            outcomes = self._outcomes(feature, sums, tallies, counts.labels)
            drifts[feature.name] = compare_bins(feature, sums, outcomes, level)
        return drifts

    def _outcomes(
        self, feature: Feature, sums: Floats, tallies: Floats, labels: LabelCounts
    ) -> BinOutcomes | None:
        if not labels.rows.used:
            return None
        seen = OutcomeSums(*feature.bins.merge(sums).T)
        if self.model.kind.has_events:
            return event_outcomes(feature, seen, self.model.sign)
        # Without events, every labelled row is counted as a non-event.
        squares = seen.non_event_squares
        if self.model.kind.holds_labels:
            return _class_outcomes(self.model, feature, feature.bins.merge(tallies), squares, labels)
        return _amount_outcomes(feature, feature.bins.merge(tallies), squares, Continuous.cast(labels.totals))


@dataclass(frozen=True)
class SegmentCounter(Sum[dict[str, FeatureCounts]]):
    """Counts each segment's rows in its own bins, among rows that are packed as a segmented card's."""

    card: SegmentedCard
    # By the name of the segment.
    counters: Mapping[str, FeatureCounter]

    @property
    def columns(self) -> list[str]:
        own = [column for counter in self.counters.values() for column in counter.columns]
        return [*own, *bin_columns([self.card.divider])]

    @cached_property
    def _steps(self) -> dict[str, list[Step]]:
        card = self.card
        return {one.name: [card.rows_of(one), *card.bins_of(one)] for one in card.segments}

    def empty(self) -> dict[str, FeatureCounts]:
        return {name: counter.empty() for name, counter in self.counters.items()}

    def summarise(self, batch: Batch) -> dict[str, FeatureCounts]:
        counts = {}
        for name, counter in self.counters.items():
            rows = batch
            for step in self._steps[name]:
                rows = step(rows)
            counts[name] = counter.summarise(rows) if rows.size else counter.empty()
        return counts

    def add(
        self, first: dict[str, FeatureCounts], second: dict[str, FeatureCounts]
    ) -> dict[str, FeatureCounts]:
        return {name: counter.add(first[name], second[name]) for name, counter in self.counters.items()}

    def compare(self, counts: Mapping[str, FeatureCounts], level: float) -> dict[str, Drift]:
        """Return the drift of each feature in each segment that has rows, under its title."""
        drifts: dict[str, Drift] = {}
        for segment in self.card.segments:
            counter = self.counters.get(segment.name)
            if counter and counter.totals(counts[segment.name]).rows.any():
                own = counter.compare(counts[segment.name], level)
                drifts |= {segment.title(name): drift for name, drift in own.items()}
        return drifts


def feature_drift(rows: Scannable, model: BinnedModel) -> dict[str, Drift]:
    """Compare packed rows with training, on the kind of rows that it used. It is empty if there are none."""
    counter = FeatureCounter(model, model.target)
    counts = rows.derive(UsedRows(model.target)).result_of(counter)
    return counter.compare(counts, SIGNIFICANCE / len(model.features)) if counts.labels.rows.used else {}


def holdout_psi(holdout: Scannable, model: BinnedModel) -> dict[str, float]:
    """Return what selection may see of the holdout: each feature's PSI, which no row's class can move."""
    return {name: drift.psi for name, drift in feature_drift(holdout, model).items()}


def compare_bins(feature: Feature, sums: Floats, outcomes: BinOutcomes | None, level: float) -> Drift:
    """Compare a sample with training. `sums` has a row of `OutcomeSums` for each unmerged bin."""
    from scipy.special import chdtri

    unmerged = OutcomeSums(*sums.T).weights
    seen = OutcomeSums(*feature.bins.merge(sums).T)
    old = feature.counts / feature.counts.sum()
    new = seen.weights / seen.weights.sum()
    parts = psi_parts(old * sum(feature.rows), new * seen.rows.sum())
    psi = math.fsum(parts)
    flags = np.select([(old > 0) & (new == 0), (old == 0) & (new > 0)], ["emptied", "new"], "")

    old_rows = share_rows(feature.counts, feature.count_squares)
    new_rows = share_rows(seen.weights, seen.squares)
    p_value = shift_p(old * old_rows, new * new_rows)
    # With no real shift, PSI / (1/n + 1/m) is about chi-squared.
    freedom = max(np.count_nonzero(old + new) - 1, 1)

    reversal = None
    if outcomes:
        is_reversed = None if outcomes.reversed_p is None else outcomes.reversed_p < level
        reversal = Reversal(is_reversed, outcomes.reversed_p)
    columns = [column.tolist() for column in (seen.weights, old, new, parts, flags)]
    columns.append(outcomes.by_bin if outcomes else [{}] * len(parts))
    bins = zip(feature.bins.bins, *columns, strict=True)
    return Drift(
        psi,
        band=next((name for below, name in _BANDS if psi < below), "large"),
        p_value=p_value,
        beyond_sampling=p_value < level,
        psi_from_sampling=float(chdtri(freedom, level)) * (1 / old_rows + 1 / new_rows),
        effective_rows=new_rows,
        flagged=bool((flags != "").any()),
        missing_share=feature.bins.share("missing", unmerged),
        special_share=feature.bins.share("special", unmerged),
        unseen_share=feature.bins.share("other", unmerged),
        baseline_missing_share=feature.missing_share,
        baseline_special_share=feature.special_share,
        baseline_unseen_share=float(old[-1]) if feature.bins.cuts is None else 0.0,
        outcomes=outcomes.strength if outcomes else {},
        reversal=reversal,
        bins=tuple(BinDrift(one.label, one.kind, *figures) for one, *figures in bins),
    )


def psi_parts(old: Floats, new: Floats) -> Floats:
    """Return (new share - old share) x ln(new share / old share) for each bin, from counts in rows.

    A count of 0 on one side becomes half a row, and the totals stay as counted.
    """
    old_share = np.where(old > 0, old, HALF_ROW) / old.sum()
    new_share = np.where(new > 0, new, HALF_ROW) / new.sum()
    return np.where(old + new > 0, (new_share - old_share) * np.log(new_share / old_share), 0.0)


def share_rows(weights: Floats, squares: Floats) -> float:
    """Return the unweighted rows that would measure the bins' shares as precisely.

    That is the lesser of Kish's number and Rao and Scott's, which allows for weights that follow the bins.
    """
    total = weights.sum()
    shares = weights[weights > 0] / total
    own = squares[weights > 0] / total**2
    variances = own * (1 - shares) ** 2 + (own.sum() - own) * shares**2
    noise = max(own.sum(), (variances / shares).sum() / max(len(shares) - 1, 1))
    return float(f"{1 / noise:.9g}")


def shift_p(old: Floats, new: Floats) -> float:
    """Test that two sets of counts have the same shares, by the G test with Williams' correction by bin."""
    from scipy.special import chdtrc, rel_entr

    counts = np.array([old, new])[:, old + new > 0]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    inflation = 1 + _MOST_INFLATION / np.maximum(expected.min(axis=0), 1)
    parts = 2 * rel_entr(counts, expected).sum(axis=0) / inflation
    return float(chdtrc(max(len(parts) - 1, 1), max(parts.sum(), 0)))


def event_outcomes(feature: Feature, seen: OutcomeSums, sign: int) -> BinOutcomes:
    """Work out event rates, WOE and IV afresh, and test their trend against the training WOE."""
    woe = iv = np.full(len(seen.rows), np.nan)
    if seen.has_both_classes:
        totals = Binary.of(seen.non_events.sum(), seen.events.sum(), int(seen.labelled_rows.sum()))
        woe = weight_of_evidence(seen.non_events, seen.events, totals, feature.shrinkage)
        iv = information(seen.non_events, seen.events, woe, totals)
    by_bin = _by_bin(
        non_events=seen.non_events,
        events=seen.events,
        event_rate=ratio(seen.events, seen.labelled_weights),
        baseline_event_rate=feature.event_rates,
        woe=sign * woe + 0.0,
        baseline_woe=np.array(feature.woe),
        iv=iv,
    )
    p_value = NormalDist().cdf(_trend_z(feature, seen, sign)) if seen.has_enough_outcomes else None
    return BinOutcomes({"iv": float(iv.sum()) if seen.has_both_classes else None}, by_bin, p_value)


def _trend_z(feature: Feature, seen: OutcomeSums, sign: int) -> float:
    """Return Cochran and Armitage's statistic for the regular bins: positive if risk runs as in training."""
    used = np.flatnonzero(seen.labelled_weights[: feature.bins.regular])
    if len(used) < 2:
        return 0.0
    classes = seen.classes[:, used]
    shares = classes / classes.sum()
    sizes = shares.sum(axis=0)
    rate = shares[1].sum()
    risk = -sign * np.array(feature.woe)[used]
    centred = risk - sizes @ risk
    rows = effective_rows(classes, seen.class_squares[:, used], rate)
    variance = rate * (1 - rate) * ((sizes * centred) ** 2 / rows).sum()
    return float(shares[1] @ centred / math.sqrt(variance)) if variance > 1e-24 else 0.0


def _class_outcomes(
    model: BinnedModel, feature: Feature, tallies: Floats, squares: Floats, labels: LabelCounts
) -> BinOutcomes:
    """Take each class in turn as the event. A class that the model does not know is among the rest."""
    layout = labels.layout.joined(model.totals.layout)
    tallies = labels.layout.convert(tallies, layout)
    rows = tallies[:, 0]
    weights = tallies[:, 1:]
    # Squared weights are summed by bin and by class. Those of both together are taken to be in proportion.
    by_class = labels.layout.convert(labels.squares[None], layout)[0, 1:]
    both = weights * np.nan_to_num(ratio(by_class, weights.sum(axis=0)))
    both *= np.nan_to_num(ratio(squares, both.sum(axis=1)))[:, None]

    ivs = {}
    p_values = []
    by_bin: list[dict[str, float | None]] = [{} for _ in rows]
    for position, label in enumerate(model.totals.labels):
        column = layout.labels.index(label)
        seen = replace(
            OutcomeSums(*np.zeros((OutcomeSums.WIDTH, len(rows)))),
            rows=rows,
            labelled_rows=rows,
            non_events=np.delete(weights, column, axis=1).sum(axis=1),
            events=weights[:, column],
            non_event_squares=np.delete(both, column, axis=1).sum(axis=1),
            event_squares=both[:, column],
        )
        outcomes = event_outcomes(feature.against_rest(position), seen, model.sign)
        ivs[f"iv_{label}"] = outcomes.strength["iv"]
        if outcomes.reversed_p is not None:
            p_values.append(outcomes.reversed_p)
        for figures, own in zip(by_bin, outcomes.by_bin, strict=True):
            figures |= {f"woe_{label}": own["woe"], f"baseline_woe_{label}": own["baseline_woe"]}

    known = [iv for iv in ivs.values() if iv is not None]
    p_value = min(min(p_values) * len(p_values), 1.0) if p_values else None
    return BinOutcomes({"iv": sum(known) if known else None} | ivs, by_bin, p_value)


def _amount_outcomes(feature: Feature, tallies: Floats, squares: Floats, totals: Continuous) -> BinOutcomes:
    """Work out each bin's mean afresh, and test the covariance of the target with the training means."""
    by_bin = _by_bin(mean=totals.moments(tallies)[0], baseline_mean=feature.observed_means)
    if not totals.variance:
        return BinOutcomes({"variance_explained": None}, by_bin, None)
    rows = totals.sizes(tallies)
    sums = totals.standardised(tallies)[0]
    strength = {"variance_explained": float(np.nansum(ratio(sums**2, rows)) / totals.rows)}
    if totals.rows < MIN_LABELLED_ROWS:
        return BinOutcomes(strength, by_bin, None)

    regular = slice(feature.bins.regular)
    if np.count_nonzero(rows[regular]) < 2:
        return BinOutcomes(strength, by_bin, 0.5)
    before = np.array(feature.means)[regular] - feature.means[0]
    before -= rows[regular] @ before / rows[regular].sum()
    z = ratio(sums[regular] @ before, math.sqrt(squares[regular] @ before**2) / totals.mean_weight)
    return BinOutcomes(strength, by_bin, NormalDist().cdf(float(np.nan_to_num(z))))


def _by_bin(**columns: Floats) -> list[OutcomeFigures]:
    rows = np.array(list(columns.values())).T.tolist()
    return [dict(zip(columns, row, strict=True)) for row in rows]
