"""Refits a card on newer rows, in one scan."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from woe_spark.binning.bins import BinNumbers, bin_columns
from woe_spark.binning.overrides import target_of
from woe_spark.binning.target import UsedRows
from woe_spark.constants import WeightKind
from woe_spark.errors import NoRows, SettingsError
from woe_spark.findings import Severity, findings_json
from woe_spark.locations import PathLike
from woe_spark.metrics.comparison import AsChampion, CardComparison, compare_cards
from woe_spark.redaction import redacting
from woe_spark.results import plain_data
from woe_spark.scorecard.passes import CardScores
from woe_spark.scorecard.tables import point_rows
from woe_spark.settings import Settings, given
from woe_spark.storage.files import as_csv, as_json, header, read_bytes
from woe_spark.storage.fitted import hash_of, to_bytes
from woe_spark.storage.publish import Staging
from woe_spark.validation.checks import check_gini
from woe_spark.validation.update import REFITS, Update, update_card

from . import needs
from .comparison import card_with_score
from .export import as_bytes
from .job import Job, Notes, Options, Result, Sources
from .monitoring import target_in
from .needs import target_section
from .scorecard import Scorecard

if TYPE_CHECKING:
    from woe_spark.report.document import Report

_log = logging.getLogger(__name__)
_GINI = "Gini on the new rows"


@dataclass(frozen=True)
class UpdateResult(Result):
    """An updated card, and how it differs from its parent on the rows of the update."""

    update: Update
    comparison: CardComparison
    settings: Settings

    @cached_property
    def model_hash(self) -> str:
        return hash_of(self.update.card)

    def document(self) -> "Report":
        from woe_spark.report.comparison import update_report

        return update_report(self.update, self.comparison, self.model_hash, given(self.settings))

    def write_files(self, folder: Staging) -> None:
        card = self.update.card
        card_file = to_bytes(card)
        output = folder.folder
        has_card = output.fs.isfile(f"{output.path}/scorecard.json")
        if has_card and read_bytes(f"{output.uri}/scorecard.json") != card_file:
            check_gini(self.update, self.settings.checks, replaces_card=True, name=_GINI)
        content = header("update", 1) | {"model_hash": self.model_hash, "parent": card.parent}
        content |= plain_data(self.update) | {"comparison": plain_data(self.comparison)}
        folder.write("scorecard.json", card_file)
        folder.write("scorecard.csv", as_bytes(as_csv(plain_data(point_rows(card)))))
        folder.write("update.json", as_json(content | findings_json(self.update.findings)))

    def notes(self) -> Notes:
        return Notes(self.update.rows, self.model_hash, self.update.findings)


@redacting
def update(
    df: Any,
    card: Scorecard | PathLike,
    *,
    refit: str = "intercept",
    target: str | None = None,
    event: Any = None,
    non_event: Any = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
    trials: str | None = None,
    population_event_rate: float | None = None,
    checks: Options = None,
    history: Sources = None,
    input: Options = None,
) -> Scorecard:
    """Refits a card on newer rows, which become the baseline that `monitor` compares later rows with.

    Its features, bins, scale, cut-off, grades and wording stay. Warnings are logged.

    Args:
        df: The newer rows with their outcomes, as a table or a path.
        card: The card, or its path.
        refit: "intercept" moves every row's log-odds alike, "slope" also stretches them, and "points" fits
            every bin again by the card's own method.
        target: The column of outcomes, if it is not the card's.
        event: The label or labels of an event, if they are not the card's.
        non_event: The label or labels of a non-event, if they are not the card's.
        weight: The column of weights, if it is not the card's.
        weight_kind: Whether the weights are "sampling" or "frequency" weights.
        trials: The column of trials, where the target counts events.
        population_event_rate: The event rate to calibrate to, if it is not that of these rows.
        checks: The `[checks]` settings. A card whose Gini is below `min_gini` is refused.
        history: By name, the table or the path of each history source that the card reads.
        input: The `[input]` settings, which say how to read a path or a table's text.

    Returns:
        The new card, whose `parent` is the hash of the one that was given.

    Example:
        >>> update(loans[loans.loan_id >= 1000], card, refit="slope")
        Scorecard(target='bad', features=4)
    """
    labels = target_section(target, event, non_event, weight, weight_kind, trials, None)
    scorecard = {"population_event_rate": population_event_rate}
    job = Job.of(df, target=labels, scorecard=scorecard, checks=checks, history=history, input=input)
    updated = update_job(job, card, refit).update
    for finding in updated.findings:
        if finding.severity is not Severity.NOTE:
            _log.warning("%s", finding)
    return Scorecard(updated.card)


def update_job(job: Job, model: Scorecard | PathLike, refit: str = "intercept") -> UpdateResult:
    """Updates a card on the job's table. What shapes the card comes from it, and not from the settings."""
    settings = job.settings
    if refit not in REFITS:
        raise SettingsError(f"refit = {refit!r} is unknown. Use intercept, slope or points.")
    if settings.rejects is not None:
        raise SettingsError(
            "update does not infer [rejects]. Remove that section and filter the rejects out, or infer them "
            "on the card's bins with run --bins."
        )
    parent = card_with_score(model, "update")
    features = parent.model.features
    table = job.read(needs.to_apply(parent.model, target_of(parent.model, settings.target)))
    # A card that was built on a weighted sample is usually updated on all rows, which have no weight.
    target = target_in(table, parent.model, settings.target)
    table.require_target(target)
    table.require_features(features)
    numbered = table.by_class(target).derive(BinNumbers.of(features))
    with job.stage("Updating"), numbered.cached([*target.columns, *bin_columns(features)]) as packed:
        if not packed:
            raise NoRows
        rows = packed[None]
        updated = update_card(parent, hash_of(parent), rows, target, refit, settings.scorecard)
        check_gini(updated, settings.checks, replaces_card=False, name=_GINI)
        scored = rows.derive(UsedRows(target), CardScores(parent), AsChampion(), CardScores(updated.card))
        return UpdateResult(updated, compare_cards(parent, updated.card, scored, target), settings)
