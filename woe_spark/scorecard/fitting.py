"""Fits a card on packed rows, for any kind of target and by either method.

`Candidates` says how to pack the rows, and `fit_card` does everything that reads the packed training rows.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from woe_spark.binning.bins import BinNumbers, Bins, bin_columns
from woe_spark.binning.counts import Counts
from woe_spark.binning.model import BinnedModel, HandSet
from woe_spark.errors import NoFeatures, NothingSelected, SettingsError, WoeSparkError, listing, suggestion
from woe_spark.findings import Finding, Severity
from woe_spark.results import OPTIONAL
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.batch import Floats
from woe_spark.settings import FitSettings, ScorecardSettings, SelectionSettings, Settings

from .card import Card, HandSetValue
from .carried import to_store
from .caution import with_cautious_woe, with_credible_woe
from .figures import with_training_figures
from .fitter import Fitted, Fitter, Shortlist, empty_card, gini_costs, gini_of
from .joint.curves import named_pairs
from .joint.fitter import JointFitter
from .passes import SlicesToBins, WoeCardScores, as_packed_by
from .reasons import check_reasons, with_wording
from .rejects import RejectInference, RejectSummary, check_inference, infer
from .selection import MAX_CANDIDATES, MeanSelection, Selection, Unbinned, WoeSelection, unbinned_of
from .slices import Slices, to_bins
from .woe_fitter import WoeFitter

_FITTERS: dict[str, Fitter] = {"woe": WoeFitter(), "joint": JointFitter()}


def check_card_settings(settings: Settings, columns: Collection[str]) -> None:
    """Refuses the mistakes in a card's settings that show before any row is read."""
    if absent := [name for name in settings.selection.drop if name not in columns]:
        hint = suggestion(absent[0], columns) or " Remove it."
        raise SettingsError(f"selection.drop names {listing(absent)}, not a feature.{hint}")
    check_inference(settings)
    check_reasons(settings.scorecard, columns, has_cutoff=bool(settings.strategy and settings.strategy.rule))


def settings_for_bins(settings: FitSettings, scorecard: ScorecardSettings) -> FitSettings:
    """Returns the settings by which to bin the features of a card that is yet to be fitted."""
    return _FITTERS[scorecard.method].settings_for_bins(settings)


@dataclass(frozen=True)
class Candidates:
    """The features that a card may use, and how their rows are packed.

    Attributes:
        binned: Every feature, as it is binned on its own.
        bin_settings: The settings of those bins.
        slices: What the rows are packed as, or nothing if they are packed as the bins.
        unbinned: What the fine counts say of each feature's values.
        is_given: Whether the bins came without counts. Their WOE is then taken as it is, also in thin bins.
    """

    binned: BinnedModel
    bin_settings: FitSettings
    slices: Sequence[Slices]
    unbinned: Mapping[str, Unbinned]
    is_given: bool

    @classmethod
    def of(
        cls,
        model: BinnedModel,
        settings: ScorecardSettings,
        bin_settings: FitSettings,
        counts: Counts | None = None,
    ) -> "Candidates":
        """Takes a model that `settings_for_bins` made from `counts`, or without counts any model's bins."""
        cardable = _cardable(model)
        unbinned = {} if counts is None else unbinned_of(cardable, counts)
        slices = _FITTERS[settings.method].slices(cardable, counts, bin_settings)
        slices = [replace(one, unbinned=unbinned.get(one.name, Unbinned())) for one in slices]
        return cls(model, bin_settings, slices, unbinned, is_given=counts is None)

    @cached_property
    def model(self) -> BinnedModel:
        """The features that are packed."""
        return _cardable(self.binned)

    @property
    def step(self) -> BinNumbers:
        """The step that packs rows."""
        return BinNumbers.of(self.slices or self.model.features)

    @property
    def columns(self) -> list[str]:
        """The columns that `step` adds."""
        return bin_columns(self.model.features)

    @property
    def counted(self) -> dict[str, tuple[Bins, Floats]]:
        """By feature, what it is packed as, and the training rows that were counted in each part."""
        if self.slices:
            return {one.name: (one.bins, one.tallies[:, 0]) for one in self.slices}
        return {one.name: (one.bins, np.array(one.rows, float)) for one in self.model.features}

    @property
    def hand_set(self) -> dict[str, HandSet]:
        return {one.name: one.hand_set for one in self.slices or self.model.features}

    def on_bins(self, rows: Scannable) -> Scannable:
        """Returns packed rows as the bins of `model`."""
        return to_bins(self.slices, self.model.features).applied_to(rows)

    def shortlist(self, settings: Settings, selects: bool, psi: Mapping[str, float]) -> Shortlist:
        """Takes the steps of selection that need no rows. A fit reads only the features that are left."""
        fitter = _FITTERS[settings.scorecard.method]
        has_woe = self.binned.kind.has_events
        model = with_cautious_woe(self.binned) if has_woe and not self.is_given else self.binned
        selection: Selection | None = None
        if selects:
            limits = fitter.limits(self._limits(settings))
            if has_woe:
                both = zip(model.features, self.binned.features, strict=True)
                cautious = [now.name for now, counted in both if now != counted]
                selection = WoeSelection(model, limits, psi, self.unbinned, cautious, not fitter.finds_bins)
            else:
                selection = MeanSelection(model, limits, psi, self.unbinned)
            selection.one_by_one()
            model = model.only(selection.remaining(model.names))
        _require_few_levels_and_features(model)
        if has_woe:
            model = with_credible_woe(model)
        slices = [one for one in self.slices if one.name in model.names]
        return Shortlist(model, model if self.is_given else self.binned, slices, self.bin_settings, selection)

    def _limits(self, settings: Settings) -> SelectionSettings:
        """Also keeps the features that are in a named pair or have hand-set values, unless dropped."""
        limits = settings.selection
        fitter = _FITTERS[settings.scorecard.method]
        wanted = [name for name, hand_set in self.hand_set.items() if fitter.keeps(hand_set)]
        wanted += [name for pair in named_pairs(settings.scorecard, self.binned.names) for name in pair]
        keep = tuple(dict.fromkeys([*limits.keep, *(name for name in wanted if name not in limits.drop)]))
        if limits.max_features and len(limits.keep) <= limits.max_features < len(keep):
            raise SettingsError(
                f"Pairs, hand-set values and selection.keep need {len(keep)} features. "
                "Raise selection.max_features."
            )
        return limits.model_copy(update={"keep": keep})


def _cardable(model: BinnedModel) -> BinnedModel:
    return model.only(feature.name for feature in model.features if not feature.stored)


def _require_few_levels_and_features(model: BinnedModel) -> None:
    if stored := [feature.name for feature in model.features if feature.stored]:
        raise SettingsError(f"{listing(stored)} has too many levels for a card. Give it another method.")
    if len(model.features) > MAX_CANDIDATES:
        raise SettingsError(
            f"{len(model.features):,} features exceed the regression's limit of {MAX_CANDIDATES:,}. "
            "Let selection choose among them, or keep fewer."
        )


@dataclass(frozen=True)
class OverrideCost(HandSetValue):
    """A hand-set value, with its cost in Gini on the holdout too."""

    holdout_gini_cost: float | None


@dataclass(frozen=True)
class Comparison:
    """A card against simpler ones, on the holdout.

    Attributes:
        woe_holdout_gini: The Gini of the WOE card without pairs, if the card is another.
        overrides: What each hand-set value costs, if there are any.
    """

    woe_holdout_gini: float | None = field(default=None, metadata=OPTIONAL)
    overrides: list[OverrideCost] | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True)
class CardFit:
    """A fitted card, and what is needed to validate it.

    Attributes:
        card: It lacks only its cut-off and grades, and then `settle_reasons`.
        model: Every feature. Unless the card has segments, those on it have its bins.
        packed_by: The step that packed the rows.
        rival: The simpler card that it is tested against: a WOE card, or the one without segments.
        fitted: What the fitter returned, if one made the whole card.
        inference: How rejects were inferred, if any were.
    """

    card: Card
    model: BinnedModel
    packed_by: BinNumbers
    rival: Card | None = None
    fitted: Fitted | None = None
    inference: RejectInference | None = None

    @property
    def against_woe(self) -> bool:
        return self.rival is not None and not self.card.segments

    def on_bins(self, rows: Scannable) -> Scannable:
        """Returns packed rows as the card's bins, with the scores of any rival for a paired test."""
        if self.rival is not None:
            rows = rows.derive(WoeCardScores(self.rival, self._to_bins(self.rival.model)))
        return self._to_bins(self.card.model).applied_to(rows)

    def on_model(self, rows: Scannable) -> Scannable:
        return self._to_bins(self.model).applied_to(rows)

    def _to_bins(self, model: BinnedModel) -> SlicesToBins:
        return as_packed_by(self.packed_by, BinNumbers.of(_cardable(model).features))

    def comparison(self, holdout: Scannable) -> Comparison:
        """Measures on the packed holdout what the pairs gain and what the hand-set values cost."""
        fitted = self.fitted
        if fitted is None:
            return Comparison()
        rows = self.on_model(holdout)
        woe_gini = None if fitted.before_pairs is None else gini_of(fitted.before_pairs, rows)
        costs = zip(fitted.card.overrides, gini_costs(fitted.card, fitted.without, rows), strict=True)
        overrides = [OverrideCost(**vars(value), holdout_gini_cost=cost) for value, cost in costs]
        return Comparison(woe_gini, overrides or None)

    def reject_summary(self, card: Card, holdout: Scannable) -> RejectSummary | None:
        """Compares the finished card with that of the accepts alone, if rejects were inferred."""
        return None if self.inference is None else self.inference.summary(card, self.on_bins(holdout))


def fit_card(
    candidates: Candidates,
    rows: Scannable,
    settings: Settings,
    *,
    selects: bool = True,
    psi: Mapping[str, float] | None = None,
    rejects: Scannable | None = None,
    against_woe: bool = False,
    or_empty: bool = False,
) -> CardFit:
    """Selects features, fits their points, infers rejects and words the reasons.

    Args:
        candidates: The features.
        rows: The training rows, packed by `candidates.step`.
        settings: Its sections `[selection]`, `[scorecard]` and `[rejects]` are followed.
        selects: If false, every feature is used.
        psi: Each feature's PSI from train to holdout. Selection sees nothing else of the holdout.
        rejects: The training rejects, packed alike.
        against_woe: Whether to fit a WOE card too, if the card finds bins of its own.
        or_empty: Whether to return an empty card, and not fail, if no feature is left.
    """
    fitter = _FITTERS[settings.scorecard.method]
    try:
        shortlist = candidates.shortlist(settings, selects, psi or {})
        fitted = fitter.fit(shortlist, rows, settings.scorecard)
        dropped = shortlist.selection.dropped if shortlist.selection else {}
    except NoFeatures as error:
        allowed = candidates.model.only(set(candidates.model.names) - set(settings.selection.drop))
        if not or_empty or not allowed.features:
            raise
        fitted = Fitted(empty_card(allowed, allowed.totals.mean, settings.scorecard, str(error)))
        dropped = dict(error.dropped) if isinstance(error, NothingSelected) else {}
    card = _documented(replace(fitted.card, dropped=dropped), candidates, settings)

    as_bins = to_bins(candidates.slices, card.model.features)
    train = as_bins.applied_to(rows)
    inference = None
    if rejects is not None and settings.rejects is not None:
        inference = infer(card, train, as_bins.applied_to(rejects), settings.rejects)
        card = inference.card
    card = with_wording(card, settings.scorecard)
    card = with_training_figures(card, train, inference.reject_weights if inference else None)

    model = candidates.binned
    woe_card = None
    if fitter.finds_bins:
        on_card = {feature.name: feature for feature in card.model.features}
        model = replace(model, features=tuple(on_card.get(one.name, one) for one in model.features))
        if against_woe:
            woe_card = _woe_card(candidates, rows, settings, selects, psi or {})
    return CardFit(card, model, candidates.step, woe_card, fitted, inference)


def _woe_card(
    candidates: Candidates, rows: Scannable, settings: Settings, selects: bool, psi: Mapping[str, float]
) -> Card | None:
    """Fits a WOE card without pairs. It is only for comparison, so it is no failure if there can be none."""
    scorecard = settings.scorecard.model_copy(update={"method": "woe", "pairs": 0})
    settings = settings.model_copy(update={"scorecard": scorecard})
    try:
        shortlist = replace(candidates, slices=()).shortlist(settings, selects, psi)
        return WoeFitter().fit(shortlist, candidates.on_bins(rows), scorecard).card
    except WoeSparkError:
        return None


def _documented(card: Card, candidates: Candidates, settings: Settings) -> Card:
    """Records on the card how it was built, and what was asked for in vain."""
    notes = card.notes
    if settings.scorecard.pairs and not card.pairs:
        notes += ("No pair adds more than noise would, so the card has none.",)
    findings = list(card.findings)
    for name, hand_set in candidates.hand_set.items():
        if (hand_set.woe or hand_set.points) and name not in card.used_features:
            text = "It is not on the card, so its hand-set values have no effect there."
            action = "Name it in selection.keep, or remove the values."
            findings.append(Finding("hand_set_unused", Severity.WARNING, text, name, action))
    model = replace(card.model, card_settings={})
    return replace(card, model=model, findings=tuple(findings), notes=notes, settings=to_store(settings))
