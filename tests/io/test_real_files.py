"""The public tables, against pandas told exactly how to read each."""

import pandas as pd
import pytest

from woe_spark.errors import DataError
from woe_spark.values.text_types import ColumnUses

HOUR, DAY = "発生時（始期）", "発生年月日（始期）"
STREET = "Hellersdorfer Promenade"

# The file, the settings that its errors must ask for in turn, and the same for pandas.
FILES = [
    ("titanic_train.csv", {}, {"converters": {"Name": str.strip}}),
    ("ibm_hr_attrition.csv", {}, {}),
    ("german_credit.csv", {}, {}),
    ("hmeq.csv", {}, {}),
    ("telco_churn.csv", {}, {"na_values": " "}),
    ("bank-full.csv", {}, {"sep": ";"}),
    ("winequality-white.csv", {}, {"sep": ";"}),
    ("breast_cancer.csv", {}, {}),
    ("CDNOW_master.txt", {}, {"sep": r"\s+", "dtype": {"customer_id": str}}),
    ("credit_record.zip", {"types": {"STATUS": "text"}}, {"dtype": {"STATUS": str}}),
    ("taiwan_default_two_headers.csv", {"skip_rows": 1}, {"skiprows": 1}),
    (
        "berlin_accidents_2019.csv",
        {"encoding": "cp1252", "null_values": [STREET]},
        {"encoding": "cp1252", "sep": ";", "decimal": ",", "na_values": STREET},
    ),
    (
        "tokyo_2021_car_breakins_cp932.csv",
        {"encoding": "cp932", "null_values": ["不明"]},
        {"encoding": "cp932", "na_values": "不明", "converters": {DAY: lambda day: pd.Timestamp(day).date()}},
    ),
]


@pytest.mark.parametrize(("name", "settings", "for_pandas"), FILES, ids=[name for name, *_ in FILES])
def test_reads_with_the_settings_that_the_errors_ask_for(read, data, name, settings, for_pandas):
    given = {}
    for setting, value in settings.items():
        with pytest.raises(DataError, match=rf"input\.{setting}"):
            read(data / name, **given)
        given[setting] = value
    found = read(data / name, **settings).to_arrow().to_pandas()
    expected = pd.read_csv(data / name, float_precision="round_trip", **for_pandas)
    assert found.isna().equals(expected.isna())
    pd.testing.assert_frame_equal(found.fillna(0), expected.fillna(0), check_dtype=False, check_exact=True)


def test_two_headers_are_noticed_whatever_the_job_needs(read, data):
    with pytest.raises(DataError, match=r"input\.skip_rows = 1"):
        read(data / "taiwan_default_two_headers.csv", ColumnUses(labels=["default payment next month"]))


def test_a_special_word_among_the_hours(read, data):
    uses = ColumnUses(learns_from=lambda column: True, special_words=lambda column: ["不明"])
    table = read(data / "tokyo_2021_car_breakins_cp932.csv", uses, encoding="cp932")
    assert table.numbers_with_words == {HOUR}
    hours = table.to_arrow()[HOUR].to_pylist()
    assert (hours.count("不明"), hours.count("17")) == (8, 143)
