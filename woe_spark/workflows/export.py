"""A model or a card as a file for another engine, rendered from the same rules that score it here."""

import io
import logging
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Literal, TypeAlias, get_args

import pyarrow as pa

from woe_spark.binning.model import BinnedModel
from woe_spark.deploy.apply import outputs_of_bins
from woe_spark.deploy.columns import with_model_hash
from woe_spark.deploy.fitted_rules import card_rules, model_rules
from woe_spark.deploy.rules import Rules
from woe_spark.errors import SettingsError, suggestion
from woe_spark.locations import PathLike
from woe_spark.scorecard.continuous.table import AnyCard
from woe_spark.settings import Settings
from woe_spark.storage.files import write_bytes
from woe_spark.storage.fitted import hash_of

ExportFormat = Literal["sql", "python", "pmml", "onnx", "sas", "cases"]
Exported: TypeAlias = str | bytes | pa.Table

_log = logging.getLogger(__name__)


def rules_of(fitted: BinnedModel | AnyCard, settings: Settings) -> Rules:
    """Those of `score` for a card, and of `transform` for a model."""
    if isinstance(fitted, AnyCard):
        return card_rules(fitted, settings.score)
    return model_rules(fitted, settings.transform)


def export(
    fitted: BinnedModel | AnyCard,
    to: str,
    settings: Settings,
    dialect: str | None = None,
    table: str | None = None,
    path: PathLike | None = None,
) -> Exported:
    """Text, but bytes for ONNX and a table for the cases. It is also written to `path`, if given."""
    _check_request(to, dialect, table, path)
    for warning in _unused_settings(fitted, to, settings):
        _log.warning("%s", warning)
    exported = _render(fitted, to, settings, dialect, table)
    if path is not None:
        write_bytes(path, as_bytes(exported, str(path)))
    return exported


def _render(
    fitted: BinnedModel | AnyCard, to: str, settings: Settings, dialect: str | None, table: str | None
) -> Exported:
    """Each format's libraries are loaded only for it."""
    rules, model_hash = rules_of(fitted, settings), hash_of(fitted)
    # The cases name their model anyway.
    if isinstance(fitted, AnyCard) and to != "cases":
        rules = with_model_hash(rules, settings.score, model_hash)
    if to == "sql":
        from woe_spark.deploy.sql import to_sql

        keys = settings.score.keys if isinstance(fitted, AnyCard) else settings.transform.keys
        return to_sql(rules, model_hash, str(dialect), str(table), keys)
    if to == "python":
        from woe_spark.deploy.python_file import to_python

        return to_python(rules, model_hash)
    if to == "pmml":
        from woe_spark.deploy.pmml import to_pmml

        return to_pmml(rules, model_hash)
    if to == "sas":
        from woe_spark.deploy.sas import to_sas

        return to_sas(rules, model_hash, table or "applicants")
    if to == "onnx":
        require_extra("onnx")
        from woe_spark.deploy.onnx_graph import to_onnx

        return to_onnx(rules, model_hash)
    from woe_spark.deploy.cases import cases_table

    return cases_table(rules, model_hash, outputs_of_bins)


def as_bytes(exported: Exported, name: str = ".csv") -> bytes:
    """A table is CSV or Parquet, by the end of the file's `name`."""
    if isinstance(exported, str):
        return (exported if exported.endswith("\n") else f"{exported}\n").encode()
    if isinstance(exported, bytes):
        return exported
    from pyarrow import csv, parquet

    file = io.BytesIO()
    (csv.write_csv if name.lower().endswith(".csv") else parquet.write_table)(exported, file)
    return file.getvalue()


def require_extra(name: str) -> None:
    """For an extra that is named after its package."""
    if find_spec(name) is None:
        raise SettingsError(f'This needs the package {name}. Run: pip install ".[{name}]"')


def _unused_settings(fitted: BinnedModel | AnyCard, to: str, settings: Settings) -> Iterator[str]:
    """Not errors, since one settings file serves every command."""
    if isinstance(fitted, AnyCard):
        if settings.transform.labels:
            yield "transform.labels is for a model, so the export of a card has no labels."
        if settings.score.keys and to != "sql":
            yield f"score.keys is not used by an export to {to}, only by SQL."
        return
    if settings.score.points:
        yield "score.points is for a card, so the export of a model has no points."
    if settings.transform.replace:
        yield "An export cannot do transform.replace. For SQL, list transform.keys instead."
    if settings.transform.keys and to != "sql":
        yield f"transform.keys is not used by an export to {to}, only by SQL."


def _check_request(to: str, dialect: str | None, table: str | None, path: PathLike | None) -> None:
    formats = get_args(ExportFormat)
    if to not in formats:
        raise SettingsError(f"The format {to!r} is not one of {', '.join(formats)}.{suggestion(to, formats)}")
    if to == "sql" and (dialect is None or table is None):
        raise SettingsError("SQL needs a dialect and a table, such as --dialect duckdb --table loans.")
    if to != "sql" and dialect is not None:
        raise SettingsError(f"A dialect is only for SQL. Leave it out to export to {to}.")
    if to not in ("sql", "sas") and table is not None:
        raise SettingsError(f"A table is only for SQL and SAS. Leave it out to export to {to}.")
    if to == "cases" and path is not None and not str(path).lower().endswith((".csv", ".parquet")):
        raise SettingsError("The cases are written as CSV or Parquet. End the name in .csv or .parquet.")
