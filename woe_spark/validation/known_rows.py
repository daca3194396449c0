"""What is known of a sample before a card is validated on it, so that validation takes one pass."""

import math
from collections.abc import Mapping
from functools import partial
from statistics import NormalDist

import numpy as np

from woe_spark.binning.model import Feature
from woe_spark.metrics.evaluation import KnownRows
from woe_spark.metrics.ranking import ClassWeights
from woe_spark.scorecard.card import Card, Scaling, logistic

from .drift import Drift

_NORMAL = NormalDist()


def known_rows(card: Card, stability: Mapping[str, Drift]) -> KnownRows | None:
    """From any feature's counts in `stability`. Without that, the sample is the training rows."""
    if (bands := card.score_bands) is None:
        return None
    trained = totals = ClassWeights(math.fsum(bands.events), math.fsum(bands.non_events))
    if drift := next(iter(stability.values()), None):
        seen = [one.outcomes for one in drift.bins if one.outcomes]
        totals = ClassWeights(
            math.fsum(one.events for one in seen), math.fsum(one.non_events for one in seen)
        )
    rows = round(sum(bands.rows) * sum(totals) / sum(trained))
    return KnownRows(rows, ClassWeights(*totals[::-1]), partial(_probability_at, bands, card.scaling))


def _probability_at(bands: Feature, scaling: Scaling, share: float) -> float:
    """Between and beyond the training scores' deciles, scores are taken as normal."""
    below = np.cumsum(bands.counts) / bands.counts.sum()
    known = [
        (_NORMAL.inv_cdf(at), cut)
        for at, cut in zip(below, bands.bins.cuts or (), strict=False)
        if 0 < at < 1
    ]
    if len(known) < 2:
        return 0.5
    (z, cuts), wanted = np.array(known).T, _NORMAL.inv_cdf(1 - share)
    slope = (cuts[-1] - cuts[0]) / max(z[-1] - z[0], 0.1)
    score = np.interp(wanted, z, cuts) + slope * (wanted - np.clip(wanted, z[0], z[-1]))
    return float(logistic((scaling.base_score - score) / scaling.factor - math.log(scaling.base_odds)))
