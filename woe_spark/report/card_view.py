"""What a report says about a scorecard: its points, its selection and its validation."""

import math
from collections.abc import Sequence
from itertools import groupby

from woe_spark.findings import Finding
from woe_spark.results import Document, plain_data
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.rejects import RejectSummary
from woe_spark.scorecard.tables import AGAINST, BY_HAND, FEW_ROWS
from woe_spark.validation.former import SampleValidation
from woe_spark.validation.results import ColumnResult

from .formats import interval
from .parts import Budget
from .rendering import Anchors

# The card is read to be applied, so only a very long list of levels is cut short.
_WIDEST_LABEL = 5_000
_WHOLE_CARD = "scorecard.csv and card.points()"
_STEP_TITLES = {
    "target": "The target or its weight",
    "split": "Decides the split",
    "rejects": "Marks the rejects",
    "compared": "Judges the card",
    "excluded": "Excluded in the settings",
    "skipped": "Cannot be binned",
    "drop": "Dropped in the settings",
    "levels": "Too many levels",
    "iv": "Low IV",
    "missing": "Mostly missing",
    "psi": "Unstable on the holdout",
    "correlation": "Correlated with another",
    "vif": "High VIF",
    "screening": "Too weak to be fitted jointly",
    "evidence": "Adds too little",
    "sign": "Coefficient of the wrong sign",
    "separation": "Perfect separation",
    "p_value": "High p-value",
    "max_features": "Beyond the most features",
}


def point_tables(card: Card, rejects: RejectSummary | None = None) -> list[Document]:
    budget = Budget.of([len(feature.bins) for feature in card.model.features], _WIDEST_LABEL)
    tables = []
    before = {(row.feature, row.bin): row.accepts_only for row in rejects.points} if rejects else {}
    of_features = (vars(row) for row in card.point_rows() if row.kind != "pair")
    for name, group in groupby(of_features, lambda row: row["feature"]):
        rows = [row | _mark(row) | (_checks(row) if name in card.free else {}) for row in group]
        if rejects:
            rows = [row | {"accepts_only": before[name, row["bin"]]} for row in rows]
        shown = {"rows": budget.trimmed(rows, rest=_WHOLE_CARD), "all_bins": len(rows)}
        reason = name if name in card.reason_rules.never_given else card.reasons[card.model.names.index(name)]
        tables.append({"feature": name, "reason": reason, **shown})
    return tables


def _mark(row: Document) -> Document:
    marks = {BY_HAND: "by hand", AGAINST: "against", FEW_ROWS: "few rows"}
    return {"mark": marks.get(row["flag"], "no rows")} if row["flag"] else {}


def _checks(row: Document) -> Document:
    """What a validator sets beside free points."""
    ends = [row["points_low"], row["points_high"]]
    return {"plain_woe": row["woe"], "interval": "" if math.isnan(ends[0]) else interval(ends, ".1f")}


def coefficients(card: Card, columns: Sequence[ColumnResult], anchors: Anchors) -> list[Document]:
    intercept, *terms = card.coefficient_rows()
    known = {row.feature: plain_data(row) for row in columns}
    return [
        vars(intercept) | {"link": intercept.feature},
        *(known.get(term.feature, {}) | vars(term) | {"link": anchors.link(term.feature)} for term in terms),
    ]


def funnel(columns: Sequence[ColumnResult], anchors: Anchors) -> list[Document]:
    """Every step in turn, with the columns that it removed. Those before binning appear only if they did."""
    steps, left = [], len(columns)
    on_woe = any(row.term and row.term.p_value is not None for row in columns)
    always = (
        ("iv", "missing", "psi", "correlation", "vif", "sign", "p_value") if on_woe else ("missing", "psi")
    )
    for step, title in _STEP_TITLES.items():
        removed = [row for row in columns if row.step == step]
        groups = [(why, list(map(anchors.link, names))) for why, names in by_reason(removed).items()]
        left -= len(removed)
        if removed or step in always:
            steps.append({"title": title, "removed": len(removed), "groups": groups, "left": left})
    return steps


def by_reason(columns: Sequence[ColumnResult]) -> dict[str | None, list[str]]:
    names: dict[str | None, list[str]] = {}
    for row in columns:
        names.setdefault(row.reason, []).append(row.feature)
    return names


def sample_title(name: str) -> str:
    return name.replace("_", " ").capitalize()


def titled(validation: SampleValidation) -> dict[str, Document]:
    """Each sample's evaluation, under its name as a heading."""
    return {sample_title(name): sample.evaluation for name, sample in validation.samples.items()}


def warnings(findings: Sequence[Finding], anchors: Anchors) -> list[Document]:
    return [
        {"text": one.text} | ({} if one.feature is None else {"about": anchors.link(one.feature)})
        for one in findings
    ]
