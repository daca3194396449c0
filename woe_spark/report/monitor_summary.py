"""What `monitor` found, for the terminal."""

from dataclasses import asdict

from rich.console import RenderableType
from rich.text import Text

from woe_spark.validation.drift.monitoring import Monitoring, Stability
from woe_spark.validation.drift.other_kinds import OtherStability

from .decision_summary import backtest_blocks
from .formats import amount_spec, rows_used
from .terminal import MAX_ROWS, figure, lines, spaced, table


def monitor_summary(found: Monitoring) -> RenderableType:
    overall = found.overall
    ranked = sorted(overall.subjects(), key=lambda pair: (pair[0] is not None, -pair[1].psi))
    headers = ("Feature", "PSI", "Shift", "Beyond sampling", "Missing", "Was")
    rows = [
        (
            "(score)" if name is None else name,
            figure(drift.psi, ".3f"),
            drift.band,
            "yes" if drift.beyond_sampling else "no",
            figure(drift.missing_share, ".1%"),
            figure(drift.baseline_missing_share, ".1%"),
        )
        for name, drift in ranked
    ]
    blocks: list[RenderableType] = [
        Text(rows_used(asdict(overall.rows))),
        table(headers, rows, words=(0, 2, 3)),
    ]
    if found.periods or overall.labelled_rows:
        shown = list(found.slices())
        by_period = [_period_row(*pair) for pair in (shown[0], *shown[1:][1 - MAX_ROWS :])]
        outcome = {"continuous": "Mean", "multiclass": "Labelled"}.get(
            getattr(overall, "kind", ""), "Event rate"
        )
        blocks.append(table(("Period", "Rows", outcome, "Gini", "Top PSI", "Of"), by_period, words=(0, 5)))
    if overall.labelled_rows and found.development and found.development.source == "holdout":
        blocks.append(Text(f"Gini was {found.development.gini:.3f} on the holdout."))
    elif overall.labelled_rows and found.training_gini is not None:
        blocks.append(Text(f"Gini was {found.training_gini:.3f} in training."))
    blocks += backtest_blocks(found)
    warnings = [f"Warning: {text}" for text in found.warnings]
    return spaced([*blocks, *lines(found.notes, "monitor.json"), *lines(warnings, "monitor.json", "yellow")])


def _outcome(found: Stability) -> str:
    if not isinstance(found, OtherStability):
        return figure(found.event_rate, ".2%")
    if found.kind == "multiclass":
        return figure(found.labelled_rows, ",")
    return figure(found.outcomes.get("mean"), amount_spec(found.outcomes["baseline_std"] or 0))


def _period_row(period: str | None, found: Stability) -> tuple[str, ...]:
    name, most_moved = max(found.features.items(), key=lambda pair: pair[1].psi)
    return (
        "overall" if period is None else period,
        figure(found.rows.used, ","),
        _outcome(found),
        figure(found.score.gini if found.score and found.enough_outcomes else None, ".3f"),
        figure(most_moved.psi, ".3f"),
        name,
    )
