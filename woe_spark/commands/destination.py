"""Where a command's output goes, when that is the screen, a catalog table or a database."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from woe_spark.cli.commands import Command
from woe_spark.errors import SettingsError
from woe_spark.io.partitions import Scope
from woe_spark.settings import OutputSettings
from woe_spark.storage.folder import TYPE_REMEDY, refuse_overlap
from woe_spark.storage.record import RunRecord

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

# Is told the number of rows before they replace any, and raises to keep the previous output.
Approve = Callable[[int], None]


@dataclass
class Destination:
    """The steps of writing an output. As it stands it serves a command that only prints."""

    command: Command
    output: OutputSettings
    inputs: list[str]
    scope: Scope = field(default_factory=Scope)
    # The columns whose type the user has set.
    declared: tuple[str, ...] = ()
    # Whether a column of the input has no value at all, and so suits any type.
    is_blank: Callable[[str], bool] = lambda column: False
    # What to call the output when it is written.
    name: str | None = None

    def open(self, record: RunRecord) -> None:
        """Refuses an unsafe output, before any work."""

    def check_with(self, spark: "SparkSession") -> None:
        """The checks that need Spark."""

    def location(self, spark: "SparkSession") -> str | None:
        """The URI of the files that would be replaced."""
        return None

    def write(self, frame: "DataFrame", approve: Approve = lambda rows: None) -> int:
        raise NotImplementedError(f"{self.command.name} writes no table")

    def publish(self, record: RunRecord) -> None: ...

    def abandon(self, record: RunRecord) -> None: ...

    def _conformed(
        self, frame: "DataFrame", types: Mapping[str, str], remedy: str = TYPE_REMEDY
    ) -> "DataFrame":
        """A new partition's numbers take the `types` of the others, unless the user has set theirs."""
        from woe_spark.engines.spark.casts import conformed

        kept = {name: kind for name, kind in types.items() if name not in self.declared}
        keys = self.output.partition_by
        return conformed(frame, kept, remedy, self.is_blank, keys) if keys else frame


class _NamedTable(Destination):
    def open(self, record: RunRecord) -> None:
        self.name = f"the table {self.output.table}"

    def _fitted_to(self, frame: "DataFrame", existing: "DataFrame | None") -> "DataFrame":
        remedy = "Correct the input, or write all partitions to a new table"
        return frame if existing is None else self._conformed(frame, dict(existing.dtypes), remedy)

    def _refuse_stale(self, written: "DataFrame", existing: "DataFrame | None") -> None:
        from woe_spark.engines.spark.write import partitions_in

        keys = self.output.partition_by
        if existing is not None and not self.scope.named and 0 < len(self.scope.filtered(keys)) < len(keys):
            self.scope.refuse_stale(partitions_in(existing, keys), partitions_in(written, keys), {})


class TableDestination(_NamedTable):
    def check_with(self, spark: "SparkSession") -> None:
        from woe_spark.engines.spark.catalog import check_table

        keys = self.output.partition_by
        if set(keys[: len(self.scope.named)]) != set(self.scope.named):
            raise SettingsError(
                f"A catalog's partitions are named from the top down, and these are {list(keys)}. "
                f"Name {keys[0]!r} too in --partition, or put the named columns first."
            )
        check_table(spark, self.output)

    def location(self, spark: "SparkSession") -> str | None:
        from woe_spark.engines.spark.catalog import table_location

        return table_location(spark, self.output.table)

    def write(self, frame: "DataFrame", approve: Approve = lambda rows: None) -> int:
        from woe_spark.engines.spark.catalog import write_table

        spark = frame.sparkSession
        if location := self.location(spark):
            refuse_overlap(location, self.inputs)
        name = str(self.output.table)
        existing = spark.table(name) if self.output.partition_by and spark.catalog.tableExists(name) else None

        def approve_aside(rows: int, written: "DataFrame") -> None:
            approve(rows)
            self._refuse_stale(written, existing)

        return write_table(self._fitted_to(frame, existing), self.output, approve_aside, self.scope.named)


class DatabaseDestination(_NamedTable):
    def check_with(self, spark: "SparkSession") -> None:
        from woe_spark.engines.spark.database import check_database_table

        check_database_table(spark, self.output)

    def write(self, frame: "DataFrame", approve: Approve = lambda rows: None) -> int:
        from woe_spark.engines.spark.database import write_database_table
        from woe_spark.engines.spark.table import SparkTable
        from woe_spark.engines.spark.write import database_rows

        SparkTable(frame).require(self.output.partition_by, "output.partition_by")
        existing = database_rows(frame.sparkSession, self.output) if self.output.partition_by else None
        # Spark's JDBC writer reports no counts, so the rows are computed once and checked before it starts.
        frame = self._fitted_to(frame, existing).localCheckpoint()
        rows = frame.count()
        approve(rows)
        self._refuse_stale(frame, existing)
        if not self.scope.named:
            return write_database_table(frame, self.output)
        if not rows:
            raise SettingsError(
                f"A partition of {self.name} cannot be replaced by no rows. Delete its rows in the database."
            )
        # Every row has the named values, so replacing by those columns replaces all that lies below them.
        by_named = self.output.model_copy(update={"partition_by": tuple(self.scope.named)})
        return write_database_table(frame, by_named)
