"""The self-contained report.html of each command. The same arguments give the same text."""

from dataclasses import asdict
from functools import partial
from typing import Any

from woe_spark.binning.model import BinnedModel, WoeModel
from woe_spark.metrics.figures import Figures
from woe_spark.results import Document
from woe_spark.scorecard.card import AdditiveTable, Card
from woe_spark.validation.leaks import leaks_on
from woe_spark.validation.results import Validation

from . import card_view, decision_tables, evaluation_view, model_view, monitor_view, other_kinds, run_tables
from .additive_table import table_page
from .charts import bins, canvas, curves, decisions, heat_maps, periods
from .rendering import Anchors, render
from .shown_settings import EVALUATE_SECTIONS, FIT_SECTIONS, RUN_SECTIONS, shown_settings

# A chart takes about a tenth of a second. The other features get their tables alone.
MAX_CHARTS = 30


def fit_report(model: BinnedModel, settings: Document | None, model_hash: str) -> str:
    if not isinstance(model, WoeModel):
        return other_kinds.fit_page(model, settings, model_hash)
    anchors = Anchors(model.names)
    ranked = model_view.ranking(model, anchors)
    return _page(
        "fit.html",
        model=model,
        ranked=ranked,
        sections=model_view.feature_sections(model, ranked),
        charted={row["feature"] for row in ranked[:MAX_CHARTS]},
        anchors=anchors,
        warnings=model_view.feature_warnings(ranked, anchors),
        rows={"Rows": asdict(model.rows)},
        settings=shown_settings(settings, *FIT_SECTIONS),
        model_hash=model_hash,
    )


def run_report(
    model: WoeModel, card: Card, validation: Validation, settings: Document, model_hash: str
) -> str:
    anchors = Anchors(model.names)
    ranked = model_view.ranking(model, anchors)
    in_card = [row for row in ranked if row["feature"] in card.model.names]
    others = [row for row in ranked if row["feature"] not in card.model.names]
    metrics, columns = validation.metrics(), validation.columns
    sides = card_view.titled(validation)
    return _page(
        "run.html",
        model=model,
        card=card,
        validation=validation,
        leaks=validation.leaks,
        metrics=metrics,
        ranked=ranked,
        sections=model_view.feature_sections(
            model, in_card + others, partial(run_tables.held_out_bins, validation)
        ),
        charted={row["feature"] for row in [row for row in in_card + others if row["iv"]][:MAX_CHARTS]},
        anchors=anchors,
        column_count=len(columns),
        funnel=card_view.funnel(columns, anchors),
        coefficients=card_view.coefficients(card, columns, anchors),
        points=card_view.point_tables(card, validation.rejects),
        run_tables=run_tables,
        period_charts=periods,
        sides=sides,
        warnings=card_view.warnings(validation.findings, anchors),
        settings=shown_settings(settings, *RUN_SECTIONS),
        model_hash=model_hash,
    )


def card_report(card: Card, model_hash: str) -> str:
    if isinstance(card, AdditiveTable):
        return table_page(card.model, card, None, {}, model_hash)
    anchors = Anchors(card.model.names)
    ranked = model_view.ranking(card.model, anchors)
    return _page(
        "card.html",
        model=card.model,
        card=card,
        leaks=leaks_on(card),
        sections=model_view.feature_sections(card.model, ranked),
        charted={row["feature"] for row in ranked[:MAX_CHARTS]},
        anchors=anchors,
        coefficients=card_view.coefficients(card, [], anchors),
        points=card_view.point_tables(card),
        warnings=[*({"text": text} for text in card.warnings), *model_view.feature_warnings(ranked, anchors)],
        rows={"Rows": asdict(card.model.rows)},
        settings=[],
        model_hash=model_hash,
    )


def evaluation_report(metrics: Figures, settings: Document) -> str:
    if "rmse" in metrics:
        return other_kinds.evaluation_page(metrics, settings)
    return _page(
        "evaluation.html",
        metrics=metrics,
        warnings=[{"text": text} for text in metrics["warnings"]],
        rows={"Rows": metrics["rows"]},
        settings=shown_settings(settings, "input", "target", *EVALUATE_SECTIONS),
        model_hash=None,
    )


def monitor_report(found: Document, settings: Document) -> str:
    ranked = monitor_view.ranked_subjects(found)
    # The score and the top feature are shown even when nothing moved.
    detailed = [
        one for place, one in enumerate(ranked) if one.shifts or one.reversals or place <= ("score" in found)
    ]
    anchors = Anchors(one.name for one in detailed)
    return _page(
        "monitor.html",
        found=found,
        other=monitor_view.other_kind(found),
        ranked=ranked,
        subjects=monitor_view.subject_rows(ranked, anchors),
        periods=monitor_view.period_rows(found, anchors),
        sections=list(zip(detailed, monitor_view.bin_tables(detailed), strict=True)),
        charted={one.name for one in detailed[:MAX_CHARTS]},
        anchors=anchors,
        warnings=list(monitor_view.warnings(found, anchors)),
        rows={"Rows": found["rows"]},
        settings=shown_settings(settings, "input", "target", "monitor"),
        model_hash=found["model_hash"],
    )


def _page(template: str, **values: Any) -> str:
    drawing = {"chart": canvas.inline, "bins": bins, "curves": curves, "heat_maps": heat_maps}
    return render(
        template,
        view=evaluation_view,
        decided=decision_tables,
        decision_charts=decisions,
        **drawing,
        **values,
    )
