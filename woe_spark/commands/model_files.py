"""The files that `fit`, `rebin` and `run` all write."""

import tomli_w

from woe_spark.api.loading import hash_of
from woe_spark.api.model import Model
from woe_spark.core.model import Record
from woe_spark.report.model_summary import model_summary
from woe_spark.storage.csv_file import as_csv

from .job import Job


def write_model(job: Job, model: Model, features: list[Record]) -> None:
    fitted = model._model
    sign = {"binning": {"flip_sign": True}} if fitted.flip_sign else {}
    with job.stage("Saving"):
        model.save(job.output.location("model.json"))
        model.save_counts(job.output.location("counts.parquet"))
        job.output.write(
            "bins.csv", as_csv(row for one in fitted.features for row in fitted.bin_records(one))
        )
        job.output.write("features.csv", as_csv(features))
        job.output.write("overrides.toml", tomli_w.dumps(sign | {"overrides": model.overrides()}))


def conclude_fit(job: Job, model: Model) -> None:
    fitted, model_hash = model._model, hash_of(model)
    job.note(rows=fitted.rows, model_hash=model_hash)
    write_model(job, model, fitted.feature_records())
    if job.settings.output.report:
        with job.stage("Drawing the report"):
            from woe_spark.report.html import fit_report

            job.output.write("report.html", fit_report(fitted, job.given_settings, model_hash))
    job.show(model_summary(fitted))
