"""The cells of a workbook's sheet as text, with what openpyxl's reader passes over."""

import datetime as dt
import io
import re
import zipfile
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.settings import InputSettings
from woe_spark.values.description import BLANKS

from .files import Files, open_bytes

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


def read_sheet(files: Files, settings: InputSettings) -> Sheet:
    """Cells become text, as a column may mix numbers with text."""
    import openpyxl

    with open_bytes(files.uris[0]) as file:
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
