"""The checks that a result must pass before it is published. They are arithmetic on counts already made."""

import math
from collections.abc import Callable, Mapping, Sequence

from woe_spark.errors import DataError
from woe_spark.metrics.figures import Figures, wilson
from woe_spark.settings import CheckSettings

from .unknown_rows import Period, UnknownValues

# The most that a batch's luck alone may fail it, over all its features.
_FALSE_ALARMS = 0.001
_TRAINING_CONFIDENCE = 0.99
_MAX_LISTED = 10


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


def check_unknown(counts: Mapping[UnknownValues, int], rows: int, checks: CheckSettings) -> None:
    """`counts` has the number of rows in which each feature is missing or unseen."""
    _refuse_rises([Period("", rows, counts)], checks)


def check_periods(
    counts: Mapping[UnknownValues, int],
    rows: int,
    checks: CheckSettings,
    by_period: Callable[[list[UnknownValues]], Sequence[Period]],
) -> None:
    """One bad day hides among many good ones, so a rise within the limit is traced to its periods.

    `by_period` takes a scan, and is asked only about features that have risen beyond sampling error.
    """
    if checks.max_unknown_rise is False:
        return
    if risen := [one for one, count in counts.items() if _has_risen(one, count, rows, 0, len(counts))]:
        _refuse_rises(by_period(risen), checks)


def _has_risen(unknown: UnknownValues, count: int, rows: int, limit: float, tests: int) -> bool:
    return _chance_of(count, rows, _highest_share(unknown) + limit) < _FALSE_ALARMS / tests


def _refuse_rises(periods: Sequence[Period], checks: CheckSettings) -> None:
    limit = checks.max_unknown_rise
    if limit is False:
        return
    tests = sum(len(period.counts) for period in periods)
    risen = [
        f"\n  {one.name!r}{name and f' in {name}'}: {count:,} of {rows:,} rows ({count / rows:.1%}), "
        f"against {one.training_share:.1%} in training."
        for name, rows, counts in periods
        for one, count in counts.items()
        if _has_risen(one, count, rows, limit, tests)
    ]
    if risen:
        rest = f"\n  And {len(risen) - _MAX_LISTED:,} more." if len(risen) > _MAX_LISTED else ""
        raise FailedCheck(
            f"Missing and unseen values rose by more than checks.max_unknown_rise = {limit:g}:"
            f"{''.join(risen[:_MAX_LISTED])}{rest}",
            "Look for a column that is empty, absent from some files or coded differently, and run again. "
            "If the rows are right, raise checks.max_unknown_rise or set it to false.",
        )


def _highest_share(unknown: UnknownValues) -> float:
    """The training rows are a sample too."""
    rows = unknown.training_rows
    interval = wilson(unknown.training_share * rows, rows, _TRAINING_CONFIDENCE)
    return interval[1] if interval else 1


def _chance_of(count: int, rows: int, share: float) -> float:
    """The exact chance of so many or more. It is taken as 1 where they are no more than expected."""
    if count <= share * rows:
        return 1
    from scipy.special import betainc

    return float(betainc(count, rows - count + 1, share))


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
