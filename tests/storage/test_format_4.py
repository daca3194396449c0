"""The files in format_4 are frozen. Every later release must open them whole; never regenerate them."""

import json
from pathlib import Path

import pandas as pd
import pytest

import woe_spark as ws

HERE = Path(__file__).parent
FROZEN = HERE / "format_4"
APPLICANTS = pd.DataFrame({"age": [20, 40, 59], "term": ["60 months", "60 months", "36 months"]})


@pytest.mark.parametrize(("name", "version"), [("scorecard", 4), ("additive_table", 3)])
def test_a_frozen_file_saves_to_the_same_bytes(name, version, tmp_path):
    frozen = (FROZEN / f"{name}.json").read_bytes()
    ws.load(FROZEN / f"{name}.json").save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == frozen
    assert json.loads(frozen)["format_version"] == version


def test_the_frozen_card_gives_its_scores_and_decisions():
    scored = ws.load(FROZEN / "scorecard.json").score(APPLICANTS)
    assert scored.score.tolist() == [232 + 242, 252 + 242, 271 + 268]
    assert scored.decision.tolist() == ["decline", "decline", "approve"]


def test_the_frozen_table_gives_its_predictions_and_reasons():
    scored = ws.load(FROZEN / "additive_table.json").score(APPLICANTS)
    assert scored.prediction.tolist() == pytest.approx([109.989665, 96.864472, 64.449165], abs=1e-6)
    # The three ages add 16.5, 3.4 and -12.8, and the longer term adds 8.0.
    assert scored.reason_1.fillna("").tolist() == ["Age", "term", ""]
    assert scored.reason_code_2.fillna("").tolist() == ["", "R1", ""]


def test_an_earlier_table_keeps_its_columns():
    table = ws.load(HERE / "format_3" / "additive_table.json")
    applicants = APPLICANTS.assign(late=0)
    assert table.score(applicants, keys=[]).columns.tolist() == ["prediction"]
    with pytest.raises(ws.SettingsError, match="Fit it again"):
        table.score(applicants, reasons=2)


def test_a_table_that_lost_a_baseline_is_refused(tmp_path):
    document = json.loads((FROZEN / "additive_table.json").read_bytes())
    document["baselines"].pop()
    (tmp_path / "table.json").write_text(json.dumps(document))
    with pytest.raises(ws.DataError, match="baselines for 1"):
        ws.load(tmp_path / "table.json")
