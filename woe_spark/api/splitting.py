"""Which rows are trained on and which are held out, and the fold and the segment of each."""

from collections.abc import Sequence
from typing import Any

from woe_spark.binning.counters import FeaturePlan
from woe_spark.binning.target import Target
from woe_spark.constants import OUTCOME
from woe_spark.engines.table import Table
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.features.coverage import count_keys
from woe_spark.features.definitions import History
from woe_spark.redaction import redacting
from woe_spark.scans.feature_types import ORDERED_TYPES, TIME_TYPES, parse_number
from woe_spark.scans.samples import BUCKETS, Folds, Split
from woe_spark.settings import Settings, SplitSettings
from woe_spark.settings.scorecard import REST, WHERE, SegmentSettings
from woe_spark.values.text_types import ColumnUses

from . import needs
from .job import Job, Options
from .needs import Names

# Fewer keys name groups, such as regions, and a hash of them would give a lopsided holdout.
_MIN_SPLIT_KEYS = 100


@redacting
def split(
    df: Any,
    *,
    keys: Names = None,
    target: str | None = None,
    weight: str | None = None,
    trials: str | None = None,
    kind: str | None = None,
    input: Options = None,
    **settings: Any,
) -> Sequence[Any]:
    """Divides a table into the very rows that `run` trains on and holds out.

    On Spark the hashed columns are first read twice, to refuse any that change between reads.

    Args:
        df: A Spark DataFrame, a path, or a pandas, Polars, DuckDB or Arrow table.
        keys: The columns that identify a row, whose hash decides its sample. With neither keys nor a date,
            the hash takes every column but the three below, so give those.
        target: The column that holds the outcome.
        weight: The column of weights.
        trials: The column of group sizes.
        kind: "binary", "continuous" or "multiclass", which decides how a text file's target is read.
        input: The `[input]` settings, which say how to read a path or text columns.
        **settings: Other `[split]` settings, such as holdout_share, date and holdout_from.

    Returns:
        The training rows and the holdout, as tables of the kind given. With both keys and a date there is a
        third table, of the rows out of time.

    Example:
        >>> train, holdout = split(loans, keys=["loan_id"])
        >>> len(train) + len(holdout) == len(loans)
        True
    """
    labels = {"column": target, "weight": weight, "trials": trials, "kind": kind}
    job = Job.of(df, target=labels, split={"keys": keys, **settings}, input=input)
    if target is not None:
        # This refuses an unknown kind.
        Target.given(job.settings.target)
    how = job.settings.split
    if how.input is not None or not (how.keys or how.date or target):
        raise SettingsError(
            "Pass keys= that identify a row, date= with holdout_from=, or the target= to leave out."
        )
    if how.folds:
        raise SettingsError("split makes no folds. Pass folds to run, and call out_of_fold on its result.")
    # A text file's values are hashed as they are typed, and a table's as they are stored.
    if job.settings.input.path and not (how.keys or how.date):
        table = job.read(needs.to_learn(job.settings))
    else:
        table = job.read(ColumnUses(learns_from=lambda column: column == how.date))
    target_columns = [name for name in (target, weight, trials) if name is not None]
    table.require(target_columns, "target")
    rule = split_rule(table, how, target_columns)
    require_steady(table, rule.hashed, "keys")
    return tuple(part.frame for part in table.samples(rule))


def with_split_keys(job: Job, stored: Sequence[History]) -> Job:
    """Cases of one key share their history, so they stay in one sample, unless another split is set."""
    settings = job.settings
    if settings.split.keys or settings.split.date or settings.split.input:
        return job
    keys = _history_keys(job, stored)
    if not keys:
        return job
    how = settings.split.model_copy(update={"keys": keys})
    return job.with_settings(settings.model_copy(update={"split": how}))


def _history_keys(job: Job, stored: Sequence[History]) -> tuple[str, ...]:
    """Returns the keys of the source that holds the outcome, or else those that tell most cases apart."""
    settings = job.settings
    by_source = {one.name: one.case_keys for one in stored}
    by_source |= {name: tuple(one.keys) for name, one in settings.history.items() if one.keys}
    if not by_source:
        return ()
    first = next(iter(by_source))
    if settings.outcome and settings.outcome.event:
        return by_source.get(settings.outcome.history or first, ())
    if of_outcome := [one.name for one in stored if OUTCOME in one.names]:
        return by_source[of_outcome[0]]
    if settings.cases and job.table is None and not settings.input.names_source:
        return by_source.get(settings.cases.history or first, ())

    cases = job.with_settings(Settings(input=settings.input)).read(ColumnUses())
    choices = [keys for keys in dict.fromkeys(by_source.values()) if set(keys) <= set(cases.names)]
    counts = {keys: count_keys(cases, keys) for keys in choices}
    finest = max(counts, key=counts.__getitem__, default=())
    return finest if counts.get(finest, 0) >= _MIN_SPLIT_KEYS else ()


def split_rule(table: Table, settings: SplitSettings, target_columns: Sequence[str]) -> Split:
    """Turns `[split]` into a rule. With neither keys nor a date, it hashes all but the target's columns."""
    hashed = _hashed(table, settings, target_columns) if settings.hashes_holdout or not settings.date else ()
    start = 0.0 if settings.date is None else _start(table, settings.date, settings.holdout_from)
    buckets = max(round(settings.holdout_share * BUCKETS), 1) if settings.holdout_share else 0
    return Split(hashed, buckets, settings.date, start, settings.seed)


def fold_rule(table: Table, settings: SplitSettings, target_columns: Sequence[str]) -> Folds | None:
    """Turns `split.folds` into a rule. Rows with the same keys share a fold."""
    if settings.folds is None:
        return None
    return Folds(_hashed(table, settings, target_columns), settings.folds, settings.seed)


def _hashed(table: Table, settings: SplitSettings, target_columns: Sequence[str]) -> tuple[str, ...]:
    keys = settings.keys
    if not keys:
        keys = tuple(name for name in table.types if name not in target_columns and table.can_hash(name))
        if not keys:
            raise DataError("The table has no column besides the target. Check the input.")
    return hashed_columns(table, keys, target_columns[:1], "split.keys")


def describe_holdout(settings: SplitSettings) -> str:
    """Says which rows are held out, for messages and reports."""
    if settings.input is not None:
        return "a separate table"
    hashed = f"a hash of {', '.join(settings.keys) or 'all other columns'}"
    if settings.seed is not None:
        hashed += f" with seed {settings.seed}"
    if not settings.has_holdout:
        return f"each of {settings.folds} folds in turn, by {hashed}"
    by_hash = f"{settings.holdout_share:.0%} by {hashed}"
    by_date = f"rows with {settings.date} from {settings.holdout_from}"
    if settings.date is None:
        return by_hash
    return f"{by_hash}; out of time: {by_date}" if settings.hashes_holdout else by_date


def hashed_columns(
    table: Table, columns: Sequence[str], target: Sequence[str], setting: str
) -> tuple[str, ...]:
    """Checks the columns to hash, and sorts them so that their order moves no row."""
    table.require(columns, setting)
    if named := [name for name in target if name in columns]:
        raise SettingsError(f"{setting} names the target {listing(named)}, which must not decide. Remove it.")
    if derived := [name for name in columns if table.reading(name).derivation]:
        raise SettingsError(f"{setting} names the derived column {listing(derived)}. Name those behind it.")
    if unusable := [name for name in columns if not table.can_hash(name)]:
        raise DataError(f"{setting} names {listing(unusable)}, of a type that cannot be hashed. Cast it.")
    return tuple(sorted(columns))


def require_steady(table: Table, columns: Sequence[str], setting: str) -> None:
    """Fails if a column that divides the rows holds other values each time the table is read."""
    if changing := table.changing_columns(columns):
        raise DataError(
            f"The values of {listing(changing)} change each time the table is read, as those of "
            "current_timestamp() do, so a row would fall into more than one sample. "
            f"Set {setting} to columns that identify a row, or save the table and use that copy."
        )


def _start(table: Table, column: str, start: object) -> float:
    """The first held-out date, as the number that the column's values are compared with."""
    table.require([column], "split.date")
    column_type = table.feature_type(column)
    if column_type is None or column_type not in ORDERED_TYPES or column in table.numbers_with_words:
        raise DataError(
            f"split.date names {column!r}, which is not a date or a number. "
            "Convert it or, for a file, set input.types."
        )
    first = parse_number(start, column_type)
    if first is None:
        raise SettingsError(f"split.holdout_from = {start!r}, but {column!r} is a {column_type}. Give one.")
    return first


def with_segment_column(job: Job) -> Job:
    """Turns any `segments.where` into a derived column, which the card stores and every export writes."""
    settings = job.settings
    if not (settings.segments and settings.segments.where):
        return job
    from sqlglot import exp

    from woe_spark.values.sql import parse_tree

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
