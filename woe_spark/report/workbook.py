"""A report's tables as one Excel workbook, in which numbers are numbers and text is never a formula."""

import datetime as dt
import io
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from woe_spark.findings import worst_first
from woe_spark.results import Undefined

from .document import Column, Detail, Number, Report, Table, flattened, unmarked

# Excel's limits.
_MAX_ROWS = 1_048_576
_MAX_LETTERS = 32_767
_MAX_HEIGHT = 409
# What XML cannot hold or keep, and an underscore that Excel would read as the start of such an escape.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_WIDEST_COLUMN = 80
_LINE_HEIGHT = 15
_CUT = "… (the rest is in the CSV files)"
_UNDATED = dt.datetime(1980, 1, 1)
_SAVED_AT = re.compile(rb"(<dcterms:modified[^>]*>)[^<]*")
_DECIMALS = re.compile(r"[+,]*\.(\d)([f%])")
_FINDING_COLUMNS = (
    Column("Feature", "feature", "text"),
    Column("Finding", "text", "text"),
    Column("Severity", lambda finding: finding.severity.value, "word"),
    Column("What to do", "action", "text"),
    Column("Code", "code", "word"),
)

# A column's title, and how many earlier columns of its table have the same.
_Heading = tuple[str, int]


@dataclass
class _Sheet:
    """The rows of one or more tables, whose columns are matched by their titles."""

    headings: dict[_Heading, None] = field(default_factory=dict)
    rows: list[dict[_Heading, Number]] = field(default_factory=list)

    def add(self, columns: Sequence[Column], rows: Sequence[Any]) -> None:
        titles = list(_titles(columns))
        headings = [(title, titles[:place].count(title)) for place, title in enumerate(titles)]
        self.headings |= dict.fromkeys(headings)
        for row in rows:
            values = (value for column in columns for value in _values(column, row))
            self.rows.append(dict(zip(headings, values, strict=True)))


def as_workbook(report: Report) -> bytes:
    """The tables that name a sheet, uncut, and the findings. The same report gives the same bytes."""
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    book.properties.creator = "woe_spark"
    book.properties.created = _UNDATED
    for name, sheet in _sheets(report):
        _fill(book.create_sheet(name), sheet)
    content = io.BytesIO()
    book.save(content)
    return _without_times(content)


def _sheets(report: Report) -> list[tuple[str, _Sheet]]:
    sheets: dict[str, _Sheet] = {}
    for table in flattened([*report.blocks, report.settings], Detail.WORKBOOK):
        if isinstance(table, Table) and table.sheet:
            rows = table.rows if table.total is None else [*table.rows, table.total]
            sheets.setdefault(table.sheet, _Sheet()).add(table.shown_columns(Detail.WORKBOOK), rows)
    findings = _Sheet()
    findings.add(_FINDING_COLUMNS, worst_first(report.findings))
    named = list(sheets.items())
    named.insert(1, ("Findings", findings))
    return named


def _titles(columns: Sequence[Column]) -> Iterator[str]:
    """The ends of an interval are named after the figure to their left."""
    figure = ""
    for column in columns:
        if column.interval:
            yield f"{figure or column.title}, low"
            yield f"{figure or column.title}, high"
        else:
            figure = column.title
            yield figure


def _values(column: Column, row: Any) -> list[Number]:
    value = column.value(row)
    number = value if isinstance(value, Number) else Number(value, column.spec)
    parts = [number.value]
    if column.interval:
        parts = list(number.value) if isinstance(number.value, list | tuple) else [None, None]
    # numpy's numbers become Python's.
    return [Number(part.item() if hasattr(part, "item") else part, number.spec) for part in parts]


def _fill(page: Any, sheet: _Sheet) -> None:
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    page.freeze_panes = "A2"
    titles = []
    for place, heading in enumerate(sheet.headings, 1):
        values = [row[heading].value for row in sheet.rows[:200] if heading in row]
        width = max(10, len(heading[0]), *map(_width, values))
        page.column_dimensions[get_column_letter(place)].width = min(width + 2, _WIDEST_COLUMN)
        title = _text_cell(page, heading[0])
        title.font = Font(name="Calibri", size=11, bold=True)
        title.alignment = Alignment("right" if _holds_numbers(values) else "left")
        titles.append(title)
    page.append(titles)
    fitting = sheet.rows[: _MAX_ROWS - 2]
    for number, row in enumerate(fitting, 2):
        longest = max((len(one.value) for one in row.values() if isinstance(one.value, str)), default=0)
        if longest > _WIDEST_COLUMN:
            # LibreOffice does not always make room for wrapped text.
            lines = math.ceil(longest / _WIDEST_COLUMN)
            page.row_dimensions[number].height = min(lines * _LINE_HEIGHT, _MAX_HEIGHT)
        page.append([_cell(page, row[heading]) if heading in row else None for heading in sheet.headings])
    if len(fitting) < len(sheet.rows):
        page.append(
            [f"The last {len(sheet.rows) - len(fitting):,} rows do not fit. The CSV files have them."]
        )


def _holds_numbers(values: Sequence[Any]) -> bool:
    filled = [value for value in values if _width(value)]
    return bool(filled) and all(isinstance(value, int | float) for value in filled)


def _width(value: Any) -> int:
    if value is None or isinstance(value, Undefined):
        return 0
    return len(f"{value:,.2f}" if isinstance(value, int | float) else unmarked(value))


def _cell(page: Any, number: Number) -> Any:
    """An undefined figure is an empty cell."""
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment

    value = number.value
    if value is None or isinstance(value, Undefined) or value == "" or value != value:
        return None
    if not isinstance(value, int | float):
        return _text_cell(page, unmarked(value))
    if math.isinf(value):
        cell = _text_cell(page, str(value))
        cell.alignment = Alignment("right")
        return cell
    cell = WriteOnlyCell(page, value)
    cell.number_format = _number_format(value, number.spec)
    if number.spec == "text":
        cell.alignment = Alignment("left")
    if isinstance(value, float):
        # openpyxl writes 16 digits, and a cut-off or a bin's edge may need 17.
        cell.value = repr(value)
        cell.data_type = "n"
    return cell


def _number_format(value: float, spec: str) -> str:
    """It only limits the digits that are displayed."""
    if decimals := _DECIMALS.fullmatch(spec):
        digits = f"0.{'0' * int(decimals[1])}".rstrip(".")
        return f"{digits}%" if decimals[2] == "%" else digits
    if spec == "exact" or value == round(value):
        return "General"
    if abs(value) < 0.0001:
        return "0.00E+00"
    return "0.0000" if abs(value) < 1_000 else "#,##0.00"


def _text_cell(page: Any, text: str) -> Any:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment

    text = _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if len(text) > _MAX_LETTERS:
        text = text[: _MAX_LETTERS - len(_CUT)] + _CUT
    cell = WriteOnlyCell(page, text)
    cell.data_type = "s"
    if len(text) > _WIDEST_COLUMN:
        cell.alignment = Alignment(wrap_text=True)
    # The quote prefix keeps it text even when someone edits the cell.
    cell.quotePrefix = text.startswith(("=", "+", "-", "@"))
    return cell


def _without_times(content: io.BytesIO) -> bytes:
    result = io.BytesIO()
    with zipfile.ZipFile(content) as source, zipfile.ZipFile(result, "w") as target:
        for name in source.namelist():
            part = source.read(name)
            if name == "docProps/core.xml":
                part = _SAVED_AT.sub(rb"\g<1>1980-01-01T00:00:00Z", part)
            target.writestr(zipfile.ZipInfo(name), part, zipfile.ZIP_DEFLATED)
    return result.getvalue()
