"""`woe-spark export`: a model or a card for another engine, in a file or on standard output."""

import sys

from woe_spark.errors import SettingsError
from woe_spark.locations import locate
from woe_spark.storage.fitted import hash_of
from woe_spark.storage.folder import refuse_overlap
from woe_spark.workflows.export import as_bytes, export
from woe_spark.workflows.inputs import load, stored_value

from .job import Job


def run(
    job: Job,
    model: str,
    to: str = "sql",
    dialect: str | None = None,
    table: str | None = None,
    output: str | None = None,
) -> None:
    if output is not None:
        refuse_overlap(locate(output), [locate(model)])
    elif to == "onnx":
        raise SettingsError("ONNX is not text. Name a file with --output.")
    fitted = stored_value(load(model))
    job.note(model_hash=hash_of(fitted))
    with job.stage("Exporting"):
        exported = export(fitted, to, job.settings, dialect, table, output)
    if output is None:
        # As bytes, since a terminal's wrapping or encoding would change the levels in it.
        sys.stdout.buffer.write(as_bytes(exported))
