"""The modelling table: the cases with their features and outcome, and that outcome's vintages."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from woe_spark.binning.kinds import Binary
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.target import RowCounts, Target
from woe_spark.constants import OUTCOME
from woe_spark.deploy.columns import Scoring
from woe_spark.deploy.rules import Rules
from woe_spark.engines.columns import with_time, without_columns
from woe_spark.engines.derived import materialised
from woe_spark.engines.history import keys_of, with_history
from woe_spark.engines.table import Source
from woe_spark.errors import SettingsError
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
from woe_spark.features.times import Span, in_days, time_value
from woe_spark.redaction import redacting
from woe_spark.results import plain_data
from woe_spark.scans.feature_types import number_text
from woe_spark.settings import Settings, given
from woe_spark.storage.files import as_json, header
from woe_spark.storage.record import RunRecord
from woe_spark.values.text_types import ColumnUses

from .cases import Cases
from .job import Job, Options, Sources

if TYPE_CHECKING:
    from woe_spark.report.document import Report
    from woe_spark.storage.table_output import TableOutput


_NO_MODEL = BinnedModel(Target(OUTCOME), RowCounts(0, 0), Binary(), features=())
# Rules that add nothing, so that any table can be written as scored rows are.
AS_IT_IS = Scoring(_NO_MODEL, Rules((), {}), "build")


@dataclass(frozen=True)
class ModellingTable:
    """What the command `build` writes. No row is computed on Spark until the output writes it."""

    source: Source
    cases: Cases
    outcome: OutcomeSummary | None
    settings: Settings

    def write(self, output: "TableOutput", record: RunRecord) -> "Report":
        """Writes the table with its report, and returns that."""
        from woe_spark.report.outcomes import build_report
        from woe_spark.report.page import as_page

        findings = self.cases.findings
        record.warnings += map(str, findings)
        rows = output.write(self.source, AS_IT_IS, record)
        document = build_report(rows, self.cases.history, self.outcome, findings, given(self.settings))
        # Readers of a table pass over names that begin with an underscore.
        if self.outcome:
            output.write_beside("_outcomes.json", as_json(header("outcomes", 1) | plain_data(self.outcome)))
        if self.settings.output.report:
            output.write_beside("_report.html", as_page(document).encode())
        return document


def build_job(job: Job) -> ModellingTable:
    source, cases = _built(job)
    return ModellingTable(source, cases, summarise_outcome(job, cases), job.settings)


@redacting
def build(
    df: Any,
    *,
    derive: Options = None,
    history: Sources = None,
    outcome: Options = None,
    cases: Options = None,
    input: Options = None,
) -> Any:
    """Adds history features, derived columns and the outcome to the cases, as `run` does before it fits.

    Args:
        df: The cases, as a path or a Spark, pandas, Polars, DuckDB or Arrow table. It is None if `cases`
            makes them of a source's keys.
        derive: By name, the SQL of each derived column. It may use history features and earlier columns.
        history: By name, each source's `[history.NAME]` settings, with its table under "data".
        outcome: The `[outcome]` settings, which add the column `outcome`.
        cases: The `[cases]` settings, which give every case an as-of time.
        input: The `[input]` settings, which say how to read a path or a table's text.

    Returns:
        The same rows with the new columns, as the kind of table that they came as. On Spark it is lazy.

    Example:
        >>> list(build(loans, derive={"burden": "debt / income"}).columns)[-1]
        'burden'
    """
    job = Job.of(df, derive=derive, history=history, outcome=outcome, cases=cases, input=input)
    source, built = _built(job)
    built.log_findings()
    return source.frame


def _built(job: Job) -> tuple[Source, Cases]:
    settings = job.settings
    if not (settings.derive or settings.history or settings.outcome):
        raise SettingsError("There is nothing to build. Set [derive], [history.NAME] or [outcome].")
    cases = job.build(ColumnUses(learns_from=settings.derive.__contains__))
    return materialised(cases.table.underived, settings.derive), cases


def summarise_outcome(job: Job, cases: Cases) -> OutcomeSummary | None:
    """Draws the vintage curves and the roll rates.

    Returns None unless the job's settings define the outcome and name its source, and that has rows.
    """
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
        watched = replace(history, max_gap=False, features=at_ages)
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
    rolling = replace(history, delay=None, max_gap=False, features=worst)
    rolled, _ = with_history(keys, source, rolling, reused=False)
    return roll_rates(state, number_text(start, time_type), rolled.result_of(RollCounter()))
