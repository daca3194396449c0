"""A rise in unknown values that is small in a whole run is traced to the days that caused it."""

import pytest

from woe_spark.commands.destination import Period, check_periods
from woe_spark.deploy.unusual_rows import UnknownValues
from woe_spark.errors import DataError
from woe_spark.settings import CheckSettings

DEBT = UnknownValues("debt", None, (), 0.01, 10_000)


def check(missing, **settings):
    """Checks days of 1,000 rows, and returns the features that took another scan."""
    scanned = []

    def by_period(features):
        scanned.extend(features)
        return [Period(f"day={day}", 1000, {DEBT: count}) for day, count in enumerate(missing, 1)]

    check_periods({DEBT: sum(missing)}, 1000 * len(missing), CheckSettings(**settings), by_period)
    return scanned


def test_one_dead_day_in_a_month_fails_and_is_named():
    month = [10] * 29 + [1000]
    with pytest.raises(DataError, match=r":\n  'debt' in day=30: 1,000 of 1,000 rows .*\nNothing"):
        check(month)
    assert check(month, max_unknown_rise=False) == []


def test_a_steady_month_takes_no_scan_and_a_mild_rise_passes():
    assert check([11] * 30) == []
    assert check([100] * 30) == [DEBT]
