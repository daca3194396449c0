"""The report of a model: its ranking, and each feature's chart and bins.

The kind of target says which figures are shown and drawn, so one report serves them all.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from woe_spark.binning.derived import derivations
from woe_spark.binning.kinds.kind import Estimates, Shares, Shown
from woe_spark.binning.model import HAND_SET, BinnedModel, Feature
from woe_spark.errors import SettingsError, listing
from woe_spark.metrics.significance import wilson
from woe_spark.scans.evidence import Binomial
from woe_spark.scorecard.tables import held_values

from .document import (
    BLUE,
    INK,
    PALETTE,
    SKY,
    VERMILION,
    Axis,
    Block,
    Charts,
    Code,
    Column,
    Detail,
    Panel,
    Report,
    RowChart,
    Section,
    Series,
    Strong,
    Table,
    Text,
    Tiles,
    Words,
    feature_anchor,
    feature_link,
)
from .formats import amount_spec, counted, rows_used, shortened, show
from .parts import MAX_CHART_ROWS, MAX_CHARTS, WEIGHT_TERMS, Budget, among, largest, rows_section
from .shown_settings import FIT_SECTIONS, Given, data_name, settings_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Record = Mapping[str, Any]


def model_report(model: BinnedModel, settings: Given | None, model_hash: str) -> Report:
    """The report of `fit` and `rebin`. The settings are None for a model that was loaded."""
    ranked = model.feature_records()
    reasons = [Column("Skipped column", 0, "text"), Column("Reason", 1, "text")]
    skipped = Table(reasons, list(model.skipped.items()), Detail.SUMMARY, rest="model.json")
    return Report(
        title="Binning report",
        data=data_name(settings),
        subject=target_words(model),
        conclusion=[
            _headline(model, ranked),
            f"{rows_used(model.rows)} {_outcome_sentence(model)}",
            Text(
                "Figures come from the rows that the bins were fitted on, and are not checked on a holdout."
            ),
        ],
        findings=model.findings,
        blocks=[
            _tiles(model, ranked),
            rows_section(model.rows),
            _classes(model),
            ranking_section(model, "Ranking", Detail.SUMMARY),
            Section("Skipped columns", [skipped], "skipped"),
            Section("Features", partial(feature_sections, model, ranked), "features"),
        ],
        terms=binning_terms(model),
        settings=settings_table(settings, *FIT_SECTIONS),
        model_hash=model_hash,
        rest="features.csv",
    )


def target_words(model: BinnedModel) -> Words:
    """Says what the target is, and how rows are weighted."""
    target = model.target
    words: list[Words]
    if target.trials:
        words = [Strong(target.column), " counts the events among ", Strong(target.trials)]
        words.append(", and each trial is shown as a row.")
    elif model.kind.has_events:
        event = Strong(f"{target.column} = {' or '.join(target.event)}")
        words = ["The event is ", event, f", against {' or '.join(target.non_event)}."]
    else:
        words = ["The target is ", Strong(target.column), f", {model.kind.description}."]
    if target.weight:
        words += [" Counts are sums of the weight ", Strong(target.weight), "."]
    return words


def units(model: BinnedModel) -> str:
    """The format of a figure in the units of the target."""
    return ".2%" if model.kind.holds_labels else amount_spec(np.nan_to_num(model.totals.variance) ** 0.5)


def _headline(model: BinnedModel, ranked: Sequence[Record]) -> Words:
    kind = model.kind
    features = counted(len(ranked), "feature")
    strongest = feature_link(ranked[0]["feature"])
    figure = show(ranked[0][kind.strength_name], kind.strength_format)
    if "strength" not in ranked[0]:
        return [f"The strongest of {features} is ", strongest, f". {kind.strength_title}: {figure}."]
    useful = sum(row["strength"] != "useless" for row in ranked)
    if not useful:
        return "No feature has an IV of 0.02 or more, so none is a useful predictor by itself."
    verb = "has" if useful == 1 else "have"
    return [
        f"{useful:,} of {features} {verb} an IV of 0.02 or more. The strongest is ",
        strongest,
        f", at {figure}.",
    ]


def _outcome_sentence(model: BinnedModel) -> str:
    if model.totals.labels:
        return f"{model.target.column} has the classes {listing(model.totals.labels, 20)}."
    mean = show(model.totals.mean, units(model))
    if model.kind.has_events and not model.target.trials:
        return f"The event, {model.target.column} = {listing(model.target.event)}, has a rate of {mean}."
    return f"The {model.kind.measure} of {model.target.column} is {mean}."


def _tiles(model: BinnedModel, ranked: Sequence[Record]) -> Tiles:
    summary = model.totals.summary()
    figures = {"Rows used": show(model.rows.used)}
    for one in model.kind.shown_summary:
        figures[one.title] = show(summary[one.key], one.format or units(model))
    figures["Features"] = show(len(ranked))
    figures["With hand-set bins"] = show(sum(row["method"] == HAND_SET for row in ranked))
    figures["Columns skipped"] = show(len(model.skipped))
    return Tiles(figures)


def _classes(model: BinnedModel) -> Section:
    totals = model.totals
    weights = zip(totals.labels, totals.class_weights, strict=False)
    rows = [(label, weight, weight / totals.weight) for label, weight in weights]
    columns = [Column("Class", 0, "text"), Column("Count", 1), Column("Share", 2, ".2%")]
    return Section("Classes", [Table(columns, rows)], "classes")


def _column(model: BinnedModel, figure: Shown) -> Column:
    detail = Detail.SUMMARY if figure.in_terminal else Detail.OVERVIEW
    return Column(shortened(figure.title, 20), figure.key, figure.format or units(model), detail)


def ranking_section(model: BinnedModel, title: str, detail: Detail) -> Section:
    """The features by strength, as a chart and a table."""
    kind = model.kind
    ranked = model.feature_records()
    columns = [
        Column("Feature", lambda row: feature_link(row["feature"]), "text"),
        *(_column(model, one) for one in model.totals.shown_features()),
        Column("Type", "type", "word", Detail.OVERVIEW),
        Column("Binning", "method", "word", Detail.OVERVIEW),
        Column("Bins", "bins"),
        Column("Trend", "trend", "word"),
        Column("Missing", "missing_share", ".1%"),
    ]
    strongest = ranked[:MAX_CHART_ROWS]
    axis = Axis(
        kind.strength_title + among(len(ranked), "strongest", "features"), percent="%" in kind.strength_format
    )
    bars = Series("", [row[kind.strength_name] for row in strongest], "bars")
    chart = RowChart("Features by strength", [row["feature"] for row in strongest], [Panel(axis, [bars])])
    table = Table(columns, ranked, detail, rest="features.csv and features()")
    return Section(title, [Charts(lambda: [chart]), table], "ranking")


def feature_sections(
    model: BinnedModel,
    ranked: Sequence[Record],
    left_out: Mapping[str, Words] | None = None,
    bins_of: Mapping[str, Sequence[Record]] | None = None,
) -> Iterator[Block]:
    """A section for each feature, in the order given. The first few have a chart.

    Args:
        model: The model that holds the features.
        ranked: Their records.
        left_out: Why each feature that is not on a card was left out.
        bins_of: Each feature's bins, with their figures in other samples.
    """
    left_out = left_out or {}
    features = {feature.name: feature for feature in model.features}
    budget = Budget.of([len(feature.bins) for feature in model.features])
    columns = [
        Column("Bin", "bin", "text"),
        Column("Count", "count"),
        Column("Share", "share", ".1%"),
        *(_column(model, one) for one in model.totals.shown_bins(model)),
        Column("Note", "note", "word"),
    ]
    if len(ranked) > MAX_CHARTS:
        yield Text(f"All features have tables, and the first {MAX_CHARTS} have charts.", look="note")
    for place, row in enumerate(ranked):
        feature = features[row["feature"]]
        bins = _bin_rows(model, feature, bins_of[feature.name] if bins_of else model.bin_records(feature))
        total = _total_row(model, row)
        marks = {"hand-set bins": row["method"] == HAND_SET, "not in the card": feature.name in left_out}
        blocks = [
            Text(_feature_note(model, feature, row, left_out.get(feature.name)), look="note"),
            Text(" ".join(feature.warnings), look="warning"),
            Charts(partial(_charts, model, feature, bins)) if place < MAX_CHARTS else None,
            Table(columns, budget.trimmed(bins), total=total, notes=budget.notes(len(bins))),
        ]
        shown_marks = [mark for mark, applies in marks.items() if applies]
        yield Section(feature.name, blocks, feature_anchor(feature.name), marks=shown_marks)


def _feature_note(model: BinnedModel, feature: Feature, row: Record, left_out: Words | None) -> Words:
    kind = model.kind
    note: list[Words] = [f"{kind.strength_title}: {show(row[kind.strength_name], kind.strength_format)}"]
    note.append(f", {row['strength']}." if "strength" in row else ".")
    if feature.is_uncut and left_out is None:
        note.append(" No cut was accepted.")
    elif row.get("trend") not in (None, "none"):
        note.append(f" The {kind.measure}'s trend is {row['trend']}.")
    for name, derivation in reversed(derivations([feature]).items()):
        note += [
            " It is derived as " if name == feature.name else f" In that, {name} is ",
            Code(derivation.sql),
            ".",
        ]
    if left_out is not None:
        note += [" Left out — ", left_out, "."]
    if feature.hand_set.note:
        note.append(f" Note: {feature.hand_set.note}")
    return note


def _bin_rows(model: BinnedModel, feature: Feature, records: Sequence[Record]) -> list[dict[str, Any]]:
    rows = []
    for record, held in zip(records, held_values(feature.bins), strict=True):
        notes = ["special", record["flag"]] if record["kind"] == "special" else [record["flag"]]
        share = record["count"] / model.totals.weight
        rows.append({**record, "holds": held, "share": share, "note": ", ".join(filter(None, notes))})
    if feature.stored:
        rows[0] |= {"woe": None, "woe_se": None, "note": "each has its own WOE"}
    return rows


def _total_row(model: BinnedModel, row: Record) -> Record:
    totals = model.totals
    strength = {model.kind.strength_name: row[model.kind.strength_name]}
    total = {"bin": "All bins", "count": totals.weight, "share": 1, **strength, **totals.summary()}
    if model.kind.has_events:
        total |= dict(zip(("non_events", "events"), totals.class_weights, strict=True))
    return total


def feature_figure(model: BinnedModel, name: str, show: str = "woe") -> "Figure":
    """One feature's chart, drawn with matplotlib."""
    from .figure import as_figure

    if show not in ("woe", "event_rate"):
        raise SettingsError(f"show = {show!r} is not a figure to plot. Pass 'woe' or 'event_rate'.")
    if show == "event_rate":
        model.target.require_two_classes("An event rate")
    feature = model.feature(name)
    (chart,) = _charts(model, feature, _bin_rows(model, feature, model.bin_records(feature)), show)
    return as_figure(chart, name)


def _charts(
    model: BinnedModel, feature: Feature, bins: Sequence[Record], figure: str = "woe"
) -> list[RowChart]:
    """Each bin's count, beside its outcome."""
    shown = [index for index in largest(feature.counts) if feature.rows[index]]
    rows = [bins[index] for index in shown]
    chart = (
        _event_rates(model, feature) if figure == "event_rate" else model.totals.chart(feature, model.sign)
    )
    outcomes = _shares(chart, shown) if isinstance(chart, Shares) else _estimates(chart, feature, bins, shown)
    if model.kind.has_events:
        counts = [
            Series("Events", [row["events"] for row in rows], "bars", VERMILION),
            Series("Non-events", [row["non_events"] for row in rows], "bars", SKY),
        ]
    else:
        counts = [Series("", [row["count"] for row in rows], "bars", SKY)]
    unit = "Rows" if model.target.weight is None else "Weight"
    axis = Axis(unit + among(int(np.count_nonzero(feature.rows)), "largest", "bins"))
    panels = [Panel(axis, counts, stacked=True), outcomes]
    return [RowChart(f"Counts and outcomes by bin of {feature.name}", [row["bin"] for row in rows], panels)]


def _event_rates(model: BinnedModel, feature: Feature) -> Estimates:
    samples = Binomial.each(feature.classes, feature.class_squares)
    ends = np.array([wilson(one.events, one.rows, 0.95, one.tilt) or [np.nan] * 2 for one in samples])
    return Estimates("Event rate", "event_rate", ends[:, 0], ends[:, 1], model.totals.mean)


def _shares(chart: Shares, shown: list[int]) -> Panel:
    parts = zip(chart.parts.items(), cycle(PALETTE))
    series = [Series(name, shares[shown].tolist(), "bars", colour) for (name, shares), colour in parts]
    return Panel(Axis(chart.title, percent=True, high=1), series, stacked=True)


def _estimates(chart: Estimates, feature: Feature, bins: Sequence[Record], shown: list[int]) -> Panel:
    """A figure of the bins shown, with its interval and its value on the holdout."""
    values = np.array([row[chart.key] for row in bins], float)
    low, high = np.where(np.isnan(values), np.nan, [chart.low, chart.high])[:, shown].tolist()
    series = [Series("", values[shown].tolist(), "dots", BLUE, low=low, high=high)]
    if f"holdout_{chart.key}" in bins[0]:
        held_out = [bins[index][f"holdout_{chart.key}"] for index in shown]
        series = [replace(series[0], name="Train"), Series("Holdout", held_out, "crosses", INK)]
    if feature.ordered:
        ranges = [index for index in shown if index < feature.bins.regular]
        series.insert(0, Series("", values[ranges].tolist(), "line thin", SKY))
    axis = Axis(f"{chart.title}, with 95% interval", percent=chart.key == "event_rate")
    return Panel(axis, series, reference=chart.reference)


def binning_terms(model: BinnedModel) -> dict[str, Words]:
    """The definitions of the figures in the model's tables."""
    terms: dict[str, Words] = dict(model.totals.definitions(model))
    terms["Bins"] = (
        "[a, b) holds a but not b. A bar joins the members of one bin. Null and NaN are “missing”. Rare and "
        "unlisted levels are “other”. Special values are checked before ranges. Charts leave out empty bins."
    )
    return {**terms, **WEIGHT_TERMS} if model.target.weight else terms
