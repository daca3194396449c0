"""The document that describes a result, whatever shows it.

A result builds one `Report`. The terminal, the page, the notebook and the workbook each render the blocks
that are meant for them, and know nothing of what the figures mean. All text is taken literally, so users'
names never need escaping.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from enum import Flag, auto
from typing import Any, Literal

from woe_spark.findings import Finding, Severity, worst_first
from woe_spark.results import Undefined

from .formats import interval, show

_TERMINAL_ROWS = 30
_NOTEBOOK_ROWS = 50
_MOST_ALIKE = {Severity.NOTE: 3, Severity.WARNING: 10, Severity.CRITICAL: 10}


class Detail(Flag):
    """The outputs that show a block or a column. Combine them with `|`."""

    TERMINAL = auto()
    NOTEBOOK = auto()
    PAGE = auto()
    WORKBOOK = auto()
    BRIEF = TERMINAL | NOTEBOOK
    SHOWN = BRIEF | PAGE
    FULL = PAGE | WORKBOOK
    OVERVIEW = NOTEBOOK | FULL
    SUMMARY = TERMINAL | OVERVIEW


@dataclass(frozen=True)
class Strong:
    """Words in bold, such as a column's name."""

    text: str


@dataclass(frozen=True)
class Code:
    """Words in a fixed-width font, such as a setting or a hash."""

    text: str


@dataclass(frozen=True)
class Link:
    """Words that lead to the section with this anchor, or ordinary words if there is no such section."""

    text: str
    anchor: str


@dataclass(frozen=True)
class Folded:
    """Words that the page shows only when their summary is clicked."""

    summary: str
    words: "Words"


Words = str | Strong | Code | Link | Folded | Sequence["Words"]


def feature_anchor(name: str) -> str:
    """The anchor of a feature's own section."""
    return f"feature:{name}"


def feature_link(name: str) -> Link:
    """A feature's name, linked to its section."""
    return Link(name, feature_anchor(name))


def joined(parts: Iterable[Words], separator: str = ", ") -> list[Words]:
    """Like `str.join`, for words that may hold links."""
    return [piece for part in parts for piece in (separator, part)][1:]


def unmarked(words: Words) -> str:
    """The text alone, without emphasis or links."""
    if isinstance(words, str):
        return words
    if isinstance(words, Strong | Code | Link):
        return words.text
    if isinstance(words, Folded):
        return words.summary
    return "".join(map(unmarked, words))


@dataclass(frozen=True)
class Number:
    """A table's value with a format of its own, for a column that mixes units."""

    value: Any
    spec: str


@dataclass(frozen=True)
class Column:
    """One column of a table.

    Attributes:
        title: The heading.
        key: The key, attribute or position that holds each row's value, or a function of the row.
        spec: "text" for words that may wrap, "word" for those that may not, or a format for `show`.
        detail: The outputs that show this column, among those that show its table.
        interval: Whether the values are the ends of an interval for the column to the left.
        look: Makes the column stand out, or step back.
    """

    title: str
    key: str | int | Callable[[Any], Any]
    spec: str = "count"
    detail: Detail = Detail.SUMMARY
    _: KW_ONLY
    interval: bool = False
    look: Literal["", "strong", "faint"] = ""

    @property
    def holds_words(self) -> bool:
        return self.spec in ("text", "word")

    def value(self, row: Any) -> Any:
        """The row's value: None or `Undefined` if it is undefined, and "" if the row has no such entry."""
        if callable(self.key):
            return self.key(row)
        if isinstance(self.key, int):
            return row[self.key]
        if isinstance(row, Mapping):
            return row.get(self.key, "")
        return getattr(row, self.key, "")

    def words(self, row: Any) -> Words:
        """The row's value as it is displayed."""
        value = self.value(row)
        spec = self.spec
        if isinstance(value, Number):
            spec = value.spec
            value = value.value
        if isinstance(value, str | Strong | Code | Link | Folded):
            return value
        if isinstance(value, Undefined):
            value = None
        if self.interval:
            return interval(value, spec)
        if self.holds_words and isinstance(value, list | tuple):
            return value
        return show(value, "text" if spec == "word" else spec)


@dataclass(frozen=True)
class Table:
    """Rows of figures. A column in which no row has a value is left out, and so is a table without rows.

    Attributes:
        columns: The columns, of which the first names the row.
        rows: Mappings, objects or tuples.
        detail: The outputs that show the table.
        title: A heading, which the terminal shows too.
        total: A last row that sums up the others.
        notes: Sentences below the table. The terminal leaves them out.
        sheet: The table's sheet in the workbook, if any. Tables that share one follow each other.
        most: The most rows on the page. The terminal shows 30, and the workbook all.
        rest: Where to find the rows that are not shown, such as "features.csv". If it is given, a
            notebook shows only 50.
    """

    columns: Sequence[Column]
    rows: Sequence[Any]
    detail: Detail = Detail.FULL
    _: KW_ONLY
    title: str = ""
    total: Any = None
    notes: Sequence[Words] = ()
    sheet: str = ""
    most: int | None = None
    rest: str = ""

    def shown_columns(self, output: Detail) -> list[Column]:
        wanted = [column for column in self.columns if output & column.detail]
        return [column for column in wanted if any(column.value(row) not in (None, "") for row in self.rows)]

    def shown_rows(self, output: Detail) -> Sequence[Any]:
        rows = self.rows[: self.most]
        if output is Detail.TERMINAL:
            return rows[:_TERMINAL_ROWS]
        return rows[:_NOTEBOOK_ROWS] if output is Detail.NOTEBOOK and self.rest else rows

    def footnotes(self, output: Detail) -> list[Words]:
        """Says how many rows were left out and why figures are undefined, then adds the table's notes."""
        notes: list[Words] = []
        shown = len(self.shown_rows(output))
        if shown < len(self.rows):
            where = f" All are in {self.rest}." if self.rest else ""
            notes.append(f"These are the first {shown:,} of {len(self.rows):,} rows.{where}")
        titles: dict[str, dict[str, None]] = {}
        for column in self.shown_columns(output):
            for value in map(column.value, self.rows[:shown]):
                if isinstance(value, Undefined):
                    titles.setdefault(value.reason, {})[column.title] = None
        notes += [f"Undefined under {', '.join(names)}: {reason}." for reason, names in titles.items()]
        return notes if output is Detail.TERMINAL else [*notes, *self.notes]


@dataclass(frozen=True)
class Text:
    """A paragraph. A "note" is small print, a "warning" is boxed, and "code" is a line to copy."""

    words: Words
    detail: Detail = Detail.FULL
    look: Literal["", "note", "warning", "code"] = ""


@dataclass(frozen=True)
class Tiles:
    """A few headline figures for the page, already formatted, by their titles."""

    figures: Mapping[str, str]
    detail: Detail = Detail.FULL


@dataclass(frozen=True)
class Axis:
    """A chart's scale. An end that is None follows the data, and `labels` name the positions 0, 1, 2."""

    title: str = ""
    _: KW_ONLY
    percent: bool = False
    low: float | None = None
    high: float | None = None
    labels: Sequence[str] = ()


# From Okabe and Ito's palette for colour-blind readers.
BLUE = "#0072b2"
SKY = "#9fcdea"
ORANGE = "#e69f00"
VERMILION = "#d55e00"
GREEN = "#009e73"
INK = "#1f2933"
GREY = "#7b8794"
# The rest of that palette, and then further colours for a target with many classes.
PALETTE = (
    *(BLUE, ORANGE, GREEN, VERMILION, SKY, "#cc79a7", "#f0e442", INK, GREY, "#6a3d9a"),
    *("#8c564b", "#98df8a", "#ff9896", "#17becf", "#c5b0d5", "#808000", "#ffbb78"),
    *("#a50f15", "#d9d9d9", "#004d40"),
)

Values = Sequence[float | None]


@dataclass(frozen=True)
class Series:
    """Values that are drawn alike. None and NaN leave a gap.

    Attributes:
        name: Its entry in the legend, if it has one.
        values: The heights in a `Plot`, and the lengths in a `RowChart`.
        marks: Any of line, dashes, guide (thin and dotted), steps, dots, crosses and bars, such as
            "line dots". With none, only the intervals are drawn.
        colour: A colour as CSS writes it.
        at: The values' positions along the other axis. The default is 0, 1, 2.
        low: The lower end of each value's interval.
        high: The upper end of each value's interval.
    """

    name: str
    values: Values
    marks: str = "line"
    colour: str = BLUE
    _: KW_ONLY
    at: Values | None = None
    low: Values = ()
    high: Values = ()


@dataclass(frozen=True)
class Plot:
    """Series against two axes. A dashed line marks the height `reference`."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    _: KW_ONLY
    caption: str = ""
    reference: float | None = None


@dataclass(frozen=True)
class Panel:
    """One part of a `RowChart`. Bars lie side by side, unless they are `stacked`."""

    axis: Axis
    series: Sequence[Series]
    _: KW_ONLY
    stacked: bool = False
    reference: float | None = None


@dataclass(frozen=True)
class RowChart:
    """Panels that share a row for each label, which leaves room for long labels. The title is not shown."""

    title: str
    labels: Sequence[str]
    panels: Sequence[Panel]


@dataclass(frozen=True)
class HeatMap:
    """A grid of shaded cells.

    Attributes:
        title: What the grid shows.
        rows: The rows' labels.
        columns: The columns' labels.
        shades: Row by row, from -4 (dark orange) through 0 (blank) to 4 (dark blue). None is grey.
        texts: What is written in the cells. Without them the grid may be of any size.
        corner: What the rows and the columns stand for.
        caption: How to read it.
        legend: The meaning of each shade.
    """

    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    shades: Sequence[Sequence[int | None]]
    texts: Sequence[Sequence[Words]] = ()
    _: KW_ONLY
    corner: str = ""
    caption: str = ""
    legend: Mapping[int | None, str] | None = None


Chart = Plot | RowChart | HeatMap


@dataclass(frozen=True)
class Charts:
    """Charts, side by side where there is room. `make` is called only when they are shown."""

    make: Callable[[], Iterable[Chart]]
    detail: Detail = Detail.PAGE


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. An output that shows none of them leaves out the heading too.

    Attributes:
        title: The heading.
        blocks: The content. None is skipped. A function is called only for the page and the workbook.
        anchor: What a `Link` to it names. The outermost sections that have one are the page's contents.
        marks: Short tags beside the heading.
        side_by_side: Whether its inner sections are narrow enough to stand in two columns.
    """

    title: str
    blocks: "Sequence[Block | None] | Callable[[], Iterable[Block | None]]"
    anchor: str = ""
    _: KW_ONLY
    marks: Sequence[str] = ()
    side_by_side: bool = False


Block = Text | Table | Tiles | Charts | Section


@dataclass(frozen=True)
class Alike:
    """Findings of one kind, which call for one action. Those beyond the first few are `folded`."""

    severity: Severity
    action: str | None
    shown: Sequence[Finding]
    folded: Sequence[Finding]


@dataclass(frozen=True, kw_only=True)
class Report:
    """Everything that is said about one result.

    Attributes:
        title: The kind of report.
        data: The name of the data, without secrets, or "" if it has none.
        subject: What was studied, such as the target and the samples.
        conclusion: The paragraphs that every output starts with. The first is the headline.
        findings: What a validator should be told. The worst sets the conclusion's tone.
        blocks: The body.
        terms: The formulas and conventions that close the page.
        settings: The settings that shaped the result, from `settings_table`.
        model_hash: The hash of the model that was studied, if any.
        rest: The file that holds the findings for which the terminal has no room.
    """

    title: str
    data: str = ""
    subject: Words = ""
    conclusion: Sequence[Words | Text] = ()
    findings: Sequence[Finding] = ()
    blocks: Sequence[Block | None] = ()
    terms: Mapping[str, Words] | None = None
    settings: Table | None = None
    model_hash: str = ""
    rest: str = ""

    def paragraphs(self, output: Detail) -> list[Text]:
        """The conclusion as this output shows it. Bare words are shown by all.

        A critical finding becomes the headline, so that good news about something else cannot be.
        """
        texts = [
            one if isinstance(one, Text) else Text(one, Detail.SUMMARY) for one in self.conclusion if one
        ]
        critical = [str(one) for one in self.findings if one.severity is Severity.CRITICAL]
        if critical and not (texts and texts[0].words in critical):
            texts = [Text(critical[0], Detail.SUMMARY), *(one for one in texts if one.words != critical[0])]
        return [text for text in texts if output & text.detail]

    def alike_findings(self) -> Iterator[Alike]:
        """The findings by kind, the worst first."""
        groups: dict[tuple[Severity, str, str | None], list[Finding]] = {}
        for one in worst_first(self.findings):
            groups.setdefault((one.severity, one.code, one.action), []).append(one)
        for (severity, _, action), findings in groups.items():
            most = _MOST_ALIKE[severity]
            yield Alike(severity, action, findings[:most], findings[most:])


def shown(blocks: Iterable[Block | None], output: Detail) -> list[Block]:
    """The blocks that this output shows. Their sections hold only such blocks in turn."""
    kept: list[Block] = []
    for block in blocks:
        if isinstance(block, Section):
            inner = shown(_content(block, output), output)
            if inner:
                kept.append(replace(block, blocks=inner))
        elif block is not None and output & block.detail and not _is_empty(block):
            kept.append(block)
    return kept


def _is_empty(block: Block) -> bool:
    return (isinstance(block, Table) and not block.rows) or (isinstance(block, Text) and not block.words)


def flattened(blocks: Iterable[Block | None], output: Detail) -> Iterator[Block]:
    """Every block that this output shows, with each section before its content."""
    for block in shown(blocks, output):
        yield block
        if isinstance(block, Section):
            yield from flattened(_content(block, output), output)


def _content(section: Section, output: Detail) -> Iterable[Block | None]:
    if not callable(section.blocks):
        return section.blocks
    return section.blocks() if output & Detail.FULL else ()
