import bz2
import csv
import datetime as dt
import gzip
import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.io.tables import as_csv, rows, types
from tests.spellings import SPELLINGS
from woe_spark.errors import DataError, SettingsError
from woe_spark.io.delimited import Dialect, Layout
from woe_spark.scans.batch import MAX_CELL_LENGTH
from woe_spark.values.text_types import ColumnUses

CLEAN = 'name,n,x\n"Müller, ""A""",1,2.5\n#b\\,2,\nZoë,,4.5\nlast,4,5.5\n'
ROWS = [('Müller, "A"', 1, 2.5), ("#b\\", 2, None), ("Zoë", None, 4.5), ("last", 4, 5.5)]
MESSY = (
    '\ufeff"name" ; n ;x ;\r\n "Müller, ""A""" ; 1 ;"2,5";\r\n\r\n#b\\;" 2 ";"";\n   \r\n'
    ";;;\r\nZoë;NA;4,5;\r\nlast;4;5,5;"
)
FILLER = "".join(f"{number},{number}\n" for number in range(20))


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def test_spellings(read, write):
    table = read(write(as_csv({name: cells for name, (cells, _) in SPELLINGS.items()})))
    found = dict(zip(table.names, map(list, zip(*rows(table), strict=True)), strict=True))
    assert repr(found) == repr({name: values for name, (_, values) in SPELLINGS.items()})


@pytest.mark.parametrize("above", [0, 30])
@pytest.mark.parametrize(
    "cell", ["x" * (MAX_CELL_LENGTH + 5), '"' + "x," * MAX_CELL_LENGTH + '"'], ids=["bare", "quoted"]
)
def test_a_cell_beyond_the_limit_is_refused(read, write, large, above, cell):
    with pytest.raises(DataError, match="more than 1,000,000 characters"):
        read(write("a,b\n" + "1,2\n" * above + f"3,{cell}\n"))


@pytest.mark.parametrize("size", ["small", "large"])
def test_a_messy_file_reads_as_the_clean_one(read, write, request, size):
    if size == "large":
        request.getfixturevalue("large")
    table = read(write(MESSY))
    assert (table.names, types(table)) == (["name", "n", "x"], ["string", "int64", "double"])
    assert rows(table) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("a [1] é/t.CSV", CLEAN.replace("\n", "\r"), {}),
        ("t.tsv.gz", gzip.compress(MESSY.replace(";", "\t").encode()), {}),
        ("t.csv.bz2", bz2.compress(CLEAN.encode()), {}),
        ("t.zip", zipped({"in/t.csv": CLEAN, "__MACOSX/in/._t.csv": "?"}), {}),
        ("t.csv", CLEAN.replace('""A""', '\\"A\\"'), {"options": {"escape": "\\"}}),
        ("t.txt", MESSY.replace(";", "||"), {"delimiter": "||"}),
        ("t.csv", "Title\n \n\n,,\n" + CLEAN, {"skip_rows": 4}),
        ("t.csv", "Title\n \n\n,,\n" + CLEAN, {"skip_rows": 4, "options": {"multiLine": True}}),
        ("t", "\ufeff" + CLEAN.partition("\n")[2], {"format": "csv", "columns": ["name", "n", "x"]}),
        ("t.csv", CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
    ids=[
        "path",
        "gzip",
        "bzip2",
        "zip",
        "escape",
        "delimiter",
        "title",
        "title multiline",
        "no header",
        "utf-16",
    ],
)
def test_other_forms(read, write, name, content, settings):
    assert rows(read(write(content, name), **settings)) == ROWS


def test_settings_settle_what_is_ambiguous(read, write):
    path = write("a;b;c;d\n1.234;01/02/24;3-Feb-75;2024-01-31 23:00:00+01:00\n-999;;;\n")
    table = read(path, decimal=",", date_order="dmy", null_values=[-999])
    assert rows(table) == [
        (
            1234,
            dt.date(2024, 2, 1),
            dt.date(1975, 2, 3),
            dt.datetime(2024, 1, 31, 22, tzinfo=dt.timezone.utc),
        ),
        (None, None, None, None),
    ]


def test_a_date_that_does_not_exist_is_an_error(read, write):
    with pytest.raises(DataError, match="'d' holds '31/02/2024'"):
        rows(read(write("d\n31/02/2024\n")))


def test_scoring_parses_by_the_model_and_keeps_the_rest(read, write):
    uses = ColumnUses(
        typed={"grade": "text", "n": "number", "hour": "number", "absent": "date"},
        special_words=lambda column: ["不明", "NA"] if column == "hour" else [],
    )
    path = write('grade,n,hour,id,zip,note,day\n1,007,"1,5",9,01234,NA,2021/6/1\n2,,NA,8,1,"a ",2021/6/2\n')
    table = read(path, uses)
    assert rows(table) == [
        ("1", 7, "1.5", 9, "01234", "NA", "2021/6/1"),
        ("2", None, "NA", 8, "1", "a ", "2021/6/2"),
    ]
    assert table.numbers_with_words == {"hour"}


def test_a_filter_compares_parsed_values(read, write):
    path = write("day,n\n2021/6/1,1\n2021/10/2,2\n")
    assert rows(read(path, ColumnUses(), filter="day >= '2021-07-01'")) == [(dt.date(2021, 10, 2), 2)]
    with pytest.raises(SettingsError, match=r"input\.filter.*dya"):
        read(path, filter="dya > 1")


@pytest.mark.parametrize("field", ["x\ny", "x\ny,z\n", 'x\ny,"z"'])
def test_a_quoted_line_break_far_down(read, write, large, field):
    path = write(as_csv({"a": range(21), "b": [*range(20), field]}))
    assert rows(read(path, ColumnUses()))[19:] == [(19, "19"), (20, field)]


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (b"20,oops\n", r"column 'b'.*'oops'"),
        (b"20,1,2\n", "a row without the 2 fields.*'20,1,2'"),
        (b"20\n21,1\n", "a row without the 2 fields.*'20'"),
        (b"20,\xe9\n", r"is not utf-8.*input\.encoding"),
    ],
)
def test_a_fault_in_the_last_rows_is_found(read, write, large, end, message):
    with pytest.raises(DataError, match=message):
        read(write(f"a,b\n{FILLER}".encode() + end))


@pytest.mark.parametrize(("end", "message"), [("2,y", "never closes"), ('2,"y"', "not closed where it ends")])
@pytest.mark.parametrize("above", ["", FILLER * 10], ids=["in the head", "far down"])
def test_an_open_quote_does_not_swallow_rows(read, write, large, above, end, message):
    with pytest.raises(DataError, match=message):
        read(write(f'a,b\n{above}1,"x\n{end}\n'))


def test_a_replacement_character_in_a_sound_file_is_text(read, write):
    assert rows(read(write("a\n\ufffd\n"))) == [("\ufffd",)]


def test_utf16_is_not_guessed(read, write):
    with pytest.raises(DataError, match=r"is not utf-8.*input\.encoding"):
        read(write(CLEAN.encode("utf-16")))


def test_microsofts_cp932(read, write):
    assert rows(read(write("名\n①髙～\n".encode("cp932")), encoding="cp932")) == [("①髙～",)]


def test_a_folder_with_titles_partitions_and_split_files(read, write, large, tmp_path):
    write(f"March\na,b\n{FILLER}", "in/shop=01/1.csv")
    write("April\n\na,b\n20,20\n", "in/shop=02/1.csv")
    write("", "in/shop=02/2.csv")
    write("not data", "in/_SUCCESS")
    expected = [(number, number, "01") for number in range(20)] + [(20, 20, "02")]
    assert sorted(rows(read(tmp_path / "in", skip_rows=1, filter="a > 0"))) == expected[1:]


def test_files_whose_columns_differ_in_order_are_refused(read, write, tmp_path):
    write("a,b\n1,2\n", "1.csv")
    write("a,b\n3,4\n", "2.csv")
    write("b,a\n6,5\n", "3.csv")
    assert sorted(rows(read(tmp_path / "[12].csv"))) == [(1, 2), (3, 4)]
    with pytest.raises(DataError, match=r"1\.csv and .*3\.csv do not have the same columns"):
        read(tmp_path)


def test_files_without_data(read, write, tmp_path):
    assert rows(read(write("a,b\n"))) == []
    with pytest.raises(DataError, match="is empty"):
        read(write(""))
    with pytest.raises(DataError, match="start with _ or a dot are ignored"):
        read(write("a\n1\n", "_hidden.csv"))
    with pytest.raises(DataError, match="There is no file at"):
        read(tmp_path / "absent.csv")
    with pytest.raises(SettingsError, match=r"input\.types names 'amont'.*'amount'"):
        read(write("amount\n1\n"), types={"amont": "text"})


@given(
    st.lists(st.tuples(*[st.text('ab ,;"\r\né', max_size=4)] * 3), max_size=8),
    st.sampled_from(["", " "]),
    st.integers(1, 8),
)
def test_any_table_that_python_writes_is_read_back(table, padding, lines_per_block):
    def field(cell):
        needs_quotes = cell != cell.strip(" ") or any(mark in cell for mark in ',"\r\n')
        return padding + ('"' + cell.replace('"', '""') + '"' if needs_quotes else cell) + padding

    text = "".join(",".join(map(field, row)) + "\r\n" for row in table)
    if not padding:
        assert [tuple(row) for row in csv.reader(io.StringIO(text, newline=""))] == table
    lines = text.splitlines(keepends=True)
    blocks = ["".join(lines[at : at + lines_per_block]) for at in range(0, len(lines), lines_per_block)]
    layout = Layout("t.csv", Dialect(","), ("a", "b", "c"))
    found = [row for batch in layout.batches(blocks, ["c", "a"], True) for row in batch.to_pylist()]
    assert found == [{"c": c or None, "a": a or None} for a, b, c in table if (a + b + c).strip(" ")]


def test_a_cut_inside_quotes_makes_no_rows_of_the_lines_there(read, write, large):
    assert len(read(write(f"a,b\n{FILLER}")).pieces) > 1
    path = write(f'a,b\n{FILLER}20,"{FILLER}"\n')
    assert rows(read(path, ColumnUses()))[19:] == [(19, "19"), (20, FILLER)]


def test_quotes_inside_a_field_are_text(read, write):
    path = write('size,kind\n5" nail,a\n"5" nail,b\n')
    assert rows(read(path)) == [('5" nail', "a"), ('"5" nail', "b")]


@pytest.mark.parametrize("amount", ["11.77", "11,77"])
def test_columns_aligned_with_spaces(read, write, amount):
    text = f' id  town  amount\r\n 001 Ulm   {amount} \r\n 002 "Bad Ems"\t5\r\n'
    assert rows(read(write(text, "t.txt"))) == [("001", "Ulm", 11.77), ("002", "Bad Ems", 5)]
    with pytest.raises(DataError, match=r"a row without the 3 fields.*'003 +7'"):
        read(write(text + " 003       7\r\n", "t.txt"), delimiter="spaces")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.zip", zipped({"a.csv": CLEAN, "b.csv": CLEAN}), r"holds 'a.csv', 'b.csv'.*Unzip it"),
        ("t.zip", zipped({"a.parquet": "PAR1"}), "Unzip it"),
        ("t.zip", zipped({"a.csv": CLEAN})[:-30], "damaged or not a zip"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
    ],
    ids=["two files", "parquet", "cut zip", "cut gzip"],
)
def test_archives_that_cannot_be_read(read, write, name, content, message):
    with pytest.raises(DataError, match=message):
        read(write(content, name))


def test_a_store_of_fsspecs(read, large):
    import fsspec

    fsspec.filesystem("memory").pipe("/reading/day=1/t.csv", f"a,b\n{FILLER}".encode())
    assert rows(read("memory://reading")) == [(number, number, 1) for number in range(20)]
