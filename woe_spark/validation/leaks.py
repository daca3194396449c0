"""How far features say the same thing, and which of them may be known only after the outcome."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from woe_spark.binning.bins import bin_columns, packed_bins
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.target import used_rows
from woe_spark.errors import listing
from woe_spark.findings import Finding, Severity
from woe_spark.results import written
from woe_spark.scans.aggregation import Aggregation, Scannable
from woe_spark.scans.batch import Batch, Floats
from woe_spark.scorecard.card import Card

_BLOCK_ROWS = 10_000
# Below these, a variance or an eigenvalue is rounding error.
_CONSTANT = 1e-14
_COLLINEAR = 1e-9
# A card can reach this by a leak that is spread over several features, such as an amount lent and one repaid.
_SUSPECT_GINI = 0.9
_NEAR_COPY = 0.7


@dataclass(frozen=True)
class Correlations:
    """The correlations of each term's WOE, or of its points where those are free. NaN for a constant term."""

    terms: tuple[str, ...]
    matrix: list[list[float]]
    vif: list[float]


@dataclass(frozen=True)
class TermCorrelations(Aggregation[Floats, Correlations]):
    """Sums the products of a scorecard's terms over packed rows."""

    card: Card

    @property
    def columns(self) -> list[str]:
        return [*self.card.model.target.columns, *bin_columns(self.card.model.features)]

    @cached_property
    def _values(self) -> list[Floats]:
        """For each term, the value of each bin or cell. Higher is safer."""
        model = self.card.model
        values = [-np.array(effects, float) for effects in self.card.effects]
        for position, (feature, estimate) in enumerate(zip(model.features, self.card.estimates, strict=True)):
            if estimate and not feature.hand_set.points:
                values[position] = model.sign * np.array(model.applied(feature), float)
        return list(map(np.nan_to_num, values))

    def empty(self) -> Floats:
        size = 1 + len(self.card.terms)
        return np.zeros((size, size))

    def summarise(self, batch: Batch) -> Floats:
        rows, outcomes = used_rows(batch, self.card.model.target)
        bins = packed_bins(rows, self.card.model.features)
        total = self.empty()
        for start in range(0, rows.size, _BLOCK_ROWS):
            block = [one[start : start + _BLOCK_ROWS] for one in bins]
            terms = zip(self.card.terms, self._values, strict=True)
            design = np.array(
                [np.ones(len(block[0])), *(own.take(term.entries(block)) for term, own in terms)]
            )
            if outcomes.weights is not None:
                design *= np.sqrt(outcomes.weights[start : start + _BLOCK_ROWS])
            total += design @ design.T
        return total

    def finish(self, state: Floats) -> Correlations:
        moments = state / state[0, 0]
        covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
        varies = np.diag(covariance) > _CONSTANT
        spread = np.sqrt(np.where(varies, np.diag(covariance), np.nan))
        matrix = covariance / np.outer(spread, spread)
        vif = np.full(len(spread), np.nan)
        among = matrix[np.ix_(varies, varies)]
        if varies.any() and np.linalg.eigvalsh(among)[0] > _COLLINEAR:
            vif[varies] = np.diag(np.linalg.inv(among))
        names = tuple(term.name for term in self.card.terms)
        return Correlations(names, (matrix.round(8) + 0.0).tolist(), vif.round(6).tolist())


@dataclass(frozen=True)
class ClosestTo(Aggregation[Floats, dict[str, float]]):
    """Finds the largest absolute correlation of each feature's WOE or mean with that of the chosen ones."""

    model: BinnedModel
    chosen: Sequence[str]

    @property
    def columns(self) -> list[str]:
        return [*self.model.target.columns, *bin_columns(self.model.features)]

    @cached_property
    def _standardised(self) -> list[Floats]:
        """Each feature's values, scaled by the model's own counts, which are those of the training rows."""
        standardised = []
        for feature in self.model.features:
            shares = feature.counts / feature.counts.sum()
            values = np.array(feature.values[0])
            centred = values - shares @ values
            standardised.append(centred / (np.sqrt(shares @ centred**2) or 1))
        return standardised

    def empty(self) -> Floats:
        return np.zeros((len(self.model.features), len(self.chosen)))

    def summarise(self, batch: Batch) -> Floats:
        rows, outcomes = used_rows(batch, self.model.target)
        bins = packed_bins(rows, self.model.features)
        weights = 1 if outcomes.weights is None else outcomes.weights
        places = map(self.model.names.index, self.chosen)
        chosen = np.array([self._standardised[place].take(bins[place]) * weights for place in places])
        features = zip(self._standardised, bins, strict=True)
        return np.array([chosen @ values.take(own) for values, own in features])

    def finish(self, state: Floats) -> dict[str, float]:
        closest = np.abs(state).max(axis=1) / self.model.totals.weight
        return dict(zip(self.model.names, closest.round(8).tolist(), strict=True))


@dataclass(frozen=True)
class Leaks:
    """Features that are too strong to be believed, the strongest first."""

    suspects: Sequence[str]
    near_copies: Sequence[str]
    # The value of features.exclude that leaves them out, with what it left out before.
    exclude: Sequence[str]
    text: str

    @written
    def line(self) -> str:
        """The setting to paste. A list of strings in JSON is one in TOML and Python too."""
        return f"exclude = {json.dumps(list(self.exclude), ensure_ascii=False)}"

    @property
    def advice(self) -> str:
        return "To check, run again with this under [features]:"

    @property
    def finding(self) -> Finding:
        action = "Find out when each is recorded, and run again with those that come too late excluded."
        return Finding("card_leaks", Severity.CRITICAL, self.text, action=action)


def suspected_leaks(
    card: Card, model: BinnedModel, train: Scannable, holdout_gini: float | None, excluded: Sequence[str]
) -> Leaks | None:
    """Return the suspects if the card rests on one of them, or on a near copy of one.

    Those that selection left out are listed too, as they would take the others' place in a rerun.
    """
    model = model.only(one.name for one in model.features if not one.stored)
    ranked = _strongest_first(model)
    on_card = [name for name in ranked if name in card.model.names]
    suspects = _too_strong(model)
    if card.has_score and (holdout_gini or 0) > _SUSPECT_GINI and on_card[0] not in suspects:
        suspects.append(on_card[0])
    if not suspects:
        return None
    closest = train.result_of(ClosestTo(model, suspects))
    copies = [name for name in ranked if name not in suspects and closest[name] >= _NEAR_COPY]
    if not {*suspects, *copies} & set(on_card):
        return None
    exclude = list(dict.fromkeys([*excluded, *suspects, *copies]))
    return Leaks(suspects, copies, exclude, _suspicion(suspects, copies, holdout_gini))


def leaks_on(card: Card) -> Leaks | None:
    """Return the suspects of a card that is shown without its rows, so that no copies can be looked for."""
    suspects = _too_strong(card.model)
    return Leaks(suspects, [], suspects, _suspicion(suspects, [], None)) if suspects else None


def _strongest_first(model: BinnedModel) -> list[str]:
    return [one.name for one in sorted(model.features, key=lambda one: (-model.strength(one), one.name))]


def _too_strong(model: BinnedModel) -> list[str]:
    strong = model.only(one.name for one in model.features if model.strength(one) > model.kind.leak_strength)
    return _strongest_first(strong)


def _suspicion(suspects: Sequence[str], copies: Sequence[str], gini: float | None) -> str:
    figure = "these figures" if gini is None else f"a Gini of {gini:.3f} on unseen rows"
    they = "it is" if len(suspects) == 1 else "they are"
    text = (
        f"Suspected leakage in {listing(suspects)}. "
        f"Do not trust {figure} unless {they} known before the outcome."
    )
    return f"{text} Near copies: {listing(copies)}." if copies else text
