"""What a report says about a model's features, within a budget that keeps the file small."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from woe_spark.binning.model import HAND_SET, Feature, WoeModel
from woe_spark.results import Document
from woe_spark.scans.arrays import Floats
from woe_spark.scorecard.held_values import held_values

from .formats import shortened
from .rendering import Anchors

# Shared by all the bin tables of a report.
_ROW_BUDGET, _LETTER_BUDGET = 16_000, 1_200_000


@dataclass(frozen=True)
class Budget:
    """The most bins in one table, and the widest label."""

    bins: int
    width: int

    @classmethod
    def of(cls, sizes: list[int], widest: int = 600) -> "Budget":
        """For tables with these numbers of bins."""
        fitting = (most for most in range(200, 8, -1) if np.minimum(sizes, most).sum() <= _ROW_BUDGET)
        bins = next(fitting, 8)
        rows = int(np.minimum(sizes, bins).sum())
        return cls(bins, min(_LETTER_BUDGET // max(rows, 1), widest))

    def trimmed(self, rows: list[Document], by: str = "count", rest: str = "bins.csv") -> list[Document]:
        """`rest` says where a label that is cut short can be read whole."""
        kept = largest(np.array([row[by] for row in rows]), self.bins)
        return [rows[i] | {"bin": self._label(rows[i], rest)} for i in kept]

    def _label(self, row: Document, rest: str) -> str:
        parts = [row["bin"], *filter(None, [row.get("holds")])]
        shown = [shortened(part, self.width) for part in parts]
        label = ", which holds ".join(shown)
        return label if shown == parts else f"{label} (the rest is in {rest})"


def largest(values: Floats, most: int) -> list[int]:
    """The positions of the largest values, in their own order."""
    return sorted(np.argsort(-values, kind="stable")[:most].tolist())


def ranking(model: WoeModel, anchors: Anchors) -> list[Document]:
    return [
        row | {"link": anchors.link(row["feature"]), "hand_set": row["method"] == HAND_SET}
        for row in map(vars, model.feature_rows())
    ]


def feature_sections(
    model: WoeModel, ranked: list[Document], held_out: Callable[[str], list[Document]] = lambda _: []
) -> list[Document]:
    """Each row of the ranking, with its feature and bin table. `held_out` adds to a feature's bins."""
    features = {feature.name: feature for feature in model.features}
    budget = Budget.of([len(feature.bins) for feature in model.features])
    return [
        row | _bin_table(model, features[row["feature"]], budget, held_out(row["feature"])) for row in ranked
    ]


def _bin_table(model: WoeModel, feature: Feature, budget: Budget, held_out: list[Document]) -> Document:
    rows, total = (
        [dict(vars(row)) for row in model.bin_rows(feature)],
        model.totals.non_events + model.totals.events,
    )
    for row, held in zip(rows, held_values(feature.bins), strict=True):
        row["holds"] = held
        row["share"] = row["count"] / total
        row["note"] = ", ".join(filter(None, ["special" * (row["kind"] == "special"), row["flag"]]))
    for row, more in zip(rows, held_out, strict=False):
        row |= more
    if feature.stored:
        rows[0] |= {"woe": None, "woe_se": None, "note": "each has its own WOE"}
    return {
        "fitted": feature,
        "holdout_woe": [one["holdout_woe"] for one in held_out],
        "rows": budget.trimmed(rows),
        "all_bins": len(rows),
    }


def feature_warnings(rows: list[Document], anchors: Anchors) -> list[Document]:
    return [
        {"about": anchors.link(row["feature"]), "text": row["warnings"]} for row in rows if row["warnings"]
    ]
