"""What a report says about free points, pairs and hand-set values."""

from collections.abc import Sequence

import numpy as np

from woe_spark.results import Document, plain_data
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.tables import contributions
from woe_spark.validation.results import ColumnResult, Validation

from .formats import show

# Shades on either side of the average, one for each quarter of the points that double the odds.
_SHADES = 4


def contribution_rows(card: Card, columns: Sequence[ColumnResult] = ()) -> list[Document]:
    known = {row.feature: plain_data(row) for row in columns}
    return [known.get(one.feature, {}) | vars(one) for one in contributions(card)]


def pair_grids(card: Card) -> list[Document]:
    """Each pair's cells, row by row, each with a shade from -4 for the fewest points to 4 for the most."""
    rows, grids = card.point_rows(), []
    for pair in card.pairs:
        own = [row for row in rows if row.kind == "pair" and row.feature == pair.name]
        points = np.array([row.points for row in own], float)
        doublings = (points - np.average(points, weights=pair.counts)) / card.scaling.points_to_double
        shades = np.rint(doublings * _SHADES).clip(-_SHADES, _SHADES).astype(int).tolist()
        cells = [vars(row) | {"shade": shade} for row, shade in zip(own, shades, strict=True)]
        down, across = pair.sides(card.model.features)
        by_row = [cells[start : start + len(across)] for start in range(0, len(cells), len(across))]
        grids.append(
            {
                "name": pair.name,
                "features": [card.model.names[axis.feature] for axis in pair.term.axes],
                "columns": across,
                "rows": list(zip(down, by_row, strict=True)),
            }
        )
    return grids


def override_rows(card: Card, validation: Validation | None = None) -> list[Document]:
    """Each hand-set value, and then the notes on features that have none."""
    found = (validation and validation.comparison.overrides) or card.overrides
    notes = {one.name: one.judgement.note for one in card.model.features}
    rows = [row | {"note": notes[row["feature"]]} for row in plain_data(found)]
    for row in rows:
        is_woe = row["setting"] == "woe"
        value, otherwise = (show(row[key], ".3f" if is_woe else ".4g") for key in ("value", "otherwise"))
        row["change"] = f"{'WOE' if is_woe else 'points'} {value} in place of {otherwise}"
    with_values = {row["feature"] for row in rows}
    return rows + [{"feature": name, "note": n} for name, n in notes.items() if n and name not in with_values]
