"""Turns `[split]` into the rule that sends a table's rows to their samples."""

from collections.abc import Sequence

from woe_spark.engines.table import Table
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.scans.feature_types import ORDERED_TYPES, parse_number
from woe_spark.scans.samples import BUCKETS, Split
from woe_spark.settings import SplitSettings


def split_rule(table: Table, settings: SplitSettings, target_columns: Sequence[str]) -> Split:
    """With neither keys nor a date, the hash takes all columns but the target and its weight."""
    keys = settings.keys
    if not keys and settings.date is None:
        keys = tuple(name for name in table.types if name not in target_columns and table.can_hash(name))
        if not keys:
            raise DataError("The table has no column besides the target. Check the input.")
    hashed = hashed_columns(table, keys, target_columns[:1], "split.keys")
    start = 0.0 if settings.date is None else _start(table, settings.date, settings.holdout_from)
    return Split(hashed, round(settings.holdout_share * BUCKETS), settings.date, start)


def describe_holdout(settings: SplitSettings) -> str:
    if settings.input is not None:
        return "a separate table"
    by_hash = f"{settings.holdout_share:.0%} by a hash of {', '.join(settings.keys) or 'all other columns'}"
    by_date = f"rows with {settings.date} from {settings.holdout_from}"
    if settings.date is None:
        return by_hash
    return f"{by_hash}; out of time: {by_date}" if settings.keys else by_date


def hashed_columns(
    table: Table, columns: Sequence[str], target: Sequence[str], setting: str
) -> tuple[str, ...]:
    """Sorted, so that the order of the columns moves no row."""
    table.require(columns, setting)
    if named := [name for name in target if name in columns]:
        raise SettingsError(f"{setting} names the target {listing(named)}, which must not decide. Remove it.")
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
