"""The stability and performance of one feature, or of the score, on new rows."""

import math
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np

from woe_spark.binning.model import Feature, Totals
from woe_spark.binning.woe import HALF_ROW, gini_and_ks, information, ratio, weight_of_evidence
from woe_spark.results import INLINE, OPTIONAL, Figure
from woe_spark.scans.aggregation import sum_by_code
from woe_spark.scans.arrays import Floats
from woe_spark.scans.evidence import effective_rows

from .counter import Observed, ScoreCounts
from .sampling import MATERIAL_GAP, SIGNIFICANCE, excess_p, gap_variance, share_rows, shift_p

_BANDS = ((0.1, "stable"), (0.25, "moderate"))


@dataclass(frozen=True)
class BinOutcomes:
    non_events: float
    events: float
    event_rate: float
    baseline_event_rate: float
    woe: float
    baseline_woe: float
    iv: float


@dataclass(frozen=True)
class Expected:
    expected_event_rate: float


@dataclass(frozen=True)
class BinDrift:
    bin: str
    kind: str
    count: float
    baseline_share: float
    share: float
    psi: float
    flag: str
    outcomes: BinOutcomes | None = field(default=None, metadata=INLINE)
    expected: Expected | None = field(default=None, metadata=INLINE)


@dataclass(frozen=True)
class Evidence:
    iv: float | None
    # Whether risk runs against training. None where the outcomes are too few to say.
    reversed: bool | None
    reversed_p: float | None


@dataclass(frozen=True)
class Performance:
    gini: float | None
    gini_se: float | None
    ks: float | None
    event_rate: float
    expected_event_rate: float
    # Two-sided, with the error of the card's own PDs.
    calibration_p: float
    miscalibrated: bool


@dataclass(frozen=True)
class Drift:
    """An undefined figure is NaN. What needs outcomes is None without them."""

    psi: float
    band: str
    p_value: float
    # At this subject's part of the chance of a false alarm. `Stability` allows for the periods too.
    beyond_sampling: bool
    psi_from_sampling: float
    effective_rows: float
    flagged: bool
    missing_share: float
    special_share: float
    unseen_share: float
    baseline_missing_share: float
    baseline_special_share: float
    baseline_unseen_share: float
    evidence: Evidence | None = field(metadata=INLINE)
    bins: tuple[BinDrift, ...]
    # Only the score has these.
    mean: float | None = field(default=None, metadata=OPTIONAL)
    performance: Performance | None = field(default=None, metadata=INLINE)

    @property
    def gini(self) -> float | None:
        return self.performance.gini if self.performance else None

    @property
    def has_shifted(self) -> bool:
        return self.band != "stable" and self.beyond_sampling

    @property
    def is_reversed(self) -> bool:
        return bool(self.evidence and self.evidence.reversed)


def psi_parts(old: Floats, new: Floats) -> Floats:
    """(new share - old share) x ln(new share / old share), from counts in rows.

    A count of 0 on one side becomes half a row, and the totals stay as counted.
    """
    old_share = np.where(old > 0, old, HALF_ROW) / old.sum()
    new_share = np.where(new > 0, new, HALF_ROW) / new.sum()
    return np.where(old + new > 0, (new_share - old_share) * np.log(new_share / old_share), 0.0)


def compare_shares(feature: Feature, per_part: Floats, level: float) -> Drift:
    """What needs no outcomes. `per_part` has a row of SUMS for each of the feature's unmerged bins."""
    from scipy.special import chdtri

    seen = Observed(*feature.bins.merge(per_part).T)
    by_part = Observed(*per_part.T).weights
    old = feature.counts / feature.counts.sum()
    new = seen.weights / seen.weights.sum()
    parts = psi_parts(old * sum(feature.rows), new * seen.rows.sum())
    psi = math.fsum(parts)
    old_rows = share_rows(feature.counts, feature.count_squares)
    new_rows = share_rows(seen.weights, seen.squares)
    p_value = shift_p(old * old_rows, new * new_rows)
    # With no real shift, PSI / (1/n + 1/m) is about chi-squared.
    freedom = max(np.count_nonzero(old + new) - 1, 1)
    from_sampling = float(chdtri(freedom, level)) * (1 / old_rows + 1 / new_rows)
    flags = np.select([(old > 0) & (new == 0), (old == 0) & (new > 0)], ["emptied", "new"], "")
    columns = (column.tolist() for column in (seen.weights, old, new, parts, flags))
    return Drift(
        psi,
        band=next((name for below, name in _BANDS if psi < below), "large"),
        p_value=p_value,
        beyond_sampling=p_value < level,
        psi_from_sampling=from_sampling,
        effective_rows=new_rows,
        flagged=bool((flags != "").any()),
        missing_share=feature.bins.share("missing", by_part),
        special_share=feature.bins.share("special", by_part),
        unseen_share=feature.bins.share("other", by_part),
        baseline_missing_share=feature.missing_share,
        baseline_special_share=feature.special_share,
        baseline_unseen_share=float(old[-1]) if feature.bins.cuts is None else 0.0,
        evidence=None,
        bins=tuple(
            BinDrift(one.label, one.kind, *row) for one, *row in zip(feature.bins.bins, *columns, strict=True)
        ),
    )


def compare_feature(feature: Feature, per_part: Floats, sign: int, level: float) -> Drift:
    """As `compare_shares`, and with each bin's outcomes where there are labels."""
    drift = compare_shares(feature, per_part, level)
    seen = Observed(*feature.bins.merge(per_part).T)
    if not seen.labelled_rows.any():
        return drift
    evidence, outcomes = outcomes_of(feature, seen, sign, level)
    bins = tuple(replace(one, outcomes=own) for one, own in zip(drift.bins, outcomes, strict=True))
    return replace(drift, evidence=evidence, bins=bins)


def outcomes_of(
    feature: Feature, seen: Observed, sign: int, level: float
) -> tuple[Evidence, list[BinOutcomes]]:
    woe = iv = np.full(len(seen.rows), np.nan)
    evidence = Evidence(None, None, None)
    if seen.has_both_classes:
        totals = Totals(seen.non_events.sum(), seen.events.sum(), int(seen.labelled_rows.sum()))
        woe = weight_of_evidence(seen.non_events, seen.events, totals, feature.shrinkage)
        iv = information(seen.non_events, seen.events, woe, totals)
        evidence = Evidence(float(iv.sum()), None, None)
    if seen.has_enough_outcomes:
        p_value = NormalDist().cdf(_trend_z(feature, seen, sign))
        evidence = replace(evidence, reversed=p_value < level, reversed_p=p_value)
    rates = ratio(seen.events, seen.non_events + seen.events)
    columns = [seen.non_events, seen.events, rates, feature.event_rates, sign * woe + 0.0, feature.woe, iv]
    return evidence, [BinOutcomes(*row) for row in np.array(columns).T.tolist()]


def _trend_z(feature: Feature, seen: Observed, sign: int) -> float:
    """Cochran and Armitage's statistic for the regular bins: positive when risk runs as in training."""
    used = np.flatnonzero(seen.classes.sum(axis=0)[: feature.bins.regular])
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


def compare_scores(
    bands: Feature,
    scores: Floats,
    sums: Floats,
    level: float = SIGNIFICANCE,
    drift_level: float = SIGNIFICANCE,
) -> Drift:
    """The score's drift, and with labels its performance. `scores` ascend, each with a row of SUMS."""
    per_band = sum_by_code(bands.bins.assign_numbers(scores), sums, len(bands.bins))
    scored = ~np.isnan(scores)
    seen = Observed(*sums[scored].T)
    by_band = Observed(*per_band.T)
    mean = float(ratio(seen.weights @ scores[scored], seen.weights.sum()))
    drift = replace(compare_feature(bands, per_band, 1, drift_level), mean=mean)
    if not seen.labelled_rows.any():
        return drift
    expected = ratio(by_band.expected, by_band.non_events + by_band.events).tolist()
    _, auc_error = ScoreCounts(scores, sums).auc()
    return replace(
        drift,
        performance=_performance(bands, seen, auc_error, level),
        bins=tuple(
            replace(band, expected=Expected(rate)) for band, rate in zip(drift.bins, expected, strict=True)
        ),
    )


def _performance(bands: Feature, seen: Observed, auc_error: Figure, level: float) -> Performance:
    gini, ks = gini_and_ks(seen.non_events, seen.events) if seen.has_both_classes else (None, None)
    gini_error = 2 * auc_error if isinstance(auc_error, float) else None
    observed = float(seen.events.sum() / seen.classes.sum())
    expected = float(seen.expected.sum() / seen.classes.sum())
    p_value = _calibration_p(bands, seen, observed, expected)
    is_material = abs(observed - expected) > MATERIAL_GAP * min(expected, 1 - expected)
    return Performance(gini, gini_error, ks, observed, expected, p_value, is_material and p_value < level)


def _calibration_p(bands: Feature, seen: Observed, observed: float, expected: float) -> float:
    """The binomial test, on as many rows as have the error of the new rows and of the PDs together."""
    spread = expected * (1 - expected)
    of_rows = gap_variance(seen.classes, seen.class_squares, ratio(seen.expected, seen.classes.sum(axis=0)))
    trained = sum(bands.events) / bands.counts.sum()
    # The card's error is one of log-odds, so it shrinks and grows with the rate that is predicted.
    of_card = gap_variance(np.array(bands.classes), bands.class_squares, bands.event_rates)
    of_card *= (spread / (trained * (1 - trained))) ** 2
    if of_rows + of_card <= 0:
        return float(observed == expected)
    rows = spread / (of_rows + of_card)
    return min(2 * excess_p(rows, observed, expected), 2 * excess_p(rows, 1 - observed, 1 - expected), 1.0)
