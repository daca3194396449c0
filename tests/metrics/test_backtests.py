import numpy as np
import pytest
from scipy import integrate, stats

from woe_spark.metrics import significance
from woe_spark.metrics.backtests import Concentration


def adaptive_vasicek(rows, events, pd, correlation):
    def tail(factor):
        given = stats.norm.cdf((stats.norm.ppf(pd) - correlation**0.5 * factor) / (1 - correlation) ** 0.5)
        return stats.binom.sf(events - 1, rows, given) * stats.norm.pdf(factor)

    jump = (
        stats.norm.ppf(pd) - (1 - correlation) ** 0.5 * stats.norm.ppf(min(events / rows, 0.999))
    ) / correlation**0.5
    near = np.clip(jump + np.array([-0.1, -0.01, -0.001, 0, 0.001, 0.01, 0.1]), -9, 9)
    return integrate.quad(tail, -10, 10, points=near, limit=200)[0]


def test_vasicek_holds_on_a_large_grade():
    assert significance.vasicek_p(100_000, 2_000, 0.01, 0.12) == pytest.approx(0.124371, abs=1e-6)


@pytest.mark.parametrize(
    "case", [(5, 5, 0.3, 0.5), (40, 1, 0.001, 0.9), (10**8, 10**6, 0.008, 0.03), (1_000, 30, 0.01, 0.0001)]
)
def test_vasicek_equals_an_adaptive_integral(case):
    assert significance.vasicek_p(*case) == pytest.approx(adaptive_vasicek(*case), rel=1e-6)


def test_a_grade_without_events_never_has_too_low_a_pd():
    assert significance.binomial_p(50, 0, 0.01) == significance.vasicek_p(50, 0, 0.01, 0.12) == 1


def test_hosmer_lemeshow_loses_two_degrees_of_freedom_on_training_rows():
    grades = np.array([[400, 300, 100], [6, 12, 13], [0.01, 0.03, 0.08]])
    assert significance.hosmer_lemeshow(*grades, fitted=True) == pytest.approx((5.43777, 0.0197058), rel=1e-5)


def test_concentration_counts_empty_grades():
    found = Concentration.of(np.array([800.0, 0, 0]), np.array([300.0, 300, 200]))
    assert (found.index, found.p_value) == pytest.approx((1, 0.216924), rel=1e-5)


def test_the_bound_that_the_paper_misprints():
    assert 100 * significance.upper_bound(800, 3, 0.75, 0) == pytest.approx(0.637837, rel=1e-5)
