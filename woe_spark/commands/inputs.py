"""A command's inputs, and the checks that keep its outputs off them."""

import glob
import hashlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from woe_spark.cli.commands import Command
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.io.partitions import Scope
from woe_spark.locations import LOCAL, filesystem, for_comparing, for_people, locate
from woe_spark.settings import InputSettings, OutputSettings, Settings
from woe_spark.storage.files import read_bytes
from woe_spark.storage.folder import refuse_overlap, wider_glob
from woe_spark.storage.record import is_record

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def input_paths(command: Command, settings: Settings, arguments: Mapping[str, Any]) -> list[str]:
    """Every path that the command reads or its settings call an input, as URIs."""
    sources = [settings.input, settings.split.input if command.name == "run" else None]
    paths = [source.path for source in sources if source]
    paths += [arguments.get("model"), arguments.get("bins"), *arguments.get("counts", ())]
    # A matrix may also be typed out.
    paths += [matrix for matrix in arguments.get("matrices", ()) if not matrix.startswith("[")]
    return [locate(path) for path in paths if path]


def scope_of(source: InputSettings) -> Scope:
    named = repr((source.path and locate(source.path), source.table, source.query))
    return Scope(source.partition, source.filter, hashlib.sha256(named.encode()).hexdigest()[:12])


def partitioned(output: OutputSettings, source: InputSettings) -> OutputSettings:
    """The output of a run on one partition is partitioned by that partition's columns."""
    keys = output.partition_by or tuple(source.partition)
    if absent := [key for key in source.partition if key not in keys]:
        raise SettingsError(
            f"--partition names {listing(absent)}, which output.partition_by lacks, so the run would replace "
            "more than it read. Add it to --partition-by."
        )
    return output.model_copy(update={"partition_by": keys})


def files_behind(frame: "DataFrame", table: str | None) -> list[str]:
    """The inputs of a catalog table or a query, which only Spark can name."""
    from woe_spark.io.catalog import table_location

    location = table_location(frame.sparkSession, table)
    return [location] if location else [locate(unquote(uri)) for uri in frame.inputFiles()]


def require_input(source: InputSettings) -> None:
    """Catches the commonest mistakes, which are not worth waiting for a JVM."""
    source.require_source()
    if source.path and locate(source.path).startswith(LOCAL) and "SPARK_REMOTE" not in os.environ:
        path = for_people(source.path)
        if not os.path.exists(path) and not glob.glob(wider_glob(path)):
            raise DataError(f"There is no file at {path}. Check --input or input.path.")


def check_record_path(path: str, output: str | None, inputs: list[str]) -> None:
    refuse_overlap(locate(path), inputs)
    fs, name = filesystem(path)
    inside = output and for_comparing(path).startswith(f"{for_comparing(output)}/")
    if inside or (fs.isfile(name) and not is_record(read_bytes(path))):
        problem = "lies inside the output" if inside else "would replace a file that is no run record"
        raise SettingsError(f"output.record = {path!r} {problem}. Choose another file.")
