"""What `monitor` found, for the terminal."""

from rich.console import RenderableType
from rich.text import Text

from woe_spark.core.drift.findings import slices, subjects
from woe_spark.core.model import Record

from .terminal import MAX_ROWS, figure, lines, rows_used, spaced, table


def monitor_summary(found: Record) -> RenderableType:
    periods = found.get("periods", {})
    ranked = sorted(subjects(found), key=lambda pair: (pair[0] is not None, -pair[1]["psi"]))
    headers = ("Feature", "PSI", "Shift", "Beyond sampling", "Missing", "Was")
    rows = [
        (
            "(score)" if name is None else name,
            figure(figures["psi"], ".3f"),
            figures["band"],
            "yes" if figures["beyond_sampling"] else "no",
            figure(figures["missing_share"], ".1%"),
            figure(figures["baseline_missing_share"], ".1%"),
        )
        for name, figures in ranked
    ]
    blocks: list[RenderableType] = [Text(rows_used(found["rows"])), table(headers, rows, words=(0, 2, 3))]
    if periods or found["labelled_rows"]:
        headers = ("Period", "Rows", "Event rate", "Gini", "Top PSI", "Of")
        shown = list(slices(found))
        by_period = [_period_row(*pair) for pair in (shown[0], *shown[1:][1 - MAX_ROWS :])]
        blocks.append(table(headers, by_period, words=(0, 5)))
    notes = [f"The risk of {name} runs against training." for name, f in ranked if name and f.get("reversed")]
    notes += [f"Warning: {text}" for text in found["warnings"]]
    return spaced([*blocks, *lines(notes, "monitor.json", "yellow")])


def _period_row(period: str | None, figures: Record) -> tuple[str, ...]:
    name, most_moved = max(figures["features"].items(), key=lambda pair: pair[1]["psi"])
    return (
        "overall" if period is None else period,
        figure(figures["rows"]["used"], ","),
        figure(figures.get("event_rate"), ".2%"),
        figure(figures.get("score", {}).get("gini"), ".3f"),
        figure(most_moved["psi"], ".3f"),
        name,
    )
