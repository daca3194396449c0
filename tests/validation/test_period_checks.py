"""A rise in unknown values that is small in a whole run is traced to the days that caused it."""

import pytest

from woe_spark.deploy.unusual_rows import ROWS, FlaggedBins, check_unknown
from woe_spark.errors import DataError
from woe_spark.settings import CheckSettings

DEBT = FlaggedBins("debt", None, (), 0.01, 10_000)


def check(missing, **settings):
    """Checks days of 1,000 rows, and returns whether that took another scan."""
    scans = []

    def by_period():
        scans.append(1)
        return {f"day={day}": {"debt": count, ROWS: 1000} for day, count in enumerate(missing, 1)}

    sums = {"debt": sum(missing), ROWS: 1000 * len(missing)}
    check_unknown({"debt": DEBT}, sums, CheckSettings(**settings), by_period)
    return bool(scans)


def test_one_dead_day_in_a_month_fails_and_is_named():
    month = [10] * 29 + [1000]
    with pytest.raises(DataError, match=r":\n  'debt' in day=30: 1,000 of 1,000 rows .*\nNothing"):
        check(month)
    assert not check(month, max_unknown_rise=False)


def test_a_steady_month_takes_no_scan_and_a_mild_rise_passes():
    assert not check([11] * 30)
    assert check([100] * 30)
