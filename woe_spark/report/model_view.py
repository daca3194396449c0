"""What a report says about a model's features, within a budget that keeps the file small."""

from collections.abc import Callable

from woe_spark.binning.model import HAND_SET, Feature, WoeModel
from woe_spark.results import Document
from woe_spark.scorecard.tables import held_values

from .parts import Budget
from .rendering import Anchors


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
