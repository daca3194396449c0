"""A report's summary for a terminal of 80 columns."""

import re
from collections.abc import Iterator

import rich.table
import rich.text
from rich import box
from rich.console import Group, RenderableType

from woe_spark.findings import Severity, worst_severity

from .document import Column, Detail, Report, Table, Text, Words, flattened, unmarked
from .formats import UNDEFINED

_COLOURS = {Severity.NOTE: "", Severity.WARNING: "yellow", Severity.CRITICAL: "red"}
_LOOKS = {"strong": "bold", "faint": "dim", "warning": "yellow"}
# Figures are written in ASCII, for logs and `grep`.
_ASCII_SIGNS = str.maketrans({"−": "-", UNDEFINED: "-"})
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def as_terminal(report: Report) -> RenderableType:
    """The conclusion, the blocks of the summary and the findings, with a blank line before each."""
    parts: list[RenderableType] = []
    if paragraphs := [_paragraph(text) for text in report.paragraphs(Detail.TERMINAL)]:
        paragraphs[0].stylize(f"bold {_COLOURS[worst_severity(report.findings) or Severity.NOTE]}")
        parts.append(Group(*paragraphs))
    for block in flattened(report.blocks, Detail.TERMINAL):
        if isinstance(block, Text):
            parts.append(_paragraph(block))
        elif isinstance(block, Table):
            parts.append(_table(block))
    if report.findings:
        parts.append(Group(*_findings(report)))
    return Group(*(piece for part in parts for piece in (rich.text.Text(), part)))


def _literal(words: Words, style: str = "") -> rich.text.Text:
    """Users' names are neither read as markup, nor obeyed by the terminal as control codes."""
    return rich.text.Text(_CONTROL.sub(" ", unmarked(words)), style)


def _paragraph(text: Text) -> rich.text.Text:
    words = unmarked(text.words)
    if text.look == "code":
        # A line to paste must not be broken.
        return rich.text.Text(words, no_wrap=True, overflow="ignore")
    return _literal(words.replace("−", "-"), _LOOKS.get(text.look, ""))


def _table(table: Table) -> RenderableType:
    columns = table.shown_columns(Detail.TERMINAL)
    drawn = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        drawn.add_column(
            _literal(column.title), justify="left" if column.holds_words else "right", overflow="fold"
        )
    rows = list(table.shown_rows(Detail.TERMINAL))
    if table.total is not None:
        rows.append(table.total)
    for row in rows:
        drawn.add_row(*(_cell(column, row) for column in columns))
    heading = [_literal(table.title, "bold")] if table.title else []
    return Group(*heading, drawn, *(_literal(note, "dim") for note in table.footnotes(Detail.TERMINAL)))


def _cell(column: Column, row: object) -> rich.text.Text:
    text = unmarked(column.words(row))
    return _literal(text if column.holds_words else text.translate(_ASCII_SIGNS), _LOOKS.get(column.look, ""))


def _findings(report: Report) -> Iterator[rich.text.Text]:
    where = f" in {report.rest}" if report.rest else ""
    for alike in report.alike_findings():
        for finding in alike.shown:
            yield _literal(f"{alike.severity.value.capitalize()}: {finding}", _COLOURS[alike.severity])
        if alike.folded:
            yield _literal(f"  And {len(alike.folded):,} more of this kind{where}.")
        if alike.action:
            yield _literal(f"  Next{', for each' if alike.shown[1:] else ''}: {alike.action}")
