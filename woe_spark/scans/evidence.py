"""How many independent rows some weighted rows are worth. Runs on executors.

Variances under sampling weights are linearised, which takes the sum of the squared weights beside the sum of
the weights. A row that stands for several, by frequency or as trials, adds the square of each of them.

In every function here, `weights` and `squares` have an entry for the non-events and one for the events. An
entry is a number, or an array over groups of rows such as bins, bands or periods.
"""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .batch import Floats

_Rates = TypeVar("_Rates", float, Floats)


def unit_weights(weights: ArrayLike, squares: ArrayLike) -> Floats:
    """The weight that is worth one row, in each class and group. It is 1 without sampling weights.

    Where a group lacks a class, that follows from the other class and from their ratio over all groups.
    """
    shape = np.shape(weights)
    weights = np.reshape(weights, (2, -1))
    squares = np.reshape(squares, (2, -1))
    overall = _divided(squares.sum(axis=1), weights.sum(axis=1), 0)
    overall = np.where(overall > 0, overall, overall.max() or 1)[:, None]
    own = _divided(squares, weights, 0)
    from_other = np.where(own > 0, own / overall, 1)[::-1] * overall
    return np.where(own > 0, own, from_other).reshape(shape)


def effective_rows(weights: ArrayLike, squares: ArrayLike, rate: ArrayLike | None = None) -> Floats:
    """The unweighted rows that would measure each group's event rate as precisely.

    The rate's variance is rate x (1 - rate) over these. A test passes the `rate` that it assumes.
    """
    total = np.sum(weights, axis=0)
    assumed = _divided(np.asarray(weights)[1], total, 0) if rate is None else np.asarray(rate)
    of_non_events, of_events = unit_weights(weights, squares)
    return total / (of_events + assumed * (of_non_events - of_events))


def class_rows(weights: ArrayLike, squares: ArrayLike) -> Floats:
    """Kish's effective number of rows, entry by entry. Rounding keeps a common factor from tipping a tie."""
    return np.round(np.asarray(weights) * _divided(np.asarray(weights), np.asarray(squares), 0), 6)


class Binomial(NamedTuple):
    """The unweighted rows and events that say as much about an event rate as some weighted rows do.

    Where the weight depends only on the class they are the rows as sampled, so an exact test stays exact.
    """

    rows: float
    events: float
    # The weighted odds of an event, over the odds among these rows.
    tilt: float = 1.0

    @classmethod
    def each(cls, weights: ArrayLike, squares: ArrayLike) -> list["Binomial"]:
        """One for each group."""
        units = unit_weights(weights, squares).reshape(2, -1)
        non_events, events = np.reshape(weights, (2, -1)) / units
        return list(map(cls, (non_events + events).tolist(), events.tolist(), (units[1] / units[0]).tolist()))

    def as_sampled(self, rate: float) -> float:
        """A weighted event rate, as it would show among these rows."""
        return tilted(rate, 1 / self.tilt)

    def times(self, factor: float) -> "Binomial":
        """With that much more evidence."""
        return Binomial(self.rows * factor, self.events * factor, self.tilt)


def tilted(rate: _Rates, tilt: float) -> _Rates:
    """The rate whose odds are `tilt` times as high."""
    return rate * tilt / (1 - rate + rate * tilt) if tilt != 1 else rate


def _divided(above: Floats, below: Floats, otherwise: Floats | float) -> Floats:
    return np.where(below > 0, above / np.where(below > 0, below, 1), otherwise)
