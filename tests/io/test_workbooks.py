"""A workbook gives the table that its user sees, or a message that names the cause."""

import re
import zipfile

import openpyxl
import pytest

from tests.io.tables import rows
from woe_spark.errors import DataError
from woe_spark.values.text_types import ColumnUses

ROWS = [(["north", "south"][k // 10], "driver", 100 + k, k % 2) for k in range(20)]
LEARN = ColumnUses(learns_from=lambda column: True)


@pytest.fixture
def sheet():
    sheet = openpyxl.Workbook().active
    sheet.append(["region", "job", "amount", "bad"])
    for row in ROWS:
        sheet.append(row)
    return sheet


@pytest.fixture
def rows_of(read, tmp_path):
    def rows_of(sheet, *edits, uses=LEARN):
        """Each edit is a pattern and its replacement in the workbook's XML."""
        sheet.parent.save(tmp_path / "saved.xlsx")
        with (
            zipfile.ZipFile(tmp_path / "saved.xlsx") as saved,
            zipfile.ZipFile(tmp_path / "t.xlsx", "w") as edited,
        ):
            for name in saved.namelist():
                part = saved.read(name).decode()
                for pattern, replacement in edits:
                    part = re.sub(pattern, replacement, part)
                edited.writestr(name, part)
        return rows(read(tmp_path / "t.xlsx", uses))

    return rows_of


def test_a_merged_value_belongs_to_each_row_beside_it(sheet, rows_of):
    sheet.merge_cells("A2:A11")
    sheet.merge_cells("A12:A25")
    assert rows_of(sheet) == ROWS


def test_a_header_merged_down_is_no_row(sheet, rows_of):
    sheet.insert_rows(2)
    for column in "ABCD":
        sheet.merge_cells(f"{column}1:{column}2")
    assert rows_of(sheet) == ROWS


@pytest.mark.parametrize("saved", ["<v/>", "", "<v>0</v>"])
def test_a_formula_that_was_never_calculated_is_refused(sheet, rows_of, saved):
    sheet["C5"] = "=100+3"
    with pytest.raises(DataError, match=r"no saved value in column 'amount', as in C5.*save it"):
        rows_of(sheet, (r"</f><v ?(/>|></v>)", f"</f>{saved}"))


def test_calculated_and_unused_formulas_are_no_obstacle(sheet, rows_of, caplog):
    sheet["C5"] = "=100+3"
    assert rows_of(sheet, (r"</f><v ?(/>|></v>)", "</f><v>103</v>")) == ROWS
    assert rows_of(sheet, ('<c r="C5"', '<c r="C5" t="str"'))[3][2] is None
    assert len(rows_of(sheet, uses=ColumnUses(learns_from=lambda column: column == "job"))) == 20
    assert "no saved value in column 'amount'" in caplog.text


def test_an_escaped_line_end_is_trimmed(sheet, rows_of):
    sheet["B3"] = "driver_x000D_\n"
    sheet["C3"] = "101_x000D_"
    assert rows_of(sheet) == ROWS


def test_strict_open_xml_is_read(sheet, rows_of):
    strict = (
        r"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/",
        r"http://purl.oclc.org/ooxml/\1/",
    )
    assert rows_of(sheet, strict, ("<workbook ", '<workbook conformance="strict" ')) == ROWS


def test_totals_are_left_out(sheet, rows_of):
    sheet.append(["Total", None, 2190, 10])
    sheet.merge_cells("A22:B22")
    assert rows_of(sheet) == ROWS
