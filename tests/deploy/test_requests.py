"""What an export or one row cannot honour is refused or warned of, never passed over."""

import time
from datetime import datetime, timedelta, timezone

import pandas as pd
import pytest

import woe_spark as ws
from tests.deploy import subjects
from woe_spark.api.export import FORMATS
from woe_spark.cli.commands import COMMANDS

TOKYO = timezone(timedelta(hours=9))


def card_on_hours(zone):
    times = [datetime(2024, 1, 1, hour, tzinfo=zone) for hour in (3, 15) for _ in range(100)]
    rows = pd.DataFrame({"at": times, "y": [0] * 90 + [1] * 60 + [0] * 50})
    return ws.fit_scorecard(rows, ws.fit(rows, "y", include=["at"]))


@pytest.fixture
def machine_in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(("trained", "given"), [(None, TOKYO), (TOKYO, None)])
def test_one_row_is_held_to_the_zone_of_training(trained, given, machine_in_tokyo):
    card, exported = card_on_hours(trained), {}
    exec(card.export("python"), exported)
    right, wrong = ({"at": datetime(2024, 1, 1, 15, tzinfo=zone)} for zone in (trained, given))
    assert card.score(right)["score"] == exported["score"](right)["score"] == card.points().points[1]
    with pytest.raises(ws.DataError, match=r"'at' had (a|no) zone in training"):
        card.score(wrong)
    with pytest.raises(ValueError, match=r"'at' holds .* a zone, as in training"):
        exported["score"](wrong)


@pytest.mark.parametrize("zone", [None, TOKYO])
def test_the_cases_have_a_zone_if_training_had(zone, machine_in_tokyo, tmp_path):
    card, exported = card_on_hours(zone), {}
    exec(card.export("python"), exported)
    cases = card.export("cases", tmp_path / "cases.csv")
    expected = cases["expected_score"].to_pylist()
    assert card.score(cases)["score"].to_pylist() == expected
    assert [exported["score"](row)["score"] for row in cases.to_pylist()] == expected
    assert card.score(pd.read_csv(tmp_path / "cases.csv")).score.tolist() == expected


def test_one_row_takes_no_settings_of_a_file():
    with pytest.raises(ws.SettingsError, match="input= says how to read a path"):
        card_on_hours(None).score({"at": None}, input={"date_order": "dmy"})


def test_what_a_format_has_no_use_for_is_refused(tmp_path):
    card = card_on_hours(None)
    with pytest.raises(ws.SettingsError, match="only for SQL and SAS"):
        card.export("python", table="loans")
    with pytest.raises(ws.SettingsError, match=r"\.csv or \.parquet"):
        card.export("cases", tmp_path / "cases.xlsx")


@pytest.mark.parametrize("setting", [{"replace": True}, {"keys": ["row"]}])
def test_a_setting_that_an_export_cannot_follow_is_named(setting, caplog):
    subjects.model(False).fitted.export("python", **setting)
    assert f"transform.{next(iter(setting))}" in caplog.text


@pytest.mark.parametrize("name", FORMATS)
def test_the_help_names_every_format(name):
    [flag] = [flag for command in COMMANDS for flag in command.flags if flag.key == "to"]
    for text in (flag.help, ws.Model.export.__doc__, ws.Scorecard.export.__doc__):
        assert name in text
