"""Cross-validation in `run`: a card for each fold, and the rows scored by the cards that never saw them."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace

from woe_spark.binning.fit import Fit
from woe_spark.deploy.columns import Scoring
from woe_spark.deploy.rules import Lookup
from woe_spark.engines.columns import scored_apart
from woe_spark.engines.table import Source, Table
from woe_spark.errors import NoFeatures, SettingsError, reworded
from woe_spark.locations import locate
from woe_spark.scans.aggregation import Where
from woe_spark.scans.samples import FOLD, HOLDOUT, TRAIN, Folds, Split
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.fitting import Candidates, fit_card
from woe_spark.scorecard.passes import FoldCard, OutOfFoldScores, as_packed_by
from woe_spark.scorecard.reject_filter import rejects_of
from woe_spark.scorecard.terms import Term
from woe_spark.settings import ScoreSettings, Settings
from woe_spark.storage.publish import publishing
from woe_spark.storage.record import RunRecord
from woe_spark.storage.table_output import FolderOutput
from woe_spark.validation.drift import holdout_psi
from woe_spark.validation.folds import FittedFolds
from woe_spark.validation.results import Validation

from .building import AS_IT_IS
from .samples import Counted, Packed, Samples
from .segments import SegmentBins


def bin_folds(samples: Samples, counted: Counted, whole: Fit) -> dict[str, Candidates]:
    """Bins, for each fold, the counts of all the others. It reads no rows."""
    candidates = {}
    for fold, counts in counted.without_fold.items():
        with _naming(fold):
            _, candidates[fold] = samples.bin(counts, part_of=whole)
    return candidates


def fit_folds(
    candidates: Mapping[str, Candidates],
    packed: Packed,
    final: Card,
    settings: Settings,
    segments: Mapping[str, SegmentBins],
) -> FittedFolds:
    """Selects and regresses once for each fold, on the packed rows of the others."""
    settings = _fold_settings(settings, final)
    cards = []
    seen = {}
    for fold, own in candidates.items():
        others = Where(FOLD, tuple(name for name in candidates if name != fold))
        samples = (name for name in (TRAIN, rejects_of(TRAIN)) if name in packed.common)
        rows = [packed.common[name].derive(others) for name in samples]
        with _naming(fold):
            card = _fit_fold(own, segments.get(fold), rows, packed, settings)
        # The range comes back, and holds the scores that this card's extremes would take outside it.
        cards.append(FoldCard.of(fold, replace(card, scaling=final.scaling), packed.step))
        seen[fold] = [cards[-1].to_bins.applied_to(one) for one in rows]
    return FittedFolds(cards, seen, packed.common[TRAIN].derive(OutOfFoldScores(cards)))


def _fit_fold(
    candidates: Candidates,
    segments: SegmentBins | None,
    rows: Sequence[Table],
    packed: Packed,
    settings: Settings,
) -> Card:
    """`rows` are the training rows of the other folds, and then any rejects of theirs."""
    repacked = as_packed_by(packed.step, candidates.step)
    psi = {}
    if HOLDOUT in packed.common and not packed.uneven_split:
        # The final bins have seen this fold's outcomes, so the PSI is measured on the fold's own.
        holdout = candidates.on_bins(packed.common[HOLDOUT].derive(repacked))
        psi = holdout_psi(holdout, candidates.model)
    if segments:
        # If no segment can have a card, the fold gets a single one.
        with suppress(NoFeatures):
            return segments.fit(rows[0], packed, settings, psi).card
    train, *others = (one.derive(repacked) for one in rows)
    rejects = others[0] if others else None
    return fit_card(candidates, train, settings, psi=psi, rejects=rejects, or_empty=True).card


def _fold_settings(settings: Settings, final: Card) -> Settings:
    """Puts a fold's card on the final card's scale, and leaves out the wording that names that one's bins."""
    scorecard = settings.scorecard
    reasons = {name: scorecard.reason_for(name).model_copy(update={"bins": {}}) for name in scorecard.reasons}
    scale = vars(final.scale) | {"range": None} if final.has_score else {}
    scorecard = scorecard.model_copy(update={"reasons": reasons, **scale})
    return settings.model_copy(update={"scorecard": scorecard})


def _naming(fold: str) -> AbstractContextManager[None]:
    """Says in which fold a step failed, since the same step succeeded on all the training rows."""
    return reworded(lambda message: f"In cross-validation, without fold {fold}: {message}")


@dataclass(frozen=True)
class OutOfFold:
    """The input of a run, and for each of its rows a card that never saw it.

    Attributes:
        source: The input.
        split: Sets the training rows apart from those that are held out.
        folds: Divides the training rows.
        cards: By fold, and by held-out sample. The card of such a sample is the final one.
    """

    source: Source
    split: Split
    folds: Folds
    cards: Mapping[str, Card]

    @classmethod
    def of(cls, samples: Samples, validation: Validation) -> "OutOfFold | None":
        """Returns None for a run without folds, whose result then keeps no hold on its input."""
        if samples.folds is None:
            return None
        # A capacity is filled again from these scores, so the folds' cut-off may not be the final card's.
        final = replace(validation.card, cutoff=next(iter(validation.fold_cards.values())).cutoff)
        held_out = dict.fromkeys(samples.split.samples[1:], final)
        return cls(samples.source, samples.split, samples.folds, {**validation.fold_cards, **held_out})

    def scored(self, settings: ScoreSettings) -> Source:
        """Returns the input with the scores and the column `fold`."""
        if settings.points or settings.model_hash:
            raise SettingsError(
                "Each fold has a card of its own, so out-of-fold scores have no score.points or "
                "score.model_hash. Leave those out."
            )
        names = (*self.folds.samples, *self.split.samples[1:])
        scorings = {name: Scoring.of_card(self.cards[name], settings) for name in names}
        # Only some cards may have reasons with codes, and every row must have the same columns.
        outputs = [scoring.rules.outputs for scoring in scorings.values()]
        shared = [name for name in outputs[0] if all(name in own for own in outputs)]
        column = f"{settings.prefix}fold"
        alike = [_with_fold(scoring, shared, column, name) for name, scoring in scorings.items()]
        return scored_apart(self.source.storing(self.split.columns), self.split, self.folds, alike)

    def write(self, settings: Settings) -> None:
        """Publishes the scored rows as the table `output.out_of_fold`, as `score` would."""
        output = out_of_fold_output(settings)
        record = RunRecord(command="run")
        with publishing(output, record):
            output.write(self.scored(settings.score), AS_IT_IS, record)


def _with_fold(scoring: Scoring, kept: Sequence[str], column: str, fold: str) -> Scoring:
    rules = scoring.rules
    term = Term.single(0, rules.features[0])
    outputs = {name: rules.outputs[name] for name in kept} | {column: Lookup(term, (fold,) * term.size)}
    return replace(scoring, rules=replace(rules, outputs=outputs))


def out_of_fold_output(settings: Settings) -> FolderOutput:
    """Returns where the out-of-fold scores go. It must lie apart from the input and the model's folder."""
    if not settings.split.folds:
        raise SettingsError("output.out_of_fold needs cross-validation. Set split.folds, such as to 5.")
    changes = {"path": settings.output.out_of_fold, "table": None, "partition_by": ()}
    own = {
        "output": settings.output.model_copy(update=changes),
        "input": settings.input.model_copy(update={"partition": {}}),
        "checks": settings.checks.model_copy(update={"min_rows": False}),
    }
    tables = [settings.input, settings.split.input, *settings.history.values(), settings.output]
    others = [locate(table.path) for table in tables if table and table.path]
    return FolderOutput(settings.model_copy(update=own), others)
