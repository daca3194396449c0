"""The sections of a run's report that say how the card came about: its data, selection and assumptions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from woe_spark.metrics.significance import wilson
from woe_spark.scorecard.card import Card, Dropped
from woe_spark.scorecard.rejects import RejectSummary
from woe_spark.validation.data import DataRecord
from woe_spark.validation.leaks import Correlations
from woe_spark.validation.periods import NO_PERIOD, OverTime, PeriodRow
from woe_spark.validation.results import ColumnResult

from .card import points_spec
from .document import (
    Axis,
    Block,
    Charts,
    Code,
    Column,
    Detail,
    Folded,
    HeatMap,
    Link,
    Plot,
    Section,
    Series,
    Strong,
    Table,
    Text,
    Words,
    feature_link,
    joined,
)
from .formats import counted, show
from .model import Record
from .parts import grid_table

_MOST_ROWS = 60
_MOST_NAMES = 8
_MOST_NAMES_IN_TERMINAL = 5
_MOST_IN_MATRIX = 14
_STEP_TITLES = {
    "target": "The target or its weight",
    "split": "Decides the split",
    "rejects": "Marks the rejects",
    "compared": "Judges the card",
    "excluded": "Excluded in the settings",
    "skipped": "Cannot be binned",
    "drop": "Dropped in the settings",
    "levels": "Too many levels",
    "iv": "Low IV",
    "variance": "Explains too little",
    "missing": "Mostly missing",
    "psi": "Unstable on the holdout",
    "chance": "No better than chance",
    "correlation": "Correlated with another",
    "vif": "High VIF",
    "screening": "Too weak to be fitted jointly",
    "evidence": "Adds too little",
    "sign": "Coefficient of the wrong sign",
    "separation": "Perfect separation",
    "p_value": "High p-value",
    "max_features": "Beyond the most features",
}
_INFERENCE_TITLES = {"fuzzy": "Fuzzy augmentation", "parcelling": "Parcelling", "reweighting": "Re-weighting"}


def sample_title(name: str) -> str:
    """A sample's name as a heading."""
    return name.replace("_", " ").capitalize()


def data_section(data: DataRecord, card: Card) -> Section:
    """The rows that were read and left out, their fingerprint, and their outcomes over time."""
    fingerprint: Words = [
        "The fingerprint of the input is ",
        Code(data.fingerprint),
        f". It covers every row of the target and of {counted(data.features, 'candidate feature')}. "
        "The same values in any order give the same fingerprint.",
    ]
    periods = Section("Over time", list(_periods(data.periods))) if card.has_score else None
    return Section("The data", [_rows_by_sample(data), Text(fingerprint), periods], "rows")


def _rows_by_sample(data: DataRecord) -> Table:
    has_labels = {one.reason for one in data.left_out if one.label is not None}
    rows: list[Record] = [{"what": "Read", **{name: counts.read for name, counts in data.rows.items()}}]
    for one in data.left_out:
        label = "further labels" if one.label is None and one.reason in has_labels else one.label
        rows.append({"what": f"Left out: {one.reason}", "label": label, **one.rows})
    used = {"what": "Used", **{name: counts.used for name, counts in data.rows.items()}}
    columns = [
        Column("Rows", "what", "text"),
        Column("Label", "label", "text"),
        *(Column(sample_title(name), name) for name in data.rows),
        Column("All", lambda row: sum(row[name] for name in data.rows)),
    ]
    return Table(columns, rows, total=used, sheet="Rows")


def _periods(periods: OverTime | None) -> Iterator[Block]:
    if periods is None:
        unchecked = "No date is named, so the rows were not checked for having had time to show an outcome."
        yield Text([unchecked, " Set ", Code("monitor.period"), " or ", Code("split.date"), "."], look="note")
        return
    if periods.reason:
        yield Text(["There is none by ", Strong(periods.column), f": {periods.reason}."], look="note")
        return
    immature = "A fall at the end may mean that recent rows have not had time to show the event."
    by: Words = [
        f"By {periods.every or 'value'} of ",
        Strong(periods.column),
        f", over all samples. {immature}",
    ]
    yield Text(by, look="note")
    yield Charts(lambda: [_event_rates(periods.table)])
    any_left_out = any(row.used < row.rows for row in periods.table)
    columns = [
        Column("Period", "period", "word"),
        Column("Rows", "rows"),
        Column("Left out", lambda row: 1 - row.used / row.rows if any_left_out else None, ".1%"),
        Column("Non-events", "non_events"),
        Column("Events", "events"),
        Column("Event rate", "event_rate", ".2%"),
    ]
    yield Table(columns, periods.table, sheet="Periods", most=_MOST_ROWS, rest="tables.xlsx")


def _event_rates(table: Sequence[PeriodRow]) -> Plot:
    rows = [row for row in table if row.period != NO_PERIOD] or table
    ends = [wilson((row.event_rate or 0) * row.effective_rows, row.effective_rows, 0.95) for row in rows]
    low, high = zip(*(pair or (None, None) for pair in ends), strict=True)
    return Plot(
        "Event rate by period",
        Axis(labels=[row.period for row in rows]),
        Axis("Event rate", percent=True, low=0),
        [Series("", [row.event_rate for row in rows], "line dots", low=low, high=high)],
        caption="with 95% intervals. The dashed line is that of all periods.",
        reference=sum(row.events for row in table) / sum(row.events + row.non_events for row in table),
    )


def left_out_words(why: Dropped) -> Words:
    """Why a feature is not on the card, with a link to the one that displaced it."""
    if why.displaced_by is None:
        return why.reason
    return [f"correlation {show(why.figure, '.2f')} with ", feature_link(why.displaced_by)]


def selection_section(card: Card, columns: Sequence[ColumnResult]) -> Section:
    """Every step in turn, with the columns that it removed. The chief steps always appear."""
    chief = {"missing", "psi"}
    if any(row.term and row.term.p_value is not None for row in columns):
        chief |= {"iv" if card.has_score else "variance", "correlation", "vif", "sign", "p_value"}
    steps: list[Record] = [{"step": "Columns read", "left": len(columns)}]
    for step, title in _STEP_TITLES.items():
        removed = [row for row in columns if row.step == step]
        if removed or step in chief:
            left = steps[-1]["left"] - len(removed)
            steps.append({"step": title, "removed": len(removed), "left": left, "why": _why(card, removed)})
    funnel = Table(
        [
            Column("Step", "step", "text"),
            Column("Removed", "removed"),
            Column("Left", "left"),
            Column("Which, and why", "why", "text"),
        ],
        steps,
        total={"step": "In the card", "left": sum(row.selected for row in columns)},
    )
    dropped = _by_reason([row for row in columns if not row.selected and row.step != "target"])
    groups = [(_some(names), reason) for reason, names in dropped.items()]
    in_brief = Table(
        [Column("Left out", 0, "text"), Column("Why", 1, "text")],
        groups,
        Detail.TERMINAL,
        rest="features.csv",
    )
    about = "How the table's columns came down to the card's features. features.csv lists every column."
    return Section("Selection", [Text(about), funnel, in_brief], "selection")


def _by_reason(columns: Sequence[ColumnResult]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for row in columns:
        names.setdefault(row.reason or "", []).append(row.feature)
    return names


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMES_IN_TERMINAL])
    more = len(names) - _MOST_NAMES_IN_TERMINAL
    return f"{shown} and {more:,} more" if more > 0 else shown


def _why(card: Card, removed: Sequence[ColumnResult]) -> Words:
    """A line for each reason, with its columns. Long lists are folded."""
    groups = _by_reason(removed)
    lines: list[Words] = []
    for reason, names in groups.items():
        why = left_out_words(card.dropped[names[0]]) if names[0] in card.dropped else reason
        links = [feature_link(name) for name in names]
        if rest := links[_MOST_NAMES:]:
            more = f" and {len(rest):,} more — "
            lines.append([joined(links[:_MOST_NAMES]), more, why, Folded("Show them", joined(rest))])
        else:
            lines.append([joined(links), " — ", why])
    shown = joined(lines[:_MOST_NAMES], "\n")
    if hidden := sum(map(len, list(groups.values())[_MOST_NAMES:])):
        shown.append(Folded(f"and {hidden:,} more", joined(lines[_MOST_NAMES:], "\n")))
    return shown


def correlations_section(card: Card, found: Correlations | None) -> Section | None:
    """Each term's VIF and nearest neighbour, and the whole matrix."""
    if found is None:
        return None
    about = (
        f"Between the features' {'points' if card.free else 'WOE'} on the training rows. A variance "
        "inflation factor (VIF) of 1 means that the other features explain none of this one, and 5 that they "
        "explain 80%."
    )
    notes = []
    if np.isnan(found.vif).any():
        notes.append("A VIF is undefined where points are constant, or follow exactly from others.")
    if len(found.terms) > _MOST_IN_MATRIX:
        notes.append("The whole matrix is in tables.xlsx.")
    columns = [
        Column("Feature", "term", "text"),
        Column("VIF", "vif", ".2f"),
        Column("Most correlated with", "nearest", "text"),
        Column("Correlation", "correlation", ".2f"),
    ]
    whole = grid_table("Feature", found.terms, found.terms, found.matrix, ".2f")
    blocks: list[Block | None] = [
        Text(about),
        Table(columns, _nearest(found), notes=notes, sheet="VIF", most=_MOST_ROWS, rest="tables.xlsx"),
        Charts(lambda: [_matrix(found)]) if 2 < len(found.terms) <= _MOST_IN_MATRIX else None,
        replace(whole, detail=Detail.WORKBOOK, sheet="Correlations"),
    ]
    return Section("Correlations", blocks, "correlations")


def _nearest(found: Correlations) -> list[Record]:
    strengths = np.abs(np.nan_to_num(found.matrix))
    np.fill_diagonal(strengths, 0)
    rows: list[Record] = []
    for own, other in enumerate(strengths.argmax(axis=1)):
        row = {"term": feature_link(found.terms[own]), "vif": found.vif[own]}
        if strengths[own, other]:
            row |= {"nearest": feature_link(found.terms[other]), "correlation": found.matrix[own][other]}
        rows.append(row)
    return rows


def _matrix(found: Correlations) -> HeatMap:
    """The columns go by number, as names would not fit across a page."""
    return HeatMap(
        "The correlation matrix",
        [f"{place}. {name}" for place, name in enumerate(found.terms, 1)],
        [str(place) for place in range(1, len(found.terms) + 1)],
        np.rint(4 * np.nan_to_num(found.matrix)).astype(int).tolist(),
        [[show(figure, ".2f") for figure in row] for row in found.matrix],
    )


def rejects_section(card: Card, found: RejectSummary | None, sample: str) -> Section | None:
    """What was assumed of the rejects, and the card with and without them, as measured on `sample`."""
    if found is None:
        return None
    assumed: list[Words] = [
        f"Training has {show(found.accepts)} accepts, with an event rate of "
        f"{show(found.accepts_event_rate, '.2%')}, and {show(found.rejects)} rejects, with no outcome. "
        f"{_INFERENCE_TITLES[found.method]} ",
        Strong(f"assumes that {found.assumption}"),
        f", which gives the rejects an event rate of {show(found.rejects_event_rate, '.2%')}. "
        "The data cannot test this.",
    ]
    if found.rejects_approved is not None:
        assumed.append(f" The cut-off would approve {show(found.rejects_approved, '.1%')} of them.")
    reach = (
        "Only the coefficients, and so the points, rest on the assumption. Bins, selection and standard "
        "errors come from the accepts, and the card is measured on accepts throughout: an approval rate is a "
        "share of them."
    )
    points: Words = ["The points of both cards are side by side under ", Link("The card", "card"), "."]
    blocks: list[Block | None] = [
        Text(assumed),
        Text(reach),
        *_reject_tables(card, found, sample),
        Text(points, look="note"),
    ]
    return Section("Reject inference", blocks, "rejects")


def _reject_tables(card: Card, found: RejectSummary, sample: str) -> Iterator[Table]:
    def both(spec: str) -> list[Column]:
        return [Column("Accepts only", "accepts_only", spec), Column("With rejects", "with_rejects", spec)]

    columns = [
        Column("Accepts-only score, from", "lowest_score", ".6g"),
        Column("Accepts", "accepts"),
        Column("Their event rate", "event_rate", ".2%"),
        Column("Rejects", "rejects"),
        Column("Their assumed event rate", "inferred_event_rate", ".2%"),
        Column("Weight of an accept", "weight", ".2f"),
    ]
    yield Table(columns, found.bands, sheet="Reject inference, bands", most=_MOST_ROWS, rest="tables.xlsx")
    columns = [
        Column("Card", "card", "word"),
        Column("Gini, by points", "gini", ".3f"),
        Column("Predicted event rate", "expected_event_rate", ".2%"),
        Column("Observed", "event_rate", ".2%"),
    ]
    cards = [
        vars(found.accepts_only) | {"card": "Accepts only"},
        vars(found.with_rejects) | {"card": "With rejects"},
    ]
    yield Table(
        columns, cards, title=f"Both cards on the accepts of the {sample}", sheet="Reject inference, cards"
    )
    columns = [Column("Term", "feature", "text"), *both(".4f")]
    yield Table(
        columns,
        found.coefficients,
        title="Coefficients with and without",
        sheet="Reject inference, coefficients",
    )
    columns = [Column("Feature", "feature", "text"), Column("Bin", "bin", "text"), *both(points_spec(card))]
    yield Table(columns, found.points, Detail.WORKBOOK, sheet="Reject inference, points")
