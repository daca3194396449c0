"""`model.json`, format version 3."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from woe_spark.binning.bins import UNLIMITED, Bins, Kind
from woe_spark.binning.model import BinnedFeature, Feature, Judgement, StoredLevels, WoeModel
from woe_spark.binning.target import RowCounts, Target
from woe_spark.binning.woe import Totals
from woe_spark.values.description import BLANKS, NULL_WORDS, DateOrder, DecimalMark, Reading
from woe_spark.values.feature_types import FeatureType
from woe_spark.values.value_text import parse_number, plain, written_cut

VERSION = 3
_Count = Annotated[int | float, Field(ge=0)]
# A date, or an open end, is text.
_Cut = int | float | str
WoeFormula = Literal["ln(non_event_share / event_share)", "ln(event_share / non_event_share)"]


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class CountedBin(Entry):
    bin: str
    kind: Kind
    rows: Annotated[int, Field(ge=0)]


class _BinEntry(CountedBin):
    non_events: _Count
    events: _Count
    woe: float


class _SpecialEntry(Entry):
    name: str | None = None
    values: tuple[str, ...]


class _StoredEntry(Entry):
    levels: int
    digest: Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
    iv: float
    min_level_count: float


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

    @classmethod
    def of(cls, reading: Reading) -> "ReadingEntry":
        return cls(**asdict(reading))


class BinnedEntry(Entry):
    """What a feature has for any kind of target. A subclass adds `bins`."""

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
    hand_set_woe: dict[str, float] = {}
    hand_set_points: dict[str, float] = {}
    note: str = ""
    squared_weights: tuple[tuple[float, ...], ...] | None = None

    @staticmethod
    def fields_of(feature: BinnedFeature, **by_bin: Iterable[Any]) -> dict[str, Any]:
        """`by_bin` has the figures that the bins of this kind of target add."""
        bins, stored = feature.bins, feature.stored
        counted = zip(bins.bins, feature.rows, *by_bin.values(), strict=True)
        lowest, highest = (written_cut(end, bins.type) for end in bins.limits)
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
            "hand_set_woe": dict(feature.judgement.woe),
            "hand_set_points": dict(feature.judgement.points),
            "note": feature.judgement.note,
            "squared_weights": feature.squares,
            "bins": [
                dict(zip(by_bin, figures, strict=True), bin=one.label, kind=one.kind, rows=rows)
                for one, rows, *figures in counted
            ],
        }

    def binned(self, entries: Sequence[CountedBin]) -> BinnedFeature:
        lowest, highest = UNLIMITED if self.limits is None else map(self._number, self.limits)
        bins = Bins(
            self.type,
            cuts=None if self.cuts is None else tuple(map(self._number, self.cuts)),
            closed=self.closed or "left",
            limits=(lowest, highest),
            groups=self.groups,
            special=tuple((group.name, group.values) for group in self.special),
            merges=self.merges,
            stored_levels=self.stored.levels if self.stored else 0,
            reading=Reading(**vars(self.reading)),
        )
        rising = all(a < b for a, b in pairwise((lowest, *(bins.cuts or ()), highest)))
        if not rising or [one.label for one in bins.bins] != [one.bin for one in entries]:
            raise ValueError(f"the bins of {self.name!r} do not match its cuts or groups")
        if any(len(sums) != len(entries) for sums in self.squared_weights or ()):
            raise ValueError(f"the squared weights of {self.name!r} do not match its bins")
        return BinnedFeature(
            self.name,
            self.method,
            bins,
            rows=tuple(one.rows for one in entries),
            missing_share=self.missing_share,
            special_share=self.special_share,
            ordered=self.ordered,
            shrinkage=self.shrinkage,
            empty_bin="auto" if self.empty_bin == "zero" and not self.zero_on_cards else self.empty_bin,
            is_wanted_date=self.wanted_date,
            warnings=self.warnings,
            squares=self.squared_weights,
            stored=StoredLevels(**self.stored.model_dump(exclude={"levels"})) if self.stored else None,
            judgement=Judgement(
                tuple(self.hand_set_woe.items()), tuple(self.hand_set_points.items()), self.note
            ),
        )

    def _number(self, cut: _Cut) -> float:
        number = parse_number(cut, self.type)
        if number is None:
            raise ValueError(f"{cut!r} is not a cut for {self.name!r}")
        return number


class FeatureEntry(BinnedEntry):
    bins: tuple[_BinEntry, ...]

    @classmethod
    def of(cls, feature: Feature) -> "FeatureEntry":
        non_events, events = map(plain, feature.non_events), map(plain, feature.events)
        return cls(**cls.fields_of(feature, non_events=non_events, events=events, woe=feature.woe))

    def feature(self) -> Feature:
        binned = self.binned(self.bins)
        if not self.hand_set_woe.items() <= {(one.bin, one.woe) for one in self.bins}:
            raise ValueError(f"the hand-set WOE of {self.name!r} is not that of its bins")
        return Feature(
            **binned.shared_fields,
            non_events=tuple(float(one.non_events) for one in self.bins),
            events=tuple(float(one.events) for one in self.bins),
            woe=tuple(one.woe for one in self.bins),
        )


def woe_formula(flip_sign: bool) -> WoeFormula:
    return "ln(event_share / non_event_share)" if flip_sign else "ln(non_event_share / event_share)"


def require_rows_add_up(features: Sequence[BinnedFeature], rows: RowCounts) -> None:
    for feature in features:
        if sum(feature.rows) != rows.used:
            raise ValueError(f"the rows of {feature.name!r} do not add up")


class ModelEntry(Entry):
    woe: WoeFormula
    target: Target
    rows: RowCounts
    non_events: _Count
    events: _Count
    skipped: dict[str, str]
    features: Annotated[tuple[FeatureEntry, ...], Field(min_length=1)]

    @classmethod
    def of(cls, model: WoeModel) -> "ModelEntry":
        return cls(
            woe=woe_formula(model.flip_sign),
            target=model.target,
            rows=model.rows,
            non_events=plain(model.totals.non_events),
            events=plain(model.totals.events),
            skipped=model.skipped,
            features=tuple(map(FeatureEntry.of, model.features)),
        )

    def model(self) -> WoeModel:
        features = tuple(entry.feature() for entry in self.features)
        require_rows_add_up(features, self.rows)
        self.target.require_two_classes("A model with events and non-events")
        totals = Totals(float(self.non_events), float(self.events), self.rows.used)
        return WoeModel(self.target, self.rows, totals, features, self.skipped, self.woe == woe_formula(True))
