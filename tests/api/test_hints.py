"""What a modeller is told about uncut and ordered features, and the overrides that are written."""

import sys

import numpy as np
import pytest

import woe_spark as ws
from tests.api.loans import loans
from woe_spark.binning.hints import clear_order, order_hint

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

YEARS = ["< 1 year", "1 year", "2 years", "10+ years"]


@pytest.mark.parametrize(
    "levels", [YEARS, ["under 18", "18-25", "26 to 40", "over 40"], ["<$900", "$1,000+", ">$1,000"]]
)
def test_amounts_are_binned_in_order(levels):
    rows = loans().assign(job=np.resize(levels, 3000))[["job", "y"]]
    rows["y"] |= rows.job.isin([levels[0], levels[-1]]) & (np.arange(3000) % 5 > 0)
    model = ws.fit(rows, "y")
    assert " | ".join(model.bins().query("kind != 'missing' and kind != 'other'").bin) == " | ".join(levels)
    assert "look ordered" not in model.features().warnings[0]
    free = ws.fit(rows, "y", overrides={"job": {"order": []}})
    assert " | ".join(sorted([levels[0], levels[-1]])) in set(free.bins().bin)


@pytest.mark.parametrize("levels", [["A11", "A12", "A13"], ["10", "20", "30"], ["36 months", "60 months"]])
def test_codes_get_no_order_and_no_hint(levels):
    assert not clear_order(levels)
    assert not order_hint(levels)


@pytest.mark.parametrize(
    "levels",
    [
        ["6 months", "1 year", "2 years"],
        ["500-1k", "1k-5k", "5k-9k"],
        ["-5 to 0", "0 to 4", "4 to 9"],
        ["0-500", "500-1 000", "1 000+"],
        ["12-345", "14-020", "19-100"],
        [*YEARS, "retired"],
    ],
)
def test_an_order_in_doubt_is_left_to_the_user(levels):
    rows = loans().assign(job=np.resize(levels, 3000))[["job", "y"]]
    assert "look ordered" in ws.fit(rows, "y").features().warnings[0]
    assert not ws.fit(rows, "y", overrides={"job": {"order": levels}}).features().warnings[0]


def test_an_uncut_feature_says_so_and_overrides_hold_no_defaults(tmp_path):
    sections = {"binning": {"closed": "right"}, "overrides": {"x0": {"closed": "left"}}}
    for given, closed in (({}, [None, None]), (sections, ["left", "right"])):
        result = ws.run(loans(4), "y", split={"keys": "id"}, exclude="on", output={"report": False}, **given)
        assert result.card.dropped["x3"].startswith("no cut was accepted")
        result.save(tmp_path / "out")
        written = tomllib.loads((tmp_path / "out/overrides.toml").read_text())["overrides"]
        assert [written[name].get("closed") for name in ("x0", "x1")] == closed
