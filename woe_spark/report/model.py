"""The report of a model: its ranking, and each feature's chart and bins.

A column or a definition appears when the model's records have its figure, so one report serves every kind
of target.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from woe_spark.binning.derived import derivations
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
from .shown_settings import FIT_SECTIONS, Given, settings_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Record = Mapping[str, Any]
_Z = NormalDist().inv_cdf(0.975)


def model_report(model: BinnedModel, settings: Given | None, model_hash: str) -> Report:
    """The report of `fit` and `rebin`. The settings are None for a model that was loaded."""
    ranked = model.feature_records()
    skipped = [{"column": name, "reason": reason} for name, reason in model.skipped.items()]
    reasons = [Column("Skipped column", "column", "text"), Column("Reason", "reason", "text")]
    return Report(
        title="Binning report",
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
            Section(
                "Skipped columns", [Table(reasons, skipped, Detail.SUMMARY, rest="model.json")], "skipped"
            )
            if skipped
            else None,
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
        words = ["The target is ", Strong(target.column)]
        words.append(", in several classes." if model.totals.labels else ", a number.")
    if target.weight:
        words += [" Counts are sums of the weight ", Strong(target.weight), "."]
    return words


def units(model: BinnedModel) -> str:
    """The format of a figure in the units of the target."""
    return ".2%" if model.kind.holds_labels else amount_spec(model.totals.variance**0.5)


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
    titles = {"event_rate": "Event rate", "mean": "Mean", "std": "Std. deviation"}
    figures = {"Rows used": show(model.rows.used)}
    figures |= {title: show(summary[key], units(model)) for key, title in titles.items() if key in summary}
    figures["Features"] = show(len(ranked))
    figures["With hand-set bins"] = show(sum(row["method"] == HAND_SET for row in ranked))
    figures["Columns skipped"] = show(len(model.skipped))
    return Tiles(figures)


def _classes(model: BinnedModel) -> Section | None:
    totals = model.totals
    if not totals.labels:
        return None
    rows = [
        {"label": label, "count": weight, "share": weight / totals.weight}
        for label, weight in zip(totals.labels, totals.class_weights, strict=True)
    ]
    columns = [Column("Class", "label", "text"), Column("Count", "count"), Column("Share", "share", ".2%")]
    return Section("Classes", [Table(columns, rows)], "classes")


def _by_class(model: BinnedModel, title: str, key: str) -> list[Column]:
    return [
        Column(f"{title} {shortened(label, 16)}", f"{key}_{label}", ".3f", Detail.OVERVIEW)
        for label in model.totals.labels
    ]


def ranking_section(model: BinnedModel, title: str, detail: Detail) -> Section:
    """The features by strength, as a chart and a table."""
    kind = model.kind
    ranked = model.feature_records()
    columns = [
        Column("Feature", lambda row: feature_link(row["feature"]), "text"),
        Column("IV", "iv", ".4f"),
        *_by_class(model, "IV", "iv"),
        Column("Variance explained", "variance_explained", ".2%"),
        Column("Strength", "strength", "word"),
        Column("Gini", "gini", ".3f"),
        Column("KS", "ks", ".3f", Detail.OVERVIEW),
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
    columns = _bin_columns(model)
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


def _bin_columns(model: BinnedModel) -> list[Column]:
    amount = units(model)
    is_shrunk = any(feature.shrinkage for feature in model.features)
    outcomes = [
        Column("Non-events", "non_events"),
        Column("Events", "events"),
        Column("Event rate", "event_rate", ".2%"),
        Column("WOE", "woe", ".3f"),
        Column("Std. error", "woe_se", ".3f"),
        Column("Mean", "mean", amount),
        Column("95% from", "mean_lower", amount),
        Column("to", "mean_upper", amount),
        Column("Std. deviation", "std", amount),
        *([Column("Encoded as", "encoded", amount)] if is_shrunk else []),
    ]
    return [
        Column("Bin", "bin", "text"),
        Column("Count", "count"),
        Column("Share", "share", ".1%"),
        *(_by_class(model, "WOE", "woe") or outcomes),
        Column("IV", "iv", ".4f"),
        Column("Variance explained", "variance_explained", ".2%"),
        Column("Holdout event rate", "holdout_event_rate", ".2%"),
        Column("Holdout WOE", "holdout_woe", ".3f"),
        Column("Holdout mean", "holdout_mean", amount),
        Column("Note", "note", "word"),
    ]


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
    if model.totals.labels:
        outcomes = _class_shares(model, feature, shown)
    else:
        outcomes = _estimates(model, feature, bins, shown, figure if figure in bins[0] else "mean")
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


def _class_shares(model: BinnedModel, feature: Feature, shown: list[int]) -> Panel:
    shares = np.array(feature.weights)[:, shown] / feature.counts[shown]
    series = [
        Series(label, own.tolist(), "bars", colour)
        for label, own, colour in zip(model.totals.labels, shares, cycle(PALETTE))
    ]
    return Panel(Axis("Share of each class", percent=True, high=1), series, stacked=True)


def _estimates(
    model: BinnedModel, feature: Feature, bins: Sequence[Record], shown: list[int], figure: str
) -> Panel:
    """The "woe", "event_rate" or "mean" of the bins shown, with its interval and its value on the holdout."""
    values = np.array([row[figure] for row in bins], float)
    title = model.kind.measure.capitalize()
    reference = model.totals.mean
    if figure == "woe":
        margins = _Z * np.array([row["woe_se"] for row in bins], float)
        ends = np.column_stack([values - margins, values + margins])
        title = f"WOE (higher is {'riskier' if model.flip_sign else 'safer'})"
        reference = 0
    elif figure == "event_rate":
        samples = Binomial.each(feature.classes, feature.class_squares)
        ends = np.array([wilson(one.events, one.rows, 0.95, one.tilt) or [np.nan] * 2 for one in samples])
    else:
        ends = np.array([[row["mean_lower"], row["mean_upper"]] for row in bins], float)
    low, high = ends[shown].T.tolist()
    series = [Series("", values[shown].tolist(), "dots", BLUE, low=low, high=high)]
    if f"holdout_{figure}" in bins[0]:
        held_out = [bins[index][f"holdout_{figure}"] for index in shown]
        series = [replace(series[0], name="Train"), Series("Holdout", held_out, "crosses", INK)]
    if feature.ordered:
        ranges = [index for index in shown if index < feature.bins.regular]
        series.insert(0, Series("", values[ranges].tolist(), "line thin", SKY))
    axis = Axis(f"{title}, with 95% interval", percent=figure == "event_rate")
    return Panel(axis, series, reference=reference)


def binning_terms(model: BinnedModel) -> dict[str, Words]:
    """The definitions of the figures in the model's tables."""
    terms: dict[str, Words] = {}
    if model.kind.has_events:
        terms |= _woe_terms(model)
    if model.totals.labels:
        shares = (
            "the class / its share of the rest" if model.flip_sign else "the rest / its share of the class"
        )
        terms["WOE"] = (
            f"Of each class against the rest: ln(the bin's share of {shares}), so "
            f"{'higher' if model.flip_sign else 'lower'} means more of the class. A bin that lacks either "
            "gets half a row more of each, or 0 if that would point the wrong way."
        )
        terms["IV"] = (
            "Of each class against the rest, and summed over the classes. A rare class counts as much as a "
            "common one, so its IV is flattered by chance."
        )
    if not model.kind.holds_labels:
        terms["Mean"] = (
            "Of the target in the bin, with Student's interval. It takes the bins as given, though they may "
            "have been chosen on the same rows, and it is too narrow where a few amounts dominate. An empty "
            "bin is encoded as the mean of all rows."
        )
        terms["Variance explained"] = (
            "Σ share of rows × (the bin's mean − the mean of all rows)², over the target's variance: the R² "
            "of the bins' means."
        )
    terms["Bins"] = (
        "[a, b) holds a but not b. A bar joins the members of one bin. Null and NaN are “missing”. Rare and "
        "unlisted levels are “other”. Special values are checked before ranges. Charts leave out empty bins."
    )
    return {**terms, **WEIGHT_TERMS} if model.target.weight else terms


def _woe_terms(model: BinnedModel) -> dict[str, str]:
    if model.flip_sign:
        woe = "ln(the bin's share of events / its share of non-events), so higher is riskier."
    else:
        woe = "ln(the bin's share of non-events / its share of events), so higher is safer."
    if any(feature.shrinkage for feature in model.features):
        woe += " With shrinkage k, the WOE of a bin of n rows is multiplied by n / (n + k)."
    return {
        "WOE": f"{woe} A bin with one class gets half a row more of each, or 0 if that would point against "
        "its class. An empty bin has 0.",
        "Its interval": "WOE ± 1.96 √(1/n − 1/N + 1/e − 1/E), for n of N non-events and e of E events. It "
        "takes the bins as given, though they may have been chosen on the same rows.",
        "IV": f"Σ (share of non-events − share of events) × {'−WOE' if model.flip_sign else 'WOE'}. Useless "
        "below 0.02, weak below 0.1, medium below 0.3, strong below 0.5, then very strong.",
    }
