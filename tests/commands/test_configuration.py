import datetime as dt
from functools import reduce
from operator import getitem

import pytest

from woe_spark.cli.configuration import load_settings
from woe_spark.errors import DataError, SettingsError


def test_set_beats_flags_which_beat_the_file(tmp_path):
    conf = tmp_path / "conf.toml"
    conf.write_text("[input]\ntable = 'a'\nfilter = 'x > 1'\n[target]\ncolumn = 'a'\n", encoding="utf-8-sig")
    settings = load_settings([str(conf)], {"input.path": "b", "target.column": "b"}, ["target.column=c"])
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
    assert load_settings([], {}, [f"target.event={text}"]).target.event == value


def test_feature_names_may_hold_spaces_and_dots():
    settings = load_settings([], {}, ['overrides."a.b=c".max_bins=3', "overrides.年 収.cuts=[1, 2]"])
    assert settings.overrides["a.b=c"].max_bins == 3
    assert settings.overrides["年 収"].cuts == (1, 2)


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["max_bins=3"], "section.key=value"),
        (["binning.max_bins"], "section.key=value"),
        (["binning.max_bin=3"], "Did you mean 'max_bins'"),
        (["binning.max_bins=3", "binning.max_bins.x=1"], "binning.max_bins is one value"),
        (["input.path=a", "input.table=b"], "both set"),
    ],
)
def test_mistakes_are_named(assignments, message):
    with pytest.raises(SettingsError, match=message):
        load_settings([], {}, assignments)


def test_a_file_that_is_not_toml_is_named_with_its_line(tmp_path):
    (tmp_path / "conf.toml").write_text("[target]\nevent = Yes\n")
    with pytest.raises(SettingsError, match=r"conf\.toml is not a TOML .* line 2"):
        load_settings([str(tmp_path / "conf.toml")], {}, [])


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        *((f"output.path={text}", text) for text in ("2025_01", "1.10", "0x10", "1e3", "+1", "[1]", "1,")),
        ("output.path=2025-01-31T10:00:00Z", "2025-01-31T10:00:00Z"),
        ('output.path="1.10"', "1.10"),
        ("input.filter=true", "true"),
        ("split.input.path=1.10", "1.10"),
        ("input.options.password=1_000", "1_000"),
        ("scorecard.reasons.age=1.10", "1.10"),
        ("features.exclude=1.10", ["1.10"]),
        ("features.exclude=[1.10, 2025_01, '1.0, a]']", ["1.10", "2025_01", "1.0, a]"]),
        ("input.options={ 1 = 1.10, b = true }", {"1": "1.10", "b": "true"}),
        ("binning.max_bins=1_0", 10),
        ("binning.special=[-9.0]", [[None, [-9]]]),
        ("overrides.age.cuts=[1.10]", [1.1]),
        ("evaluate.threshold=0.50", 0.5),
    ],
)
def test_a_setting_that_is_text_keeps_what_was_typed(assignment, value):
    settings = load_settings([], {}, [assignment]).model_dump(mode="json")
    assert reduce(getitem, assignment.partition("=")[0].split("."), settings) == value


def loaded(folder, *texts, assignments=()):
    for number, text in enumerate(texts):
        (folder / f"{number}.toml").write_text(text)
    return load_settings([str(folder / f"{number}.toml") for number in range(len(texts))], {}, assignments)


@pytest.mark.parametrize(
    ("earlier", "later", "result"),
    [
        ("binning = {max_bins = 3, trend = 'none'}", "binning.max_bins = 4", "binning.trend = 'none'"),
        ("overrides.a.max_bins = 3", "overrides.a.cuts = [1]", "overrides.a.max_bins = 3"),
        ("overrides.special.max_bins = 3", "overrides.special.cuts = [1]", "overrides.special.max_bins = 3"),
        ("overrides.a.cuts = [1]", "overrides.b.groups = [[1]]", "overrides.a.cuts = [1]"),
        ("overrides.a = {cuts = [1, 2], outside = 'missing'}", "overrides.a.groups = [[1]]", ""),
        ("overrides.a.groups = [[1]]", "overrides.a.cuts = []", ""),
        ("overrides.a.keep_cuts = [1]", "overrides.a.cuts = [2]", ""),
        ("overrides.a.order = ['x']", "overrides.a.groups = [['x']]", ""),
        ("features.exclude = ['a']", "features.exclude = ['b']", ""),
        ("binning.special = {a = [-9]}", "binning.special = {b = [-9]}", ""),
        ("binning.merge_special = 'nearest'", "binning.merge_special.a = 1", ""),
        ("input = {table = 't', filter = 'f'}", "input.path = 'p'", "input.filter = 'f'"),
        ("split.input.path = 'p'", "split.input.query = 'q'", ""),
        ("split = {date = 'd', holdout_from = 1}", "split.input.path = 'p'", ""),
        ("split.input.path = 'p'", "split.keys = []", "split.input.path = 'p'"),
        ("output.table = 't'", "output.path = 'p'", ""),
    ],
)
def test_a_later_file_wins_key_by_key(tmp_path, earlier, later, result):
    """`result` is what survives of the earlier file."""
    expected = loaded(tmp_path, f"{result}\n{later}")
    assert loaded(tmp_path, earlier, later) == expected
    if "special" not in later:
        assert loaded(tmp_path, earlier, assignments=[later]) == expected


def test_one_file_may_not_contradict_itself(tmp_path):
    with pytest.raises(SettingsError, match="cuts and groups are both set"):
        loaded(tmp_path, "overrides.a.cuts = [2]", "overrides.a = {cuts = [1], groups = [[1]]}")


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 200_000,
        "a = " + "[" * 70 + "]" * 70,
        "a." * 200_000 + "a = 1",
        "[" + "a." * 200_000 + "a]",
    ],
    ids=["open", "closed", "key", "table"],
)
def test_deep_settings_are_refused(tmp_path, text):
    with pytest.raises(DataError, match=r"0\.toml is nested beyond the limit of 64"):
        loaded(tmp_path, text)


def test_a_huge_settings_file_is_refused(tmp_path):
    with open(tmp_path / "big.toml", "wb") as file:
        file.truncate(65 * 2**20)
    with pytest.raises(DataError, match=r"big\.toml exceeds the limit of 64 MB"):
        load_settings([str(tmp_path / "big.toml")], {}, [])
