"""Compares new rows with those that a model or a card was fitted on."""

from typing import Any

from woe_spark.api import needs
from woe_spark.binning.overrides import target_of
from woe_spark.constants import TargetKind, WeightKind
from woe_spark.redaction import redacting
from woe_spark.settings import MonitorSettings, TargetSettings
from woe_spark.storage.model_folder import stored_value
from woe_spark.workflows import monitor as workflow
from woe_spark.workflows.monitor_outputs import monitor_document

from .model import Model
from .needs import target_section
from .scorecard import Scorecard, fitted_in
from .sources import Options, source_of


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
    kind: TargetKind | None = None,
    input: Options = None,
    **settings: Any,
) -> dict[str, Any]:
    """The content of monitor.json, from one scan. Further keywords are the `[monitor]` settings.

    PSI = sum over bins of (new share - old share) x ln(new share / old share). Where the table has the
    model's target, performance is measured too. Limits that tripped are listed under "tripped".
    The target, its labels and the weight are the model's unless given.

    >>> monitor(loans, model, period="issued", every="year")["features"]["income"]["band"]
    'stable'
    """
    parsed, fitted = MonitorSettings.parse(settings, "monitor"), fitted_in(model)
    given = target_section(target, event, non_event, weight, weight_kind, trials, kind)
    labels = TargetSettings.parse(given, "target")
    table = source_of(
        df, needs.to_apply(fitted.model, target_of(fitted.model, labels), [parsed.period]), input
    ).table
    return monitor_document(
        workflow.monitor(table, stored_value(fitted), labels, parsed), stored_value(fitted)
    )
