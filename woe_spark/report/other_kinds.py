"""The reports of a fit on a continuous or a multiclass target, and of a numeric prediction."""

from dataclasses import asdict
from typing import Any

from woe_spark.binning.model import ClassModel, MeanModel, bin_records, feature_records
from woe_spark.metrics.figures import Figures
from woe_spark.metrics.wording import segment_name
from woe_spark.results import Document
from woe_spark.scorecard.tables import held_values

from .formats import amount_spec, shortened
from .model_view import feature_warnings
from .parts import Budget
from .rendering import Anchors, render
from .shown_settings import FIT_SECTIONS, shown_settings

OtherModel = MeanModel | ClassModel
# A title, a key and a format, as the template's tables take them.
Column = tuple[str, str, str]
ERRORS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "gini": "Gini",
    "mean": "Observed mean",
    "mean_prediction": "Mean prediction",
    "mean_error": "Mean error",
}
_MAX_CHARTS = 30


def page(template: str, **values: Any) -> str:
    from .charts import canvas, other_kinds

    return fragment(template, chart=canvas.inline, charts=other_kinds, **values)


def fragment(template: str, **values: Any) -> str:
    return render(template, error_titles=ERRORS, error_specs=error_specs, segment_rows=segment_rows, **values)


def fit_page(model: OtherModel, settings: Document | None, model_hash: str) -> str:
    anchors = Anchors(model.names)
    view = model_parts(model, anchors)
    return page(
        "other_fit.html",
        **view,
        warnings=feature_warnings(view["ranked"], anchors),
        rows={"Rows": asdict(model.rows)},
        settings=shown_settings(settings, *FIT_SECTIONS),
        model_hash=model_hash,
    )


def model_fragment(model: OtherModel) -> str:
    return fragment("notebook_model.html", **model_parts(model, Anchors(())))


def evaluation_page(metrics: Figures, settings: Document) -> str:
    return page(
        "continuous_evaluation.html",
        metrics=metrics,
        warnings=[{"text": text} for text in metrics["warnings"]],
        rows={"Rows": metrics["rows"]},
        settings=shown_settings(settings, "input", "target", "evaluate"),
        model_hash=None,
    )


def model_parts(model: OtherModel, anchors: Anchors) -> Document:
    """What other_parts.html needs to show a model's ranking and its features."""
    ranked = [row | {"link": anchors.link(row["feature"])} for row in feature_records(model)]
    budget, features, sections = Budget.of([len(one.bins) for one in model.features]), model.features, []
    by_name = {feature.name: feature for feature in features}
    for place, row in enumerate(ranked):
        feature = by_name[row["feature"]]
        rows = [one | {"share": one["count"] / model.totals.weight} for one in bin_records(model, [feature])]
        rows = [one | {"holds": held} for one, held in zip(rows, held_values(feature.bins), strict=True)]
        table = {"rows": budget.trimmed(rows), "all_bins": len(rows), "charted": place < _MAX_CHARTS}
        sections.append(row | table | {"fitted": feature})
    return {
        "model": model,
        "anchors": anchors,
        "ranked": ranked,
        "sections": sections,
        "strength": strength(model),
        "ranking_columns": _ranking_columns(model),
        "bin_columns": _bin_columns(model),
        "amount": amount_spec(model.totals.variance**0.5) if isinstance(model, MeanModel) else "",
    }


def strength(model: OtherModel) -> Column:
    """The figure that ranks the features."""
    if isinstance(model, MeanModel):
        return "Variance explained", "variance_explained", ".2%"
    return "IV summed over the classes", "iv", ".3f"


def error_specs(metrics: Figures) -> dict[str, str]:
    """The format of each figure. Those in the target's units get digits to suit its spread."""
    units = amount_spec(metrics["std"] or metrics["rmse"])
    return {name: ".3f" if name in ("r2", "gini") else units for name in ERRORS}


def segment_rows(metrics: Figures) -> list[Document]:
    return [
        one | {"name": segment_name(one["segment"]), "used": one["rows"]["used"]}
        for one in metrics["segments"]
    ]


def _by_class(model: ClassModel, title: str, key: str, spec: str) -> list[Column]:
    return [(f"{title} {shortened(label, 16)}", f"{key}_{label}", spec) for label in model.labels]


def _ranking_columns(model: OtherModel) -> list[Column]:
    if isinstance(model, MeanModel):
        own = [strength(model), ("Trend", "trend", "word")]
    else:
        own = [("IV, summed", "iv", ".4f"), *_by_class(model, "IV", "iv", ".3f")]
    described = [("Type", "type", "word"), ("Binning", "method", "word"), ("Bins", "bins", "count")]
    return [("Feature", "link", "text"), *own, *described, ("Missing", "missing_share", ".1%")]


def _bin_columns(model: OtherModel) -> list[Column]:
    if isinstance(model, MeanModel):
        units = amount_spec(model.totals.variance**0.5)
        keys = {"Mean": "mean", "95% from": "mean_lower", "to": "mean_upper", "Std. deviation": "std"}
        keys |= {"Encoded as": "encoded"} if any(one.shrinkage for one in model.features) else {}
        own = [*((title, key, units) for title, key in keys.items()), strength(model)]
    else:
        own = [*_by_class(model, "WOE", "woe", ".3f"), ("IV", "iv", ".4f")]
    sizes = [("Count", "count", "count"), ("Share", "share", ".1%")]
    return [("Bin", "bin", "text"), *sizes, *own, ("Note", "flag", "word")]
