"""A model, or the outcome of `run`, for the terminal."""

from dataclasses import asdict

from rich.console import RenderableType
from rich.text import Text

from woe_spark.binning.model import BinnedModel, WoeModel
from woe_spark.errors import listing
from woe_spark.scorecard.card import Card
from woe_spark.validation.leaks import Leaks
from woe_spark.validation.results import Validation

from .card_view import by_reason, titled
from .decision_summary import run_blocks
from .evaluation_view import threshold_rule
from .formats import rows_used
from .joint_summary import comparisons, contribution_table
from .other_summaries import other_model_summary
from .terminal import figure, lines, spaced, table

_MOST_NAMES = 5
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


def model_summary(model: BinnedModel) -> RenderableType:
    if not isinstance(model, WoeModel):
        return other_model_summary(model)
    totals, ranked = model.totals, model.feature_rows()
    event = f"{model.target.column} = {listing(model.target.event)}"
    event = f"counted by {model.target.column} among {model.target.trials}" if model.target.trials else event
    rate = totals.events / (totals.events + totals.non_events)
    ranking = table(
        ("Feature", "IV", "Strength", "Gini", "Bins", "Trend", "Missing"),
        (
            (
                row.feature,
                figure(row.iv, ".4f"),
                row.strength,
                figure(row.gini, ".3f"),
                figure(row.bins, ","),
                row.trend or "",
                figure(row.missing_share, ".1%"),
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
            *lines(
                [f"Warning on {row.feature}: {row.warnings}" for row in ranked if row.warnings],
                "features.csv",
                "yellow",
            ),
        ]
    )


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMES]) + f" and {len(names) - _MOST_NAMES:,} more" * (
        len(names) > _MOST_NAMES
    )


def leak_blocks(leaks: Leaks | None) -> list[Text]:
    if leaks is None:
        return []
    return [
        Text(f"{leaks.text} {leaks.advice}", "bold red"),
        Text(leaks.line, no_wrap=True, overflow="ignore"),
    ]


def run_summary(card: Card, validation: Validation) -> RenderableType:
    metrics, sides = validation.metrics(), titled(validation)
    chosen = [
        (
            row.feature,
            *(
                figure(value, ".3f")
                for value in (row.binned.iv, row.holdout_iv, row.psi, row.term.coefficient)
            ),
            figure(row.term.p_value, "p"),
        )
        for row in validation.columns
        if row.binned and row.term
    ]
    figures = [
        (title, *(figure(s.get(key), ".3f") for s in sides.values())) for key, title in _VALIDATION.items()
    ]
    sizes = ("Rows", *(f"{side['rows']['used']:,}" for side in sides.values()))
    dropped = [row for row in validation.columns if not row.selected and row.step != "target"]
    return spaced(
        [
            *leak_blocks(validation.leaks),
            Text(f"{rows_used(metrics['rows'])} Holdout: {validation.split}."),
            contribution_table(card, validation)
            if card.free
            else table(("In the card", "IV", "Holdout IV", "PSI", "Coefficient", "p-value"), chosen),
            *lines(
                [f"Left out {_some(names)}: {why}." for why, names in by_reason(dropped).items()],
                "features.csv",
            ),
            table(("", *sides), [sizes, *figures]),
            *comparisons(card, validation),
            Text(
                f"For precision, recall and kappa: {threshold_rule(metrics['train'], 'train')}\n"
                f"The score's PSI from train to holdout is {metrics['score_psi']:.3f}."
            ),
            *run_blocks(metrics["holdout"]),
            *lines(card.notes, "scorecard.json"),
            *lines([f"Warning: {finding}" for finding in validation.findings], "metrics.json", "yellow"),
        ]
    )
