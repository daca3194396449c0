"""Workbooks. A sheet is of bounded size, so it is read whole, with what openpyxl's reader passes over."""

import datetime as dt
import io
import logging
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import pyarrow as pa

from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.values.reading import BLANKS
from woe_spark.values.text_types import ColumnUses, TextTypes, is_used

from .column_types import Scanner, typed_rows
from .files import Files
from .header import Header, find_header, is_blank, is_totals
from .rows import Part, Rows

if TYPE_CHECKING:
    from woe_spark.settings import InputSettings

_log = logging.getLogger(__name__)

# For a table of values, Strict Open XML differs from the usual kind only in these names.
_STRICT = b"http://purl.oclc.org/ooxml/"
_USUAL_NAMES = {
    b"spreadsheetml/main": b"http://schemas.openxmlformats.org/spreadsheetml/2006/main",
    b"officeDocument/relationships": b"http://schemas.openxmlformats.org/officeDocument/2006/relationships",
}
# How a workbook stores a control character, such as a carriage return.
_ESCAPE = re.compile("_x(00[01][0-9A-Fa-f])_")
_NEVER_CALCULATED = re.compile(rb'fullCalcOnLoad="(1|true)"')


@dataclass(frozen=True)
class Sheet:
    """Rows and columns count from 0."""

    # All of one width. Of merged cells, only the first has the value.
    rows: list[list[str]]
    # The columns that hold true fractions, rather than text.
    fractions: set[int]
    # The column and the rows of each range of merged cells.
    merged: list[tuple[int, range]]
    # The row and the column of each formula that has no saved value.
    uncalculated: list[tuple[int, int]]


def read_workbook(files: Files, settings: "InputSettings", uses: ColumnUses, scanner: Scanner) -> Rows:
    if len(files.uris) > 1:
        raise SettingsError(f"{files} is {len(files.uris)} workbooks. Name one in input.path.")
    sheet = _read_sheet(files, settings)
    header = find_header(sheet.rows, settings, str(files))
    _require_values(sheet, header, files, settings, uses)
    if header is None:
        raise DataError(f"The sheet of {files} is empty. Name another in input.sheet.")
    if len(header.names) != len(sheet.rows[0]):
        raise SettingsError(
            f"input.columns has {len(header.names)} names, but {files} has {len(sheet.rows[0])} columns."
        )
    data = _data_rows(sheet, header)
    if data and is_totals(data[-1], data, str(files)):
        data.pop()
    columns = [pa.array([row[at] or None for row in data], pa.string()) for at in range(len(header.names))]
    texts = pa.table(columns, list(header.names))
    rows = Rows(texts.schema, [Part(files.uris[0])], partial(_held_columns, texts), is_held=True)
    printed = frozenset(header.names[position] for position in sheet.fractions)
    types = TextTypes(header.names, settings, uses, unnamed=header.unnamed, printed=printed)
    return typed_rows(rows, types, scanner)


def _held_columns(texts: pa.Table, _: Part, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    return iter(texts.select(columns).to_batches())


def _data_rows(sheet: Sheet, header: Header) -> list[list[str]]:
    """A value that is merged down a column belongs to each row beside it."""
    rows = {at: list(row) for at, row in enumerate(sheet.rows) if at >= header.height and not is_blank(row)}
    for column, spanned in sheet.merged:
        if spanned.start in rows and column < len(header.names):
            for at in filter(rows.__contains__, spanned):
                rows[at][column] = rows[spanned.start][column]
    return list(rows.values())


def _require_values(
    sheet: Sheet, header: Header | None, files: Files, settings: "InputSettings", uses: ColumnUses
) -> None:
    """A formula with no saved value would pass for a missing one."""
    from openpyxl.utils import get_column_letter

    names = header.names if header else ()
    uses = uses.among(names)
    first_rows = {column: row for row, column in reversed(sheet.uncalculated) if row >= settings.skip_rows}
    for column, row in sorted(first_rows.items()):
        name = names[column] if column < len(names) else None
        where = f"column {name!r}" if name else "a column"
        cell = f"{get_column_letter(column + 1)}{row + 1}"
        problem = f"{files} has formulas with no saved value in {where}, as in {cell}."
        remedy = "Open the workbook in Excel or LibreOffice and save it, or write values in their place."
        if name is None or (header and row < header.height) or is_used(name, settings, uses):
            raise DataError(f"{problem} {remedy}")
        _log.warning("%s The job does not use that column. %s", problem, remedy)


def _read_sheet(files: Files, settings: "InputSettings") -> Sheet:
    """Cells become text, as a column may mix numbers with text."""
    import openpyxl

    with Part(files.uris[0]).open() as file:
        content = file.read()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            index = b"".join(
                archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml")
            )
            usual = _from_strict(archive) if _STRICT in index else io.BytesIO(content)
        book = openpyxl.load_workbook(usual, read_only=True, data_only=True)
        for sheet in book.worksheets:
            # Some programs store a wrong size, which would cut the sheet short.
            sheet.reset_dimensions()
        sheet = _chosen({sheet.title: sheet for sheet in book.worksheets}, files, settings.sheet)
        values = list(sheet.iter_rows(values_only=True))
        merged, uncalculated = _layout(sheet, bool(_NEVER_CALCULATED.search(index)))
    except (zipfile.BadZipFile, KeyError, OSError, ElementTree.ParseError) as error:
        raise DataError(f"{files} is not an xlsx workbook: {error}. Save it as one.") from None
    rows = [[_text(value, settings.decimal_mark or ".") for value in row] for row in values]
    width = max((at + 1 for row in rows for at, cell in enumerate(row) if cell), default=0)
    fractions = {at for row in values for at, value in enumerate(row) if isinstance(value, float)}
    return Sheet([(row + [""] * width)[:width] for row in rows], fractions, merged, uncalculated)


def _from_strict(archive: zipfile.ZipFile) -> io.BytesIO:
    usual = io.BytesIO()
    with zipfile.ZipFile(usual, "w") as copy:
        for name in archive.namelist():
            part = archive.read(name)
            for strict, meant in _USUAL_NAMES.items():
                part = part.replace(_STRICT + strict, meant)
            copy.writestr(name, part)
    return usual


def _layout(sheet: Any, awaits_calculation: bool) -> tuple[list[tuple[int, range]], list[tuple[int, int]]]:
    """The merged cells and the formulas with no saved value, which openpyxl gives as empty cells."""
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    merged = []
    saved: dict[tuple[int, int], str | None] = {}
    number = 0
    with sheet._get_source() as source:
        for _, element in ElementTree.iterparse(source):
            space, _, tag = element.tag.rpartition("}")
            if tag == "mergeCell":
                left, top, _, bottom = range_boundaries(element.attrib["ref"])
                merged.append((left - 1, range(top - 1, bottom)))
            elif tag == "row":
                number = int(element.get("r", number + 1))
                for place, cell in enumerate(element, 1):
                    if cell.find(space + "}f") is not None:
                        column = coordinate_to_tuple(cell.attrib["r"])[1] if "r" in cell.attrib else place
                        value = cell.findtext(space + "}v")
                        # Only text can be empty and yet calculated.
                        saved[number - 1, column - 1] = value if value or cell.get("t") == "str" else None
                element.clear()
    # Some writers save 0 for every formula, and ask Excel to calculate them on opening.
    if awaits_calculation and set(saved.values()) == {"0"}:
        return merged, list(saved)
    return merged, [place for place, value in saved.items() if value is None]


def _chosen(sheets: dict[str, Any], files: Files, name: str | None) -> Any:
    if not sheets:
        raise DataError(f"{files} has no sheet of cells that can be read. Save it as an xlsx workbook.")
    if name is None:
        filled = [title for title, sheet in sheets.items() if _holds_a_table(sheet)] or list(sheets)
        if len(filled) > 1:
            raise SettingsError(f"{files} has the sheets {listing(filled)}. Name one in input.sheet.")
        return sheets[filled[0]]
    if name not in sheets:
        raise SettingsError(f"input.sheet = {name!r}, but the sheets of {files} are {listing(sheets)}.")
    return sheets[name]


def _holds_a_table(sheet: Any) -> bool:
    """False for a hidden sheet, and for notes in a single column."""
    rows = sheet.iter_rows(values_only=True)
    return sheet.sheet_state == "visible" and any(len(row) - row.count(None) > 1 for row in rows)


def _text(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        # Excel keeps 15 digits. Any beyond them are noise from its arithmetic.
        return format(value, ".15g").replace(".", decimal)
    if isinstance(value, dt.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value).strip(BLANKS)
    return "" if value is None else str(value)
