"""A report as one self-contained HTML page, or as a fragment for a notebook.

The same report always gives the same text. Everything is escaped unless it is Markup.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from woe_spark.findings import worst_severity

from . import drawing, formats
from .document import (
    Code,
    Column,
    Detail,
    Folded,
    Link,
    Report,
    Section,
    Strong,
    Words,
    feature_anchor,
    feature_link,
    flattened,
    shown,
)


def as_page(report: Report) -> str:
    """The content of report.html."""
    return _render("report.html", report, Detail.PAGE)


def as_notebook(report: Report) -> str:
    """What `_repr_html_` returns."""
    return _render("fragment.html", report, Detail.NOTEBOOK)


def _render(template: str, report: Report, output: Detail) -> str:
    blocks = shown(report.blocks, output)
    sections = [block for block in flattened(blocks, output) if isinstance(block, Section)]
    values = {
        "report": report,
        "blocks": blocks,
        "tone": worst_severity(report.findings) or "",
        "writer": _Writer(output, sections),
    }
    return _environment().get_template(template).render(values)


class _Writer:
    """Writes the parts of a template that depend on the output: links, and the rows of tables."""

    def __init__(self, output: Detail, sections: Sequence[Section]) -> None:
        self.output = output
        # Several outputs share a notebook's page, so their ids would clash.
        anchors = [one.anchor for one in sections if one.anchor and output is Detail.PAGE]
        # A feature's name may hold anything, so its section goes by its position.
        self.ids = {
            anchor: f"feature-{place}" if anchor.startswith(feature_anchor("")) else anchor
            for place, anchor in enumerate(anchors, 1)
        }

    def words(self, words: Words) -> Markup:
        if isinstance(words, str):
            return escape(words)
        if isinstance(words, Strong):
            return Markup("<b>{}</b>").format(words.text)
        if isinstance(words, Code):
            return Markup("<code>{}</code>").format(words.text)
        if isinstance(words, Link):
            if words.anchor not in self.ids:
                return escape(words.text)
            return Markup('<a href="#{}">{}</a>').format(self.ids[words.anchor], words.text)
        if isinstance(words, Folded):
            folded = Markup("<details><summary>{}</summary>{}</details>")
            return folded.format(words.summary, self.words(words.words))
        return Markup().join(map(self.words, words))

    def row(self, row: Any, columns: Sequence[Column]) -> Markup:
        """Written here, as the template's loops would be slow over a hundred thousand cells."""
        cells = (f"<td{self.classes(column)}>{self.words(column.words(row))}</td>" for column in columns)
        return Markup(f"<tr>{''.join(cells)}</tr>")

    @staticmethod
    def classes(column: Column) -> Markup:
        names = f"{column.spec} {column.look}".strip() if column.holds_words else column.look
        return Markup(f' class="{names}"' if names else "")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("woe_spark.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.globals.update(drawing=drawing, formats=formats, feature_link=feature_link)
    return environment
