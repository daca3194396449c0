"""A fitted model: a frozen value with everything needed to encode new rows and to explain itself."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from woe_spark.errors import SettingsError, listing, suggestion
from woe_spark.scans.arrays import Flags, Floats
from woe_spark.scans.evidence import class_rows
from woe_spark.values.feature_types import TIME_TYPES
from woe_spark.values.value_text import plain, time_text

from .bins import Bins, Kind
from .target import RowCounts, Target
from .woe import Totals, Weighted, gini_and_ks, information, ratio, strength, trend_of, woe_error

HAND_SET, JOINT = "hand-set", "joint"
# A small bin is thin below this many rows, or this many of the rarer class, both found and expected.
_SMALL_SHARE, THIN_ROWS, _THIN_CLASS_ROWS = 0.05, 30, 5


@dataclass(frozen=True)
class StoredLevels:
    """A distributed table of levels and their WOE, which the model knows only by its digest."""

    digest: str
    iv: float
    min_level_count: float = 0


@dataclass(frozen=True)
class Judgement:
    """What was set by hand for a feature, by bin label, and why."""

    woe: tuple[tuple[str, float], ...] = ()
    points: tuple[tuple[str, float], ...] = ()
    note: str = ""


@dataclass(frozen=True)
class BinnedFeature:
    """What a feature has for any kind of target."""

    name: str
    method: str
    bins: Bins
    rows: tuple[int, ...]
    _: KW_ONLY
    # Kept apart from the bins' counts, as missing and special values may be merged into other bins.
    missing_share: float
    special_share: float
    # Whether the regular bins have an order along which a trend means something.
    ordered: bool
    shrinkage: float = 0
    empty_bin: Literal["auto", "zero", "worst", "error"] = "auto"
    # Whether it is a calendar date that the settings named. Cards leave the others off.
    is_wanted_date: bool = False
    warnings: tuple[str, ...] = ()
    stored: StoredLevels | None = None
    # `woe` already holds the hand-set values. The points wait for a card.
    judgement: Judgement = Judgement()
    # With sampling weights: the sums of a tally with each weight squared, by sum and then by bin.
    squares: tuple[tuple[float, ...], ...] | None = None

    @property
    def counts(self) -> Floats:
        """Each bin's weight."""
        raise NotImplementedError

    @property
    def mean_weight(self) -> float:
        return float(self.counts.sum() / sum(self.rows))

    @property
    def count_squares(self) -> Floats:
        """Each bin's sum of squared weights. Where those were not kept, all rows count as equally heavy."""
        return self.counts * self.mean_weight if self.squares is None else np.sum(self.squares, axis=0)

    @property
    def evidence(self) -> Floats:
        """The independent rows that each bin is worth."""
        return np.array(self.rows) if self.squares is None else class_rows(self.counts, self.count_squares)

    @property
    def trend(self) -> str | None:
        return None

    @property
    def is_uncut(self) -> bool:
        """Whether the search left all its ordinary values in one bin."""
        return self.method == "optimal" and self.bins.regular == 1

    @cached_property
    def thin(self) -> Flags:
        """The bins that have rows, but too few to be trusted."""
        rows = self.evidence
        return (rows > 0) & (rows < min(THIN_ROWS, _SMALL_SHARE * rows.sum()))

    @cached_property
    def hand_set_woe(self) -> dict[int, float]:
        return by_bin(self.name, self.bins, "woe", self.judgement.woe)

    @cached_property
    def hand_set_points(self) -> dict[int, float]:
        return by_bin(self.name, self.bins, "points", self.judgement.points)

    @property
    def shared_fields(self) -> dict[str, Any]:
        """For making a feature of another class on the same bins."""
        return {one.name: getattr(self, one.name) for one in fields(BinnedFeature)}

    def places(self) -> list["BinPlace"]:
        return [
            (self.name, one.label, one.kind, _edge(one.lower, self), _edge(one.upper, self), plain(count))
            for one, count in zip(self.bins.bins, self.counts.tolist(), strict=True)
        ]


# The fields of a PlacedRow.
BinPlace = tuple[str, str, Kind, float | str, float | str, float]


@dataclass(frozen=True)
class Feature(BinnedFeature):
    non_events: tuple[float, ...]
    events: tuple[float, ...]
    woe: tuple[float, ...]

    @cached_property
    def classes(self) -> tuple[Floats, Floats]:
        return np.array(self.non_events), np.array(self.events)

    @property
    def counts(self) -> Floats:
        return np.add(*self.classes)

    @property
    def class_squares(self) -> Floats:
        """As `count_squares`, by class and then by bin."""
        return np.array(self.classes) * self.mean_weight if self.squares is None else np.array(self.squares)

    @property
    def class_evidence(self) -> Floats:
        """The independent non-events, and events, that each bin is worth."""
        return class_rows(self.classes, self.class_squares)

    @property
    def woe_errors(self) -> Floats:
        return woe_error(np.array(self.classes), self.class_squares)

    @property
    def event_rates(self) -> Floats:
        return ratio(self.classes[1], self.counts)

    @property
    def trend(self) -> str | None:
        return trend_of(self.event_rates[: self.bins.regular]) if self.ordered else None

    @cached_property
    def thin(self) -> Flags:
        """The bins that have rows, but too few for their WOE to be trusted."""
        return thin_among(np.array(self.rows), *self.classes, self.squares)

    def flag(self, index: int) -> str:
        if not self.rows[index]:
            return "empty"
        return "" if self.non_events[index] and self.events[index] else "one class"


def thin_among(rows: Floats, non_events: Floats, events: Floats, squares: ArrayLike | None = None) -> Flags:
    """With the `squares` of sampling weights, by class and then by bin, only rows of evidence count."""
    if squares is not None:
        non_events, events = class_rows([non_events, events], squares)
        rows = non_events + events
    counts, rarer = non_events + events, min(non_events, events, key=np.sum)
    rate = np.maximum(np.nan_to_num(ratio(rarer, counts)), rarer.sum() / counts.sum())
    few = (rows < THIN_ROWS) | (rows * rate < _THIN_CLASS_ROWS)
    return few & (rows > 0) & (rows < _SMALL_SHARE * rows.sum())


def by_bin(name: str, bins: Bins, setting: str, values: Iterable[tuple[str, float]]) -> dict[int, float]:
    """Values by bin label, as values by bin number."""
    labels, found = [one.label for one in bins.bins], {}
    for label, value in values:
        if label not in labels:
            raise SettingsError(
                f"overrides.{name}.{setting} names the bin {label!r}, but the bins are "
                f"{listing(labels, 20)}. Name one of them, or fix the bins with cuts or groups."
            )
        found[labels.index(label)] = value
    return found


@dataclass(frozen=True)
class PlacedRow:
    """The columns that begin every bin table."""

    feature: str
    bin: str
    kind: Kind
    lower: float | str
    upper: float | str
    count: float


@dataclass(frozen=True)
class BinRow(PlacedRow):
    """A row of the bin table. An undefined figure is NaN."""

    non_events: float
    events: float
    event_rate: float
    odds: float
    non_event_share: float
    event_share: float
    woe: float
    iv: float
    woe_se: float
    flag: str


@dataclass(frozen=True)
class FeatureRow:
    feature: str
    iv: float
    strength: str
    gini: float
    ks: float
    type: str
    method: str
    bins: int
    trend: str | None
    missing_share: float
    warnings: str


_Totals = TypeVar("_Totals", bound=Weighted, covariant=True)
_Feature = TypeVar("_Feature", bound=BinnedFeature, covariant=True)
_Model = TypeVar("_Model", bound="BinnedModel[Any, Any]")


@dataclass(frozen=True)
class BinnedModel(Generic[_Totals, _Feature]):
    """What a model has for any kind of target."""

    target: Target
    rows: RowCounts
    totals: _Totals
    features: tuple[_Feature, ...]
    skipped: dict[str, str] = field(default_factory=dict)
    flip_sign: bool = False

    @property
    def sign(self) -> int:
        """What turns the model's WOE into WOE of the default sign, where higher is safer."""
        return -1 if self.flip_sign else 1

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    def feature(self, name: str) -> _Feature:
        if name not in self.names:
            raise SettingsError(f"The model has no feature {name!r}.{suggestion(name, self.names)}")
        return self.features[self.names.index(name)]

    def only(self: _Model, names: Iterable[str]) -> _Model:
        wanted = set(names)
        return replace(self, features=tuple(f for f in self.features if f.name in wanted))


@dataclass(frozen=True)
class WoeModel(BinnedModel[Totals, Feature]):
    def applied_woe(self, feature: Feature) -> list[float | None]:
        """What a row in each bin is given. None fails the job."""
        seen = [woe for woe, rows in zip(feature.woe, feature.rows, strict=True) if rows]
        worst = max(seen) if self.flip_sign else min(seen)
        when_empty = {"auto": 0.0, "zero": 0.0, "worst": worst, "error": None}
        return [
            woe if rows or index in feature.hand_set_woe else when_empty[feature.empty_bin]
            for index, (woe, rows) in enumerate(zip(feature.woe, feature.rows, strict=True))
        ]

    def encodings(self, position: int) -> dict[str, list[float | None]]:
        """The columns that `transform` adds for a feature: how each name ends, and each bin's value."""
        return {"woe": self.applied_woe(self.features[position])}

    def bin_ivs(self, feature: Feature) -> Floats:
        parts = information(*feature.classes, self.sign * np.array(feature.woe), self.totals)
        if feature.stored:
            parts[0] = feature.stored.iv
        return parts

    def iv(self, feature: Feature) -> float:
        return math.fsum(self.bin_ivs(feature))

    def bin_rows(self, feature: Feature) -> list[BinRow]:
        non_events, events = feature.classes
        columns = {
            "non_events": list(map(plain, feature.non_events)),
            "events": list(map(plain, feature.events)),
            "event_rate": feature.event_rates.tolist(),
            "odds": ratio(non_events, events).tolist(),
            "non_event_share": (non_events / self.totals.non_events).tolist(),
            "event_share": (events / self.totals.events).tolist(),
            "woe": feature.woe,
            "iv": self.bin_ivs(feature).tolist(),
            "woe_se": feature.woe_errors.tolist(),
            "flag": [feature.flag(index) for index in range(len(events))],
        }
        rows = zip(feature.places(), *columns.values(), strict=True)
        return [BinRow(*place, **dict(zip(columns, row, strict=True))) for place, *row in rows]

    def feature_rows(self) -> list[FeatureRow]:
        """Strongest first."""
        return sorted(map(self._feature_row, self.features), key=lambda row: (-row.iv, row.feature))

    def _feature_row(self, feature: Feature) -> FeatureRow:
        riskiest_first = np.argsort(-np.nan_to_num(feature.event_rates))
        gini, ks = gini_and_ks(*(counts[riskiest_first] for counts in feature.classes))
        iv = self.iv(feature)
        return FeatureRow(
            feature.name,
            iv,
            strength(iv),
            gini=math.nan if feature.stored else max(gini, 0.0),
            ks=math.nan if feature.stored else ks,
            type=feature.bins.type,
            method=feature.method,
            bins=feature.bins.regular + max(feature.bins.stored_levels - 1, 0),
            trend=feature.trend,
            missing_share=feature.missing_share,
            warnings=" ".join(feature.warnings),
        )


def _edge(edge: float | None, feature: BinnedFeature) -> float | str:
    if edge is None:
        return math.nan
    return time_text(edge) if feature.bins.type in TIME_TYPES and math.isfinite(edge) else edge
