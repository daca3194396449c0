"""`[segments]` as a column of the input, whose values the first scan of `run` counts apart."""

from woe_spark.binning.counters import FeaturePlan
from woe_spark.binning.target import Target
from woe_spark.engines.table import Table
from woe_spark.errors import DataError, SettingsError
from woe_spark.scans.feature_types import TIME_TYPES
from woe_spark.settings import Settings
from woe_spark.settings.scorecard import REST, WHERE, SegmentSettings

from .job import Job


def with_segment_column(job: Job) -> Job:
    """Turns any `segments.where` into a derived column, which the card stores and every export writes."""
    settings = job.settings
    if not (settings.segments and settings.segments.where):
        return job
    from sqlglot import exp

    from woe_spark.values.derive import parse_tree

    case = exp.case()
    for name, condition in settings.segments.where.items():
        case = case.when(parse_tree(condition, f"{WHERE}.{name}"), exp.Literal.string(name))
    sql = case.else_(exp.Literal.string(REST)).sql("spark", comments=False)
    return job.with_settings(settings.model_copy(update={"derive": {**settings.derive, WHERE: sql}}))


def check_segments(settings: Settings, target: Target) -> None:
    """Refuses what cannot be combined with segments, before any row is read."""
    if settings.segments is None:
        return
    if not target.has_events:
        raise SettingsError(f"[segments] does not apply to a {target.kind} target. Remove it.")
    if settings.rejects or settings.scorecard.ratios:
        other = "[rejects]" if settings.rejects else "scorecard.ratios"
        raise SettingsError(f"[segments] cannot be combined with {other}. Remove one.")
    if not settings.split.has_holdout:
        raise SettingsError(
            "[segments] needs a holdout, to test them against a single card. Raise split.holdout_share."
        )


def divider_of(table: Table, segments: SegmentSettings, target: Target) -> FeaturePlan:
    """Returns how to read the column whose values are the segments."""
    name = segments.column
    table.require_labels(name, "segments.by")
    reading = table.reading(name)
    inputs = [one.name for one in reading.derivation.raw_inputs] if reading.derivation else []
    if known_later := [column for column in (name, *inputs) if column in target.columns]:
        raise SettingsError(
            f"[segments] uses {known_later[0]!r}, which is the target or its weight. "
            "Divide the rows by what is known when they are scored."
        )
    kind = table.feature_type(name)
    if kind is None or kind in TIME_TYPES:
        raise DataError(f"segments.by names {name!r}, which is a {kind}. Use segments.where to cut it.")
    return FeaturePlan(name, kind, by_level=True, reading=reading)
