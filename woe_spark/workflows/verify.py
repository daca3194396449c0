"""Scores a table that another implementation has scored, in one scan, and says where the two differ."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from woe_spark.binning.model import BinnedModel
from woe_spark.deploy import cases
from woe_spark.deploy.apply import outputs_of_bins
from woe_spark.deploy.inputs import require_listed_levels
from woe_spark.deploy.mismatches import Verification
from woe_spark.deploy.rules import Rules
from woe_spark.engines.mismatch_counter import MismatchCounter
from woe_spark.engines.table import NO_TYPE, Table
from woe_spark.errors import DataError, NoRows, SettingsError, listing, suggestion
from woe_spark.results import Document, plain_data
from woe_spark.scans.aggregation import Where
from woe_spark.scorecard.continuous.table import AnyCard
from woe_spark.settings import Settings
from woe_spark.storage.files import header
from woe_spark.storage.fitted import hash_of

from .export import rules_of

_log = logging.getLogger(__name__)
# What writing a number with four decimals, or as a 4-byte float, can change.
_ROUNDING = 1e-4


def verify(table: Table, fitted: BinnedModel | AnyCard, settings: Settings) -> Verification:
    """Every answer that the table holds is compared, points and bin labels included."""
    asked, rules = rules_of(fitted, settings), rules_of(fitted, _with_every_output(settings))
    require_listed_levels(rules, "verify")
    table.require_features(rules.features)
    for key in settings.verify.keys:
        table.require_labels(key, "verify.keys")
    compared = _answer_columns(table, rules, settings.verify.columns)
    if not compared:
        raise DataError(
            f"The table has none of the columns {listing(asked.outputs)}. Score it with the other "
            "implementation first, or name its columns in verify.columns."
        )
    keys = settings.verify.keys or _case_keys(table)
    counter = MismatchCounter(rules, compared, settings.verify.tolerance, keys)
    found = table.result_of(counter)
    if not found.rows:
        raise NoRows
    if _column(table, cases.PURPOSE):
        _check_cases(table, counter, hash_of(fitted), found.rows)
    if 0 < (gap := found.largest_gap) <= _ROUNDING:
        _log.warning("The examples differ by at most %.1g. If that is rounding, raise verify.tolerance.", gap)
        # Rounding reaches every bin, whereas a mistyped digit stays in one.
        found = replace(found, suspects=[one for one in found.suspects if one.mismatches == found.mismatches])
    return replace(found, not_compared=[name for name in asked.outputs if name not in compared])


def verify_document(found: Verification, fitted: BinnedModel | AnyCard) -> Document:
    """The content of verify.json."""
    return header("verify", 1) | {"model_hash": hash_of(fitted)} | plain_data(found)


def _check_cases(table: Table, counter: MismatchCounter, model_hash: str, rows: int) -> None:
    """Agreement on the cases proves something only if they are this model's, unchanged and all there."""
    rules, hashes = counter.rules, _column(table, cases.MODEL_HASH)
    if hashes and table.derive(Where(hashes, (model_hash,))).result_of(counter).rows < rows:
        raise DataError(f"By their {hashes}, these are the cases of another model. Export them again.")
    numbers = (name for name in rules.outputs if rules.type_of(name) is not str)
    if expected := {name: column for name in numbers if (column := _column(table, cases.EXPECTED + name))}:
        changed = table.result_of(MismatchCounter(rules, expected, _ROUNDING, _case_keys(table)))
        if changed.mismatches:
            example = ", ".join(str(changed.examples[0].row[key]) for key in _case_keys(table))
            raise DataError(
                f"The features of {changed.mismatches:,} cases have changed since the export, as in case "
                f"{example}. Save the answers beside the original values, with all their digits, or drop the "
                f"{cases.EXPECTED} columns to verify the values as they are now."
            )
    if rows < (exported := len(cases.cases_table(rules, model_hash, outputs_of_bins))):
        _log.warning("The table has only %d of the %d cases. Check why the rest are gone.", rows, exported)


def _case_keys(table: Table) -> list[str]:
    return [column for name in (cases.NUMBER, cases.PURPOSE) if (column := _column(table, name))]


def _column(table: Table, name: str) -> str | None:
    """Many databases change the case of a name."""
    if name in table.types:
        return name
    return next((column for column in table.types if column.lower() == name.lower()), None)


def _with_every_output(settings: Settings) -> Settings:
    score = settings.score.model_copy(update={"points": True})
    transform = settings.transform.model_copy(update={"labels": True})
    return settings.model_copy(update={"score": score, "transform": transform})


def _answer_columns(table: Table, rules: Rules, named: dict[str, str]) -> dict[str, str]:
    """The table's column for each output that it has."""
    if unknown := [name for name in named if name not in rules.outputs]:
        hint = suggestion(unknown[0], rules.outputs) or f" The outputs are {listing(rules.outputs)}."
        raise SettingsError(f"verify.columns has {listing(unknown)}, which is no output.{hint}")
    table.require(named.values(), "verify.columns")
    found = {name: column for name in rules.outputs if (column := named.get(name) or _column(table, name))}
    _require_answers(table, found.values())
    return found


def _require_answers(table: Table, columns: Iterable[str]) -> None:
    for column in columns:
        if table.types[column] not in ("number", "text", "boolean", NO_TYPE):
            raise DataError(f"Column {column!r} is {table.types[column]}. Cast it to a number or to text.")
