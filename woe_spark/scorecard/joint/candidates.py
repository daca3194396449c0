"""Which features the joint fit starts from, and the log-odds that it starts at."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from woe_spark.binning.model import WoeModel
from woe_spark.errors import SettingsError
from woe_spark.scans.arrays import Floats
from woe_spark.scorecard.chance import searched_freedom
from woe_spark.scorecard.design import LikelihoodSums
from woe_spark.scorecard.regression import Likelihood, correlation_of
from woe_spark.scorecard.selection import Selection
from woe_spark.scorecard.thin_bins import with_cautious_woe

from .cells import FeatureCells, woe_of
from .packing import as_bins
from .passes import TrainingRows

# A pass grows with the square of the features, and the driver's work with the cube of the cells.
MAX_FEATURES, MAX_CELLS = 120, 2_500
_START_PASSES = 3


def starting_point(
    model: WoeModel, cells: Sequence[FeatureCells], training: TrainingRows, selection: Selection | None
) -> tuple[list[FeatureCells], Floats]:
    """The candidates, and for their cells the log-odds of a rough regression on plain WOE."""
    model = with_cautious_woe(replace(model, features=tuple(one.plain for one in cells)))
    rows = as_bins(training.rows, cells, model.features)

    def one_pass(names: Sequence[str], coefficients: Floats) -> Likelihood:
        return rows.result_of(LikelihoodSums.of_woe(model, list(map(model.feature, names)), coefficients))

    rate = training.event_rate
    coefficients = np.append(math.log(rate / (1 - rate)), np.zeros(len(cells)))
    sums = one_pass(model.names, coefficients)
    chosen = _screened(cells, sums, selection) if selection else list(range(len(cells)))
    cells, terms = [cells[i] for i in chosen], [0, *(1 + i for i in chosen)]
    require_few(cells)
    coefficients, sums = coefficients[terms], sums.only(terms)
    for done in range(_START_PASSES):
        sums = one_pass([one.name for one in cells], coefficients) if done else sums
        # A ridge and a short step are enough to survive twins and perfect predictors.
        ridge = np.append(1e-6, np.ones(len(cells)))
        step = np.linalg.solve(sums.information + np.diag(ridge), sums.gradient - ridge * coefficients)
        coefficients = coefficients + step / max(np.abs(step).max(), 1)
    slopes = zip(coefficients[1:], cells, strict=True)
    start = np.concatenate([slope * woe_of(model, one.plain)[one.plain_bins] for slope, one in slopes])
    # Rounded, so that the order in which tasks were summed does not show.
    return list(cells), (start + coefficients[0] / len(cells)).round(3)


def require_few(cells: Sequence[FeatureCells]) -> None:
    if not _are_few(cells):
        raise SettingsError(
            f"{len(cells):,} features with {sum(len(one.bins) for one in cells):,} cells exceed the limit of "
            f"{MAX_FEATURES} and {MAX_CELLS:,} for free points, pairs and hand-set points. "
            "Let selection choose among them, or keep fewer."
        )


def _are_few(cells: Sequence[FeatureCells]) -> bool:
    return len(cells) <= MAX_FEATURES and sum(len(one.bins) for one in cells) <= MAX_CELLS


def _screened(cells: Sequence[FeatureCells], sums: Likelihood, selection: Selection) -> list[int]:
    names, covariance = [one.name for one in cells], sums.feature_covariance
    varying = np.flatnonzero(np.diag(covariance) > 1e-14)
    if selection.limits.max_correlation < 1 or math.isfinite(selection.limits.max_vif):
        among = correlation_of(covariance[np.ix_(varying, varying)])
        selection.overlapping([names[i] for i in varying], among)
    standing = [names.index(name) for name in selection.remaining(names)]
    if _are_few([cells[i] for i in standing]):
        return standing
    kept, chosen = [i for i in standing if names[i] in selection.limits.keep], list[int]()
    for i, gain in _forward(sums, cells, standing, kept):
        if i in kept or _are_few([cells[j] for j in (*chosen, i)]):
            chosen.append(i)
        else:
            reason = f"its WOE adds too little (net chi-squared {gain:.1f}) to be among the features fitted"
            selection.drop(names[i], "screening", gain, reason)
    return sorted(chosen or standing)


def _freedom(cells: FeatureCells) -> float:
    """The degrees of freedom in the plain WOE: its bins, and the search for them."""
    return int(np.count_nonzero(cells.plain.rows)) - 1 + searched_freedom(cells.plain, cells.unbinned)


def _forward(
    sums: Likelihood, cells: Sequence[FeatureCells], among: Sequence[int], first: Collection[int]
) -> Iterator[tuple[int, float]]:
    """Each feature in the order of forward selection, with its chi-squared less Akaike's charge.

    Without the charge, noise whose bins were fitted to the outcome would take the places of real features.
    """
    charges = 2 * np.array([_freedom(one) for one in cells])
    # The search leaves a gentle slope uncut, so its WOE shows nothing of it. A slope has one degree.
    trends = np.array([(one.unbinned.trend or 0) - 2 if one.plain.is_uncut else -np.inf for one in cells])
    total = sums.information[0, 0]
    information = sums.feature_covariance * total
    gradient = sums.gradient[1:] - sums.information[0, 1:] * sums.gradient[0] / total
    waiting = list(among)
    while waiting:
        spread = np.diag(information).clip(0) + 1
        gains = np.maximum(gradient**2 / spread - charges, trends).round(5)
        best = max(waiting, key=lambda i: (i in first, gains[i]))
        waiting.remove(best)
        yield best, float(gains[best])
        pull = information[best] / spread[best]
        gradient, information = (
            gradient - pull * gradient[best],
            information - np.outer(pull, information[best]),
        )
