"""The report's tables, whole, for tables.xlsx."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from woe_spark.binning.model import WoeModel
from woe_spark.metrics.figures import Figures
from woe_spark.results import Document, plain_data
from woe_spark.scorecard.card import Card
from woe_spark.validation.results import Validation

from . import evaluation_view, joint_view, run_tables
from .card_view import sample_title, titled
from .decision_tables import COMPARISONS, FigureTable, decision_tables
from .shown_settings import RUN_SECTIONS, shown_settings

# A name, the columns' titles, their number formats and the rows.
SheetContent = tuple[str, list[str], list[str], list[list[Any]]]
_DECIMALS = re.compile(r",?\.(\d)([f%])")
_AT_THRESHOLD = ("threshold", "accuracy", "precision", "recall", "specificity", "npv", "f1", "mcc", "kappa")
_WORDS = {word.lower(): word for word in ("IV", "WOE", "KS", "PSI", "AUC", "SE", "NPV", "F1", "MCC", "Gini")}


def run_sheets(
    model: WoeModel, card: Card, validation: Validation, settings: Document, model_hash: str
) -> Iterator[SheetContent]:
    tables = {
        "Summary": _summary(card, validation, model_hash),
        "Findings": FigureTable(
            [("Feature", "feature", "text"), ("Finding", "text", "text")], plain_data(validation.findings)
        ),
        "Card": _records(plain_data(card.point_rows())),
        "Reasons": run_tables.reasons(card),
        "Set by hand": _records(joint_view.override_rows(card, validation)).without("change"),
        **_decisions(validation),
        **_performance(validation),
        **_rejects(card, validation),
        "Rows": run_tables.rows_by_sample(validation.data),
        "Periods": run_tables.periods(validation.data),
        "Columns": _records(plain_data(validation.columns)),
        "Coefficients": _records(plain_data(card.coefficient_rows())),
        "Contributions": _records(joint_view.contribution_rows(card) if card.free else []),
        "VIF": run_tables.inflation(validation.correlations),
        "Correlations": run_tables.correlations(validation.correlations),
        "Bins": _records(list(_bins(model, validation))),
        "Settings": _records(shown_settings(settings, *RUN_SECTIONS, whole=True)),
    }
    for name, table in tables.items():
        if table.rows or name == "Findings":
            columns, rows = _with_numeric_intervals(table)
            titles, formats = [one[0] for one in columns], [_number_format(one[2]) for one in columns]
            yield name, titles, formats, [[row.get(key) for _, key, _ in columns] for row in rows]


def _summary(card: Card, validation: Validation, model_hash: str) -> FigureTable:
    samples, target = titled(validation), card.model.target
    holdout, later = samples["Holdout"], samples.get("Out of time", {})
    items = [
        *(
            (where, figures.get(key, {}).get("verdict"))
            for where, figures in (("On the holdout", holdout), ("Out of time", later))
            for key in ("strategy", "grades", *COMPARISONS, "auc_test")
        ),
        ("Target", target.column),
        ("Event", " or ".join(target.event)),
        ("Weight", target.weight),
        ("Holdout", validation.split),
        ("Holdout Gini", holdout["gini"]),
        ("Out-of-time Gini", later.get("gini")),
        ("Method", card.method),
        ("Base score", card.scaling.base_score),
        ("Base odds", card.scaling.base_odds),
        ("Points to double the odds", card.scaling.points_to_double),
        ("Cut-off", card.cutoff),
        ("Reason baseline", card.reason_rules.baseline),
        ("Standard errors", card.standard_errors if card.method == "woe" else None),
        *(("Note", note) for note in card.notes),
        ("Data fingerprint", validation.data.fingerprint),
        ("Model hash", model_hash),
    ]
    return _records([{"item": item, "value": value} for item, value in items if value is not None])


def _decisions(validation: Validation) -> dict[str, FigureTable]:
    """Each kind of table once, with the samples one below the other."""
    stacked: dict[str, FigureTable] = {}
    for sample, figures in titled(validation).items():
        for name, table in decision_tables(figures):
            columns, rows = stacked.setdefault(name, FigureTable([("Sample", "sample", "word")], []))
            columns += [one for one in table.columns if one not in columns]
            rows += [row | {"sample": sample} for row in table.rows]
    return stacked


def _performance(validation: Validation) -> dict[str, FigureTable]:
    figures, bands, segments = [], [], []
    for sample, one in titled(validation).items():
        for key in ("event_rate", *evaluation_view.OF_SCORES, *_AT_THRESHOLD):
            ends = dict(zip(("low", "high"), one["intervals"].get(key) or (), strict=False))
            why = {"why_undefined": one["undefined"].get(key)}
            figures.append({"sample": sample, "figure": _title(key), "value": one.get(key), **ends, **why})
        bands += [{"sample": sample, **row} for row in (evaluation_view.bands(one) if one["gains"] else ())]
        for row in evaluation_view.segments(one) if one.get("segments") else ():
            shown = {key: row.get(key) for key in ("used", "event_rate", "gini", "ks", "accuracy", "kappa")}
            segments.append({"sample": sample, "segment": row["name"], **shown})
    scores = {
        f"{sample_title(name)} by score": run_tables.score_bands(one.score, sample_title(name))
        for name, one in validation.samples.items()
        if one.score
    }
    return {
        "Performance": _records(figures),
        **scores,
        "Gains": _records(bands),
        "Segments": _records(segments),
    }


def _rejects(card: Card, validation: Validation) -> dict[str, FigureTable]:
    if validation.rejects is None:
        return {}
    tables = run_tables.reject_tables(plain_data(validation.rejects), card.scaling.whole_points)
    return {f"Reject inference, {name}": table for name, table in tables.items()}


def _bins(model: WoeModel, validation: Validation) -> Iterator[Document]:
    for feature in model.features:
        held_out = run_tables.held_out_bins(validation, feature.name)
        for index, row in enumerate(model.bin_rows(feature)):
            yield vars(row) | (held_out[index] if held_out else {})


def _records(rows: Sequence[Figures]) -> FigureTable:
    """A column for each key that holds a single value."""
    keys = dict.fromkeys(
        key for row in rows for key, value in row.items() if not isinstance(value, dict | list)
    )
    return FigureTable.of(
        rows, *((_title(key), key, ".2%" if key.endswith(("_rate", "_share")) else "") for key in keys)
    )


def _title(key: str) -> str:
    text = " ".join(_WORDS.get(word, word) for word in key.split("_"))
    return text[0].upper() + text[1:]


def _with_numeric_intervals(table: FigureTable) -> FigureTable:
    """The report writes an interval as text. Here its ends are two numbers."""
    columns, rows = [], [dict(row) for row in table.rows]
    for title, key, spec in table.columns:
        if not key.endswith("_interval"):
            columns.append((title, key, spec))
            continue
        figure, _, spec = columns[-1]
        columns += [(f"{figure}, {end}", f"{key}_{end}", spec) for end in ("low", "high")]
        for row in rows:
            ends = row["intervals"].get(key.removesuffix("_interval")) or ()
            row.update(zip((f"{key}_low", f"{key}_high"), ends, strict=False))
    return FigureTable(columns, rows)


def _number_format(spec: str) -> str:
    """How Excel shows the number. The cell holds all its digits."""
    if found := _DECIMALS.fullmatch(spec):
        return ("0." + "0" * int(found[1])).rstrip(".") + "%" * (found[2] == "%")
    return "General"
