"""What became of each input column on the way to the card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from woe_spark.binning.model import BinnedModel, FeatureRow, WoeModel
from woe_spark.results import INLINE
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.tables import CoefficientRow, Contribution, contributions
from woe_spark.validation.drift.compare import Drift


@dataclass(frozen=True)
class ColumnResult:
    """A row of the `features.csv` of `run`."""

    feature: str
    binned: FeatureRow | None = field(default=None, metadata=INLINE)
    holdout_iv: float | None = None
    psi: float | None = None
    selected: bool = False
    # The step that left it out, the figure that decided, and both in words.
    step: str | None = None
    figure: float | None = None
    reason: str | None = None
    term: CoefficientRow | None = field(default=None, metadata=INLINE)
    # On a card with free points.
    contribution: Contribution | None = field(default=None, metadata=INLINE)


def column_results(
    columns: Sequence[str],
    split_by: Sequence[str],
    model: WoeModel,
    card: Card,
    holdout: Mapping[str, Drift],
    set_aside: Mapping[str, tuple[str, str]],
) -> list[ColumnResult]:
    """The features, strongest first, and then the columns that were not binned."""
    terms, results = {term.feature: term for term in card.coefficient_rows()[1:]}, []
    shares = {one.feature: one for one in contributions(card)} if card.free else {}
    for row in model.feature_rows():
        name, drift = row.feature, holdout.get(row.feature)
        iv = drift.evidence.iv if drift and drift.evidence else None
        step, figure, reason = card.dropped.get(name, (None, None, None))
        psi = drift.psi if drift else None
        selected = name in card.model.names
        fitted = terms.get(name), shares.get(name)
        results.append(ColumnResult(name, row, iv, psi, selected, step, figure, reason, *fitted))
    unbinned = unbinned_columns(columns, split_by, model, set_aside).items()
    return results + [ColumnResult(name, step=step, reason=reason) for name, (step, reason) in unbinned]


def set_aside_columns(reject_marks: Sequence[str], compared: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Those that other settings keep from being features, each with its step and reason."""
    rejects = dict.fromkeys(reject_marks, ("rejects", "it marks the rejects"))
    return dict.fromkeys(compared, ("compared", "it is the challenger, or names the groups")) | rejects


def unbinned_columns(
    columns: Sequence[str],
    split_by: Sequence[str],
    model: BinnedModel,
    set_aside: Mapping[str, tuple[str, str]] | None = None,
) -> dict[str, tuple[str, str]]:
    """For each, the step that left it out and the reason."""
    unbinned = dict.fromkeys(columns, ("excluded", "not among the chosen features"))
    unbinned |= set_aside or {}
    unbinned |= dict.fromkeys(split_by, ("split", "it decides the split"))
    unbinned |= {name: ("skipped", reason) for name, reason in model.skipped.items()}
    unbinned |= dict.fromkeys(model.target.columns, ("target", "the target or its weight"))
    binned = set(model.names)
    return {name: why for name, why in unbinned.items() if name not in binned}
