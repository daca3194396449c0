"""The files in format_3 are frozen. Every later release must open them whole; never regenerate them."""

import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import woe_spark as ws

FROZEN = Path(__file__).parent / "format_3"
APPLICANTS = pd.DataFrame(
    {
        "age": [20, 40, 59, None, 40],
        "term": ["60 months", "36 months", "36 months", "new", "36 months"],
        "late": [2, -9, 0, None, 0],
    }
)
THREE = pd.DataFrame({"age": [20, 40, 59], "term": ["60 months", "60 months", "36 months"]})
NO_AGE = "age is missing, which was not seen in training"
NEW_TERM = "term has a value that was not seen in training"


def close_to(*values):
    return pytest.approx(list(values), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("model", 3),
        ("scorecard", 3),
        ("joint_scorecard", 3),
        ("additive_table", 2),
        ("approving_scorecard", 3),
        ("table_with_reasons", 2),
        ("segmented_scorecard", 3),
    ],
)
def test_a_frozen_file_saves_to_the_same_bytes(name, version, tmp_path):
    frozen = (FROZEN / f"{name}.json").read_bytes()
    ws.load(FROZEN / f"{name}.json").save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == frozen
    assert json.loads(frozen)["format_version"] == version


def test_the_frozen_counts_open_whole_and_give_the_frozen_model_by_their_own_settings(tmp_path):
    rebinned = ws.rebin(FROZEN / "counts.parquet")
    rebinned.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").read_bytes() == (FROZEN / "model.json").read_bytes()
    # A Parquet file's bytes name the version of pyarrow that wrote it.
    rebinned.save_counts(tmp_path / "counts.parquet")
    saved = pq.read_table(tmp_path / "counts.parquet")
    assert saved.equals(pq.read_table(FROZEN / "counts.parquet"), check_metadata=True)


def test_the_frozen_model_gives_its_woe():
    encoded = ws.load(FROZEN / "model.json").transform(APPLICANTS)
    assert encoded.age_woe.tolist() == close_to(0.863417, -0.280268, -1.151376, 0, -0.280268)
    assert encoded.late_woe.tolist() == close_to(0.456956, 0.254883, -0.343346, 0, -0.343346)


def test_the_frozen_card_gives_its_scores_decisions_grades_and_reasons():
    scored = ws.load(FROZEN / "scorecard.json").score(APPLICANTS)
    # The fourth row has the lowest points for age and term. `late` has empty_bin = "zero".
    assert scored.score.tolist() == [379, 535, 636, 111 + 129 + 166, 576]
    assert scored.probability.tolist() == close_to(0.837120, 0.258756, 0.056631, 0.763719, 0.145495)
    assert scored.decision.tolist() == ["decline", "decline", "approve", "decline", "decline"]
    assert scored.grade.tolist() == ["C", "B", "A", "C", "A"]
    # In the first row, term and late share a code and together outrank age. The last is above every mean.
    assert scored.reason_1.fillna("").tolist() == ["Term", "Arrears", "", NO_AGE, "Age"]
    assert scored.reason_2.fillna("").tolist() == ["Age", "", "", NEW_TERM, ""]
    assert scored.reason_code_1.fillna("").tolist() == ["R1", "R1", "", "R2", "R2"]


def test_the_frozen_joint_card_gives_its_scores_decisions_and_reasons():
    scored = ws.load(FROZEN / "joint_scorecard.json").score(APPLICANTS)
    assert scored.score.tolist() == [435, 513, 564, 96 + 106 + 126 + 121, 532]
    assert scored.probability.tolist() == close_to(0.853256, 0.285459, 0.064601, 0.784533, 0.169674)
    assert scored.decision.tolist() == ["decline", "approve", "approve", "decline", "approve"]
    assert scored.reason_1.tolist() == ["age", "late", "age x term", NO_AGE, "age x term"]


def test_the_frozen_table_gives_its_predictions():
    scored = ws.load(FROZEN / "additive_table.json").score(APPLICANTS)
    assert scored.prediction.tolist() == close_to(73.544096, 70.535813, 76.212591, 74.519928, 70.535813)


def test_the_frozen_card_with_an_approval_rate_gives_its_decisions():
    scored = ws.load(FROZEN / "approving_scorecard.json").score(THREE)
    assert scored.score.tolist() == [232 + 242, 252 + 242, 271 + 268]
    assert scored.decision.tolist() == ["decline", "decline", "approve"]


def test_the_frozen_table_gives_its_predictions_and_reasons():
    scored = ws.load(FROZEN / "table_with_reasons.json").score(THREE)
    assert scored.prediction.tolist() == pytest.approx([109.989665, 96.864472, 64.449165], abs=1e-6)
    # The three ages add 16.5, 3.4 and -12.8, and the longer term adds 8.0.
    assert scored.reason_1.fillna("").tolist() == ["Age", "term", ""]
    assert scored.reason_code_2.fillna("").tolist() == ["", "R1", ""]


def test_an_earlier_table_keeps_its_columns():
    table = ws.load(FROZEN.with_name("format_2") / "additive_table.json")
    assert table.score(APPLICANTS, keys=[]).columns.tolist() == ["prediction"]
    with pytest.raises(ws.SettingsError, match="Fit it again"):
        table.score(APPLICANTS, reasons=2)


def test_a_table_that_lost_a_baseline_is_refused(tmp_path):
    document = json.loads((FROZEN / "table_with_reasons.json").read_bytes())
    document["baselines"].pop()
    (tmp_path / "table.json").write_text(json.dumps(document))
    with pytest.raises(ws.DataError, match="baselines for 1"):
        ws.load(tmp_path / "table.json")


def test_the_frozen_segments_score_their_own_rows_and_the_single_card_the_others():
    rows = pd.DataFrame({"product": ["card", "loan", "yacht", None], "age": [20, 20, 20, 70]})
    scored = ws.load(FROZEN / "segmented_scorecard.json").score(rows)
    assert scored.segment.tolist() == ["card", "loan", "(other)", "(other)"]
    assert scored.score.tolist() == [501, 532, 503, 512]
    assert scored.probability.tolist() == close_to(0.381264, 0.174216, 0.368991, 0.294247)
