"""What a card showed when it was developed, and how far that can be trusted on later rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from woe_spark.binning.model import Feature
from woe_spark.binning.target import is_sampled
from woe_spark.binning.woe import gini_and_ks
from woe_spark.metrics.former import weighted_auc
from woe_spark.scans.arrays import Floats
from woe_spark.scans.evidence import Binomial, class_rows, effective_rows, tilted
from woe_spark.scorecard.card import AdditiveTable, Card

if TYPE_CHECKING:
    from woe_spark.settings import MonitorSettings

# A bin fits more noise than one free parameter does, where its edges were searched for.
_FREEDOM_PER_BIN = 3
# From card to card, the optimism strays from its estimate by about this share of it.
_OPTIMISM_ERROR = 0.2


@dataclass(frozen=True)
class Development:
    source: Literal["holdout", "training", "settings"]
    gini: float
    gini_se: float | None
    # The part of a training Gini that is put down to fitted noise.
    optimism: float = 0.0


@dataclass(frozen=True)
class PdError:
    """The error in a card's PDs that comes from its training sample."""

    bands: Feature
    # The share of the spread of the log-odds that later rows should bear out.
    slope: float

    @classmethod
    def of(cls, card: Card) -> PdError | None:
        if card.score_bands is None:
            return None
        gini = _training_gini(card, card.score_bands)
        return cls(card.score_bands, 1 - _optimism(card, gini, card.score_bands) / gini if gini > 0 else 1)

    def allowed_for(
        self, sample: Binomial, pd: float, share: float, overall: float
    ) -> tuple[Binomial, float]:
        """The evidence that is left against the PD of that `share` of the rows, and the PD to test it at.

        Fitted noise puts the PDs of the safest rows too far below the `overall` one.
        """
        if not (0 < pd < 1 and 0 < overall < 1):
            return sample, pd
        odds_ratio = overall * (1 - pd) / (pd * (1 - overall))
        pd = tilted(pd, max(odds_ratio, 1) ** (1 - self.slope))
        totals = np.sum(self.bands.classes, axis=1)
        trained = share * float(effective_rows(totals, self.bands.class_squares.sum(axis=1), pd))
        of_pd = trained * pd * (1 - pd)
        of_sample = sample.rows * sample.as_sampled(pd) * (1 - sample.as_sampled(pd))
        return sample.times(of_pd / (of_pd + of_sample)), pd


def development_of(card: Card, settings: MonitorSettings) -> Development | None:
    """The settings come first, then the holdout, then a scorecard's training rows."""
    if settings.development_auc is not None:
        return Development(
            "settings", 2 * settings.development_auc - 1, _doubled(settings.development_auc_se)
        )
    if isinstance(card, AdditiveTable):
        if card.holdout_gini is None:
            return None
        return Development("holdout", card.holdout_gini, card.holdout_gini_se)
    if card.holdout_gini is not None:
        return Development("holdout", card.holdout_gini, _doubled(card.holdout_auc_se))
    if card.score_bands is None:
        return None
    gini = _training_gini(card, card.score_bands)
    optimism = _optimism(card, gini, card.score_bands)
    # The error that an older card holds does not allow for sampling weights.
    stored = None if is_sampled(card.model.target) else card.training_auc_se
    error = 2 * (stored or _auc_error(card.score_bands))
    return Development("training", gini, math.hypot(error, _OPTIMISM_ERROR * optimism), optimism)


def with_class_weights(features: Sequence[Feature]) -> tuple[Feature, ...]:
    """Older files hold no squared weights. Where the weight went by class alone, the counts reveal them."""
    rows = np.concatenate([one.rows for one in features])
    classes = np.hstack([np.array(one.classes) for one in features])
    if any(one.squares for one in features) or np.array_equal(rows, classes.sum(axis=0)):
        return tuple(features)
    rows_per_weight = np.linalg.lstsq(classes.T, rows, rcond=None)[0]
    if rows_per_weight.min() <= 0 or not np.allclose(rows_per_weight @ classes, rows):
        return tuple(features)
    squares = (np.array(one.classes) / rows_per_weight[:, None] for one in features)
    return tuple(
        replace(one, squares=tuple(map(tuple, own.tolist())))
        for one, own in zip(features, squares, strict=True)
    )


def _training_gini(card: Card, bands: Feature) -> float:
    """Format 1 holds only the deciles of the training scores."""
    return gini_and_ks(*bands.classes)[0] if card.training_gini is None else card.training_gini


def in_population(feature: Feature, correction: float) -> Feature:
    """With its events weighted back to the population's rate, by the shift that the intercept has."""
    if not correction:
        return feature
    weight = math.exp(correction)
    squares = feature.class_squares * [[1], [weight**2]]
    events = tuple(weight * count for count in feature.events)
    return replace(feature, events=events, squares=tuple(map(tuple, squares.tolist())))


def _optimism(card: Card, gini: float, bands: Feature) -> float:
    """By how much the training Gini should overstate later ones, by van Houwelingen's shrinkage.

    That is the share of the training chi-squared that so many bins would reach on noise alone.
    """
    freedom = sum(map(_freedom, card.model.features))
    freedom += sum(int(np.count_nonzero(pair.rows)) - 1 for pair in card.pairs)
    null_variance = float((1 / _class_rows(bands)).sum() / 3)
    return min(freedom * null_variance / gini, gini) if gini > 0 else 0.0


def _freedom(feature: Feature) -> int:
    """The free parameters that would fit as much noise as its bins did."""
    bins = int(np.count_nonzero(feature.rows)) - 1
    if feature.bins.cuts and feature.method in ("quantile", "uniform"):
        return bins
    return max(_FREEDOM_PER_BIN * bins, sum(map(len, feature.bins.groups)) - 1)


def _class_rows(bands: Feature) -> Floats:
    return class_rows(np.sum(bands.classes, axis=1), bands.class_squares.sum(axis=1))


def _auc_error(bands: Feature) -> float:
    """From the deciles of the training scores."""
    non_events, events = _class_rows(bands)
    _, error = weighted_auc(np.array(bands.classes), bands.class_squares, (non_events, events))
    return error if isinstance(error, float) else 0.0


def _doubled(auc_error: float | None) -> float | None:
    return None if auc_error is None else 2 * auc_error
