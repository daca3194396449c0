"""One table with every type and every awkward name and value, and probes on and beside each cut."""

import datetime as dt
import math
from decimal import Decimal

import numpy as np
import pyarrow as pa

LEVELS = [
    "O'Brien",
    "a\\b",
    "${x}",
    "=1+1",
    "<b>",
    "",
    "missing",
    'say "hi"',
    "line\nbreak",
    "東京",
    " pad ",
    None,
]
NOON = dt.datetime(2024, 3, 10, 12)
COLUMNS = {
    "credit.amount": pa.array(
        [0.2, 0.3, 0.1 + 0.2, -0.0, 0.0, -9.0, math.inf, -math.inf, math.nan, None, 1e-7]
    ),
    "a b": pa.array([0.2, 0.3, 0.7, None], pa.float32()),
    "a/b": pa.array([Decimal("0.29"), Decimal("0.30"), Decimal("0.31"), None], pa.decimal128(9, 2)),
    "back`tick": pa.array([20240101, 20240102, 20240103, None]),
    "年齢": pa.array([0, 1, 10, 11, 70, 71, None], pa.int32()),
    "${y}": pa.array(LEVELS),
    'quo"te': pa.array([2**60, 2**60 + 1, -3, None]),
    "ratio": pa.array([41.0, 0.5, -0.0, math.nan, None]),
    "flag": pa.array([True, False, None]),
    "day": pa.array([dt.date(2023, 12, 31), dt.date(2024, 1, 1), dt.date(9999, 12, 31), None]),
    "moment": pa.array([NOON - dt.timedelta(seconds=1), NOON, dt.datetime(2024, 3, 10, 2, 30), None]),
}
OVERRIDES = {
    "credit.amount": {"cuts": [1e-7, 0.3, 0.1 + 0.2], "special": [-9, 0]},
    "a b": {"cuts": [0.3, 0.7]},
    "a/b": {"cuts": [0.3], "closed": "right", "merge_missing": "nearest"},
    "back`tick": {"cuts": [20240102, 20240103]},
    "年齢": {"cuts": [0, 10, 70], "closed": "right", "outside": "missing"},
    "${y}": {"method": "levels"},
    'quo"te': {"method": "levels"},
    "ratio": {"method": "levels"},
    "flag": {"method": "levels"},
    "day": {"cuts": [dt.date(2024, 1, 1)], "special": {"open": "9999-12-31"}},
    "moment": {"cuts": ["2024-03-10 03:00:00", NOON]},
}


def training_rows(rows=2000):
    rng = np.random.default_rng(0)
    picks = {name: rng.integers(0, len(values), rows) for name, values in COLUMNS.items()}
    log_odds = sum(rng.normal(0, 0.4, len(COLUMNS[name]))[pick] for name, pick in picks.items())
    y = (rng.random(rows) < 1 / (1 + np.exp(-log_odds))).astype(int)
    return pa.table({name: COLUMNS[name].take(pick) for name, pick in picks.items()} | {"y": y})


def probe_rows(rows=120):
    """Every training value, the doubles next to each cut, and unseen levels."""
    beside = [math.nextafter(cut, way) for cut in (1e-7, 0.3, 0.1 + 0.2, -9) for way in (-math.inf, math.inf)]
    extra = {
        "credit.amount": beside,
        "${y}": ["unseen", "o'brien", "pad"],
        'quo"te': [2**60 + 2],
        "ratio": [41.5],
    }
    columns = {"row": pa.array(range(rows))}
    for seed, (name, values) in enumerate(COLUMNS.items()):
        values = pa.concat_arrays([values, pa.array(extra.get(name, []), values.type)])
        columns[name] = values.take(np.random.default_rng(seed).permutation(rows) % len(values))
    return pa.table(columns)


def as_pandas(table):
    return table.to_pandas(integer_object_nulls=True)
