"""The files in format_1 are frozen. Every later release must open them whole; never regenerate them."""

import csv
import io
import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import woe_spark as ws
from tests.awkward import OVERRIDES, as_pandas, probe_rows
from tests.storage.comparing import assert_holds_all_of
from tests.tables import counted, fitted
from woe_spark.storage.files import as_csv

FROZEN = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("name", ["model.json", "scorecard.json"])
def test_a_frozen_file_opens_whole_at_any_uri(name, tmp_path):
    ws.load(FROZEN / name).save(f"memory://models/{name}")
    ws.load(f"memory://models/{name}").save(tmp_path / name)
    assert_holds_all_of(tmp_path / name, FROZEN / name)


def test_the_frozen_card_gives_its_frozen_scores():
    scored = ws.load(FROZEN / "scorecard.json").score(as_pandas(probe_rows()))
    # The fifth row has "pad", which training had only as " pad ".
    assert scored.score[:6].tolist() == [476, 479, 498, 491, 487, 521]


def test_the_frozen_counts_give_the_frozen_model():
    rebinned = ws.rebin(FROZEN / "counts.parquet", overrides=OVERRIDES)
    pd.testing.assert_frame_equal(rebinned.bins(), ws.load(FROZEN / "model.json").bins())


def test_counts_whose_rows_another_tool_has_sorted_are_refused(tmp_path):
    pq.write_table(pq.read_table(FROZEN / "counts.parquet").sort_by("events"), tmp_path / "counts.parquet")
    with pytest.raises(ws.DataError, match=r"damaged.*out of order"):
        ws.rebin(tmp_path / "counts.parquet")


def edited(change):
    document = json.loads((FROZEN / "model.json").read_text(encoding="utf-8"))
    change(document)
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (edited(lambda model: model.update(format_version=4)), "newer format version 4"),
        (edited(lambda model: model["features"][0]["bins"].pop()), "damaged.*do not match"),
        (edited(lambda model: model["features"][1].update(cuts=[0.4, 0.7])), "damaged.*do not match"),
        (edited(lambda model: model["features"][0]["bins"][0].update(woe=None)), "damaged.*woe"),
        (edited(lambda model: model["features"][0]["bins"][0].update(rows=1)), "damaged.*do not add up"),
        ((FROZEN / "model.json").read_bytes()[:900], "damaged"),
        ((FROZEN / "counts.parquet").read_bytes(), "damaged or of another kind"),
        (b'{"accuracy": 1}', "not a woe_spark model or scorecard"),
        (b"[]", "damaged"),
    ],
    ids=range(9),
)
def test_a_damaged_or_newer_model_is_refused(content, message, tmp_path):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(ws.DataError, match=message):
        ws.load(tmp_path / "model.json")


def test_other_files_are_not_taken_for_counts(tmp_path):
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "table.parquet")
    with pytest.raises(ws.DataError, match="not a woe_spark counts file"):
        ws.rebin(tmp_path / "table.parquet")
    with pytest.raises(ws.DataError, match="damaged or of another kind"):
        ws.rebin(FROZEN / "model.json")


def test_levels_stay_text_and_distinct_in_csv():
    levels = ["=1+1", "'=1+1", "+49", "-x", "@a", "-9", 'a,"b"\n', "", "missing"]
    model = fitted(counted(dict.fromkeys(levels, (2, 1))), binning={"method": "levels"})
    rows = list(csv.DictReader(io.StringIO(as_csv(model.bins().to_dict("records")), newline="")))
    labels = {row["bin"] for row in rows}
    assert {"'=1+1", "''=1+1", "'+49", "'-x", "'@a", "-9", '""', '"missing"', "missing"} < labels
    assert len(labels) == len(levels) + 2
    assert [float(row["woe"]) for row in rows] == model.bins().woe.tolist()
