import datetime as dt

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx

import woe_spark as ws
from tests.api.loans import in_pandas, loans
from tests.awkward import training_rows


def ids(table, **settings):
    return [set(in_pandas(part).id) for part in ws.split(table, **settings)]


@pytest.mark.portable
def test_a_split_depends_on_values_alone_and_never_on_the_target(engine):
    rows = loans()
    train, holdout = ids(engine(rows), keys="id")
    assert len(holdout) == approx(900, abs=75) and train == set(rows.id) - holdout
    assert sorted(number - 2**60 for number in holdout)[:5] == [0, 1, 2, 7, 8]  # no release may move a row
    changed = rows.assign(y=1 - rows.y)[["y", "on", "id", "x2", "x1", "x0"]][::-1]
    assert ids(engine(changed), target="y") == ids(rows, target="y")
    with pytest.raises(ws.SettingsError, match="names the target"):
        ws.split(engine(rows), keys=["id", "y"], target="y")


@pytest.mark.portable
def test_numpy_hashes_every_type_as_spark_does(spark, tmp_path):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("aé東 "), size)) for size in rng.integers(0, 90, 2000)]
    rows = training_rows().append_column("text", [texts]).append_column("id", [np.arange(2000)])
    pq.write_table(rows, tmp_path / "rows.parquet")
    frame = spark.read.parquet(str(tmp_path / "rows.parquet"))
    for options in ({"target": "y"}, {"keys": "text"}):
        on_spark = {row.id for row in ws.split(frame, **options)[1].select("id").collect()}
        assert on_spark == set(ws.split(rows, **options)[1]["id"].to_pylist())


def test_the_width_of_a_type_moves_no_row():
    keys = pa.array([None, *range(-500, 500)])
    kinds = (pa.int16(), pa.float32(), pa.float64(), pa.decimal128(22, 0), pa.decimal128(22, 2), pa.string())
    columns = [keys, *(keys.cast(kind) for kind in kinds), keys.cast(pa.string()).dictionary_encode()]
    found = [ids(pa.table({"key": column, "id": range(1001)}), keys="key") for column in columns]
    assert all(one == found[0] for one in found)


def test_keys_with_a_date_give_three_samples_which_are_those_of_run(engine):
    rows, start = loans(), dt.date(2024, 4, 4)
    later = set(rows.id[rows.on >= start])
    assert ids(engine(rows), date="on", holdout_from=start)[1] == later
    settings = {"keys": "id", "date": "on", "holdout_from": start}
    parts = ids(engine(rows), **settings)
    assert parts == [*(part - later for part in ids(rows, keys="id")), later]
    metrics = ws.run(engine(rows), "y", split=settings).metrics
    for name, part in zip(("train", "holdout", "out_of_time"), parts, strict=True):
        assert (metrics[name]["rows"]["used"], metrics[name]["events"]) == (
            len(part),
            rows.y[rows.id.isin(part)].sum(),
        )


def test_a_row_without_a_date_and_an_empty_sample_are_errors(engine):
    rows, settings = loans(), {"date": "on", "holdout_from": dt.date(2030, 1, 1)}
    with pytest.raises(ws.DataError, match="There are no holdout rows"):
        ws.run(engine(rows), "y", split=settings)
    with pytest.raises(ws.DataError, match="A row has no 'on' to split by"):
        ws.run(engine(rows.assign(on=rows.on.mask(rows.index == 7, None))), "y", split=settings)
    with pytest.raises(ws.SettingsError, match="Pass keys="):
        ws.split(engine(rows))
