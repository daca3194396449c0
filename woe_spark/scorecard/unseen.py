"""Gives a card its points, with the lowest well-filled ones for what training never saw."""

from dataclasses import replace

import numpy as np

from woe_spark.binning.model import Feature

from .card import Card
from .terms import Axis, Pair


def with_points(card: Card) -> Card:
    """The points that follow from the card's coefficients and log-odds."""
    card = replace(card, unseen_log_odds=())
    lowest = tuple(map(_riskiest, card.tables, card.log_odds))
    of_pairs = zip(card.pairs, lowest[len(card.model.features) :], strict=True)
    pairs = tuple(_regrouped(card, pair, cell) for pair, cell in of_pairs)
    riskiest = tuple(own[cell] or 0.0 for own, cell in zip(card.log_odds, lowest, strict=True))
    card = replace(card, unseen_log_odds=riskiest, pairs=pairs)
    return replace(card, points=card.scaling.points(card.intercept.coefficient, card.log_odds))


def _riskiest(table: Feature | Pair, log_odds: tuple[float | None, ...]) -> int:
    """Of the well-filled bins or cells; failing those, of any with rows."""
    filled = np.array(table.rows) > 0
    trusted = filled & ~table.thin
    return int(np.where(trusted if trusted.any() else filled, np.array(log_odds, float), -np.inf).argmax())


def _regrouped(card: Card, pair: Pair, cell: int) -> Pair:
    """Moves the bins that training never saw to the row and the column of this cell."""
    axes = []
    for axis, into in zip(pair.term.axes, np.unravel_index(cell, pair.term.shape), strict=True):
        groups = np.array(axis.groups)
        feature = card.model.features[axis.feature]
        moved = np.array(feature.rows) == 0 if feature.empty_bin == "worst" else card.unseen(axis.feature)
        # A row or column keeps at least one bin.
        moved &= np.isin(groups, groups[~moved])
        axes.append(Axis(axis.feature, tuple(np.where(moved, into, groups).tolist())))
    return replace(pair, term=replace(pair.term, axes=tuple(axes)))
