"""The sections that test a card's grades and its AUC, for an evaluation, a run and monitoring alike."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from woe_spark.metrics.backtests import GradeTests
from woe_spark.metrics.wording import percent
from woe_spark.results import Undefined, known
from woe_spark.validation.monitoring import History, Stability

from .document import SKY, VERMILION, Axis, Block, Charts, Column, Detail, Plot, Section, Series, Table, Text
from .formats import show
from .parts import Samples
from .strategy import edge_columns

# A grade with fewer events says little about its PD.
_FEW_EVENTS = 20
_LATEST_PERIODS = 30
FALL_TERMS = {
    "Fall in AUC": "The test is one-sided, with z = (development AUC − AUC) / DeLong's standard error. That "
    "takes the development AUC as exact. The conclusion comes from the test with both errors, which also "
    "allows for the optimism of a training AUC. It takes p < 0.5%, or 2% over all monitored rows, and a "
    "Gini that is lower by over a tenth."
}


def grades_section(samples: Samples[GradeTests], higher_is_safer: bool) -> Section:
    """The grades of the main sample and of any later one, and the tests of the scale on each."""

    def table_of(tests: GradeTests) -> Table:
        return _grades_table(tests, higher_is_safer)

    tests = samples.main
    title = f"Grades{samples.of}"
    blocks: list[Block] = [
        Text(tests.verdict),
        Charts(lambda: _charts(tests)),
        replace(table_of(tests), detail=Detail.BRIEF, title=title),
        *samples.tables(table_of, "Grades", Detail.PAGE),
        *_bounds_blocks(tests),
        Text(_recalibration(tests)),
    ]
    titles = list(samples.by_title)
    for name in titles[titles.index(samples.title) + 1 :]:
        later = samples.by_title[name]
        blocks.append(Section(name, [Text(later.verdict), table_of(later), *_bounds_blocks(later)]))
    return Section(title, [*blocks, _scale_table(samples)], "grades")


def _recalibration(tests: GradeTests) -> str:
    if tests.log_odds_shift is None:
        return ""
    if isinstance(tests.log_odds_shift, Undefined):
        return f"The PDs cannot be recalibrated: {tests.log_odds_shift.reason}."
    shift = show(tests.log_odds_shift, ".4f")
    text = f"Recalibrating to a mean of {tests.central_rate:.2%} adds {shift} to each PD's log-odds"
    if tests.points_shift is not None:
        text += f", which is {show(tests.points_shift, '.1f')} points. The card is not changed"
    return f"{text}."


def _charts(tests: GradeTests) -> Iterator[Plot]:
    grades = Axis(labels=[row.grade for row in tests.table])
    sizes = Series("", [row.share for row in tests.table], "bars", SKY)
    yield Plot(
        "Size by grade", grades, Axis("Share of rows", percent=True, low=0), [sizes], caption="safest first"
    )
    observed = Series("Observed", [known(row.event_rate) for row in tests.table], "bars", SKY)
    pds = Series("PD", [known(row.pd) for row in tests.table], "dots", VERMILION)
    rates = Axis("Event rate", percent=True, low=0)
    yield Plot("Event rate by grade", grades, rates, [observed, pds], caption="against the PD")


def _grades_table(tests: GradeTests, higher_is_safer: bool) -> Table:
    columns = [
        Column("Grade", "grade", "word"),
        *edge_columns("From", "lower", higher_is_safer),
        *edge_columns("Below", "upper", higher_is_safer, Detail.OVERVIEW),
        Column("Rows", "rows"),
        Column("Share", "share", ".1%", Detail.OVERVIEW),
        Column("Events", "events", detail=Detail.OVERVIEW),
        Column("Event rate", "event_rate", ".2%"),
        Column("PD", "pd", ".2%"),
        Column("Jeffreys p", "jeffreys_p", "p"),
        Column("Binomial p", "binomial_p", "p"),
        Column("Vasicek p", "vasicek_p", "p"),
        *_bound_columns(Detail.WORKBOOK),
        Column("Recalibrated PD", "recalibrated_pd", ".2%", Detail.OVERVIEW),
    ]
    return Table(columns, tests.table, total=tests.portfolio)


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


def _scale_table(samples: Samples[GradeTests]) -> Table:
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
    return samples.table(columns, title="The grades as a whole", sheet="Grade tests")


def backtest_section(history: History) -> Section | None:
    """A card's tests on later rows, overall and by period, or None if there are none."""
    grades = history.overall.grades
    auc_test = history.overall.auc_test
    if not (grades or auc_test):
        return None
    blocks: list[Block] = []
    if grades:
        table = _grades_table(grades, higher_is_safer=True)
        blocks.append(replace(table, detail=Detail.SUMMARY, title="Grades"))
        blocks.append(Text(grades.verdict, Detail.SUMMARY))
        blocks.append(_scale_table(Samples.one(grades)))
    if auc_test:
        blocks.append(Text(auc_test.verdict, Detail.SUMMARY))
    periods = [
        _backtest_row(name, one)
        for name, one in (history.periods or {}).items()
        if one.grades or one.auc_test
    ]
    columns = [
        Column("Period", "period", "text"),
        Column("AUC", "auc", ".3f"),
        Column("Fall, p", "p_value", "p", Detail.OVERVIEW),
        Column("With both errors, p", "p_value_with_development_error", "p", Detail.OVERVIEW),
        Column("Fallen", "fallen", "word"),
        Column("Jeffreys p, all grades", "jeffreys_p", "p"),
        Column("Hosmer-Lemeshow p", "hosmer_lemeshow_p", "p"),
        Column("Spiegelhalter p", "spiegelhalter_p", "p", Detail.OVERVIEW),
        Column("PD too low in", "too_low", "text"),
    ]
    if periods:
        note = "Among many periods some p-values are small by chance, so the periods share each test's 0.5%."
        blocks.append(Table(columns, periods, title="By period", notes=[note]))
        blocks.append(
            Table(columns, periods[-_LATEST_PERIODS:], Detail.BRIEF, title="Back-tests of the latest periods")
        )
    else:
        blocks.append(Table(columns, [_backtest_row("All rows", history.overall)]))
    return Section("Back-tests", blocks, "backtests")


def _backtest_row(period: str, rows: Stability) -> dict[str, Any]:
    row: dict[str, Any] = {"period": period}
    if auc_test := rows.auc_test:
        row |= vars(auc_test) | {"fallen": "yes" if auc_test.has_fallen else "no"}
    if grades := rows.grades:
        otherwise = "all together" if grades.portfolio.too_low else "none"
        row["too_low"] = ", ".join(grades.too_low) or otherwise
        row["jeffreys_p"] = grades.portfolio.jeffreys_p
        row["hosmer_lemeshow_p"] = grades.hosmer_lemeshow_p
        row["spiegelhalter_p"] = grades.spiegelhalter_p
    return row


def grade_terms(tests: GradeTests) -> dict[str, str]:
    """The definitions of the grades' figures and tests."""
    terms = {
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
