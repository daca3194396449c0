import pyarrow as pa
import pytest

import woe_spark as ws
from tests.tables import partitioned


@pytest.fixture(scope="session")
def evaluation():
    """Evaluates columns named y (target), p (prediction), s (score), w (weight) and g (segment)."""

    def evaluate(columns, tasks=3, batch_rows=10_000, **settings):
        given = {name: name for name in columns}.get
        roles = {"prediction": given("p"), "score": given("s"), "by": given("g"), "weight": given("w")}
        with partitioned(tasks, batch_rows):
            return ws.evaluate(pa.table(columns), "y", **roles | settings)

    return evaluate


@pytest.fixture(scope="session")
def metrics(evaluation):
    """The same, as the content of metrics.json."""
    return lambda *arguments, **settings: evaluation(*arguments, **settings).to_dict()
