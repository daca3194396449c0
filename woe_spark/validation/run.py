"""Validates a card on samples of packed rows, and gathers what a validator should be told."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from woe_spark.binning.model import BinnedModel
from woe_spark.binning.target import UsedRows
from woe_spark.errors import DataError
from woe_spark.findings import Finding, Severity
from woe_spark.metrics.cards import evaluate_card, with_capacity
from woe_spark.metrics.decisions import compared_columns
from woe_spark.metrics.evaluation import evaluate_numbers
from woe_spark.metrics.numeric import ErrorMetrics
from woe_spark.metrics.result import Metrics
from woe_spark.metrics.significance import MATERIAL_GAP, SIGNIFICANCE, PdError, shrunk_pds
from woe_spark.results import known
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.batch import Floats
from woe_spark.scans.feature_types import TIME_TYPES
from woe_spark.scans.samples import HOLDOUT, OUT_OF_FOLD, OUT_OF_TIME, TRAIN
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.distribution import ScoreCounter
from woe_spark.scorecard.fitting import CardFit
from woe_spark.scorecard.passes import PREDICTION, CardScores
from woe_spark.scorecard.reasons import settle_reasons
from woe_spark.scorecard.reject_filter import rejects_of
from woe_spark.scorecard.segments import SegmentedCard
from woe_spark.scorecard.tables import coefficient_rows, contributions
from woe_spark.settings import Settings

from .data import CountedInput
from .drift import Drift, feature_drift
from .folds import CrossValidation, FittedFolds, cross_validate
from .leaks import Correlations, TermCorrelations, suspected_leaks
from .results import ColumnResult, SampleResult, Validation
from .scores import LEAST_KEPT, MATERIAL_ERROR, Development, PredictionCounter, compare_scores
from .segments import compare_with_single

# The samples that are compared with the training rows, and how a finding names each.
_WHERE = {HOLDOUT: "on the holdout", OUT_OF_TIME: "out of time", OUT_OF_FOLD: "out of fold"}
# With fewer rows of either class, or twice as many amounts, a Gini's interval is wider than about ±0.1.
_ENOUGH_TO_JUDGE = 100
_CHECK_SPLIT = "Check [split], or hold out more rows."
_FIND_MORE = "Find more rows or better features."
_SIMPLIFY = "Try fewer features or bins, and check whether the later rows differ from the training rows."

# By sample, and then by feature.
Drifts = Mapping[str, Mapping[str, Drift]]


def feature_drifts(samples: Mapping[str, Scannable], model: BinnedModel) -> dict[str, dict[str, Drift]]:
    """Compare each held-out sample with training, on the kind of rows that training used."""
    drifts = {}
    for name in filter(samples.__contains__, _WHERE):
        drifts[name] = feature_drift(samples[name], model)
        if not drifts[name]:
            which = "held-out" if name == HOLDOUT else "out-of-time"
            outcome = "one of the target's labels" if model.kind.holds_labels else "a target"
            raise DataError(f"No {which} row has {outcome}, so those rows cannot validate. Check [split].")
    return drifts


def validate(
    fitted: CardFit,
    packed: Mapping[str, Scannable],
    drifts: Drifts,
    data: CountedInput,
    settings: Settings,
    noted: Sequence[Finding] = (),
    folds: FittedFolds | None = None,
) -> Validation:
    """Measure a card on each sample's packed rows, and add the findings to those `noted` so far."""
    card = fitted.card
    model = fitted.model
    samples = {name: fitted.on_bins(rows) for name, rows in packed.items()}
    if card.method == "joint":
        # Its features have other bins than those that selection saw.
        drifts = {
            name: {**drifts[name], **anew} for name, anew in feature_drifts(samples, card.model).items()
        }
    if card.has_score:
        card, results, correlations = _measure_scores(card, samples, drifts, settings, fitted.against_woe)
    else:
        results = _measure_predictions(card, samples, drifts, settings)
        correlations = None
    card = settle_reasons(card, [samples[name] for name in (TRAIN, rejects_of(TRAIN)) if name in samples])

    record = data.record({name: result.rows for name, result in results.items()}, samples)
    crossed = cross_validate(folds, card, settings.evaluate.confidence) if folds else None
    # The folds' cards give other scores than the final one, so a capacity needs another cut-off for them.
    deciding = card
    if folds and card.has_score:
        deciding = with_capacity(card, folds.scored, [samples[name] for name in drifts], settings)
    ranking: Metrics | CrossValidation
    if folds and crossed and HOLDOUT not in samples:
        if card.has_score:
            trained = results[TRAIN].metrics
            pooled = evaluate_card(folds.scored, deciding, settings, train=trained, is_scored=True).metrics
        else:
            pooled = _prediction_metrics(card, folds.scored, settings)
        results[OUT_OF_FOLD] = SampleResult(pooled)
        ranking = crossed
    else:
        ranking = results[HOLDOUT].metrics

    train = fitted.on_model(packed[TRAIN])
    leaks = suspected_leaks(card, model, train, known(ranking.gini), settings.features.exclude)
    findings = [leaks.finding] if leaks else []
    segments = None
    if isinstance(card, SegmentedCard):
        segments = compare_with_single(card, samples[HOLDOUT], settings.evaluate.confidence)
        findings += segments.findings()
    findings += [*noted, *deciding.findings, *_card_findings(card, results, crossed, settings)]
    findings += crossed.findings() if crossed else _small_holdout(results[HOLDOUT].metrics)
    findings += [*_feature_findings(card, results), *data.findings(record, settings)]
    validation = Validation(
        _with_holdout_gini(card, ranking),
        data.split,
        results,
        _column_results(card, model, drifts.get(HOLDOUT, {}), data, settings),
        findings,
        record,
        leaks,
        correlations,
        rejects=fitted.reject_summary(card, packed.get(HOLDOUT, packed[TRAIN])),
        segments=segments,
        cross_validation=crossed,
        fold_cards=_finished_folds(folds, deciding) if folds else {},
    )
    if HOLDOUT not in packed:
        return validation
    comparison = fitted.comparison(packed[HOLDOUT])
    decisions = results[HOLDOUT].metrics.decisions
    # A paired test has measured the WOE card already.
    if decisions and decisions.against_woe and (auc := known(decisions.against_woe.champion_auc)) is not None:
        comparison = replace(comparison, woe_holdout_gini=2 * auc - 1)
    return replace(validation, comparison=comparison)


def _measure_scores(
    card: Card, samples: Mapping[str, Scannable], drifts: Drifts, settings: Settings, against_woe: bool
) -> tuple[Card, dict[str, SampleResult], Correlations | None]:
    """Settle the threshold, the cut-off and the grades on the training rows, and apply them to the others."""
    held_out = [samples[name] for name in drifts]
    # No row has the terms of two segments, so their correlations would mean nothing.
    beside = [] if card.segments else [TermCorrelations(card)]
    train = evaluate_card(samples[TRAIN], card, settings, beside=beside, held_out=held_out)
    results = {TRAIN: SampleResult(train.metrics)}
    for name, features in drifts.items():
        other = evaluate_card(
            samples[name],
            train.card,
            settings,
            train=train.metrics,
            totals=_class_weights(next(iter(features.values()))),
            beside=[ScoreCounter(card.model.target)],
            against_woe=against_woe,
        )
        score = compare_scores(card, other.beside[0].labelled(), SIGNIFICANCE, SIGNIFICANCE)
        results[name] = SampleResult(other.metrics, score, features)
    return train.card, results, next(iter(train.beside), None)


def _class_weights(drift: Drift) -> tuple[float, float]:
    """Return the weight of a sample's non-events and of its events, which spares its evaluation a pass."""
    non_events = math.fsum(one.outcomes["non_events"] or 0 for one in drift.bins)
    return non_events, math.fsum(one.outcomes["events"] or 0 for one in drift.bins)


def _measure_predictions(
    card: Card, samples: Mapping[str, Scannable], drifts: Drifts, settings: Settings
) -> dict[str, SampleResult]:
    target = card.model.target
    counter = PredictionCounter(card, target)
    results = {}
    for name in (TRAIN, *drifts):
        predicted = samples[name].derive(CardScores(card, fails_on_refusal=True))
        metrics = _prediction_metrics(card, predicted, settings)
        score = None
        if name != TRAIN and card.score_bands:
            counts = predicted.derive(UsedRows(target)).result_of(counter)
            score = counter.compare(counts, SIGNIFICANCE, SIGNIFICANCE / (len(card.model.features) + 1))
        results[name] = SampleResult(metrics, score, drifts.get(name, {}))
    return results


def _prediction_metrics(card: Card, predicted: Scannable, settings: Settings) -> Metrics:
    metrics = evaluate_numbers(predicted, card.model.target, PREDICTION, settings.evaluate)
    return replace(metrics, heading=replace(metrics.heading, prediction="prediction"))


def _finished_folds(folds: FittedFolds, final: Card) -> dict[str, Card]:
    """Give each fold's card the final one's decisions."""
    cards = {}
    for one in folds.cards:
        card = replace(
            one.card, cutoff=final.cutoff, grades=final.grades, decision_labels=final.decision_labels
        )
        # A fold's card may have no row just above the cut-off. Its reasons then start from its best bins.
        with suppress(DataError):
            card = settle_reasons(card, folds.seen[one.fold])
        cards[one.fold] = card
    return cards


def _with_holdout_gini(card: Card, ranking: Metrics | CrossValidation) -> Card:
    """Give the card the Gini that monitoring holds later rows to."""
    gini = known(ranking.gini)
    if gini is None or ranking.gini_se is None:
        return card
    folds = len(ranking.folds) if isinstance(ranking, CrossValidation) else None
    return replace(
        card, holdout_gini=round(gini, 10), holdout_gini_se=round(ranking.gini_se, 10), holdout_folds=folds
    )


def _column_results(
    card: Card, model: BinnedModel, holdout: Mapping[str, Drift], data: CountedInput, settings: Settings
) -> list[ColumnResult]:
    strength = model.kind.strength_name
    terms = {term.feature: term for term in coefficient_rows(card)[1:]}
    shares = {one.feature: one for one in contributions(card)} if card.free else {}
    results = []
    for row in model.feature_records():
        name = row["feature"]
        drift = holdout.get(name)
        dropped = card.dropped.get(name)
        result = ColumnResult(
            name,
            binned=row,
            holdout={f"holdout_{strength}": drift.outcomes[strength] if drift else None},
            psi=drift.psi if drift else None,
            selected=name in card.model.names and (dropped is None or name in card.used_features),
            term=terms.get(name),
            contribution=shares.get(name),
        )
        if dropped:
            result = replace(result, step=dropped.step, figure=dropped.figure, reason=dropped.reason)
        results.append(result)

    # A later reason replaces an earlier one.
    split_by = filter(None, (*settings.split.keys, settings.split.date))
    unbinned = dict.fromkeys(data.columns, ("excluded", "not among the chosen features"))
    unbinned |= dict.fromkeys(
        compared_columns(settings), ("compared", "it is the challenger, or names the groups")
    )
    unbinned |= dict.fromkeys(data.reject_columns, ("rejects", "it marks the rejects"))
    unbinned |= dict.fromkeys(split_by, ("split", "it decides the split"))
    unbinned |= {name: ("skipped", reason) for name, reason in model.skipped.items()}
    unbinned |= dict.fromkeys(model.target.columns, ("target", "the target or its weight"))
    binned = set(model.names)
    for name, (step, reason) in unbinned.items():
        if name not in binned:
            result = ColumnResult(name, holdout={f"holdout_{strength}": None})
            # What divides the rows into segments is on the card, though it need not be a feature.
            on_card = name in card.model.names
            results.append(
                replace(result, selected=True) if on_card else replace(result, step=step, reason=reason)
            )
    return results


def _held_out(results: Mapping[str, SampleResult]) -> list[tuple[str, SampleResult]]:
    return [(where, results[name]) for name, where in _WHERE.items() if name in results]


def _card_findings(
    card: Card, results: Mapping[str, SampleResult], crossed: CrossValidation | None, settings: Settings
) -> Iterator[Finding]:
    train = results[TRAIN].metrics
    trained = PdError.of(card) if card.has_score else None
    # The share of its training Gini, and of the spread of its log-odds, that a sound card keeps later.
    kept = max(trained.slope, LEAST_KEPT) if trained else LEAST_KEPT
    # A corrected intercept, or a card with inferred rejects, is meant for another event rate.
    fits_sample = not (card.correction or settings.rejects)

    if train.decisions:
        yield from train.decisions.findings
    for where, sample in _held_out(results):
        for finding in sample.metrics.decisions.findings if sample.metrics.decisions else ():
            yield replace(finding, text=f"{where.capitalize()}: {finding.text}")
        ranking = crossed if crossed and sample is results.get(OUT_OF_FOLD) else sample.metrics
        found = [_fall(train, ranking, kept, where)]
        if train.errors and sample.metrics.errors:
            found += _error_findings(train.errors, sample.metrics.errors, where)
        else:
            found.append(_chance_finding(ranking, where))
        if fits_sample and sample.score and sample.score.performance:
            overall = sample.score.performance.miscalibration(where)
            found.append(overall or _band_miscalibration(train, sample.metrics, kept, where))
        yield from filter(None, found)
        if sample.score and sample.score.has_shifted:
            subject = "score" if card.has_score else "prediction"
            text = f"The {subject} has a {sample.score.band} shift {where}: PSI {sample.score.psi:.3f}."
            action = "See which features have shifted, and whether new rows will be like the training rows."
            yield Finding("shifted", Severity.WARNING, text, action=action)


def _fall(train: Metrics, other: Metrics | CrossValidation, kept: float, where: str) -> Finding | None:
    gini = known(train.gini)
    if gini is None or train.gini_se is None:
        return None
    trained = Development("training", gini, train.gini_se, (1 - kept) * gini)
    return trained.fall(known(other.gini), other.gini_se, SIGNIFICANCE, where)


def _small_holdout(holdout: Metrics) -> Iterator[Finding]:
    size = f"{holdout.rows.used:,} rows"
    rarer = holdout.rows.used / 2
    if holdout.scores:
        rarer = min(holdout.scores.class_rows)
        size += f", {rarer:,} of them of the rarer outcome"
    if rarer < _ENOUGH_TO_JUDGE and holdout.gini_se:
        text = (
            f"The holdout is too small to judge the card: it has {size}, so its Gini could be "
            f"{2 * holdout.gini_se:.2f} higher or lower by luck."
        )
        action = "Set split.folds = 5 to cross-validate. With split.holdout_share = 0, every row is used."
        yield Finding("holdout_too_small", Severity.WARNING, text, action=action)


def _chance_finding(metrics: Metrics | CrossValidation, where: str) -> Finding | None:
    if known(metrics.gini) is None:
        text = f"One of the classes is absent {where}, so those rows cannot validate the card."
        return Finding("not_validated", Severity.WARNING, text, action=_CHECK_SPLIT)
    if metrics.gini_interval and metrics.gini_interval[0] <= 0:
        text = f"The card is not clearly better than chance {where}."
        return Finding("no_better_than_chance", Severity.CRITICAL, text, action=_FIND_MORE)
    return None


def _error_findings(train: ErrorMetrics, other: ErrorMetrics, where: str) -> Iterator[Finding]:
    r2 = known(other.r2)
    if r2 is None:
        text = f"The target has one value {where}, so those rows cannot validate the card."
        yield Finding("not_validated", Severity.WARNING, text, action=_CHECK_SPLIT)
    elif r2 <= 0:
        text = f"The card predicts no better than the mean {where}: R² is {r2:.3f}."
        yield Finding("no_better_than_chance", Severity.CRITICAL, text, action=_FIND_MORE)
    if not (train.rmse_interval and other.rmse_interval):
        return
    margin = math.hypot(*((high - low) / 2 for low, high in (train.rmse_interval, other.rmse_interval)))
    # Training errors are optimistic, so a sound card's are somewhat larger on any other rows.
    if other.rmse - margin > (1 + MATERIAL_ERROR) * train.rmse + 1e-9 * train.std:
        text = (
            f"RMSE rises from {train.rmse:.4g} in training to {other.rmse:.4g} {where}, which is more than "
            "sampling explains."
        )
        yield Finding("errors_rose", Severity.WARNING, text, action=_SIMPLIFY)


def _band_miscalibration(train: Metrics, other: Metrics, kept: float, where: str) -> Finding | None:
    """Test observed against expected events by band, allowing for the training sample's noise."""
    from scipy.special import chdtrc

    if other.scores is None or other.scores.calibration is None:
        return None
    bands = [
        (one.count, one.events, one.expected_events, one.effective_rows) for one in other.scores.calibration
    ]
    sizes, events, expected_events, rows = np.array(bands).T
    observed = (events / sizes).clip(0, 1)
    expected = (expected_events / sizes).clip(1e-12, 1 - 1e-12)
    rows = rows / (1 + other.rows.used / train.rows.used)
    shrunk = shrunk_pds(expected, sizes @ expected / sizes.sum(), min(kept, 1 - MATERIAL_GAP))
    deviances = min((_deviances(rows, observed, rates) for rates in (expected, shrunk)), key=np.sum)
    material = MATERIAL_GAP * min(expected_events.sum(), sizes.sum() - expected_events.sum())
    is_clear = chdtrc(len(rows), deviances.sum()) < SIGNIFICANCE
    if not is_clear or np.abs(events - expected_events).sum() <= material:
        return None
    worst = np.argmax(deviances)
    text = (
        f"The card is miscalibrated by band {where}: where it predicts an event rate of "
        f"{expected_events[worst] / sizes[worst]:.2%}, {observed[worst]:.2%} is observed."
    )
    return Finding("miscalibrated_by_band", Severity.WARNING, text, action=_SIMPLIFY)


def _deviances(rows: Floats, observed: Floats, expected: Floats) -> Floats:
    """These hold for the few events of the safest bands, where Pearson's statistic does not."""
    from scipy.special import rel_entr

    expected = expected.clip(0.5 / (rows + 1), 1 - 0.5 / (rows + 1))
    return 2 * rows * rel_entr([observed, 1 - observed], [expected, 1 - expected]).sum(axis=0)


def _feature_findings(card: Card, results: Mapping[str, SampleResult]) -> Iterator[Finding]:
    drop = "Unless there is a reason that will not recur, add it to selection.drop."
    for feature in card.model.features:
        yield from feature.findings
        if feature.bins.type in TIME_TYPES:
            text = "A calendar date is on the card. New rows will age out of its bins."
            action = "Use a number of days or months instead."
            yield Finding("calendar_date", Severity.WARNING, text, feature.name, action)
        for where, sample in _held_out(results):
            drift = sample.features.get(feature.name)
            if drift is None:
                continue
            if drift.is_reversed:
                text = f"Its risk runs against training {where}."
                yield Finding("reversed", Severity.WARNING, text, feature.name, drop)
            if drift.has_shifted and drift.band == "large":
                text = f"It has a large shift {where}: PSI {drift.psi:.3f}."
                yield Finding("shifted", Severity.WARNING, text, feature.name, drop)
