"""What a model says about its bins and its skipped columns, before and after it is saved."""

import json

import pytest

import woe_spark as ws
from tests.tables import counted, fitted
from woe_spark.findings import Severity

RISING = {1: (80, 20), 2: (20, 80)}
LEVELS = {"a": (60, 40), "b": (40, 60)}


@pytest.mark.parametrize(
    ("cells", "rules", "code"),
    [
        ({1: (95, 5), 2: (5, 95)}, {}, "suspected_leak"),
        ({1: (100, 0), 2: (900, 900)}, {}, "one_class_bin"),
        (RISING, {"min_bins": 3}, "constraint_not_met"),
        (RISING, {"cuts": [2], "max_bins": 1}, "limit_broken"),
        (RISING, {"trend": "descending"}, "trend_broken"),
        (LEVELS, {"trend": "peak"}, "trend_without_order"),
        (LEVELS, {"groups": [["a"], ["b", "c"]]}, "level_absent"),
        (LEVELS, {"order": ["a"]}, "level_not_in_order"),
    ],
)
def test_a_warning_keeps_its_code_and_action_in_the_saved_model(cells, rules, code, tmp_path):
    model = fitted(counted(cells), overrides={"x": rules})
    [finding] = [one for one in model.findings if one.code == code]
    assert (finding.feature, finding.severity) == ("x", Severity.WARNING)
    assert finding.action
    assert finding.text in model.features().warnings[0]
    model.save(tmp_path / "model.json")
    assert ws.load(tmp_path / "model.json").findings == model.findings


def test_a_file_without_codes_keeps_its_warnings_and_reasons(tmp_path):
    model = fitted(counted({1: (95, 5), 2: (5, 95)}) | {"same": [7] * 200})
    model.save(tmp_path / "model.json")
    document = json.loads((tmp_path / "model.json").read_text())
    assert document.pop("skipped_codes") == {"same": "constant"}
    assert document["features"][0].pop("warning_codes") == ["suspected_leak"]
    (tmp_path / "earlier.json").write_text(json.dumps(document))

    earlier = ws.load(tmp_path / "earlier.json")
    assert [(one.code, one.text) for one in earlier.findings] == [("stored_warning", model.findings[0].text)]
    assert earlier.skipped == model.skipped
    earlier.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == document
