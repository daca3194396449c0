"""An additive table and its validation: as a page, in a notebook and on the terminal."""

from dataclasses import asdict
from itertools import groupby

from rich.console import RenderableType
from rich.text import Text

from woe_spark.binning.model import MeanModel
from woe_spark.results import Document, plain_data
from woe_spark.scorecard.card import AdditiveTable
from woe_spark.validation.former import SampleValidation
from woe_spark.validation.leaks import leaks_on

from . import card_view, terminal
from .formats import amount_spec, rows_used
from .model_summary import leak_blocks
from .other_kinds import fragment, model_parts, page
from .other_summaries import errors_table
from .parts import Budget
from .rendering import Anchors
from .shown_settings import FIT_SECTIONS, shown_settings
from .terminal import figure, lines, spaced


def table_page(
    model: MeanModel,
    table: AdditiveTable,
    validation: SampleValidation | None,
    settings: Document,
    model_hash: str,
) -> str:
    """`model` has every feature that was binned."""
    anchors = Anchors(model.names)
    view = _view(table, validation, anchors)
    rows = {title: side["rows"] for title, side in view["sides"].items()}
    shown = shown_settings(settings, *FIT_SECTIONS, "split", "selection", "evaluate") if validation else []
    return page(
        "additive_table.html",
        **model_parts(model, anchors),
        **view,
        rows=rows | {"All": asdict(validation.rows if validation else model.rows)},
        settings=[row for row in shown if row["setting"] != "selection.min_iv"],
        model_hash=model_hash,
    )


def table_fragment(table: AdditiveTable, validation: SampleValidation | None = None) -> str:
    return fragment("notebook_table.html", **_view(table, validation, Anchors(())))


def _view(table: AdditiveTable, validation: SampleValidation | None, anchors: Anchors) -> Document:
    columns = {one["feature"]: one for one in plain_data(validation.columns if validation else ())}
    intercept, *terms = map(vars, table.coefficient_rows())
    budget, tables = Budget.of([len(feature.bins) for feature in table.model.features]), []
    for name, group in groupby(map(vars, table.point_rows()[1:]), lambda row: row["feature"]):
        rows = list(group)
        tables.append(
            {"feature": name, "rows": budget.trimmed(rows, rest="scorecard.csv"), "all_bins": len(rows)}
        )
    units = amount_spec(table.model.totals.variance**0.5)
    return {
        "table": table,
        "leaks": validation.leaks if validation else leaks_on(table),
        "metrics": validation.metrics() if validation else None,
        "sides": card_view.titled(validation) if validation else {},
        "coefficients": [
            intercept | {"link": intercept["feature"]},
            *(
                columns.get(one["feature"], {}) | one | {"link": anchors.link(one["feature"])}
                for one in terms
            ),
        ],
        "left_out": [
            one | {"link": anchors.link(name)} for name, one in columns.items() if not one["selected"]
        ],
        "points": tables,
        "units": units,
        "point_units": units if table.link == "identity" else ".3f",
        "warnings": card_view.warnings(validation.findings, anchors)
        if validation
        else [{"text": text} for text in table.warnings],
    }


def table_summary(table: AdditiveTable, validation: SampleValidation) -> RenderableType:
    columns = plain_data(validation.columns)
    specs = {
        "variance_explained": ".2%",
        "holdout_variance_explained": ".2%",
        "psi": ".3f",
        "coefficient": ".3f",
        "p_value": "p",
    }
    chosen = (
        (one["feature"], *(figure(one[key], spec) for key, spec in specs.items()))
        for one in columns
        if one["selected"]
    )
    dropped = [one for one in columns if not one["selected"] and one["step"] != "target"]
    return spaced(
        [
            *leak_blocks(validation.leaks),
            Text(f"{rows_used(asdict(validation.rows))} Holdout: {validation.split}. A {table.method}."),
            terminal.table(
                ("In the table", "Explains", "On holdout", "PSI", "Coefficient", "p-value"), chosen
            ),
            *lines([f"Left out {one['feature']}: {one['reason']}." for one in dropped], "features.csv"),
            errors_table(card_view.titled(validation)),
            *lines([f"Warning: {finding}" for finding in validation.findings], "metrics.json", "yellow"),
        ]
    )
