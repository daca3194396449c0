"""Lines up levels so that those with like outcomes are neighbours, as only neighbours are grouped."""

import numpy as np

from woe_spark.scans.arrays import Floats, Integers

from .totals import AnyTotals
from .woe import Totals

# Enough halvings to set apart the groups of any usual number of bins.
_DEPTH = 5


def by_likeness(tallies: Floats, totals: AnyTotals) -> Integers:
    """The positions of the tallies, in order. Ties stay as they are."""
    if isinstance(totals, Totals):
        pairs = totals.rescaled(totals.sums_of(tallies))
        return np.argsort(np.round(pairs[:, 1] / pairs.sum(axis=1), 9), kind="stable")
    profiles, weights = totals.profiles(tallies), totals.weights(tallies)
    if profiles.shape[1] == 1:
        return np.argsort(profiles[:, 0].round(9), kind="stable")
    # In these units, squared distances are parts of chi-squared.
    return _along_main_axes(profiles / np.sqrt(np.maximum(weights @ profiles, 1e-300)), weights, _DEPTH)


def _along_main_axes(points: Floats, weights: Floats, depth: int) -> Integers:
    """Shares of three classes or more lie on no one line.

    So the levels are sorted along their main axis and divided where that explains most, and each side is then
    sorted along its own.
    """
    if len(points) < 3:
        return np.arange(len(points))
    centred = points - weights @ points / weights.sum()
    axis = np.linalg.eigh((centred.T * weights) @ centred)[1][:, -1]
    along = centred @ (axis * np.sign(axis[np.abs(axis).round(6).argmax()]))
    order = np.argsort((along / max(np.abs(along).max(), 1e-300)).round(9), kind="stable")
    if depth == 1:
        return order
    sums = np.cumsum((centred * weights[:, None])[order], axis=0)[:-1]
    before, after = np.cumsum(weights[order])[:-1], np.cumsum(weights[order][::-1])[-2::-1]
    explained = (sums**2).sum(axis=1) * (1 / before + 1 / after)
    sides = np.split(order, [1 + int(np.argmax(explained >= explained.max() * (1 - 1e-9)))])
    sorted_sides = []
    for side in sides:
        own = side[_along_main_axes(points[side], weights[side], depth - 1)]
        # Each side keeps running the way of the whole, so that the two meet where they are most alike.
        sorted_sides.append(own[::-1] if along[own[0]] > along[own[-1]] + 1e-12 else own)
    return np.concatenate(sorted_sides)
