"""The section on where to cut: what each cut-off approves or flags, and what it earns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from woe_spark.metrics.strategy import CutoffRow, StrategyTable
from woe_spark.metrics.wording import short_threshold
from woe_spark.results import Undefined, known, quotient
from woe_spark.scans.batch import Floats

from .document import Axis, Block, Charts, Column, Detail, Plot, Section, Series, Strong, Table, Text, Words
from .formats import show
from .metric_charts import DIAGONAL, FLAGGED, share_axis, styled
from .parts import Samples


def strategy_section(samples: Samples[StrategyTable]) -> Section:
    """The rule that chose the cut-off, its figures on each sample, and the other cut-offs."""
    strategy = samples.main
    columns = _list_columns(strategy) if strategy.labels else _cutoff_columns(strategy)
    blocks: list[Block] = [Text(list(_strategy_words(samples.first, is_run=bool(samples.of))))]
    chosen = samples.part(_chosen)
    if chosen and samples.of:
        if len({row.cutoff for row in chosen.by_title.values()}) > 1:
            refilled = "Out of fold, the scores are those of other cards, so the capacity is filled again."
            blocks.append(Text(refilled))
        blocks.append(chosen.table([column for column in columns if not column.title.startswith("Marginal")]))
    blocks.append(Charts(lambda: _list_charts(samples) if strategy.labels else _approval_charts(samples)))
    if chosen:
        blocks.append(Text("Dots mark the chosen cut-off.", Detail.PAGE, "note"))

    marked = {"chosen": strategy.chosen, "best": strategy.best}
    marks = {name: row.cutoff for name, row in marked.items() if isinstance(row, CutoffRow)}
    mark = Column("", lambda row: ", ".join(name for name in marks if marks[name] == row.cutoff), "word")
    for detail, steps in ((Detail.BRIEF, 10), (Detail.PAGE, 20)):
        rows = _chief_cutoffs(strategy.table, steps, list(marks.values()))
        note = _margin_note(strategy, len(rows), samples.of)
        if strategy.labels:
            # The shortest list comes first, but not the empty one.
            rows = rows[-2::-1]
        blocks.append(Table([*columns, mark], rows, detail, title=f"Cut-offs{samples.of}", notes=[note]))
    blocks += samples.tables(lambda one: Table(columns, one.table), "Strategy", Detail.WORKBOOK)
    return Section("Where to cut", blocks, "strategy")


def edge_columns(
    title: str, key: str, higher_is_safer: bool, detail: Detail = Detail.SUMMARY
) -> list[Column]:
    """The column of a cut-off or of a grade's edge, which only the workbook has with every digit."""

    def shortened(row: Any) -> float | str:
        score = getattr(row, key)
        return "" if score is None else short_threshold(score, higher_is_safer)

    return [
        Column(title, shortened, "exact", detail & Detail.SHOWN),
        Column(title, key, "exact", Detail.WORKBOOK),
    ]


def _chosen(strategy: StrategyTable) -> CutoffRow | None:
    return None if isinstance(strategy.chosen, Undefined) else strategy.chosen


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
        "capacity": "fills the capacity as nearly as it can, as rows with one score stay together",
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
    counts = Detail.WORKBOOK if strategy.amount else Detail.OVERVIEW
    columns = [
        *edge_columns("Cut-off", "cutoff", strategy.higher_is_safer),
        Column("Approved", "approved", detail=counts),
        Column("Approval rate", "approval_rate", ".1%"),
        Column("Indeterminates", "indeterminates", detail=counts),
        Column("Events", "events", detail=counts),
        Column("Event rate", "event_rate", ".2%"),
        Column("Marginal event rate", "marginal_event_rate", ".2%"),
        Column("Approved, by amount", "approval_rate_by_amount", ".1%", Detail.OVERVIEW),
        Column("Event rate, by amount", "event_rate_by_amount", ".2%", Detail.OVERVIEW),
        Column("Marginal, by amount", "marginal_event_rate_by_amount", ".2%", Detail.OVERVIEW),
    ]
    if strategy.gain:
        columns += [
            Column("Profit", "profit"),
            Column("Expected profit", "expected_profit", detail=Detail.OVERVIEW),
        ]
    return columns


def _list_columns(strategy: StrategyTable) -> list[Column]:
    return [
        *edge_columns("Cut-off", "cutoff", strategy.higher_is_safer),
        Column("Flagged", attrgetter("listed.flagged")),
        Column("Share flagged", attrgetter("listed.flagged_share"), ".1%"),
        Column("Events reached", attrgetter("listed.events_reached")),
        Column("By chance", attrgetter("listed.events_by_chance"), ",.1f"),
        Column("Share of events", attrgetter("listed.share_reached"), ".1%", Detail.OVERVIEW),
        Column("Event rate of the list", attrgetter("listed.flagged_event_rate"), ".1%", Detail.OVERVIEW),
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
    added = _with_outcomes(row) - (_with_outcomes(before) if before else 0)
    rows, events, amount, lost = added.clip(min=0).tolist()
    reason = "it approves nothing further"
    by_amount = None if row.approved_amount is None else quotient(lost, amount, reason)
    by_rows = quotient(events, rows, reason)
    return replace(row, marginal_event_rate=by_rows, marginal_event_rate_by_amount=by_amount)


def _with_outcomes(row: CutoffRow) -> Floats:
    """The approved rows that have an outcome and their events, and then the same by amount."""
    rows = row.approved - (row.indeterminates or 0)
    amount = (row.approved_amount or 0) - (row.indeterminate_amount or 0)
    return np.array([rows, row.events, amount, amount * (known(row.event_rate_by_amount) or 0)])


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
        text += " Indeterminates count in approval rates, but not in event rates or profits."
    if shown < len(strategy.table):
        count = f"all {len(strategy.table):,}" if strategy.lists_every_score else f"{len(strategy.table):,}"
        text += f" metrics.json has {count} cut-offs."
    return text


def _curves(
    samples: Samples[StrategyTable],
    along: Callable[[CutoffRow], float],
    height: Callable[[CutoffRow, StrategyTable], float | None],
) -> list[Series]:
    """A line through each sample's cut-offs, and a dot at its chosen one."""

    def series(rows: Sequence[CutoffRow], strategy: StrategyTable, marks: str) -> Series:
        return Series("", [height(row, strategy) for row in rows], marks, at=[along(row) for row in rows])

    lines = styled(samples, lambda one: series(one.table, one, "line"))
    dots = styled(samples, lambda one: series(list(filter(None, [_chosen(one)])), one, "dots"))
    return [*lines, *(replace(dot, name="") for dot in dots)]


def _list_charts(samples: Samples[StrategyTable]) -> Iterator[Plot]:
    def flagged(row: CutoffRow) -> float:
        return 1 - row.approval_rate

    reached = _curves(
        samples, flagged, lambda row, _: known(row.listed.share_reached) if row.listed else None
    )
    caption = "The grey guide is a list drawn by chance."
    yield Plot("Reach", FLAGGED, share_axis("Share of events reached"), [DIAGONAL, *reached], caption=caption)
    lengths = _curves(samples, attrgetter("cutoff"), lambda row, _: flagged(row))
    yield Plot("Length of the list", Axis("Cut-off"), FLAGGED, lengths, caption="by cut-off")


def _approval_charts(samples: Samples[StrategyTable]) -> Iterator[Plot]:
    def event_rate(row: CutoffRow, _: StrategyTable) -> float | None:
        # The first few rows of a sample give rates that are all noise.
        return known(row.event_rate) if row.approval_rate >= 0.01 else None

    def profit_per_row(row: CutoffRow, strategy: StrategyTable) -> float | None:
        profit = known(row.profit)
        return profit and profit / strategy.table[-1].approved

    approvals = share_axis("Approval rate")
    by_cutoff = _curves(samples, attrgetter("cutoff"), lambda row, _: row.approval_rate)
    yield Plot("Approvals", Axis("Cut-off"), approvals, by_cutoff, caption="by cut-off")
    risks = _curves(samples, attrgetter("approval_rate"), event_rate)
    risk = Axis("Event rate of the approved", percent=True, low=0)
    yield Plot("Risk", approvals, risk, risks, caption="by approval rate")
    if samples.main.gain:
        profits = _curves(samples, attrgetter("approval_rate"), profit_per_row)
        per_row = Axis("Profit per row, approved or not")
        yield Plot("Profit", approvals, per_row, profits, caption="by approval rate", reference=0)
