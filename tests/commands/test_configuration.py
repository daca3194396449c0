import datetime as dt

import pytest

from woe_spark.commands.configuration import load_settings
from woe_spark.errors import SettingsError


def test_set_beats_flags_which_beat_the_file(tmp_path):
    conf = tmp_path / "conf.toml"
    conf.write_text("[input]\ntable = 'a'\nfilter = 'x > 1'\n[target]\ncolumn = 'a'\n", encoding="utf-8-sig")
    settings = load_settings(str(conf), {"input.path": "b", "target.column": "b"}, ["target.column=c"])
    assert (settings.input.path, settings.input.table, settings.input.filter) == ("b", None, "x > 1")
    assert settings.target.column == "c"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1", (1,)),
        ("010", ("010",)),
        ("Charged Off", ("Charged Off",)),
        ("['a', 2]", ("a", 2)),
        ("2025-01-31", (dt.date(2025, 1, 31),)),
        ("1 # 2", ("1 # 2",)),
        ("1,2", ("1,2",)),
        ("a=b", ("a=b",)),
    ],
)
def test_a_value_is_toml_or_else_text(text, value):
    assert load_settings(None, {}, [f"target.event={text}"]).target.event == value


def test_feature_names_may_hold_spaces_and_dots():
    settings = load_settings(None, {}, ['overrides."a.b=c".max_bins=3', "overrides.年 収.cuts=[1, 2]"])
    assert settings.overrides["a.b=c"].max_bins == 3
    assert settings.overrides["年 収"].cuts == (1, 2)


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["max_bins=3"], "section.key=value"),
        (["binning.max_bins"], "section.key=value"),
        (["binning.max_bin=3"], "Did you mean 'max_bins'"),
        (["binning.max_bins=3", "binning.max_bins.x=1"], "binning.max_bins = 3 has no keys"),
        (["input.path=a", "input.table=b"], "both set"),
    ],
)
def test_mistakes_are_named(assignments, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(None, {}, assignments)


def test_a_file_that_is_not_toml_is_named_with_its_line(tmp_path):
    (tmp_path / "conf.toml").write_text("[target]\nevent = Yes\n")
    with pytest.raises(SettingsError, match=r"conf\.toml is not a TOML .* line 2"):
        load_settings(str(tmp_path / "conf.toml"), {}, [])
