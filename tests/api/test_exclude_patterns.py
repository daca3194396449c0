import numpy as np
import pandas as pd
import pytest

import woe_spark as ws

NAMES = ["age", "hardship_flag", "hardship_days", "a[1]", "a1"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame({name: rng.integers(0, 2, 200) for name in (*NAMES, "y")})


def names(model):
    return set(model.features().feature)


@pytest.mark.parametrize(
    ("exclude", "left_out"),
    [
        (["hardship_*"], {"hardship_flag", "hardship_days"}),
        (["a?", "*_days"], {"a1", "hardship_days"}),
        (["a[0-9]"], {"a1"}),
        (["a[1]"], {"a[1]"}),
    ],
)
def test_a_pattern_excludes_what_it_matches_unless_it_is_a_name(table, exclude, left_out):
    model = ws.fit(table, "y", exclude=exclude)
    assert names(model) == set(NAMES) - left_out
    assert ws.rebin(ws.fit(table, "y"), exclude=exclude) == model
    assert ws.rebin(model, exclude=exclude) == ws.rebin(model) == model


def test_a_name_in_include_beats_a_pattern(table):
    model = ws.fit(table, "y", include=["age", "hardship_days"], exclude=["hardship_*"])
    assert names(model) == {"age", "hardship_days"}


def test_a_pattern_that_matches_nothing_is_a_mistake(table):
    with pytest.raises(ws.DataError, match=r"names 'hardshp_\*', which the table lacks"):
        ws.fit(table, "y", exclude=["hardshp_*"])


@pytest.mark.portable
def test_the_columns_that_a_pattern_excludes_are_not_parsed(table, engine, tmp_path):
    ambiguous = table.assign(hardship_days=["01/02/2024", "02/01/2024"] * 100, a1=["1.5%", "2.5%"] * 100)
    model = ws.fit(engine(ambiguous), "y", exclude=["hardship_*", "a[1]"])
    assert model.features().set_index("feature").type.to_dict() == {"age": "number", "a1": "number"}
