"""A report's summary for a terminal of 80 columns.

Every piece is a rich `Text`, so that users' names are never read as markup.
"""

from collections.abc import Iterator

import rich.table
import rich.text
from rich import box
from rich.console import Group, RenderableType

from woe_spark.findings import Finding, Severity, worst_first, worst_severity

from .document import Block, Column, Detail, Report, Table, Text, Tiles, flattened, unmarked
from .formats import UNDEFINED

MAX_ROWS = 30
_COLOURS = {Severity.NOTE: "", Severity.WARNING: "yellow", Severity.CRITICAL: "red"}
# Figures are written in ASCII, for logs and `grep`.
_ASCII_SIGNS = str.maketrans({"−": "-", UNDEFINED: "-"})


def as_terminal(report: Report) -> RenderableType:
    """The conclusion, the blocks of the summary and the findings, with a blank line before each."""
    parts: list[RenderableType] = [_conclusion(report)] if report.paragraphs(Detail.TERMINAL) else []
    for block in flattened(report.blocks, Detail.TERMINAL):
        parts += _block(block)
    if report.findings:
        parts.append(Group(*_findings(report)))
    return Group(*(piece for part in parts for piece in (rich.text.Text(), part)))


def _conclusion(report: Report) -> RenderableType:
    headline, *others = map(_text, report.paragraphs(Detail.TERMINAL))
    headline.stylize("bold red" if worst_severity(report.findings) is Severity.CRITICAL else "bold")
    return Group(headline, *others)


def _block(block: Block) -> list[RenderableType]:
    if isinstance(block, Text):
        return [_text(block)]
    if isinstance(block, Tiles):
        return [rich.text.Text("; ".join(f"{title} {value}" for title, value in block.figures.items()))]
    if isinstance(block, Table) and block.rows:
        return [_table(block)]
    return []


def _text(text: Text) -> rich.text.Text:
    words = unmarked(text.words)
    if text.look == "code":
        # A line to paste must not be broken.
        return rich.text.Text(words, no_wrap=True, overflow="ignore")
    return rich.text.Text(words.replace("−", "-"), "yellow" if text.look == "warning" else "")


def _table(table: Table) -> RenderableType:
    columns = table.shown_columns(Detail.TERMINAL)
    drawn = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        title = rich.text.Text(column.title)
        drawn.add_column(title, justify="left" if column.holds_words else "right", overflow="fold")
    rows = list(table.rows[: min(table.most or MAX_ROWS, MAX_ROWS)])
    notes = table.footnotes(Detail.TERMINAL, len(rows))
    if table.total is not None:
        rows.append(table.total)
    for row in rows:
        drawn.add_row(*(_cell(column, row) for column in columns))
    heading = [rich.text.Text(table.title, "bold")] if table.title else []
    return Group(*heading, drawn, *(rich.text.Text(unmarked(note), "dim") for note in notes))


def _cell(column: Column, row: object) -> rich.text.Text:
    text = unmarked(column.words(row))
    style = {"": "", "strong": "bold", "faint": "dim"}[column.look]
    return rich.text.Text(text if column.holds_words else text.translate(_ASCII_SIGNS), style)


def _findings(report: Report) -> Iterator[rich.text.Text]:
    """Findings that call for the same action in a row have it once, after the last of them."""
    findings = worst_first(report.findings)[:MAX_ROWS]
    following: list[Finding | None] = [*findings[1:], None]
    for finding, after in zip(findings, following, strict=True):
        yield rich.text.Text(f"{finding.severity.value.capitalize()}: {finding}", _COLOURS[finding.severity])
        if finding.action and (after is None or after.action != finding.action):
            yield rich.text.Text(f"  Next: {finding.action}")
    if len(findings) < len(report.findings):
        where = f" in {report.rest}" if report.rest else ""
        yield rich.text.Text(f"There are {len(report.findings) - len(findings):,} more{where}.")
