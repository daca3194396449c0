"""docs/lifecycle.md, run as it is written, and what the command `update` refuses to publish."""

import json
import re
from pathlib import Path

import pytest

from tests.api.test_update import NEW, OLD
from tests.conftest import ROOT


def read(path):
    return json.loads(Path(path).read_text())


def test_the_guide(command):
    names = {}
    guide = (ROOT / "docs/lifecycle.md").read_text()
    for kind, code in re.findall(r"```(sh|python)\n(.*?)```", guide, re.DOTALL):
        if kind == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                command(line.removeprefix("woe-spark "))

    before = {one["code"] for one in read("watch/monitor.json")["findings"]}
    assert "miscalibrated" in before and "gini_fell" not in before
    assert read("watch2/monitor.json")["findings"] == []
    update = read("card2/update.json")
    [calibration] = update["calibrations"]
    assert calibration["intercept"] == pytest.approx(0.7, abs=0.15)
    assert update["parent"] == read("card/_run.json")["model_hash"]
    found = read("diff/comparison.json")
    assert found == names["found"]
    assert found["challenger_hash"] == update["model_hash"]
    assert found["challenger"]["approval_rate"] < found["champion"]["approval_rate"] - 0.1
    assert all("Migration of grades" in Path(one, "report.html").read_text() for one in ("card2", "diff"))


def test_a_failed_check_keeps_the_earlier_card(command):
    OLD.to_parquet("old.parquet")
    NEW.to_parquet("new.parquet")
    NEW.assign(y=NEW.id % 2).to_parquet("noise.parquet")
    command("run --input old.parquet --target y --output card")
    update = "update --model card/scorecard.json --output card2 --input"
    command(f"{update} new.parquet --refit points")
    published = Path("card2/scorecard.json").read_bytes()
    assert "checks.min_gini is 0.9" in command(f"{update} new.parquet --set checks.min_gini=0.9", 2).err
    assert "no better than chance" in command(f"{update} noise.parquet", 2).err
    assert "[rejects]" in command(f"{update} new.parquet --set 'rejects.filter=x0 > 1'", 2).err
    assert Path("card2/scorecard.json").read_bytes() == published
    command(f"{update} noise.parquet --set checks.min_gini=false")
