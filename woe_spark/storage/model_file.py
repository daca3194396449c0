"""`model.json`, format version 3.

Each kind of target has its own fields for a bin and for the totals, and `target.kind` tells them apart.
"""

import builtins
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat

from woe_spark.binning.bins import UNLIMITED, BinKind, Bins
from woe_spark.binning.kinds import Binary, Continuous, Kind, Multiclass
from woe_spark.binning.model import (
    UNCODED,
    BinnedModel,
    Feature,
    HandSet,
    Skip,
    StoredLevels,
    feature_finding,
)
from woe_spark.binning.target import RowCounts, Target
from woe_spark.features.definitions import History
from woe_spark.scans.feature_types import FeatureType, int_if_whole, parse_number, written_cut
from woe_spark.values.expressions import VALUE_TYPES, Derivation, Input
from woe_spark.values.reading import BLANKS, NULL_WORDS, DateOrder, DecimalMark, Reading

VERSION = 3
_Count = Annotated[int | float, Field(ge=0)]
# A date, or an open end, is text.
_Cut = int | float | str
WoeFormula = Literal["ln(non_event_share / event_share)", "ln(event_share / non_event_share)"]


class Entry(BaseModel):
    """A part of a stored file. An unknown field is damage, and so is a number that is not finite."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class CountedBin(Entry):
    bin: str
    kind: BinKind
    rows: Annotated[int, Field(ge=0)]


class _BinEntry(CountedBin):
    non_events: _Count
    events: _Count
    woe: float


class _MeanBin(CountedBin):
    weight: NonNegativeFloat
    mean: float
    variance: NonNegativeFloat


class _ClassBin(CountedBin):
    # Both are in the order of the model's classes.
    counts: tuple[NonNegativeFloat, ...]
    woe: tuple[float, ...]


class _SpecialEntry(Entry):
    name: str | None = None
    values: tuple[str, ...]


class _StoredEntry(Entry):
    levels: int
    digest: Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
    iv: float
    min_level_count: float


class _InputEntry(Entry):
    name: str
    type: FeatureType
    reading: "ReadingEntry"
    words: tuple[str, ...] = ()


class _DerivationEntry(Entry):
    sql: str
    inputs: tuple[_InputEntry, ...]

    @classmethod
    def of(cls, derivation: Derivation) -> "_DerivationEntry":
        inputs = (
            _InputEntry(
                name=one.name, type=one.feature_type, reading=ReadingEntry.of(one.reading), words=one.words
            )
            for one in derivation.inputs
        )
        return cls(sql=derivation.sql, inputs=tuple(inputs))

    def derivation(self) -> Derivation:
        from woe_spark.values.derive import stored_derivation

        inputs = [
            Input(one.name, VALUE_TYPES[one.type], one.reading.reading(), one.words) for one in self.inputs
        ]
        return stored_derivation(self.sql, inputs)


class ReadingEntry(Entry):
    blanks: Annotated[str, Field(pattern=f"^({BLANKS})?$")] = BLANKS
    missing: tuple[str, ...] = NULL_WORDS
    from_text: bool = False
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    float32: bool | None = False
    zoned: bool | None = False
    # Only in counts.
    order: tuple[str, ...] = ()
    derivation: _DerivationEntry | None = None

    @classmethod
    def of(cls, reading: Reading) -> "ReadingEntry":
        derivation = reading.derivation and _DerivationEntry.of(reading.derivation)
        return cls.model_validate(vars(reading) | {"derivation": derivation})

    def reading(self) -> Reading:
        fields = dict(self)
        fields["derivation"] = self.derivation and self.derivation.derivation()
        return Reading(**fields)


class BinnedEntry(Entry):
    """What a feature stores for any kind of target. A subclass adds `bins`."""

    name: str
    type: FeatureType
    reading: ReadingEntry
    method: str
    ordered: bool
    cuts: tuple[_Cut, ...] | None = None
    closed: Literal["left", "right"] | None = None
    limits: tuple[_Cut, _Cut] | None = None
    groups: tuple[tuple[str, ...], ...] = ()
    stored: _StoredEntry | None = None
    special: tuple[_SpecialEntry, ...] = ()
    merges: tuple[tuple[int, int], ...] = ()
    shrinkage: float = 0
    empty_bin: Literal["zero", "worst", "error"]
    # Tells a "zero" that was asked for from the default, "auto".
    zero_on_cards: bool = False
    wanted_date: bool = False
    missing_share: float
    special_share: float
    warnings: tuple[str, ...] = ()
    # One for each warning. Earlier formats have none.
    warning_codes: tuple[str, ...] = ()
    hand_set_woe: dict[str, float] = {}
    hand_set_points: dict[str, float] = {}
    note: str = ""
    squared_weights: tuple[tuple[float, ...], ...] | None = None

    @staticmethod
    def fields_of(feature: Feature, **by_bin: Iterable[Any]) -> dict[str, Any]:
        """Returns a feature's fields. `by_bin` has the figures that the bins of its kind of target add."""
        bins = feature.bins
        stored = feature.stored
        counted = zip(bins.bins, feature.rows, *by_bin.values(), strict=True)
        lowest, highest = (written_cut(end, bins.type) for end in bins.limits)
        codes = tuple(finding.code for finding in feature.findings)
        return {
            "name": feature.name,
            "type": bins.type,
            "reading": ReadingEntry.of(bins.reading),
            "method": feature.method,
            "ordered": feature.ordered,
            "cuts": None if bins.cuts is None else tuple(written_cut(cut, bins.type) for cut in bins.cuts),
            "closed": None if bins.cuts is None else bins.closed,
            "limits": None if bins.limits == UNLIMITED else (lowest, highest),
            "groups": bins.groups,
            "stored": _StoredEntry(levels=bins.stored_levels, **asdict(stored)) if stored else None,
            "special": tuple(_SpecialEntry(name=name, values=values) for name, values in bins.special),
            "merges": bins.merges,
            "shrinkage": feature.shrinkage,
            "empty_bin": "zero" if feature.empty_bin == "auto" else feature.empty_bin,
            "zero_on_cards": feature.empty_bin == "zero",
            "wanted_date": feature.is_wanted_date,
            "missing_share": feature.missing_share,
            "special_share": feature.special_share,
            "warnings": feature.warnings,
            "warning_codes": () if set(codes) == {UNCODED} else codes,
            "hand_set_woe": dict(feature.hand_set.woe),
            "hand_set_points": dict(feature.hand_set.points),
            "note": feature.hand_set.note,
            "squared_weights": feature.squares,
            "bins": [
                dict(zip(by_bin, figures, strict=True), bin=one.label, kind=one.kind, rows=rows)
                for one, rows, *figures in counted
            ],
        }

    def _feature(self, kind: builtins.type[Kind], entries: Sequence[CountedBin], **figures: Any) -> Feature:
        """Checks the fields and makes the feature. `figures` has its weights, values and variances."""
        bins = self._bins()
        edges = (bins.limits[0], *(bins.cuts or ()), bins.limits[1])
        rising = all(below < above for below, above in pairwise(edges))
        if not rising or [one.label for one in bins.bins] != [one.bin for one in entries]:
            raise ValueError(f"the bins of {self.name!r} do not match its cuts or groups")
        if any(len(sums) != len(entries) for sums in self.squared_weights or ()):
            raise ValueError(f"the squared weights of {self.name!r} do not match its bins")
        codes = self.warning_codes or [UNCODED] * len(self.warnings)
        if len(codes) != len(self.warnings):
            raise ValueError(f"the warnings of {self.name!r} do not match their codes")
        coded = zip(codes, self.warnings, strict=True)
        return Feature(
            self.name,
            kind,
            self.method,
            bins,
            rows=tuple(one.rows for one in entries),
            squares=self.squared_weights,
            missing_share=self.missing_share,
            special_share=self.special_share,
            ordered=self.ordered,
            shrinkage=self.shrinkage,
            empty_bin="auto" if self.empty_bin == "zero" and not self.zero_on_cards else self.empty_bin,
            is_wanted_date=self.wanted_date,
            findings=tuple(feature_finding(code, text, self.name) for code, text in coded),
            stored=StoredLevels(**self.stored.model_dump(exclude={"levels"})) if self.stored else None,
            hand_set=HandSet(
                tuple(self.hand_set_woe.items()), tuple(self.hand_set_points.items()), self.note
            ),
            **figures,
        )

    def _bins(self) -> Bins:
        lowest, highest = UNLIMITED if self.limits is None else map(self._number, self.limits)
        return Bins(
            self.type,
            cuts=None if self.cuts is None else tuple(map(self._number, self.cuts)),
            closed=self.closed or "left",
            limits=(lowest, highest),
            groups=self.groups,
            special=tuple((group.name, group.values) for group in self.special),
            merges=self.merges,
            stored_levels=self.stored.levels if self.stored else 0,
            reading=self.reading.reading(),
        )

    def _number(self, cut: _Cut) -> float:
        number = parse_number(cut, self.type)
        if number is None:
            raise ValueError(f"{cut!r} is not a cut for {self.name!r}")
        return number


class FeatureEntry(BinnedEntry):
    """A feature for a target of two classes."""

    bins: tuple[_BinEntry, ...]

    @classmethod
    def of(cls, feature: Feature) -> "FeatureEntry":
        non_events = map(int_if_whole, feature.non_events)
        events = map(int_if_whole, feature.events)
        return cls(**cls.fields_of(feature, non_events=non_events, events=events, woe=feature.woe))

    def feature(self) -> Feature:
        non_events = tuple(float(one.non_events) for one in self.bins)
        events = tuple(float(one.events) for one in self.bins)
        woe = tuple(one.woe for one in self.bins)
        feature = self._feature(Binary, self.bins, weights=(non_events, events), values=(woe,))
        if not self.hand_set_woe.items() <= {(one.bin, one.woe) for one in self.bins}:
            raise ValueError(f"the hand-set WOE of {self.name!r} is not that of its bins")
        return feature


class MeanFeatureEntry(BinnedEntry):
    """A feature for a continuous target."""

    bins: tuple[_MeanBin, ...]

    @classmethod
    def of(cls, feature: Feature) -> "MeanFeatureEntry":
        [weights] = feature.weights
        return cls(**cls.fields_of(feature, weight=weights, mean=feature.means, variance=feature.variances))

    def feature(self) -> Feature:
        weights = tuple(one.weight for one in self.bins)
        means = tuple(one.mean for one in self.bins)
        variances = tuple(one.variance for one in self.bins)
        return self._feature(Continuous, self.bins, weights=(weights,), values=(means,), variances=variances)


class _ClassFeatureEntry(BinnedEntry):
    bins: tuple[_ClassBin, ...]

    @classmethod
    def of(cls, feature: Feature) -> "_ClassFeatureEntry":
        counts = zip(*feature.weights, strict=True)
        woe = zip(*feature.values, strict=True)
        return cls(**cls.fields_of(feature, counts=counts, woe=woe))

    def feature(self, classes: int) -> Feature:
        if any(not len(one.counts) == len(one.woe) == classes for one in self.bins):
            raise ValueError(f"the bins of {self.name!r} do not match the classes")
        weights = tuple(zip(*(one.counts for one in self.bins), strict=True))
        woe = tuple(zip(*(one.woe for one in self.bins), strict=True))
        return self._feature(Multiclass, self.bins, weights=weights, values=woe)


# The three kinds of model repeat their shared fields, since those are written in the order of declaration.


class ModelEntry(Entry):
    """A model of a target of two classes."""

    woe: WoeFormula
    target: Target
    rows: RowCounts
    non_events: _Count
    events: _Count
    skipped: dict[str, str]
    skipped_codes: dict[str, str] = {}
    features: Annotated[tuple[FeatureEntry, ...], Field(min_length=1)]
    card_settings: dict[str, Any] = {}
    history: tuple[History, ...] = ()

    @classmethod
    def of(cls, model: BinnedModel) -> "ModelEntry":
        totals = Binary.cast(model.totals)
        return cls(
            woe=_woe_formula(model.flip_sign),
            non_events=int_if_whole(totals.non_events),
            events=int_if_whole(totals.events),
            features=tuple(map(FeatureEntry.of, model.features)),
            **_shared_fields(model),
        )

    def model(self) -> BinnedModel:
        self.target.require_two_classes("A model with events and non-events")
        totals = Binary.of(float(self.non_events), float(self.events), self.rows.used)
        return _model(self, totals, [entry.feature() for entry in self.features], self.woe)


class MeanModelEntry(Entry):
    """A model of a continuous target."""

    target: Target
    rows: RowCounts
    range: tuple[float, float]
    # The weight, and the sums of the target's distance from the point of `range` nearest 0, and its square.
    sums: tuple[PositiveFloat, float, PositiveFloat]
    skipped: dict[str, str]
    skipped_codes: dict[str, str] = {}
    features: Annotated[tuple[MeanFeatureEntry, ...], Field(min_length=1)]
    card_settings: dict[str, Any] = {}
    history: tuple[History, ...] = ()

    @classmethod
    def of(cls, model: BinnedModel) -> "MeanModelEntry":
        totals = Continuous.cast(model.totals)
        weight, total, squares = totals.sums
        return cls(
            range=(totals.lowest, totals.highest),
            sums=(weight, total, squares),
            features=tuple(map(MeanFeatureEntry.of, model.features)),
            **_shared_fields(model),
        )

    def model(self) -> BinnedModel:
        lowest, highest = self.range
        totals = Continuous(self.sums, self.rows.used, lowest=lowest, highest=highest)
        return _model(self, totals, [entry.feature() for entry in self.features])


class ClassModelEntry(Entry):
    """A model of a multiclass target. In its WOE, each class in turn is the event."""

    woe: WoeFormula
    target: Target
    rows: RowCounts
    classes: tuple[tuple[str, PositiveFloat], ...]
    skipped: dict[str, str]
    skipped_codes: dict[str, str] = {}
    features: Annotated[tuple[_ClassFeatureEntry, ...], Field(min_length=1)]
    card_settings: dict[str, Any] = {}
    history: tuple[History, ...] = ()

    @classmethod
    def of(cls, model: BinnedModel) -> "ClassModelEntry":
        return cls(
            woe=_woe_formula(model.flip_sign),
            classes=tuple(zip(model.totals.labels, model.totals.sums, strict=True)),
            features=tuple(map(_ClassFeatureEntry.of, model.features)),
            **_shared_fields(model),
        )

    def model(self) -> BinnedModel:
        labels, weights = zip(*self.classes, strict=True)
        totals = Multiclass(weights, self.rows.used, classes=labels)
        return _model(self, totals, [entry.feature(len(labels)) for entry in self.features], self.woe)


_AnyModelEntry = ModelEntry | MeanModelEntry | ClassModelEntry
_ENTRIES: dict[str, type[_AnyModelEntry]] = {
    Binary.name: ModelEntry,
    Continuous.name: MeanModelEntry,
    Multiclass.name: ClassModelEntry,
}


def model_entry(model: BinnedModel) -> Entry:
    """Returns what is stored of a model of any kind."""
    return _ENTRIES[model.target.kind].of(model)


def read_model(fields: Mapping[str, Any]) -> BinnedModel:
    """Makes a model of any kind from its stored fields."""
    entry = _ENTRIES.get(fields.get("target", {}).get("kind"), ModelEntry)
    return entry.model_validate(fields).model()


def _woe_formula(flip_sign: bool) -> WoeFormula:
    return "ln(event_share / non_event_share)" if flip_sign else "ln(non_event_share / event_share)"


def _shared_fields(model: BinnedModel) -> dict[str, Any]:
    return {
        "target": model.target,
        "rows": model.rows,
        "skipped": model.skipped,
        "skipped_codes": {name: skip.code for name, skip in model.skips.items() if skip.code != UNCODED},
        "card_settings": dict(model.card_settings),
        "history": model.used_history,
    }


def _model(
    entry: _AnyModelEntry, totals: Kind, features: Sequence[Feature], woe: WoeFormula | None = None
) -> BinnedModel:
    for feature in features:
        if sum(feature.rows) != entry.rows.used:
            raise ValueError(f"the rows of {feature.name!r} do not add up")
    skips = {name: Skip(entry.skipped_codes.get(name, UNCODED), why) for name, why in entry.skipped.items()}
    flip_sign = woe == _woe_formula(True)
    return BinnedModel(
        entry.target,
        entry.rows,
        totals,
        tuple(features),
        skips,
        flip_sign,
        entry.card_settings,
        entry.history,
    )
