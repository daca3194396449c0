"""Draws the vintage curves and the roll rates of an outcome, from the source that it was built on."""

from dataclasses import replace

import numpy as np

from woe_spark.constants import OUTCOME
from woe_spark.engines.cases import keys_of, time_value, with_time, without_columns
from woe_spark.engines.history import with_history
from woe_spark.engines.table import Source
from woe_spark.features.coverage import Coverage
from woe_spark.features.definitions import History, HistoryFeature
from woe_spark.features.outcomes import (
    STATE_AFTER,
    STATE_BEFORE,
    OutcomeSummary,
    RollCounter,
    RollRates,
    VintageCounter,
    ages_of,
    roll_rates,
)
from woe_spark.features.times import Span, in_days
from woe_spark.scans.feature_types import number_text

from .cases import Cases
from .job import Job


def summarise_outcome(job: Job, cases: Cases) -> OutcomeSummary | None:
    """Returns None unless the job's settings define the outcome and name its source, and that has rows."""
    settings = job.settings.outcome
    history = next((one for one in cases.history if OUTCOME in one.names), None)
    if not (settings and settings.event and history and history.name in cases.sources):
        return None
    source = cases.sources[history.name]
    (outcome,) = history.only([OUTCOME]).features
    ages = {age: f"_woe_spark_age_{place}" for place, age in enumerate(ages_of(outcome.window))}
    at_ages = tuple(replace(outcome, name=column, window=age) for age, column in ages.items())
    table = cases.table.underived
    keys_and_times = without_columns(table, set(table.names) - set(history.case_columns))

    with job.stage("Following the vintages"):
        watched = replace(history, features=at_ages)
        aged, coverage = with_history(keys_and_times, source, watched, reused=False, until=settings.until)
        if coverage.last is None:
            return None
        time_type = source.feature_type(history.time) or "number"
        spread = (coverage.last_as_of or 0) - (coverage.first_as_of or 0)
        counter = VintageCounter.of(history.as_of, time_type, ages, spread)
        counts = aged.result_of(counter)
        rolls = None
        if settings.state:
            rolls = _roll_rates(source, history, settings.state, outcome.window, coverage)
    latest = float(in_days(np.array(coverage.last)))
    return OutcomeSummary(
        history=history.name,
        window=outcome.window,
        event=settings.event,
        indeterminate=settings.indeterminate,
        until=number_text(latest, time_type) if settings.until is None else str(settings.until),
        counts=counter.outcomes_at(outcome.window, counts),
        vintages=list(counter.points(counts)),
        roll_rates=rolls,
    )


def _roll_rates(source: Source, history: History, state: str, window: str, coverage: Coverage) -> RollRates:
    """Compares the last two windows that the source covers, so that each key counts once."""
    end = np.array([coverage.end])
    start = float(in_days(Span.parse(window).added_to(end, -1))[0])
    time_type = source.feature_type(history.time) or "number"
    as_of = time_value(start, time_type, source.reading(history.time).zoned)
    keys = with_time(keys_of(source, history, float(in_days(end)[0])), history.as_of, as_of)
    worst = (
        HistoryFeature(STATE_BEFORE, f"max({state})", window),
        HistoryFeature(STATE_AFTER, f"max({state})", window, after=True),
    )
    rolled, _ = with_history(keys, source, replace(history, delay=None, features=worst), reused=False)
    return roll_rates(state, number_text(start, time_type), rolled.result_of(RollCounter()))
