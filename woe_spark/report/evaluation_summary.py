"""An evaluation for the terminal, laid out for 80 columns."""

from collections.abc import Iterable, Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from woe_spark.metrics.figures import Figures
from woe_spark.metrics.wording import percent, segment_name

from .decision_summary import decision_blocks
from .decision_tables import has_decision
from .evaluation_view import CRITERIA, OF_SCORES, threshold_rule
from .formats import rows_used
from .other_summaries import errors_summary
from .terminal import figure, spaced, table

_MAX_MATRIX_CLASSES = 10

_SHARES = {
    "balanced_accuracy": "Balanced accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
    "npv": "Negative predictive value",
}
_AGREEMENT = {
    "mcc": "MCC",
    "kappa": "Kappa",
    "kappa_linear": "Kappa, linear weights",
    "kappa_quadratic": "Kappa, quadratic weights",
}
_BY_SEGMENT = {"accuracy": "Accuracy", "macro_f1": "Macro F1", "kappa": "Kappa", "gini": "Gini", "ks": "KS"}


def evaluation_summary(metrics: Figures) -> RenderableType:
    """The main figures of `Evaluation.to_dict()`, ending with the verdict and any warnings."""
    if "rmse" in metrics:
        return errors_summary(metrics)
    blocks: list[RenderableType] = [_rows(metrics)]
    if "auc" in metrics:
        blocks += [
            _figures(metrics, _lines(metrics, {name: title for name, (title, _) in OF_SCORES.items()})),
            _gains(metrics),
        ]
        blocks += [_best_thresholds(metrics)] if metrics["best_thresholds"] else []
    if "threshold" in metrics:
        blocks += [
            Text(threshold_rule(metrics, "these rows"), "bold"),
            *_of_matrix(metrics.get("at_threshold", metrics), metrics),
        ]
    if "at_threshold" in metrics:
        blocks += [Text(metrics["at_threshold"]["verdict"]), Text(f"From {metrics['prediction']}:", "bold")]
    if "confusion_matrix" in metrics and ("at_threshold" in metrics or "threshold" not in metrics):
        blocks += _of_matrix(metrics, metrics)
    blocks += [_segments(metrics)] if metrics["segments"] else []
    blocks += decision_blocks(metrics)
    blocks += [_verdict(metrics)] if "verdict" in metrics else []
    blocks += [Text(f"Warning: {warning}", "yellow") for warning in metrics["warnings"]]
    return spaced(blocks)


def _rows(metrics: Figures) -> Text:
    event = "" if metrics["event"] is None else f' The event is "{metrics["event"]}".'
    return Text(rows_used(metrics["rows"]) + event)


def _verdict(metrics: Figures) -> Text:
    found = None if has_decision(metrics) else metrics.get("recall")
    recall = "" if found is None else f'\nIt has {percent(found)} recall of "{metrics["event"]}".'
    return Text(metrics["verdict"] + recall, "bold")


def _of_matrix(figures: Figures, metrics: Figures) -> Iterator[RenderableType]:
    if len(figures["labels"]) <= _MAX_MATRIX_CLASSES:
        yield _matrix(figures)
    yield _per_class(figures)
    baselines = figures["baselines"]
    # Without an event, these figures are in the table of classes.
    has_event = metrics["event"] is not None
    f_scores = {"f1": "F1", "f_beta": f"F{metrics['beta']:g}"} if metrics["beta"] != 1 else {"f1": "F1"}
    shares = {**_SHARES, **f_scores} if has_event else {"balanced_accuracy": _SHARES["balanced_accuracy"]}
    macro_f = {"macro_f_beta": f"Macro F{metrics['beta']:g}"} if metrics["beta"] != 1 else {}
    lines = [
        *_lines(figures, {"accuracy": "Accuracy"}, ".1%"),
        (f'  always answering "{baselines["majority_class"]}"', f"{baselines['majority_accuracy']:.1%}", ""),
        ("  agreeing by chance", f"{baselines['chance_accuracy']:.1%}", ""),
        *_lines(figures, {**shares, **macro_f}, ".1%"),
        *_lines(figures, _AGREEMENT),
        *_lines(figures, {"cost": "Cost"}, ",.2f"),
    ]
    yield _figures(metrics, lines)


def _lines(figures: Figures, titles: dict[str, str], spec: str = ".3f") -> Iterator[tuple[str, str, str]]:
    """Title, value and interval of those figures that apply. An undefined one gives its reason."""
    for name, title in titles.items():
        if name in figures:
            interval = " to ".join(format(end, spec) for end in figures["intervals"].get(name) or ())
            yield title, figure(figures[name], spec), figures["undefined"].get(name, interval)


def _figures(metrics: Figures, lines: Iterable[tuple[str, str, str]]) -> Table:
    return table(["Figure", "Value", f"{100 * metrics['confidence']:g}% interval"], lines)


def _matrix(figures: Figures) -> Table:
    labels = figures["labels"]
    rows = [
        [label, *(Text(figure(cell), "bold" if i == j else "") for j, cell in enumerate(row))]
        for i, (label, row) in enumerate(zip(labels, figures["confusion_matrix"], strict=True))
    ]
    return table(["Actual \\ predicted", *labels], rows)


def _per_class(figures: Figures) -> Table:
    names = ("precision", "recall", "f1")
    rows = [
        [
            one["label"],
            figure(one["actual"]),
            figure(one["predicted"]),
            *(figure(one[name], ".1%") for name in names),
        ]
        for one in figures["per_class"]
    ]
    drawn = table(["Class", "Actual", "Predicted", "Precision", "Recall", "F1"], rows)
    drawn.add_section()
    for kind in ("macro", "weighted"):
        drawn.add_row(
            f"{kind.title()} average", "", "", *(figure(figures[f"{kind}_{name}"], ".1%") for name in names)
        )
    return drawn


def _gains(metrics: Figures) -> Table:
    specs = {"event_rate": ".1%", "lift": ".2f", "gain": ".1%"}
    rows = [
        [str(band["band"]), f"{band['lower']:.5g}", f"{band['upper']:.5g}", figure(band["count"])]
        + [figure(band[name], spec) for name, spec in specs.items()]
        for band in metrics["gains"]
    ]
    headers = ["Band", "From", "To", "Count", "Event rate", "Lift", "Gain"]
    if "calibration" in metrics:
        headers.insert(4, "Predicted")
        for row, band in zip(rows, metrics["calibration"], strict=True):
            row.insert(4, f"{band['mean_probability']:.1%}")
    return table(headers, rows)


def _best_thresholds(metrics: Figures) -> Table:
    rows = [
        [CRITERIA[criterion], figure(best["threshold"], "exact"), f"{best['value']:,.3f}"]
        + [figure(best[name], ".1%") for name in ("flagged_share", "precision", "recall")]
        for criterion, best in metrics["best_thresholds"].items()
    ]
    return table(["Best by", "Threshold", "Value", "Flagged", "Precision", "Recall"], rows)


def _segments(metrics: Figures) -> Table:
    names = [name for name in _BY_SEGMENT if name in metrics]
    rows = [
        [
            segment_name(one["segment"]),
            f"{one['rows']['used']:,}",
            *(figure(one[name], ".3f") for name in names),
        ]
        for one in metrics["segments"]
    ]
    return table(["Segment", "Rows", *(_BY_SEGMENT[name] for name in names)], rows)
