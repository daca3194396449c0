"""A model or a card as a file for another engine, rendered from the same rules that score it here."""

import logging
from collections.abc import Iterator

from woe_spark.binning.model import BinnedModel
from woe_spark.deploy.columns import rules_of
from woe_spark.deploy.formats import FORMATS, Exported, Request, as_bytes, format_for
from woe_spark.errors import SettingsError
from woe_spark.locations import PathLike, locate
from woe_spark.scorecard.card import Card
from woe_spark.settings import Settings
from woe_spark.storage.files import write_bytes
from woe_spark.storage.fitted import hash_of
from woe_spark.storage.folder import refuse_overlap
from woe_spark.storage.model_folder import load_fitted, stored_value

from .job import Job
from .result import Printed

_log = logging.getLogger(__name__)


def export(
    fitted: BinnedModel | Card,
    to: str,
    settings: Settings,
    dialect: str | None = None,
    table: str | None = None,
    path: PathLike | None = None,
) -> Exported:
    """Text, but bytes for ONNX and a table for the cases. It is also written to `path`, if given."""
    format = format_for(to, dialect, table, None if path is None else str(path))
    section = "score" if isinstance(fitted, Card) else "transform"
    keys = getattr(settings, section).keys
    for warning in _unused_settings(fitted, settings):
        _log.warning("%s", warning)
    if keys and "keys" not in format.takes:
        _log.warning("%s.keys is not used by an export to %s, only by SQL.", section, to)
    model_hash = hash_of(fitted)
    # The cases name their model anyway.
    rules = rules_of(fitted, settings, None if to == "cases" else model_hash)
    exported = format.render(Request(rules, model_hash, dialect or "", table or "", keys))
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
    elif to in FORMATS and not FORMATS[to].is_text:
        raise SettingsError(f"{to.upper()} is not text. Name a file with --output.")
    fitted = stored_value(load_fitted(model))
    with job.stage("Exporting"):
        exported = export(fitted, to, job.settings, dialect, table, output)
    return Printed(as_bytes(exported) if output is None else b"", hash_of(fitted))


def _unused_settings(fitted: BinnedModel | Card, settings: Settings) -> Iterator[str]:
    """Warnings and not errors, since one settings file serves every command."""
    if isinstance(fitted, Card):
        if settings.transform.labels:
            yield "transform.labels is for a model, so the export of a card has no labels."
        return
    if settings.score.points:
        yield "score.points is for a card, so the export of a model has no points."
    if settings.transform.replace:
        yield "An export cannot do transform.replace. For SQL, list transform.keys instead."
