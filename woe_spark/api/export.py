"""A model or a card as a file for another engine, rendered from the same rules that score it here."""

import io
import logging
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, TypeAlias

import pyarrow as pa

from woe_spark.binning.model import BinnedModel
from woe_spark.deploy.cases import cases_table
from woe_spark.deploy.columns import rules_of
from woe_spark.deploy.pmml import to_pmml
from woe_spark.deploy.python_file import to_python
from woe_spark.deploy.rules import Rules
from woe_spark.deploy.sas import to_sas
from woe_spark.deploy.sql import to_sql
from woe_spark.errors import SettingsError, suggestion
from woe_spark.locations import PathLike, locate
from woe_spark.scorecard.card import Card
from woe_spark.settings import Settings
from woe_spark.storage.files import write_bytes
from woe_spark.storage.fitted import hash_of, load_fitted, stored_value
from woe_spark.storage.folder import refuse_overlap

from .job import Job, Printed

_log = logging.getLogger(__name__)

Exported: TypeAlias = str | bytes | pa.Table


def _to_onnx(rules: Rules, model_hash: str) -> bytes:
    require_extra("onnx")
    from woe_spark.deploy.onnx_graph import to_onnx

    return to_onnx(rules, model_hash)


# Each takes the rules and the model's hash.
FORMATS: dict[str, Callable[..., Exported]] = {
    "sql": to_sql,
    "python": to_python,
    "pmml": to_pmml,
    "onnx": _to_onnx,
    "sas": to_sas,
    "cases": cases_table,
}


def export(
    fitted: BinnedModel | Card,
    to: str,
    settings: Settings,
    dialect: str | None = None,
    table: str | None = None,
    path: PathLike | None = None,
) -> Exported:
    """Text, but bytes for ONNX and a table for the cases. It is also written to `path`, if given."""
    options = _options(to, dialect, table)
    if to == "cases" and path is not None and not str(path).lower().endswith((".csv", ".parquet")):
        raise SettingsError("End the name of the file for cases in .csv or .parquet.")
    _warn_of_unused(fitted, settings)
    section = "score" if isinstance(fitted, Card) else "transform"
    keys = getattr(settings, section).keys
    if to == "sql":
        options["keys"] = keys
    elif keys:
        _log.warning("%s.keys is not used by an export to %s, only by SQL.", section, to)
    model_hash = hash_of(fitted)
    # The cases name their model anyway.
    rules = rules_of(fitted, settings, None if to == "cases" else model_hash)
    exported = FORMATS[to](rules, model_hash, **options)
    if path is not None:
        write_bytes(path, as_bytes(exported, str(path)))
    return exported


def export_job(
    job: Job,
    model: str,
    to: str = "sql",
    dialect: str | None = None,
    table: str | None = None,
    output: str | None = None,
) -> Printed:
    """Writes the export to `output`, or else returns what the command is to print."""
    if output is not None:
        refuse_overlap(locate(output), [locate(model)])
    elif to == "onnx":
        raise SettingsError("ONNX is not text. Name a file with --output.")
    fitted = stored_value(load_fitted(model))
    with job.stage("Exporting"):
        exported = export(fitted, to, job.settings, dialect, table, output)
    return Printed(as_bytes(exported) if output is None else b"", hash_of(fitted))


def _options(to: str, dialect: str | None, table: str | None) -> dict[str, Any]:
    """Returns the options that were given, if they are those that the format takes."""
    if to not in FORMATS:
        raise SettingsError(f"The format {to!r} is not one of {', '.join(FORMATS)}.{suggestion(to, FORMATS)}")
    if to == "sql" and None in (dialect, table):
        raise SettingsError("SQL needs a dialect and a table, such as --dialect duckdb --table loans.")
    if dialect is not None and to != "sql":
        raise SettingsError(f"A dialect is only for SQL. Leave it out to export to {to}.")
    if table is not None and to not in ("sql", "sas"):
        raise SettingsError(f"A table is only for SQL and SAS. Leave it out to export to {to}.")
    return {name: value for name, value in {"dialect": dialect, "table": table}.items() if value is not None}


def _warn_of_unused(fitted: BinnedModel | Card, settings: Settings) -> None:
    """These are no errors, since one settings file serves every command."""
    if isinstance(fitted, Card):
        if settings.transform.labels:
            _log.warning("transform.labels is for a model, so the export of a card has no labels.")
        return
    if settings.score.points:
        _log.warning("score.points is for a card, so the export of a model has no points.")
    if settings.transform.replace:
        _log.warning("An export cannot do transform.replace. For SQL, list transform.keys instead.")


def as_bytes(exported: Exported, name: str = ".csv") -> bytes:
    """The content of an export's file. A table is CSV or Parquet, by the end of the file's `name`."""
    if isinstance(exported, bytes):
        return exported
    if isinstance(exported, str):
        return (exported.removesuffix("\n") + "\n").encode()
    from pyarrow import csv, parquet

    write = csv.write_csv if name.lower().endswith(".csv") else parquet.write_table
    file = io.BytesIO()
    write(exported, file)
    return file.getvalue()


def require_extra(name: str) -> None:
    """Fails unless the extra that is named after its package is installed."""
    if find_spec(name) is None:
        raise SettingsError(f'This needs the package {name}. Run: pip install ".[{name}]"')
