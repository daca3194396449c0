"""From passes over scored rows to how the decisions fare on them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from woe_spark.binning.target import label_key
from woe_spark.errors import DataError, listing, suggestion
from woe_spark.metrics.figures import Figures
from woe_spark.results import Figure, Interval, Undefined, plain_data
from woe_spark.scans.aggregation import Scannable
from woe_spark.settings import EvaluateSettings, GradeSettings

from .backtests import AucTest
from .bands import ScoreSample
from .challenger import PairedTest
from .comparing import compare, swap_cutoffs
from .grade_sums import GradeSums, SumsByGrade, graded_scores
from .grades import GradeTests, given_grades, grade_tests, recalibrated, with_bounds
from .groups import ByGroup, GroupComparison, GroupSums, Segment, compare_groups
from .policy import DecisionPlan, Policy, score_bands, settle
from .strategy import StrategyTable, strategy_table

MAX_LISTED_CUTOFFS = 1_000


@dataclass(frozen=True)
class Decisions:
    strategy: StrategyTable | None
    grades: GradeTests | None
    comparisons: Mapping[str, PairedTest]
    groups: GroupComparison | None
    auc_test: AucTest | None
    warnings: list[str] = field(default_factory=list)

    def added_to(self, evaluation: Figures) -> Figures:
        """Where there is a decision, the verdict is on that and not on accuracy."""
        parts = {
            "verdict": self.strategy and self.strategy.verdict,
            "strategy": self.strategy,
            "grades": self.grades,
            **self.comparisons,
            "groups": self.groups,
            "auc_test": self.auc_test,
            "warnings": [*evaluation["warnings"], *self.warnings],
        }
        return evaluation | {key: plain_data(part) for key, part in parts.items() if part}


def assess_decisions(
    rows: Scannable,
    plan: DecisionPlan,
    evaluation: Figures,
    sample: ScoreSample,
    policy: Policy | None = None,
    is_first: bool = True,
) -> Decisions:
    """`evaluation` and `sample` are of the same rows. Without a `policy`, one is settled on them.

    The first sample is the one that the policy comes from, and that a card was fitted on.
    """
    scored, used, confidence = plan.scored, evaluation["rows"]["used"], plan.evaluate.confidence
    bands = score_bands(rows, plan, sample, policy)
    if bands.sums.rows.sum() != used:
        raise DataError("The table gave different rows on two scans. Save it first, and use the saved table.")
    policy = policy or settle(plan, bands)
    every_score = sample.is_complete and len(sample.values) <= MAX_LISTED_CUTOFFS
    table = (
        strategy_table(bands, every_score, policy.cutoff, scored, plan.strategy) if plan.strategy else None
    )
    if table and plan.scaling and table.break_even_event_rate:
        table = replace(table, break_even_score=plan.scaling.score_at(table.break_even_event_rate))
    grades, groups = _grades_and_groups(rows, plan, policy, evaluation, sample, is_first)
    cutoffs = swap_cutoffs(bands, policy.cutoff)
    tests = {key: compare(rows, scored, pair, cutoffs, used, confidence) for key, pair in plan.pairs.items()}
    found = Decisions(table, grades, tests, groups, _auc_test(evaluation, plan.evaluate))
    of_policy = _policy_warnings(found, plan.grades) if is_first else ()
    of_direction = _direction_warnings(found) if is_first else ()
    of_grades = grades.warnings() if grades and plan.warns_of_grades else ()
    return replace(found, warnings=[*of_policy, *_warnings(found), *of_grades, *of_direction])


def _grades_and_groups(
    rows: Scannable,
    plan: DecisionPlan,
    policy: Policy,
    evaluation: Figures,
    sample: ScoreSample,
    is_first: bool,
) -> tuple[GradeTests | None, GroupComparison | None]:
    """One pass serves both. Grades need none where they cut a score whose every value is in `sample`."""
    by_grade = by_group = None
    if plan.grades and not (policy.scale and sample.is_complete and plan.graded == plan.scored.score):
        column = plan.graded.name if plan.grades.column is None else plan.grades.column
        by_grade = GradeSums(plan.scored, column, policy.scale)
    if plan.evaluate.reference:
        cutoff = None if isinstance(policy.cutoff, Undefined) else policy.cutoff
        by_group = GroupSums(plan.scored, tuple(evaluation["by"]), cutoff, tuple(plan.points.values()))
    asked = [one for one in (by_grade, by_group) if one]
    sums = rows.aggregate(asked) if asked else []
    if policy.scale and not by_grade:
        sums.insert(0, graded_scores(sample, plan.graded.sign, policy.scale))
    return (
        _grades(sums[0], plan, plan.grades, policy, is_first) if plan.grades else None,
        _groups(by_group, sums[-1], plan, evaluation, is_first) if by_group else None,
    )


def _grades(
    sums: SumsByGrade, plan: DecisionPlan, settings: GradeSettings, policy: Policy, is_first: bool
) -> GradeTests:
    scale, scaling, graded = policy.scale, plan.scaling, plan.graded
    names = (
        list(scale.names[:: -graded.sign]) if scale else given_grades(settings, sums, graded.higher_is_safer)
    )
    fitted = is_first and scaling is not None
    tests = grade_tests(
        names, sums, scale or settings, plan.scored.probability is not None, fitted, plan.pd_error
    )
    tests = with_bounds(tests, sums, settings.bound_confidence)
    if settings.central_rate is None:
        return tests
    return recalibrated(tests, settings.central_rate, scaling.points_to_double if scaling else None)


def _groups(
    asked: GroupSums, sums: ByGroup, plan: DecisionPlan, evaluation: Figures, is_first: bool
) -> GroupComparison:
    """A reference that no row has is a mistake, but a later sample may well lack it."""
    aucs: dict[Segment, tuple[Figure, Interval]] = {
        tuple(one["segment"].values()): (_figure(one, "auc"), one["intervals"].get("auc"))
        for one in evaluation["segments"]
    }
    reference = {}
    for column, wanted in plan.evaluate.reference.items():
        values = {one["segment"][column] for one in evaluation["segments"]} - {None}
        alike = sorted(value for value in values if label_key(value) == label_key(wanted))
        if is_first and not alike:
            hint = suggestion(wanted, values) or f" It holds {listing(sorted(values))}."
            raise DataError(
                f"evaluate.reference names {wanted!r}, which no row used has in {column!r}.{hint}"
            )
        reference[column] = wanted if wanted in values or not alike else alike[0]
    return compare_groups(asked, sums, reference, aucs, list(plan.points), plan.evaluate.confidence)


def _auc_test(evaluation: Figures, settings: EvaluateSettings) -> AucTest | None:
    if settings.development_auc is None:
        return None
    auc, se = _figure(evaluation, "auc"), _figure(evaluation, "auc_se")
    return AucTest.of(auc, se, settings.development_auc, settings.development_auc_se)


def _figure(evaluation: Figures, name: str) -> Figure:
    return Undefined(evaluation["undefined"][name]) if evaluation[name] is None else evaluation[name]


def _policy_warnings(found: Decisions, grades: GradeSettings | None) -> Iterator[str]:
    strategy = found.strategy
    if strategy and strategy.rule and isinstance(strategy.chosen, Undefined):
        yield f"No cut-off is chosen: {strategy.chosen.reason}. Check [strategy]."
    elif strategy and strategy.rule == "cutoff" and getattr(strategy.chosen, "approval_rate", None) in (0, 1):
        ends = sorted(row.cutoff for row in strategy.table if isinstance(row.marginal_event_rate, float))
        yield (
            f"strategy.cutoff approves every row or none. Check that it is on the scale of the score, "
            f"whose cut-offs run from {ends[0]} to {ends[-1]}."
        )
    made = found.grades.table if found.grades else ()
    if grades and grades.count and len(made) < grades.count:
        yield (
            f"Only {len(made)} of the {grades.count} grades were made, as with more, some neighbours "
            "would not clearly differ in risk. Set grades.cuts to have more."
        )
    if grades and grades.column is not None:
        absent = [row.grade for row in made if not row.rows and row.grade in grades.pd]
        unnamed = [row.grade for row in made if row.rows and row.grade not in grades.pd]
        if absent and unnamed:
            yield (
                f"grades.pd names {listing(absent)}, which no row has, and gives no PD for "
                f"{listing(unnamed)}. Check the spelling."
            )
    if grades and not grades.count and grades.min_share != GradeSettings.model_fields["min_share"].default:
        yield "grades.min_share is not used, as it only limits the grades that grades.count finds."
    if grades and grades.cuts and np.count_nonzero([row.rows for row in made]) == 1:
        yield "Every row is in one grade. Check that grades.cuts are on the scale of the score."


def _warnings(found: Decisions) -> Iterator[str]:
    if found.auc_test and found.auc_test.has_fallen:
        yield found.auc_test.verdict
    if found.grades and (rows := found.grades.rows_without_grade):
        yield f"{rows:,} rows have no grade, and are left out of the grades' tests."
    for one in found.comparisons.values():
        if rows := one.rows_without_challenger:
            yield f"{rows:,} rows lack {one.challenger!r}, and are left out of the comparison."


def _direction_warnings(found: Decisions) -> Iterator[str]:
    test = found.comparisons.get("challenger")
    if not (test and isinstance(test.auc, float) and isinstance(test.champion_auc, float)):
        return
    if test.auc < 0.5 < test.champion_auc:
        yield (
            f"The AUC of {test.challenger!r} is below 0.5. If it runs the other way, "
            "change evaluate.challenger_higher_is_safer."
        )
