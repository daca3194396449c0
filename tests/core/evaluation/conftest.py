import pickle
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest

from woe_spark.core.evaluation import ranges
from woe_spark.core.evaluation.assess import assess
from woe_spark.core.evaluation.cells import Cell, Count, count_cells
from woe_spark.core.target import Target
from woe_spark.settings import EvaluateSettings, TargetSettings


class LocalScanner:
    """Runs the executors' functions as Spark would, on rows dealt out to tasks."""

    def __init__(self, table, tasks, batch_rows):
        self.table, self.tasks, self.batch_rows = table, tasks, batch_rows
        self.scans = 0
        self.entries_by_range = defaultdict(int)

    def _scan(self, columns, work, argument):
        self.scans += 1
        table = self.table.select(columns.names)
        for task in range(self.tasks):
            rows = table.take(np.arange(task, len(table), self.tasks))
            yield from work(argument, rows.to_batches(self.batch_rows))

    def count(self, columns):
        counts, sample = {}, []
        for batch in self._scan(columns, count_cells, columns):
            for row in batch.to_pylist():
                if row["cell"] is None:
                    sample.append(row["sample"])
                else:
                    rows, weight = counts.get(Cell.parse(row["cell"]), (0, 0))
                    counts[Cell.parse(row["cell"])] = Count(rows + row["rows"], weight + row["weight"])
        return counts, sorted(sample)

    def rank(self, plan):
        parcels = sorted(
            self._scan(plan.columns, ranges.split_by_range, plan), key=lambda one: one[0][0].as_py()
        )
        for key, (tally, _) in ranges._opened(parcels):
            self.entries_by_range[key] += len(tally.risk)
        parts = list(ranges.rank_ranges(plan, parcels))
        # A shuffle delivers in any order.
        whole = ranges.join_rankings(plan.rules, parts[1::2] + parts[::2])
        return {one[0][0].as_py(): pickle.loads(one[1][0].as_py()) for one in whole}


@pytest.fixture(scope="session")
def scanner():
    return lambda columns, tasks=3, batch_rows=10_000: LocalScanner(pa.table(columns), tasks, batch_rows)


@pytest.fixture(scope="session")
def metrics(scanner):
    """Evaluates columns named y (target), p (prediction), s (score), w (weight) and g (segment)."""

    def evaluate(columns, event=None, non_event=None, tasks=3, batch_rows=10_000, **settings):
        source = columns if isinstance(columns, LocalScanner) else scanner(columns, tasks, batch_rows)
        given = {name: name for name in source.table.column_names}.get
        labels = TargetSettings.parse({"event": event, "non_event": non_event})
        roles = {"prediction": given("p"), "score": given("s"), "by": given("g")}
        target = Target.of("y", labels.event, labels.non_event, given("w"))
        return assess(source, target, EvaluateSettings.parse({**roles, **settings}))

    return evaluate
