"""Measures a card on each sample of packed rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from woe_spark.binning.bins import PROBABILITY
from woe_spark.binning.model import WoeModel
from woe_spark.binning.target import Target, UsedRows
from woe_spark.errors import DataError
from woe_spark.metrics.evaluation import KnownRows
from woe_spark.metrics.figures import CardDecisions, Figures, assess_beside
from woe_spark.scans.aggregation import Aggregation, Scannable
from woe_spark.scans.samples import HOLDOUT, OUT_OF_TIME, TRAIN
from woe_spark.scorecard.card import AdditiveTable, Card
from woe_spark.scorecard.passes import CardScores, EntryWeights
from woe_spark.scorecard.reasons import with_mean_baselines
from woe_spark.settings import EvaluateSettings, Settings
from woe_spark.validation.drift.compare import Drift, compare_feature, compare_scores
from woe_spark.validation.drift.counter import BinCounter, ScoreCounter
from woe_spark.validation.drift.sampling import SIGNIFICANCE

from .correlations import TermCorrelations
from .known_rows import known_rows
from .results import SampleResult
from .threshold import PREDICTION, EventsAtMost


def stability_of(rows: Scannable, model: WoeModel, sample: str) -> dict[str, Drift]:
    """Each feature's drift, on the kind of rows that training used."""
    counts = rows.derive(UsedRows(model.target)).result_of(BinCounter(model.features, model.target))
    if not all(sums.any() for sums in counts.values()):
        which = "held-out" if sample == HOLDOUT else "out-of-time"
        raise DataError(
            f"No {which} row has one of the target's labels, so those rows cannot validate. Check [split]."
        )
    level = SIGNIFICANCE / len(model.features)
    return {one.name: compare_feature(one, counts[one.name], model.sign, level) for one in model.features}


def validate(
    samples: Mapping[str, Scannable],
    card: Card,
    stability: Mapping[str, Mapping[str, Drift]],
    settings: Settings,
    against_woe: bool = False,
) -> tuple[Card, dict[str, SampleResult]]:
    """The card with its cut-off, its grades and its holdout's Gini, and each sample's figures.

    Threshold, cut-off and grades are settled on the training rows, and then applied to the others. One pass
    over each row gives all that is not asked for by a further setting. `against_woe` needs rows with
    WoeCardScores.
    """
    target, results, on_train = card.model.target, {}, None
    decisions = CardDecisions(card, settings, against_woe)
    threshold = "youden" if settings.evaluate.threshold is None else settings.evaluate.threshold
    for name in (name for name in (TRAIN, HOLDOUT, OUT_OF_TIME) if name in samples):
        scored = samples[name].derive(CardScores(card, fails_on_refusal=True))
        others: list[Aggregation[Any, Any]] = [decisions.first_pass]
        others += [TermCorrelations(card) if name == TRAIN else ScoreCounter(target)]
        if name == TRAIN and settings.scorecard.reason_baseline == "mean":
            others.append(EntryWeights(card))
        known = known_rows(card, stability.get(name, {}))
        evaluation, found = _evaluate(scored, target, settings.evaluate, threshold, others, known)
        sample, counted, *weights = found
        if weights:
            decisions = replace(decisions, card=with_mean_baselines(card, *weights))
        threshold, drift = evaluation["threshold"], None
        if name != TRAIN and card.score_bands:
            drift = compare_scores(card.score_bands, *counted.labelled())
        if name == TRAIN:
            decisions = decisions.settled(scored, sample)
        decided = decisions.assess(scored, sample, evaluation, on_train)
        on_train = on_train or decided
        results[name] = SampleResult(
            decided.added_to(evaluation),
            drift,
            stability.get(name, {}),
            decided.warnings,
            counted if name == TRAIN else None,
        )
    assert on_train is not None
    held_out = results[HOLDOUT].evaluation if HOLDOUT in results else None
    card = decisions.card_after(on_train)
    if held_out and held_out["auc_se"] is not None:
        card = replace(
            card, holdout_gini=round(held_out["gini"], 10), holdout_auc_se=round(held_out["auc_se"], 10)
        )
    return card, results


def with_holdout(table: AdditiveTable, holdout: SampleResult) -> AdditiveTable:
    """With the Gini that monitoring holds later rows to."""
    found = holdout.score and holdout.score.performance
    if not found or found.gini is None or found.gini_se is None:
        return table
    return replace(table, holdout_gini=round(found.gini, 10), holdout_gini_se=round(found.gini_se, 10))


def _evaluate(
    scored: Scannable,
    target: Target,
    settings: EvaluateSettings,
    threshold: float | str,
    others: Sequence[Aggregation[Any, Any]],
    known: KnownRows | None,
) -> tuple[Figures, list[Any]]:
    """A threshold that cannot be a probability is a score in points."""
    own: dict[str, Any] = {
        "score": PROBABILITY,
        "prediction": None,
        "higher_is_safer": False,
        "threshold": threshold,
    }
    names: Figures = {"score": "probability", "prediction": None}
    if not (isinstance(threshold, str) or 0 <= threshold <= 1):
        scored = scored.derive(EventsAtMost(threshold, target))
        own |= {"prediction": PREDICTION, "threshold": None}
        names |= {"threshold": threshold, "threshold_unit": "points"}
    figures, results = assess_beside(scored, target, settings.model_copy(update=own), others, known)
    return figures | names, results
