"""Has Spark count the rows in thin bins and with unknown values while it writes them, so it takes no scan."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from threading import Thread

from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F

from woe_spark.binning.model import BinnedModel
from woe_spark.deploy.rules import Rules
from woe_spark.deploy.unusual_rows import Period, ThinRows, UnknownRows, UnknownValues
from woe_spark.io.partitions import is_calendar_part, label

from .sql_text import quoted

_WAIT_SECONDS = 10
_DATE_NAMES = ("date", "dt", "ds")
_ROWS = "_woe_spark_rows"


class ObservedThinRows:
    _flagged: DataFrame

    def __init__(self, model: BinnedModel) -> None:
        self.thin = ThinRows(model)
        self.unknown = UnknownRows(model)
        self._columns = [*self.thin.columns, *self.unknown.columns]
        self._sums = ["count(1) AS rows", *(f"sum({name}) AS {name}" for name in self._columns)]
        self._observation = Observation()

    def added_to(self, rules: Rules) -> Rules:
        return self.unknown.added_to(self.thin.added_to(rules))

    def observe(self, frame: DataFrame) -> DataFrame:
        self._flagged = frame
        return frame.observe(self._observation, *map(F.expr, self._sums)).drop(*self._columns)

    def sums(self, written: int) -> dict[str, int]:
        """The sum of each added column, once the frame is written."""
        sums: dict[str, int] = {}

        def wait() -> None:
            # Where nothing was observed, Spark 4 fails an assertion and Spark 3.5 waits for ever.
            with suppress(Exception):
                sums.update(self._observation.get)

        waiting = Thread(target=wait, daemon=True)
        waiting.start()
        waiting.join(_WAIT_SECONDS)
        if sums.get("rows") == written:
            return sums
        # Some writers report nothing, and before Spark 4.3 a task that is run again is counted again.
        return self._flagged.selectExpr(*self._sums).collect()[0].asDict()

    def by_period(self, keys: Sequence[str], features: Collection[UnknownValues]) -> list[Period]:
        """Counts again, by those of the partition columns `keys` that tell the time."""
        dates = {name for name, kind in self._flagged.dtypes if kind == "date" or name in _DATE_NAMES}
        times = [key for key in keys if key in dates or is_calendar_part(key)]
        if not times:
            return []
        columns = {name: one for name, one in self.unknown.columns.items() if one in features}
        groups = self._flagged.groupBy(*(F.col(quoted(key)) for key in times))
        counted = groups.agg(F.count("*").alias(_ROWS), *(F.sum(name).alias(name) for name in columns))
        periods = []
        for row in counted.collect():
            counts = {one: row[name] for name, one in columns.items()}
            periods.append(Period(label((key, row[key]) for key in times), row[_ROWS], counts))
        return sorted(periods, key=lambda period: period.name)
