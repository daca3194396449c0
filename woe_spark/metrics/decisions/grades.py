"""Whether the grades hold: each one's PD against its events, and the tests of the scale as a whole."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import scipy  # It loads each of its slow modules on first use.

from woe_spark.errors import DataError, listing
from woe_spark.metrics.figures import ratio
from woe_spark.results import OPTIONAL, Figure, Undefined, written
from woe_spark.scans.arrays import Floats
from woe_spark.scans.evidence import Binomial, effective_rows
from woe_spark.scans.feature_types import int_if_whole, natural
from woe_spark.scorecard.card import GradeScale
from woe_spark.settings import GradeSettings
from woe_spark.validation.drift.development import PdError
from woe_spark.validation.drift.sampling import MATERIAL_GAP, SIGNIFICANCE

from . import backtests
from .backtests import Concentration
from .grade_sums import SumsByGrade
from .scored import OutcomeSums

_EMPTY = Undefined("the grade has no rows")
_NO_PD = Undefined("there is no PD; set grades.pd or evaluate.probability")


@dataclass(frozen=True)
class GradeRow:
    grade: str
    rows: float
    share: float
    events: float
    event_rate: Figure
    pd: Figure
    jeffreys_p: Figure
    binomial_p: Figure
    vasicek_p: Figure
    # The one conclusion behind the verdict, the tables and the warnings.
    too_low: bool = False
    # Its scores are from `lower` up to, but not including, `upper`.
    lower: float | None = field(default=None, metadata=OPTIONAL)
    upper: float | None = field(default=None, metadata=OPTIONAL)
    # Pluto and Tasche's, from this grade and all riskier ones.
    pd_bound: Figure | None = field(default=None, metadata=OPTIONAL)
    correlated_pd_bound: Figure | None = field(default=None, metadata=OPTIONAL)
    recalibrated_pd: float | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True)
class GradeTests:
    table: tuple[GradeRow, ...]  # the safest first
    portfolio: GradeRow
    rows_without_grade: int
    hosmer_lemeshow: Figure
    hosmer_lemeshow_p: Figure
    spiegelhalter_z: Figure
    spiegelhalter_p: Figure
    concentration: Concentration
    correlation: float
    bound_confidence: float | None = field(default=None, metadata=OPTIONAL)
    central_rate: float | None = field(default=None, metadata=OPTIONAL)
    # What recalibration adds to the log-odds of an event and, on a card, to the score.
    log_odds_shift: Figure | None = field(default=None, metadata=OPTIONAL)
    points_shift: float | None = field(default=None, metadata=OPTIONAL)

    @written
    def verdict(self) -> str:
        tested = [row for row in self.table if isinstance(row.jeffreys_p, float)]
        if not tested:
            return f"The grades are not tested: {_NO_PD.reason}."
        if failed := [row.grade for row in tested if row.too_low]:
            also = " The PD is too low for all rows together." * self.portfolio.too_low
            return f"The PD is too low in {len(failed)} of {len(tested)} grades: {listing(failed)}.{also}"
        if self.portfolio.too_low:
            return "The PD is too low for all rows together, though not clearly in any one grade."
        return "No grade's PD is clearly too low."

    def warnings(self) -> Iterator[str]:
        if failed := [row.grade for row in self.table if row.too_low]:
            yield f"There are clearly more events than the PD explains in the grade(s) {listing(failed)}."
        elif self.portfolio.too_low:
            yield "There are clearly more events than the grades' PDs explain, over all rows together."


def given_grades(settings: GradeSettings, sums: SumsByGrade, higher_is_safer: bool) -> list[str]:
    """A column's grades, safest first: by `names`, else by the master scale, else by their mean score."""
    found = {name: OutcomeSums(*values) for name, values in sums.items() if name is not None}
    if not found:
        raise DataError(
            f"grades.column names {settings.column!r}, which is null in every row used. Check it."
        )
    if settings.names:
        if unknown := sorted(found.keys() - set(settings.names)):
            raise DataError(f"{settings.column!r} holds {listing(unknown)}. Add each to grades.names.")
        return list(settings.names[:: -1 if higher_is_safer else 1])
    names = sorted({*found, *settings.pd, *settings.development_shares}, key=natural)
    if found.keys() <= settings.pd.keys():
        return sorted(names, key=lambda name: settings.pd.get(name, 1))
    risks = {name: float(f"{-one.safety / one.weight:.12g}") for name, one in found.items()}
    return sorted(names, key=lambda name: risks.get(name, math.inf))


def grade_tests(
    names: list[str],
    by_grade: SumsByGrade,
    scale: GradeScale | GradeSettings,
    has_probabilities: bool,
    fitted: bool,
    pd_error: PdError | None = None,
    level: float = SIGNIFICANCE,
) -> GradeTests:
    """`names` has the safest first. `fitted` says that the probabilities were fitted on these rows.

    `pd_error` is that of a card's PDs. Of many grades one often fails by chance, so they share the `level`.
    """
    sums = _in_order(names, by_grade)
    weight, used = sums.weight, sums.rows > 0
    given = np.array([scale.pd.get(name, np.nan) for name in names])
    means = sums.expected / np.where(used & has_probabilities, weight, np.nan)
    pd = np.where(np.isnan(given), means, given)
    sums = _at_given(sums, given)
    samples = _samples(sums, pd)
    whole = OutcomeSums(*np.array(sums)[:, used].sum(axis=1, keepdims=True))
    mean_pd = weight[used] @ pd[used] / whole.weight

    def row(name: str, size: float, events: float, pd: float, sample: Binomial, level: float) -> GradeRow:
        tests: tuple[Figure, Figure, Figure] = (_NO_PD if size else _EMPTY,) * 3
        share = float(size / weight.sum())
        too_low = False
        if size and not math.isnan(pd):
            tests = (
                backtests.jeffreys_p(sample.rows, sample.events, sample.as_sampled(pd)),
                backtests.binomial_p(sample.rows, sample.events, sample.as_sampled(pd)),
                backtests.vasicek_p(sample.rows, sample.events, pd, scale.correlation, sample.tilt),
            )
            left, allowed = pd_error.allowed_for(sample, pd, share, mean_pd[0]) if pd_error else (sample, pd)
            is_clear = backtests.jeffreys_p(left.rows, left.events, left.as_sampled(allowed)) < level
            too_low = bool(is_clear and events > (1 + MATERIAL_GAP) * pd * size)
        rate, known = ratio(events, size, _EMPTY.reason), tests[0] if math.isnan(pd) else float(pd)
        return GradeRow(name, int_if_whole(size), share, int_if_whole(events), rate, known, *tests, too_low)

    table = list(map(row, names, weight, sums.events, pd, samples, [level / len(names)] * len(names)))
    if isinstance(scale, GradeScale):
        ends = [None, *map(int_if_whole, scale.cuts), None]
        places = [scale.names.index(name) for name in names]
        table = [replace(one, lower=ends[i], upper=ends[i + 1]) for one, i in zip(table, places, strict=True)]
    overall: tuple[Figure, Figure, Figure, Figure] = (_NO_PD,) * 4
    if not np.isnan(pd[used]).any():
        counts = np.array(
            [(one.rows, one.events, one.as_sampled(p)) for one, p in zip(samples, pd, strict=True)]
        )
        units = weight[used] / (effective_rows(sums.classes, sums.squares, pd) * sums.pooling(pd))[used]
        rows, events, sampled_pd = counts[used].T
        overall = (
            *backtests.hosmer_lemeshow(rows, events, sampled_pd, fitted and not scale.pd),
            *backtests.spiegelhalter(float(whole.brier_excess[0]), float(sums.brier_variance[used] @ units)),
        )
    shares = scale.shares if isinstance(scale, GradeScale) else scale.development_shares
    development = np.array([shares.get(name, 0) for name in names], np.float64)
    return GradeTests(
        tuple(table),
        row("All", weight.sum(), sums.events.sum(), float(mean_pd[0]), _samples(whole, mean_pd)[0], level),
        int(by_grade[None][0]) if None in by_grade else 0,
        *overall,
        Concentration.of(weight, development if development.any() else None),
        scale.correlation,
    )


def _in_order(names: Iterable[str], by_grade: SumsByGrade) -> OutcomeSums:
    nothing = np.zeros(len(OutcomeSums._fields))
    return OutcomeSums(*np.array([by_grade.get(name, nothing) for name in names]).T)


def _at_given(sums: OutcomeSums, given: Floats) -> OutcomeSums:
    """With each row at its grade's given PD or, without one, at its own probability."""
    tilt = 1 - 2 * given
    errors, squares = sums.errors_at(given)
    at_given = sums._replace(
        brier_excess=tilt * (sums.events - sums.weight * given),
        brier_variance=tilt**2 * sums.weight * given * (1 - given),
        squared_error=errors,
        squared_error_squares=squares,
    )
    return OutcomeSums(*np.where(np.isnan(given), sums, at_given))


def _samples(sums: OutcomeSums, pd: Floats) -> list[Binomial]:
    """The evidence against each PD."""
    return list(map(Binomial.times, Binomial.each(sums.classes, sums.squares), sums.pooling(pd).tolist()))


def with_bounds(tests: GradeTests, by_grade: SumsByGrade, confidence: float) -> GradeTests:
    riskiest_first = _in_order((row.grade for row in tests.table[::-1]), by_grade)
    pooled = OutcomeSums(*np.cumsum(riskiest_first, axis=1)[:, ::-1])

    def bounded(row: GradeRow, sample: Binomial) -> GradeRow:
        independent, correlated = (
            backtests.upper_bound(sample.rows, sample.events, confidence, correlation, sample.tilt)
            if sample.rows
            else _EMPTY
            for correlation in (0, tests.correlation)
        )
        return replace(row, pd_bound=independent, correlated_pd_bound=correlated)

    table = tuple(map(bounded, tests.table, Binomial.each(pooled.classes, pooled.squares)))
    return replace(tests, table=table, bound_confidence=confidence)


def recalibrated(tests: GradeTests, central_rate: float, points_to_double: float | None) -> GradeTests:
    shift: Figure = _NO_PD
    if not isinstance(tests.portfolio.pd, Undefined):
        sizes, pd = np.array([(row.rows, row.pd) for row in tests.table if row.rows]).T
        shift = backtests.log_odds_shift(sizes, pd, central_rate)
    tests = replace(tests, central_rate=central_rate, log_odds_shift=shift)
    if isinstance(shift, Undefined):
        return tests
    table = tuple(
        row
        if isinstance(row.pd, Undefined)
        else replace(row, recalibrated_pd=float(scipy.special.expit(scipy.special.logit(row.pd) + shift)))
        for row in tests.table
    )
    return replace(
        tests,
        table=table,
        portfolio=replace(tests.portfolio, recalibrated_pd=central_rate),
        points_shift=points_to_double and -shift * points_to_double / math.log(2),
    )
