"""What a way to fit a card has to provide, and the steps from log-odds to points that both ways share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from woe_spark.binning.model import BinnedModel, Feature, HandSet
from woe_spark.errors import SettingsError
from woe_spark.findings import Finding, Severity
from woe_spark.results import known
from woe_spark.scans.aggregation import Scannable

from .card import ByEntry, Card, Estimate, FreeLogOdds, Link, Scaling, extremes, logit
from .caution import points_of_means
from .passes import PREDICTION, CardScores
from .ranges import exact_auc
from .terms import Axis, Pair, Term, trusted_entries

if TYPE_CHECKING:
    from woe_spark.binning.counts import Counts
    from woe_spark.settings import FitSettings, ScorecardSettings, SelectionSettings

    from .selection import Selection
    from .slices import Slices

# A scale that rounding takes out of its range is narrowed at both ends by this share of it, until it fits.
_MARGIN_STEP = 0.0005


@dataclass(frozen=True)
class Shortlist:
    """The features that a fitter starts from: those that passed the steps that judge each alone."""

    model: BinnedModel
    # With their WOE before any caution, to tell the reader where the two differ.
    counted: BinnedModel
    slices: Sequence[Slices]
    bin_settings: FitSettings
    # None if every feature is to be used.
    selection: Selection | None
    # The rows and columns to keep for the pairs that the settings name. Without them they are searched for.
    pairs: Sequence[Term] = ()


@dataclass(frozen=True)
class Fitted:
    """A card with its points, and the cards that it can be compared with."""

    card: Card
    # For each of its `overrides`, the card that is refitted without that value.
    without: Sequence[Card] = ()
    before_pairs: Card | None = None


class Fitter(ABC):
    """A value of `scorecard.method`. Nothing outside the fitters depends on which one it is."""

    # Whether the card's bins may differ from those that each feature has on its own.
    finds_bins: ClassVar[bool] = False

    def settings_for_bins(self, settings: FitSettings) -> FitSettings:
        """Returns the settings by which each feature is first binned on its own."""
        return settings

    def slices(self, model: BinnedModel, counts: Counts | None, settings: FitSettings) -> Sequence[Slices]:
        """Returns what to pack the rows as, or nothing for the model's bins. Without counts those stay."""
        return ()

    def limits(self, limits: SelectionSettings) -> SelectionSettings:
        """Returns the limits of selection as they apply to its cards."""
        return limits

    @abstractmethod
    def keeps(self, hand_set: HandSet) -> bool:
        """Whether a feature with these hand-set values passes selection."""

    @abstractmethod
    def fit(self, shortlist: Shortlist, rows: Scannable, settings: ScorecardSettings) -> Fitted:
        """Selects and regresses on the packed training rows."""


def scaling_of(settings: ScorecardSettings) -> Scaling:
    """Returns the scale that the settings give. With a range it is provisional, until `on_one_scale`."""
    return Scaling(
        settings.base_score,
        settings.base_odds,
        settings.points_to_double,
        settings.whole_points,
        settings.range,
    )


def correction_for(settings: ScorecardSettings, sample_rate: float) -> float:
    """Returns the shift in log-odds from the sample's event rate to the population's."""
    return round(logit(settings.population_event_rate or sample_rate) - logit(sample_rate), 10)


def scaled_card(
    model: BinnedModel,
    intercept: Estimate,
    estimates: tuple[Estimate | None, ...],
    sample_rate: float,
    settings: ScorecardSettings,
    findings: Iterable[Finding],
    pairs: tuple[Pair, ...] = (),
    free: Mapping[str, FreeLogOdds] | None = None,
) -> Card:
    """Returns the card of log-odds that were fitted on a sample with this event rate."""
    findings = list(findings)
    correction = correction_for(settings, sample_rate)
    if correction:
        text = (
            f"Probabilities are for an event rate of {settings.population_event_rate:.2%}, so they are not "
            f"calibrated to this sample's {sample_rate:.2%}."
        )
        findings.append(Finding("set_to_population", Severity.NOTE, text))
    card = Card(
        model,
        "logistic",
        scaling_of(settings),
        intercept._replace(coefficient=round(intercept.coefficient + correction, 10)),
        estimates,
        correction=correction,
        pairs=pairs,
        free=free or {},
        findings=tuple(dict.fromkeys(findings)),
    )
    return with_points(card)


def empty_card(model: BinnedModel, mean: float, settings: ScorecardSettings, cause: str) -> Card:
    """Returns the card that gives every row the mean outcome. It keeps one feature to hold its points."""
    model = model.only(model.names[:1])
    text = f"With no feature left, the card is empty: every row gets the mean outcome. {cause}"
    finding = Finding("empty_card", Severity.CRITICAL, text, action="Add rows, or features that tell more.")
    no_effect = (Estimate(0.0, None, None),)
    if model.kind.has_events:
        intercept = Estimate(logit(mean), None, None)
        return scaled_card(model, intercept, no_effect, mean, settings, [finding])
    return card_of_means(model, "identity", Estimate(mean, None, None), no_effect, [finding])


def card_of_means(
    model: BinnedModel,
    link: Link,
    intercept: Estimate,
    estimates: tuple[Estimate, ...],
    findings: Iterable[Finding],
) -> Card:
    """Returns the card of a continuous target, whose points are its effects."""
    points = points_of_means(model, link, estimates)
    card = Card(model, link, None, intercept, estimates, points)
    return replace(card, standard_errors="robust", findings=tuple(findings))


def stretched(free: FreeLogOdds, factor: float) -> FreeLogOdds:
    """Multiplies a term's log-odds, and so their errors."""
    return free._replace(values=times(free.values, factor), errors=times(free.errors, abs(factor)))


def times(values: ByEntry, factor: float) -> ByEntry:
    return tuple(None if value is None else round(factor * value, 10) + 0.0 for value in values)


def with_points(card: Card) -> Card:
    """Scales the card's log-odds to points. What training never saw gets the lowest well-filled ones."""
    card = replace(card, unseen_log_odds=())
    riskiest = list(map(_riskiest, card.tables, card.effects))
    unseen = tuple(log_odds[entry] or 0.0 for log_odds, entry in zip(card.effects, riskiest, strict=True))
    of_pairs = zip(card.pairs, riskiest[len(card.model.features) :], strict=True)
    pairs = tuple(_regrouped(card, pair, entry) for pair, entry in of_pairs)
    [card] = on_one_scale([replace(card, unseen_log_odds=unseen, pairs=pairs)])
    return card


def on_one_scale(cards: Sequence[Card], earlier: Scaling | None = None) -> list[Card]:
    """Gives the cards the points of their log-odds.

    If they have a range, they fill it between them, unless an `earlier` scale keeps all their scores in it.
    """
    scaling = earlier or cards[0].scale
    if scaling.range is not None and not (earlier and _stay_within(cards, earlier, *scaling.range)):
        if any(feature.hand_set.points for card in cards for feature in card.model.features):
            raise SettingsError(
                "scorecard.range derives the scale from the fit, so points cannot be set by hand. "
                "Set base_score and points_to_double instead."
            )
        scaling = _filling_range(cards, *scaling.range)
    return [
        replace(card, scaling=scaling, points=scaling.points(card.intercept.coefficient, card.effects))
        for card in cards
    ]


def _filling_range(cards: Sequence[Card], low: float, high: float) -> Scaling:
    """Returns the widest scale on which no choice of one entry from each term scores outside the range."""
    given = cards[0].scale
    ends = [card.intercept.coefficient + end for card in cards for end in extremes(card.effects)]
    doublings = (max(ends) - min(ends)) / math.log(2)
    middle = (max(ends) + min(ends)) / 2
    digits = 4 - math.floor(math.log10(high - low))
    for margin in np.arange(0, 0.45, _MARGIN_STEP).tolist():
        # The scores of a card that tells little or nothing are not stretched beyond one doubling.
        to_double = round((high - low) * (1 - 2 * margin) / max(doublings, 1), digits)
        base_score = (low + high) / 2 + to_double * (middle + math.log(given.base_odds)) / math.log(2)
        scaling = replace(given, base_score=round(base_score, digits), points_to_double=to_double)
        if _stay_within(cards, scaling, low, high):
            return scaling
    raise SettingsError(
        f"scorecard.range = [{low:g}, {high:g}] is too narrow for this card's whole points. "
        "Widen it, or set scorecard.whole_points = false."
    )


def _stay_within(cards: Sequence[Card], scaling: Scaling, low: float, high: float) -> bool:
    points = (scaling.points(card.intercept.coefficient, card.effects) for card in cards)
    return all(low <= score <= high for own in points for score in extremes(own))


def _riskiest(table: Feature | Pair, log_odds: ByEntry) -> int:
    return int(np.where(trusted_entries(table), np.array(log_odds, float), -np.inf).argmax())


def _regrouped(card: Card, pair: Pair, entry: int) -> Pair:
    """Moves the bins that training never saw to the row and the column of this entry."""
    axes = []
    for axis, into in zip(pair.term.axes, np.unravel_index(entry, pair.term.shape), strict=True):
        groups = np.array(axis.groups)
        feature = card.model.features[axis.feature]
        moved = np.array(feature.rows) == 0 if feature.empty_bin == "worst" else card.unseen(axis.feature)
        # A row or column keeps at least one bin.
        moved &= np.isin(groups, groups[~moved])
        axes.append(Axis(axis.feature, tuple(np.where(moved, into, groups).tolist())))
    return replace(pair, term=replace(pair.term, axes=tuple(axes)))


def gini_of(card: Card, rows: Scannable) -> float | None:
    """Returns the Gini of the probability on packed rows, or None if they hold only one class."""
    auc = known(exact_auc(rows.derive(CardScores(card)), card.model.target, PREDICTION))
    return None if auc is None else 2 * auc - 1


def gini_costs(card: Card, others: Sequence[Card], rows: Scannable) -> list[float | None]:
    """Returns the Gini that each of the other cards has above the card's."""
    if not others:
        return []
    own = gini_of(card, rows)
    ginis = [gini_of(other, rows) for other in others]
    return [None if own is None or gini is None else round(gini - own, 8) + 0.0 for gini in ginis]
