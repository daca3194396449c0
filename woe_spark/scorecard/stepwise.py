"""Selection and regression in turn, until selection drops nothing more."""

from collections.abc import Callable, Sequence

import numpy as np

from woe_spark.errors import SettingsError
from woe_spark.scans.arrays import Floats

from .regression import (
    Likelihood,
    Pass,
    Regression,
    Separation,
    Support,
    correlation_of,
    regress,
    require_independent,
)
from .selection import MAX_CANDIDATES, Selection

_CONSTANT = 1e-14


def require_few_candidates(names: Sequence[str]) -> None:
    if len(names) > MAX_CANDIDATES:
        raise SettingsError(
            f"{len(names):,} features exceed the regression's limit of {MAX_CANDIDATES:,}. "
            "Let selection choose among them, or keep fewer."
        )


def select_and_regress(
    candidates: Sequence[str],
    start: Floats,
    at_start: Likelihood,
    one_pass: Pass,
    support: Support,
    selection: Selection | None,
    set_aside: Callable[[Separation, Sequence[str]], str],
) -> Regression | None:
    """None if no feature is left. Constant features are passed over, whatever the selection.

    `at_start` has the sandwich's middle. When a fit on some features diverges, `set_aside` names the one
    to go on without, or raises.
    """
    term = {name: position for position, name in enumerate(candidates, 1)}

    def terms(names: Sequence[str]) -> list[int]:
        return [0, *(term[name] for name in names)]

    def correlation(names: Sequence[str]) -> Floats:
        return correlation_of(at_start.only(terms(names)).feature_covariance)

    spreads = np.diag(at_start.feature_covariance)
    names = [name for name, spread in zip(candidates, spreads, strict=True) if spread > _CONSTANT]
    if selection and names:
        selection.against_chance(names, at_start.only(terms(names)).score_tests)
        names = selection.remaining(names)
        selection.overlapping(names, correlation(names))
        names = selection.remaining(names)
    while names:
        require_independent(names, correlation(names))
        try:
            fit = regress(names, start[terms(names)], one_pass, at_start.only(terms(names)), support)
        except Separation as found:
            names.remove(set_aside(found, names))
            continue
        # Each round drops all that it can from one information matrix; the refit only confirms it.
        tried = len(names)
        while selection and (smaller := selection.backward(fit, tried)) is not fit:
            names = selection.remaining(smaller.names)
            try:
                fit = regress(names, smaller.coefficients, one_pass, support=support)
            except Separation:
                # Fewer features cannot separate, so the updated coefficients were too poor a start.
                fit = regress(names, start[terms(names)], one_pass, support=support)
        return fit
    return None
