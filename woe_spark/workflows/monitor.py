"""Compares new rows with those that a model or a card was fitted on, in one scan."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from woe_spark.binning.bins import BinNumbers
from woe_spark.binning.model import BinnedModel, Feature, WoeModel
from woe_spark.binning.overrides import target_of
from woe_spark.binning.target import Target
from woe_spark.engines.table import NO_TYPE, Table
from woe_spark.errors import DataError, NoRows, SettingsError
from woe_spark.scans.aggregation import Nulls, Step
from woe_spark.scans.feature_types import TIME_TYPES
from woe_spark.scorecard.card import AdditiveTable, Card
from woe_spark.scorecard.passes import CardScores
from woe_spark.settings import MonitorSettings, TargetSettings
from woe_spark.validation.drift.development import development_of, in_population, with_class_weights
from woe_spark.validation.drift.findings import (
    drift_findings,
    outcome_notes,
    outcome_warnings,
    performance_warnings,
)
from woe_spark.validation.drift.limits import tripped_limits
from woe_spark.validation.drift.monitoring import Monitoring, StabilityCounter
from woe_spark.validation.drift.other_kinds import OtherStabilityCounter
from woe_spark.validation.drift.periods import Periods, in_order
from woe_spark.validation.drift.sampling import SIGNIFICANCE
from woe_spark.validation.results import Finding


def monitor(
    table: Table, fitted: BinnedModel | Card, labels: TargetSettings, settings: MonitorSettings
) -> Monitoring:
    """The target and the weight are used where the table has them."""
    card, whole = (fitted, fitted.model) if isinstance(fitted, Card) else (None, fitted)
    if settings.development_auc is not None:
        whole.target.require_two_classes("monitor.development_auc")
    model = whole.only(feature.name for feature in whole.features if not feature.stored)
    if not model.features:
        raise SettingsError("Every feature of this model has stored levels, which cannot be monitored.")
    if card is None and settings.development_auc is not None:
        raise SettingsError("monitor.development_auc needs a scorecard. Pass scorecard.json, or remove it.")
    correction = card.correction if isinstance(card, Card) else 0
    if isinstance(model, WoeModel):
        model = replace(model, features=_baselines(model.features, correction))
    if isinstance(card, Card) and card.score_bands:
        card = replace(card, score_bands=_baselines([card.score_bands], correction)[0])
    table.require_features(model.features)
    target, periods = _target(table, model, labels), _periods(table, settings)
    target.refuse_trials_in([settings.period], "monitor.period")
    rows = table
    if table.types.get(target.column, NO_TYPE) == NO_TYPE:
        rows = table.derive(Nulls(target.column))
    counter, steps = _counter(model, card, target)
    rows = rows.by_class(target).derive(BinNumbers.of(model.features), *steps)

    if periods is None:
        counts = {}
        total = rows.result_of(counter)
    else:
        found = rows.derive(periods).aggregate_by(periods.grouping, [counter])
        names = in_order(found, table.reading(periods.column).order)
        counts = {str(name): found[name][0] for name in names}
        total = counter.total(list(counts.values()))
    target.resolve(total.labels.labels)
    development = development_of(card, settings) if card else None
    if (overall := counter.compare(total, SIGNIFICANCE, development)) is None:
        raise NoRows
    compared = {
        name: counter.compare(part, SIGNIFICANCE / len(counts), development) for name, part in counts.items()
    }
    by_period = {name: one for name, one in compared.items() if one} if periods else None

    limits = settings.model_dump(include={"max_psi", "max_missing_share", "min_gini"}, exclude_none=True)
    result = Monitoring(overall, by_period, card.training_gini if card else None, development, limits)
    warnings = [*outcome_warnings(result, model, target), *_unmeasured(table, whole, target, labels)]
    warnings += performance_warnings(result)
    if settings.development_auc is not None and not overall.labelled_rows:
        warnings.append("No row has an outcome, so monitor.development_auc is not tested.")
    findings = [*map(Finding, warnings), *drift_findings(result)]
    return replace(
        result,
        tripped=list(tripped_limits(result, settings)),
        findings=findings,
        warnings=list(map(str, findings)),
        notes=[*outcome_notes(result, target), *_weight_notes(whole, target)],
    )


def _baselines(features: Sequence[Feature], correction: float) -> tuple[Feature, ...]:
    """The training counts, as they stand for the population that new rows come from."""
    return tuple(in_population(feature, correction) for feature in with_class_weights(features))


def _counter(model: BinnedModel, card: Card | None, target: Target) -> tuple[Any, Sequence[Step]]:
    """The counter for the kind of target, and the steps that packed rows take on their way to it."""
    if isinstance(model, WoeModel):
        assert not isinstance(card, AdditiveTable)
        return StabilityCounter(model, card, target), [CardScores(card)] if card else []
    assert not isinstance(card, Card)
    counter = OtherStabilityCounter(model, card, target)
    return counter, counter.steps


def _target(table: Table, model: BinnedModel, given: TargetSettings) -> Target:
    """The model's own target and weight may be absent, as outcomes come later. Other names must be there."""
    target, by_folded = target_of(model, given), {name.casefold(): name for name in table.types}
    for setting, name in (("column", target.column), ("weight", target.weight), ("trials", target.trials)):
        if name is not None and (name not in model.target.columns or name.casefold() in by_folded):
            table.require([name], f"target.{setting}")
    if has_outcomes := table.types.get(target.column, NO_TYPE) != NO_TYPE:
        # Without their trials, counts of events would pass for labels.
        table.require_number(target.trials, "target.trials")
    weight, trials = (name if name in table.types else None for name in (target.weight, target.trials))
    target = replace(target, weight=weight, trials=trials)
    if has_outcomes:
        table.require_target(target)
    table.require_number(weight, "target.weight")
    table.require_number(trials, "target.trials")
    return target


def _weight_notes(model: BinnedModel, target: Target) -> Iterator[str]:
    """No warning, since a card that was built on a sample is usually monitored on all rows."""
    if model.target.weight is not None and target.weight is None:
        yield f"The table lacks the weight {model.target.weight!r}, so its rows are compared unweighted."


def _unmeasured(table: Table, model: BinnedModel, target: Target, given: TargetSettings) -> Iterator[str]:
    if given.column is not None and given.column not in table.types:
        yield f"The table lacks the target {given.column!r}, so performance is not measured."
    if model.target.trials is not None and target.trials is None:
        yield f"The table lacks the trials {model.target.trials!r}, so each row counts as one."
    yield from (
        f"{f.name!r} is not monitored, as its levels are stored apart." for f in model.features if f.stored
    )


def _periods(table: Table, settings: MonitorSettings) -> Periods | None:
    if settings.period is None:
        if settings.every:
            raise SettingsError("monitor.every needs a date to cut. Set monitor.period.")
        return None
    table.require([settings.period], "monitor.period")
    period_type = table.feature_type(settings.period)
    if period_type in TIME_TYPES:
        every = settings.every or table.period_length(settings.period) or "month"
        zone = settings.time_zone if table.reading(settings.period).zoned else None
        return Periods(settings.period, every, zone)
    if period_type is None or settings.every or settings.time_zone:
        otherwise = (
            " Without monitor.every and monitor.time_zone, each value is a period." if period_type else ""
        )
        raise DataError(
            f"monitor.period {settings.period!r} is {table.types[settings.period]}. "
            f"Convert it to a date or, for a file, set input.types.{otherwise}"
        )
    return Periods(settings.period, None)
