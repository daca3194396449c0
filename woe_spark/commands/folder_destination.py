"""An output that is a folder: checked first, written aside, then published whole."""

import logging
import os
import re
from typing import TYPE_CHECKING

from woe_spark.errors import SettingsError, listing
from woe_spark.locations import LOCAL, for_people, locate
from woe_spark.storage.files import writable, write_bytes
from woe_spark.storage.folder import FileLayout, OutputFolder, refuse_overlap
from woe_spark.storage.publish import Staging
from woe_spark.storage.record import RunRecord

from .destination import Approve, Destination

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

log = logging.getLogger(__name__)

# Formats that are nothing but files, so that moving the files publishes the table. Delta's need a commit too.
_FILE_FORMATS = ("parquet", "delta", "orc", "csv", "tsv", "json", "jsonl", "avro")
_DISK_FULL = re.compile("No space left on device|Disk quota exceeded")


class FolderDestination(Destination):
    folder: OutputFolder
    staging: Staging

    def open(self, record: RunRecord) -> None:
        output, layout = self.output, None
        if not output.path:
            raise SettingsError("No output is set. Pass --output FOLDER or set output.path.")
        if self.command.writes == "table":
            layout = FileLayout(output.format.lower(), output.partition_by)
            if layout.format not in _FILE_FORMATS:
                raise SettingsError(
                    f"output.format = {output.format!r} cannot be written to a folder. "
                    f"Use one of {listing(_FILE_FORMATS)}, or write to output.table."
                )
        refuse_overlap(locate(output.path), self.inputs)
        folder = OutputFolder(output.path, layout, output.mode == "overwrite", self.scope)
        staging = _delta_staging(folder) if layout and layout.format == "delta" else Staging(folder)
        name = for_people(folder.uri)
        if folder.uri.startswith(LOCAL) and os.path.isdir(name) and not os.access(name, os.W_OK | os.X_OK):
            raise folder.refusal("is read-only", "Change its permissions")
        with writable(folder.uri):
            Staging.recover(folder)
            folder.check()
        if self.command.writes != "model" and "model.json" in folder.manifest().files:
            problem = f"holds a model, which {self.command.name} would erase"
            raise folder.refusal(problem, "Name a folder inside it")
        # This also finds a disk that is already full, or a store that may not be written.
        write_bytes(folder.unfinished_record, record.to_json(), name)
        self.folder, self.staging, self.name = folder, staging, name

    def check_with(self, spark: "SparkSession") -> None:
        from woe_spark.engines.spark.session import spans_machines

        if self.folder.uri.startswith(LOCAL) and spans_machines(spark):
            log.warning("%s is a local path, so every Spark machine must mount it. Or give a URI.", self.name)

    def location(self, spark: "SparkSession") -> str:
        return self.folder.uri

    def write(self, frame: "DataFrame", approve: Approve = lambda rows: None) -> int:
        from woe_spark.engines.spark.write import in_order, write_files

        output = self.output
        earlier = self.folder.manifest()
        frame = self._conformed(frame, earlier.binding_types)
        if earlier.table and earlier.table.is_positional:
            frame = in_order(frame, list(earlier.types))
        self.folder.types = dict(frame.dtypes)
        self.folder.fields = frame.schema.jsonValue()["fields"]
        if output.format.lower() == "delta":
            output = output.model_copy(update={"format": "parquet"})
        try:
            rows = write_files(frame, self.staging.location(), output)
        except Exception as error:
            if not (full := _DISK_FULL.search(str(error))):
                raise
            problem = f"cannot be written: {full[0]}"
            raise self.folder.refusal(problem, "Make room there and in spark.local.dir") from None
        if rows and not self.staging.files():
            raise SettingsError(
                f"Spark wrote to a disk that this process does not see at {self.output.path}. "
                "Give output.path as a URI that both can reach."
            )
        approve(rows)
        return rows

    def publish(self, record: RunRecord) -> None:
        with writable(self.folder.uri):
            self.staging.publish(record)

    def abandon(self, record: RunRecord) -> None:
        if self.name:
            # Discarding first makes room for the record on a full disk.
            self.staging.discard()
            write_bytes(self.folder.unfinished_record, record.to_json())


def _delta_staging(folder: OutputFolder) -> Staging:
    try:
        from woe_spark.storage.delta_output import DeltaStaging
    except ImportError:
        raise SettingsError(
            'output.format = "delta" needs the package deltalake. Run: pip install ".[delta]"'
        ) from None
    return DeltaStaging(folder)
