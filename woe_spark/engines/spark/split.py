"""The rules of `core.samples` as Spark SQL, for handing a sample's rows back as a DataFrame."""

from collections.abc import Sequence

from woe_spark.scans.samples import BUCKETS, Folds, Split
from woe_spark.values.feature_types import ORDERED_TYPES

from .expressions import SparkColumn
from .failures import failure
from .sql_text import double_literal, text_literal
from .table import SparkTable


def sample_number(table: SparkTable, rule: Split | Folds) -> str:
    """An expression for the position of a row's sample in `rule.samples`."""
    if isinstance(rule, Folds):
        return f"pmod(xxhash64({_row_hash(table, rule.hashed)}), {rule.count})"
    number = "0"
    if rule.hashed:
        number = f"IF(pmod({_row_hash(table, rule.hashed)}, {BUCKETS}) < {rule.held_out_buckets}, 1, 0)"
    if rule.date is None:
        return number
    date = table.column(rule.date).number
    return (
        f"CASE WHEN {date} IS NULL OR isnan({date}) THEN {failure(text_literal(rule.undated))} "
        f"WHEN {date} >= {double_literal(rule.start)} THEN {len(rule.samples) - 1} ELSE {number} END"
    )


def _row_hash(table: SparkTable, columns: Sequence[str]) -> str:
    """As `core.hashing.row_hashes`."""
    parts = []
    for name in columns:
        column = SparkColumn(table.fields[name])
        if table.feature_type(name) not in ORDERED_TYPES or column.is_text:
            parts.append(f"xxhash64({column.text})")
        else:
            exact = f"xxhash64(nanvl({column.number} + 0.0D, NULL))"
            parts.append(f"IF({column.stored_level} IS NULL, {exact}, xxhash64({column.stored_level}))")
    return f"xxhash64({', '.join(parts)})"
