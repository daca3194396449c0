"""The checks that a result must pass before it is published. They are arithmetic on counts already made."""

import math

from woe_spark.errors import DataError
from woe_spark.metrics.figures import Figures
from woe_spark.settings import CheckSettings


class FailedCheck(DataError):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}\nNothing was published. {remedy}")


def check_rows(rows: int, checks: CheckSettings) -> None:
    if rows < checks.min_rows:
        raise FailedCheck(
            f"The input has {f'{rows:,}' if rows else 'no'} {'row' if rows == 1 else 'rows'}, "
            f"and checks.min_rows is {checks.min_rows:,}.",
            "If the data is late, run again once it is there. Otherwise check the input and its filter, "
            "or lower checks.min_rows.",
        )


def check_gini(holdout: Figures, checks: CheckSettings, replaces_card: bool) -> None:
    """`holdout` is the evaluation of a new card on rows that it never saw."""
    limit = checks.min_gini
    if limit is False:
        return
    gini = holdout["gini"]
    found = "undefined" if gini is None else f"{gini:.3f}"
    if limit is not None and (gini is None or gini < limit):
        raise FailedCheck(
            f"The card's holdout Gini is {found}, and checks.min_gini is {limit:g}.",
            "Check the input and its target, or lower checks.min_gini.",
        )
    if replaces_card and (limit is None or limit > 0) and not _beats_chance(holdout):
        raise FailedCheck(
            f"The card's holdout Gini is {found} on {holdout['rows']['used']:,} rows, which is no better "
            "than chance, and the output holds an earlier card.",
            "Check the input and its target. To keep this card, choose another output, "
            "or set checks.min_gini = false.",
        )


def _beats_chance(holdout: Figures) -> bool:
    if holdout["gini"] is None:
        return False
    if interval := holdout["intervals"].get("gini"):
        return interval[0] > 0
    # A continuous target's Gini has no interval. By chance alone its error is about 1 / sqrt(rows).
    return holdout["gini"] > 2 / math.sqrt(holdout["rows"]["used"])
