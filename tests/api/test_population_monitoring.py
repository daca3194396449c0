import numpy as np
import pandas as pd
import pytest

import woe_spark as ws


def population(seed, rows, shift=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    x[:, 0] += shift
    risk = 1 / (1 + np.exp(4 - x @ [1, 0.6]))
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": (rng.random(rows) < risk) * 1})


@pytest.mark.parametrize("weighted", [False, True])
def test_a_card_from_oversampled_events_warns_only_of_real_shifts_in_the_population(weighted):
    everyone = population(0, 60_000)
    sample = everyone[(everyone.y == 1) | (everyone.index % 30 == 0)]
    if weighted:
        card = ws.run(sample.assign(w=30 - 29 * sample.y), "y", weight="w").card
    else:
        card = ws.run(sample, "y", scorecard={"population_event_rate": everyone.y.mean()}).card
    steady = ws.monitor(population(1, 20_000), card, max_psi=0.1)
    assert steady["warnings"] == steady["tripped"] == []
    assert steady["score"]["psi"] < 0.03
    assert ws.monitor(population(1, 20_000, shift=0.7), card, max_psi=0.1)["tripped"]


def test_the_cutoff_and_grades_of_an_oversampled_table_are_the_populations():
    everyone = population(0, 60_000)
    sample = everyone[(everyone.y == 1) | (everyone.index % 12 == 0)]
    rate = {"population_event_rate": everyone.y.mean()}
    result = ws.run(sample, "y", scorecard=rate, strategy={"approval_rate": 0.8}, grades={"count": 4})
    approved = (result.card.score(everyone).decision == "approve").mean()
    assert 0.78 < approved < 0.84
    assert result.metrics["holdout"]["strategy"]["chosen"]["approval_rate"] == pytest.approx(
        approved, abs=0.03
    )
    assert not [text for text in result.metrics["warnings"] if "PD" in text or "mix" in text]
