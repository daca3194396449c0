"""The same raw value gets the same bin in any batch, from any source, or an error names the column."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import woe_spark as ws
from tests.api.loans import in_pandas
from tests.awkward import OVERRIDES, as_pandas, training_rows
from tests.tables import counted, fitted

ORDERED = {
    "number": fitted(counted({0.5: (80, 20), 83.7: (20, 80), 1234.0: (50, 50)})),
    "date": fitted(counted({dt.date(1998, 8, 1): (80, 20), dt.date(2024, 2, 1): (20, 80)})),
}
SPELLINGS = {
    "number": ["83.70%", "1,234", "1.234", "0,5", "0.5", " 1234 ", "1,234.5", "1.234,5", "NA", "", "(5)"],
    "date": ["Aug-1998", "01/02/2024", "13/02/2024", "02/13/2024", "01.02.2024", "2024-02-01", "n/a"],
}


def labels(model, rows):
    return in_pandas(model.transform(rows, labels=True)).x_bin.tolist()


def labels_or_error(model, texts):
    try:
        return labels(model, pa.table({"x": texts}))
    except ws.DataError as error:
        assert "'x'" in str(error)
        return None


@given(st.sampled_from(list(ORDERED)), st.data())
def test_one_row_alone_is_binned_as_in_the_whole_table(kind, data):
    texts = data.draw(st.lists(st.sampled_from(SPELLINGS[kind]), min_size=2, max_size=4))
    if together := labels_or_error(ORDERED[kind], texts):
        assert [labels_or_error(ORDERED[kind], [text]) for text in texts] == [[one] for one in together]


def test_every_training_row_is_put_in_the_bin_that_counted_it():
    model = fitted(training_rows(), overrides=OVERRIDES)
    encoded = model.transform(as_pandas(training_rows()), labels=True)
    for name, bins in model.bins().query("count > 0").groupby("feature"):
        found = encoded.groupby(f"{name}_bin").agg(count=("y", "size"), woe=(f"{name}_woe", "max"))
        assert found.to_dict("index") == bins.set_index("bin")[["count", "woe"]].to_dict("index")


@pytest.mark.portable
def test_a_float32_is_the_number_that_its_user_sees(engine):
    rows = pd.DataFrame(counted({0.7: (2, 0), 0.8: (0, 2), -999.9: (1, 1)}))
    narrow = rows.astype({"x": np.float32})
    model = ws.fit(engine(narrow), "y", binning={"special": [-999.9], "method": "quantile"})
    assert model.bins().equals(ws.fit(rows, "y", binning={"special": [-999.9], "method": "quantile"}).bins())
    assert model.bins()["count"].tolist() == [2, 2, 2, 0]
    assert labels(model, engine(narrow)) == labels(model, engine(rows)) == labels(model, rows)


def test_a_model_of_padded_parquet_scores_a_csv_file(spark, tmp_path):
    rows = pd.DataFrame(counted({" 36 months": (80, 20), " 60 months": (20, 80)}))
    rows.to_parquet(tmp_path / "padded.parquet")
    rows.to_csv(tmp_path / "padded.csv", index=False)
    model = ws.fit(tmp_path / "padded.parquet", "y")
    assert labels(model, tmp_path / "padded.csv") == labels(model, rows) == rows.x.str.strip().tolist()


def test_times_that_to_pandas_left_in_tokyo_are_refused_until_they_get_their_zone(spark, tmp_path):
    midnight = dt.datetime(2024, 1, 1, tzinfo=dt.timezone.utc)
    times = pd.DataFrame(counted({midnight - dt.timedelta(hours=1): (8, 2), midnight: (2, 8)}))
    times.to_parquet(tmp_path / "times.parquet", coerce_timestamps="us")
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        frame = spark.read.parquet(str(tmp_path / "times.parquet"))
        model, local = ws.fit(frame, "y"), frame.toPandas()
        with pytest.raises(ws.DataError, match=r"'x' had a zone .* \.dt\.tz_localize\('Asia/Tokyo'\)"):
            model.transform(local)
        zoned = local.assign(x=local.x.dt.tz_localize("Asia/Tokyo"))
        assert labels(model, zoned) == labels(model, frame) == np.repeat(model.bins().bin[:2], 10).tolist()
    finally:
        spark.conf.set("spark.sql.session.timeZone", before)
