"""Searches a sample of the training rows for ratios and differences that a card would otherwise miss.

The sample gets a model like a card's, with one value for each bin of each feature. Every candidate is
screened against that model's residuals, and the best few are then fitted. One is taken only if it gains
more than noise would, enough to matter, and more than a table over its two features or finer bins of either.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from woe_spark.binning.target import Target, used_rows
from woe_spark.scans.aggregation import Aggregation, sum_by_code
from woe_spark.scans.batch import Batch, Floats, Integers, levels, numbers
from woe_spark.scans.samples import Hashes, hash_texts, hash_words, seeds
from woe_spark.values.expressions import Input

from .joint.pairs import PairTable, Side

# The sample has this many values, but no fewer or more rows than these.
_VALUES = 3_000_000
_ROWS = (5_000, 80_000)
# The most features in the model, the most that are combined, and the most fitted from either ranking.
_MODELLED = 40
_COMBINED = 40
_FITTED = 6
_BINS = 10
_FINE_BINS = 32
_GRID = 8
_LEVELS = 20
# The next four were chosen by the simulations of `benchmarks/ratios.py`.
# What a degree of freedom is charged, in units of chi-squared.
_PER_BIN = 2.0
# The most that noise may pass with, over all the candidates.
_FALSE_ALARMS = 0.002
# The least gain as a share of what the model explains. Gini rises by about half as large a share.
_LEAST_SHARE = 0.01
# How many times more is asked of one that the residuals alone do not show.
_FOR_SMOOTH_EFFECTS = 4
# Two features are in like units if their spreads are within this factor, and their ranges overlap.
_LIKE_SPREAD = 4.0


class SampledRows(NamedTuple):
    """Distinct rows, in the order of their hashes.

    Attributes:
        hashes: The hash of each row.
        outcomes: 1 for an event and 0 for a non-event, or the amount.
        weights: Each row's whole weight.
        repeats: How many rows each stands for.
        values: A row for each column: its numbers with NaN for missing, or the hashes of its levels.
    """

    hashes: Hashes
    outcomes: Floats
    weights: Floats
    repeats: Floats
    values: Floats

    def take(self, rows: Integers) -> "SampledRows":
        return SampledRows._make(part[..., rows] for part in self)


@dataclass(frozen=True)
class RowSampler(Aggregation[SampledRows, SampledRows]):
    """Keeps the rows with the lowest hashes, so that the sample depends on no engine and no order of rows.

    Each class has half of the room, since a rare class holds most of the evidence. That moves only the
    intercept. Identical rows count once, as they are often one customer's and would overstate the evidence.
    """

    target: Target
    inputs: Sequence[Input]

    @property
    def columns(self) -> list[str]:
        raw = [one.reading.derivation.raw_inputs if one.reading.derivation else [one] for one in self.inputs]
        return list(dict.fromkeys([*self.target.columns, *(one.name for own in raw for one in own)]))

    def empty(self) -> SampledRows:
        none = np.empty(0)
        return SampledRows(np.empty(0, np.uint64), none, none, none, np.empty((len(self.inputs), 0)))

    def summarise(self, batch: Batch) -> SampledRows:
        batch, used = used_rows(batch, self.target)
        ones = np.ones(batch.size)
        outcomes = used.values.astype(float)
        weights = ones if used.weights is None else used.weights
        repeats = ones if used.repeats is None else used.repeats
        values = np.array([_as_numbers(one, batch) for one in self.inputs])
        hashes = seeds(batch.size)
        for column in (outcomes, weights, *values):
            hashes = hash_words(np.nan_to_num(column + 0.0, nan=math.pi).view(np.uint64), hashes)
        return self._lowest(SampledRows(hashes, outcomes, weights, repeats, values))

    def add(self, first: SampledRows, second: SampledRows) -> SampledRows:
        return self._lowest(SampledRows(*(np.hstack(parts) for parts in zip(first, second, strict=True))))

    def _lowest(self, rows: SampledRows) -> SampledRows:
        room = int(np.clip(_VALUES // len(self.inputs), *_ROWS))
        order = np.unique(rows.hashes, return_index=True)[1]
        if not self.target.has_events:
            return rows.take(order[:room])
        is_event = rows.outcomes[order] > 0
        rank_in_class = np.where(is_event, is_event.cumsum(), (~is_event).cumsum())
        return rows.take(order[rank_in_class <= room // 2])


def _as_numbers(column: Input, batch: Batch) -> Floats:
    values = column.values(batch)
    if column.feature_type == "number":
        return numbers(values)
    codes, texts = levels(values)
    return (hash_texts(texts.fill_null("")) >> np.uint64(12)).astype(float)[codes]


class Ratio(NamedTuple):
    """One feature over another, or less another."""

    first: str
    operator: Literal["/", "-"]
    second: str

    def values(self, columns: Mapping[str, Floats]) -> Floats:
        first = columns[self.first]
        second = columns[self.second]
        with np.errstate(all="ignore"):
            return first / np.where(second == 0, np.nan, second) if self.operator == "/" else first - second


def find_ratios(
    rows: SampledRows,
    has_events: bool,
    combined: Mapping[str, Floats],
    others: Sequence[Floats],
    categories: Sequence[Floats],
    most: int,
) -> list[Ratio]:
    """Returns at most so many ratios and differences, each the best given those before it.

    Args:
        rows: The sample, for its outcomes and weights.
        has_events: Whether the outcomes are classes, and not amounts.
        combined: By name, the values of the numeric features that may be combined.
        others: Those of any other numeric features, which the model uses too.
        categories: The hashes of the other features' levels.
        most: The most to find.
    """
    from scipy.special import chdtri

    if len(np.unique(rows.outcomes)) < 2:
        return []
    sample = _Sample.of(rows, has_events)
    flat = sample.fit([], np.zeros(len(rows.outcomes)))
    binned = {name: _ranges(values, _BINS) for name, values in combined.items()}
    alone = {name: flat.promise(bins) for name, bins in binned.items()}
    strongest = nlargest(_COMBINED, alone, key=alone.__getitem__)
    pairs = combinations([_Spread.of(name, combined[name]) for name in strongest], 2)
    ratios = [ratio for pair in pairs for ratio in _combinations(*pair)]
    candidates = {ratio: _ranges(ratio.values(combined), _BINS) for ratio in ratios}
    terms = [*binned.values(), *(_ranges(values, _BINS) for values in others), *map(_commonest, categories)]
    terms = sorted((term for term in terms if flat.promise(term) > 0), key=flat.promise)[-_MODELLED:]
    bar = chdtri(_BINS, _FALSE_ALARMS / max(len(candidates), 1)) - _PER_BIN * (_BINS - 1)

    # The model hides most of what a ratio of two of its features explains. The flat one shows how much it is.
    beyond = {
        one: flat.promise(bins) - alone[one.first] - alone[one.second] for one, bins in candidates.items()
    }

    found: list[Ratio] = []
    while candidates and len(found) < most:
        model = sample.fit(terms, flat.predictor)
        least = _LEAST_SHARE * (flat.deviance - model.deviance) / model.dispersion
        promises = {ratio: model.promise(bins) for ratio, bins in candidates.items()}
        gains = {}
        for figures in (promises, beyond):
            for ratio in nlargest(_FITTED, candidates, key=figures.__getitem__):
                # Any two smooth effects leave a little within their bins, which is no reason to combine them.
                needed = least if promises[ratio] >= least else _FOR_SMOOTH_EFFECTS * least
                gains[ratio] = _gain(model, ratio, combined, max(bar, needed))
        if not any(gains.values()):
            break
        best = max(gains, key=gains.__getitem__)
        found.append(best)
        # With fine bins it leaves nothing for a near copy of itself to explain.
        terms.append(_ranges(best.values(combined), _FINE_BINS))
        pair = {best.first, best.second}
        candidates = {one: bins for one, bins in candidates.items() if {one.first, one.second} != pair}
    return found


def _gain(model: "_Fit", ratio: Ratio, columns: Mapping[str, Floats], needed: float) -> float:
    """Returns the ratio's gain beside its two features, or 0 if it is too little or a rival's is more."""
    first = columns[ratio.first]
    second = columns[ratio.second]
    alone = [_ranges(first, _BINS), _ranges(second, _BINS)]

    def loss(*terms: Integers) -> float:
        fit = model.sample.fit(terms, model.predictor)
        return fit.deviance / model.dispersion + _PER_BIN * fit.freedom

    with_ratio = loss(*alone, _ranges(ratio.values(columns), _BINS))
    gain = loss(*alone) - with_ratio
    if gain < needed:
        return 0
    rivals = [
        [_ranges(first, _FINE_BINS), alone[1]],
        [alone[0], _ranges(second, _FINE_BINS)],
        [*alone, _crossed(_ranges(first, _GRID), _ranges(second, _GRID))],
        [*alone, _pair(model, first, second)],
    ]
    return gain if all(with_ratio < loss(*terms) for terms in rivals) else 0


def _crossed(first: Integers, second: Integers) -> Integers:
    return first.astype(np.int64) * (int(second.max()) + 1) + second


def _pair(model: "_Fit", *columns: Floats) -> Integers:
    """Returns each row's entry in the table that `scorecard.pairs` would make of two features."""
    sides = []
    slices = []
    for position, values in enumerate(columns):
        bins = _ranges(values, _FINE_BINS).astype(np.int64)
        ordered = int(bins.max())
        # A pair takes the bins that are in order first.
        slices.append(np.where(bins == 0, ordered, bins - 1))
        sides.append(Side("", position, np.arange(ordered + 1), ordered, len(np.unique(bins))))
    shape = [len(side.bins) for side in sides]
    cells = np.ravel_multi_index(slices, shape)
    residual, curvature = (
        sum_by_code(cells, part / model.dispersion, math.prod(shape)).reshape(shape)
        for part in (model.residuals, model.curvatures)
    )
    groups = PairTable.of(sides[0], sides[1], residual, curvature, curvature).grouped().groups
    return _crossed(groups[0][slices[0]], groups[1][slices[1]])


class _Spread(NamedTuple):
    """What a feature's values say of how it can be combined."""

    name: str
    # The 1st, 10th, 50th, 90th and 99th percentiles.
    percentiles: Floats
    zero_share: float
    positive_share: float

    @classmethod
    def of(cls, name: str, values: Floats) -> "_Spread":
        known = _some_known(values)
        percentiles = np.percentile(known, [1, 10, 50, 90, 99])
        return cls(name, percentiles, float(np.mean(known == 0)), float(np.mean(known > 0)))

    def is_like(self, other: "_Spread") -> bool:
        lows, *_, highs = zip(self.percentiles, other.percentiles, strict=True)
        narrow, wide = sorted(one.percentiles[3] - one.percentiles[1] for one in (self, other))
        return max(lows) <= min(highs) and wide <= _LIKE_SPREAD * narrow


def _combinations(*pair: _Spread) -> Iterator[Ratio]:
    """Either way round has the same bins, so the divisor is the one more often positive, or the larger."""
    first, second = sorted(pair, key=lambda one: (round(one.positive_share, 2), one.percentiles[2], one.name))
    if second.zero_share < 0.5:
        yield Ratio(first.name, "/", second.name)
    if first.is_like(second):
        yield Ratio(second.name, "-", first.name)


def _some_known(values: Floats) -> Floats:
    """Enough values for percentiles. The rows are in the order of their hashes, so the first are random."""
    known = values[np.isfinite(values)][:5_000]
    return known if len(known) else np.zeros(1)


def _ranges(values: Floats, count: int) -> Integers:
    """Bins values into about `count` of equal size. Missing is bin 0, and a common value has its own."""
    known = np.sort(_some_known(values))
    cuts, times = np.unique(known[len(known) * np.arange(1, count) // count], return_counts=True)
    # One byte a row, since every candidate's bins are kept.
    bins: Integers = (~np.isnan(values)).astype(np.uint8)
    for cut in (*cuts, *np.nextafter(cuts[times > 1], -np.inf)):
        bins += values > cut
    return bins


def _commonest(hashes: Floats) -> Integers:
    """Returns a bin for each common level, and one for all the others."""
    _, codes, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.minimum(ranks, _LEVELS)[codes]


@dataclass(frozen=True, eq=False)
class _Sample:
    """Outcomes, with weights that add up to the number of independent rows that they are worth."""

    outcomes: Floats
    weights: Floats
    has_events: bool

    @classmethod
    def of(cls, rows: SampledRows, has_events: bool) -> "_Sample":
        outcomes = rows.outcomes
        if not has_events:
            # A few extreme amounts would otherwise decide every comparison.
            limited = outcomes.clip(*np.percentile(outcomes, [0.5, 99.5]))
            outcomes = limited if limited.std() else outcomes
            outcomes = (outcomes - outcomes.mean()) / outcomes.std()
        weights = rows.weights.copy()
        for own in (outcomes > 0, outcomes <= 0) if has_events else (np.ones(len(weights), bool),):
            weights[own] *= weights[own].sum() / (weights[own] ** 2 / rows.repeats[own]).sum()
        return cls(outcomes, weights, has_events)

    def fit(self, terms: Sequence[Integers], offset: Floats) -> "_Fit":
        """Fits a value for each bin of each term on top of `offset`, by Newton's method with a ridge."""
        from scipy import sparse

        terms = [np.zeros(len(offset), np.uint8), *terms]
        starts = np.cumsum([0, *(int(term.max()) + 1 for term in terms)])
        columns = (np.column_stack(terms) + starts[:-1]).ravel()
        rows = np.arange(0, len(columns) + 1, len(terms))
        design = sparse.csr_array((np.ones(len(columns)), columns, rows), (len(offset), starts[-1]))
        values = np.zeros(starts[-1])
        fit = _Fit(self, offset, 0)
        for step in range(8):
            if step < 2:
                information = (design.T @ (design * fit.curvatures[:, None])).toarray()
                inverse = np.linalg.inv(information + np.eye(len(values)))
            values += inverse @ (design.T @ fit.residuals - values)
            before = fit.deviance
            fit = _Fit(self, offset + design @ values, float(np.sum(inverse * information)))
            if abs(before - fit.deviance) < 0.1:
                break
        return fit


@dataclass(frozen=True, eq=False)
class _Fit:
    """A model's log-odds, or its mean, for each row, and the degrees of freedom that it spent."""

    sample: _Sample
    predictor: Floats
    freedom: float

    @cached_property
    def _means(self) -> Floats:
        return 1 / (1 + np.exp(-self.predictor.clip(-30, 30))) if self.sample.has_events else self.predictor

    @cached_property
    def residuals(self) -> Floats:
        return self.sample.weights * (self.sample.outcomes - self._means)

    @cached_property
    def curvatures(self) -> Floats:
        return self.sample.weights * (self._means * (1 - self._means) if self.sample.has_events else 1)

    @cached_property
    def deviance(self) -> float:
        sample = self.sample
        if not sample.has_events:
            return float(self.residuals @ (sample.outcomes - self._means))
        return float(-2 * sample.weights @ np.log(np.abs(1 - sample.outcomes - self._means)))

    @cached_property
    def dispersion(self) -> float:
        """What turns a fall in deviance into chi-squared."""
        if self.sample.has_events:
            return 1
        return max(self.deviance / max(self.sample.weights.sum() - self.freedom, 1), 1e-9)

    def promise(self, bins: Integers) -> float:
        """The score test's chi-squared for a value in each bin, less what noise would give."""
        residuals = np.bincount(bins, self.residuals)
        curvatures = np.bincount(bins, self.curvatures)
        gain = np.sum(residuals**2 / (curvatures + 1)) / self.dispersion
        return round(float(gain - np.count_nonzero(curvatures)), 6)
