"""Features that may be known only after the outcome, and the setting that leaves them out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from woe_spark.binning.model import LEAKAGE_IV, LEAKAGE_SHARE, MeanModel, WoeModel
from woe_spark.errors import listing
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.samples import HOLDOUT
from woe_spark.scorecard.card import Card

from .correlations import ClosestTo
from .results import Finding, Leaks, SampleValidation

# A card can reach this by a leak that is spread over several features, such as an amount lent and one repaid.
_SUSPECT_GINI = 0.9
_NEAR_COPY = 0.7
_Validation = TypeVar("_Validation", bound=SampleValidation)


def with_suspected_leaks(
    validation: _Validation,
    train: Scannable,
    model: WoeModel | MeanModel,
    card: Card,
    excluded: Sequence[str],
) -> _Validation:
    """Puts the suspicion first, where the card rests on a suspect or on a near copy of one.

    The suspects that selection left out are listed too, as they would take the others' place in a rerun.
    """
    model = model.only(one.name for one in model.features if not one.stored)
    ranked, suspects = _ranked_and_suspects(model)
    on_card = [name for name in ranked if name in card.model.names]
    gini = validation.samples[HOLDOUT].evaluation["gini"]
    if isinstance(model, WoeModel) and (gini or 0) > _SUSPECT_GINI and on_card[0] not in suspects:
        suspects.append(on_card[0])
    if not suspects:
        return validation
    closest = train.result_of(ClosestTo(model, suspects))
    copies = [name for name in ranked if name not in suspects and closest[name] >= _NEAR_COPY]
    if not {*suspects, *copies} & set(on_card):
        return validation
    names = list(dict.fromkeys([*excluded, *suspects, *copies]))
    leaks = Leaks(suspects, copies, names, _suspicion(suspects, copies, gini))
    return replace(validation, leaks=leaks, findings=[Finding(leaks.text), *validation.findings])


def leaks_on(card: Card) -> Leaks | None:
    """For a card that is shown without its rows, so that near copies cannot be looked for."""
    _, suspects = _ranked_and_suspects(card.model)
    return Leaks(suspects, [], suspects, _suspicion(suspects, [], None)) if suspects else None


def _ranked_and_suspects(model: WoeModel | MeanModel) -> tuple[list[str], list[str]]:
    """All the features, strongest first, and those that are too strong."""
    if isinstance(model, WoeModel):
        strengths = {one.name: model.iv(one) / LEAKAGE_IV for one in model.features}
    else:
        strengths = {one.name: model.variance_explained(one) / LEAKAGE_SHARE for one in model.features}
    ranked = sorted(strengths, key=lambda name: (-strengths[name], name))
    return ranked, [name for name in ranked if strengths[name] > 1]


def _suspicion(suspects: Sequence[str], copies: Sequence[str], gini: float | None) -> str:
    figure = "these figures" if gini is None else f"the holdout's Gini of {gini:.3f}"
    they = "it is" if len(suspects) == 1 else "they are"
    text = (
        f"Suspected leakage in {listing(suspects)}. "
        f"Do not trust {figure} unless {they} known before the outcome."
    )
    return f"{text} Near copies: {listing(copies)}." if copies else text
