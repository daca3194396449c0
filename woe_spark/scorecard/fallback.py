"""The one reason of a declined row that falls short of no baseline."""

from collections.abc import Sequence

import numpy as np

from woe_spark.scans.arrays import Flags, Floats

from .card import Card
from .terms import Shortfalls, Wording

# For a row that loses points only on features that are never given.
OTHER_FACTORS = Wording("Other factors")


def fallbacks(card: Card) -> list[Shortfalls]:
    """By term, what each cell of such a row loses against the term's highest points."""
    if card.cutoff is None or not card.reason_rules.fallback:
        return []
    points = [np.array(own, float) for own in card.points]
    losses = [np.nanmax(own) - own for own in points]
    worded = [np.array([one is not None for one in own]) for own in card.wordings]
    silent = [~(own & (np.array(costs, float) > 0)) for own, costs in zip(worded, card.costs, strict=True)]
    exposed = _in_a_silent_decline(points, silent, card.cutoff)
    named = [cells & own & (lost > 0) for cells, own, lost in zip(exposed, worded, losses, strict=True)]
    silent = [cells & ~own for cells, own in zip(silent, named, strict=True)]
    exposed = _in_a_silent_decline(points, silent, card.cutoff)
    found = []
    for at, term in enumerate(card.terms):
        reasons: list[Wording | None] = [None] * term.size
        for cell in np.flatnonzero(named[at]):
            reasons[cell] = card.wordings[at][cell]
        for cell in np.flatnonzero(exposed[at] & ~worded[at]):
            reasons[cell] = OTHER_FACTORS
        found.append(Shortfalls(term, np.where(named[at], losses[at], 0).tolist(), reasons))
    return found


def _in_a_silent_decline(points: Sequence[Floats], silent: Sequence[Flags], cutoff: float) -> list[Flags]:
    """The cells in which a row can be declined while all its cells are `silent`."""
    possible = [cells & ~np.isnan(own) for own, cells in zip(points, silent, strict=True)]
    if not all(cells.any() for cells in possible):
        return [np.zeros_like(cells) for cells in possible]
    lowest = [own[cells].min() for own, cells in zip(points, possible, strict=True)]
    room = cutoff - sum(lowest)
    # Fractional points are added in another order here, which must not hide a row just below the cut-off.
    room += 0 if all(float(one).is_integer() for one in lowest) else 1e-9
    return [cells & (own - low < room) for own, cells, low in zip(points, possible, lowest, strict=True)]
