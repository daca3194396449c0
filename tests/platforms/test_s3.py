"""Against a real S3 server."""

import logging
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import woe_spark as ws
from tests import s3_server
from tests.api.loans import loans
from woe_spark.errors import SettingsError
from woe_spark.storage.folder import OutputFolder
from woe_spark.storage.publish import Staging, publishing
from woe_spark.storage.record import RunRecord

pytestmark = pytest.mark.portable

KILLED_WHILE_PUBLISHING = """
import os, signal, sys
from s3fs import S3FileSystem
from woe_spark.storage.folder import OutputFolder
from woe_spark.storage.publish import Staging, publishing
from woe_spark.storage.record import RunRecord

async def copy_then_die(fs, source, target, copy=S3FileSystem._cp_file, **options):
    await copy(fs, source, target, **options)
    if target.endswith("/out/b"):
        os.kill(os.getpid(), signal.SIGKILL)

S3FileSystem._cp_file = copy_then_die
folder = Staging(OutputFolder(sys.argv[1]))
with publishing(folder, RunRecord(command="fit")):
    folder.write("a", "new")
    folder.write("b", "new")
"""


def objects(s3, folder):
    """Every key below `folder`, hidden ones too, with its content."""
    bucket, _, prefix = f"{folder.removeprefix('s3://')}/".partition("/")
    listed = s3.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix).get("Contents", [])
    return {
        one["Key"][len(prefix) :]: one["Size"] and s3.cat_file(f"{bucket}/{one['Key']}") for one in listed
    }


def mark_folder(s3, folder):
    """As a console does."""
    bucket, _, key = folder.removeprefix("s3://").partition("/")
    s3.call_s3("put_object", Bucket=bucket, Key=f"{key}/", Body=b"")


@contextmanager
def published(uri):
    folder = Staging(OutputFolder(uri))
    with publishing(folder, RunRecord(command="fit")):
        yield folder


def publish(uri, **files):
    with published(uri) as folder:
        for name, content in files.items():
            folder.write(name, content)


def test_run_on_a_delta_table_gives_the_card_of_its_live_rows(command, read_json, spark, s3, bucket, caplog):
    deltalake = pytest.importorskip("deltalake")
    rows = loans().drop(columns="on").assign(region=np.resize(["north", "south east", "007"], 3000))
    rows.loc[(rows.region == "007") & (rows.x0 > 0), "y"] = 1
    table, storage = f"{bucket}/loan book", {"allow_http": "true"}
    deltalake.write_deltalake("book", pa.Table.from_pandas(rows), partition_by=["region"])
    deltalake.DeltaTable("book").delete("x1 > 1")
    s3.put("book", table, recursive=True)
    live = rows[rows.x1 <= 1]
    assert deltalake.DeltaTable(table, storage_options=storage).version() == 1

    with caplog.at_level(logging.INFO, "woe_spark"):
        printed = command(f"run --input '{table}' --target y --set split.keys=id --output {bucket}/card")
    if not os.environ.get("TEST_SPARK_CONNECT"):
        assert "on the direct Parquet path" in printed + caplog.text
    record = read_json(f"{bucket}/card/_run.json")
    assert (record["input_versions"], record["rows"]["read"]) == ({table: 1}, len(live))
    card = ws.load(f"{bucket}/card/scorecard.json").points()
    assert "region" in set(card.feature)
    pd.testing.assert_frame_equal(card, ws.run(live, target="y", split={"keys": ["id"]}).card.points())

    earlier = f"--input '{table}' --set input.options.versionAsOf=0 --target y --exclude id --no-report"
    command(f"fit {earlier} --output {bucket}/card")
    record = read_json(f"{bucket}/card/_run.json")
    assert (record["input_versions"], record["rows"]["read"]) == ({table: 0}, len(rows))
    manifest = read_json(f"{bucket}/card/_manifest.json")["woe_spark_files"]
    assert set(objects(s3, f"{bucket}/card")) == set(manifest) and "scorecard.json" not in manifest


@pytest.mark.skipif(bool(os.environ.get("TEST_SPARK_CONNECT")), reason="it takes the general path")
def test_tasks_write_scored_rows_themselves(command, read_json, s3, bucket, caplog):
    rows = loans().drop(columns="on").assign(region=np.resize(["north", "south east"], 3000))
    card = ws.fit_scorecard(rows, ws.fit(rows, "y", include=["x0"]))
    card.save("card.json")
    rows.to_parquet("in.parquet")
    line = f"score --model card.json --input in.parquet --output {bucket}/out --partition-by region"
    with caplog.at_level(logging.INFO, "woe_spark"):
        command(f"{line} --filter 'id >= 100'")
    assert "Writing on the direct path" in caplog.text
    scored = pd.read_parquet(f"{bucket}/out".removeprefix("s3://"), filesystem=s3).sort_values("id")
    assert scored.score.tolist() == card.score(rows[rows.id >= 100]).score.tolist()
    assert set(objects(s3, f"{bucket}/out")) == set(
        read_json(f"{bucket}/out/_manifest.json")["woe_spark_files"]
    )


def test_parquet_is_read_by_the_tasks_and_a_killed_job_leaves_the_output_whole(
    connector, command, s3, bucket, caplog
):
    rows = loans().drop(columns="on").assign(id=range(3000))
    mark_folder(s3, f"{bucket}/loans")
    for day, part in enumerate([rows[:1500], rows[1500:]]):
        mark_folder(s3, f"{bucket}/loans/day={day}")
        s3.pipe_file(f"{bucket}/loans/day={day}/part.parquet", part.to_parquet(index=False))
    with caplog.at_level(logging.INFO, "woe_spark"):
        model = ws.fit(f"{bucket}/loans", target="y", exclude=["id"])
    assert "on the direct Parquet path" in caplog.text
    assert model.bins().equals(ws.fit(rows.assign(day=rows.id // 1500), target="y", exclude=["id"]).bins())
    model.save(f"{bucket}/model.json")

    line = f"transform --model {bucket}/model.json --input {bucket}/loans --output {bucket}/out"
    command(f"{line} --filter 'id < 100'")
    before = objects(s3, f"{bucket}/out")
    # The last row never arrives, so the kill finds one part written and the other not.
    stall = "IF(id < 2999, true, reflect('java.lang.Thread', 'sleep', 300000L) IS NULL)"
    options = [f"--conf {key}={value}" for key, value in s3_server.SPARK_SETTINGS.items()]
    environment = os.environ | {"PYSPARK_SUBMIT_ARGS": f"--master local[2] {' '.join(options)} pyspark-shell"}
    job = [sys.executable, "-m", "woe_spark", *shlex.split(line), "--filter", stall, "--engine", "spark"]
    with subprocess.Popen(job, env=environment, start_new_session=True) as driver:
        try:
            deadline = time.monotonic() + 300
            while not any("/new/part-" in name for name in s3.find(f"{bucket}/out")):
                assert driver.poll() is None and time.monotonic() < deadline
                time.sleep(0.5)
        finally:
            os.killpg(driver.pid, signal.SIGKILL)
    assert before.items() < objects(s3, f"{bucket}/out").items()

    command(line)
    after = objects(s3, f"{bucket}/out")
    parts = [name for name in after if name.startswith("part-")]
    assert set(after) - set(parts) == {"_SUCCESS", "_manifest.json", "_run.json"}
    ids = [id for name in parts for id in pq.read_table(pa.BufferReader(after[name]))["id"].to_pylist()]
    assert sorted(ids) == list(range(3000))


def test_without_a_connector_the_message_names_it(command, s3, bucket):
    if os.environ.get("TEST_S3_CONNECTOR"):
        pytest.skip("this Spark has the connector")
    s3.pipe_file(f"{bucket}/loans.parquet", loans().to_parquet())
    assert "hadoop-aws" in command(f"fit --input {bucket}/loans.parquet --target y --output out", code=2)


def test_the_next_run_undoes_a_publish_that_was_killed(s3, bucket):
    publish(f"{bucket}/out", a="old", c="old")
    before = objects(s3, f"{bucket}/out")
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_PUBLISHING, f"{bucket}/out"], timeout=120)
    assert killed.returncode == -signal.SIGKILL
    assert not {"c", "_run.json"} & set(objects(s3, f"{bucket}/out"))

    with pytest.raises(ZeroDivisionError), published(f"{bucket}/out"):
        raise ZeroDivisionError
    after = objects(s3, f"{bucket}/out")
    assert b"ZeroDivisionError" in after.pop("_last.run.json")
    assert after == before


def test_a_folder_marker_is_no_foreign_file_and_a_name_is_no_glob(s3, bucket):
    out = f"{bucket}/a b[1]"
    mark_folder(s3, out)
    with published(out) as folder:
        folder.write("b", "old")
        # Hadoop leaves such markers among the staged files.
        mark_folder(s3, folder.location("_temporary/0"))
    publish(out, a="new")
    found = objects(s3, out)
    assert (set(found) - {""}, found["a"]) == ({"a", "_manifest.json", "_run.json"}, b"new")


def test_a_mistyped_bucket_is_not_created(s3, bucket):
    with pytest.raises(SettingsError, match=r"no bucket named 'woe-\w+x'"):
        publish(f"{bucket}x/out", a="new")
    assert f"{bucket}x".removeprefix("s3://") not in s3.ls("", refresh=True)
