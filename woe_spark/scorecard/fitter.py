"""What a way to fit a card has to provide, and the steps from log-odds to points that both ways share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from woe_spark.binning.model import BinnedModel, Feature, HandSet
from woe_spark.findings import Finding, Severity
from woe_spark.results import known
from woe_spark.scans.aggregation import Scannable

from .card import ByEntry, Card, Estimate, FreeLogOdds, Scaling, logit
from .passes import PREDICTION, CardScores
from .ranges import exact_auc
from .terms import Axis, Pair

if TYPE_CHECKING:
    from woe_spark.binning.counts import Counts
    from woe_spark.settings import FitSettings, ScorecardSettings, SelectionSettings

    from .selection import Selection
    from .slices import Slices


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
    return Scaling(settings.base_score, settings.base_odds, settings.points_to_double, settings.whole_points)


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


def with_points(card: Card) -> Card:
    """Scales the card's log-odds to points. What training never saw gets the lowest well-filled ones."""
    card = replace(card, unseen_log_odds=())
    riskiest = list(map(_riskiest, card.tables, card.effects))
    unseen = tuple(log_odds[entry] or 0.0 for log_odds, entry in zip(card.effects, riskiest, strict=True))
    of_pairs = zip(card.pairs, riskiest[len(card.model.features) :], strict=True)
    pairs = tuple(_regrouped(card, pair, entry) for pair, entry in of_pairs)
    card = replace(card, unseen_log_odds=unseen, pairs=pairs)
    return replace(card, points=card.scale.points(card.intercept.coefficient, card.effects))


def _riskiest(table: Feature | Pair, log_odds: ByEntry) -> int:
    """Returns the riskiest of the well-filled entries or, failing those, of any with rows."""
    filled = np.array(table.rows) > 0
    trusted = filled & ~table.thin
    among = trusted if trusted.any() else filled
    return int(np.where(among, np.array(log_odds, float), -np.inf).argmax())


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
