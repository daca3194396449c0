"""Finding the delimiter and the header."""

import pytest

from woe_spark.errors import DataError, SettingsError
from woe_spark.io.delimited import find_layout
from woe_spark.settings import InputSettings

BODY = "id,amount,name,y\n1,2.5,Ann,0\n2,3.5,Bob,1\n3,4.5,Cy,0\n"


@pytest.fixture
def head_of(write):
    def head_of(text, **given):
        settings = InputSettings.parse(given)
        return find_layout(f"file://{write(text)}", len(text), settings)

    return head_of


@pytest.mark.parametrize(
    ("text", "delimiter", "names"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", ";", ("a", "b")),
        ("a\tb, c\n1\t2, 3\n4\t5\n", "\t", ("a", "b, c")),
        ('"a;1","b"\nx;y,z\n', ",", ("a;1", "b")),
        ("full name\nAnn Lee\nBob Ray\n", ",", ("full name",)),
        ("first name, age\nAnn Lee, 3\n", ",", ("first name", "age")),
        ("a b c\n1 2 3\n", "spaces", ("a", "b", "c")),
        ("a|b\n1|2\n", "|", ("a", "b")),
        ("a\nx;y\nz\nw\n", ",", ("a",)),
        ("sep=;\na;b\n1;2\n", ";", ("a", "b")),
        ('\ufeff\n"a" , b ,\r\n1,2,3\r\n', ",", ("a", "b", "column_3")),
        ("0,1,2\n5,6,7\n", ",", ("0", "1", "2")),
        ("a,b,c\n?,?,?\n1,2,3\n4,5,6\n", ",", ("a", "b", "c")),
        (",b,a\nx,y,z\nu,v,w\n", ",", ("column_1", "b", "a")),
    ],
)
def test_delimiter_and_names(head_of, text, delimiter, names):
    head = head_of(text)
    assert (head.dialect.delimiter, head.names) == (delimiter, names)


@pytest.mark.parametrize(
    ("above", "rows"),
    [
        ("Loan book\n\n", 2),
        ("Loan book,,,\n,,,\n", 2),
        ("Exported,2024-01-31,,\nBy,Ann,,\n", 2),
        ("Exported: 2024-01-31\nRows,3\n\n", 3),
        ("X1,X2,X3,Y\n", 1),
        ("Loan,,Person,\n", 1),
    ],
)
def test_rows_above_the_header_name_the_setting(head_of, above, rows):
    with pytest.raises(DataError, match=f"input.skip_rows = {rows}\\."):
        head_of(above + BODY)
    assert head_of(above + BODY, skip_rows=rows).names == ("id", "amount", "name", "y")


def test_a_file_without_a_header_needs_columns(head_of):
    text = BODY.partition("\n")[2]
    with pytest.raises(DataError, match=r"no header.*input\.columns"):
        head_of(text)
    assert head_of(text, columns=list("abcd")).offset == 0
    assert head_of(text, skip_rows=0).names == ("1", "2.5", "Ann", "0")


def test_mistakes(head_of):
    with pytest.raises(DataError, match="repeats 'a', 'A'"):
        head_of("a,A,b\n1,2,3\n")
    with pytest.raises(SettingsError, match=r"not 'sep'.*input\.delimiter"):
        head_of(BODY, options={"sep": ";"})
    with pytest.raises(SettingsError, match="not an encoding"):
        head_of(BODY, encoding="klingon")
