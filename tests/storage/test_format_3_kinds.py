"""The frozen models and counts of the other kinds of target. Never regenerate them."""

from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import woe_spark as ws

FROZEN = Path(__file__).parent / "format_3"


@pytest.mark.parametrize("kind", ["continuous", "multiclass"])
def test_a_frozen_model_and_its_counts_agree_and_are_saved_unchanged(kind, tmp_path):
    model = ws.load(FROZEN / f"{kind}_model.json")
    model.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").read_bytes() == (FROZEN / f"{kind}_model.json").read_bytes()

    rebinned = ws.rebin(FROZEN / f"{kind}_counts.parquet")
    pd.testing.assert_frame_equal(rebinned.bins(), model.bins())
    rebinned.save_counts(tmp_path / "counts.parquet")
    saved = pq.read_table(tmp_path / "counts.parquet")
    assert saved.equals(pq.read_table(FROZEN / f"{kind}_counts.parquet"), check_metadata=True)
