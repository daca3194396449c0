"""WOE and points that are set by hand, and what each costs."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from woe_spark.binning.bins import PROBABILITY
from woe_spark.binning.model import Feature, HandSet, WoeModel, with_judgement
from woe_spark.binning.woe import weight_of_evidence
from woe_spark.metrics.assess import assess
from woe_spark.scans.aggregation import Scannable
from woe_spark.scorecard.card import Card, HandSet
from woe_spark.scorecard.design import CardScores
from woe_spark.settings import EvaluateSettings

Refit = Callable[[dict[str, HandSet]], Card]


def rejudged(model: WoeModel, feature: Feature, judgement: HandSet) -> Feature:
    """With these values in place of its own. A WOE that is no longer set is as counted again."""
    if judgement == feature.judgement:
        return feature
    counted = (
        model.sign * weight_of_evidence(*feature.classes, model.totals, feature.shrinkage) + 0.0
    ).tolist()
    woe = tuple(counted[i] if i in feature.hand_set_woe else one for i, one in enumerate(feature.woe))
    return with_judgement(replace(feature, woe=woe), judgement)


def gini_of(card: Card, rows: Scannable) -> float | None:
    """Of the probability, as validation measures it. None where the rows hold one class."""
    settings = EvaluateSettings.parse({"score": PROBABILITY})
    return assess(rows.derive(CardScores(card)), card.model.target, settings)["gini"]


def costs(card: Card, others: Iterable[Card], rows: Scannable) -> list[float | None]:
    """The Gini that each of the other cards has above the card's."""
    ginis = [gini_of(other, rows) for other in others]
    own = gini_of(card, rows) if ginis else None
    return [None if own is None or gini is None else round(gini - own, 8) + 0.0 for gini in ginis]


def costed(card: Card, rows: Scannable, refit: Refit) -> tuple[Card, list[Card]]:
    """The card with its `overrides`, and for each the card that is refitted without it."""
    overrides, without = [], []
    for position, feature in enumerate(card.model.features):
        judgement = feature.judgement
        for setting in ("woe", "points"):
            values = getattr(judgement, setting)
            for label, value in values:
                rest = tuple(one for one in values if one[0] != label)
                fewer = replace(judgement, woe=rest) if setting == "woe" else replace(judgement, points=rest)
                without.append(other := refit({feature.name: fewer}))
                fitted = other.model.features[position].woe if setting == "woe" else other.points[position]
                instead = fitted[card.labels[position].index(label)]
                overrides.append(HandSet(feature.name, setting, label, value, instead, None))
    found = zip(overrides, costs(card, without, rows), strict=True)
    return replace(card, overrides=tuple(replace(one, gini_cost=cost) for one, cost in found)), without
