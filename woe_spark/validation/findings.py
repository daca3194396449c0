"""What a validator should be told about a card."""

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import scipy  # It loads each of its slow modules on first use.

from woe_spark.binning.model import Feature
from woe_spark.metrics.figures import Figures
from woe_spark.scans.arrays import Floats
from woe_spark.scans.feature_types import TIME_TYPES
from woe_spark.scans.samples import HOLDOUT, TRAIN
from woe_spark.scorecard.card import Card
from woe_spark.validation.drift.development import PdError
from woe_spark.validation.drift.sampling import MATERIAL_GAP, SIGNIFICANCE, critical_z

from .results import Finding, SampleResult

# A card that loses more of its Gini is overfitted, even where its many bins explain the loss.
_LEAST_KEPT = 0.75


def findings(card: Card, samples: Mapping[str, SampleResult], inferred: bool) -> Iterator[Finding]:
    """The card as a whole first, then each of its features."""
    yield from map(Finding, card.warnings)
    train = samples[TRAIN].evaluation
    kept = _kept_share(card)
    others = {
        ("on the holdout" if name == HOLDOUT else "out of time"): one
        for name, one in samples.items()
        if name != TRAIN
    }
    yield from map(Finding, samples[TRAIN].decision_warnings)
    for where, sample in others.items():
        yield from (Finding(f"{where.capitalize()}: {text}") for text in sample.decision_warnings)
        yield from map(Finding, _of_ranking(train, sample.evaluation, where, kept))
        # A corrected intercept, or a card with inferred rejects, is meant for another event rate.
        yield from map(
            Finding, () if card.correction or inferred else _of_calibration(train, sample, where, kept)
        )
        if sample.score and sample.score.has_shifted:
            yield Finding(f"The score has a {sample.score.band} shift {where}: PSI {sample.score.psi:.3f}.")
    yield from feature_findings(card.model.features, others)


def feature_findings(features: Iterable[Feature], others: Mapping[str, SampleResult]) -> Iterator[Finding]:
    """`others` has the samples besides training, by the words for where they are."""
    for feature in features:
        texts = list(feature.warnings)
        if feature.bins.type in TIME_TYPES:
            texts.append(
                "A calendar date is on the card. New rows will age out of its bins, so use a number "
                "of days or months instead."
            )
        for where, sample in others.items():
            drift = sample.features[feature.name]
            texts += [f"Its risk runs against training {where}."] * drift.is_reversed
            if drift.has_shifted and drift.band == "large":
                texts.append(f"It has a large shift {where}: PSI {drift.psi:.3f}.")
        yield from (Finding(text, feature.name) for text in texts)


def _kept_share(card: Card) -> float:
    """The share of its training Gini, and of the spread of its log-odds, that a sound card keeps later."""
    error = PdError.of(card)
    return float(np.clip(error.slope if error else 1, _LEAST_KEPT, 1 - MATERIAL_GAP))


def _of_ranking(train: Figures, other: Figures, where: str, kept: float) -> Iterator[str]:
    if other["auc"] is None:
        yield f"One of the classes is absent {where}, so those rows cannot validate the card."
    elif train["auc_se"] is not None and other["auc_se"] is not None:
        margin = critical_z(SIGNIFICANCE) * 2 * math.hypot(train["auc_se"], other["auc_se"])
        if other["gini"] + margin < kept * train["gini"]:
            yield (
                f"Gini falls from {train['gini']:.3f} in training to {other['gini']:.3f} {where}, which is "
                "more than sampling explains."
            )
        if other["intervals"]["gini"][0] <= 0:
            yield f"The card is not clearly better than chance {where}."


def _of_calibration(train: Figures, sample: SampleResult, where: str, kept: float) -> Iterator[str]:
    """Observed against expected events, overall and by band, allowing for the training sample's noise."""
    overall = sample.score and sample.score.performance
    if overall and overall.miscalibrated:
        yield (
            f"The card is miscalibrated {where}: it predicts an event rate of "
            f"{overall.expected_event_rate:.2%}, and {overall.event_rate:.2%} is observed."
        )
        return
    keys = ("count", "events", "expected_events", "effective_rows")
    sizes, events, expected_events, rows = np.array(
        [[band[key] for key in keys] for band in sample.evaluation["calibration"]]
    ).T
    observed = (events / sizes).clip(0, 1)
    expected = (expected_events / sizes).clip(1e-12, 1 - 1e-12)
    rows = rows / (1 + sample.rows.used / train["rows"]["used"])
    mean = sizes @ expected / sizes.sum()
    shrunk = expected**kept * mean ** (1 - kept)
    shrunk /= shrunk + (1 - expected) ** kept * (1 - mean) ** (1 - kept)
    deviances = min((_deviances(rows, observed, rates) for rates in (expected, shrunk)), key=np.sum)
    material = MATERIAL_GAP * min(expected_events.sum(), sizes.sum() - expected_events.sum())
    is_clear = scipy.special.chdtrc(len(rows), deviances.sum()) < SIGNIFICANCE
    if is_clear and np.abs(events - expected_events).sum() > material:
        worst = np.argmax(deviances)
        yield (
            f"The card is miscalibrated by band {where}: where it predicts an event rate of "
            f"{expected_events[worst] / sizes[worst]:.2%}, {observed[worst]:.2%} is observed."
        )


def _deviances(rows: Floats, observed: Floats, expected: Floats) -> Floats:
    """These hold for the few events of the safest bands, where Pearson's statistic does not."""
    expected = expected.clip(0.5 / (rows + 1), 1 - 0.5 / (rows + 1))
    return 2 * rows * scipy.special.rel_entr([observed, 1 - observed], [expected, 1 - expected]).sum(axis=0)
