"""Features with more levels than the driver keeps. Their counts and WOE stay in a table of the engine's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from woe_spark.binning.woe import Totals
from woe_spark.scans.arrays import Floats
from woe_spark.scans.scan import Scan

from .fine import LevelCounter
from .rows import TALLY

LEVEL_TALLIES = pa.schema({"level": pa.string(), **dict.fromkeys(TALLY, pa.float64())})


@dataclass(frozen=True)
class LevelRequest:
    """Asks an engine for the table of level, rows, non_events, events, woe and iv."""

    counter: LevelCounter
    totals: Totals
    # These have bins of their own, and so are left out.
    special: tuple[str, ...]
    # Levels with fewer rows than this are rare, and go to the other bin.
    min_rows: float
    shrinkage: float
    flip_sign: bool

    def tallies(self, scan: Scan, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """LEVEL_TALLIES for the engine to sum."""
        for _, batch in scan.groups(batches):
            texts, tallies = self.counter.level_tallies(batch)
            yield pa.record_batch([texts, *tallies.T[: len(TALLY)].copy()], schema=LEVEL_TALLIES)


@dataclass(frozen=True, eq=False)
class LevelSummary:
    # A Spark DataFrame or an Arrow table of the levels that are not rare.
    table: Any
    levels: int
    tally: Floats
    rare_tally: Floats
    iv: float
    digest: int
