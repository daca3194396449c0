import numpy as np
import pandas as pd

import woe_spark as ws


def test_a_joint_card_reports_a_spike_too_narrow_to_cut():
    rng = np.random.default_rng(5)
    x = np.append(1234.5 + rng.random(8000) * 1e-6, 10 ** rng.uniform(-5, 10, 8000))
    table = pd.DataFrame({"x": x, "y": 1 * (rng.random(len(x)) < np.where(x < 1, 0.4, 0.1))})
    result = ws.run(table, "y", scorecard={"method": "joint"}, output={"report": False})
    assert result.model.features().warnings[0].count("too close together to be cut") == 1
