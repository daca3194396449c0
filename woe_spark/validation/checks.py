"""The checks that a result must pass before it is published. They are arithmetic on counts already made."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from woe_spark.errors import FailedCheck
from woe_spark.results import known

if TYPE_CHECKING:
    from woe_spark.metrics.result import Metrics
    from woe_spark.settings import CheckSettings

    from .folds import CrossValidation


def check_rows(rows: int, checks: CheckSettings) -> None:
    """Fail if the input has too few rows."""
    if rows < checks.min_rows:
        found = {0: "no rows", 1: "1 row"}.get(rows, f"{rows:,} rows")
        raise FailedCheck(
            f"The input has {found}, and checks.min_rows is {checks.min_rows:,}.",
            "If the data is late, run again once it is there. Otherwise check the input and its filter, "
            "or lower checks.min_rows.",
        )


def check_gini(holdout: Metrics | CrossValidation, checks: CheckSettings, replaces_card: bool) -> None:
    """Fail if a new card ranks rows that it never saw too poorly to be published."""
    limit = checks.min_gini
    if limit is False:
        return
    gini = known(holdout.gini)
    name = "cross-validated Gini" if hasattr(holdout, "folds") else "holdout Gini"
    found = "undefined" if gini is None else f"{gini:.3f}"
    if limit is not None and (gini is None or gini < limit):
        raise FailedCheck(
            f"The card's {name} is {found}, and checks.min_gini is {limit:g}.",
            "Check the input and its target, or lower checks.min_gini.",
        )
    if replaces_card and (limit is None or limit > 0) and not _beats_chance(holdout):
        raise FailedCheck(
            f"The card's {name} is {found} on {holdout.rows.used:,} rows, which is no better "
            "than chance, and the output holds an earlier card.",
            "Check the input and its target. To keep this card, choose another output, "
            "or set checks.min_gini = false.",
        )


def _beats_chance(holdout: Metrics | CrossValidation) -> bool:
    gini = known(holdout.gini)
    if gini is None:
        return False
    if holdout.gini_interval:
        return holdout.gini_interval[0] > 0
    # A continuous target's Gini has no interval. By chance alone its error is about 1 / sqrt(rows).
    return gini > 2 / math.sqrt(holdout.rows.used)
