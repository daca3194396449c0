"""Strategy, grades, challengers and groups for the terminal, laid out for 80 columns."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from woe_spark.api.monitoring import Monitoring
from woe_spark.metrics.figures import Figures
from woe_spark.results import plain_data

from . import decision_tables as tables
from .terminal import MAX_ROWS, figure, table

_CUTOFFS = ("cutoff", "approval_rate", "event_rate", "marginal_event_rate", "profit", "note")
_GRADES = ("grade", "lower", "rows", "event_rate", "pd", "jeffreys_p", "binomial_p", "vasicek_p")
_SWAPS = ("approval_rate", "swapped_in", "swapped_in_event_rate", "swapped_out", "swapped_out_event_rate")
_BACKTESTS = ("period", "auc", "fallen", "jeffreys_p", "hosmer_lemeshow_p", "too_low")
_GROUPS = ("name", "rows", "approval_ratio", "standardised_difference", "auc", "observed_over_expected")


def decision_blocks(figures: Figures) -> Iterator[RenderableType]:
    """The tables of one evaluation. The strategy's verdict is the evaluation's own, so it is left to that."""
    if "strategy" in figures:
        yield drawn(tables.chief_cutoffs(figures["strategy"], steps=10).only(*_CUTOFFS))
    if "grades" in figures:
        yield drawn(tables.grades(figures["grades"]).only(*_GRADES))
        yield Text(figures["grades"]["verdict"])
    for test in (figures[key] for key in tables.COMPARISONS if key in figures):
        yield drawn(tables.swaps(test).only(*_SWAPS))
        yield Text(test["verdict"])
    if "groups" in figures:
        yield drawn(tables.groups(figures["groups"]).only(*_GROUPS))
    if figures.get("auc_test"):
        yield Text(figures["auc_test"]["verdict"])


def run_blocks(holdout: Figures) -> Iterator[RenderableType]:
    """Those of a card on its holdout, ending with the decision."""
    yield Text("On the holdout:", "bold")
    yield from decision_blocks(holdout)
    if tables.has_decision(holdout):
        yield Text(holdout["verdict"], "bold")


def backtest_blocks(found: Monitoring) -> Iterator[RenderableType]:
    if found.overall.enough_outcomes or (found.overall.backtests and found.overall.backtests.grades):
        yield from decision_blocks(plain_data(found.overall.backtests) or {})
    latest = list((found.periods or {}).items())[-MAX_ROWS:]
    by_period = tables.backtests({name: plain_data(one.backtests) or {} for name, one in latest})
    if by_period.rows:
        yield drawn(by_period.only(*_BACKTESTS))


def drawn(figures: tables.FigureTable) -> Table:
    words = [place for place, (_, _, spec) in enumerate(figures.columns) if spec in ("text", "word")]
    cells = (
        [
            (row.get(key) or "") if place in words or key not in row else figure(row[key], spec)
            for place, (_, key, spec) in enumerate(figures.columns)
        ]
        for row in figures.rows
    )
    return table([title for title, _, _ in figures.columns], cells, words)
