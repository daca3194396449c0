"""`scorecard.json`, format version 3. It holds the model of the card's features, so it stands alone."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from woe_spark.binning.model import WoeModel
from woe_spark.errors import listing
from woe_spark.scorecard.card import Card, Dropped, Estimate, FreeLogOdds, HandSet, Scaling
from woe_spark.scorecard.grade_scale import GradeScale
from woe_spark.scorecard.terms import Axis, Baseline, Pair, ReasonRules, Term, Wording, pair_name

from .model_file import Entry, FeatureEntry, ModelEntry

VERSION = 3


class EstimateEntry(Entry):
    coefficient: float
    standard_error: float | None
    p_value: float | None

    def estimate(self) -> Estimate:
        return Estimate(self.coefficient, self.standard_error, self.p_value)


class _TermEntry(EstimateEntry):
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
    """Its points, log-odds and counts are by cell, row by row."""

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

    def pair(self, model: WoeModel) -> Pair:
        name, axes = pair_name(*self.features), []
        for feature, groups in zip(self.features, self.groups, strict=True):
            if feature not in model.names or len(groups) != len(model.feature(feature).bins):
                raise ValueError(f"the pair {name!r} does not match the bins of {feature!r}")
            axes.append(Axis(model.names.index(feature), groups))
        term, by_cell = Term(name, tuple(axes)), (self.rows, self.non_events, self.events)
        if {*map(len, by_cell)} != {term.size} or None in self.points:
            raise ValueError(f"the pair {name!r} lacks a cell")
        return Pair(term, *by_cell)


def _term_entry(card: Card, position: int) -> _TermEntry | _JointEntry:
    name, estimate = card.model.names[position], card.estimates[position]
    if estimate is None:
        return _JointEntry(feature=name, **_FreeEntry.fields_of(card, position))
    return _TermEntry(
        feature=name, reason=card.reasons[position], points=card.points[position], **estimate._asdict()
    )


class DroppedEntry(Entry):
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

    @classmethod
    def of(cls, rules: ReasonRules) -> "_ReasonsEntry":
        bins = {
            name: {label: one._asdict() for label, one in own.items()} for name, own in rules.bins.items()
        }
        return cls.model_validate(vars(rules) | {"bins": bins})

    def rules(self) -> ReasonRules:
        bins = {
            name: {label: Wording(one.text, one.code) for label, one in own.items()}
            for name, own in self.bins.items()
        }
        return ReasonRules(
            self.codes, bins, self.never_given, self.baseline, self.band, self.summed, self.fallback
        )


class CardEntry(Entry):
    scaling: Scaling
    intercept: EstimateEntry
    correction: float
    standard_errors: Literal["model", "robust"] = "model"
    terms: tuple[_TermEntry | _JointEntry, ...]
    pairs: tuple[_PairEntry, ...] = ()
    dropped: dict[str, DroppedEntry]
    warnings: tuple[str, ...]
    score_bands: FeatureEntry
    training_gini: float | None = None
    baselines: tuple[int | float, ...]
    reasons: _ReasonsEntry = Field(default_factory=_ReasonsEntry)
    notes: tuple[str, ...] = ()
    training_auc_se: float | None = None
    cutoff: int | float | None = None
    grades: GradeScale | None = None
    overrides: tuple[HandSet, ...] = ()
    unseen_log_odds: tuple[float, ...] = ()
    holdout_gini: float | None = None
    holdout_auc_se: float | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    model: ModelEntry

    @classmethod
    def of(cls, card: Card) -> "CardEntry":
        assert card.score_bands is not None
        return cls(
            scaling=card.scaling,
            intercept=EstimateEntry(**card.intercept._asdict()),
            correction=card.correction,
            standard_errors=card.standard_errors,
            terms=tuple(_term_entry(card, position) for position in range(len(card.estimates))),
            pairs=tuple(_PairEntry.of(card, pair) for pair in card.pairs),
            dropped={name: DroppedEntry(**why._asdict()) for name, why in card.dropped.items()},
            warnings=card.warnings,
            score_bands=FeatureEntry.of(card.score_bands),
            training_gini=card.training_gini,
            baselines=card.baselines,
            reasons=_ReasonsEntry.of(card.reason_rules),
            notes=card.notes,
            training_auc_se=card.training_auc_se,
            cutoff=card.cutoff,
            grades=card.grades,
            overrides=card.overrides,
            unseen_log_odds=card.unseen_log_odds,
            holdout_gini=card.holdout_gini,
            holdout_auc_se=card.holdout_auc_se,
            settings=dict(card.settings),
            model=ModelEntry.of(card.model),
        )

    def card(self) -> Card:
        model = self.model.model()
        named = [term.feature for term in self.terms]
        if named != model.names:
            odd = listing(sorted(set(named) ^ set(model.names))) or "their order"
            raise ValueError(f"its terms and its bins differ in {odd}")
        pairs, terms = tuple(entry.pair(model) for entry in self.pairs), (*self.terms, *self.pairs)
        by_name = zip([*named, *(pair.name for pair in pairs)], terms, strict=True)
        card = Card(
            model,
            self.intercept.estimate(),
            self.correction,
            tuple(term.estimate() if isinstance(term, _TermEntry) else None for term in self.terms),
            self.scaling,
            points=tuple(term.points for term in terms),
            reasons=tuple(term.reason for term in terms),
            dropped={name: Dropped(why.step, why.figure, why.reason) for name, why in self.dropped.items()},
            warnings=self.warnings,
            score_bands=self.score_bands.feature(),
            training_gini=self.training_gini,
            baselines=self.baselines,
            reason_rules=self.reasons.rules(),
            notes=self.notes,
            training_auc_se=self.training_auc_se,
            cutoff=self.cutoff,
            grades=self.grades,
            overrides=self.overrides,
            unseen_log_odds=self.unseen_log_odds,
            holdout_gini=self.holdout_gini,
            holdout_auc_se=self.holdout_auc_se,
            settings=self.settings,
            pairs=pairs,
            standard_errors=self.standard_errors,
            free={name: term.free() for name, term in by_name if isinstance(term, _FreeEntry)},
        )
        _require_consistent(card)
        _require_known_terms(card)
        return card


def _require_consistent(card: Card) -> None:
    """A card that was edited would give scores that disagree with its own probabilities."""
    if len(card.baselines) != len(card.points):
        raise ValueError(f"it has {len(card.points)} features, but baselines for {len(card.baselines)}")
    expected = card.scaling.points(card.intercept.coefficient, card.log_odds)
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


def _require_known_terms(card: Card) -> None:
    rules = card.reason_rules
    labels_of = {term.name: own for term, own in zip(card.terms, card.labels, strict=True)}
    unknown = [name for name in (*rules.codes, *rules.bins, *rules.never_given) if name not in labels_of]
    unknown += [one for name, own in rules.bins.items() for one in own if one not in labels_of.get(name, own)]
    if unknown:
        raise ValueError(f"its reasons name {listing(unknown)}, which it lacks")
