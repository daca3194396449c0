"""The report of a card: its points, reasons and coefficients."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from woe_spark.findings import Finding
from woe_spark.results import plain_data
from woe_spark.scorecard.card import Card, Segment
from woe_spark.scorecard.rejects import RejectSummary
from woe_spark.scorecard.segments import OTHER, SegmentedCard
from woe_spark.scorecard.tables import AGAINST, BY_HAND, FEW_ROWS, coefficient_rows, contributions, point_rows
from woe_spark.scorecard.terms import Pair
from woe_spark.settings.scorecard import REST
from woe_spark.validation.leaks import Leaks, leaks_on

from .document import (
    Block,
    Charts,
    Column,
    Detail,
    HeatMap,
    Report,
    Section,
    Strong,
    Table,
    Text,
    Words,
    feature_link,
)
from .formats import counted, interval, show
from .model import Record, binning_terms, feature_sections, target_words, units
from .parts import Budget, records_table, rows_section

# The card is read to be applied, so only a very long list of levels is cut short.
_WIDEST_LABEL = 5_000
_WHOLE_CARD = "scorecard.csv and card.points()"
# How the stock wording ends that every empty bin has.
_UNSEEN = "not seen in training"
_MARKS = {"": "", BY_HAND: "by hand", AGAINST: "against", FEW_ROWS: "few rows"}
# A pair's cells have a shade for each quarter of the points that double the odds.
_SHADES = 4


def card_report(card: Card, model_hash: str) -> Report:
    """The report of a card on its own, without the rows that would validate it."""
    model = card.model
    leaks = leaks_on(card)
    findings = [*([leaks.finding] if leaks else []), *card.findings, *model.findings]
    headline = f"The card has {counted(len(card.used_features), 'feature')}"
    if card.training_gini is not None:
        headline += f", and a Gini of {show(card.training_gini, '.3f')} on its training rows"
    return Report(
        title="Scorecard" if card.has_score else "Additive table",
        subject=target_words(model),
        conclusion=[
            *leak_paragraphs(leaks),
            f"{headline}.",
            "Figures come from the rows that it was fitted on. A run also tests it on a holdout.",
        ],
        findings=without_repeats(findings, leaks),
        blocks=[
            rows_section(model.rows),
            points_section(card),
            coefficients_section(card),
            Section("Features", partial(feature_sections, model, model.feature_records()), "features"),
        ],
        terms=binning_terms(model) | card_terms(card),
        model_hash=model_hash,
    )


def leak_paragraphs(leaks: Leaks | None) -> list[Words | Text]:
    """The suspicion, and the line to paste that tests it."""
    return [leaks.text, leaks.advice, Text(leaks.line, Detail.SUMMARY, "code")] if leaks else []


def without_repeats(findings: Sequence[Finding], leaks: Leaks | None) -> list[Finding]:
    """Leaves out a suspect's own warning, where the card's finding names it. Its section still shows it."""
    named = leaks.suspects if leaks else ()
    return [one for one in findings if not (one.code == "suspected_leak" and one.feature in named)]


def points_section(
    card: Card, rejects: RejectSummary | None = None, overrides: Sequence[Any] | None = None
) -> Section:
    """The card as a person would apply it. `overrides` are its hand-set values, with their holdout costs."""
    blocks: list[Block | None] = [Text(_how_to_apply(card), Detail.OVERVIEW), _derived_scale(card)]
    if isinstance(card, SegmentedCard):
        blocks.append(Text(_segment_rule(card), Detail.OVERVIEW))
        blocks += map(_segment_points, card.segments)
    else:
        blocks += (Text(note, Detail.TERMINAL) for note in card.notes)
        blocks += _point_blocks(card, rejects, overrides)
    return Section("The card", blocks, "card")


def _segment_title(segment: Segment) -> str:
    return f"Segment: {segment.name}"


def _segment_points(segment: Segment) -> Section:
    """The terminal shows the notes without the heading, so there they name their segment."""
    notes = [Text(f"In the segment {segment.name!r}: {note}", Detail.TERMINAL) for note in segment.card.notes]
    return Section(_segment_title(segment), [*notes, *_point_blocks(segment.card)])


def _segment_rule(card: SegmentedCard) -> str:
    where = card.settings.get("segments", {}).get("where", {})
    rule = f"its value of {card.by}"
    if where:
        conditions = "; ".join(f"{name} if {condition}" for name, condition in where.items())
        rule = f"the first that holds of: {conditions}; and otherwise {REST}"
    text = f"A row is scored by the card of its segment alone. Its segment is {rule}."
    if not card.segments[-1].levels:
        text += f" Any row whose segment has no card here is scored by {OTHER}, the card of all rows."
    return text


def _point_blocks(
    card: Card, rejects: RejectSummary | None = None, overrides: Sequence[Any] | None = None
) -> list[Block | None]:
    rows = point_rows(card)
    by_term = {name: list(own) for name, own in groupby(rows, lambda row: (row.feature, row.kind == "pair"))}
    of_features = {name: by_term[name, False] for name in card.model.names}
    pairs = [partial(_pair_grid, card, pair, by_term[pair.name, True]) for pair in card.pairs]
    against = (
        '"Against" marks a bin whose points run against its own event rate, because other features explain '
        "more than its difference."
    )
    return [
        Text(against, look="note") if any(row.flag == AGAINST for row in rows) else None,
        *(Text(note, Detail.OVERVIEW, "note") for note in card.notes),
        Section("", list(_point_tables(card, of_features, rejects)), side_by_side=card.method != "joint"),
        Charts(lambda: [grid() for grid in pairs], Detail.OVERVIEW) if pairs else None,
        *_set_by_hand(card, overrides or card.overrides, rejects is not None),
    ]


def points_spec(card: Card) -> str:
    """The format of points that are compared and not applied."""
    if card.scaling is None:
        return units(card.model) if card.link == "identity" else ".3f"
    return ".0f" if card.scaling.whole_points else ".2f"


def _derived_scale(card: Card) -> Text | None:
    scaling = card.scaling
    if scaling is None or scaling.range is None:
        return None
    low, high = scaling.range
    text = (
        f"Every possible score is from {low:g} to {high:g}. The base score of {scaling.base_score:g} and the "
        f"{scaling.points_to_double:g} points to double the odds are derived from that range."
    )
    return Text(text, Detail.SUMMARY)


def _how_to_apply(card: Card) -> Words:
    if card.scaling is None:
        start = Strong(show(card.intercept.coefficient, points_spec(card)))
        prediction = "that sum" if card.link == "identity" else "1 / (1 + exp(−sum))"
        rounded = f"The figures here are rounded; {_WHOLE_CARD} have all their digits."
        return ["Add the points of a row's bins to ", start, f". The prediction is {prediction}. {rounded}"]
    exact = partial(show, spec="exact")
    text = (
        f"A score of {exact(card.scaling.base_score)} stands for {exact(card.scaling.base_odds)} non-events "
        f"per event, and every {exact(card.scaling.points_to_double)} points double those odds. "
        "A row's score is the sum of its bins' points."
    )
    if card.cutoff is not None and card.decision_labels:
        safe, risky = card.decision_labels
        text += f' A score below {exact(card.cutoff)} is flagged as "{risky}", and any other is "{safe}".'
    elif card.cutoff is not None:
        text += f" A score of {exact(card.cutoff)} or more is approved."
    if card.grades and card.grades.cuts:
        lowest, *higher = card.grades.names
        edges = [f"{name} from {exact(cut)}" for name, cut in zip(higher, card.grades.cuts, strict=True)]
        text += f" The grade is {lowest} below {exact(card.grades.cuts[0])}, {', '.join(edges)}."
    return text


def _point_tables(
    card: Card, of_features: Mapping[str, Sequence[Any]], rejects: RejectSummary | None
) -> Iterator[Section]:
    budget = Budget.of([len(rows) for rows in of_features.values()], _WIDEST_LABEL)
    without_rejects = {(row.feature, row.bin): row.accepts_only for row in rejects.points} if rejects else {}
    # The points come first, so that they are in view on a phone.
    columns = [
        Column("Bin", "bin", "text"),
        Column("Points", "points", "exact" if card.has_score else points_spec(card), look="strong"),
        Column(
            "Accepts only",
            lambda row: without_rejects.get((row["feature"], row["label"]), ""),
            points_spec(card),
        ),
        Column("95% interval", _points_interval, ".1f", interval=True, look="faint"),
        Column("Count", "count"),
        Column("Event rate", "event_rate", ".2%"),
        Column("Mean", "mean", units(card.model)),
        Column("WOE", lambda row: row["woe"] if row["feature"] in card.free else "", ".3f"),
        Column("", lambda row: _MARKS.get(row["flag"], "no rows"), "word", look="faint"),
    ]
    reasons = dict(zip(card.model.names, card.reasons, strict=False))
    for name, rows in of_features.items():
        shown = budget.trimmed([vars(row) | {"label": row.bin} for row in rows], rest=_WHOLE_CARD)
        is_reworded = reasons.get(name, name) != name and name not in card.reason_rules.never_given
        blocks = [
            Text(f"Reason: {reasons[name]}", Detail.OVERVIEW, "note") if is_reworded else None,
            Table(columns, shown, Detail.OVERVIEW, notes=budget.notes(len(rows), rest=_WHOLE_CARD)),
        ]
        yield Section(name, blocks)


def _points_interval(row: Record) -> tuple[float, float] | None:
    low = row.get("points_low", math.nan)
    return None if math.isnan(low) else (low, row["points_high"])


def _pair_grid(card: Card, pair: Pair, rows: Sequence[Any]) -> HeatMap:
    assert card.scaling is not None
    down, across = pair.sides(card.model.features)
    points = np.array([row.points for row in rows], float)
    doublings = (points - np.average(points, weights=pair.counts)) / card.scaling.points_to_double
    shades = np.rint(doublings * _SHADES).clip(-_SHADES, _SHADES).astype(int)
    cells = [_pair_cell(row, points_spec(card)) for row in rows]
    first, second = (card.model.names[axis.feature] for axis in pair.term.axes)
    return HeatMap(
        pair.name,
        down,
        across,
        shades.reshape(len(down), len(across)).tolist(),
        [cells[start : start + len(across)] for start in range(0, len(cells), len(across))],
        corner=f"{first} ↓ {second} →",
        caption="Add these points to those of the two features. "
        "Blue is above the pair's average, and orange below.",
    )


def _pair_cell(row: Any, spec: str) -> Words:
    points = Strong(show(row.points, "exact"))
    if not row.count:
        return [points, "\nno rows"]
    ends = interval([row.points_low, row.points_high], spec)
    return [points, f" ({ends})\n{show(row.count)} rows, {show(row.event_rate, '.1%')} events"]


def _set_by_hand(card: Card, overrides: Sequence[Any], has_rejects: bool) -> Iterator[Block]:
    """Each hand-set value, and then the notes on features that have none."""
    notes = {feature.name: feature.hand_set.note for feature in card.model.features}
    rows = [row | {"note": notes.get(row["feature"])} for row in plain_data(overrides)]
    changed = {row["feature"] for row in rows}
    rows += [{"feature": name, "note": note} for name, note in notes.items() if note and name not in changed]
    columns = [
        Column("Feature", "feature", "text"),
        Column("Bin", "bin", "text"),
        Column("Change", _change, "text"),
        Column("Cost in Gini, train", "gini_cost", ".4f"),
        Column("Cost in Gini, holdout", "holdout_gini_cost", ".4f"),
        Column("Note", "note", "text", Detail.FULL),
    ]
    cost = (
        "A cost is the Gini of the card refitted without that one value, on the same features and bins, less "
        "this card's."
    )
    if has_rejects:
        cost += " Both are fitted without the rejects."
    if overrides:
        yield Table(columns, rows, Detail.SUMMARY, title="Set by hand", notes=[cost], rest="metrics.json")
    else:
        yield Table(columns, rows, title="Set by hand")
    yield records_table(rows, "Set by hand")


def _change(row: Record) -> str:
    if "setting" not in row:
        return ""
    what, spec = ("WOE", ".3f") if row["setting"] == "woe" else ("points", ".4g")
    return f"{what} {show(row['value'], spec)} in place of {show(row['otherwise'], spec)}"


def reasons_section(card: Card, has_rejects: bool) -> Section | None:
    """How reasons are chosen, and the wording of each term and of the bins that have their own."""
    if not card.has_reasons:
        return None
    rows = [] if card.segments else _reason_rows(card)
    rows += [{**row, "segment": one.name} for one in card.segments for row in _reason_rows(one.card)]
    columns = [
        Column("Feature", "feature", "text"),
        Column("Segment", "segment", "text"),
        Column("In the bin", "bin", "text"),
        Column("Code", "code", "word"),
        Column("Wording", "text", "text"),
        Column("Baseline points", "baseline", ".1f" if card.has_score else points_spec(card)),
    ]
    chief = [row for row in rows if not row["text"].endswith(_UNSEEN)]
    unseen = f'A value that had no training rows is given as "{_UNSEEN}", with the name of its feature.'
    blocks: list[Block] = [
        Text(_reason_rule(card, has_rejects)),
        Table(columns, chief, notes=[unseen] if len(chief) < len(rows) else [], most=60, rest="tables.xlsx"),
        Table(columns, rows, Detail.WORKBOOK, sheet="Reasons"),
    ]
    return Section("Reasons", blocks, "reasons")


def _reason_rows(card: Card) -> list[Record]:
    rules = card.reason_rules
    of_terms: list[Record] = []
    of_bins: list[Record] = []
    for term, text, baseline in zip(card.terms, card.reasons, card.baselines, strict=True):
        if term.name in rules.never_given:
            of_terms.append({"feature": term.name, "text": "(never given as a reason)"})
            continue
        row = {"feature": term.name, "baseline": baseline}
        of_terms.append(row | {"code": rules.codes.get(term.name), "text": text})
        for label, wording in rules.bins.get(term.name, {}).items():
            of_bins.append(row | {"bin": label, "code": wording.code, "text": wording.text})
    return of_terms + of_bins


def _reason_rule(card: Card, has_rejects: bool) -> str:
    if not card.has_score:
        return "A row's reasons are the features that raise its prediction most above their mean in training."
    rules = card.reason_rules
    baseline = "best well-filled range or group"
    if rules.baseline != "best":
        baseline = "mean points over the training rows"
        if rules.baseline == "cutoff" and card.cutoff is not None and rules.band is not None:
            baseline += (
                f" that score from {show(card.cutoff, 'exact')} to {show(card.cutoff + rules.band, 'exact')}"
            )
        if has_rejects:
            baseline += ", rejects included"
    if card.segments:
        baseline += ", within the row's own segment"
    return (
        "A row's reasons are the features on which its points fall furthest below the "
        f"baseline, which is the feature's {baseline}. Features that share a wording or a code give one "
        "reason, ranked by their summed shortfall. Ties go to the feature listed first. A row below the "
        "cut-off that is below no baseline is given the feature on which it is furthest below the "
        "highest points."
    )


def coefficients_section(card: Card, figures: Mapping[str, Record] | None = None) -> Section:
    """The regression, or what each term contributes. `figures` are the features' rows of features.csv."""
    blocks: list[Block] = [] if card.segments else _coefficient_blocks(card, figures or {}, None)
    for one in card.segments:
        blocks += _coefficient_blocks(one.card, {}, one)
    # The segments share their explanations, each of which is given once.
    blocks = [one for at, one in enumerate(blocks) if not (isinstance(one, Text) and one in blocks[:at])]
    return Section("Contributions" if card.method == "joint" else "Coefficients", blocks, "coefficients")


def _coefficient_blocks(card: Card, figures: Mapping[str, Record], segment: Segment | None) -> list[Block]:
    title = _segment_title(segment) if segment else ""
    place = {"segment": segment.name} if segment else {}
    term = Column("In the card", lambda row: feature_link(row["feature"]), "text")
    stability = [
        Column("Train IV", "iv", ".3f"),
        Column("Holdout IV", "holdout_iv", ".3f"),
        Column("Explains alone", "variance_explained", ".2%"),
        Column("On the holdout", "holdout_variance_explained", ".2%"),
        Column("PSI", "psi", ".3f"),
    ]
    blocks: list[Block] = []
    if card.free:
        shares = [vars(row) for row in contributions(card)]
        columns = [
            Column("Contribution", "contribution", ".1%"),
            Column("Points range", "points_range", ".0f"),
            Column("Evidence", "evidence", ",.1f", Detail.OVERVIEW),
        ]
        rows = [{**figures.get(row["feature"], {}), **row} for row in shares]
        blocks.append(Text(_penalty_note(card), Detail.OVERVIEW))
        blocks.append(Table([term, *columns, *stability], rows, Detail.SUMMARY, title=title))
        blocks.append(records_table([{**place, **row} for row in shares], "Contributions"))
    intercept, *estimates = map(vars, coefficient_rows(card))
    if estimates:
        columns = [
            Column("Coefficient", "coefficient", ".4f"),
            Column("Std. error", "standard_error", ".4f", Detail.OVERVIEW),
            Column("p-value", "p_value", "p"),
        ]
        rows = [intercept, *({**figures.get(row["feature"], {}), **row} for row in estimates)]
        blocks.append(Text(_regression_note(card)))
        blocks.append(
            Table(
                [term, *columns, *stability],
                rows,
                Detail.OVERVIEW if card.free else Detail.SUMMARY,
                title=title,
            )
        )
    blocks.append(records_table([{**place, **row} for row in (intercept, *estimates)], "Coefficients"))
    return blocks


def _penalty_note(card: Card) -> str:
    fitted = (
        "The features' points were fitted together" if card.method == "joint" else "The pairs were fitted"
    )
    return (
        f"{fitted} under a penalty, which would make p-values wrong, so there are none. A contribution is a "
        "share of the mean distance of rows' points from the average. Evidence is twice the log of the Bayes "
        "factor for having the feature or pair, given the others."
    )


def _regression_note(card: Card) -> str:
    if not card.has_score:
        scale = "" if card.link == "identity" else ", both as log-odds"
        return (
            f"A {card.method} on each feature's bin means less the overall mean{scale}. "
            "A feature's coefficient should be positive."
        )
    meaning, sign = ("riskier", "positive") if card.model.flip_sign else ("safer", "negative")
    note = (
        f"A logistic regression of the event on each feature's WOE. As higher WOE is {meaning}, a feature's "
        f"coefficient should be {sign}."
    )
    if card.correction:
        shift = show(card.correction, ".4f")
        note += f" The intercept includes a shift of {shift} to the population's event rate."
    return note


def card_terms(card: Card, rejects: RejectSummary | None = None) -> dict[str, Words]:
    """The definitions of the card's points and p-values."""
    if card.segments:
        return {name: words for one in card.segments for name, words in card_terms(one.card).items()}
    if card.scaling is None:
        return {
            "Points": "The coefficient times the bin's value in the regression. A bin with few training rows "
            "is first averaged with 30 rows at the overall mean, and one with none has 0.",
            "p-values": "Wald's, from the sandwich (HC0). They take the bins, their means and selection as "
            "given, so they are optimistic.",
        }
    rounded = ", rounded" if card.scaling.whole_points else ""
    terms: dict[str, Words] = {
        "Points": "With F = points to double / ln 2 and m features, a bin has (base score − F × (ln base "
        f"odds + intercept)) / m − F × coefficient × WOE{rounded}. A bin without training rows has the "
        "lowest points of its feature's well-filled bins, unless empty_bin is set."
    }
    if card.free:
        terms["Free points"] = (
            "Where a bin or a pair's cell has log-odds of its own, they take the place of coefficient × WOE, "
            "and each pair counts among the m features. Their intervals are Bayesian. They take the bins and "
            'the strength of the penalty as given, so they are somewhat narrow. A bin is marked "against" '
            "when its points are above the feature's average and so is its event rate, or both are below: "
            "other features explain more than its difference."
        )
    if card.intercept.p_value is not None:
        errors = "robust (HC0)" if card.standard_errors == "robust" else "the model's own"
        fit = ", from the fit on accepts alone" if rejects and rejects.method != "reweighting" else ""
        terms["p-values"] = (
            f"Wald's, on {errors} standard errors{fit}. They describe the coefficients, given the bins. "
            "Where features were selected, each first had to pass a test that allows for the choice of its "
            "bins and for the number of features tried, unless it was kept by name."
        )
    return terms
