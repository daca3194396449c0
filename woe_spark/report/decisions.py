"""The sections on cut-offs, grades, challengers and groups, for an evaluation, a run and monitoring alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, TypeVar

from woe_spark.metrics.backtests import AucTest, GradeTests
from woe_spark.metrics.challenger import PairedTest
from woe_spark.metrics.decisions import Decisions
from woe_spark.metrics.groups import GroupComparison, GroupRow
from woe_spark.metrics.result import Metrics
from woe_spark.metrics.strategy import CutoffRow, StrategyTable
from woe_spark.metrics.wording import percent, short_threshold
from woe_spark.results import Figure, Undefined, known, quotient

from . import metric_charts
from .document import Block, Charts, Column, Detail, Section, Strong, Table, Text, Words
from .formats import show

_Sample = TypeVar("_Sample")
_Part = TypeVar("_Part")

# A grade with fewer events says little about its PD.
_FEW_EVENTS = 20
_CHIEF_FEATURES = 3
_LATEST_PERIODS = 30
_BRIEF = Detail.TERMINAL | Detail.NOTEBOOK
_SHOWN = _BRIEF | Detail.PAGE
_WIDE = Detail.OVERVIEW


def each(samples: Mapping[str, _Sample], part: Callable[[_Sample], _Part | None]) -> dict[str, _Part]:
    """Picks one part of each sample that has it."""
    parts = {name: part(sample) for name, sample in samples.items()}
    return {name: found for name, found in parts.items() if found is not None}


def of_sample(samples: Mapping[str, object], main: str) -> str:
    """Returns the words by which a title names its sample, where there are several."""
    if len(samples) == 1:
        return ""
    return " out of fold" if main == "Out of fold" else f" on the {main.lower()}"


def on_sheet(tables: Mapping[str, Table], main: str, sheet: str, detail: Detail) -> list[Table]:
    """Shows the main sample's table in `detail`, and stacks all the samples' on a sheet of the workbook."""

    def stacked(name: str, table: Table) -> Table:
        columns = [Column("Sample", lambda _: name, "word"), *table.columns]
        return replace(table, columns=columns, detail=Detail.WORKBOOK, sheet=sheet, title="")

    return [replace(tables[main], detail=detail & _SHOWN), *(stacked(*pair) for pair in tables.items())]


def decision_verdicts(decisions: Decisions | None) -> list[str]:
    """Returns the conclusion of each test. That of the cut-off is the evaluation's own verdict."""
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


def decision_sections(samples: Mapping[str, Metrics], main: str) -> list[Section]:
    """Returns a section for each decision. Tables that have room for one sample show the `main` one."""
    decisions = each(samples, lambda one: one.decisions)
    of = of_sample(samples, main)
    sections = []
    strategies = each(decisions, lambda one: one.strategy)
    if main in strategies:
        sections.append(Section("Where to cut", list(_strategy_blocks(strategies, main, of)), "strategy"))
    # The title of the share that reaches a cut-off.
    passing = "Pass" if main in strategies and strategies[main].labels else "Approval"
    grades = each(decisions, lambda one: one.grades)
    if main in grades:
        higher_is_safer = samples[main].heading.higher_is_safer or len(samples) > 1
        sections.append(
            Section(f"Grades{of}", list(_grade_blocks(grades, main, of, higher_is_safer)), "grades")
        )
    challengers = each(decisions, lambda one: one.challenger)
    if main in challengers:
        blocks = comparison_blocks(challengers, main, of, "Challenger", passing)
        sections.append(Section("Champion and challenger", list(blocks), "challenger"))
    against_woe = each(decisions, lambda one: one.against_woe)
    if main in against_woe:
        blocks = comparison_blocks(against_woe, main, of, "Against WOE", passing)
        sections.append(Section("Against the WOE card", list(blocks), "against_woe"))
    groups = each(decisions, lambda one: one.groups)
    if main in groups:
        sections.append(Section(f"Groups{of}", list(_group_blocks(groups, main, of, passing)), "groups"))
    return sections


def _edge_columns(
    title: str, key: str, higher_is_safer: bool, detail: Detail = Detail.SUMMARY
) -> list[Column]:
    """Returns the column of a cut-off or of a grade's edge, which only the workbook has with every digit."""

    def shortened(row: Any) -> float | str:
        score = getattr(row, key)
        return "" if score is None else short_threshold(score, higher_is_safer)

    return [Column(title, shortened, "exact", detail & _SHOWN), Column(title, key, "exact", Detail.WORKBOOK)]


def _strategy_blocks(samples: Mapping[str, StrategyTable], main: str, of: str) -> Iterator[Block]:
    strategy = samples[main]
    columns = _list_columns(strategy) if strategy.labels else _cutoff_columns(strategy)
    # The cut-off was settled on the first sample.
    yield Text(list(_strategy_words(next(iter(samples.values())), is_run=bool(of))))
    chosen = {name: one.chosen for name, one in samples.items() if isinstance(one.chosen, CutoffRow)}
    if len({row.cutoff for row in chosen.values()}) > 1:
        yield Text("Out of fold, the scores are those of other cards, so the capacity is filled again.")
    if chosen and of:
        whole = [column for column in columns if not column.title.startswith("Marginal")]
        yield _sample_table(chosen, whole, detail=Detail.PAGE)
    yield Charts(lambda: metric_charts.strategy_charts(samples, main))
    if chosen:
        yield Text("Dots mark the chosen cut-off.", Detail.PAGE, "note")

    marked = {"chosen": strategy.chosen, "best": strategy.best}
    marks = {name: row.cutoff for name, row in marked.items() if isinstance(row, CutoffRow)}
    note = Column("", lambda row: ", ".join(name for name in marks if marks[name] == row.cutoff), "word")
    for detail, steps in ((_BRIEF, 10), (Detail.PAGE, 20)):
        rows = _chief_cutoffs(strategy.table, steps, list(marks.values()))
        yield Table(
            [*columns, note],
            rows[-2::-1] if strategy.labels else rows,
            detail,
            title=f"Cut-offs{of}",
            notes=[_margin_note(strategy, len(rows), of)],
        )
    yield from on_sheet(
        {name: Table(columns, one.table) for name, one in samples.items()}, main, "Strategy", Detail.WORKBOOK
    )


def _strategy_words(strategy: StrategyTable, is_run: bool) -> Iterator[Words]:
    safer, riskier = ("above", "below") if strategy.higher_is_safer else ("below", "above")
    if strategy.labels:
        yield f"A cut-off flags the scores {riskier} it, and passes the others. "
    else:
        yield f"A cut-off approves the scores at or {safer} it. "
    if strategy.gain:
        one = "unflagged" if strategy.labels else "approved"
        yield f"An {one} non-event gains {strategy.gain:g} and an {one} event loses {strategy.loss:g}"
        if strategy.amount:
            yield [", per unit of ", Strong(strategy.amount)]
        yield f", so a row breaks even at an event rate of {strategy.break_even_event_rate:.2%}"
        if strategy.break_even_score is not None:
            yield f", which the card expects at {show(strategy.break_even_score, '.1f')} points"
        yield ". "
    if isinstance(strategy.chosen, Undefined):
        yield f"No cut-off is chosen: {strategy.chosen.reason}."
        return
    on_train = " on the training rows" if is_run else ""
    where = on_train or " on these rows, which flatters its figures"
    why = {
        "cutoff": "was given",
        "approval_rate": f"is the strictest that passes the wanted share{on_train}",
        "capacity": "flags as many of all the rows as fit the capacity. Rows with one score stay together",
        "max_event_rate": f"is the most lenient that keeps to the limit on the event rate{where}",
        "profit": f"earns the most{where}",
    }
    cutoff = short_threshold(strategy.chosen.cutoff, strategy.higher_is_safer)
    yield [
        "The cut-off of ",
        Strong(show(cutoff, "exact")),
        f" {why.get(str(strategy.rule), why['cutoff'])}.",
    ]


def _cutoff_columns(strategy: StrategyTable) -> list[Column]:
    counts = Detail.WORKBOOK if strategy.amount else _WIDE
    columns = [
        *_edge_columns("Cut-off", "cutoff", strategy.higher_is_safer),
        Column("Approved", "approved", detail=counts),
        Column("Approval rate", "approval_rate", ".1%"),
        Column("Indeterminates", "indeterminates", detail=counts),
        Column("Events", "events", detail=counts),
        Column("Event rate", "event_rate", ".2%"),
        Column("Marginal event rate", "marginal_event_rate", ".2%"),
        Column("Approved, by amount", "approval_rate_by_amount", ".1%", _WIDE),
        Column("Event rate, by amount", "event_rate_by_amount", ".2%", _WIDE),
        Column("Marginal, by amount", "marginal_event_rate_by_amount", ".2%", _WIDE),
    ]
    if strategy.gain:
        columns += [Column("Profit", "profit"), Column("Expected profit", "expected_profit", detail=_WIDE)]
    return columns


def _list_columns(strategy: StrategyTable) -> list[Column]:
    return [
        *_edge_columns("Cut-off", "cutoff", strategy.higher_is_safer),
        Column("Flagged", attrgetter("listed.flagged")),
        Column("Share flagged", attrgetter("listed.flagged_share"), ".1%"),
        Column("Events reached", attrgetter("listed.events_reached")),
        Column("By chance", attrgetter("listed.events_by_chance"), ",.1f"),
        Column("Share of events", attrgetter("listed.share_reached"), ".1%", _WIDE),
        Column("Event rate of the list", attrgetter("listed.flagged_event_rate"), ".1%", _WIDE),
        *([Column("Profit", "profit")] if strategy.gain else []),
    ]


def _chief_cutoffs(table: Sequence[CutoffRow], steps: int, marked: Sequence[float]) -> list[CutoffRow]:
    """Picks about `steps` cut-offs and the marked ones, with the marginal rates between those picked."""
    picked: list[CutoffRow] = []
    last_step = 0
    for row in table:
        step = int(row.approval_rate * steps + 1e-9)
        if row.cutoff in marked or step > last_step or len(table) <= steps:
            picked.append(_with_margins(row, picked[-1] if picked else None))
            last_step = step
    return picked


def _with_margins(row: CutoffRow, before: CutoffRow | None) -> CutoffRow:
    def margin(size: Callable[[CutoffRow], float], rate: str) -> Figure:
        sizes = [size(one) if one else 0 for one in (row, before)]
        rates = [known(getattr(one, rate, 0)) or 0 for one in (row, before)]
        events = max(sizes[0] * rates[0] - sizes[1] * rates[1], 0)
        return quotient(events, sizes[0] - sizes[1], "it approves nothing further")

    by_rows = margin(lambda one: one.approved - (one.indeterminates or 0), "event_rate")
    row = replace(row, marginal_event_rate=by_rows)
    if row.approved_amount is None:
        return row
    by_amount = margin(attrgetter("approved_amount"), "event_rate_by_amount")
    return replace(row, marginal_event_rate_by_amount=by_amount)


def _margin_note(strategy: StrategyTable, shown: int, of: str) -> str:
    text = "The marginal event rate is that of the rows which a cut-off approves beyond the one above it."
    if strategy.labels:
        text = '"By chance" is the events that a random list of the same length would reach.'
    elif strategy.gain:
        rate = "this rate, by amount," if strategy.amount else "this rate"
        text += (
            f' Relaxing the cut-off pays while {rate} is below break-even. "Best" has the most profit{of}.'
        )
    if strategy.table[-1].indeterminates:
        text += " Indeterminates count among the rows, but not in event rates, amounts or profits."
    if shown < len(strategy.table):
        count = f"all {len(strategy.table):,}" if strategy.lists_every_score else f"{len(strategy.table):,}"
        text += f" metrics.json has {count} cut-offs."
    return text


def _grade_blocks(
    samples: Mapping[str, GradeTests], main: str, of: str, higher_is_safer: bool
) -> Iterator[Block]:
    tests = samples[main]
    tables = {name: _grades_table(one, higher_is_safer, f"Grades{of}") for name, one in samples.items()}
    shown, *sheets = on_sheet(tables, main, "Grades", _BRIEF)
    yield Text(tests.verdict)
    yield Charts(lambda: metric_charts.grade_charts(tests))
    yield from (shown, replace(shown, detail=Detail.PAGE, title=""), *sheets)
    yield from _bounds_blocks(tests)
    if isinstance(tests.log_odds_shift, Undefined):
        yield Text(f"The PDs cannot be recalibrated: {tests.log_odds_shift.reason}.")
    elif tests.log_odds_shift is not None:
        shift = show(tests.log_odds_shift, ".4f")
        text = f"Recalibrating to a mean of {tests.central_rate:.2%} adds {shift} to each PD's log-odds"
        if tests.points_shift is not None:
            text += f", which is {show(tests.points_shift, '.1f')} points. The card is not changed"
        yield Text(f"{text}.")
    for name in list(samples)[list(samples).index(main) + 1 :]:
        table = replace(tables[name], detail=Detail.PAGE, title="")
        yield Section(name, [Text(samples[name].verdict), table, *_bounds_blocks(samples[name])])
    yield _scale_table(samples)


def _grades_table(tests: GradeTests, higher_is_safer: bool, title: str) -> Table:
    columns = [
        Column("Grade", "grade", "word"),
        *_edge_columns("From", "lower", higher_is_safer),
        *_edge_columns("Below", "upper", higher_is_safer, _WIDE),
        Column("Rows", "rows"),
        Column("Share", "share", ".1%", _WIDE),
        Column("Events", "events", detail=_WIDE),
        Column("Event rate", "event_rate", ".2%"),
        Column("PD", "pd", ".2%"),
        Column("Jeffreys p", "jeffreys_p", "p"),
        Column("Binomial p", "binomial_p", "p"),
        Column("Vasicek p", "vasicek_p", "p"),
        *_bound_columns(Detail.WORKBOOK),
        Column("Recalibrated PD", "recalibrated_pd", ".2%", _WIDE),
    ]
    return Table(columns, tests.table, title=title, total=tests.portfolio)


def _bound_columns(detail: Detail) -> list[Column]:
    return [
        Column("Upper bound on PD", "pd_bound", ".2%", detail),
        Column("Bound with correlation", "correlated_pd_bound", ".2%", detail),
    ]


def _bounds_blocks(tests: GradeTests) -> Iterator[Block]:
    if tests.bound_confidence is not None and min(row.events for row in tests.table) < _FEW_EVENTS:
        yield Text(
            f"A grade with under {_FEW_EVENTS} events says little about its PD, so these are cautious upper "
            "bounds. Each pools the grade with all riskier ones, and so lies far above its event rate where "
            "those have many events."
        )
        sizes = [Column("Grade", "grade", "word"), Column("Rows", "rows"), Column("Events", "events")]
        yield Table([*sizes, *_bound_columns(Detail.PAGE)], tests.table, Detail.PAGE)


def _sample_table(samples: Mapping[str, object], columns: Sequence[Column], **options: Any) -> Table:
    """Makes a table with a row for each sample. The page names the sample only where there are several."""
    names = {id(row): name for name, row in samples.items()}
    first = Column(
        "Sample", lambda row: names[id(row)], "word", Detail.FULL if len(names) > 1 else Detail.WORKBOOK
    )
    return Table([first, *columns], list(samples.values()), **options)


def _scale_table(samples: Mapping[str, GradeTests]) -> Table:
    columns = [
        Column("Jeffreys p, all rows", lambda tests: tests.portfolio.jeffreys_p, "p"),
        Column("Hosmer-Lemeshow χ²", "hosmer_lemeshow", ".2f"),
        Column("Hosmer-Lemeshow p", "hosmer_lemeshow_p", "p"),
        Column("Spiegelhalter z", "spiegelhalter_z", ".2f"),
        Column("Spiegelhalter p", "spiegelhalter_p", "p"),
        Column("Herfindahl", lambda tests: tests.concentration.herfindahl, ".3f"),
        Column("Concentration index", lambda tests: tests.concentration.index, ".3f"),
        Column("Concentration p", lambda tests: tests.concentration.p_value, "p"),
    ]
    return _sample_table(samples, columns, title="The grades as a whole", sheet="Grade tests")


def comparison_blocks(
    samples: Mapping[str, PairedTest], main: str, of: str, sheet: str, passing: str = "Approval"
) -> Iterator[Block]:
    test = samples[main]
    roles: Words = [
        "The champion is ",
        Strong(test.champion),
        " and the challenger is ",
        Strong(test.challenger),
    ]
    yield Text([roles, f". {test.verdict}"])
    aucs = [
        Column("Rows", "rows"),
        Column("Champion's AUC", "champion_auc", ".4f"),
        Column("Challenger's AUC", "auc", ".4f"),
        Column("Difference", "auc_difference", ".4f"),
        Column("Interval", "auc_difference_interval", ".4f", interval=True),
        Column("Standard error", "se", ".4f"),
        Column("p-value", "p_value", "p"),
    ]
    yield _sample_table(samples, aucs, sheet=sheet)
    swaps = [
        *_edge_columns("Champion's cut-off", "cutoff", test.directions[0], _WIDE),
        Column(f"{passing} rate", "approval_rate", ".1%"),
        Column("Event rate", "event_rate", ".2%", _WIDE),
        *_edge_columns("Challenger's cut-off", "challenger_cutoff", test.directions[1], _WIDE),
        Column(f"Challenger's {passing.lower()} rate", "challenger_approval_rate", ".1%", _WIDE),
        Column("Challenger's event rate", "challenger_event_rate", ".2%", _WIDE),
        Column("Swapped in", "swapped_in"),
        Column("Swap-in event rate", "swapped_in_event_rate", ".2%"),
        Column("Swapped out", "swapped_out"),
        Column("Swap-out event rate", "swapped_out_event_rate", ".2%"),
    ]
    note = (
        "Both pass as nearly the same share as tied scores allow. Only the challenger passes the rows "
        "swapped in, and only the champion those swapped out. Rows without an outcome are in neither."
    )
    tables = {
        name: Table(swaps, one.swaps, title=f"Swap sets{of}", notes=[note]) for name, one in samples.items()
    }
    yield from on_sheet(tables, main, f"{sheet} swaps", _SHOWN)


def _group_name(row: GroupRow) -> str:
    return f"{row.name} (reference)" if row.is_reference else row.name


def _group_blocks(
    samples: Mapping[str, GroupComparison], main: str, of: str, passing: str
) -> Iterator[Block]:
    def with_interval(title: str, key: str, spec: str) -> list[Column]:
        return [
            Column(title, key, spec),
            Column("Interval", f"{key}_interval", spec, Detail.FULL, interval=True),
        ]

    name = Column("Group", _group_name, "text")
    against = [
        Column("Rows", "rows"),
        Column(f"{passing} rate", "approval_rate", ".1%", _WIDE),
        *with_interval(f"{passing} ratio", "approval_ratio", ".2f"),
        Column("Mean score", "mean_score", ".4g", _WIDE),
        *with_interval("Standardised difference", "standardised_difference", ".2f"),
    ]
    within = [
        *with_interval("AUC", "auc", ".3f"),
        *with_interval("Observed / expected", "observed_over_expected", ".2f"),
    ]
    yield Text(
        "Each group is set against the reference. These are figures on the rows with an outcome. They do not "
        "show a cause, and say nothing of what the law requires."
    )
    rows = samples[main].table
    yield Table([name, *against], rows, Detail.PAGE)
    yield Table([name, *within], rows, Detail.PAGE, title="How well the score works within each group")
    tables = {
        sample: Table([name, *against, *within], one.table, title=f"Groups{of}")
        for sample, one in samples.items()
    }
    yield from on_sheet(tables, main, "Groups", _BRIEF)
    chief = _gaps_table(samples[main], _CHIEF_FEATURES)
    if chief.rows:
        yield replace(chief, detail=Detail.PAGE, title="The features behind most of each gap")
        yield from on_sheet(
            {sample: _gaps_table(one) for sample, one in samples.items()},
            main,
            "Gaps in points",
            Detail.WORKBOOK,
        )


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
    return Table(columns, rows)


def backtest_section(
    grades: GradeTests | None,
    auc_test: AucTest | None,
    periods: Mapping[str, tuple[GradeTests | None, AucTest | None]],
) -> Section | None:
    """Returns a card's tests on later rows, overall and by period, or None if there are none."""
    if not (grades or auc_test):
        return None
    blocks: list[Block] = []
    if grades:
        table = _grades_table(grades, higher_is_safer=True, title="Grades")
        blocks += [
            replace(table, detail=Detail.SUMMARY, sheet="Grades"),
            Text(grades.verdict, Detail.SUMMARY),
        ]
        blocks.append(_scale_table({"All rows": grades}))
    if auc_test:
        blocks.append(Text(auc_test.verdict, Detail.SUMMARY))
    tested = {name: tests for name, tests in periods.items() if any(tests)}
    rows = [
        _backtest_row(name, *tests) for name, tests in (tested or {"All rows": (grades, auc_test)}).items()
    ]
    columns = [
        Column("Period", "period", "text"),
        Column("AUC", "auc", ".3f"),
        Column("Fall, p", "p_value", "p", _WIDE),
        Column("With both errors, p", "p_value_with_development_error", "p", _WIDE),
        Column("Fallen", "fallen", "word"),
        Column("Jeffreys p, all grades", "jeffreys_p", "p"),
        Column("Hosmer-Lemeshow p", "hosmer_lemeshow_p", "p"),
        Column("Spiegelhalter p", "spiegelhalter_p", "p", _WIDE),
        Column("PD too low in", "too_low", "text"),
    ]
    if tested:
        note = "Among many periods some p-values are small by chance, so the periods share each test's 0.5%."
        blocks.append(Table(columns, rows, title="By period", notes=[note], sheet="Back-tests"))
        blocks.append(
            Table(columns, rows[-_LATEST_PERIODS:], _BRIEF, title="Back-tests of the latest periods")
        )
    else:
        blocks.append(Table(columns, rows, sheet="Back-tests"))
    return Section("Back-tests", blocks, "backtests")


def _backtest_row(period: str, grades: GradeTests | None, auc_test: AucTest | None) -> dict[str, Any]:
    row: dict[str, Any] = {"period": period}
    if auc_test:
        row |= vars(auc_test) | {"fallen": "yes" if auc_test.has_fallen else "no"}
    if grades:
        otherwise = "all together" if grades.portfolio.too_low else "none"
        row["too_low"] = ", ".join(grades.too_low) or otherwise
        row["jeffreys_p"] = grades.portfolio.jeffreys_p
        row["hosmer_lemeshow_p"] = grades.hosmer_lemeshow_p
        row["spiegelhalter_p"] = grades.spiegelhalter_p
    return row


def decision_terms(decisions: Decisions | None) -> dict[str, Words]:
    """Defines the figures of whichever decisions there are."""
    terms: dict[str, Words] = {}
    if decisions is None:
        return terms
    passing = "pass" if decisions.strategy and decisions.strategy.labels else "approval"
    if decisions.strategy and decisions.strategy.gain:
        terms["Profit"] = (
            "Gain × non-events − loss × events, among the rows that reach the cut-off. Expected profit has "
            "the probabilities in place of the events."
        )
    if decisions.grades:
        terms |= _grade_terms(decisions.grades)
    if decisions.challenger or decisions.against_woe:
        terms["Paired test"] = "DeLong's two-sided test of the difference between two AUCs on the same rows."
    if decisions.auc_test:
        terms["Fall in AUC"] = (
            "The test is one-sided, with z = (development AUC − AUC) / DeLong's standard error. That takes "
            "the development AUC as exact. The conclusion comes from the test with both errors, which also "
            "allows for the optimism of a training AUC. It takes p < 0.5%, or 2% over all monitored rows, "
            "and a Gini that is lower by over a tenth."
        )
    if decisions.groups:
        terms["Groups"] = (
            f"The {passing} ratio is a group's {passing} rate over the reference's, with Katz's interval. "
            "The standardised difference is the gap in mean scores over their pooled standard deviation. "
            "Observed / expected is events over the sum of probabilities, with Wilson's interval. AUC also "
            "depends on how widely risk varies within a group."
        )
    return terms


def _grade_terms(tests: GradeTests) -> dict[str, Words]:
    terms: dict[str, Words] = {
        "PD": "A grade's probability of the event: the master scale's, or else the mean over its rows.",
        "PD too low": "The events are over a tenth above the expected, with a Jeffreys p under 0.5% divided "
        "among the grades. For a card, that test also allows for the error in its own PDs. The p-values in "
        "the tables take the PD as exact.",
        "Tests of a grade": "They are one-sided. Jeffreys' and the binomial test take rows as independent. "
        f"Vasicek's allows for a common factor, with a correlation of {tests.correlation:g}, "
        "and so rejects less.",
        "Tests of all grades": "Hosmer-Lemeshow's and Spiegelhalter's are two-sided. The first has a degree "
        "of freedom for each grade with rows, less two on training rows.",
        "Concentration": "Herfindahl's H is Σ share². The index, 1 + ln H / ln grades, runs from 0 for equal "
        "grades to 1 for a single one. Its test, against development, ignores the number of rows and seldom "
        "rejects.",
    }
    if tests.bound_confidence is not None:
        terms["Upper bound"] = (
            f"Pluto and Tasche's {percent(tests.bound_confidence)} bound on a PD, from the grade and all "
            "riskier ones. It is meant for grades with few events, and is very cautious for others."
        )
    return terms
