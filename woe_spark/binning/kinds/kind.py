"""What every kind of target has to say: how it is counted, searched, encoded, stored and shown.

A tally is a row of sums: the number of rows, the weight of each class, and then any other sums of the kind.
Fine counts under sampling weights go on with the same sums for the squared weights, for standard errors.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from woe_spark.binning.woe import (
    SMALL_SHARE,
    THIN_ROWS,
    ratio,
)
from woe_spark.scans.batch import Flags, Floats, Integers
from woe_spark.scans.evidence import class_rows

if TYPE_CHECKING:
    from woe_spark.binning.model import BinnedModel, Feature
    from woe_spark.binning.search import OrderedCells
    from woe_spark.binning.target import Target

# The columns of a tally of two classes. Non-events and events are sums of weights.
ROWS, NON_EVENTS, EVENTS = range(3)
# The values of `Outcomes.classes`.
NON_EVENT, EVENT, UNLABELLED = range(3)

_Kind = TypeVar("_Kind", bound="Kind")
# Each row's whole weight, and the rows that it stands for.
Weights = tuple[Floats | None, Floats | None]
Read = tuple["Outcomes", Integers, pa.Array]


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


class Shown(NamedTuple):
    """A figure as a report shows it. Without a format, it is in the target's units."""

    title: str
    key: str
    format: str | None = None
    in_terminal: bool = True


class Estimates(NamedTuple):
    """A chart of one column of the bin table, with each bin's 95% interval and a line at `reference`."""

    title: str
    key: str
    low: Floats
    high: Floats
    reference: float


class Shares(NamedTuple):
    """A chart of the parts, by name, that make up each bin."""

    title: str
    parts: Mapping[str, Floats]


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
    name: ClassVar[str]
    # What completes "The target is y, ...".
    description: ClassVar[str]
    # The jobs that have arithmetic of their own for this kind. The others refuse it.
    jobs: ClassVar[tuple[Literal["scorecard", "evaluate", "monitor"], ...]] = ()
    # Whether rows are events or non-events, which odds, scores, cut-offs and the editor all need.
    has_events: ClassVar[bool] = False
    # Whether the column holds labels. Otherwise it holds numbers.
    holds_labels: ClassVar[bool] = True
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
    # The fields that `model.json` has for the totals and for each bin, with their types.
    stored_totals: ClassVar[Mapping[str, Any]]
    stored_bin: ClassVar[Mapping[str, Any]]
    # The figures of `summary` that head a report.
    shown_summary: ClassVar[tuple[Shown, ...]] = ()

    @classmethod
    def cast(cls: type[_Kind], totals: "Kind") -> _Kind:
        """Tells the type checker the kind of the totals, in code that no other kind reaches."""
        assert isinstance(totals, cls)
        return totals

    # Counting.

    @classmethod
    @abstractmethod
    def read(cls, target: "Target", column: pa.Array, rows: Weights) -> Read:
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

    def class_evidence(self, by_class: Floats) -> Floats:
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

    def doubts(self, feature: "Feature", sign: int) -> Iterator[tuple[str, str]]:
        """Yields the code and the text of each finding about the feature's outcomes."""
        return iter(())

    @staticmethod
    def flag(feature: "Feature", index: int) -> str:
        """Says what is odd about a bin that has rows, if anything."""
        return "one row" if feature.rows[index] == 1 else ""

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

    # Stored files. By default the totals are the sums, and a bin has its weights and then its values.

    def written_totals(self, in_counts: bool) -> dict[str, Any]:
        """Returns the `stored_totals`, for a model or for its counts."""
        return dict(zip(self.sum_names, self.sums, strict=True))

    @classmethod
    def read_totals(cls, fields: Mapping[str, Any]) -> "Kind":
        """Does the reverse of `written_totals`. The rows and the squares are stored apart."""
        return cls(tuple(float(fields[name]) for name in cls().sum_names))

    @staticmethod
    def written_bins(feature: "Feature") -> list[Iterable[Any]]:
        """Returns for each field of `stored_bin` its value in every bin."""
        return [*feature.weights, *feature.values]

    def read_bins(self, columns: Floats) -> BinFigures:
        """Does the reverse of `written_bins`."""
        classes = len(self.class_weights)
        return BinFigures(columns[:classes], columns[classes:])

    # The report. A column in which no row has a figure is left out.

    def shown_features(self) -> list[Shown]:
        """Chooses among the `feature_columns`."""
        return [Shown(self.strength_title, self.strength_name, self.strength_format)]

    @abstractmethod
    def shown_bins(self, model: "BinnedModel") -> list[Shown]:
        """Chooses among the `bin_columns`, and those that `run` adds for the holdout."""

    @abstractmethod
    def chart(self, feature: "Feature", sign: int) -> Estimates | Shares:
        """Returns what is drawn beside the size of each bin."""

    def definitions(self, model: "BinnedModel") -> dict[str, str]:
        """Explains the figures that are shown, by their titles."""
        return {}


def suspected_leak(reason: str) -> tuple[str, str]:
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
    layout: Kind = field(kw_only=True)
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
        return self.weights is None and self.layout.has_events and not self.layout.sampled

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
