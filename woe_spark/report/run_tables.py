"""The tables that document a run, as rows and columns for the report and the workbook."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from woe_spark.results import Document, plain_data
from woe_spark.scorecard.card import Card
from woe_spark.validation.data import DataRecord
from woe_spark.validation.drift import Drift
from woe_spark.validation.leaks import Correlations
from woe_spark.validation.results import Validation

from .card_view import sample_title
from .decision_tables import FigureTable


def rows_by_sample(data: DataRecord) -> FigureTable:
    """The last row is that of the rows used."""
    named = {one.reason for one in data.left_out if one.label is not None}
    rows: list[Document] = [{"what": "Read", **{name: one.read for name, one in data.rows.items()}}]
    for one in data.left_out:
        label = "further labels" if one.label is None and one.reason in named else one.label
        rows.append({"what": f"Left out: {one.reason}", "label": label or "", **one.rows})
    rows.append({"what": "Used", **{name: one.used for name, one in data.rows.items()}})
    return FigureTable(
        [
            ("Rows", "what", "word"),
            *([("Label", "label", "text")] if named else []),
            *((sample_title(name), name, "count") for name in data.rows),
            ("All", "all", "count"),
        ],
        [row | {"all": sum(row[name] for name in data.rows)} for row in rows],
    )


def periods(data: DataRecord) -> FigureTable:
    table = data.periods.table if data.periods else ()
    any_left_out = any(row.used < row.rows for row in table) or None
    return FigureTable.of(
        [vars(row) | {"left_out": any_left_out and 1 - row.used / row.rows} for row in table],
        ("Period", "period", "word"),
        ("Rows", "rows", "count"),
        ("Left out", "left_out", ".1%"),
        ("Non-events", "non_events", "count"),
        ("Events", "events", "count"),
        ("Event rate", "event_rate", ".2%"),
    )


def score_bands(score: Drift, sample: str) -> FigureTable:
    return FigureTable.of(
        [row for row in plain_data(score.bins) if row["share"] or row["baseline_share"]],
        ("Score", "bin", "word"),
        ("Train share", "baseline_share", ".1%"),
        (f"{sample} share", "share", ".1%"),
        ("Part of PSI", "psi", ".4f"),
        ("Train event rate", "baseline_event_rate", ".2%"),
        (f"{sample} events", "events", "count"),
        (f"{sample} event rate", "event_rate", ".2%"),
        ("Predicted", "expected_event_rate", ".2%"),
    )


def held_out_bins(validation: Validation, feature: str) -> list[Document]:
    """For each bin, its figures in each sample but the training one. Empty for stored levels."""
    drifts = {
        name: one.features[feature] for name, one in validation.samples.items() if feature in one.features
    }
    return [
        {
            f"{name}_{key}": value
            for name, one in zip(drifts, by_sample, strict=True)
            for key, value in (
                ("count", one.count),
                ("event_rate", one.outcomes and one.outcomes.event_rate),
                ("woe", one.outcomes.woe if one.outcomes and one.count else None),
            )
        }
        for by_sample in zip(*(drift.bins for drift in drifts.values()), strict=True)
    ]


def reasons(card: Card) -> FigureTable:
    """The terms, then the bins that have a wording of their own."""
    rules = card.reason_rules
    rows: list[Document] = []
    of_bins: list[Document] = []
    for term, text, baseline in zip(card.terms, card.reasons, card.baselines, strict=True):
        if term.name in rules.never_given:
            rows.append({"feature": term.name, "text": "(never given as a reason)"})
            continue
        rows.append(
            {"feature": term.name, "code": rules.codes.get(term.name), "text": text, "baseline": baseline}
        )
        of_bins += [
            {"feature": term.name, "bin": label, "baseline": baseline, **wording._asdict()}
            for label, wording in rules.bins.get(term.name, {}).items()
        ]
    return FigureTable.of(
        rows + of_bins,
        ("Feature", "feature", "text"),
        ("In the bin", "bin", "text"),
        ("Code", "code", "word"),
        ("Wording", "text", "text"),
        ("Baseline points", "baseline", ".1f"),
    )


def inflation(found: Correlations) -> FigureTable:
    rows: list[Document] = [
        {"term": name, "vif": vif} for name, vif in zip(found.terms, found.vif, strict=True)
    ]
    for both in combinations(range(len(rows)), 2):
        figure = found.matrix[both[0]][both[1]]
        for own, other in (both, both[::-1]):
            if abs(figure) > abs(rows[own].get("correlation", 0)):
                rows[own] |= {"nearest": found.terms[other], "correlation": figure}
    return FigureTable.of(
        rows,
        ("Feature", "term", "text"),
        ("VIF", "vif", ".2f"),
        ("Most correlated with", "nearest", "text"),
        ("Correlation", "correlation", ".2f"),
    )


def correlations(found: Correlations, numbered: bool = False) -> FigureTable:
    """With `numbered`, the columns go by number, as names would not fit across a page."""
    places = [str(place) for place in range(1, len(found.terms) + 1)]
    keys = [f"term{place}" for place in places]
    rows = [
        {"term": f"{place}. {name}" if numbered else name, **dict(zip(keys, row, strict=True))}
        for place, name, row in zip(places, found.terms, found.matrix, strict=True)
    ]
    titles = zip(places if numbered else found.terms, keys, strict=True)
    return FigureTable([("Feature", "term", "text"), *((title, key, ".2f") for title, key in titles)], rows)


def reject_tables(found: Document, whole_points: bool) -> Mapping[str, FigureTable]:
    """From `rejects` of metrics.json."""

    def both(spec: str) -> Iterator[tuple[str, str, str]]:
        yield from (("Accepts only", "accepts_only", spec), ("With rejects", "with_rejects", spec))

    return {
        "cards": FigureTable.of(
            [found[key] | {"card": title} for title, key, _ in both("")],
            ("Card", "card", "word"),
            ("Gini, by points", "gini", ".3f"),
            ("Predicted event rate", "expected_event_rate", ".2%"),
            ("Observed", "event_rate", ".2%"),
        ),
        "bands": FigureTable.of(
            found["bands"],
            ("Accepts-only score, from", "lowest_score", ".6g"),
            ("Accepts", "accepts", "count"),
            ("Their event rate", "event_rate", ".2%"),
            ("Rejects", "rejects", "count"),
            ("Their assumed event rate", "inferred_event_rate", ".2%"),
            ("Weight of an accept", "weight", ".2f"),
        ),
        "coefficients": FigureTable.of(found["coefficients"], ("Term", "feature", "text"), *both(".4f")),
        "points": FigureTable.of(
            found["points"],
            ("Feature", "feature", "text"),
            ("Bin", "bin", "text"),
            *both(".0f" if whole_points else ".2f"),
        ),
    }
