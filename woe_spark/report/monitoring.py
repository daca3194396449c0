"""The document of `monitor`: what moved, when, and in which bins."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from woe_spark.binning.kinds import KINDS
from woe_spark.findings import Finding, Severity
from woe_spark.results import Document, plain_data
from woe_spark.validation.alerts import points_moved
from woe_spark.validation.drift import Drift
from woe_spark.validation.monitoring import History, Stability, Subject
from woe_spark.validation.scores import AmountPerformance, ScoreDrift

from .document import (
    BLUE,
    ORANGE,
    SKY,
    VERMILION,
    Axis,
    Block,
    Chart,
    Charts,
    Column,
    Detail,
    HeatMap,
    Link,
    Panel,
    Plot,
    Report,
    RowChart,
    Section,
    Series,
    Table,
    Text,
    Words,
    feature_anchor,
    joined,
)
from .formats import amount_spec, counted, rows_used, shortened, show
from .grades import FALL_TERMS, backtest_section, grade_terms
from .parts import MAX_CHARTS, PSI_TERMS, Budget, among, largest, rows_section
from .shown_settings import TABLE_SECTIONS, data_name, settings_table

_MOST_NAMED = 5
_MAX_HEAT_MAP_ROWS = 30
_MAX_WRITTEN_PERIODS = 18
_LATEST_PERIODS = 24
_LATEST_SHIFTS = 6
_MOST_CLASSES_IN_TERMINAL = 3
_SHADES: dict[int | None, str] = {
    0: "Stable: below 0.1",
    None: "Higher, but within sampling",
    -2: "Moderate: 0.1 to 0.25",
    -4: "Large: 0.25 or more",
}


def monitor_report(
    history: History,
    findings: Sequence[Finding],
    tripped: Sequence[str],
    limits: Mapping[str, float],
    remarks: Sequence[str],
    settings: Document,
) -> Report:
    """Describe new rows against training. A broken limit is shown as a finding of the worst kind."""
    overall = history.overall
    ranked = sorted(
        history.subjects(), key=lambda one: (one.name is not None, not one.shifts, -one.worst.psi)
    )
    action = "Find the cause before relying on the results for these rows."
    broken = [Finding("limit_broken", Severity.CRITICAL, text, action=action) for text in tripped]
    headline: list[Words] = []
    if limits:
        headline.append("A limit is broken. " if tripped else "No limit is broken. ")
    fitted = "scorecard" if overall.score else "model"
    stated = ", ".join(f"{name} = {limit:g}" for name, limit in limits.items())
    return Report(
        title="Monitoring report",
        data=data_name(settings),
        subject=f"New rows against the rows that the {fitted} was trained on.",
        conclusion=[
            [*headline, _shifted_features(ranked)],
            " ".join(_level_sentences(overall, ranked[0])),
            _performance_sentence(history),
            overall.grades.verdict if overall.grades and overall.enough_outcomes else "",
            *remarks,
            Text(f"Limits: {stated}." if limits else "No limits are set.", look="note"),
        ],
        findings=[*broken, *findings],
        blocks=[
            Text(rows_used(overall.rows), Detail.BRIEF),
            rows_section(overall.rows),
            _stability_section(history, ranked),
            _period_section(history),
            _points_section(history),
            backtest_section(history),
            Section("The bins that moved", partial(_bin_sections, history, ranked), "bins"),
        ],
        terms=_terms(history),
        settings=settings_table(settings, *TABLE_SECTIONS, "target", "monitor", "checks"),
        rest="monitor.json",
    )


def _link(name: str | None) -> Link:
    return Link("(score)", "score") if name is None else Link(name, feature_anchor(name))


def _units(rows: Stability) -> str:
    """Return the format of scores, or of amounts and their predictions."""
    spread = rows.outcomes.get("baseline_std")
    return ".1f" if spread is None else amount_spec(spread)


def _score_name(rows: Stability) -> str:
    return "score" if KINDS[rows.kind].has_events else "prediction"


def _shifted_features(ranked: Sequence[Subject]) -> Words:
    features = [one for one in ranked if one.name is not None]
    moved = [_link(one.name) for one in features if one.shifts]
    if not moved:
        return "No feature has a PSI of 0.1 or more that sampling does not explain."
    count = f"{len(moved):,} of {counted(len(features), 'feature')} {'has' if len(moved) == 1 else 'have'}"
    end = " and others." if len(moved) > _MOST_NAMED else "."
    return [f"{count} shifted: ", *joined(moved[:_MOST_NAMED]), end]


def _level_sentences(overall: Stability, subject: Subject) -> Iterator[str]:
    score = overall.score
    if score is None:
        return
    name = _score_name(overall)
    band = score.band if score.band == "stable" or score.beyond_sampling else "within sampling error"
    yield f"Over all rows, the {name}'s PSI is {score.psi:.3f}, which is {band}."
    if subject.worst_period is not None:
        yield f"It reaches {subject.worst.psi:.3f} in {subject.worst_period}."
    if score.shift is None:
        return
    now, before = (show(mean, _units(overall)) for mean in (score.mean, score.shift.baseline_mean))
    yield f"The mean {name} is {now}, against {before} in training."
    if approvals := score.shift.approvals:
        yield f"{approvals.statement}, against {approvals.baseline_text}."


def _performance_sentence(history: History) -> str:
    overall = history.overall
    if not overall.labelled_rows:
        return "The rows have no outcomes, so performance is not measured."
    now = overall.score.performance if overall.score else None
    if now is None:
        return ""
    if not overall.enough_outcomes:
        return f"Performance cannot be judged on the {counted(overall.labelled_rows, 'labelled row')}."
    before = ""
    if history.development:
        before = f", against {show(history.development.gini, '.3f')} {history.development.where}"
    elif history.training_gini is not None:
        before = f", against {show(history.training_gini, '.3f')} in training"
    rmse = f" Its RMSE is {show(now.rmse, _units(overall))}." if isinstance(now, AmountPerformance) else ""
    return f"Its Gini is {show(now.gini, '.3f')}{before}.{rmse} Over all labelled rows, {now.gap}."


def _stability_section(history: History, ranked: Sequence[Subject]) -> Section:
    rows = []
    for subject in ranked:
        drift = subject.overall
        row = {**vars(drift), **drift.outcomes, "name": _link(subject.name)}
        row["beyond_sampling"] = "yes" if drift.beyond_sampling else "no"
        if seen := [period for period in subject.drifts if period is not None]:
            peak = max(seen, key=lambda period: subject.drifts[period].psi)
            row |= {"peak_period": peak, "peak_psi": subject.drifts[peak].psi}
        rows.append(row)

    columns = [
        Column("Feature", "name", "text"),
        Column("PSI", "psi", ".3f"),
        Column("Shift", "band", "word"),
        Column("Beyond sampling", "beyond_sampling", "word"),
        Column("Peak PSI", "peak_psi", ".3f", Detail.OVERVIEW),
        Column("In", "peak_period", "word", Detail.OVERVIEW),
        *_with_baseline("Missing", "missing_share", ".1%"),
    ]
    # The table is wide, so shares that are 0 throughout are left out.
    for title, key in (("Special", "special_share"), ("Other", "unseen_share")):
        if any(row[key] or row[f"baseline_{key}"] for row in rows):
            columns += _with_baseline(title, key, ".1%", Detail.FULL)
    kind = KINDS[history.overall.kind]
    columns.append(
        Column(f"{kind.strength_title} now", kind.strength_name, kind.strength_format, Detail.FULL)
    )
    heat_map = Charts(lambda: [_heat_map(ranked, list(history.periods or ()))]) if history.periods else None
    return Section(
        "Stability", [heat_map, Table(columns, rows, Detail.SUMMARY, rest="monitor.csv")], "stability"
    )


def _with_baseline(title: str, key: str, spec: str, detail: Detail = Detail.SUMMARY) -> list[Column]:
    return [Column(title, key, spec, detail), Column("was", f"baseline_{key}", spec, detail, look="faint")]


def _psi_text(subject: Subject, period: str) -> str:
    """A period may have no row of a feature's segment."""
    return show(subject.drifts[period].psi, ".3f") if period in subject.drifts else ""


def _heat_map(ranked: Sequence[Subject], periods: Sequence[str]) -> HeatMap:
    shown = ranked[:_MAX_HEAT_MAP_ROWS]
    texts = []
    if len(periods) <= _MAX_WRITTEN_PERIODS:
        texts = [[_psi_text(one, period) for period in periods] for one in shown]
    return HeatMap(
        "PSI by feature and period",
        [_link(one.name).text for one in shown],
        periods,
        [[_shade(one.slices[period], one.drifts.get(period)) for period in periods] for one in shown],
        texts,
        caption=f"These are the {len(shown)} that moved most." if len(ranked) > len(shown) else "",
        legend=_SHADES,
    )


def _shade(rows: Stability, drift: Drift | None) -> int | None:
    if drift is None or drift.band == "stable":
        return 0
    return {"moderate": -2, "large": -4}[drift.band] if rows.has_shifted(drift) else None


def _period_row(period: str | None, rows: Stability) -> Document:
    name, most_moved = max(rows.features.items(), key=lambda pair: pair[1].psi)
    row = {"period": "All rows" if period is None else period, "used": rows.rows.used}
    row |= {"top_psi": most_moved.psi, "top": _link(name)}
    if rows.labelled_rows:
        row |= {"labelled_rows": rows.labelled_rows, **rows.outcomes}
    score = rows.score
    if score is None:
        return row
    row |= {"score_psi": score.psi, "score_mean": score.mean}
    if score.shift and (approvals := score.shift.approvals):
        row[approvals.title] = approvals.shown(approvals.approval_rate)
    if score.performance:
        row |= vars(score.performance)
        if not rows.enough_outcomes:
            row |= dict.fromkeys(row.keys() & {"gini", "ks", "r2"})
    return row


def _development_row(history: History) -> Document:
    overall = history.overall
    row: Document = {"period": "Development"}
    if overall.labelled_rows:
        baselines = (name for name in overall.outcomes if name.startswith("baseline_"))
        row |= {name.removeprefix("baseline_"): overall.outcomes[name] for name in baselines}
    if overall.labelled_rows and history.development:
        row["gini"] = history.development.gini
    if overall.score and overall.score.shift:
        row["score_mean"] = overall.score.shift.baseline_mean
        if approvals := overall.score.shift.approvals:
            rate = approvals.baseline_approval_rate
            row[approvals.title] = approvals.baseline_text if rate is None else approvals.shown(rate)
    return row


def _period_section(history: History) -> Section | None:
    overall = history.overall
    if not (history.periods or overall.labelled_rows or overall.score):
        return None
    units = _units(overall)
    classes = [name.removeprefix("share_") for name in overall.outcomes if name.startswith("share_")]
    of_classes = Detail.SUMMARY if len(classes) <= _MOST_CLASSES_IN_TERMINAL else Detail.OVERVIEW
    columns = [
        Column("Period", "period", "text"),
        Column("Rows", "used"),
        Column("Labelled", "labelled_rows", detail=Detail.FULL),
        Column("Approved", "Approval rate", ".1%"),
        Column("Flagged", "Share flagged", ".1%"),
        Column(f"Mean {_score_name(overall)}", "score_mean", units),
        Column("Event rate", "event_rate", ".2%"),
        Column("Predicted", "expected_event_rate", ".2%", Detail.OVERVIEW),
        Column("Mean", "mean", units),
        Column("Predicted", "mean_prediction", units, Detail.OVERVIEW),
        *(Column(f"Share of {shortened(name, 16)}", f"share_{name}", ".1%", of_classes) for name in classes),
        Column("Gini", "gini", ".3f"),
        Column("KS", "ks", ".3f", Detail.FULL),
        Column("RMSE", "rmse", units, Detail.FULL),
        Column("R²", "r2", ".3f", Detail.FULL),
        Column("Score PSI", "score_psi", ".3f", Detail.OVERVIEW),
        Column("Top PSI", "top_psi", ".3f"),
        Column("Of", "top", "text"),
    ]
    before = _development_row(history)
    first = [before] if len(before) > 1 else []
    periods = [_period_row(name, rows) for name, rows in (history.periods or {}).items()]
    table = Table(columns, [*first, *periods], total=_period_row(None, overall))
    if not periods:
        table = Table(columns, [*first, table.total])
    latest = replace(table, detail=Detail.BRIEF)
    if len(periods) > _LATEST_PERIODS:
        title = f"The latest {_LATEST_PERIODS} of {len(periods):,} periods"
        latest = replace(latest, rows=[*first, *periods[-_LATEST_PERIODS:]], title=title)
    charts = Charts(partial(_period_charts, periods, before, _score_name(overall))) if periods else None
    return Section("By period" if periods else "Against development", [charts, table, latest], "periods")


def _period_charts(periods: Sequence[Document], before: Document, score_name: str) -> Iterator[Chart]:
    """Draw those figures that the periods have. A dashed line marks the first series in development."""
    charts = (
        ("Approval rate", {"Approval rate": "Approved"}, True),
        ("Share flagged", {"Share flagged": "Flagged"}, True),
        (f"Mean {score_name}", {"score_mean": f"Mean {score_name}"}, False),
        (
            "Gini and KS" if any("ks" in row for row in periods) else "Gini",
            {"gini": "Gini", "ks": "KS"},
            False,
        ),
        ("Event rate", {"event_rate": "Observed", "expected_event_rate": "Predicted"}, True),
        ("Mean", {"mean": "Observed", "mean_prediction": "Predicted"}, False),
    )
    across = Axis(labels=[row["period"] for row in periods])
    for title, names, percent in charts:
        series = [
            Series(name, [row.get(key) for row in periods], "line dots", colour)
            for (key, name), colour in zip(names.items(), (BLUE, ORANGE), strict=False)
            if any(row.get(key) is not None for row in periods)
        ]
        if not series:
            continue
        plot = Plot(f"{title} by period", across, Axis(percent=percent, low=0 if percent else None), series)
        if isinstance(reference := before.get(next(iter(names))), float):
            plot = replace(plot, reference=reference, caption="The dashed line is development.")
        yield plot


def _points_section(history: History) -> Section | None:
    """Show by how many points each feature has moved the mean, overall and in the latest periods."""
    score = history.overall.score
    if not (score and score.shift):
        return None
    shifts = {"All rows": score.shift.points_shift}
    for name, period in list((history.periods or {}).items())[-_LATEST_SHIFTS:]:
        if period.score and period.score.shift:
            shifts[f"In {name}"] = period.score.shift.points_shift
    has_score = KINDS[history.overall.kind].has_events
    spec = "+.1f" if has_score else "+.3g"
    columns = [Column("Feature", "name", "text")]
    columns += [Column(title, title, spec) for title in shifts]
    rows = [
        {"name": _link(name), **{title: own[name] for title, own in shifts.items()}}
        for name in score.shift.points_shift
    ]
    total = {"name": "Total", **{title: sum(own.values()) for title, own in shifts.items()}}
    note = "Each figure is a feature's mean points less those in training. Every period is in monitor.csv."
    table = Table(columns, rows, Detail.OVERVIEW, total=total, notes=[note])
    in_short = Text(points_moved(score.shift), Detail.TERMINAL) if has_score else None
    return Section("Shift in points", [table, in_short], "points")


def _bin_sections(history: History, ranked: Sequence[Subject]) -> Iterator[Block]:
    # The score and the top feature are shown even when nothing moved.
    always = 2 if history.overall.score else 1
    shown = [one for place, one in enumerate(ranked) if one.shifts or one.reversals or place < always]
    budget = Budget.of([len(one.worst.bins) for one in shown])
    columns = _bin_columns(history.overall)
    if history.periods:
        where = "Each is shown where it shifted most, or else over all rows."
        yield Text(f"{where} Every bin of every period is in monitor.csv.", look="note")
    for place, subject in enumerate(shown):
        drift = subject.worst
        link = _link(subject.name)
        note = (
            f"PSI {drift.psi:.3f}, {drift.band}. At these sample sizes, sampling explains up to "
            f"{drift.psi_from_sampling:.3f}."
        )
        rows = budget.trimmed(plain_data(drift.bins), by="psi", rest="monitor.csv")
        blocks = [
            Text(note, look="note"),
            Charts(partial(_share_chart, link.text, drift)) if place < MAX_CHARTS else None,
            Table(columns, rows, notes=budget.notes(len(drift.bins), "most moved", "monitor.csv")),
        ]
        title = f"The {_score_name(history.overall)}" if isinstance(drift, ScoreDrift) else link.text
        yield Section(title, blocks, link.anchor, marks=[subject.worst_period or "all rows"])


def _bin_columns(overall: Stability) -> list[Column]:
    """List the columns of every kind of target. A table leaves out those that its rows lack."""
    columns = [
        Column("Bin", "bin", "text"),
        Column("Count", "count"),
        *_with_baseline("Share", "share", ".1%"),
        Column("Part in PSI", "psi", ".4f"),
        *_with_baseline("Event rate", "event_rate", ".2%"),
        Column("Predicted", "expected_event_rate", ".2%"),
        *_with_baseline("WOE", "woe", ".3f"),
        *_with_baseline("Mean", "mean", _units(overall)),
    ]
    for key in overall.outcomes:
        if key.startswith("baseline_share_"):
            name = key.removeprefix("baseline_share_")
            columns += _with_baseline(f"WOE {shortened(name, 16)}", f"woe_{name}", ".3f")
    return [*columns, Column("Note", "flag", "word")]


def _share_chart(name: str, drift: Drift) -> list[Chart]:
    """Draw each bin's share in training and now, beside its part in the PSI."""
    used = [one for one in drift.bins if one.share or one.baseline_share]
    bins = [used[position] for position in largest(np.array([one.psi for one in used]))]
    shares = Panel(
        Axis("Share of rows" + among(len(used), "most moved", "bins"), percent=True),
        [
            Series("Training", [one.baseline_share for one in bins], "bars", SKY),
            Series("Now", [one.share for one in bins], "bars", BLUE),
        ],
    )
    parts = [one.psi for one in bins]
    # A scale that followed tiny parts would make a stable feature look alarming.
    scale = Axis("Part in the PSI", low=0, high=1.05 * max(*parts, 0.1))
    panels = [shares, Panel(scale, [Series("", parts, "bars", VERMILION)])]
    return [RowChart(f"Shares by bin of {name}", [one.bin for one in bins], panels)]


def _terms(history: History) -> dict[str, Words]:
    overall = history.overall
    shared = ", and another 0.5% that the periods share" if history.periods else ""
    terms: dict[str, Words] = {
        **PSI_TERMS,
        "Beyond sampling": "By the G test of equal shares, on the effective rows of both samples. Each kind "
        f"of test has a 0.5% chance of a false alarm over all rows, which the features share{shared}. A "
        "limit is broken only by more than sampling explains.",
        "Shifted": "PSI is 0.1 or more and beyond sampling, over all rows or in any period.",
        "was": "The figure to its left, in training. Other holds rare levels and those unseen in training.",
    }
    approvals = overall.score.shift.approvals if overall.score and overall.score.shift else None
    if approvals and approvals.flagged_share is None:
        terms["Approved"] = "The share of the rows that reach the cut-off, with or without an outcome."
    elif approvals:
        terms["Flagged"] = "The share of the rows below the cut-off, with or without an outcome."
    if not overall.labelled_rows:
        return terms
    terms["Outcomes"] = "They are worked out afresh on the new labelled rows, with the model's bins and sign."
    terms["Against training"] = (
        "The trend of the outcomes along the training WOE or means is negative beyond sampling. For a rate, "
        "that is Cochran and Armitage's test."
    )
    if overall.score and KINDS[overall.kind].has_events:
        terms["Gini, KS"] = (
            "They are those of the score in points. Gini is 2 × AUC − 1, and KS is the largest gap between "
            "the two classes' distributions."
        )
    if overall.grades:
        terms |= grade_terms(overall.grades)
    if overall.auc_test:
        terms |= FALL_TERMS
    return terms
