"""Scores a table that another implementation has scored, in one scan, and says where the two differ."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from woe_spark.binning.target import RowCounts
from woe_spark.deploy import cases
from woe_spark.deploy.columns import rules_of
from woe_spark.deploy.inputs import require_listed_levels
from woe_spark.deploy.mismatches import MismatchCounter, Mismatches
from woe_spark.deploy.rules import Rules
from woe_spark.engines.table import NO_TYPE, Table
from woe_spark.errors import DataError, NoRows, SettingsError, listing, suggestion
from woe_spark.locations import PathLike
from woe_spark.redaction import redacting
from woe_spark.results import plain_data
from woe_spark.scans.aggregation import Where
from woe_spark.settings import ScoreSettings, Settings
from woe_spark.storage.files import as_json, header
from woe_spark.storage.fitted import hash_of, stored_value
from woe_spark.storage.publish import Staging

from . import needs
from .job import Job, Notes, Options, Result, Sources
from .loading import opened
from .model import Model
from .scorecard import Scorecard, fitted_in

if TYPE_CHECKING:
    from woe_spark.report.document import Report

_log = logging.getLogger(__name__)
# What writing a number with four decimals, or as a 4-byte float, can change.
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Verification(Result):
    """What `verify` found, and the hash of the model that it was checked against."""

    found: Mismatches
    model_hash: str

    def to_dict(self) -> dict[str, Any]:
        """The content of verify.json."""
        return header("verify", 1) | {"model_hash": self.model_hash} | plain_data(self.found)

    def document(self) -> "Report":
        from woe_spark.report.document import Column, Detail, Report, Text
        from woe_spark.report.document import Table as Figures

        found = self.found
        columns = [
            Column("Column", lambda row: row[0], "text"),
            Column("Rows that differ", lambda row: row[1]),
        ]
        notes = [f"Suspect: {suspect}" for suspect in found.suspects]
        if found.not_compared:
            notes.append(f"Not compared, as the table lacks them: {', '.join(found.not_compared)}.")
        return Report(
            title="Verification",
            conclusion=[found.differences() or f"All {found.rows:,} rows agree."],
            blocks=[
                Figures(columns, list(found.columns.items()), Detail.SUMMARY, rest="verify.json"),
                *(Text(note, Detail.SUMMARY) for note in notes),
            ],
            model_hash=self.model_hash,
        )

    def write_files(self, folder: Staging) -> None:
        folder.write("verify.json", as_json(self.to_dict()))

    def notes(self) -> Notes:
        rows = RowCounts(self.found.rows, self.found.rows, {})
        exceeded = [self.found.differences()] if self.found.mismatches else []
        return Notes(rows, self.model_hash, limits_exceeded=exceeded)


@redacting
def verify(
    df: Any,
    model: Model | Scorecard,
    *,
    prefix: str = "",
    history: Sources = None,
    input: Options = None,
    **settings: Any,
) -> dict[str, Any]:
    """Checks the answers that another implementation gave, such as exported SQL, against the model's own.

    Args:
        df: A table or a path that holds the features, and some columns of `score` or `transform` as they
            were computed elsewhere.
        model: The model or the card whose answers are the right ones.
        prefix: What goes before the names of a card's columns, as in `score`.
        history: By name, each source of the history features: a table, a path or its settings.
        input: The `[input]` settings for reading `df`.
        **settings: The `[verify]` settings, such as `tolerance`.

    Returns:
        The content of verify.json: how many rows differ, the likely cause, and some examples.

    >>> verify(card.score(loans), card)["mismatches"]
    0
    """
    job = Job.of(df, verify=settings, score={"prefix": prefix}, history=history, input=input)
    return verify_job(job, model).to_dict()


def verify_job(job: Job, model: Model | Scorecard | PathLike) -> Verification:
    """Compares every answer that the table holds, points and bin labels included."""
    settings = job.settings
    loaded = fitted_in(opened(model))
    fitted = stored_value(loaded)
    model_hash = hash_of(fitted)
    asked = rules_of(fitted, settings).outputs
    try:
        rules = rules_of(fitted, _with_every_output(settings))
    except DataError:
        # A feature such as age_bin has the name of an output that nobody asked for.
        rules = rules_of(fitted, settings)
    require_listed_levels(rules, "verify")

    table = job.read(needs.to_apply(loaded.model))
    counter = _counter(table, rules, asked, settings)
    with job.stage("Scoring again"):
        found = table.result_of(counter)
        if not found.rows:
            raise NoRows
        if _column(table, cases.PURPOSE):
            _check_cases(table, counter, model_hash, found.rows)
    found = replace(found, not_compared=[name for name in asked if name not in counter.compared])
    return Verification(_allowing_for_rounding(found), model_hash)


def _counter(table: Table, rules: Rules, asked: Iterable[str], settings: Settings) -> MismatchCounter:
    """The aggregation that compares the table's answers. Fails if the table lacks what it needs."""
    table.require_features(rules.features)
    for key in settings.verify.keys:
        table.require_labels(key, "verify.keys")
    compared = _answer_columns(table, rules, settings.verify.columns)
    if not compared:
        raise DataError(
            f"The table has none of the columns {listing(asked)}. Score it with the other "
            "implementation first, or name its columns in verify.columns."
        )
    keys = settings.verify.keys or _case_keys(table)
    return MismatchCounter(rules, compared, settings.verify.tolerance, keys)


def _allowing_for_rounding(found: Mismatches) -> Mismatches:
    """Where the differences are as small as rounding, blames a bin only if it holds them all."""
    gap = found.largest_gap
    if not 0 < gap <= _ROUNDING:
        return found
    _log.warning("The examples differ by at most %.1g. If that is rounding, raise verify.tolerance.", gap)
    # Rounding reaches every bin, whereas a mistyped digit stays in one.
    return replace(found, suspects=[one for one in found.suspects if one.mismatches == found.mismatches])


def _check_cases(table: Table, counter: MismatchCounter, model_hash: str, rows: int) -> None:
    """Agreement on the cases proves something only if they are this model's, unchanged and all there."""
    rules = counter.rules
    hashes = _column(table, cases.MODEL_HASH)
    if hashes and table.derive(Where(hashes, (model_hash,))).result_of(counter).rows < rows:
        raise DataError(f"By their {hashes}, these are the cases of another model. Export them again.")
    numbers = (name for name in rules.outputs if rules.type_of(name) is not str)
    expected = {name: column for name in numbers if (column := _column(table, cases.EXPECTED + name))}
    if expected:
        changed = table.result_of(MismatchCounter(rules, expected, _ROUNDING, _case_keys(table)))
        if changed.mismatches:
            example = ", ".join(str(changed.examples[0].row[key]) for key in _case_keys(table))
            raise DataError(
                f"The features of {changed.mismatches:,} cases have changed since the export, as in case "
                f"{example}. Save the answers beside the original values, with all their digits, or drop the "
                f"{cases.EXPECTED} columns to verify the values as they are now."
            )
    exported = len(cases.cases_table(rules, model_hash))
    if rows < exported:
        _log.warning("The table has only %d of the %d cases. Check why the rest are gone.", rows, exported)


def _case_keys(table: Table) -> list[str]:
    """The columns that identify a row, if the table is one of exported cases."""
    return [column for name in (cases.NUMBER, cases.PURPOSE) if (column := _column(table, name))]


def _column(table: Table, name: str) -> str | None:
    """The table's column of that name in any case, which many databases change."""
    if name in table.types:
        return name
    return next((column for column in table.types if column.lower() == name.lower()), None)


def _with_every_output(settings: Settings) -> Settings:
    score = settings.score.model_copy(update={"points": True, "reasons": ScoreSettings().reasons})
    transform = settings.transform.model_copy(update={"labels": True})
    return settings.model_copy(update={"score": score, "transform": transform})


def _answer_columns(table: Table, rules: Rules, named: dict[str, str]) -> dict[str, str]:
    """The table's column for each output that it has."""
    if unknown := [name for name in named if name not in rules.outputs]:
        hint = suggestion(unknown[0], rules.outputs) or f" The outputs are {listing(rules.outputs)}."
        raise SettingsError(f"verify.columns has {listing(unknown)}, which is no output.{hint}")
    table.require(named.values(), "verify.columns")
    found = {name: column for name in rules.outputs if (column := named.get(name) or _column(table, name))}
    for column in found.values():
        if table.types[column] not in ("number", "text", "boolean", NO_TYPE):
            raise DataError(f"Column {column!r} is {table.types[column]}. Cast it to a number or to text.")
    return found
