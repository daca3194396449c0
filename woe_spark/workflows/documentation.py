"""The steps of `run` that describe its data."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from woe_spark.api.counting import CountPlan
from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.screening import chosen_columns
from woe_spark.binning.target import RowCounts
from woe_spark.engines.table import Table
from woe_spark.errors import suggestion
from woe_spark.scans.aggregation import Scannable
from woe_spark.scorecard.reject_filter import rejects_of
from woe_spark.settings import Settings
from woe_spark.validation.data import DataPlan, DataRecord
from woe_spark.validation.fingerprint import RowHashSum
from woe_spark.validation.left_out import REJECTED
from woe_spark.validation.periods import PeriodCounter
from woe_spark.validation.results import SampleResult


def data_plan(table: Table, plan: CountPlan, settings: Settings) -> DataPlan:
    """One file serves every command, so the table need not have the column that monitoring goes by."""
    features = [name for name in chosen_columns(table.types, plan.settings) if table.feature_type(name)]
    dates = (settings.split.date, settings.monitor.period)
    date = next((name for name in dates if name and name in table.types and table.feature_type(name)), None)
    hashes = RowHashSum(plan.target, features)
    if date is None or plan.target.kind != "binary":
        return DataPlan(hashes, None, None)
    reading = table.reading(date)
    periods = PeriodCounter(plan.target, date, settings.monitor.time_zone if reading.zoned else None)
    return DataPlan(hashes, periods, settings.monitor.every or table.period_length(date), reading.order)


def period_warnings(table: Table, settings: Settings) -> Iterator[str]:
    """Only where the name looks mistyped, as the column may be one that only later tables have."""
    name = settings.monitor.period
    if (
        name
        and not settings.split.date
        and name not in table.types
        and (hint := suggestion(name, table.types))
    ):
        yield f"monitor.period names {name!r}, which the table lacks, so maturity is not checked.{hint}"


def data_record(
    plan: DataPlan,
    found: Mapping[str, Sequence[Any]],
    packed: Mapping[str, Scannable],
    validated: Mapping[str, SampleResult],
) -> DataRecord:
    """`found` is from the first scan, which does not read a separate holdout table."""
    rows, separate = {}, {}
    for name, sample in validated.items():
        rows[name] = sample.rows
        if name not in found:
            separate[name] = (
                packed[name].result_of(plan.labels) if sample.rows.left_out else plan.labels.empty()
            )
        if rejects := packed.get(rejects_of(name)):
            declined = rejects.result_of(LabelCounter(plan.hashes.target)).rows.read
            rows[name] += RowCounts.of(0, {REJECTED: declined})
    return plan.record(found, rows, separate)
