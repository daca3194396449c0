"""The checks that a result must pass before it is published. They are arithmetic on counts already made."""

from __future__ import annotations

from typing import TYPE_CHECKING

from woe_spark.errors import FailedCheck
from woe_spark.results import known

if TYPE_CHECKING:
    from woe_spark.metrics.result import Metrics
    from woe_spark.settings import CheckSettings

    from .folds import CrossValidation
    from .update import Update


def check_rows(rows: int, checks: CheckSettings) -> None:
    """Fail if the input has too few rows."""
    if rows < checks.min_rows:
        found = {0: "no rows", 1: "1 row"}.get(rows, f"{rows:,} rows")
        raise FailedCheck(
            f"The input has {found}, and checks.min_rows is {checks.min_rows:,}.",
            "If the data is late, run again once it is there. Otherwise check the input and its filter, "
            "or lower checks.min_rows.",
        )


def check_gini(
    found: Metrics | CrossValidation | Update, checks: CheckSettings, replaces_card: bool, name: str = ""
) -> None:
    """Fail if a new card ranks too poorly to be published. `name` is what the message calls its Gini."""
    limit = checks.min_gini
    if limit is False:
        return
    gini = known(found.gini)
    name = name or ("cross-validated Gini" if hasattr(found, "folds") else "holdout Gini")
    fact = f"The card's {name} is {'undefined' if gini is None else f'{gini:.3f}'}"
    if limit is not None and (gini is None or gini < limit):
        raise FailedCheck(
            f"{fact}, and checks.min_gini is {limit:g}.",
            "Check the input and its target, or lower checks.min_gini.",
        )
    if replaces_card and (limit is None or limit > 0) and not beats_chance(found):
        raise FailedCheck(
            f"{fact} on {found.rows.used:,} rows, which is no better than chance, and the output holds an "
            "earlier card.",
            "Check the input and its target. To keep this card, choose another output, "
            "or set checks.min_gini = false.",
        )


def beats_chance(found: Metrics | CrossValidation | Update) -> bool:
    """Say whether the 95% interval of the Gini lies above 0."""
    gini = known(found.gini)
    return gini is not None and found.gini_se is not None and gini > 1.96 * found.gini_se
