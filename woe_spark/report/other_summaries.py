"""For the terminal: a fit on a continuous or a multiclass target, and a numeric prediction."""

from collections.abc import Mapping
from dataclasses import asdict

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from woe_spark.binning.model import MeanModel, feature_records
from woe_spark.errors import listing
from woe_spark.metrics.figures import Figures

from .formats import amount_spec, rows_used
from .other_kinds import ERRORS, OtherModel, error_specs, segment_rows, strength
from .terminal import figure, lines, spaced, table


def other_model_summary(model: OtherModel) -> RenderableType:
    ranked, (title, key, spec) = feature_records(model), strength(model)
    if isinstance(model, MeanModel):
        mean = figure(model.totals.mean, amount_spec(model.totals.variance**0.5))
        about = f"{model.target.column} has a mean of {mean}."
    else:
        about = f"{model.target.column} has the classes {listing(model.labels, 20)}."
    rows = (
        (
            row["feature"],
            figure(row[key], spec),
            figure(row["bins"], ","),
            figure(row["missing_share"], ".1%"),
        )
        for row in ranked
    )
    warnings = [f"Warning on {row['feature']}: {row['warnings']}" for row in ranked if row["warnings"]]
    return spaced(
        [
            Text(f"{rows_used(asdict(model.rows))} {about}"),
            table(("Feature", title, "Bins", "Missing"), rows),
            *lines([f"Skipped {name}: {why}." for name, why in model.skipped.items()], "model.json"),
            *lines(warnings, "features.csv", "yellow"),
        ]
    )


def errors_table(sides: Mapping[str, Figures]) -> Table:
    specs = error_specs(next(iter(sides.values())))
    sizes = ("Rows", *(f"{side['rows']['used']:,}" for side in sides.values()))
    rows = (
        (title, *(figure(side[key], specs[key]) for side in sides.values())) for key, title in ERRORS.items()
    )
    return table(("", *sides), [sizes, *rows])


def errors_summary(metrics: Figures) -> RenderableType:
    specs, by_segment = error_specs(metrics), ("rmse", "mae", "r2", "gini", "mean_error")
    bands = (
        (
            str(band["band"]),
            figure(band["count"]),
            *(figure(band[key], specs["mean"]) for key in ("mean_prediction", "mean", "rmse")),
        )
        for band in metrics["calibration"]
    )
    blocks: list[RenderableType] = [
        Text(rows_used(metrics["rows"])),
        errors_table({"Value": metrics}),
        table(("Band", "Count", "Predicted", "Observed", "RMSE"), bands),
    ]
    if metrics["segments"]:
        segments = (
            (one["name"], f"{one['used']:,}", *(figure(one[key], specs[key]) for key in by_segment))
            for one in segment_rows(metrics)
        )
        blocks.append(table(("Segment", "Rows", *(ERRORS[key] for key in by_segment)), segments))
    return spaced(
        [*blocks, *lines([f"Warning: {text}" for text in metrics["warnings"]], "metrics.json", "yellow")]
    )
