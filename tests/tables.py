"""Small tables, and the public functions on them without a JVM."""

from contextlib import contextmanager

import pyarrow as pa
import pytest

import woe_spark as ws
from woe_spark.engines import local
from woe_spark.scans.scan import Scan


def counted(cells):
    """A table of x and y from {value: (non-events, events)} or a list of such pairs."""
    pairs = cells.items() if isinstance(cells, dict) else cells
    both = [(value, y) for value, (n, e) in pairs for y in [0] * n + [1] * e]
    return {"x": [value for value, _ in both], "y": [y for _, y in both]}


def as_table(columns):
    return pa.table(columns) if isinstance(columns, dict) else columns


@contextmanager
def partitioned(tasks, batch_rows=None):
    """Makes the local engine divide even a few rows between tasks, and into small batches."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "_MIN_TASK_ROWS", 1)
        patch.setattr(pa, "cpu_count", lambda: tasks)
        if batch_rows:
            patch.setattr(Scan, "batch_rows", batch_rows)
        yield


def fitted(columns, target="y", partitions=1, **options):
    with partitioned(partitions):
        return ws.fit(as_table(columns), target, **options)


def fitted_card(columns, model, selection=None, **options):
    return ws.fit_scorecard(as_table(columns), model, selection=selection, **options)


def monitored(columns, model, **options):
    return ws.monitor(as_table(columns), model, **options)
