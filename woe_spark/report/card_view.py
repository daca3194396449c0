"""What a report says about a scorecard: its points, its selection and its validation."""

import math
from collections.abc import Iterator
from itertools import groupby

from woe_spark.core.model import Record
from woe_spark.core.scorecard.card import Card
from woe_spark.core.scorecard.selection import STEPS

from .model_view import Budget
from .rendering import Anchors

_Z_95 = 1.96
_STEP_TITLES = {
    "target": "The target or its weight",
    "split": "Decides the split",
    "excluded": "Excluded in the settings",
    "skipped": "Cannot be binned",
    "drop": "Dropped in the settings",
    "levels": "Too many levels",
    "iv": "Low IV",
    "missing": "Mostly missing",
    "psi": "Unstable on the holdout",
    "correlation": "Correlated with another",
    "vif": "High VIF",
    "sign": "Coefficient of the wrong sign",
    "separation": "Perfect separation",
    "p_value": "High p-value",
    "max_features": "Beyond the most features",
}


def point_tables(card: Card) -> list[Record]:
    budget, tables = Budget.of([len(feature.bins) for feature in card.model.features]), []
    for name, group in groupby(card.point_records(), lambda row: row["feature"]):
        rows = list(group)
        shown = {"rows": budget.trimmed(rows), "all_bins": len(rows)}
        tables.append({"feature": name, "reason": rows[0]["reason"], **shown})
    return tables


def coefficients(card: Card, columns: list[Record], anchors: Anchors) -> list[Record]:
    intercept, *terms = card.coefficient_records()
    fates = {row["feature"]: row for row in columns}
    return [
        intercept | {"link": intercept["feature"]},
        *(fates.get(term["feature"], {}) | term | {"link": anchors.link(term["feature"])} for term in terms),
    ]


def funnel(columns: list[Record], anchors: Anchors) -> list[Record]:
    """Every step in turn, with the columns that it removed. Those before binning appear only if they did."""
    steps, left = [], len(columns)
    for step, title in _STEP_TITLES.items():
        removed = [row | {"link": anchors.link(row["feature"])} for row in columns if row["step"] == step]
        left -= len(removed)
        if removed or (step in STEPS and step not in ("drop", "levels", "separation", "max_features")):
            steps.append({"title": title, "removed": removed, "left": left})
    return steps


def validation_warnings(card: Card, metrics: Record, anchors: Anchors) -> Iterator[Record]:
    train, holdout = metrics["train"], metrics["holdout"]
    texts = [*metrics["warnings"]]
    if train["auc_se"] is not None and holdout["auc_se"] is not None:
        noise = _Z_95 * math.hypot(train["auc_se"], holdout["auc_se"])
        if train["auc"] - holdout["auc"] > noise:
            texts.append("Gini falls from train to holdout by more than sampling explains.")
    if (score := metrics["holdout_score"])["band"] != "stable":
        texts.append(f"The score has a {score['band']} shift from train to holdout: PSI {score['psi']:.3f}.")
    yield from ({"text": text} for text in texts)
    for name in card.model.names:
        if metrics["holdout_features"][name].get("reversed"):
            yield {"about": anchors.link(name), "text": "On the holdout, its risk runs against training."}
