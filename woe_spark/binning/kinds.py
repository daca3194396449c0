"""The kinds of target, side by side: two classes, an amount, and several classes.

Whatever varies with the kind is asked of these classes. A new kind is a subclass of `Kind` that is listed in
`KINDS`, with its name in `constants.TargetKind` and its stored fields in `storage`.

A tally is a row of sums: the number of rows, then the kind's own sums. Fine counts under sampling weights go
on with the same sums for the squared weights, which standard errors need.
"""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from woe_spark.constants import TargetKind
from woe_spark.errors import DataError, listing
from woe_spark.scans.batch import Flags, Floats, Integers, levels, numbers
from woe_spark.scans.evidence import class_rows
from woe_spark.scans.feature_types import int_if_whole, natural

from .woe import (
    SMALL_SHARE,
    THIN_ROWS,
    gini_and_ks,
    information,
    ratio,
    strength,
    thin_among,
    trend_of,
    weight_of_evidence,
)

if TYPE_CHECKING:
    from .model import Feature
    from .search import OrderedCells
    from .target import Target

# The columns of a tally of two classes. Non-events and events are sums of weights.
ROWS, NON_EVENTS, EVENTS = range(3)
# The values of `Outcomes.classes`.
NON_EVENT, EVENT, UNLABELLED = range(3)

MAX_CLASSES = 20
# Below this, sums of squares cannot overflow.
MAX_AMOUNT = 1e100

_TRAILING_ZEROS = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")
_Kind = TypeVar("_Kind", bound="Kind")
# Each row's whole weight, and the rows that it stands for.
_Weights = tuple[Floats | None, Floats | None]
_Read = tuple["Outcomes", Integers, pa.Array]


def class_name(label: str) -> str:
    """Names the class of a label. 1, 1.0 and "1" are one class, but true keeps its name."""
    whole = _TRAILING_ZEROS.fullmatch(label)
    return whole[1] if whole else label


class BinFigures(NamedTuple):
    """What a fitted feature keeps of its bins' tallies. `Feature` describes the fields."""

    weights: Floats
    values: Floats
    variances: Sequence[float] = ()


class Measured(NamedTuple):
    """What the search knows of the bin between each pair of boundaries."""

    rows: Floats
    # Chi-squared per row when guarding against noise, and otherwise the IV or the variance explained.
    gains: Floats
    # What a trend is of.
    rates: Floats
    events: Floats | float = 0
    # How much more than usual chance can add to the gain.
    noise: Floats | float = 1


@dataclass(frozen=True)
class Kind(ABC):
    """A kind of target. An instance holds the totals of such a target over some rows.

    An instance without rows is a layout: it says what the columns of a tally are. One scan cannot know the
    classes, or the size of the amounts, before it starts. So each batch has a layout of its own, and tallies
    are converted to the joined layout before they are added.

    Attributes:
        sums: The tally of all the rows, without their number.
        rows: The number of rows.
        squares: The sum of squared weights in each class, which a saved model does without.
        sampled: Whether tallies in this layout go on with the sums for the squared weights.
    """

    sums: tuple[float, ...] = ()
    rows: int = 0
    squares: tuple[float, ...] | None = field(default=None, compare=False)
    sampled: bool = field(default=False, kw_only=True)

    # The value of `target.kind`.
    name: ClassVar[TargetKind]
    # Whether rows are events or non-events, which odds, scores, cut-offs and the editor all need.
    has_events: ClassVar[bool] = False
    # Whether the column holds labels. Otherwise it holds numbers.
    holds_labels: ClassVar[bool] = True
    has_card: ClassVar[bool] = True
    has_trend: ClassVar[bool] = True
    # Whether every batch has the same layout, so that tallies need not carry theirs through a shuffle.
    has_fixed_layout: ClassVar[bool] = False
    # What a trend is of, in the words of a message.
    measure: ClassVar[str] = "event rate"
    # The column that ranks the features, with its title and its format.
    strength_name: ClassVar[str] = "iv"
    strength_title: ClassVar[str] = "IV"
    strength_format: ClassVar[str] = ".3f"
    # A stronger feature than this is suspected of leakage.
    leak_strength: ClassVar[float] = math.inf
    # The keys of `[binning]` and `[overrides]` that do not apply.
    refused_rules: ClassVar[tuple[str, ...]] = ()
    # The keys of `[evaluate]` that apply, or None if they all do.
    evaluate_keys: ClassVar[tuple[str, ...] | None] = None

    @classmethod
    def cast(cls: type[_Kind], totals: "Kind") -> _Kind:
        """Tells the type checker the kind of the totals, in code that no other kind reaches."""
        assert isinstance(totals, cls)
        return totals

    # Counting.

    @classmethod
    @abstractmethod
    def read(cls, target: "Target", column: pa.Array, rows: _Weights) -> _Read:
        """Returns a batch's outcomes, a code for each row, and the label of each code."""

    @abstractmethod
    def tally(self, outcomes: "Outcomes", codes: Integers, size: int) -> Floats:
        """Returns the rows and the sums of the outcomes that have each code below `size`."""

    @property
    @abstractmethod
    def sum_names(self) -> tuple[str, ...]:
        """The names of the sums, as `counts.parquet` has them."""

    @property
    def names(self) -> tuple[str, ...]:
        """The names of all the columns of a tally."""
        squared = [f"w2_{name}" for name in self.sum_names] if self.sampled else []
        return ("rows", *self.sum_names, *squared)

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def layout(self: _Kind) -> _Kind:
        return replace(self, sums=(), rows=0, squares=None)

    def with_squares(self: _Kind, sampled: bool) -> _Kind:
        return self if sampled == self.sampled else replace(self, sampled=sampled)

    def joined(self: _Kind, other: _Kind) -> _Kind:
        """Returns the layout of the rows of both. It does not depend on their order."""
        return self.with_squares(self.sampled and other.sampled)

    def convert(self: _Kind, tallies: Floats, into: _Kind) -> Floats:
        """Converts one tally, or a table of them, to a layout that this one was joined into."""
        return tallies[..., : into.width]

    def convert_detail(self: _Kind, detail: Any, into: _Kind) -> Any:
        """Converts `Outcomes.detail` to a layout that this one was joined into."""
        return detail

    def row_terms(self, outcomes: "Outcomes") -> tuple[Floats, ...]:
        """Returns what `tally` needs of each row and is worth computing once for all features."""
        return ()

    def sameness(self) -> str | None:
        """Says why these rows leave nothing to tell apart, as the rest of a sentence about the target."""
        return None

    # The totals.

    @property
    def class_weights(self) -> tuple[float, ...]:
        """The weight of each class. Amounts count as one class."""
        return self.sums

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes that each get a column of their own."""
        return ()

    @property
    def weight(self) -> float:
        return math.fsum(self.class_weights)

    @property
    def mean_weight(self) -> float:
        return self.weight / self.rows

    @property
    def mean(self) -> float:
        """The mean outcome, or NaN if outcomes are not numbers."""
        return math.nan

    @property
    def variance(self) -> float:
        return math.nan

    @property
    def link(self) -> Literal["logistic", "identity"] | None:
        """The link of a card's regression, or None if there can be no card."""
        return None

    @abstractmethod
    def summary(self) -> dict[str, float]:
        """Returns the figures that describe the outcomes as a whole, by name."""

    @property
    def is_sampled(self) -> bool:
        """Whether some row is known to weigh more or less than one."""
        return self.squares is not None and tuple(self.squares) != self.class_weights

    @property
    def units(self) -> Floats:
        """The weight that is worth one row of evidence in each class, by Kish's effective sample size."""
        if self.squares is None:
            return np.full(len(self.class_weights), self.mean_weight)
        return ratio(np.array(self.squares), np.array(self.class_weights))

    @property
    def worths(self) -> Floats:
        """The rows of evidence behind a rescaled row of each class.

        Weighting a class up or down then makes chance differences no more and no less convincing.
        """
        return np.array([float(f"{one:.9g}") for one in self.mean_weight / self.units])

    def against_rest(self, position: int) -> "Binary":
        """Returns the totals of two classes in which the class at this position is the event."""
        rest = math.fsum(weight for other, weight in enumerate(self.class_weights) if other != position)
        return Binary.of(rest, self.class_weights[position], self.rows)

    # Tables of tallies.

    def sums_of(self, tallies: Floats) -> Floats:
        """Returns the tallies without their rows and without the sums for squared weights."""
        return tallies[:, 1 : 1 + len(self.sums)]

    def squares_of(self, tallies: Floats) -> Floats:
        """Returns the sums for squared weights. Tallies that lack them are taken to be like the table."""
        counted = tallies[:, 1 + len(self.sums) :]
        return counted if counted.shape[1] else self.sums_of(tallies) * self.units

    def rescaled(self, sums: Floats) -> Floats:
        """Scales sums of weights to a mean weight of 1. Rounding keeps a common factor from tipping a tie."""
        return np.round(sums / self.mean_weight, 6)

    def class_sums(self, tallies: Floats) -> Floats:
        """Returns each tally's weight in each class."""
        return tallies[:, 1 : 1 + len(self.class_weights)]

    def weights(self, tallies: Floats) -> Floats:
        return self.class_sums(tallies).sum(axis=1)

    def sizes(self, tallies: Floats) -> Floats:
        """Returns each tally's weight, rescaled."""
        return self.rescaled(self.class_sums(tallies)).sum(axis=1)

    def outcome_sums(self, tallies: Floats) -> Floats:
        """Returns each tally's weighted sum of outcomes, up to a constant per row. Only cards need it."""
        return self.sums_of(tallies)[:, 1]

    def spreads(self, tallies: Floats) -> Floats:
        """Returns each tally's sum of (weight x distance from their common mean) squared, for cards."""
        raise NotImplementedError

    @abstractmethod
    def profiles(self, tallies: Floats) -> Floats:
        """Returns for each tally a row of the figures by which bins are alike, NaN where it is empty."""

    def sorting_profiles(self, tallies: Floats) -> Floats:
        """Returns the profiles by which levels are lined up for the search."""
        return self.profiles(tallies)

    # The search.

    @abstractmethod
    def measure_bins(self, cells: "OrderedCells", guarded: bool) -> Measured:
        """Says what each possible bin is worth. If `guarded`, gains are evidence to weigh against noise."""

    @property
    def rate_unit(self) -> float:
        """A measured rate of 1, in the target's units."""
        return 1

    def _class_evidence(self, by_class: Floats) -> Floats:
        """Returns twice a bin's log-likelihood per row. IV would overrate chance among the safest rows."""
        by_class = by_class * self.worths[:, None, None]
        rows = np.maximum(by_class.sum(axis=0), 1e-300)
        return 2 * (by_class * np.log(np.maximum(by_class / rows, 1e-300))).sum(axis=0) / self.rows

    # Fitted features. A `sign` of -1 says that their WOE is flipped.

    @abstractmethod
    def figures(self, tallies: Floats, shrinkage: float, sign: int) -> BinFigures:
        """Turns the tallies of a feature's bins into what the feature keeps."""

    @property
    @abstractmethod
    def suffixes(self) -> tuple[str, ...]:
        """How the name of each column that `transform` adds for a feature ends."""

    def applied(self, feature: "Feature", sign: int) -> list[list[float | None]]:
        """Returns for each suffix what a row in each bin is given. None fails the job."""
        has_value = [rows or index in feature.hand_set_woe for index, rows in enumerate(feature.rows)]
        columns = []
        for woe in feature.values:
            seen = list(compress(woe, feature.rows))
            worst = min(seen) if sign > 0 else max(seen)
            when_empty = {"auto": 0.0, "zero": 0.0, "worst": worst, "error": None}[feature.empty_bin]
            columns.append([one if known else when_empty for one, known in zip(woe, has_value, strict=True)])
        return columns

    @abstractmethod
    def bin_strengths(self, feature: "Feature", sign: int) -> Floats:
        """Returns each bin's part of the feature's strength."""

    def strength(self, feature: "Feature", sign: int) -> float:
        return math.fsum(self.bin_strengths(feature, sign))

    @abstractmethod
    def bin_columns(self, feature: "Feature", sign: int) -> dict[str, Sequence[float]]:
        """Returns this kind's columns of the bin table. An undefined figure is NaN."""

    @abstractmethod
    def feature_columns(self, feature: "Feature", sign: int) -> dict[str, float | str]:
        """Returns this kind's columns of the feature table, beginning with `strength_name`."""

    @abstractmethod
    def doubts(self, feature: "Feature", sign: int) -> Iterator[tuple[str, str]]:
        """Yields the code and the text of each finding about the feature's outcomes."""

    @staticmethod
    @abstractmethod
    def flag(feature: "Feature", index: int) -> str:
        """Says what is odd about a bin that has rows, if anything."""

    @staticmethod
    def observed_means(feature: "Feature") -> Floats:
        """Returns each bin's `measure`, NaN where it is empty or the kind has none."""
        return np.full(len(feature.rows), np.nan)

    @staticmethod
    def trend(feature: "Feature") -> str | None:
        """Names the shape of the `measure` along the feature's regular bins, which are ordered."""
        return None

    @staticmethod
    def sampled_evidence(feature: "Feature") -> Floats:
        """Returns the independent rows that each bin is worth under sampling weights."""
        return class_rows(feature.counts, feature.count_squares)

    @staticmethod
    def thin(feature: "Feature") -> Flags:
        """Marks the bins that have rows, but too few to be trusted."""
        rows = feature.evidence
        return (rows > 0) & (rows < min(THIN_ROWS, SMALL_SHARE * rows.sum()))


@dataclass(frozen=True)
class Binary(Kind):
    """Two classes. The sums are the weights of the non-events and of the events; a bin's value is its WOE."""

    name = "binary"
    has_events = True
    has_fixed_layout = True
    leak_strength = 1.5

    @classmethod
    def of(
        cls, non_events: float, events: float, rows: int, squares: tuple[float, ...] | None = None
    ) -> "Binary":
        return cls((non_events, events), rows, squares)

    @classmethod
    def read(cls, target: "Target", column: pa.Array, rows: _Weights) -> _Read:
        codes, labels = levels(column)
        classes = np.array([target.classify(label) for label in labels.to_pylist()])[codes]
        return Outcomes(classes, *rows), codes, labels

    def tally(self, outcomes: "Outcomes", codes: Integers, size: int) -> Floats:
        slots = codes * 3
        slots += outcomes.classes
        rows = sums = np.bincount(slots, outcomes.repeats, 3 * size).reshape(size, 3)
        if outcomes.weights is not None:
            sums = np.bincount(slots, outcomes.weights, 3 * size).reshape(size, 3)
        return np.column_stack([rows.sum(axis=1), sums[:, NON_EVENT], sums[:, EVENT]]).astype(np.float64)

    @property
    def sum_names(self) -> tuple[str, ...]:
        return ("non_events", "events")

    @property
    def non_events(self) -> float:
        return self.sums[NON_EVENT]

    @property
    def events(self) -> float:
        return self.sums[EVENT]

    @property
    def mean(self) -> float:
        return self.events / self.weight

    @property
    def variance(self) -> float:
        return self.mean * (1 - self.mean)

    @property
    def link(self) -> Literal["logistic"]:
        return "logistic"

    def summary(self) -> dict[str, float]:
        return {"event_rate": self.mean}

    def spreads(self, tallies: Floats) -> Floats:
        mean = self.outcome_sums(tallies).sum() / self.weights(tallies).sum()
        return self.squares_of(tallies) @ [mean**2, (1 - mean) ** 2]

    def profiles(self, tallies: Floats) -> Floats:
        return ratio(self.outcome_sums(tallies), self.weights(tallies))[:, None]

    def sorting_profiles(self, tallies: Floats) -> Floats:
        by_class = self.rescaled(self.sums_of(tallies))
        return ratio(by_class[:, EVENT], by_class.sum(axis=1))[:, None]

    def measure_bins(self, cells: "OrderedCells", guarded: bool) -> Measured:
        non_events, events = by_class = cells.class_spans
        gains = self._class_evidence(by_class) if guarded else self.rescaled_information(non_events, events)
        rows = non_events + events
        return Measured(rows, gains, ratio(events, rows), cells.event_rows, cells.weight_noise)

    def rescaled_information(self, non_events: Floats, events: Floats) -> Floats:
        """Returns each bin's part of the IV, from counts that are rescaled to a mean weight of 1."""
        totals = Binary(tuple(self.rescaled(np.array(self.sums)).tolist()), self.rows)
        return information(non_events, events, weight_of_evidence(non_events, events, totals), totals)

    def figures(self, tallies: Floats, shrinkage: float, sign: int) -> BinFigures:
        non_events, events = by_class = self.sums_of(tallies).T
        woe = weight_of_evidence(non_events, events, self, shrinkage)
        return BinFigures(by_class, sign * woe[None] + 0.0)

    @property
    def suffixes(self) -> tuple[str, ...]:
        return ("woe",)

    def bin_strengths(self, feature: "Feature", sign: int) -> Floats:
        parts = information(*feature.classes, sign * np.array(feature.woe), self)
        if feature.stored:
            parts[0] = feature.stored.iv
        return parts

    def bin_columns(self, feature: "Feature", sign: int) -> dict[str, Sequence[float]]:
        non_events, events = feature.classes
        return {
            "non_events": list(map(int_if_whole, feature.non_events)),
            "events": list(map(int_if_whole, feature.events)),
            "event_rate": feature.event_rates.tolist(),
            "odds": ratio(non_events, events).tolist(),
            "non_event_share": (non_events / self.non_events).tolist(),
            "event_share": (events / self.events).tolist(),
            "woe": feature.woe,
            "iv": self.bin_strengths(feature, sign).tolist(),
            "woe_se": feature.woe_errors.tolist(),
        }

    def feature_columns(self, feature: "Feature", sign: int) -> dict[str, float | str]:
        iv = self.strength(feature, sign)
        gini = ks = math.nan
        if not feature.stored:
            riskiest_first = np.argsort(-np.nan_to_num(feature.event_rates))
            gini, ks = gini_and_ks(*(counts[riskiest_first] for counts in feature.classes))
            gini = max(gini, 0.0)
        return {"iv": iv, "strength": strength(iv), "gini": gini, "ks": ks}

    def doubts(self, feature: "Feature", sign: int) -> Iterator[tuple[str, str]]:
        # In a thin bin, chance explains a missing class.
        filled = np.flatnonzero(~feature.thin & (feature.counts > 0)).tolist()
        one_class = [feature.bins.bins[index].label[:40] for index in filled if self.flag(feature, index)]
        if one_class:
            yield "one_class_bin", f"Only one class in {listing(one_class, 3)}, so its WOE is adjusted."
        iv = self.strength(feature, sign)
        if iv > self.leak_strength:
            yield _suspected_leak(f"IV {iv:.2f} is unusually high")

    @staticmethod
    def flag(feature: "Feature", index: int) -> str:
        return "" if feature.non_events[index] and feature.events[index] else "one class"

    @staticmethod
    def observed_means(feature: "Feature") -> Floats:
        return feature.event_rates

    @staticmethod
    def trend(feature: "Feature") -> str | None:
        return trend_of(feature.event_rates[: feature.bins.regular])

    @staticmethod
    def thin(feature: "Feature") -> Flags:
        return thin_among(np.array(feature.rows), *feature.classes, feature.squares)


@dataclass(frozen=True)
class Continuous(Kind):
    """An amount. A bin's value is its mean, and the gain is the share of the variance that it explains.

    The sums are the weight, and the weighted sums of (amount - centre) and of its square.
    """

    lowest: float = field(default=math.inf, kw_only=True)
    highest: float = field(default=-math.inf, kw_only=True)

    name = "continuous"
    holds_labels = False
    measure = "mean"
    strength_name = "variance_explained"
    strength_title = "Variance explained"
    strength_format = ".2%"
    leak_strength = 0.9
    refused_rules = ("min_bin_events", "woe", "points", "flip_sign")
    evaluate_keys = ("prediction", "by", "bands", "confidence")

    @classmethod
    def read(cls, target: "Target", column: pa.Array, rows: _Weights) -> _Read:
        amounts = numbers(column)
        huge = amounts[np.abs(amounts) > MAX_AMOUNT]
        if len(huge):
            raise DataError(
                f"{target.column!r} holds {huge[0]:g}, beyond the limit of {MAX_AMOUNT:g} on a continuous "
                "target. Correct those rows or filter them out."
            )
        is_null = np.isnan(amounts)
        outcomes = Outcomes(is_null * UNLABELLED, *rows, detail=amounts)
        used = amounts[outcomes.used]
        lowest = float(used.min(initial=np.inf)) + 0.0
        highest = float(used.max(initial=-np.inf)) + 0.0
        outcomes = replace(outcomes, layout=cls(lowest=lowest, highest=highest))
        return outcomes, is_null.astype(np.int64), pa.array(["", None])

    def row_terms(self, outcomes: "Outcomes") -> tuple[Floats, ...]:
        centred = outcomes.values - self.centre
        weighted = centred if outcomes.weights is None else centred * outcomes.weights
        return weighted, weighted * centred

    def tally(self, outcomes: "Outcomes", codes: Integers, size: int) -> Floats:
        rows = np.bincount(codes, outcomes.repeats, size)
        weights = rows if outcomes.weights is None else np.bincount(codes, outcomes.weights, size)
        sums = [np.bincount(codes, terms, size) for terms in outcomes.terms]
        return np.column_stack([rows, weights, *sums]).astype(np.float64)

    @property
    def sum_names(self) -> tuple[str, ...]:
        return ("weight", "sum", "squares")

    @property
    def centre(self) -> float:
        """The point of the range nearest zero.

        It takes out a large offset, no long tail can drag it away, and whole numbers still sum exactly.
        """
        return min(max(0.0, self.lowest), self.highest) if self.lowest <= self.highest else 0.0

    def joined(self, other: "Continuous") -> "Continuous":
        return Continuous(
            lowest=min(self.lowest, other.lowest),
            highest=max(self.highest, other.highest),
            sampled=self.sampled and other.sampled,
        )

    def convert(self, tallies: Floats, into: "Continuous") -> Floats:
        tallies = tallies[..., : into.width]
        shift = self.centre - into.centre
        if not shift:
            return tallies
        moved = tallies.copy()
        moved[..., 2::3] += shift * tallies[..., 1::3]
        moved[..., 3::3] += shift * (tallies[..., 2::3] + moved[..., 2::3])
        return moved

    def sameness(self) -> str | None:
        if self.variance:
            return None
        return f"is {self.mean:g} throughout, so there is nothing to explain. Check it."

    @property
    def class_weights(self) -> tuple[float, ...]:
        return self.sums[:1]

    @property
    def mean(self) -> float:
        return self.centre + self.sums[1] / self.weight

    @property
    def variance(self) -> float:
        return max(self.sums[2] / self.weight - (self.sums[1] / self.weight) ** 2, 0.0)

    @property
    def link(self) -> Literal["logistic", "identity"]:
        return "logistic" if 0 <= self.lowest <= self.highest <= 1 else "identity"

    @property
    def worth(self) -> float:
        return float(self.worths[0])

    def summary(self) -> dict[str, float]:
        return {"mean": self.mean, "std": math.sqrt(self.variance)}

    def moments(self, tallies: Floats) -> tuple[Floats, Floats]:
        """Returns each tally's mean and variance, NaN where it is empty."""
        weight, total, squares = self.sums_of(tallies).T
        offset = ratio(total, weight)
        mean = np.clip(self.centre + offset, self.lowest, self.highest)
        return mean, np.maximum(ratio(squares, weight) - offset**2, 0)

    def standardised(self, tallies: Floats) -> tuple[Floats, Floats]:
        """Returns each tally's rescaled sum of z and of its square, where z has mean 0 and variance 1."""
        weight, total, squares = self.sums_of(tallies).T / self.mean_weight
        offset = self.sums[1] / self.weight
        moved = total - offset * weight
        return moved / math.sqrt(self.variance), (squares - offset * (total + moved)) / self.variance

    def squared_spreads(self, squares: Floats, means: Floats | float) -> Floats:
        """Returns the sum of (weight x distance from the mean) squared, from the columns of `squares_of`."""
        weight, total, second = squares
        offset = means - self.centre
        return np.maximum(second - offset * (2 * total - offset * weight), 0)

    def mean_errors(self, tallies: Floats) -> Floats:
        """Returns the linearised standard error of each tally's mean, NaN for fewer than two rows."""
        spreads = self.squared_spreads(self.squares_of(tallies).T, self.moments(tallies)[0])
        return ratio(np.sqrt(spreads * _bessel(tallies[:, ROWS])), self.weights(tallies))

    def spreads(self, tallies: Floats) -> Floats:
        mean = self.centre + self.outcome_sums(tallies).sum() / self.weights(tallies).sum()
        return self.squared_spreads(self.squares_of(tallies).T, mean)

    def profiles(self, tallies: Floats) -> Floats:
        return ratio(self.standardised(tallies)[0] * self.mean_weight, self.weights(tallies))[:, None]

    def measure_bins(self, cells: "OrderedCells", guarded: bool) -> Measured:
        rows = cells.spans(cells.rows)
        sums, squares = map(cells.signed_spans, self.standardised(cells.tallies))
        means = np.nan_to_num(ratio(sums, rows))
        gains = sums * means / self.rows
        # A few extreme amounts move a mean by chance, and they show in that bin's own variance.
        variances = np.nan_to_num(ratio(squares, rows)) - means**2
        if guarded and self.is_sampled:
            linearised = self._linearised(cells, means)
            # It is 1 unless the weights follow the amounts, as when zeros are undersampled.
            usual = round(linearised[0, -1] / variances[0, -1], 9) if variances[0, -1] > 1e-9 else 1
            gains = gains * self.worth / usual
            variances = linearised / usual
        return Measured(rows, gains, means, noise=np.maximum(variances, cells.weight_noise))

    def _linearised(self, cells: "OrderedCells", means: Floats) -> Floats:
        """Returns the variance of each bin's standardised mean, times its rows of evidence."""
        squares = cells.column_spans(self.squares_of(cells.tallies))
        spreads = self.squared_spreads(squares, self.mean + means * self.rate_unit) / self.variance
        weights, _ = cells.evidence_spans
        return np.nan_to_num(ratio(spreads, weights[0] * self.units[0] ** 2))

    @property
    def rate_unit(self) -> float:
        return math.sqrt(self.variance)

    def figures(self, tallies: Floats, shrinkage: float, sign: int) -> BinFigures:
        """Gives an empty bin the mean of all rows and a variance of 0. Shrinkage waits for `applied`."""
        means, variances = self.moments(tallies)
        means = np.nan_to_num(means, nan=self.mean)
        return BinFigures(self.weights(tallies)[None], means[None], np.nan_to_num(variances).tolist())

    @property
    def suffixes(self) -> tuple[str, ...]:
        return ("mean",)

    def applied(self, feature: "Feature", sign: int) -> list[list[float | None]]:
        means = np.array(feature.means)
        if feature.shrinkage:
            sizes = feature.counts / self.mean_weight
            means = self.mean + (means - self.mean) * sizes / (sizes + feature.shrinkage)
        fails = feature.empty_bin == "error"
        by_bin = zip(means.tolist(), feature.rows, strict=True)
        return [[None if fails and not rows else mean for mean, rows in by_bin]]

    def bin_strengths(self, feature: "Feature", sign: int) -> Floats:
        return feature.counts / self.weight * (np.array(feature.means) - self.mean) ** 2 / self.variance

    def strength(self, feature: "Feature", sign: int) -> float:
        return min(super().strength(feature, sign), 1.0)

    def bin_columns(self, feature: "Feature", sign: int) -> dict[str, Sequence[float]]:
        from scipy.special import stdtrit

        means = feature.observed_means
        bessel = _bessel(np.array(feature.rows, np.float64))
        std = np.sqrt(np.array(feature.variances) * bessel)
        if feature.squares is None:
            errors = ratio(std, np.sqrt(feature.counts / self.mean_weight))
        else:
            spreads = self.squared_spreads(np.array(feature.squares), means)
            errors = ratio(np.sqrt(spreads * bessel), feature.counts)
        margin = stdtrit(feature.evidence - 1, 0.975) * errors
        columns = {
            "mean": means,
            "mean_lower": means - margin,
            "mean_upper": means + margin,
            "std": std,
            "difference": means - self.mean,
            "variance_explained": self.bin_strengths(feature, sign),
            "encoded": np.array(self.applied(feature, sign)[0], np.float64),
        }
        return {name: column.tolist() for name, column in columns.items()}

    def feature_columns(self, feature: "Feature", sign: int) -> dict[str, float | str]:
        distances = np.abs(np.array(feature.means) - self.mean)
        return {
            "variance_explained": self.strength(feature, sign),
            "mean_abs_difference": float(feature.counts @ distances / self.weight),
        }

    def doubts(self, feature: "Feature", sign: int) -> Iterator[tuple[str, str]]:
        share = self.strength(feature, sign)
        if share > self.leak_strength:
            yield _suspected_leak(f"it explains {share:.0%} of the variance")

    @staticmethod
    def flag(feature: "Feature", index: int) -> str:
        return "one row" if feature.rows[index] == 1 else ""

    @staticmethod
    def observed_means(feature: "Feature") -> Floats:
        return np.where(feature.rows, feature.means, np.nan)

    @staticmethod
    def trend(feature: "Feature") -> str | None:
        means = feature.observed_means[: feature.bins.regular]
        # `trend_of` takes tiny steps for ties, which must not depend on the target's units.
        return trend_of((means - feature.means[0]) / (np.ptp(feature.means) or 1))


@dataclass(frozen=True)
class Multiclass(Kind):
    """Several classes. The sums are their weights, and a bin has each one's WOE against the rest."""

    classes: tuple[str, ...] = field(default=(), kw_only=True)

    name = "multiclass"
    has_card = False
    has_trend = False
    strength_title = "IV summed over the classes"
    refused_rules = ("min_bin_events", "woe", "points", "min_rate_gap")
    evaluate_keys = ("prediction", "by", "beta", "order", "confidence")

    def __post_init__(self) -> None:
        if len(self.classes) > MAX_CLASSES:
            raise DataError(
                f"The target has more than {MAX_CLASSES} classes, the limit of a multiclass fit. Group the "
                'rare ones or, if it is a number, set target.kind = "continuous".'
            )

    @classmethod
    def with_classes(cls, names: Iterable[str]) -> "Multiclass":
        """Returns the layout that has each of these classes once, in natural order."""
        return cls(classes=tuple(sorted(set(names), key=lambda name: (natural(name), name))))

    @classmethod
    def read(cls, target: "Target", column: pa.Array, rows: _Weights) -> _Read:
        codes, labels = levels(column)
        is_null = labels.is_null().to_numpy(zero_copy_only=False)[codes]
        outcomes = Outcomes(is_null * UNLABELLED, *rows)
        occurring = np.flatnonzero(np.bincount(codes[outcomes.used]))
        names = [class_name(label) for label in labels.take(occurring).to_pylist()]
        layout = cls.with_classes(names)
        positions = np.zeros(len(labels), np.int64)
        positions[occurring] = [layout.classes.index(name) for name in names]
        return replace(outcomes, layout=layout, detail=positions[codes]), codes, labels

    def tally(self, outcomes: "Outcomes", codes: Integers, size: int) -> Floats:
        width = len(self.classes)
        slots = codes * width
        slots += outcomes.values
        sums = np.bincount(slots, outcomes.weights, width * size).reshape(size, width)
        rows = sums.sum(axis=1) if outcomes.weights is None else np.bincount(codes, outcomes.repeats, size)
        return np.column_stack([rows, sums]).astype(np.float64)

    @property
    def sum_names(self) -> tuple[str, ...]:
        return tuple(f"class_{name}" for name in self.classes)

    def joined(self, other: "Multiclass") -> "Multiclass":
        if other == self:
            return self
        return self.with_classes([*self.classes, *other.classes]).with_squares(self.sampled and other.sampled)

    def convert(self, tallies: Floats, into: "Multiclass") -> Floats:
        wider = np.zeros((*tallies.shape[:-1], into.width))
        kept = self.with_squares(into.sampled).names
        wider[..., [into.names.index(name) for name in kept]] = tallies[..., : len(kept)]
        return wider

    def convert_detail(self, detail: Any, into: "Multiclass") -> Any:
        if not self.classes:
            return detail
        return np.array([into.classes.index(name) for name in self.classes])[detail]

    def sameness(self) -> str | None:
        if len(self.classes) < 2:
            return f"has only the class {self.classes[0]!r}. Check the input."
        spellings = Counter(name.strip().casefold() for name in self.classes)
        twins = [name for name in self.classes if spellings[name.strip().casefold()] > 1]
        return f"has {listing(twins)}, which differ only in case or spaces. Unify them." if twins else None

    @property
    def labels(self) -> tuple[str, ...]:
        return self.classes

    def summary(self) -> dict[str, float]:
        return self._by_class("share", [weight / self.weight for weight in self.sums])

    def profiles(self, tallies: Floats) -> Floats:
        return ratio(self.sums_of(tallies), self.weights(tallies)[:, None])

    def measure_bins(self, cells: "OrderedCells", guarded: bool) -> Measured:
        by_class = cells.class_spans
        rows = by_class.sum(axis=0)
        if guarded:
            gains = self._class_evidence(by_class)
        else:
            ivs = [
                self.against_rest(position).rescaled_information(rows - own, own)
                for position, own in enumerate(by_class)
            ]
            gains = np.sum(ivs, axis=0)
        return Measured(rows, gains, np.zeros(rows.shape), noise=cells.weight_noise)

    def figures(self, tallies: Floats, shrinkage: float, sign: int) -> BinFigures:
        by_class = self.sums_of(tallies).T
        woe = []
        for position, own in enumerate(by_class):
            rest = np.delete(by_class, position, 0).sum(axis=0)
            woe.append(weight_of_evidence(rest, own, self.against_rest(position), shrinkage))
        return BinFigures(by_class, sign * np.array(woe) + 0.0)

    @property
    def suffixes(self) -> tuple[str, ...]:
        return tuple(f"woe_{name}" for name in self.classes)

    def _ivs(self, feature: "Feature", sign: int) -> list[Floats]:
        """Returns the parts of the IV against the rest, by class and then by bin."""
        positions = range(len(self.classes))
        return [self.against_rest(at).bin_strengths(feature.against_rest(at), sign) for at in positions]

    def bin_strengths(self, feature: "Feature", sign: int) -> Floats:
        return np.sum(self._ivs(feature, sign), axis=0)

    def strength(self, feature: "Feature", sign: int) -> float:
        return math.fsum(map(math.fsum, self._ivs(feature, sign)))

    def bin_columns(self, feature: "Feature", sign: int) -> dict[str, Sequence[float]]:
        return {
            **self._by_class("count", [list(map(int_if_whole, weights)) for weights in feature.weights]),
            **self._by_class("woe", feature.values),
            "iv": self.bin_strengths(feature, sign).tolist(),
        }

    def feature_columns(self, feature: "Feature", sign: int) -> dict[str, float | str]:
        ivs = list(map(math.fsum, self._ivs(feature, sign)))
        return {"iv": math.fsum(ivs), **self._by_class("iv", ivs)}

    def _by_class(self, prefix: str, figures: Sequence[Any]) -> dict[str, Any]:
        return {f"{prefix}_{name}": figure for name, figure in zip(self.classes, figures, strict=True)}

    def doubts(self, feature: "Feature", sign: int) -> Iterator[tuple[str, str]]:
        regular = np.array(feature.weights)[:, : feature.bins.regular]
        filled = regular[:, regular.any(axis=0)]
        absent = list(compress(self.classes, (filled == 0).any(axis=1)))
        if absent:
            text = f"Some bins have no row of {listing(absent, 5)}, so that WOE is adjusted."
            yield "class_absent_from_bin", text

    @staticmethod
    def flag(feature: "Feature", index: int) -> str:
        return "" if all(weights[index] for weights in feature.weights) else "lacks a class"

    @staticmethod
    def sampled_evidence(feature: "Feature") -> Floats:
        return feature.class_evidence.sum(axis=0)


KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Binary, Continuous, Multiclass)}
TWO_CLASSES = Binary()


def _bessel(rows: Floats) -> Floats:
    """Returns n / (n - 1), which is NaN for fewer than two rows."""
    return ratio(rows, np.maximum(rows - 1, 0))


def _suspected_leak(reason: str) -> tuple[str, str]:
    return "suspected_leak", f"Suspected leakage: {reason}. Check that it is known before the outcome."


@dataclass(frozen=True)
class Outcomes:
    """The outcome and the weight of each row in a batch.

    Attributes:
        classes: EVENT, NON_EVENT or UNLABELLED. A kind without events marks only the unlabelled rows.
        weights: Each row's whole weight, with its repeats. None is 1 throughout.
        repeats: The rows that each stands for, with trials or frequency weights. They come with `weights`.
        layout: The layout that the rows are tallied in.
        detail: What the kind needs of each row beyond `classes`: its amount, or the position of its class.
    """

    classes: Integers
    weights: Floats | None = None
    repeats: Floats | None = None
    layout: Kind = TWO_CLASSES
    detail: Floats | Integers | None = None

    @property
    def values(self) -> NDArray[Any]:
        """Each row's outcome as a number."""
        return self.classes if self.detail is None else self.detail

    @property
    def rows(self) -> int:
        return len(self.classes) if self.repeats is None else int(self.repeats.sum())

    @property
    def only_counts(self) -> bool:
        """Whether a tally follows from the number of rows and of events alone."""
        return self.weights is None and self.layout == TWO_CLASSES

    @cached_property
    def used(self) -> Flags:
        """Marks the rows that a model learns from: those with a label and some weight."""
        labelled = self.classes != UNLABELLED
        return labelled if self.weights is None else labelled & (self.weights > 0)

    @cached_property
    def all_used(self) -> bool:
        return bool(self.used.all())

    @cached_property
    def event_rows(self) -> Integers:
        return np.flatnonzero(self.classes == EVENT)

    @cached_property
    def terms(self) -> tuple[Floats, ...]:
        return self.layout.row_terms(self)

    @cached_property
    def squared_weights(self) -> Floats | None:
        return None if self.weights is None else squared_weights(self.weights, self.repeats)

    @cached_property
    def squared(self) -> "Outcomes":
        """The same rows with each weight squared."""
        return replace(self, weights=self.squared_weights, layout=self.layout.with_squares(False))

    def only(self, rows: Flags | Integers | slice) -> "Outcomes":
        arrays = {name: getattr(self, name) for name in ("classes", "weights", "repeats", "detail")}
        return replace(self, **{name: array[rows] for name, array in arrays.items() if array is not None})

    def in_layout(self, layout: Kind) -> "Outcomes":
        """Returns the same rows, to be tallied in a layout that their own was joined into."""
        if layout == self.layout:
            return self
        return replace(self, layout=layout, detail=self.layout.convert_detail(self.detail, layout))

    def tally(self, codes: Integers, size: int) -> Floats:
        """Returns a tally for each code below `size`. Only a kind with events may have unlabelled rows."""
        sums = self.layout.tally(self, codes, size)
        if not self.layout.sampled:
            return sums
        return np.hstack([sums, self.squared.tally(codes, size)[:, 1:]])


def squared_weights(weights: Floats, repeats: Floats | None) -> Floats:
    """Returns for each row the sum of the squared weights of the rows that it stands for."""
    return weights * (weights if repeats is None else weights / np.maximum(repeats, 1))
