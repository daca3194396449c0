"""Whether a score still holds: each grade's PD against its events, and the AUC against development."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from woe_spark.errors import DataError, listing
from woe_spark.findings import Finding, Severity
from woe_spark.results import OPTIONAL, Figure, Undefined, known, written
from woe_spark.scans.batch import Floats
from woe_spark.scans.evidence import Binomial, effective_rows
from woe_spark.scans.feature_types import int_if_whole, natural
from woe_spark.scorecard.card import GradeScale
from woe_spark.scorecard.distribution import ScoreSums

from .grades import SumsByGrade
from .significance import (
    MATERIAL_GAP,
    SIGNIFICANCE,
    PdError,
    binomial_p,
    hosmer_lemeshow,
    jeffreys_p,
    spiegelhalter,
    upper_bound,
    upper_tail,
    vasicek_p,
)
from .wording import p_text

if TYPE_CHECKING:
    from woe_spark.settings import GradeSettings

_EMPTY = Undefined("the grade has no rows")
_NO_PD = Undefined("there is no PD; set grades.pd or evaluate.probability")
_NO_ERROR = Undefined("the AUC has a standard error of 0")


@dataclass(frozen=True)
class GradeRow:
    """One grade's PD against its events. The three tests are one-sided, and take the PD as exact."""

    grade: str
    rows: float
    share: float
    events: float
    event_rate: Figure = _EMPTY
    pd: Figure = _EMPTY
    jeffreys_p: Figure = _EMPTY
    binomial_p: Figure = _EMPTY
    vasicek_p: Figure = _EMPTY
    # The one conclusion behind the verdict, the tables and the findings.
    too_low: bool = False
    # Its scores are from `lower` up to, but not including, `upper`.
    lower: float | None = field(default=None, metadata=OPTIONAL)
    upper: float | None = field(default=None, metadata=OPTIONAL)
    # Pluto and Tasche's bounds, from this grade and all riskier ones.
    pd_bound: Figure | None = field(default=None, metadata=OPTIONAL)
    correlated_pd_bound: Figure | None = field(default=None, metadata=OPTIONAL)
    recalibrated_pd: float | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True)
class Concentration:
    """How unevenly the rows are spread over the grades, empty ones included."""

    herfindahl: float
    coefficient_of_variation: float
    # It runs from 0, for grades of equal size, to 1, for all rows in one.
    index: Figure
    # A small p means more concentrated than at development.
    p_value: Figure

    @classmethod
    def of(cls, sizes: Floats, development: Floats | None) -> Concentration:
        herfindahl = float(((sizes / sizes.sum()) ** 2).sum())
        spread = float(sizes.std() / sizes.mean())
        if len(sizes) < 2:
            why = Undefined("there is only one grade")
            return cls(herfindahl, spread, why, why)
        error = math.sqrt(spread**2 * (0.5 + spread**2) / (len(sizes) - 1))
        p_value: Figure
        if development is None:
            p_value = Undefined("there are no development shares to compare with")
        elif not error:
            p_value = Undefined("the grades are of equal size")
        else:
            p_value = upper_tail((spread - development.std() / development.mean()) / error)
        return cls(herfindahl, spread, 1 + math.log(herfindahl) / math.log(len(sizes)), p_value)


@dataclass(frozen=True)
class GradeTests:
    """The tests of each grade, the safest first, and of all the grades together."""

    table: tuple[GradeRow, ...]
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
    log_odds_shift: Figure | None = field(default=None, metadata=OPTIONAL)
    points_shift: float | None = field(default=None, metadata=OPTIONAL)

    @property
    def too_low(self) -> list[str]:
        """The grades whose PD is clearly too low."""
        return [row.grade for row in self.table if row.too_low]

    @written
    def verdict(self) -> str:
        tested = sum(isinstance(row.jeffreys_p, float) for row in self.table)
        if not tested:
            return f"The grades are not tested: {_NO_PD.reason}."
        if self.too_low:
            text = f"The PD is too low in {len(self.too_low)} of {tested} grades: {listing(self.too_low)}."
            return f"{text} The PD is too low for all rows together." if self.portfolio.too_low else text
        if self.portfolio.too_low:
            return "The PD is too low for all rows together, though not clearly in any one grade."
        return "No grade's PD is clearly too low."

    @property
    def findings(self) -> list[Finding]:
        if self.too_low:
            grades = listing(self.too_low)
            text = f"There are clearly more events than the PD explains in the grade(s) {grades}."
        elif self.portfolio.too_low:
            text = "There are clearly more events than the grades' PDs explain, over all rows together."
        else:
            return []
        return [Finding("pd_too_low", Severity.WARNING, text, action="Recalibrate the PDs on recent rows.")]


@dataclass(frozen=True)
class Grading:
    """The grades to test, whether a scale cuts them or a column gives them."""

    # The safest comes first.
    names: list[str]
    pd: Mapping[str, float]
    correlation: float
    development_shares: Mapping[str, float]
    # The scores between which each grade lies, where a scale says so.
    edges: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)

    @classmethod
    def of_scale(cls, scale: GradeScale, higher_is_safer: bool = True) -> Grading:
        cuts = [int_if_whole(cut) for cut in scale.cuts]
        edges = dict(zip(scale.names, zip([None, *cuts], [*cuts, None], strict=True), strict=True))
        names = list(reversed(scale.names) if higher_is_safer else scale.names)
        return cls(names, scale.pd, scale.correlation, scale.shares, edges)

    @classmethod
    def of_column(cls, settings: GradeSettings, by_grade: SumsByGrade, higher_is_safer: bool) -> Grading:
        """Orders the grades by `names`, or else by the master scale, or else by their mean score."""
        found = {name: ScoreSums(*sums) for name, sums in by_grade.items() if name is not None}
        if not found:
            raise DataError(
                f"grades.column names {settings.column!r}, which is null in every row used. Check it."
            )
        names = sorted({*found, *settings.pd, *settings.development_shares}, key=natural)
        if settings.names:
            if unknown := sorted(found.keys() - set(settings.names)):
                raise DataError(f"{settings.column!r} holds {listing(unknown)}. Add each to grades.names.")
            names = list(reversed(settings.names) if higher_is_safer else settings.names)
        elif found.keys() <= settings.pd.keys():
            names.sort(key=lambda name: settings.pd.get(name, 1))
        else:
            risks = {name: float(f"{-sums.safety / sums.weights:.12g}") for name, sums in found.items()}
            names.sort(key=lambda name: risks.get(name, math.inf))
        return cls(names, settings.pd, settings.correlation, settings.development_shares)


def backtest_grades(
    grading: Grading,
    by_grade: SumsByGrade,
    *,
    has_probabilities: bool = True,
    fitted: bool = False,
    pd_error: PdError | None = None,
    level: float = SIGNIFICANCE,
) -> GradeTests:
    """Tests each grade and the grades as a whole. `fitted` says that the probabilities come from these rows.

    Of many grades one often fails by chance, so they share the `level`.
    """
    sums = _in_order(grading.names, by_grade)
    weights = sums.weights
    used = sums.rows > 0
    given = np.array([grading.pd.get(name, np.nan) for name in grading.names])
    means = sums.expected / np.where(used & has_probabilities, weights, np.nan)
    pd = np.where(np.isnan(given), means, given)
    sums = _at_given(sums, given)
    mean_pd = float(weights[used] @ pd[used] / weights.sum())

    def row_of(name: str, own: ScoreSums, pd: float, sample: Binomial, level: float) -> GradeRow:
        weight = float(own.weights.sum())
        events = float(own.events.sum())
        share = weight / float(weights.sum())
        row = GradeRow(name, int_if_whole(weight), share, int_if_whole(events))
        if not weight:
            return row if math.isnan(pd) else replace(row, pd=pd)
        row = replace(row, event_rate=events / weight)
        if math.isnan(pd):
            return replace(row, pd=_NO_PD, jeffreys_p=_NO_PD, binomial_p=_NO_PD, vasicek_p=_NO_PD)
        left, allowed_pd = pd_error.allowed_for(sample, pd, share, mean_pd) if pd_error else (sample, pd)
        is_clear = jeffreys_p(left.rows, left.events, left.as_sampled(allowed_pd)) < level
        return replace(
            row,
            pd=pd,
            jeffreys_p=jeffreys_p(sample.rows, sample.events, sample.as_sampled(pd)),
            binomial_p=binomial_p(sample.rows, sample.events, sample.as_sampled(pd)),
            vasicek_p=vasicek_p(sample.rows, sample.events, pd, grading.correlation, sample.tilt),
            too_low=is_clear and events > (1 + MATERIAL_GAP) * pd * weight,
        )

    table = []
    for place, (name, sample) in enumerate(zip(grading.names, sums.evidence(pd), strict=True)):
        row = row_of(name, sums.take(place), float(pd[place]), sample, level / len(grading.names))
        lower, upper = grading.edges.get(name, (None, None))
        table.append(replace(row, lower=lower, upper=upper))
    total = sums.take(used).total()
    portfolio = row_of("All", total, mean_pd, total.evidence(np.array([mean_pd]))[0], level)
    development = np.array([grading.development_shares.get(name, 0) for name in grading.names], np.float64)
    return GradeTests(
        tuple(table),
        portfolio,
        int(ScoreSums(*by_grade[None]).rows) if None in by_grade else 0,
        *_overall_tests(sums, pd, fitted and not grading.pd),
        Concentration.of(weights, development if development.any() else None),
        grading.correlation,
    )


def _overall_tests(sums: ScoreSums, pd: Floats, fitted: bool) -> tuple[Figure, Figure, Figure, Figure]:
    """Returns Hosmer and Lemeshow's statistic and p-value, and then Spiegelhalter's."""
    used = sums.rows > 0
    if np.isnan(pd[used]).any():
        return _NO_PD, _NO_PD, _NO_PD, _NO_PD
    samples = zip(sums.evidence(pd), pd, strict=True)
    as_sampled = np.array([(one.rows, one.events, one.as_sampled(own)) for one, own in samples])
    rows, events, sampled_pd = as_sampled[used].T
    evidence = effective_rows(sums.classes, sums.class_squares, pd) * sums.pooling(pd)
    variance = float(sums.brier_variance[used] @ (sums.weights[used] / evidence[used]))
    return (
        *hosmer_lemeshow(rows, events, sampled_pd, fitted),
        *spiegelhalter(float(sums.brier_excess[used].sum()), variance),
    )


def _in_order(names: Iterable[str], by_grade: SumsByGrade) -> ScoreSums:
    nothing = np.zeros(ScoreSums.WIDTH)
    return ScoreSums(*np.array([by_grade.get(name, nothing) for name in names]).T)


def _at_given(sums: ScoreSums, given: Floats) -> ScoreSums:
    """Puts each row at its grade's given PD. In a grade without one, it keeps its own probability."""
    slope = 1 - 2 * given
    errors, squares = sums.errors_at(given)
    at_given = replace(
        sums,
        brier_excess=slope * (sums.events - sums.weights * given),
        brier_variance=slope**2 * sums.weights * given * (1 - given),
        squared_error=errors,
        squared_error_squares=squares,
    )
    return ScoreSums(*np.where(np.isnan(given), sums.array, at_given.array))


def with_bounds(tests: GradeTests, by_grade: SumsByGrade, confidence: float) -> GradeTests:
    """Adds Pluto and Tasche's upper bounds on each grade's PD."""
    pooled = _in_order((row.grade for row in reversed(tests.table)), by_grade).running()
    samples = reversed(Binomial.each(pooled.classes, pooled.class_squares))

    def bound(sample: Binomial, correlation: float) -> Figure:
        if not sample.rows:
            return _EMPTY
        return upper_bound(sample.rows, sample.events, confidence, correlation, sample.tilt)

    table = tuple(
        replace(row, pd_bound=bound(sample, 0), correlated_pd_bound=bound(sample, tests.correlation))
        for row, sample in zip(tests.table, samples, strict=True)
    )
    return replace(tests, table=table, bound_confidence=confidence)


def recalibrated(tests: GradeTests, central_rate: float, points_to_double: float | None) -> GradeTests:
    """Adds the PDs whose log-odds are all shifted alike, so that their mean is the central rate."""
    from scipy.optimize import brentq
    from scipy.special import expit, logit

    tests = replace(tests, central_rate=central_rate)
    if isinstance(tests.portfolio.pd, Undefined):
        return replace(tests, log_odds_shift=_NO_PD)
    shares, pds = np.array([(row.share, row.pd) for row in tests.table if row.rows]).T

    def excess(shift: float) -> float:
        return float(shares @ expit(logit(pds) + shift) - central_rate)

    if excess(-1_000) >= 0 or excess(1_000) <= 0:
        return replace(tests, log_odds_shift=Undefined("PDs of 0 or 1 put the central rate out of reach"))
    shift = float(brentq(excess, -1_000, 1_000, xtol=1e-14))
    table = tuple(
        replace(row, recalibrated_pd=float(expit(logit(row.pd) + shift)))
        if known(row.pd) is not None
        else row
        for row in tests.table
    )
    return replace(
        tests,
        table=table,
        portfolio=replace(tests.portfolio, recalibrated_pd=central_rate),
        log_odds_shift=shift,
        points_shift=-shift * points_to_double / math.log(2) if points_to_double else None,
    )


@dataclass(frozen=True)
class AucTest:
    """A one-sided test, in which a small p means that the AUC has fallen since development."""

    auc: Figure
    se: Figure
    development_auc: float
    z: Figure
    # It takes the development AUC as exact, and so rejects too often.
    p_value: Figure
    p_value_with_development_error: Figure
    has_fallen: bool = False

    @classmethod
    def of(
        cls,
        auc: Figure,
        se: Figure,
        development: float,
        development_se: float | None,
        optimism: float = 0,
        level: float = SIGNIFICANCE,
    ) -> AucTest:
        """`optimism` is the part of the development AUC that later rows are not expected to show."""
        if isinstance(auc, Undefined) or isinstance(se, Undefined) or not (se or development_se):
            why = next((one for one in (auc, se) if isinstance(one, Undefined)), _NO_ERROR)
            return cls(auc, se, development, why, why, why)
        z = (development - auc) / se if se else _NO_ERROR
        p_value = z if isinstance(z, Undefined) else upper_tail(z)
        fall = development - optimism - auc
        with_error = upper_tail(fall / math.hypot(se, development_se or 0))
        has_fallen = with_error < level and fall > MATERIAL_GAP * (development - optimism - 0.5)
        unknown = Undefined("the development AUC has no standard error")
        stated = unknown if development_se is None else with_error
        return cls(auc, se, development, z, p_value, stated, bool(has_fallen))

    @written
    def verdict(self) -> str:
        with_error = self.p_value_with_development_error
        p_value = self.p_value if isinstance(with_error, Undefined) else with_error
        if isinstance(p_value, Undefined):
            return f"The AUC is not tested against development: {p_value.reason}."
        figures = f"The AUC is {self.auc:.3f}, against {self.development_auc:.3f} in development"
        fall = "a clear fall" if self.has_fallen else "no clear and material fall"
        return f"{figures}, which is {fall}, {p_text(p_value)}."
