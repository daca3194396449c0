"""Compares two cards on the same rows, in one scan."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from woe_spark.binning.bins import BinNumbers
from woe_spark.binning.derived import derivations, raw_inputs
from woe_spark.binning.fit import shared_history
from woe_spark.binning.kinds.kind import NON_EVENT
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.overrides import target_of
from woe_spark.binning.target import Target
from woe_spark.constants import WeightKind
from woe_spark.errors import NoRows, SettingsError, listing
from woe_spark.findings import Finding, findings_json
from woe_spark.locations import PathLike
from woe_spark.metrics.comparison import (
    BOTH_SCORES,
    AsChampion,
    CardComparison,
    compare_cards,
    with_paired_test,
)
from woe_spark.redaction import redacting
from woe_spark.results import plain_data
from woe_spark.scans.aggregation import Nulls
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.passes import CardScores
from woe_spark.settings import Settings, given
from woe_spark.storage.files import as_json, header
from woe_spark.storage.fitted import hash_of
from woe_spark.storage.publish import Staging
from woe_spark.values.text_types import ColumnUses

from . import needs
from .job import Job, Notes, Options, Result, Sources, publish
from .loading import opened
from .monitoring import has_outcomes, target_in
from .needs import target_section
from .scorecard import Scorecard

if TYPE_CHECKING:
    from woe_spark.report.document import Report


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """Two cards on the same rows. Get one from `compare`."""

    _found: CardComparison
    _champion: Card
    _challenger: Card
    _settings: Settings

    @property
    def findings(self) -> list[Finding]:
        """What needs attention, each with a code, a severity and an action."""
        return list(self._found.findings)

    def to_dict(self) -> dict[str, Any]:
        """Gives every figure as plain data.

        Returns:
            The content of comparison.json. A part that does not apply, such as "paired_test" for rows
            without outcomes, is None.

        Example:
            >>> compare(loans, card, card).to_dict()["mean_change"]
            0.0
        """
        hashes = {"model_hash": hash_of(self._champion), "challenger_hash": hash_of(self._challenger)}
        return header("comparison", 1) | hashes | plain_data(self._found) | findings_json(self.findings)

    @redacting
    def save(self, path: PathLike) -> None:
        """Writes comparison.json and report.html, as the command `compare` does.

        Args:
            path: The folder to write, on disk or at a URI. An earlier result there is replaced.
        """
        publish(self, path, "compare", self._settings, writes_model=False)

    def document(self) -> "Report":
        from woe_spark.report.comparison import comparison_report

        flags_rows = self._champion.decision_labels is not None
        hashes = (hash_of(self._champion), hash_of(self._challenger))
        return comparison_report(self._found, *hashes, flags_rows, given(self._settings))

    def write_files(self, folder: Staging) -> None:
        folder.write("comparison.json", as_json(self.to_dict()))

    def notes(self) -> Notes:
        return Notes(model_hash=hash_of(self._champion), findings=self.findings)

    def __repr__(self) -> str:
        return f"Comparison(rows={self._found.rows}, mean_change={self._found.mean_change:.4g})"


@redacting
def compare(
    df: Any,
    card: Scorecard | PathLike,
    challenger: Scorecard | PathLike,
    *,
    target: str | None = None,
    event: Any = None,
    non_event: Any = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
    trials: str | None = None,
    history: Sources = None,
    input: Options = None,
) -> Comparison:
    """Compares two cards on the same rows: their points, scores, decisions and grades.

    Where the table has the first card's target, the two are also tested for which ranks better.

    Args:
        df: The rows, as a table or a path. They need no outcomes.
        card: The champion, or its path.
        challenger: The other card, or its path.
        target: The column of outcomes, if it is not the first card's.
        event: The label or labels of an event, if they are not the first card's.
        non_event: The label or labels of a non-event, if they are not the first card's.
        weight: The column of weights, if it is not the first card's.
        weight_kind: Whether the weights are "sampling" or "frequency" weights.
        trials: The column of trials, where the target counts events.
        history: By name, the table or the path of each history source that either card reads.
        input: The `[input]` settings, which say how to read a path or a table's text.

    Returns:
        The comparison. Nothing is written until you call its `save`.

    Example:
        >>> from woe_spark import fit_scorecard
        >>> smaller = fit_scorecard(loans, model, selection={"max_features": 1})
        >>> compare(loans, card, smaller).to_dict()["paired_test"]["auc_difference"] < 0
        True
    """
    labels = target_section(target, event, non_event, weight, weight_kind, trials, None)
    return compare_job(Job.of(df, target=labels, history=history, input=input), card, challenger)


def compare_job(job: Job, model: Scorecard | PathLike, challenger: Scorecard | PathLike) -> Comparison:
    """Scores the job's table with both cards. The target and the weight are used where the table has them."""
    settings = job.settings
    first = card_with_score(model, "compare")
    second = card_with_score(challenger, "compare")
    _refuse_opposite_events(first.model.target, second.model.target)
    table = job.read(_to_apply_both(first, second, target_of(first.model, settings.target)))
    table.require_features(first.model.features)
    table.require_features(second.model.features)
    target = target_in(table, first.model, settings.target)
    labelled = table if has_outcomes(table, target) else table.derive(Nulls(target.column))
    scored = labelled.by_class(target).derive(
        BinNumbers.of(first.model.features),
        CardScores(first, fails_on_refusal=True),
        AsChampion(),
        BinNumbers.of(second.model.features),
        CardScores(second, fails_on_refusal=True),
    )
    with job.stage("Comparing"), scored.cached([*target.columns, *BOTH_SCORES]) as packed:
        if not packed:
            raise NoRows
        found = compare_cards(first, second, packed[None], target)
        found = with_paired_test(found, packed[None], target, settings.evaluate.confidence)
    return Comparison(found, first, second, settings)


def card_with_score(given: Scorecard | PathLike, command: str) -> Card:
    """Opens the card that a command is given, which has to be one of two classes."""
    fitted = opened(given)
    if not isinstance(fitted, Scorecard):
        raise SettingsError(f"{command} takes a scorecard, and this is a model. Pass a scorecard.json.")
    if not fitted._card.has_score:
        raise SettingsError(
            f"{command} takes a card with a score, and this one predicts a continuous target. "
            "Refit it with run --bins, and measure it with monitor."
        )
    return fitted._card


def _refuse_opposite_events(first: Target, second: Target) -> None:
    classes = {*map(first.classify, second.event), *map(second.classify, first.event)}
    if first.column == second.column and classes == {NON_EVENT}:
        raise SettingsError(
            f"The champion's event is {listing(first.event)} and the challenger's {listing(second.event)}, "
            "so their scores run opposite ways. Build one of them again with the other's target.event."
        )


def _to_apply_both(first: Card, second: Card, target: Target) -> ColumnUses:
    """One read serves both cards, so they have to agree on what each of their columns is."""
    features = {feature.name: feature for feature in (*second.model.features, *first.model.features)}
    differing = [one.name for one in second.model.features if one.bins.type != features[one.name].bins.type]
    own = _definitions(first.model)
    differing += [name for name, sql in _definitions(second.model).items() if own.get(name, sql) != sql]
    if differing:
        raise SettingsError(
            f"The two cards give {differing[0]!r} different types or definitions. Score the table with "
            "each, and compare the two scores with evaluate --challenger."
        )
    history = shared_history([first.model.history, second.model.history])
    uses = needs.to_apply(replace(first.model, features=tuple(features.values()), history=history), target)
    of_second = needs.to_apply(second.model)
    return replace(
        uses, special_words=lambda name: {*uses.special_words(name), *of_second.special_words(name)}
    )


def _definitions(model: BinnedModel) -> dict[str, str | None]:
    """Returns the SQL of every column that the features depend on, or None for one of the table's own."""
    found: dict[str, str | None] = {column.name: None for column in raw_inputs(model.features)}
    found |= {name: derivation.sql for name, derivation in derivations(model.features).items()}
    return found | {one.name: one.expression for source in model.history for one in source.features}
