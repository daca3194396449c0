import json

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from tests.api.loans import loans

pytestmark = pytest.mark.cluster
FEATURES = ["at", "code", "debt"]


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    mlflow = pytest.importorskip("mlflow")
    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/mlflow.db")
    return mlflow


def test_a_logged_card_scores_through_pyfunc_and_spark_udf(mlflow, spark, tmp_path):
    rows = loans().drop(columns="on")
    rows = rows.assign(x1=rows.x1.mask(rows.index % 9 == 0), x2=rows.x2.gt(0).map({True: "up", False: None}))
    result = ws.run(rows, "y", split={"keys": ["id"]})
    with mlflow.start_run() as started:
        uri = result.log_to_mlflow()
    logged = mlflow.get_run(started.info.run_id).data
    assert logged.metrics["holdout.gini"] == result.metrics["holdout"]["gini"]
    assert logged.params["target.column"] == "y"
    files = {one.path for one in mlflow.artifacts.list_artifacts(run_id=started.info.run_id)}
    assert {"report.html", "scorecard.json", "metrics.json"} <= files

    features, expected = ["x0", "x1", "x2"], result.card.score(rows).drop(columns=rows.columns).fillna("")
    pd.testing.assert_frame_equal(mlflow.pyfunc.load_model(uri).predict(rows[features]), expected)
    rows.to_parquet("rows.parquet")
    score = mlflow.pyfunc.spark_udf(spark, uri, env_manager="local")
    scored = spark.read.parquet(f"{tmp_path}/rows.parquet").select("id", score(*features).alias("card"))
    found = scored.orderBy("id").select("card.*").toPandas()
    pd.testing.assert_frame_equal(found, expected)


def timed_run(**options):
    """On the hour of the day in UTC, a level that looks like a number or a gap, and two with one reason."""
    rng = np.random.default_rng(0)
    hours = rng.integers(0, 24, 3000)
    code = rng.choice(["007", "7", "None"], 3000)
    debt = rng.integers(0, 5, 3000)
    risk = hours / 6 + (code == "007") - (code == "None") + debt / 2 - 3
    at = pd.Timestamp("2024-11-03", tz="UTC") + pd.to_timedelta(hours, "h")
    rows = pd.DataFrame({"at": at, "code": code, "debt": debt, "y": rng.logistic(size=3000) < risk})
    scorecard = {"reasons": {"code": "Debt", "debt": "Debt"}}
    cuts = {"at": {"cuts": ["2024-11-03 06:00:00", "2024-11-03 15:00:00"]}}
    result = ws.run(rows, "y", include=FEATURES, overrides=cuts, scorecard=scorecard, **options)
    return result, rows.drop(columns="y").drop_duplicates("at").sort_values("at", ignore_index=True)


def expected_of(result, rows):
    return result.card.score(rows).drop(columns=rows.columns).fillna("")


def test_a_server_takes_csv_and_milliseconds_and_a_run_takes_two_cards(mlflow):
    from mlflow.pyfunc.scoring_server import invocations

    result, rows = timed_run()
    with mlflow.start_run() as started:
        uri = result.log_to_mlflow()
        timed_run(binning={"max_bins": 3})[0].log_to_mlflow()
        assert mlflow.active_run().info.run_id == started.info.run_id
    assert mlflow.search_runs()["tags.woe_spark.model_hash"].nunique() == 2
    model = mlflow.pyfunc.load_model(uri)
    as_json = json.dumps({"dataframe_split": json.loads(rows.to_json(orient="split", date_format="iso"))})
    assert ".000Z" in as_json
    for body, kind in ((rows.to_csv(index=False), "text/csv"), (as_json, "application/json")):
        answer = invocations(body, kind, model, model.metadata.get_input_schema())
        found = pd.DataFrame(json.loads(answer.response)["predictions"])
        pd.testing.assert_frame_equal(found, expected_of(result, rows))


def test_spark_udf_scores_the_same_moments_in_any_zone(mlflow, spark, tmp_path):
    result, rows = timed_run()
    rows.to_parquet("rows.parquet", coerce_timestamps="us")
    frame = spark.read.parquet(f"{tmp_path}/rows.parquet")
    score = mlflow.pyfunc.spark_udf(spark, result.log_to_mlflow(), env_manager="local")

    def scores(zone, frame):
        spark.conf.set("spark.sql.session.timeZone", zone)
        scored = frame.select("at", score().alias("card")).orderBy("at")
        return [row.card.score for row in scored.collect()]

    before = spark.conf.get("spark.sql.session.timeZone")
    try:
        for zone in ("Asia/Tokyo", "-03:00"):
            assert scores(zone, frame) == expected_of(result, rows).score.tolist()
        # On that day these clocks show 01:00 twice, once on each side of a cut.
        with pytest.raises(Exception, match="the hour that clocks repeat"):
            scores("America/New_York", frame)
    finally:
        spark.conf.set("spark.sql.session.timeZone", before)
