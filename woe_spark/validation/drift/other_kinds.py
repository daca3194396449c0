"""Stability for a continuous or a multiclass target: the same PSI, with other outcomes in each bin."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from statistics import NormalDist
from typing import Any, NamedTuple, cast

import numpy as np

from woe_spark.binning.bins import BinNumbers, bin_columns
from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.counts import LabelCounts
from woe_spark.binning.kinds import Continuous, Multiclass
from woe_spark.binning.model import ClassFeature, ClassModel, Feature, MeanFeature, MeanModel
from woe_spark.binning.target import ZERO_WEIGHT, RowCounts, Target, used_rows
from woe_spark.binning.woe import ratio
from woe_spark.metrics.former import figures_of
from woe_spark.results import INLINE
from woe_spark.scans.aggregation import Aggregation, Step
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch
from woe_spark.scans.evidence import class_rows
from woe_spark.scorecard.card import AdditiveTable
from woe_spark.scorecard.error_sums import ErrorCounter, ErrorSums, rank_covariance, totals_of
from woe_spark.scorecard.passes import PREDICTION, CardScores

from .compare import Drift, compare_shares, outcomes_of
from .counter import MIN_CLASS_ROWS, SUMS, BinCounter, Observed
from .monitoring import Stability
from .sampling import SIGNIFICANCE, critical_z

MIN_LABELLED_ROWS = 2 * MIN_CLASS_ROWS
# On a large table the slightest gap is significant, so it must also be this many standard deviations.
MATERIAL_ERROR = 0.05
# Figures by name. Those of a multiclass target have one for each class, so they cannot be fields.
Named = Mapping[str, float | None]


@dataclass(frozen=True)
class OtherEvidence:
    figures: Named = field(metadata=INLINE)
    # Whether outcomes run against training. None where they are too few to say.
    reversed: bool | None = None
    reversed_p: float | None = None


@dataclass(frozen=True)
class Errors:
    """Of a table's predictions, on the rows that have a target."""

    gini: float | None
    gini_se: float | None
    rmse: float
    mae: float
    r2: float | None
    mean_prediction: float
    mean_error: float
    miscalibrated: bool


@dataclass(frozen=True)
class OtherStability(Stability):
    kind: str
    # The target's mean, or each class's share, now and in training.
    outcomes: Named = field(metadata=INLINE)

    @property
    def new_classes(self) -> list[str]:
        shares = (name for name in self.outcomes if name.startswith("share_"))
        return [name.removeprefix("share_") for name in shares if f"baseline_{name}" not in self.outcomes]


class OtherCounts(NamedTuple):
    labels: LabelCounts
    # For each unmerged bin of each feature: a row of SUMS, and a tally in the layout of `labels`.
    bins: Floats
    tallies: Floats
    errors: ErrorSums
    predictions: LabelCounts


@dataclass(frozen=True)
class OtherStabilityCounter(Aggregation[OtherCounts, OtherCounts]):
    """As `StabilityCounter`, on rows that went through `steps`."""

    model: MeanModel | ClassModel
    table: AdditiveTable | None
    target: Target

    @cached_property
    def _bands(self) -> list[MeanFeature]:
        return [replace(self.table.bands, name=PREDICTION)] if self.table and self.table.bands else []

    @property
    def steps(self) -> list[Step]:
        """For rows that are packed as bin numbers."""
        return [CardScores(self.table), BinNumbers.of(self._bands)] if self.table else []

    @cached_property
    def _parts(self) -> tuple[LabelCounter, BinCounter, ErrorCounter, LabelCounter]:
        target, amounts = self.target, replace(self.target, kind="continuous")
        bins = BinCounter([*self.model.features, *self._bands], target)
        return (
            LabelCounter(target),
            bins,
            ErrorCounter(amounts, PREDICTION),
            LabelCounter(replace(amounts, column=PREDICTION)),
        )

    @property
    def columns(self) -> list[str]:
        return [*self._parts[1].columns, *([PREDICTION] if self.table else ())]

    def empty(self) -> OtherCounts:
        labels, bins, errors, predictions = self._parts
        tallies = np.zeros((len(bins.empty()), labels.empty().layout.width))
        return OtherCounts(labels.empty(), bins.empty(), tallies, errors.empty(), predictions.empty())

    def summarise(self, batch: Batch) -> OtherCounts:
        (labels, bins, errors, predictions), (rows, outcomes) = self._parts, used_rows(batch, self.target)
        numbers = zip(bins.features, rows.matrix(bin_columns(bins.features)), strict=True)
        tallies = np.concatenate(
            [outcomes.tally(own.astype(np.int64), len(one.bins.parts)) for one, own in numbers]
        )
        scored = (
            (errors.summarise(batch), predictions.summarise(batch))
            if self.table
            else (errors.empty(), predictions.empty())
        )
        return OtherCounts(labels.summarise(batch), bins.summarise(batch), tallies, *scored)

    def add(self, first: OtherCounts, second: OtherCounts) -> OtherCounts:
        labels, _, errors, predictions = self._parts
        both = labels.add(first.labels, second.labels)
        return OtherCounts(
            both,
            first.bins + second.bins,
            np.add(*(one.labels.layout.convert(one.tallies, both.layout) for one in (first, second))),
            errors.add(first.errors, second.errors),
            predictions.add(first.predictions, second.predictions),
        )

    def finish(self, state: OtherCounts) -> OtherCounts:
        return state

    def total(self, parts: Sequence[OtherCounts]) -> OtherCounts:
        return reduce(self.add, parts, self.empty())

    def compare(
        self, counts: OtherCounts, level: float = SIGNIFICANCE, _development: object = None
    ) -> OtherStability | None:
        """None when no row has any weight."""
        counter, labels = self._parts[1], counts.labels
        sums, tallies = counter.finish(counts.bins), counter.finish(counts.tallies)
        if not (used := int(sums[self.model.names[0]][:, 0].sum())):
            return None
        each = SIGNIFICANCE / len(counter.features)
        drifts = {
            one.name: self._drift(one, sums[one.name], tallies[one.name], labels, each)
            for one in counter.features
        }
        score = drifts.pop(PREDICTION, None)
        return OtherStability(
            RowCounts.of(used, {ZERO_WEIGHT: labels.rows.read - used}),
            labels.rows.used,
            other_label_rows=0,
            event_rate=None,
            enough_outcomes=labels.rows.used >= MIN_LABELLED_ROWS,
            significance=level,
            subject_significance=level / len(counter.features),
            features=drifts,
            score=score and _with_errors(score, self._bands[0], counts, level),
            backtests=None,
            kind=self.target.kind,
            outcomes=self._overall(labels),
        )

    def _overall(self, labels: LabelCounts) -> Named:
        model, now = self.model, labels.totals
        if isinstance(model, MeanModel):
            mean = {"mean": now.mean} if isinstance(now, Continuous) and now.rows else {}
            return mean | {
                "baseline_mean": model.totals.mean,
                "baseline_std": math.sqrt(model.totals.variance),
            }
        assert isinstance(labels.layout, Multiclass)
        shares = dict(zip(labels.layout.labels, ratio(labels.tally[1:], now.weight).tolist(), strict=True))
        shares = dict.fromkeys(model.labels if shares else (), 0.0) | shares
        before = zip(model.labels, model.totals.by_class, strict=True)
        baselines = {f"baseline_share_{label}": weight / model.totals.weight for label, weight in before}
        return {f"share_{label}": share for label, share in shares.items()} | baselines

    def _drift(
        self, feature: Feature, sums: Floats, tallies: Floats, labels: LabelCounts, level: float
    ) -> Drift:
        drift = compare_shares(feature, sums, level)
        if not labels.rows.used:
            return drift
        evidence: Any
        tallies = feature.bins.merge(tallies)
        # Every labelled row of these kinds is counted as a non-event.
        squares = Observed(*feature.bins.merge(sums).T).non_event_squares
        if isinstance(feature, MeanFeature):
            evidence, by_bin = _means(feature, tallies, squares, cast(Continuous, labels.totals), level)
        else:
            assert isinstance(feature, ClassFeature) and isinstance(self.model, ClassModel)
            evidence, by_bin = _classes(self.model, feature, tallies, squares, labels, level)
        bins = tuple(
            replace(one, outcomes=cast(Any, own)) for one, own in zip(drift.bins, by_bin, strict=True)
        )
        return replace(drift, evidence=evidence, bins=bins)


def _means(
    feature: MeanFeature, tallies: Floats, squares: Floats, totals: Continuous, level: float
) -> tuple[OtherEvidence, list[Named]]:
    means = zip(totals.moments(tallies)[0].tolist(), feature.observed_means.tolist(), strict=True)
    by_bin: list[Named] = [{"mean": now, "baseline_mean": before} for now, before in means]
    if not totals.variance:
        return OtherEvidence({"variance_explained": None}), by_bin
    rows, sums = totals.sizes(tallies), totals.standardised(tallies)[0]
    explained = float(np.nansum(ratio(sums**2, rows)) / totals.rows)
    # The covariance of the target with the training means of the regular bins, in standard errors.
    regular = slice(feature.bins.regular)
    before = np.array(feature.means)[regular] - feature.means[0]
    before -= rows[regular] @ before / max(rows[regular].sum(), 1e-300)
    z = ratio(sums[regular] @ before, math.sqrt(squares[regular] @ before**2) / totals.mean_weight)
    if totals.rows < MIN_LABELLED_ROWS:
        return OtherEvidence({"variance_explained": explained}), by_bin
    p_value = NormalDist().cdf(float(np.nan_to_num(z))) if np.count_nonzero(rows[regular]) > 1 else 0.5
    return OtherEvidence({"variance_explained": explained}, p_value < level, p_value), by_bin


def _classes(
    model: ClassModel,
    feature: ClassFeature,
    tallies: Floats,
    squares: Floats,
    labels: LabelCounts,
    level: float,
) -> tuple[OtherEvidence, list[Named]]:
    """A class that the model does not know is among the rest."""
    layout = labels.layout.joined(model.totals.layout)
    tallies, ivs, p_values = labels.layout.convert(tallies, layout), {}, []
    # Squared weights are summed by bin and by class. Those of both together are taken to be in proportion.
    class_squares = labels.layout.convert(labels.squares[None], layout)[0]
    class_weights = tallies.sum(axis=0)
    both = tallies * np.nan_to_num(ratio(class_squares, class_weights))
    both *= np.nan_to_num(ratio(squares, both[:, 1:].sum(axis=1)))[:, None]
    blank = Observed(*np.zeros((len(SUMS), len(tallies))))
    by_bin: list[dict[str, float | None]] = [{} for _ in tallies]
    for position, label in enumerate(model.labels):
        column = layout.names.index(f"class_{label}")
        seen = blank._replace(
            rows=tallies[:, 0],
            labelled_rows=tallies[:, 0],
            non_events=np.delete(tallies, [0, column], axis=1).sum(axis=1),
            events=tallies[:, column],
            non_event_squares=np.delete(both, [0, column], axis=1).sum(axis=1),
            event_squares=both[:, column],
        )
        evidence, outcomes = outcomes_of(feature.against_rest(position), seen, model.sign, level)
        ivs[f"iv_{label}"] = evidence.iv
        p_values += [] if evidence.reversed_p is None else [evidence.reversed_p]
        for figures, one in zip(by_bin, outcomes, strict=True):
            figures |= {f"woe_{label}": one.woe, f"baseline_woe_{label}": one.baseline_woe}
    known = [iv for iv in ivs.values() if iv is not None]
    all_ivs = {"iv": sum(known) if known else None} | ivs
    if not p_values:
        return OtherEvidence(all_ivs), list(by_bin)
    p_value = min(min(p_values) * len(p_values), 1.0)
    return OtherEvidence(all_ivs, p_value < level, p_value), list(by_bin)


def _with_errors(drift: Drift, bands: MeanFeature, counts: OtherCounts, level: float) -> Drift:
    from woe_spark.settings import EvaluateSettings

    predicted = totals_of(counts.predictions)
    drift = replace(drift, mean=predicted.mean if predicted.rows else math.nan)
    if not counts.errors.actual.rows.used:
        return drift
    found = figures_of(counts.errors, EvaluateSettings())
    errors: Any = Errors(
        **{name: found[name] for name in ("gini", "rmse", "mae", "r2", "mean_prediction", "mean_error")},
        gini_se=None if found["gini"] is None else gini_error(counts.errors),
        miscalibrated=_is_miscalibrated(bands, totals_of(counts.errors.error), level),
    )
    return replace(drift, performance=errors)


def gini_error(sums: ErrorSums) -> float:
    """The standard error of the Gini of a prediction that does not rank. A better one has less."""
    actual = totals_of(sums.actual)
    best = rank_covariance(sums.actual_by_actual) / actual.weight
    return math.sqrt(actual.variance / (12 * actual.rows * actual.worth)) / best


def _is_miscalibrated(bands: MeanFeature, errors: Continuous, level: float) -> bool:
    """Whether the mean error is material, and more than the new rows and the training rows explain."""
    shares = bands.counts / bands.counts.sum()
    residual = shares @ bands.variances
    total = residual + shares @ (bands.means - shares @ bands.means) ** 2
    trained_rows = class_rows(bands.counts.sum(), bands.count_squares.sum())
    # A few rows of a skewed amount tend to miss its tail, and so to understate their own variance.
    variance = max(errors.variance, residual) / (errors.rows * errors.worth) + residual / trained_rows
    margin = max(critical_z(level / 2) * math.sqrt(variance), MATERIAL_ERROR * math.sqrt(total))
    return errors.rows >= MIN_LABELLED_ROWS and abs(errors.mean) > margin
