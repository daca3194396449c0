"""The reports of `compare`, and of `update`, which compares the new card with its parent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from woe_spark.metrics.comparison import CardComparison, FeatureChange, Migration
from woe_spark.scorecard.refit import Calibration
from woe_spark.validation.update import Update

from .card import card_terms, points_section
from .decisions import paired_tables
from .document import Block, Charts, Code, Column, Detail, HeatMap, Report, Section, Table, Words
from .formats import rows_used, show
from .model import target_words
from .parts import Samples, grid_table, shades_by_row
from .shown_settings import TABLE_SECTIONS, Given, data_name, settings_table

# What the two cards are called in the headings of columns.
_Names = tuple[str, str]
_CHANGES = {"bins": "other bins", "points": "other points"}
_REFITTED = {
    "intercept": "The intercept was",
    "slope": "The intercept and the slope were",
    "points": "All points were",
}
_MOST_BINS = 100
_MIGRATION_TERMS: dict[str, Words] = {
    "Bandwidth": "Over the rows that move one way, the grades that they move divided by the furthest that "
    "they could: Σ |i − j| Nᵢⱼ / Σ max(i − 1, K − i) Nᵢⱼ. It is 1 if all move as far as possible.",
    "Test of a move": "With b the share of a grade's N rows that move to another, and a the share in the "
    "grade one step nearer, z = (a − b) / √((a + b − (a − b)²) / N) and p = Φ(z). A small p means that more "
    "rows move the longer way.",
}


def comparison_report(
    found: CardComparison, model_hash: str, challenger_hash: str, flags_rows: bool, settings: Given
) -> Report:
    """The report of two cards on the same rows. If they flag rows, it does not speak of approvals."""
    test = found.paired_test
    untested = "No row has an outcome, so the cards are not tested for which ranks better."
    blocks = list(_sections(found, ("Champion", "Challenger"), "comparison.json"))
    if test:
        ranking = paired_tables(Samples.one(test), "Challenger", "Pass" if flags_rows else "Approval")
        blocks.insert(1, Section("Which ranks better", ranking, "challenger"))
    roles: Words = [
        "The champion is ",
        Code(model_hash[:12]),
        " and the challenger is ",
        Code(challenger_hash[:12]),
    ]
    return Report(
        title="Comparison of two cards",
        data=data_name(settings),
        subject=[roles, f". Of the {found.rows:,} rows, {found.labelled_rows:,} have an outcome."],
        conclusion=[" ".join(_moves(found)), test.verdict if test else untested],
        findings=found.findings,
        blocks=blocks,
        terms=_MIGRATION_TERMS if found.migration else None,
        settings=settings_table(settings, *TABLE_SECTIONS, "target"),
        model_hash=model_hash,
        rest="comparison.json",
    )


def update_report(update: Update, found: CardComparison, model_hash: str, settings: Given) -> Report:
    """The report of an updated card, beside its parent on the rows of the update."""
    card = update.card
    headline = (
        f"{_REFITTED[update.refit]} refitted on {update.rows.used:,} rows, whose event rate is "
        f"{show(found.event_rate, '.2%')}. The parent predicts {found.champion.mean_probability:.2%} for "
        f"them, and the new card {found.challenger.mean_probability:.2%}."
    )
    within = " within each segment" if card.segments else ""
    ranking = f"The ranking{within} is the parent's. The Gini on these rows is {update.gini:.3f}."
    if not update.calibrations:
        ranking = (
            f"Allowing for fitted noise, its Gini on these rows is {update.gini:.3f}. The parent's is "
            f"{update.parent_gini:.3f}."
        )
    return Report(
        title="Updated scorecard",
        data=data_name(settings),
        subject=[
            target_words(card.baseline_model),
            f" {rows_used(update.rows)} The parent is ",
            Code(str(card.parent)[:12]),
            ".",
        ],
        conclusion=[
            headline,
            " ".join([ranking, *_moves(found)]),
            "Any cut-off and grades stand for the same odds as before. Monitoring will compare later rows "
            "with these rows.",
        ],
        findings=update.findings,
        blocks=[
            _calibration_section(update.calibrations),
            *_sections(found, ("Parent", "New card"), "update.json"),
            points_section(card),
        ],
        terms=card_terms(card) | (_MIGRATION_TERMS if found.migration else {}),
        settings=settings_table(settings, *TABLE_SECTIONS, "target", "checks"),
        model_hash=model_hash,
        rest="update.json",
    )


def _calibration_section(calibrations: Sequence[Calibration]) -> Section:
    columns = [
        Column("Segment", "segment", "text"),
        Column("Intercept", "intercept", ".4f"),
        Column("Std. error", "intercept_se", ".4f"),
        Column("Slope", "slope", ".4f"),
        Column("Its std. error", "slope_se", ".4f"),
    ]
    note = (
        "The new log-odds are the intercept plus the slope times the parent's. A parent that is still right "
        "has 0 and 1. The counts beside the points below stay those of the rows that the WOE rests on."
    )
    return Section("Calibration", [Table(columns, calibrations, Detail.SUMMARY, notes=[note])], "calibration")


def _moves(found: CardComparison) -> Iterator[str]:
    before = found.champion
    after = found.challenger
    yield f"The mean score goes from {show(before.mean_score, '.1f')} to {show(after.mean_score, '.1f')}."
    if found.swaps:
        yield (
            f"The share of rows that reach the cut-off goes from {before.approval_rate:.1%} to "
            f"{after.approval_rate:.1%}: {found.swaps.swapped_in_share:.1%} swap in, and "
            f"{found.swaps.swapped_out_share:.1%} out."
        )
    if found.migration and isinstance(found.migration.same_grade, float):
        yield f"{found.migration.same_grade:.1%} of the rows keep their grade."


def _sections(found: CardComparison, names: _Names, file: str) -> Iterator[Block]:
    yield Section("Scores and decisions", list(_score_blocks(found, names)), "scores")
    if found.migration:
        yield Section("Migration of grades", list(_migration_blocks(found.migration, names)), "migration")
    yield Section("What changed", list(_change_blocks(found.features, names, file)), "changes")


def _score_blocks(found: CardComparison, names: _Names) -> Iterator[Block]:
    columns = [
        Column("Card", "card", "word"),
        Column("Mean score", "mean_score", ".1f"),
        Column("Mean probability", "mean_probability", ".2%"),
        Column("Cut-off", "cutoff", "exact"),
        Column("Share at or above it", "approval_rate", ".1%"),
    ]
    cards = zip(names, (found.champion, found.challenger), strict=True)
    note = (
        f"A row's score changes by {show(found.mean_change, '+.1f')} on average, with a standard deviation "
        f"of {found.change_std:.1f}."
    )
    yield Table(columns, [{"card": name, **vars(card)} for name, card in cards], Detail.SUMMARY, notes=[note])
    if swaps := found.swaps:
        columns = [
            Column("Reach only the cut-off of", 0, "word"),
            Column("Rows", 1),
            Column("Share", 2, ".1%"),
            Column("Event rate", lambda row: row[3] if found.labelled_rows else "", ".2%"),
        ]
        sets = [
            (names[1], swaps.swapped_in, swaps.swapped_in_share, swaps.swapped_in_event_rate),
            (names[0], swaps.swapped_out, swaps.swapped_out_share, swaps.swapped_out_event_rate),
        ]
        yield Table(columns, sets, Detail.SUMMARY, title="Swap sets at each card's own cut-off")


def _migration_blocks(migration: Migration, names: _Names) -> Iterator[Block]:
    corner = f"{names[0]} ↓ {names[1]} →"
    rows = migration.grades
    across = migration.challenger_grades
    texts = [list(map(show, row)) for row in migration.counts]
    caption = "The safest grade comes first. The darker a cell, the larger its share of the row."
    grid = HeatMap(
        "Rows by grade", rows, across, shades_by_row(migration.counts), texts, corner=corner, caption=caption
    )
    yield Charts(lambda: [grid], Detail.OVERVIEW)
    yield replace(grid_table(corner, rows, across, migration.counts), detail=Detail.TERMINAL)
    columns = [
        Column("Keep their grade", "same_grade", ".1%"),
        Column("Bandwidth, to riskier", "upper_bandwidth", ".3f"),
        Column("Bandwidth, to safer", "lower_bandwidth", ".3f"),
    ]
    yield Table(columns, [migration])
    longer = [test for test in migration.tests if isinstance(test.z, float) and test.z < 0]
    columns = [
        Column("From", "grade", "word"),
        Column("To", "to_grade", "word"),
        Column("z", "z", ".2f"),
        Column("p-value", "p_value", "p"),
    ]
    yield Table(columns, longer, title="Moves that more rows make than the one a grade shorter")


def _change_blocks(features: Sequence[FeatureChange], names: _Names, file: str) -> Iterator[Block]:
    columns = [
        Column("Feature", "feature", "text"),
        Column("Change", lambda one: _CHANGES.get(one.change, one.change), "word"),
    ]
    yield Table(columns, features, Detail.SUMMARY)
    columns = [
        Column("Bin", "bin", "text"),
        Column(names[0], "points", ".4g"),
        Column(names[1], "challenger_points", ".4g"),
    ]
    changed = [one for one in features if one.change != "none"]
    tables = [Section(one.feature, [Table(columns, one.bins, most=_MOST_BINS, rest=file)]) for one in changed]
    yield Section("", tables, side_by_side=True)
