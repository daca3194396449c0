"""A model, or the outcome of `run`, for the terminal."""

from collections.abc import Sequence
from dataclasses import asdict

from rich.console import RenderableType
from rich.text import Text

from woe_spark.core.model import Record, WoeModel
from woe_spark.errors import listing

from .terminal import figure, lines, rows_used, spaced, table

_VALIDATION = {
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "average_precision": "Average precision",
    "brier": "Brier score",
    "precision": "Precision",
    "recall": "Recall",
    "kappa": "Kappa",
}


def model_summary(model: WoeModel) -> RenderableType:
    totals, ranked = model.totals, model.feature_records()
    event = f"{model.target.column} = {listing(model.target.event)}"
    rate = totals.events / (totals.events + totals.non_events)
    ranking = table(
        ("Feature", "IV", "Strength", "Gini", "Bins", "Trend", "Missing"),
        (
            (
                row["feature"],
                figure(row["iv"], ".4f"),
                row["strength"],
                figure(row["gini"], ".3f"),
                figure(row["bins"], ","),
                row["trend"] or "",
                figure(row["missing_share"], ".1%"),
            )
            for row in ranked
        ),
        words=(0, 2, 5),
    )
    return spaced(
        [
            Text(f"{rows_used(asdict(model.rows))} The event, {event}, has a rate of {rate:.2%}."),
            ranking,
            *lines([f"Skipped {name}: {why}." for name, why in model.skipped.items()], "model.json"),
            *lines(_feature_warnings(ranked), "features.csv", "yellow"),
        ]
    )


def run_summary(metrics: Record, columns: Sequence[Record]) -> RenderableType:
    train, holdout = metrics["train"], metrics["holdout"]
    chosen = [row for row in columns if row["selected"]]
    card = table(
        ("In the card", "IV", "Holdout IV", "PSI", "Coefficient", "p-value"),
        (
            (
                row["feature"],
                *(figure(row[name], ".3f") for name in ("iv", "holdout_iv", "psi", "coefficient")),
                figure(row["p_value"], "p"),
            )
            for row in chosen
        ),
    )
    figures = [
        (title, *(figure(s.get(key), ".3f") for s in (train, holdout))) for key, title in _VALIDATION.items()
    ]
    sizes = ("Rows", *(f"{side['rows']['used']:,}" for side in (train, holdout)))
    dropped = [row for row in columns if not row["selected"] and row["step"] != "target"]
    warnings = [*(f"Warning: {text}" for text in metrics["warnings"]), *_feature_warnings(chosen)]
    return spaced(
        [
            Text(f"{rows_used(metrics['rows'])} Holdout: {metrics['split']}."),
            card,
            *lines([f"Left out {row['feature']}: {row['reason']}." for row in dropped], "features.csv"),
            table(("", "Train", "Holdout"), [sizes, *figures]),
            Text(
                "Precision, recall and kappa are for a probability of at least "
                f"{figure(train['threshold'], '.4g')}. "
                f"The score's PSI from train to holdout is {metrics['score_psi']:.3f}."
            ),
            *lines(warnings, "features.csv", "yellow"),
        ]
    )


def _feature_warnings(rows: Sequence[Record]) -> list[str]:
    return [f"Warning on {row['feature']}: {row['warnings']}" for row in rows if row["warnings"]]
