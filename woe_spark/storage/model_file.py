"""`model.json`, format version 3.

The kind of target adds its own fields to each bin and to the totals, and `target.kind` names it.
"""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cache
from itertools import pairwise
from types import GenericAlias
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, create_model

from woe_spark.binning.bins import UNLIMITED, BinKind, Bins
from woe_spark.binning.kinds import KINDS, Kind
from woe_spark.binning.model import (
    UNCODED,
    BinnedModel,
    Feature,
    HandSet,
    Skip,
    StoredLevels,
    by_bin,
    feature_finding,
)
from woe_spark.binning.target import RowCounts, Target
from woe_spark.features.definitions import History
from woe_spark.scans.feature_types import FeatureType, parse_number, written_cut
from woe_spark.values.expressions import VALUE_TYPES, Derivation, Input
from woe_spark.values.reading import BLANKS, NULL_WORDS, DateOrder, DecimalMark, Reading

VERSION = 3
Fields = dict[str, Any]
_Entry = TypeVar("_Entry", bound="Entry")
# A date, or an open end, is text.
_Cut = int | float | str
_WoeFormula = Literal["ln(non_event_share / event_share)", "ln(event_share / non_event_share)"]


class Entry(BaseModel):
    """A part of a stored file. An unknown field is damage, and so is a number that is not finite."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    def written(self) -> Fields:
        return self.model_dump(mode="json", exclude_defaults=True)


class _BinEntry(Entry):
    bin: str
    kind: BinKind
    rows: Annotated[int, Field(ge=0)]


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


class _FeatureEntry(Entry):
    """What a feature stores for any kind of target."""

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
    bins: tuple[_BinEntry, ...]

    @staticmethod
    def of(feature: Feature) -> "_FeatureEntry":
        kind = feature.kind
        bins = feature.bins
        stored = feature.stored
        counted = zip(bins.bins, feature.rows, *kind.written_bins(feature), strict=True)
        lowest, highest = (written_cut(end, bins.type) for end in bins.limits)
        codes = tuple(finding.code for finding in feature.findings)
        fields = {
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
                dict(zip(kind.stored_bin, figures, strict=True), bin=one.label, kind=one.kind, rows=rows)
                for one, rows, *figures in counted
            ],
        }
        return _feature_entry(kind).model_validate(fields)

    def feature(self, totals: Kind) -> Feature:
        """Checks the fields and makes the feature."""
        bins = self._bins()
        edges = (bins.limits[0], *(bins.cuts or ()), bins.limits[1])
        rising = all(below < above for below, above in pairwise(edges))
        if not rising or [one.label for one in bins.bins] != [one.bin for one in self.bins]:
            raise ValueError(f"the bins of {self.name!r} do not match its cuts or groups")
        if any(len(sums) != len(bins) for sums in self.squared_weights or ()):
            raise ValueError(f"the squared weights of {self.name!r} do not match its bins")
        codes = self.warning_codes or [UNCODED] * len(self.warnings)
        if len(codes) != len(self.warnings):
            raise ValueError(f"the warnings of {self.name!r} do not match their codes")
        columns = [[getattr(one, name) for one in self.bins] for name in totals.stored_bin]
        figures = totals.read_bins(np.array(columns, np.float64))
        if len(figures.weights) != len(totals.class_weights):
            raise ValueError(f"the bins of {self.name!r} do not match the classes")
        if (figures.weights < 0).any() or min(figures.variances, default=0) < 0:
            raise ValueError(f"a bin of {self.name!r} has a negative weight or variance")
        woe = zip((one.bin for one in self.bins), figures.values[0].tolist(), strict=True)
        if not self.hand_set_woe.items() <= set(woe):
            raise ValueError(f"the hand-set WOE of {self.name!r} is not that of its bins")
        coded = zip(codes, self.warnings, strict=True)
        return Feature(
            self.name,
            type(totals),
            self.method,
            bins,
            rows=tuple(one.rows for one in self.bins),
            weights=by_bin(figures.weights),
            values=by_bin(figures.values),
            variances=tuple(figures.variances),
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


class _ModelEntry(Entry):
    """What a model stores for any kind of target."""

    woe: str | None = None
    target: Target
    rows: RowCounts
    skipped: dict[str, str]
    skipped_codes: dict[str, str] = {}
    features: tuple[_FeatureEntry, ...]
    card_settings: dict[str, Any] = {}
    history: tuple[History, ...] = ()


def _extended(entry: type[_Entry], fields: Mapping[str, Any]) -> type[_Entry]:
    """Adds required fields. One that the entry has already keeps its place."""
    required: dict[str, Any] = {name: (annotation, ...) for name, annotation in fields.items()}
    return create_model(entry.__name__, __base__=entry, **required)


@cache
def _feature_entry(kind: type[Kind]) -> type[_FeatureEntry]:
    bins = GenericAlias(tuple, (_extended(_BinEntry, kind.stored_bin), ...))
    return _extended(_FeatureEntry, {"bins": bins})


@cache
def _model_entry(kind: type[Kind]) -> type[_ModelEntry]:
    woe = {"woe": _WoeFormula} if _has_sign(kind) else {}
    features = GenericAlias(tuple, (_feature_entry(kind), ...))
    return _extended(_ModelEntry, {**woe, **kind.stored_totals, "features": features})


def _has_sign(kind: type[Kind]) -> bool:
    return "flip_sign" not in kind.refused_rules


def _woe_formula(flip_sign: bool) -> _WoeFormula:
    return "ln(event_share / non_event_share)" if flip_sign else "ln(non_event_share / event_share)"


def stored_feature(feature: Feature) -> Fields:
    return _FeatureEntry.of(feature).written()


def read_feature(fields: Fields, totals: Kind) -> Feature:
    return _feature_entry(type(totals)).model_validate(fields).feature(totals)


def stored_model(model: BinnedModel) -> Fields:
    totals = model.totals.written_totals(in_counts=False)
    written = _model_entry(model.kind)(
        woe=_woe_formula(model.flip_sign) if _has_sign(model.kind) else None,
        target=model.target,
        rows=model.rows,
        skipped=model.skipped,
        skipped_codes={name: skip.code for name, skip in model.skips.items() if skip.code != UNCODED},
        features=tuple(map(_FeatureEntry.of, model.features)),
        card_settings=dict(model.card_settings),
        history=model.used_history,
        **totals,
    ).written()
    first = [name for name in ("woe", "target", "rows", *totals) if name in written]
    return dict.fromkeys(first) | written


def read_model(fields: Fields, expected: type[Kind] | None = None) -> BinnedModel:
    """Makes a model from its stored fields. A card names the kind that it `expected`."""
    name = fields["target"].get("kind", Target.kind)
    kind = KINDS.get(name)
    if kind is None or expected not in (None, kind):
        raise ValueError(f"its target is {name}")
    entry = _model_entry(kind).model_validate(fields)
    totals = replace(kind.read_totals(dict(entry)), rows=entry.rows.used)
    if min(totals.class_weights) <= 0 or totals.variance == 0 or not entry.features:
        raise ValueError("it has no features, or its target does not vary")
    features = tuple(one.feature(totals) for one in entry.features)
    for feature in features:
        if sum(feature.rows) != entry.rows.used:
            raise ValueError(f"the rows of {feature.name!r} do not add up")
    skips = {name: Skip(entry.skipped_codes.get(name, UNCODED), why) for name, why in entry.skipped.items()}
    flip_sign = entry.woe == _woe_formula(True)
    return BinnedModel(
        entry.target, entry.rows, totals, features, skips, flip_sign, entry.card_settings, entry.history
    )
