"""A fitted model: a frozen value with everything needed to encode new rows and to explain itself."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from woe_spark.errors import SettingsError, listing, suggestion
from woe_spark.features.definitions import History
from woe_spark.findings import Finding, Severity
from woe_spark.scans.batch import Flags, Floats
from woe_spark.scans.evidence import class_rows
from woe_spark.scans.feature_types import TIME_TYPES, int_if_whole, time_text

from .bins import BinKind, Bins
from .derived import raw_inputs
from .kinds.binary import Binary
from .kinds.kind import EVENT, NON_EVENT, Kind
from .target import RowCounts, Target
from .woe import ratio, woe_error

# The values of `Feature.method` that no setting has.
HAND_SET = "hand-set"
JOINT = "joint"
# The code of a warning, or of a reason to skip a column, from a file that stored no codes.
UNCODED = "stored_warning"

# The findings that are only notes.
_NOTES = {"code_found", "levels_look_ordered", "class_absent_from_bin"}
# What to do about each of the others.
_ACTIONS = {
    "suspected_leak": "If it is only known after the outcome, put it in features.exclude.",
    "one_class_bin": "Check that the bin does not give the outcome away, or merge it with a neighbour.",
    "code_pooled": "Give the code its own bin, unless it is a real value.",
    "heavy_cell": "Change the feature as suggested if those rows differ in their outcomes.",
    "constraint_not_met": "Loosen that setting for this feature, or fit on more rows.",
    "limit_broken": "Change the bins, or loosen that setting for this feature.",
    "trend_broken": "Check the direction that you expect, and correct the trend or the bins.",
    "trend_without_order": "Give the levels an order, or remove the feature's trend.",
    "level_absent": "Check the spelling of the levels in the feature's groups.",
    "level_not_in_order": "Add those levels to the feature's order, or declare them special.",
    "iv_flattered": "Judge the feature on rows that it was not fitted to.",
}

# Figures by class or by column, and then by bin.
ByBin = tuple[tuple[float, ...], ...]
# The feature, label, kind, lower edge, upper edge and weight of a bin.
BinPlace = tuple[str, str, BinKind, float | str, float | str, float]
_PLACE_COLUMNS = ("feature", "bin", "kind", "lower", "upper", "count")


def feature_finding(code: str, text: str, feature: str | None = None) -> Finding:
    """Makes a finding about a feature's bins. Files store only its code and text, as the rest follows."""
    severity = Severity.NOTE if code in _NOTES else Severity.WARNING
    return Finding(code, severity, text, feature, _ACTIONS.get(code))


def by_bin(figures: Floats) -> ByBin:
    return tuple(map(tuple, figures.tolist()))


def needed_history(history: Sequence[History], columns: Iterable[str]) -> tuple[History, ...]:
    """Keeps the definitions of these columns, and of features that are later sources' keys or times."""
    wanted = set(columns)
    kept = []
    for source in reversed(history):
        own = source.only(wanted)
        if own.features:
            kept.append(own)
            wanted.update(own.case_columns)
    return tuple(reversed(kept))


class Skip(NamedTuple):
    """Why a column was not binned: a stable code, and words that complete "The column is"."""

    code: str
    reason: str


@dataclass(frozen=True)
class StoredLevels:
    """A distributed table of levels and their WOE, which the model knows only by its digest."""

    digest: str
    iv: float
    min_level_count: float = 0


@dataclass(frozen=True)
class HandSet:
    """The WOE and points that were set by hand for a feature, by bin label, and why."""

    woe: tuple[tuple[str, float], ...] = ()
    points: tuple[tuple[str, float], ...] = ()
    note: str = ""


@dataclass(frozen=True)
class Feature:
    """A feature's bins, and what training showed in each.

    Attributes:
        name: The column.
        kind: The kind of target that it was fitted to.
        method: How the bins were found.
        bins: Which bin a value falls in.
        rows: The number of training rows in each bin.
        weights: Their weight, by class and then by bin. Amounts count as one class.
        values: The WOE or the mean, by encoded column and then by bin. Hand-set WOE is already in it.
        variances: The variance of a continuous target in each bin.
        squares: With sampling weights, the sums of a tally for the squared weights, by sum and then by bin.
        missing_share: The share of missing values, which may have been merged into another bin.
        special_share: The share of special values, likewise.
        ordered: Whether the regular bins have an order along which a trend means something.
        shrinkage: The setting of that name.
        empty_bin: The setting of that name.
        is_wanted_date: Whether it is a calendar date that the settings named. Cards leave the others off.
        findings: What a modeller should be told about the bins.
        stored: The table of its levels, if they are too many for the model.
        hand_set: What was set by hand. The points wait for a card.
    """

    name: str
    kind: type[Kind]
    method: str
    bins: Bins
    _: KW_ONLY
    rows: tuple[int, ...]
    weights: ByBin
    values: ByBin
    variances: tuple[float, ...] = ()
    squares: ByBin | None = None
    missing_share: float
    special_share: float
    ordered: bool
    shrinkage: float = 0
    empty_bin: Literal["auto", "zero", "worst", "error"] = "auto"
    is_wanted_date: bool = False
    findings: tuple[Finding, ...] = ()
    stored: StoredLevels | None = None
    hand_set: HandSet = HandSet()

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(finding.text for finding in self.findings)

    @property
    def counts(self) -> Floats:
        """Each bin's weight."""
        return np.sum(self.weights, axis=0)

    @property
    def mean_weight(self) -> float:
        return float(self.counts.sum() / sum(self.rows))

    @property
    def class_squares(self) -> Floats:
        """The sums of squared weights, by class and then by bin. If none were kept, all rows weigh alike."""
        if self.squares is None:
            return np.array(self.weights) * self.mean_weight
        return np.array(self.squares[: len(self.weights)])

    @property
    def count_squares(self) -> Floats:
        """Each bin's sum of squared weights."""
        return self.counts * self.mean_weight if self.squares is None else self.class_squares.sum(axis=0)

    @property
    def class_evidence(self) -> Floats:
        """The independent rows that each bin is worth, by class and then by bin."""
        return class_rows(self.weights, self.class_squares)

    @property
    def evidence(self) -> Floats:
        """The independent rows that each bin is worth."""
        return np.array(self.rows) if self.squares is None else self.kind.sampled_evidence(self)

    @property
    def observed_means(self) -> Floats:
        """Each bin's event rate or mean, NaN where it is empty."""
        return self.kind.observed_means(self)

    @property
    def trend(self) -> str | None:
        return self.kind.trend(self) if self.ordered else None

    @cached_property
    def thin(self) -> Flags:
        """Marks the bins that have rows, but too few to be trusted."""
        return self.kind.thin(self)

    @property
    def is_uncut(self) -> bool:
        """Whether the search left all its ordinary values in one bin."""
        return self.method == "optimal" and self.bins.regular == 1

    def flag(self, index: int) -> str:
        """Says what is odd about a bin, if anything."""
        return self.kind.flag(self, index) if self.rows[index] else "empty"

    def places(self) -> list[BinPlace]:
        """Returns the columns that begin every table of bins."""
        return [
            (
                self.name,
                one.label,
                one.kind,
                self._edge(one.lower),
                self._edge(one.upper),
                int_if_whole(count),
            )
            for one, count in zip(self.bins.bins, self.counts.tolist(), strict=True)
        ]

    def _edge(self, edge: float | None) -> float | str:
        if edge is None:
            return math.nan
        return time_text(edge) if self.bins.type in TIME_TYPES and math.isfinite(edge) else edge

    @cached_property
    def hand_set_woe(self) -> dict[int, float]:
        return self._by_bin_number("woe", self.hand_set.woe)

    @cached_property
    def hand_set_points(self) -> dict[int, float]:
        return self._by_bin_number("points", self.hand_set.points)

    def _by_bin_number(self, setting: str, by_label: Iterable[tuple[str, float]]) -> dict[int, float]:
        labels = [one.label for one in self.bins.bins]
        found = {}
        for label, value in by_label:
            if label not in labels:
                raise SettingsError(
                    f"overrides.{self.name}.{setting} names the bin {label!r}, but the bins are "
                    f"{listing(labels, 20)}. Name one of them, or fix the bins with cuts or groups."
                )
            found[labels.index(label)] = value
        return found

    def with_hand_set(self, hand_set: HandSet) -> "Feature":
        """Returns the feature with these hand-set values, whose WOE replaces that of their bins."""
        feature = replace(self, hand_set=hand_set)
        if not hand_set.woe:
            return feature
        return feature.with_woe(feature.hand_set_woe.get(index, woe) for index, woe in enumerate(self.woe))

    def against_rest(self, position: int) -> "Feature":
        """Returns the feature of two classes in which the class at this position is the event."""

        def split(by_class: ByBin) -> ByBin:
            rest = np.delete(by_class, position, 0).sum(axis=0)
            return tuple(rest.tolist()), by_class[position]

        return replace(
            self,
            kind=Binary,
            weights=split(self.weights),
            values=(self.values[position],),
            squares=self.squares and split(self.squares),
        )

    # The figures of a continuous target, and then those of two classes, under their usual names.

    @property
    def means(self) -> tuple[float, ...]:
        return self.values[0]

    @property
    def woe(self) -> tuple[float, ...]:
        return self.values[0]

    def with_woe(self, woe: Iterable[float]) -> "Feature":
        return replace(self, values=(tuple(map(float, woe)),))

    @property
    def non_events(self) -> tuple[float, ...]:
        return self.weights[NON_EVENT]

    @property
    def events(self) -> tuple[float, ...]:
        return self.weights[EVENT]

    @cached_property
    def classes(self) -> tuple[Floats, Floats]:
        return np.array(self.non_events), np.array(self.events)

    @property
    def event_rates(self) -> Floats:
        return ratio(self.classes[EVENT], self.counts)

    @property
    def woe_errors(self) -> Floats:
        return woe_error(np.array(self.classes), self.class_squares)


@dataclass(frozen=True)
class BinnedModel:
    """The binned features of a table, for any kind of target.

    Attributes:
        target: The target, with its labels spelled out.
        rows: The training rows that were used and left out.
        totals: The target's totals over the rows that were used.
        features: The features, in the table's order.
        skips: The columns that were not binned, with the reason.
        flip_sign: Whether a higher WOE means more events.
        card_settings: The settings of the card that it was refreshed from, by section, for the next card.
        history: How the history features and the outcome were built. Only `used_history` is stored.
    """

    target: Target
    rows: RowCounts
    totals: Kind
    features: tuple[Feature, ...]
    skips: Mapping[str, Skip] = field(default_factory=dict)
    flip_sign: bool = False
    card_settings: Mapping[str, Any] = field(default_factory=dict, compare=False)
    history: tuple[History, ...] = field(default=(), compare=False)

    @property
    def kind(self) -> type[Kind]:
        return type(self.totals)

    @property
    def sign(self) -> int:
        """What turns the model's WOE into WOE of the default sign, where higher is safer."""
        return -1 if self.flip_sign else 1

    @property
    def is_shrunk(self) -> bool:
        return any(feature.shrinkage for feature in self.features)

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def skipped(self) -> dict[str, str]:
        return {name: skip.reason for name, skip in self.skips.items()}

    @property
    def findings(self) -> list[Finding]:
        return [finding for feature in self.features for finding in feature.findings]

    @property
    def used_history(self) -> tuple[History, ...]:
        """The definitions behind its features and its target."""
        inputs = [feature.name for feature in raw_inputs(self.features)]
        return needed_history(self.history, [*inputs, *self.target.columns])

    def feature(self, name: str) -> Feature:
        if name not in self.names:
            raise SettingsError(f"The model has no feature {name!r}.{suggestion(name, self.names)}")
        return self.features[self.names.index(name)]

    def only(self, names: Iterable[str]) -> "BinnedModel":
        wanted = set(names)
        return replace(self, features=tuple(feature for feature in self.features if feature.name in wanted))

    def encodings(self, feature: Feature) -> dict[str, list[float | None]]:
        """Returns the columns that `transform` adds for a feature: how each name ends, and its values."""
        return dict(zip(self.totals.suffixes, self.totals.applied(feature, self.sign), strict=True))

    def applied(self, feature: Feature) -> list[float | None]:
        """Returns the one WOE or mean that a row in each bin is given. None fails the job."""
        [values] = self.totals.applied(feature, self.sign)
        return values

    def strength(self, feature: Feature) -> float:
        """Returns the figure that ranks the features: the IV, or the variance explained."""
        return self.totals.strength(feature, self.sign)

    def bin_strengths(self, feature: Feature) -> Floats:
        return self.totals.bin_strengths(feature, self.sign)

    def bin_records(self, feature: Feature | None = None) -> list[dict[str, Any]]:
        """Returns the rows of `bins.csv`, for one feature or for all. Its columns depend on the kind."""
        if feature is None:
            return [record for one in self.features for record in self.bin_records(one)]
        columns = self.totals.bin_columns(feature, self.sign)
        records = []
        for index, place in enumerate(feature.places()):
            record: dict[str, Any] = dict(zip(_PLACE_COLUMNS, place, strict=True))
            record |= {name: column[index] for name, column in columns.items()}
            records.append(record | {"flag": feature.flag(index)})
        return records

    def feature_records(self) -> list[dict[str, Any]]:
        """Returns the rows of `features.csv`, strongest first. Its columns depend on the kind."""
        records = map(self._feature_record, self.features)
        return sorted(records, key=lambda record: (-record[self.kind.strength_name], record["feature"]))

    def _feature_record(self, feature: Feature) -> dict[str, Any]:
        bins = feature.bins
        return {
            "feature": feature.name,
            **self.totals.feature_columns(feature, self.sign),
            "type": bins.type,
            "method": feature.method,
            "bins": bins.stored_levels or bins.regular,
            **({"trend": feature.trend} if self.kind.has_trend else {}),
            "missing_share": feature.missing_share,
            "warnings": " ".join(feature.warnings),
        }
