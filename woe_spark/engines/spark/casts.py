# TEMPORARY
from collections.abc import Collection

from pyspark.sql import types as T

# From the narrowest, with the digits that each may need.
_WHOLE_DIGITS = {T.ByteType(): 3, T.ShortType(): 5, T.IntegerType(): 10, T.LongType(): 19}
_MAX_DIGITS = 38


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
