"""`woe-spark verify`: a table scored elsewhere in; the rows that differ, and the likely cause, out."""

from collections.abc import Sequence

from woe_spark.api import needs
from woe_spark.binning.target import RowCounts
from woe_spark.report.verify_summary import verify_summary
from woe_spark.storage.files import as_json
from woe_spark.storage.fitted import hash_of
from woe_spark.workflows.inputs import load, stored_value
from woe_spark.workflows.verify import verify, verify_document

from .job import Job


def run(job: Job, model: str) -> Sequence[str]:
    loaded = load(model)
    fitted, table = stored_value(loaded), job.read(needs.to_apply(loaded.model))
    with job.stage("Scoring again"):
        found = verify(table, fitted, job.settings)
    job.note(rows=RowCounts(found.rows, found.rows, {}), model_hash=hash_of(fitted))
    job.output.write("verify.json", as_json(verify_document(found, fitted)))
    job.show(verify_summary(found))
    return [found.differences()] if found.mismatches else []
