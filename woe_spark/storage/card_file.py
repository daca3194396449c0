"""`scorecard.json`, which holds the model of the card's features and so stands alone.

A card with a score has the format `scorecard`, and that of a continuous target the format `additive_table`.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from woe_spark.binning.bins import common_bins
from woe_spark.binning.kinds import Binary, Continuous
from woe_spark.binning.model import UNCODED, BinnedModel
from woe_spark.errors import listing
from woe_spark.findings import Finding, Severity
from woe_spark.scorecard.card import (
    Card,
    Dropped,
    Estimate,
    FreeLogOdds,
    GradeScale,
    HandSetValue,
    Link,
    Scaling,
    Segment,
)
from woe_spark.scorecard.caution import points_of_means
from woe_spark.scorecard.segments import SegmentedCard
from woe_spark.scorecard.terms import Axis, Baseline, Pair, ReasonRules, Term, Wording, pair_name

from .model_file import Entry, Fields, read_feature, read_model, stored_feature, stored_model

# What a file holds just as the card does, and under the same name: in both formats, and with a score.
_ALIKE = ("training_gini", "baselines", "holdout_gini", "holdout_folds", "settings")
_ALIKE_WITH_SCORE = (
    "scaling",
    "correction",
    "standard_errors",
    "notes",
    "cutoff",
    "decision_labels",
    "grades",
    "overrides",
    "unseen_log_odds",
    "approval_rate",
    "parent",
    "recounted_points",
)


class _EstimateEntry(Entry):
    coefficient: float
    standard_error: float | None
    p_value: float | None

    def estimate(self) -> Estimate:
        return Estimate(self.coefficient, self.standard_error, self.p_value)


class _TermEntry(_EstimateEntry):
    feature: str
    reason: str
    # One for each of the feature's bins in `model`.
    points: tuple[int | float | None, ...]


class _FreeEntry(Entry):
    reason: str
    points: tuple[int | float | None, ...]
    log_odds: tuple[float | None, ...]
    standard_errors: tuple[float | None, ...]
    evidence: float

    @staticmethod
    def fields_of(card: Card, position: int) -> dict[str, Any]:
        values, errors, evidence = card.free[card.terms[position].name]
        fitted = {"log_odds": values, "standard_errors": errors, "evidence": evidence}
        return {"reason": card.reasons[position], "points": card.points[position], **fitted}

    def free(self) -> FreeLogOdds:
        return FreeLogOdds(self.log_odds, self.standard_errors, self.evidence)


class _JointEntry(_FreeEntry):
    feature: str


class _PairEntry(_FreeEntry):
    """Its points, log-odds and counts are by entry, row by row."""

    features: tuple[str, str]
    # For each of the two, the row or column of each of its bins.
    groups: tuple[tuple[NonNegativeInt, ...], tuple[NonNegativeInt, ...]]
    rows: tuple[NonNegativeInt, ...]
    non_events: tuple[NonNegativeFloat, ...]
    events: tuple[NonNegativeFloat, ...]

    @classmethod
    def of(cls, card: Card, pair: Pair) -> "_PairEntry":
        first, second = pair.term.axes
        return cls(
            features=(card.model.names[first.feature], card.model.names[second.feature]),
            groups=(first.groups, second.groups),
            rows=pair.rows,
            non_events=pair.non_events,
            events=pair.events,
            **cls.fields_of(card, card.terms.index(pair.term)),
        )

    def pair(self, model: BinnedModel) -> Pair:
        name = pair_name(*self.features)
        axes = []
        for feature, groups in zip(self.features, self.groups, strict=True):
            if feature not in model.names or len(groups) != len(model.feature(feature).bins):
                raise ValueError(f"the pair {name!r} does not match the bins of {feature!r}")
            axes.append(Axis(model.names.index(feature), groups))
        term = Term(name, tuple(axes))
        by_cell = (self.rows, self.non_events, self.events)
        if {*map(len, by_cell)} != {term.size} or None in self.points:
            raise ValueError(f"the pair {name!r} lacks a cell")
        return Pair(term, *by_cell)


def _term_entry(card: Card, position: int) -> _TermEntry | _JointEntry:
    name = card.model.names[position]
    estimate = card.estimates[position]
    if estimate is None:
        return _JointEntry(feature=name, **_FreeEntry.fields_of(card, position))
    return _TermEntry(
        feature=name, reason=card.reasons[position], points=card.points[position], **estimate._asdict()
    )


class _DroppedEntry(Entry):
    step: str
    figure: float | None
    reason: str


class _WordingEntry(Entry):
    text: str
    code: str | None


class _ReasonsEntry(Entry):
    baseline: Baseline = "best"
    band: float | None = None
    codes: dict[str, str] = Field(default_factory=dict)
    bins: dict[str, dict[str, _WordingEntry]] = Field(default_factory=dict)
    never_given: tuple[str, ...] = ()
    summed: bool = False
    fallback: bool = False

    @property
    def stores_settings(self) -> bool:
        """Whether the card is of format 3 or later, which began both to sum reasons and to store settings."""
        return self.summed

    def rules(self) -> ReasonRules:
        bins = {
            name: {label: Wording(one.text, one.code) for label, one in own.items()}
            for name, own in self.bins.items()
        }
        fields: Fields = {**dict(self), "bins": bins}
        return ReasonRules(**fields)


class _SegmentEntry(Entry):
    name: str
    levels: tuple[str, ...]
    card: "CardEntry"


class _SegmentsEntry(Entry):
    by: str
    output: str
    cards: tuple[_SegmentEntry, ...] = Field(min_length=2)


class CardEntry(Entry):
    """The card of two classes. One with `segments` has no terms, and its model has their common bins."""

    scaling: Scaling
    intercept: _EstimateEntry
    correction: float
    standard_errors: Literal["model", "robust"] = "model"
    terms: tuple[_TermEntry | _JointEntry, ...]
    pairs: tuple[_PairEntry, ...] = ()
    dropped: dict[str, _DroppedEntry]
    warnings: tuple[str, ...]
    score_bands: Fields
    training_gini: float | None = None
    baselines: tuple[int | float, ...]
    reasons: _ReasonsEntry = Field(default_factory=_ReasonsEntry)
    notes: tuple[str, ...] = ()
    training_auc_se: float | None = None
    cutoff: int | float | None = None
    decision_labels: tuple[str, str] | None = None
    grades: GradeScale | None = None
    overrides: tuple[HandSetValue, ...] = ()
    unseen_log_odds: tuple[float, ...] = ()
    holdout_gini: float | None = None
    holdout_folds: int | None = None
    holdout_auc_se: float | None = None
    approval_rate: float | None = Field(default=None, ge=0, le=1)
    settings: dict[str, Any] = Field(default_factory=dict)
    segments: _SegmentsEntry | None = None
    model: Fields
    parent: str | None = None
    recounted: Fields | None = None
    recounted_points: tuple[float, ...] = ()

    @classmethod
    def of(cls, card: Card) -> "CardEntry":
        assert card.score_bands is not None
        fields = _shared_entries(card) | {
            **_attributes(card, _ALIKE_WITH_SCORE),
            "terms": [_term_entry(card, position) for position in range(len(card.estimates))],
            "pairs": [_PairEntry.of(card, pair) for pair in card.pairs],
            "score_bands": stored_feature(card.score_bands),
            "training_auc_se": _times(card.training_gini_se, 0.5),
            "holdout_auc_se": _times(card.holdout_gini_se, 0.5),
            "model": stored_model(card.model),
            "recounted": None if card.recounted is None else stored_model(card.recounted),
        }
        if not card.reason_rules.summed:
            # The settings of an older card are read off it again when it is loaded.
            del fields["settings"]
        if isinstance(card, SegmentedCard):
            cards = [vars(one) | {"card": cls.of(one.card)} for one in card.segments]
            fields["segments"] = {"by": card.by, "output": card.output, "cards": cards}
        return cls.model_validate(fields, from_attributes=True)

    def card(self) -> Card:
        model = read_model(self.model, Binary)
        names = [term.feature for term in self.terms]
        _require_same_features(names, model.only(()) if self.segments else model)
        pairs = tuple(entry.pair(model) for entry in self.pairs)
        terms = (*self.terms, *self.pairs)
        by_name = zip([*names, *(pair.name for pair in pairs)], terms, strict=True)
        card = Card(
            **_shared_fields(self),
            **_attributes(self, _ALIKE_WITH_SCORE),
            model=model,
            link="logistic",
            estimates=tuple(term.estimate() if isinstance(term, _TermEntry) else None for term in self.terms),
            points=tuple(term.points for term in terms),
            pairs=pairs,
            free={name: term.free() for name, term in by_name if isinstance(term, _FreeEntry)},
            reasons=tuple(term.reason for term in terms),
            score_bands=read_feature(self.score_bands, model.totals),
            training_gini_se=_times(self.training_auc_se, 2),
            holdout_gini_se=_times(self.holdout_auc_se, 2),
            recounted=None if self.recounted is None else read_model(self.recounted, Binary),
        )
        if self.segments:
            segments = tuple(Segment(one.name, one.levels, one.card.card()) for one in self.segments.cards)
            _require_common_bins(card, self.segments.by, segments)
            fields: Fields = {**vars(card), "segments": segments}
            return SegmentedCard(**fields, by=self.segments.by, output=self.segments.output)
        _require_baselines(card)
        _require_scaled_points(card)
        _require_known_terms(card)
        return card


class _MeanTermEntry(_EstimateEntry):
    feature: str
    reason: str | None = None
    # One for each of the feature's bins in `model`.
    points: tuple[float | None, ...]


class TableEntry(Entry):
    """The card of a continuous target. In version 1 it has no reasons."""

    link: Link
    # Points are centred, so nothing else would show that a feature was cut out of the file.
    features: tuple[str, ...]
    intercept: _EstimateEntry
    terms: tuple[_MeanTermEntry, ...]
    dropped: dict[str, _DroppedEntry]
    warnings: tuple[str, ...]
    prediction_bands: Fields
    training_gini: float | None
    baselines: tuple[float, ...] = ()
    reasons: _ReasonsEntry = Field(default_factory=_ReasonsEntry)
    holdout_gini: float | None = None
    holdout_folds: int | None = None
    holdout_gini_se: float | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    model: Fields

    @classmethod
    def of(cls, card: Card) -> "TableEntry":
        assert card.score_bands is not None
        terms = []
        reasons = card.reasons if card.has_reasons else [None] * len(card.points)
        by_feature = zip(card.model.names, reasons, card.points, card.estimates, strict=True)
        for name, reason, points, estimate in by_feature:
            assert estimate is not None
            terms.append({"feature": name, "reason": reason, "points": points, **estimate._asdict()})
        fields = _shared_entries(card) | {
            "link": card.link,
            "features": card.model.names,
            "terms": terms,
            "prediction_bands": stored_feature(card.score_bands),
            "holdout_gini_se": card.holdout_gini_se,
            "model": stored_model(card.model),
        }
        return cls.model_validate(fields, from_attributes=True)

    def card(self) -> Card:
        model = read_model(self.model, Continuous)
        _require_same_features([term.feature for term in self.terms], model)
        if odd := sorted(set(self.features) ^ set(model.names)):
            raise ValueError(f"its features and its terms differ in {listing(odd)}")
        estimates = tuple(term.estimate() for term in self.terms)
        for term, due in zip(self.terms, points_of_means(model, self.link, estimates), strict=True):
            found = np.array(term.points, np.float64)
            if len(found) != len(due) or not np.allclose(found, np.array(due, np.float64), 1e-9, 1e-12, True):
                raise ValueError(f"the points of {term.feature!r} are not those of its coefficient")
        card = Card(
            **_shared_fields(self),
            model=model,
            link=self.link,
            scaling=None,
            estimates=estimates,
            points=tuple(term.points for term in self.terms),
            standard_errors="robust",
            reasons=tuple(term.reason or term.feature for term in self.terms),
            score_bands=read_feature(self.prediction_bands, model.totals),
            holdout_gini_se=self.holdout_gini_se,
        )
        if self.baselines or any(term.reason for term in self.terms):
            _require_baselines(card)
        _require_known_terms(card)
        return card


def _shared_entries(card: Card) -> dict[str, Any]:
    """Returns the fields that both formats write alike."""
    return {
        **_attributes(card, _ALIKE),
        "intercept": card.intercept._asdict(),
        "dropped": card.dropped,
        "warnings": [f"{one} {one.action}" if one.action else str(one) for one in card.findings],
        "reasons": card.reason_rules,
    }


def _shared_fields(entry: CardEntry | TableEntry) -> dict[str, Any]:
    """Returns the card's fields that both formats read alike."""
    return {
        **_attributes(entry, _ALIKE),
        "intercept": entry.intercept.estimate(),
        "dropped": {name: Dropped(why.step, why.figure, why.reason) for name, why in entry.dropped.items()},
        "findings": tuple(Finding(UNCODED, Severity.WARNING, text) for text in entry.warnings),
        "reason_rules": entry.reasons.rules(),
    }


def _attributes(source: object, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _times(figure: float | None, factor: float) -> float | None:
    return None if figure is None else figure * factor


def _require_same_features(named: list[str], model: BinnedModel) -> None:
    if named != model.names:
        odd = listing(sorted(set(named) ^ set(model.names))) or "their order"
        raise ValueError(f"its terms and its bins differ in {odd}")


def _require_common_bins(whole: Card, by: str, segments: Sequence[Segment]) -> None:
    """Refuses segments that do not fit the card's model, whose rows would get another bin's points."""
    common = {feature.name: feature.bins for feature in whole.model.features}
    levels = [level for segment in segments for level in segment.levels]
    if by not in common or not set(levels) <= common[by].listed.keys():
        raise ValueError(f"its segments do not match the bins of {by!r}")
    for position, segment in enumerate(segments, 1):
        card = segment.card
        if card.scaling != whole.scaling:
            raise ValueError(f"the segment {segment.name!r} has another scale")
        if not segment.levels and position < len(segments):
            raise ValueError(f"the segment {segment.name!r} has no levels")
        for feature in card.model.features:
            bins = common.get(feature.name)
            if bins is None or len(common_bins([bins, feature.bins])) > len(bins):
                raise ValueError(f"its bins do not match those of {segment.title(feature.name)!r}")


def _require_scaled_points(card: Card) -> None:
    """Refuses a card that was edited, whose scores would disagree with its own probabilities."""
    expected = card.scale.points(card.intercept.coefficient, card.effects)
    differences = []
    for term, labels, stored, computed in zip(card.terms, card.labels, card.points, expected, strict=True):
        free = card.free.get(term.name)
        for values in (stored, computed, free.errors if free else stored):
            if len(values) != term.size:
                raise ValueError(f"{term.name!r} has {term.size} bins, but points for {len(values)}")
        for label, found, due in zip(labels, stored, computed, strict=True):
            if found != due and (found is None or due is None or abs(found - due) > 1e-6):
                differences.append(
                    f"{label[:30]!r} of {term.name[:30]!r} has {found} points, "
                    f"but its {'log-odds give' if free else 'coefficient gives'} {due}"
                )
    if len(differences) == sum(map(len, expected)):
        raise ValueError(f"a feature is lacking, or the intercept or scaling was changed: {differences[0]}")
    if differences:
        raise ValueError(differences[0])


def _require_baselines(card: Card) -> None:
    if len(card.baselines) != len(card.points):
        raise ValueError(f"it has {len(card.points)} features, but baselines for {len(card.baselines)}")


def _require_known_terms(card: Card) -> None:
    rules = card.reason_rules
    labels_of = {term.name: own for term, own in zip(card.terms, card.labels, strict=True)}
    unknown = [name for name in (*rules.codes, *rules.bins, *rules.never_given) if name not in labels_of]
    unknown += [one for name, own in rules.bins.items() for one in own if one not in labels_of.get(name, own)]
    if unknown:
        raise ValueError(f"its reasons name {listing(unknown)}, which it lacks")
