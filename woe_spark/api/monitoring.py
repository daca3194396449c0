"""Compares new rows with those that a model or a card was fitted on, in one scan."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from woe_spark.binning.model import BinnedModel
from woe_spark.binning.overrides import target_of
from woe_spark.binning.target import Target
from woe_spark.constants import OUTCOME, WeightKind
from woe_spark.engines.table import NO_TYPE, Table
from woe_spark.errors import NoRows, SettingsError
from woe_spark.findings import Finding, Severity, findings_json
from woe_spark.locations import PathLike
from woe_spark.redaction import redacting
from woe_spark.results import Document, plain_data
from woe_spark.scans.aggregation import Nulls
from woe_spark.settings import MonitorSettings, Settings, TargetSettings, given
from woe_spark.storage.files import as_csv, as_json, header
from woe_spark.storage.fitted import hash_of
from woe_spark.storage.publish import Staging
from woe_spark.validation import alerts
from woe_spark.validation.checks import check_rows
from woe_spark.validation.monitoring import Baseline, History, Stability
from woe_spark.validation.periods import Periods
from woe_spark.validation.scores import Development

from . import needs
from .job import Job, Notes, Options, Result, Sources, publish
from .loading import opened
from .model import Model
from .needs import target_section
from .scorecard import Scorecard

if TYPE_CHECKING:
    from woe_spark.report.document import Report

_LIMITS = {"max_psi", "max_missing_share", "min_gini"}


class Monitoring(Result, dict[str, Any]):
    """New rows against those that a model or a card was fitted on.

    It is also a dict with the content of monitor.json, so `result["features"]` and `json.dumps(result)` work.

    Attributes:
        overall: The figures of all the rows, such as `overall.features["income"].psi`.
        periods: The same for each period, in order. It is empty if no period was asked for.
        development: The Gini that a card is held to, and where that comes from.
        findings: What needs attention, each with a code, a severity and an action.
        tripped: One sentence for each limit that is broken.
        model_hash: The hash of the model or card.
    """

    def __init__(
        self,
        history: History,
        findings: Sequence[Finding],
        remarks: Sequence[str],
        model_hash: str,
        settings: Settings,
    ) -> None:
        self.overall: Stability = history.overall
        self.periods: Mapping[str, Stability] = history.periods or {}
        self.development: Development | None = history.development
        self.findings = list(findings)
        self.tripped = list(alerts.tripped_limits(history, settings.monitor))
        self.model_hash = model_hash
        self._history = history
        self._remarks = list(remarks)
        self._limits = settings.monitor.model_dump(include=_LIMITS, exclude_none=True)
        self._settings = settings
        self.update(header("monitor", 1), model_hash=model_hash)
        self.update(plain_data(history), limits=self._limits, tripped=self.tripped)
        self.update(findings_json(findings), notes=self._remarks)

    def __repr__(self) -> str:
        return (
            f"Monitoring(rows={self.overall.rows.used}, periods={len(self.periods)}, "
            f"findings={len(self.findings)}, tripped={len(self.tripped)})"
        )

    @redacting
    def save(self, path: PathLike) -> None:
        """Writes monitor.json, monitor.csv and report.html, as the command `monitor` does.

        Args:
            path: The folder to write, on disk or at a URI. An earlier result there is replaced.
        """
        publish(self, path, "monitor", self._settings, writes_model=False)

    def document(self) -> "Report":
        from woe_spark.report.monitoring import monitor_report

        report = monitor_report(
            self._history, self.findings, self.tripped, self._limits, self._remarks, given(self._settings)
        )
        return replace(report, model_hash=self.model_hash)

    def write_files(self, folder: Staging) -> None:
        folder.write("monitor.json", as_json(self))
        folder.write("monitor.csv", as_csv(_tidy_rows(self)))

    def notes(self) -> Notes:
        return Notes(self.overall.rows, self.model_hash, self.findings, self.tripped)


@redacting
def monitor(
    df: Any,
    model: Model | Scorecard,
    *,
    target: str | None = None,
    event: Any = None,
    non_event: Any = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
    trials: str | None = None,
    kind: str | None = None,
    history: Sources = None,
    outcome: Options = None,
    input: Options = None,
    **settings: Any,
) -> Monitoring:
    """Compares new rows with those that a model or a card was fitted on, in one scan.

    PSI = sum over bins of (new share - old share) x ln(new share / old share). A card also gets its mean
    score and its approval rate. Where the table has the model's target, performance is measured too.

    Args:
        df: The new rows, as a table or a path. They need no outcomes.
        model: The model or the card.
        target: The column of outcomes, if it is not the model's.
        event: The label or labels of an event, if they are not the model's.
        non_event: The label or labels of a non-event, if they are not the model's.
        weight: The column of weights, if it is not the model's.
        weight_kind: Whether the weights are "sampling" or "frequency" weights.
        trials: The column of trials, where the target counts events.
        kind: The kind of target, which must be the model's.
        history: By name, each source of the history features: a table, a path or its settings. Without
            them, `df` must hold those features already.
        outcome: The `[outcome]` settings. A model that stores its outcome needs at most `until`.
        input: The `[input]` settings for reading a path.
        **settings: The `[monitor]` settings, such as `period`, `every` and `max_psi`.

    Returns:
        A `Monitoring`, which also reads as the content of monitor.json. A broken limit raises no error,
        and is listed under "tripped".

    Examples:
        >>> monitor(loans, model, period="issued", every="year")["features"]["income"]["band"]
        'stable'
    """
    labels = target_section(target, event, non_event, weight, weight_kind, trials, kind)
    job = Job.of(df, target=labels, monitor=settings, history=history, outcome=outcome, input=input)
    return monitor_job(job, model)


def monitor_job(job: Job, model: Model | Scorecard | PathLike) -> Monitoring:
    """Monitor the job's table. The target and the weight are used where the table has them."""
    settings = job.settings
    fitted = opened(model)
    card = fitted._card if isinstance(fitted, Scorecard) else None
    binned = fitted._card.baseline_model if isinstance(fitted, Scorecard) else fitted._model
    baseline = Baseline.of(binned, card, settings.monitor)

    table = job.read(needs.to_apply(binned, target_of(binned, settings.target), [settings.monitor.period]))
    table.require_features(baseline.model.features)
    target = target_in(table, binned, settings.target)
    target.refuse_trials_in([settings.monitor.period], "monitor.period")
    with job.stage("Comparing"):
        try:
            history = _compare(table, replace(baseline, target=target), settings.monitor)
        except NoRows:
            check_rows(0, settings.checks)
            raise
    check_rows(history.overall.rows.read, settings.checks)

    findings = [
        *alerts.label_findings(history, baseline.model, target, settings.monitor),
        *_unmeasured(table, binned, target, settings.target),
        *alerts.card_findings(history),
        *alerts.drift_findings(history),
    ]
    if target.column == OUTCOME and target.non_event == ("non_event",):
        # Indeterminate and immature cases are meant to have neither class.
        findings = [finding for finding in findings if finding.code != "other_labels"]
    remarks = list(alerts.label_notes(history, binned))
    # This is no finding, since a card that was built on a sample is usually monitored on all rows.
    if binned.target.weight is not None and target.weight is None:
        remarks.append(
            f"The table lacks the weight {binned.target.weight!r}, so its rows are compared unweighted."
        )
    return Monitoring(history, findings, remarks, hash_of(card or binned), settings)


def target_in(table: Table, model: BinnedModel, settings: TargetSettings) -> Target:
    """The model's own target and weight may be absent, as outcomes come later. Other names must be there."""
    target = target_of(model, settings)
    folded = {name.casefold() for name in table.types}
    for setting, name in (("column", target.column), ("weight", target.weight), ("trials", target.trials)):
        if name is not None and (name not in model.target.columns or name.casefold() in folded):
            table.require([name], f"target.{setting}")
    if has_outcomes(table, target):
        target.require_job("monitor", "Drop that column to monitor the features alone.")
        # Without their trials, counts of events would pass for labels.
        table.require_number(target.trials, "target.trials")
    target = replace(
        target,
        weight=target.weight if target.weight in table.types else None,
        trials=target.trials if target.trials in table.types else None,
    )
    if has_outcomes(table, target):
        table.require_target(target)
    table.require_number(target.weight, "target.weight")
    table.require_number(target.trials, "target.trials")
    return target


def has_outcomes(table: Table, target: Target) -> bool:
    return table.types.get(target.column, NO_TYPE) != NO_TYPE


def _compare(table: Table, baseline: Baseline, settings: MonitorSettings) -> History:
    """Make the one scan."""
    target = baseline.target
    rows = table if has_outcomes(table, target) else table.derive(Nulls(target.column))
    rows = rows.by_class(target).derive(*baseline.steps)
    if settings.period is None:
        if settings.every:
            raise SettingsError("monitor.every needs a date to cut. Set monitor.period.")
        return baseline.compare({None: rows.result_of(baseline)})
    table.require([settings.period], "monitor.period")
    periods = Periods.to_monitor(table, settings.period, settings)
    counts = rows.derive(periods).aggregate_by(periods.grouping, [baseline])
    return baseline.compare({name: counts[name][0] for name in periods.in_order(counts)})


def _unmeasured(
    table: Table, model: BinnedModel, target: Target, settings: TargetSettings
) -> Iterator[Finding]:
    if settings.column is not None and settings.column not in table.types:
        text = f"The table lacks the target {settings.column!r}, so performance is not measured."
        yield Finding(
            "target_absent", Severity.NOTE, text, action="Monitor again once the outcomes are known."
        )
    if model.target.trials is not None and target.trials is None:
        text = f"The table lacks the trials {model.target.trials!r}, so each row counts as one."
        yield Finding(
            "trials_absent", Severity.WARNING, text, action="If rows stand for groups, add that column."
        )
    for feature in model.features:
        if feature.stored:
            text = f"{feature.name!r} is not monitored, as its levels are stored apart."
            yield Finding("not_monitored", Severity.NOTE, text)


def _tidy_rows(content: Document) -> Iterator[Document]:
    """Yield the rows of monitor.csv, one for each figure. An empty period means overall."""
    model = {"model_hash": content["model_hash"]}
    for period, rows in {None: content, **content.get("periods", {})}.items():
        for subject, feature, label, figures in _groups_of_figures(rows):
            place = {"period": period, "subject": subject, "feature": feature, "bin": label}
            for name, value in figures.items():
                if isinstance(value, int | float):
                    yield model | place | {"metric": name, "value": float(value)}


def _groups_of_figures(rows: Document) -> Iterator[tuple[str, str | None, str | None, Document]]:
    """Yield one period's figures, each group after its subject, its feature and its bin."""
    outcomes = ("event_rate", "mean", "std", "share_", "baseline_")
    sizes = {"rows": rows["rows"]["used"], "labelled_rows": rows["labelled_rows"]}
    yield "table", None, None, sizes | {name: rows[name] for name in rows if name.startswith(outcomes)}
    yield "auc_test", None, None, rows.get("auc_test", {})
    if grades := rows.get("grades"):
        yield "grades", None, None, grades
        yield "grades", None, None, grades["portfolio"]
        yield from (("grades", None, figures["grade"], figures) for figures in grades["table"])
    if score := rows.get("score"):
        yield "score", None, None, score
        yield from (("score", None, figures["bin"], figures) for figures in score["bins"])
        for name, shift in score.get("points_shift", {}).items():
            yield "score", name, None, {"points_shift": shift}
    for name, drift in rows["features"].items():
        yield "feature", name, None, drift
        yield from (("feature", name, figures["bin"], figures) for figures in drift["bins"])
