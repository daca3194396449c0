"""What a report says of an outcome and of the features that were built from history."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from woe_spark.constants import IMMATURE, INDETERMINATE
from woe_spark.features.definitions import History
from woe_spark.features.outcomes import OutcomeSummary, RollRates, VintagePoint
from woe_spark.features.times import Span
from woe_spark.findings import Finding

from .document import (
    PALETTE,
    Axis,
    Block,
    Charts,
    Code,
    Column,
    Detail,
    HeatMap,
    Plot,
    Report,
    Section,
    Series,
    Table,
    Text,
    Words,
)
from .formats import counted, show
from .parts import grid_table, shades_by_row
from .shown_settings import TABLE_SECTIONS, Given, data_name, settings_table

_MOST_CURVES = 6
_UNITS = {"h": "hour", "d": "day", "w": "week", "m": "month", "y": "year", "": "time step"}
_TITLES = {"event": "Event", "non_event": "Non-event", INDETERMINATE: "Indeterminate", IMMATURE: "Immature"}


def build_report(
    rows: int,
    history: Sequence[History],
    outcome: OutcomeSummary | None,
    findings: Sequence[Finding],
    settings: Given,
) -> Report:
    """The report of a modelling table."""
    features = sum(not feature.after for source in history for feature in source.features)
    unlabelled = rows - sum(outcome.counts.values()) if outcome else 0
    return Report(
        title="Modelling table report",
        data=data_name(settings),
        conclusion=[
            f"Built {counted(rows, 'case')}, with {counted(features, 'feature')} from history.",
            f"For {unlabelled:,} of them there is no as-of time, and so no outcome." if unlabelled else "",
        ],
        findings=findings,
        blocks=[*outcome_sections(outcome, Detail.SUMMARY, unlabelled), history_section(history)],
        settings=settings_table(settings, *TABLE_SECTIONS),
    )


def history_section(history: Iterable[History]) -> Section:
    """The definition of each feature that comes from a source."""
    rows = [
        vars(feature) | {"source": source.name, "as_of": source.as_of, "delay": source.delay}
        for source in history
        for feature in source.features
        if not feature.after
    ]
    columns = [
        Column("Feature", "name", "text"),
        Column("Definition", lambda row: Code(row["expression"]), "text"),
        Column("Window", "window", "word"),
        Column("Source", "source", "text"),
        Column("Before", "as_of", "text"),
        Column("Delay", "delay", "word"),
    ]
    note = "A window ends just before the case's as-of time, less any delay."
    table = Table(columns, rows, notes=[note], sheet="History features")
    return Section("History features", [table], "history")


def outcome_sections(
    outcome: OutcomeSummary | None, detail: Detail = Detail.FULL, unlabelled: int = 0
) -> Iterator[Section]:
    """The outcome's definition and counts, its vintage curves and its roll rates."""
    if outcome is None:
        return
    rows = [(_TITLES[label], count) for label, count in outcome.counts.items()]
    if unlabelled:
        rows.append(("None: no as-of time", unlabelled))
    cases = sum(count for _, count in rows)
    columns = [
        Column("Outcome", 0, "word"),
        Column("Cases", 1),
        Column("Share", lambda row: row[1] / cases if cases else None, ".1%"),
    ]
    counts = Table(columns, rows, detail, sheet="Outcomes")
    yield Section("The outcome", [Text(_definition(outcome)), counts], "outcome")
    if outcome.vintages:
        yield Section("Vintage curves", list(_vintages(outcome)), "vintages")
    if outcome.roll_rates:
        yield Section("Roll rates", list(_roll_rates(outcome.roll_rates, outcome.window)), "roll-rates")


def _definition(outcome: OutcomeSummary) -> Words:
    words: list[Words] = [
        f"Each case is watched in {outcome.history} for {_in_words(outcome.window)} from its as-of time. "
        "It is an event if ",
        Code(outcome.event),
    ]
    if outcome.indeterminate:
        words += [", and otherwise indeterminate if ", Code(outcome.indeterminate)]
    words.append(
        f". The source covers the times up to {outcome.until}, and a case whose window ends later is "
        "immature. Only events and non-events are fitted on. Indeterminates also count in approval rates."
    )
    return words


def _in_words(window: str) -> str:
    span = Span.parse(window)
    return f"{span.count:g} {_UNITS[span.unit]}{'' if span.count == 1 else 's'}"


def _vintages(outcome: OutcomeSummary) -> Iterator[Block]:
    by_age = defaultdict(list)
    by_vintage = defaultdict(list)
    for point in outcome.vintages:
        by_age[point.age].append(point)
        by_vintage[point.vintage].append(point)
    ages = [_pooled(points) for points in by_age.values()]
    yield Text(
        "A vintage is the cases whose as-of times lie in one period. Its curve is the share that would be "
        "events if the window were that long. Choose a window by which the curves have levelled off. "
        "Curves that lie apart show that the vintages differ in risk."
    )
    yield Charts(lambda: _curves(list(by_vintage.values()), bool(outcome.indeterminate)))
    figures = [
        Column("Mature cases", "mature"),
        Column("Events", "events"),
        Column("Share of events", lambda point: point.events / point.mature, ".2%"),
        Column("Indeterminates", lambda point: point.indeterminates if outcome.indeterminate else None),
    ]
    vintage = Column("Vintage", "vintage", "word")
    age = Column("Window", "age", "word")
    note = "A longer window has fewer mature cases, and they are of the earlier vintages."
    yield Table([age, *figures], ages, title="All vintages, by the length of the window", notes=[note])
    yield Table([vintage, age, *figures], outcome.vintages, Detail.WORKBOOK, sheet="Vintages")


def _pooled(points: Sequence[VintagePoint]) -> VintagePoint:
    sums = np.sum([(one.cases, one.mature, one.events, one.indeterminates) for one in points], axis=0)
    return VintagePoint("all", points[0].age, *sums.tolist())


def _curves(vintages: Sequence[Sequence[VintagePoint]], has_indeterminates: bool) -> Iterator[Plot]:
    """Draws some evenly spaced vintages, each as far as most of its cases have got."""
    curves = [[point for point in points if 2 * point.mature >= point.cases] for points in vintages]
    curves = [points for points in curves if len(points) > 1] or list(filter(None, curves))
    if not curves:
        return
    chosen = [curves[place] for place in np.unique(np.linspace(0, len(curves) - 1, _MOST_CURVES).astype(int))]
    unit = Span.parse(chosen[0][0].age).unit.replace("y", "m")
    shown = f"for {len(chosen)} of the {len(vintages)} vintages." if len(chosen) < len(vintages) else ""
    titles = {"Events": 0, "Events and indeterminates": 1} if has_indeterminates else {"Events": 0}
    for title, doubtful in titles.items():
        series = [
            Series(
                points[0].vintage,
                [(point.events + doubtful * point.indeterminates) / point.mature for point in points],
                colour=colour,
                at=[_length(point.age) for point in points],
            )
            for points, colour in zip(chosen, PALETTE, strict=False)
        ]
        x = Axis(f"{_UNITS[unit].capitalize()}s since the as-of time", low=0)
        yield Plot(
            f"{title} by vintage", x, Axis("Share of cases", percent=True, low=0), series, caption=shown
        )


def _length(age: str) -> float:
    span = Span.parse(age)
    return span.count * 12 if span.unit == "y" else span.count


def _roll_rates(rolls: RollRates, window: str) -> Iterator[Block]:
    yield Text(
        [
            "Each key of the source, such as an account, has a state: its highest value of ",
            Code(rolls.state),
            f". A row is its state over the {_in_words(window)} before the time {rolls.start}, and a column "
            "its state over as long from then on. A state from which few keys recover is a sound definition "
            "of an event.",
        ]
    )
    rows = {state: counts for state, counts in zip(rolls.states, rolls.counts, strict=True) if any(counts)}
    counts = list(rows.values())
    shares = [[show(count / sum(row), ".1%") for count in row] for row in counts]
    grid = HeatMap("Roll rates", list(rows), rolls.states, shades_by_row(counts), shares, corner="From \\ to")
    yield Charts(lambda: [grid])
    table = grid_table("From", list(rows), [f"To {state}" for state in rolls.states], counts)
    yield replace(table, title="The same, as numbers of keys", sheet="Roll rates")
