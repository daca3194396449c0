"""Workbooks. Spark has no reader for them and a sheet is of bounded size, so the driver reads it."""

import logging

from pyspark.sql import SparkSession

from woe_spark.engines.spark.table import SparkTable
from woe_spark.errors import DataError, SettingsError
from woe_spark.settings import InputSettings
from woe_spark.values.needs import Needs
from woe_spark.values.text_types import is_used

from .columns import TextColumns
from .files import Files
from .header import Header, find_header, is_blank
from .totals import is_totals
from .workbook import Sheet, read_sheet

_log = logging.getLogger(__name__)


def read_excel(spark: SparkSession, files: Files, settings: InputSettings, needs: Needs) -> SparkTable:
    columns, rows = sheet_table(files, settings, needs)
    frame = spark.createDataFrame(rows, ", ".join(f"{cell} string" for cell in columns.cells.values()))
    return columns.typed(frame, columns.survey_rows(rows))


def sheet_table(
    files: Files, settings: InputSettings, needs: Needs
) -> tuple[TextColumns, list[list[str | None]]]:
    """The sheet's columns and its rows of data."""
    if len(files.uris) > 1:
        raise SettingsError(f"{files} is {len(files.uris)} workbooks. Name one in input.path.")
    sheet = read_sheet(files, settings)
    header = find_header(sheet.rows, settings, str(files))
    _require_values(sheet, header, files, settings, needs)
    if header is None:
        raise DataError(f"The sheet of {files} is empty. Name another in input.sheet.")
    if len(header.names) != len(sheet.rows[0]):
        raise SettingsError(
            f"input.columns has {len(header.names)} names, but {files} has {len(sheet.rows[0])} columns."
        )
    rows = _data_rows(sheet, header)
    if rows and is_totals(rows[-1], rows, str(files)):
        rows.pop()
    cells = {name: f"c{position}" for position, name in enumerate(header.names)}
    printed = frozenset(header.names[position] for position in sheet.fractions)
    columns = TextColumns(cells, settings, needs, unnamed=header.unnamed, printed=printed)
    return columns, [[cell or None for cell in row] for row in rows]


def _data_rows(sheet: Sheet, header: Header) -> list[list[str]]:
    """A value that is merged down a column belongs to each row beside it."""
    rows = {at: list(row) for at, row in enumerate(sheet.rows) if at >= header.height and not is_blank(row)}
    for column, spanned in sheet.merged:
        if spanned.start in rows and column < len(header.names):
            for at in filter(rows.__contains__, spanned):
                rows[at][column] = rows[spanned.start][column]
    return list(rows.values())


def _require_values(
    sheet: Sheet, header: Header | None, files: Files, settings: InputSettings, needs: Needs
) -> None:
    """A formula with no saved value would pass for a missing one."""
    from openpyxl.utils import get_column_letter

    names = header.names if header else ()
    needs = needs.among(names)
    first_rows = {column: row for row, column in reversed(sheet.uncalculated) if row >= settings.skip_rows}
    for column, row in sorted(first_rows.items()):
        name = names[column] if column < len(names) else None
        where = f"column {name!r}" if name else "a column"
        cell = f"{get_column_letter(column + 1)}{row + 1}"
        problem = f"{files} has formulas with no saved value in {where}, as in {cell}."
        remedy = "Open the workbook in Excel or LibreOffice and save it, or write values in their place."
        if name is None or (header and row < header.height) or is_used(name, settings, needs):
            raise DataError(f"{problem} {remedy}")
        _log.warning("%s The job does not use that column. %s", problem, remedy)
