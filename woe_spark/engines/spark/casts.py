"""Changes a number's type, and fails the job rather than change its value."""

from collections.abc import Callable, Collection, Mapping

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from woe_spark.io.partitions import is_calendar_part

from .failures import failure
from .sql_text import quoted, text_literal

# From the narrowest, with the digits that each may need.
_WHOLE_DIGITS = {T.ByteType(): 3, T.ShortType(): 5, T.IntegerType(): 10, T.LongType(): 19}
_MAX_DIGITS = 38
_WHOLE = ("tinyint", "smallint", "int", "bigint")
_NUMBERS = (*_WHOLE, "float", "double", "decimal")


def is_number(kind: str) -> bool:
    return kind.partition("(")[0] in _NUMBERS


def widest(kinds: Collection[T.DataType]) -> str:
    """The numeric type that holds the most of the values of these."""
    decimals = [kind for kind in kinds if isinstance(kind, T.DecimalType)]
    whole = [kind for kind in _WHOLE_DIGITS if kind in kinds]
    if any(isinstance(kind, T.FloatType | T.DoubleType) for kind in kinds):
        return "double"
    if not decimals:
        return whole[-1].simpleString()
    scale = max(kind.scale for kind in decimals)
    digits = max([*(kind.precision - kind.scale for kind in decimals), *(_WHOLE_DIGITS[k] for k in whole)])
    return f"decimal({min(digits + scale, _MAX_DIGITS)},{scale})"


def exact_cast(name: str, source: str, target: str, where: str, remedy: str) -> str:
    """SQL for the column as `target`. `where` is SQL for the place that the message names."""
    column = quoted(name)
    cast = f"try_cast({column} AS {target})"
    is_same = f"try_cast({cast} AS {source}) <=> {column}"
    if source == "string":
        # Only a calendar's parts come as text, and a month's 03 is 3.
        is_same = f"{column} IS NULL OR {cast} IS NOT NULL"
    refusal = failure(
        where,
        text_literal(f" has {name!r} as {source}, and its value "),
        f"CAST({column} AS string)",
        text_literal(f" would change as {target}, {remedy}"),
    )
    return f"IF({is_same}, {cast}, {refusal})"


def conformed(
    frame: DataFrame,
    types: Mapping[str, str],
    remedy: str,
    is_blank: Callable[[str], bool],
    keys: Collection[str],
) -> DataFrame:
    """Gives numbers, and columns with no value at all, the types that a table has for them.

    A folder month=09 is read as text and month=10 as a number, so those follow the table too.
    `keys` are its partition columns.
    """
    casts = {}
    for name, kind in frame.dtypes:
        wanted = types.get(name, kind)
        if wanted == kind:
            continue
        is_padded = kind == "string" and wanted in _WHOLE and is_calendar_part(name)
        if is_padded or (is_number(kind) and is_number(wanted)):
            advice = f"which is its type in the output. Nothing was published. {remedy}."
            casts[name] = exact_cast(name, kind, wanted, text_literal("This run"), advice)
        elif kind in _WHOLE and wanted == "string" and (name in keys or is_calendar_part(name)):
            casts[name] = f"CAST({quoted(name)} AS string)"
        elif is_blank(name):
            casts[name] = f"CAST(NULL AS {wanted})"
    return with_casts(frame, casts)


def with_casts(frame: DataFrame, casts: Mapping[str, str]) -> DataFrame:
    if not casts:
        return frame
    return frame.selectExpr(*(f"{casts.get(name, quoted(name))} AS {quoted(name)}" for name in frame.columns))
