"""Stored levels, out-of-fold encoding and the pyspark.ml stages."""

import shutil

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator
from pytest import approx
from sklearn.metrics import roc_auc_score

import woe_spark as ws
from woe_spark.ml import WoeEncoder, WoeEncoderModel


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    shop = np.where(rng.random(60_000) < 0.3, 0, rng.integers(-1, 15_000, 60_000))
    return pd.DataFrame({"row": range(60_000), "shop": shop, "y": rng.integers(0, 2, 60_000)})


@pytest.mark.portable
def test_levels_beyond_the_driver_are_stored_beside_the_model_and_joined_back(spark, frame, shops, tmp_path):
    rules = {"method": "levels", "shrinkage": 2, "min_level_count": 2, "special": [-1]}
    fitted = ws.fit(frame(shops), target="y", include="shop", overrides={"shop": rules})
    fitted.save(tmp_path / "first" / "model.json")
    ws.load(tmp_path / "first" / "model.json").save(tmp_path / "model.json")
    model = ws.load(tmp_path / "model.json")

    is_rare = (shops.groupby("shop").y.transform("size") < 2) & (shops.shop != -1)
    bins = shops.shop.mask(is_rare, 10**9)
    events, size = shops.y.groupby(bins).sum(), shops.y.groupby(bins).size()
    half = 0.5 * ((events == 0) | (events == size))
    woe = (
        np.log((size - events + half) / (events + half) * events.sum() / (size - events).sum())
        * size
        / (size + 2)
    )
    iv = (((size - events) / (size - events).sum() - events / events.sum()) * woe).sum()
    assert model.features().iv[0] == approx(iv)
    assert model.mapping(spark).groupBy().sum("iv").collect()[0][0] == approx(iv)
    encoded = model.transform(frame(shops.astype({"shop": float}))).orderBy("row").toPandas()
    np.testing.assert_allclose(encoded.shop_woe, bins.map(woe), atol=1e-12)
    np.testing.assert_array_equal(model.transform(shops).shop_woe, encoded.shop_woe)

    shutil.rmtree(tmp_path / "levels")
    with pytest.raises(ws.DataError, match="levels of 'shop' are absent or incomplete"):
        ws.load(tmp_path / "model.json")


def test_a_rows_own_target_never_reaches_its_out_of_fold_woe(frame):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": range(1000), "c": rng.integers(0, 200, 1000).astype(str), "y": rng.integers(0, 2, 1000)}
    )

    def encode(rows):
        encoded = ws.out_of_fold(frame(rows), "y", keys="id", folds=3, binning={"method": "levels"})
        return encoded.toPandas().sort_values("id", ignore_index=True)

    with pytest.raises(ws.SettingsError, match="Pass keys"):
        ws.out_of_fold(frame(table), "y", include="c")
    encoded = encode(table)
    assert encoded[table.columns].equals(table)
    assert roc_auc_score(table.y, -encoded.c_woe) == approx(0.5, abs=0.05)
    flipped = encode(table.assign(y=table.y.mask(table.id == 0, 1 - table.y)))
    assert flipped.c_woe[0] == encoded.c_woe[0]
    assert not flipped.c_woe.equals(encoded.c_woe)


def test_the_stages_work_in_a_cross_validated_pipeline_and_survive_saving(frame, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    rows = frame({"x": x, "label": (rng.random(2000) < 0.1 + 0.7 * (abs(x) > 1)) * 1})
    WoeEncoder(event=1, binning={"max_bins": np.int64(4)}).setInputCols(["x"]).save(
        str(tmp_path / "estimator")
    )
    encoder = WoeEncoder.load(str(tmp_path / "estimator"))
    assert encoder.getOrDefault("binning") == {"max_bins": 4}
    pipeline = Pipeline(
        stages=[
            encoder,
            VectorAssembler(inputCols=["x_woe"], outputCol="features"),
            LogisticRegression(maxIter=2),
        ]
    )
    grid = [{encoder.binning: {"trend": trend}} for trend in ("ascending", "valley")]
    tuned = CrossValidator(
        estimator=pipeline,
        estimatorParamMaps=grid,
        evaluator=BinaryClassificationEvaluator(),
        numFolds=2,
        seed=0,
    ).fit(rows)
    assert tuned.bestModel.stages[0].model.features().trend[0] == "valley"
    tuned.bestModel.save(str(tmp_path / "model"))
    assert (
        PipelineModel.load(str(tmp_path / "model")).transform(rows).collect()
        == tuned.transform(rows).collect()
    )


def test_a_stage_saves_its_stored_levels(frame, shops, tmp_path):
    rows = frame(shops)
    stage = WoeEncoder(inputCols=["shop"], labelCol="y", binning={"method": "levels"}).fit(rows)
    stage.save(str(tmp_path / "stage"))
    loaded = WoeEncoderModel.load(str(tmp_path / "stage"))
    assert loaded.model.features().bins[0] == shops.shop.nunique()
    assert loaded.transform(rows).exceptAll(stage.transform(rows)).count() == 0
