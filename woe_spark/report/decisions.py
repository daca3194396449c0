"""Which sections a score's decisions have, and those that set it against a challenger or compare groups."""

from woe_spark.metrics.challenger import PairedTest
from woe_spark.metrics.decisions import Decisions
from woe_spark.metrics.groups import GroupComparison, GroupRow
from woe_spark.metrics.result import Metrics
from woe_spark.results import Undefined

from .document import Block, Column, Detail, Section, Strong, Table, Text, Words
from .grades import FALL_TERMS, grade_terms, grades_section
from .parts import Samples
from .strategy import edge_columns, strategy_section

_CHIEF_FEATURES = 3


def decision_verdicts(decisions: Decisions | None) -> list[str]:
    """The conclusion of each test. That of the cut-off is the evaluation's own verdict."""
    if decisions is None:
        return []
    tests = (
        decisions.grades,
        decisions.challenger,
        decisions.against_woe,
        decisions.groups,
        decisions.auc_test,
    )
    return [test.verdict for test in tests if test]


def decision_sections(samples: Samples[Metrics]) -> list[Section]:
    """A section for each decision that was asked for."""
    decisions = samples.part(lambda one: one.decisions)
    if decisions is None:
        return []
    sections = []
    passing = _passing(decisions.main)
    if strategies := decisions.part(lambda one: one.strategy):
        sections.append(strategy_section(strategies))
    if grades := decisions.part(lambda one: one.grades):
        # A run grades by points, though it evaluates probabilities.
        sections.append(grades_section(grades, samples.main.heading.higher_is_safer or bool(samples.of)))
    if tests := decisions.part(lambda one: one.challenger):
        blocks = [_roles(tests.main), *paired_tables(tests, "Challenger", passing)]
        sections.append(Section("Champion and challenger", blocks, "challenger"))
    if tests := decisions.part(lambda one: one.against_woe):
        blocks = [_roles(tests.main), *paired_tables(tests, "Against WOE", passing)]
        sections.append(Section("Against the WOE card", blocks, "against_woe"))
    if groups := decisions.part(lambda one: one.groups):
        sections.append(_groups_section(groups, passing))
    return sections


def _passing(decisions: Decisions) -> str:
    """The title of the share that reaches a cut-off."""
    return "Pass" if decisions.strategy and decisions.strategy.labels else "Approval"


def _roles(test: PairedTest) -> Block:
    champion = Strong(test.champion)
    challenger = Strong(test.challenger)
    return Text(["The champion is ", champion, " and the challenger is ", challenger, f". {test.verdict}"])


def paired_tables(samples: Samples[PairedTest], sheet: str, passing: str) -> list[Table]:
    """The test of two AUCs on each sample, and the swap sets. `passing` is "Approval" or "Pass"."""
    test = samples.main
    aucs = [
        Column("Rows", "rows"),
        Column("Champion's AUC", "champion_auc", ".4f"),
        Column("Challenger's AUC", "auc", ".4f"),
        Column("Difference", "auc_difference", ".4f"),
        Column("Interval", "auc_difference_interval", ".4f", interval=True),
        Column("Standard error", "se", ".4f"),
        Column("p-value", "p_value", "p"),
    ]
    swaps = [
        *edge_columns("Champion's cut-off", "cutoff", test.directions[0], Detail.OVERVIEW),
        Column(f"{passing} rate", "approval_rate", ".1%"),
        Column("Event rate", "event_rate", ".2%", Detail.OVERVIEW),
        *edge_columns("Challenger's cut-off", "challenger_cutoff", test.directions[1], Detail.OVERVIEW),
        Column(f"Challenger's {passing.lower()} rate", "challenger_approval_rate", ".1%"),
        Column("Challenger's event rate", "challenger_event_rate", ".2%", Detail.OVERVIEW),
        Column("Swapped in", "swapped_in"),
        Column("Swap-in event rate", "swapped_in_event_rate", ".2%"),
        Column("Swapped out", "swapped_out"),
        Column("Swap-out event rate", "swapped_out_event_rate", ".2%"),
    ]
    note = (
        "The second cut-off passes as nearly the same share as tied scores allow, so the two sets can differ "
        "in size. Only the challenger passes the rows swapped in, and only the champion those swapped out."
    )

    def swap_sets(one: PairedTest) -> Table:
        return Table(swaps, one.swaps, title=f"Swap sets{samples.of}", notes=[note])

    return [samples.table(aucs, sheet=sheet), *samples.tables(swap_sets, f"{sheet} swaps", Detail.SHOWN)]


def _group_name(row: GroupRow) -> str:
    return f"{row.name} (reference)" if row.is_reference else row.name


def _groups_section(samples: Samples[GroupComparison], passing: str) -> Section:
    def with_interval(title: str, key: str, spec: str) -> list[Column]:
        return [
            Column(title, key, spec),
            Column("Interval", f"{key}_interval", spec, Detail.FULL, interval=True),
        ]

    name = Column("Group", _group_name, "text")
    against = [
        Column("Rows", "rows"),
        Column(f"{passing} rate", "approval_rate", ".1%", Detail.OVERVIEW),
        *with_interval(f"{passing} ratio", "approval_ratio", ".2f"),
        Column("Mean score", "mean_score", ".4g", Detail.OVERVIEW),
        *with_interval("Standardised difference", "standardised_difference", ".2f"),
    ]
    within = [
        *with_interval("AUC", "auc", ".3f"),
        *with_interval("Observed / expected", "observed_over_expected", ".2f"),
    ]
    about = (
        "Each group is set against the reference. These are figures on the rows with an outcome, and any "
        "indeterminates. They do not show a cause, and say nothing of what the law requires."
    )
    title = f"Groups{samples.of}"
    rows = samples.main.table
    blocks: list[Block] = [
        Text(about),
        Table([name, *against], rows, Detail.PAGE),
        Table([name, *within], rows, Detail.PAGE, title="How well the score works within each group"),
        *samples.tables(
            lambda one: Table([name, *against, *within], one.table, title=title), "Groups", Detail.BRIEF
        ),
        _gaps_table(samples.main, _CHIEF_FEATURES),
        *samples.tables(_gaps_table, "Gaps in points", Detail.WORKBOOK),
    ]
    return Section(title, blocks, "groups")


def _gaps_table(comparison: GroupComparison, most: int | None = None) -> Table:
    rows = [
        {"name": _group_name(row), "gap": row.score_difference, **vars(gap)}
        for row in comparison.table
        if not isinstance(row.features, Undefined)
        for gap in row.features[:most]
    ]
    columns = [
        Column("Group", "name", "text"),
        Column("Gap in mean score", "gap", ".2f"),
        Column("Feature", "feature", "text"),
        Column("Its part of the gap", "points", ".2f"),
    ]
    return Table(columns, rows, title="The features behind most of each gap")


def decision_terms(decisions: Decisions | None) -> dict[str, Words]:
    """Defines the figures of whichever decisions there are."""
    terms: dict[str, Words] = {}
    if decisions is None:
        return terms
    passing = _passing(decisions).lower()
    if decisions.strategy and decisions.strategy.gain:
        terms["Profit"] = (
            "Gain × non-events − loss × events, among the rows that reach the cut-off. Expected profit has "
            "the probabilities in place of the events."
        )
    if decisions.grades:
        terms |= grade_terms(decisions.grades)
    if decisions.challenger or decisions.against_woe:
        terms["Paired test"] = "DeLong's two-sided test of the difference between two AUCs on the same rows."
    if decisions.auc_test:
        terms |= FALL_TERMS
    if decisions.groups:
        terms["Groups"] = (
            f"The {passing} ratio is a group's {passing} rate over the reference's, with Katz's interval. "
            "The standardised difference is the gap in mean scores over their pooled standard deviation. "
            "Observed / expected is events over the sum of probabilities, with Wilson's interval. AUC also "
            "depends on how widely risk varies within a group."
        )
    return terms
