"""What cross-validation finds: each fold's Gini, their mean, and how steady the choice of features is."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, variance

from woe_spark.binning.target import RowCounts
from woe_spark.errors import DataError
from woe_spark.findings import Finding, Severity
from woe_spark.metrics.evaluation import evaluate_classes, evaluate_numbers
from woe_spark.metrics.result import Performance
from woe_spark.metrics.significance import wald
from woe_spark.results import INTERVAL, Interval, known
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.samples import FOLD
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.passes import PREDICTION, FoldCard
from woe_spark.settings import EvaluateSettings


@dataclass(frozen=True)
class FittedFolds:
    """The cards of the folds, and the packed rows that they were fitted on and are tested on."""

    cards: Sequence[FoldCard]
    # By fold, the rows that its card was fitted on and any rejects among them, in the card's bins.
    seen: Mapping[str, Sequence[Scannable]]
    # All the training rows, each with the score of the card that never saw it.
    scored: Scannable


@dataclass(frozen=True)
class FoldResult:
    """One fold's rows, under the card that was fitted on the others."""

    fold: str
    rows: int
    gini: float
    gini_se: float
    features: Sequence[str]


@dataclass(frozen=True)
class CrossValidation:
    """How well the cards that the settings make rank rows that they never saw."""

    rows: RowCounts
    # The mean of the folds' Ginis, and its error as an estimate of the final card's Gini on new rows.
    gini: float
    gini_se: float
    gini_interval: Interval = field(metadata=INTERVAL)
    folds: Sequence[FoldResult]
    # By feature, how many of the folds' cards have it. The most often chosen comes first.
    chosen: Mapping[str, int]

    def findings(self) -> Iterator[Finding]:
        if empty := sum(not one.features for one in self.folds):
            text = (
                f"Selection dropped every feature in {empty} of the {len(self.folds)} folds, which count "
                "with a Gini of 0."
            )
            action = "Find more rows or better features, as those on the card may be there by luck."
            yield Finding("folds_without_features", Severity.WARNING, text, action=action)


def cross_validate(folds: FittedFolds, card: Card, confidence: float) -> CrossValidation:
    """Measures each fold by itself. Pooling them would also rank the differences between their cards."""
    settings = EvaluateSettings(score=PREDICTION, by=(FOLD,))
    if card.has_score:
        metrics, _ = evaluate_classes(folds.scored, card.model.target, settings)
    else:
        metrics = evaluate_numbers(folds.scored, card.model.target, PREDICTION, settings)
    measured = {one.segment[FOLD]: one for one in metrics.segments}
    results = [_fold_result(one, measured.get(one.fold)) for one in folds.cards]

    gini = fmean(one.gini for one in results)
    error = _standard_error(results)
    chosen = Counter(dict.fromkeys(card.used_features, 0))
    chosen.update(name for one in results for name in one.features)
    interval = wald(gini, error, confidence, lowest=-1)
    return CrossValidation(metrics.rows, gini, error, interval, results, dict(chosen.most_common()))


def _fold_result(fitted: FoldCard, measured: Performance | None) -> FoldResult:
    gini = known(measured.gini) if measured else None
    error = measured.gini_se if measured else None
    if measured is None or gini is None or error is None:
        raise too_many_folds(fitted.fold)
    if measured.scores and fitted.card.is_empty:
        # A score that never varies has no error, so the fold takes that of a random order.
        error = math.sqrt(sum(1 / rows for rows in measured.scores.class_rows) / 3)
    return FoldResult(fitted.fold, measured.rows.used, gini, error, fitted.card.used_features)


def too_many_folds(fold: str) -> DataError:
    return DataError(
        f"Fold {fold} has too few rows of some outcome to be measured. Lower split.folds, or set split.keys "
        "to columns with more distinct values."
    )


def _standard_error(folds: Sequence[FoldResult]) -> float:
    """Allows for the folds' cards sharing their training rows, by Nadeau and Bengio's correction.

    A few folds can agree by luck, so their variance is taken as at least what sampling gives one of them.
    """
    of_one = max(variance(one.gini for one in folds), fmean(one.gini_se**2 for one in folds))
    return math.sqrt(of_one * (1 / len(folds) + 1 / (len(folds) - 1)))
