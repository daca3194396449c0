"""A float32 stands for the shortest decimal that rounds to it, which is the number that its user sees.

That keeps the order of the values, so bins move their few cuts instead of converting every row.
"""

import math

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from woe_spark.scans.arrays import Floats


def as_decimals(values: npt.ArrayLike) -> Floats:
    """0.7 for the float32 that widens to 0.699999988079071."""
    narrow = pa.array(np.asarray(values, np.float32))
    return narrow.cast(pa.string()).cast(pa.float64()).to_numpy()


def widened(number: float) -> float:
    """The nearest float32, as a double."""
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def spellings_of(number: float) -> set[float]:
    """The doubles that stand for `number` where any of them may be a widened float32."""
    wide = widened(number)
    return {number, wide} if as_decimals([wide])[0] == number else {number} - {wide}


def moved_cut(cut: float, closed: str) -> float:
    """The nearest cut that has each widened float32 on the same side as its decimal."""
    if closed == "right":
        return 0.0 - moved_cut(-cut, "left")
    nearest = np.float32(widened(cut))
    with np.errstate(over="ignore"):
        down, up = np.nextafter(nearest, np.array([-np.inf, np.inf], np.float32))
    below, above = (down, nearest) if as_decimals([nearest])[0] >= cut else (nearest, up)
    return min(max(cut, math.nextafter(float(below), math.inf)), float(above))
