"""From a score to decisions: the cut-off and the grades that are settled on some rows, and how they fare."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from woe_spark.binning.target import Target
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.findings import Finding, Severity
from woe_spark.results import HIDDEN, OPTIONAL, Figure, Undefined, known
from woe_spark.scans.aggregation import Scannable
from woe_spark.scorecard.card import GradeScale, Scaling
from woe_spark.scorecard.distribution import (
    ScoreColumn,
    ScoredColumns,
    ScoreDistribution,
    ScoreSample,
)
from woe_spark.settings import EvaluateSettings, GradeSettings, Settings, StrategySettings

from .backtests import AucTest, GradeTests, Grading, backtest_grades, recalibrated, with_bounds
from .challenger import ComparedScore, PairedTest, paired_test, swap_cutoffs
from .counting import Segment
from .grades import GradeSums, SumsByGrade, banded_scale, master_scale, sums_by_grade
from .groups import GroupComparison, GroupSums, compare_groups, reference_group
from .scores import ScoreMetrics
from .significance import PdError
from .strategy import (
    CutoffRow,
    StrategyTable,
    choose_cutoff,
    cutoff_distribution,
    fill_capacity,
    given_cutoff,
    strategy_table,
)
from .wording import money

_POINTS_SUFFIX = "_points"


def number_columns(settings: Settings) -> dict[str, str]:
    """Returns the further columns of numbers that decisions read, by the setting that names each."""
    named = {
        "strategy.amount": settings.strategy.amount if settings.strategy else None,
        "evaluate.challenger": settings.evaluate.challenger,
    }
    return {setting: name for setting, name in named.items() if name is not None}


def carried_columns(settings: Settings) -> list[str]:
    """Returns the columns that evaluating a card needs beside its features and the target."""
    grades = [settings.grades.column] if settings.grades and settings.grades.column is not None else []
    return [*settings.evaluate.by, *number_columns(settings).values(), *grades]


def compared_columns(settings: Settings) -> list[str]:
    """Returns the challenger and the columns of groups, which judge a card and should not be part of it."""
    evaluate = settings.evaluate
    return [*evaluate.reference, *([] if evaluate.challenger is None else [evaluate.challenger])]


def points_columns(settings: Settings, numbers: Iterable[str]) -> dict[str, str]:
    """Picks, by feature, the columns that `score --points` wrote. Only a comparison of groups reads them."""
    if not settings.evaluate.reference:
        return {}
    others = {settings.evaluate.score, *number_columns(settings).values()}
    names = (name for name in numbers if name.endswith(_POINTS_SUFFIX) and name not in others)
    return {name.removesuffix(_POINTS_SUFFIX): name for name in names}


def asks_for_decisions(settings: Settings) -> bool:
    """Says whether the settings ask `evaluate` for any decision, and fails if they do without a score."""
    evaluate = settings.evaluate
    given = {
        "[strategy]": settings.strategy,
        "[grades]": settings.grades,
        "evaluate.challenger": evaluate.challenger,
        "evaluate.reference": evaluate.reference or None,
        "evaluate.development_auc": evaluate.development_auc,
    }
    asked = [name for name, value in given.items() if value is not None]
    if asked and evaluate.score is None:
        raise SettingsError(f"{asked[0]} needs a score. Pass --score COLUMN, or leave it out.")
    return bool(asked)


@dataclass(frozen=True)
class DecisionPlan:
    """What is asked of one sample of scored rows."""

    scored: ScoredColumns
    # The score as `evaluate.challenger` is compared with it.
    champion: ComparedScore
    evaluate: EvaluateSettings
    strategy: StrategySettings | None
    grades: GradeSettings | None
    # The column of each feature's points.
    points: Mapping[str, str] = field(default_factory=dict)
    # Whether these are the rows that the cut-off and the grades come from, and that a card was fitted on.
    is_first: bool = True
    # The rest is only for a card.
    scaling: Scaling | None = None
    pd_error: PdError | None = None
    woe_card: ComparedScore | None = None

    @classmethod
    def for_table(
        cls, target: Target, settings: Settings, is_probability: bool, points: Mapping[str, str]
    ) -> "DecisionPlan":
        """Plans for the rows that `evaluate` uses. A score from 0 to 1 is taken as the probability."""
        evaluate = settings.evaluate
        score = ScoreColumn(str(evaluate.score), evaluate.higher_is_safer)
        probability = score if is_probability else None
        if evaluate.probability is not None:
            probability = ScoreColumn(evaluate.probability, higher_is_safer=False)
        amount = settings.strategy.amount if settings.strategy else None
        required = () if evaluate.prediction is None else (evaluate.prediction,)
        scored = ScoredColumns(target, score, probability, amount, required)
        return cls(
            scored, ComparedScore.of_column(score), evaluate, settings.strategy, settings.grades, points
        )

    @property
    def challenger(self) -> ComparedScore | None:
        if self.evaluate.challenger is None:
            return None
        own = self.evaluate.challenger_higher_is_safer
        higher_is_safer = self.evaluate.higher_is_safer if own is None else own
        return ComparedScore.of_column(ScoreColumn(self.evaluate.challenger, higher_is_safer))

    @property
    def graded(self) -> ScoreColumn:
        """The column that a scale cuts. Only a card can turn a master scale's PDs into scores."""
        grades = self.grades
        if grades is None or self.scaling or grades.column is not None or grades.cuts or grades.count:
            return self.scored.score
        if self.scored.probability is None:
            raise SettingsError(
                "A master scale grades probabilities, and the score is not from 0 to 1. "
                "Set evaluate.probability, or grades.cuts."
            )
        return self.scored.probability

    @property
    def is_fitted(self) -> bool:
        """Whether the score is that of a card on its own training rows."""
        return self.is_first and self.scaling is not None


@dataclass(frozen=True)
class Policy:
    """What is settled on one sample and applied to all. The cut-off is a safety."""

    cutoff: Figure
    scale: GradeScale | None


@dataclass(frozen=True)
class Decisions:
    """How a policy fares on one sample. A part is None unless the settings ask for it."""

    strategy: StrategyTable | None = field(default=None, metadata=OPTIONAL)
    grades: GradeTests | None = field(default=None, metadata=OPTIONAL)
    challenger: PairedTest | None = field(default=None, metadata=OPTIONAL)
    # A joint card against the WOE card from the same rows.
    against_woe: PairedTest | None = field(default=None, metadata=OPTIONAL)
    groups: GroupComparison | None = field(default=None, metadata=OPTIONAL)
    auc_test: AucTest | None = field(default=None, metadata=OPTIONAL)
    findings: tuple[Finding, ...] = field(default=(), metadata=HIDDEN)


def settle(rows: Scannable, plan: DecisionPlan, sample: ScoreSample) -> tuple[Policy, ScoreDistribution]:
    """Chooses the cut-off and the grades on these rows. It also returns the distribution that it read."""
    strategy = plan.strategy or StrategySettings()
    sign = plan.scored.score.sign
    scores = cutoff_distribution(rows, plan.scored, sample, strategy, given_cutoff(strategy, sign))
    return Policy(choose_cutoff(scores, strategy, sign), _grade_scale(plan, scores)), scores


def _grade_scale(plan: DecisionPlan, scores: ScoreDistribution) -> GradeScale | None:
    settings = plan.grades
    if settings is None or settings.column is not None:
        return None
    higher_is_safer = plan.graded.higher_is_safer
    if settings.cuts or settings.count:
        return banded_scale(settings, scores, higher_is_safer)
    if scaling := plan.scaling:
        finish = math.ceil if scaling.whole_points else float
        return master_scale(settings, lambda pd: finish(scaling.score_at(pd)))
    return master_scale(settings, lambda pd: 1 - pd if higher_is_safer else pd)


def assess_decisions(
    rows: Scannable,
    plan: DecisionPlan,
    sample: ScoreSample,
    overall: ScoreMetrics,
    segments: Mapping[Segment, ScoreMetrics],
    policy: Policy | None = None,
) -> Decisions:
    """Applies a policy to the rows that `sample` and the metrics are of. Without one, it is settled here."""
    findings: list[Finding] = []
    if policy is None:
        policy, scores = settle(rows, plan, sample)
        if plan.strategy and plan.strategy.capacity:
            _, findings = fill_capacity(scores, plan.strategy.capacity)
    else:
        strategy = plan.strategy or StrategySettings()
        scores = cutoff_distribution(rows, plan.scored, sample, strategy, policy.cutoff)
    used = sum(overall.class_rows)
    if scores.sums.labelled_rows.sum() != used:
        raise DataError("The table gave different rows on two scans. Save it first, and use the saved table.")

    def compare(champion: ComparedScore | None, challenger: ComparedScore | None) -> PairedTest | None:
        if champion is None or challenger is None:
            return None
        cutoffs = swap_cutoffs(scores, known(policy.cutoff))
        return paired_test(rows, plan.scored, champion, challenger, cutoffs, used, plan.evaluate.confidence)

    grades, groups = _grades_and_groups(rows, plan, policy, sample, segments)
    table = auc_test = None
    if plan.strategy:
        table = strategy_table(scores, sample.is_complete, policy.cutoff, plan.scored, plan.strategy)
        if plan.scaling and table.break_even_event_rate:
            table = replace(table, break_even_score=plan.scaling.score_at(table.break_even_event_rate))
    if (development := plan.evaluate.development_auc) is not None:
        auc_test = AucTest.of(overall.auc, overall.auc_se, development, plan.evaluate.development_auc_se)
    challenger = compare(plan.champion, plan.challenger)
    against_woe = compare(plan.woe_card, replace(plan.champion, name="the joint card"))
    found = Decisions(table, grades, challenger, against_woe, groups, auc_test)
    return replace(found, findings=(*findings, *_findings(found, plan)))


def _grades_and_groups(
    rows: Scannable,
    plan: DecisionPlan,
    policy: Policy,
    sample: ScoreSample,
    segments: Mapping[Segment, ScoreMetrics],
) -> tuple[GradeTests | None, GroupComparison | None]:
    """One pass serves both. Grades need none where they cut a score whose every value is in `sample`."""
    by_grade: SumsByGrade = {}
    grade_sums = group_sums = None
    if policy.scale and sample.is_complete and plan.graded == plan.scored.score:
        by_grade = sums_by_grade(sample.distribution, plan.graded.sign, policy.scale)
    elif plan.grades:
        column = plan.graded.name if plan.grades.column is None else plan.grades.column
        grade_sums = GradeSums(plan.scored, column, policy.scale)
    if plan.evaluate.reference:
        by = tuple(dict.fromkeys(plan.evaluate.by))
        group_sums = GroupSums(plan.scored, by, known(policy.cutoff), plan.points)
    asked = [one for one in (grade_sums, group_sums) if one]
    found = rows.aggregate(asked) if asked else []

    grades = groups = None
    if plan.grades:
        grades = _grade_tests(found[0] if grade_sums else by_grade, plan, plan.grades, policy.scale)
    if group_sums:
        reference = reference_group(plan.evaluate.reference, group_sums.by, segments, plan.is_first)
        groups = compare_groups(group_sums, found[-1], reference, segments, plan.evaluate.confidence)
    return grades, groups


def _grade_tests(
    by_grade: SumsByGrade, plan: DecisionPlan, settings: GradeSettings, scale: GradeScale | None
) -> GradeTests:
    if scale:
        grading = Grading.of_scale(scale, plan.graded.higher_is_safer)
    else:
        grading = Grading.of_column(settings, by_grade, plan.graded.higher_is_safer)
    tests = backtest_grades(
        grading,
        by_grade,
        has_probabilities=plan.scored.probability is not None,
        fitted=plan.is_fitted,
        pd_error=plan.pd_error,
    )
    tests = with_bounds(tests, by_grade, settings.bound_confidence)
    if settings.central_rate is None:
        return tests
    return recalibrated(tests, settings.central_rate, plan.scaling.points_to_double if plan.scaling else None)


def _findings(found: Decisions, plan: DecisionPlan) -> Iterator[Finding]:
    """Mistakes in the settings are reported only on the first sample."""
    if plan.is_first and found.strategy:
        yield from _cutoff_findings(found.strategy)
    if plan.is_first and found.grades and plan.grades:
        yield from _scale_findings(found.grades, plan.grades)
    chosen = found.strategy.chosen if found.strategy else None
    if isinstance(chosen, CutoffRow) and (profit := known(chosen.profit) or 0) < 0:
        text = f"The cut-off loses money: its profit is {money(profit)}."
        action = "Choose a stricter cut-off, or check strategy.gain and strategy.loss."
        yield Finding("cutoff_loses_money", Severity.CRITICAL, text, action=action)
    if found.auc_test and found.auc_test.has_fallen:
        action = "Look for the features that have drifted, and refit."
        yield Finding("auc_fell", Severity.CRITICAL, found.auc_test.verdict, action=action)
    if found.grades and found.grades.rows_without_grade:
        text = f"{found.grades.rows_without_grade:,} rows have no grade, and are left out of the tests."
        yield Finding("rows_without_grade", Severity.NOTE, text)
    for test in (found.challenger, found.against_woe):
        if test and test.rows_without_challenger:
            rows = test.rows_without_challenger
            text = f"{rows:,} rows lack {test.challenger!r}, and are left out of the comparison."
            yield Finding("rows_without_challenger", Severity.NOTE, text)
    if found.grades and not plan.is_fitted:
        yield from found.grades.findings
    test = found.challenger
    if plan.is_first and test and (known(test.champion_auc) or 0) > 0.5 > (known(test.auc) or 0):
        text = f"The AUC of {test.challenger!r} is below 0.5, so it probably runs the other way."
        action = "If it does, change evaluate.challenger_higher_is_safer."
        yield Finding("challenger_reversed", Severity.WARNING, text, action=action)


def _cutoff_findings(strategy: StrategyTable) -> Iterator[Finding]:
    if isinstance(strategy.chosen, Undefined):
        if strategy.rule:
            text = f"No cut-off is chosen: {strategy.chosen.reason}."
            action = "Change [strategy]. Without a cut-off, no row gets a decision."
            yield Finding("no_cutoff", Severity.WARNING, text, action=action)
    elif strategy.rule == "cutoff" and strategy.chosen.approval_rate in (0, 1):
        ends = sorted(row.cutoff for row in strategy.table if isinstance(row.marginal_event_rate, float))
        text = (
            f"strategy.cutoff has every row on one side. Cut-offs run from {ends[0]:.6g} to {ends[-1]:.6g}."
        )
        action = "Check that it is on the scale of the score."
        yield Finding("cutoff_out_of_range", Severity.WARNING, text, action=action)


def _scale_findings(tests: GradeTests, settings: GradeSettings) -> Iterator[Finding]:
    occupied = [row.grade for row in tests.table if row.rows]
    if settings.count and len(tests.table) < settings.count:
        text = (
            f"Only {len(tests.table)} of the {settings.count} grades were made, as with more, some "
            "neighbours would not clearly differ in risk. Set grades.cuts to have more."
        )
        yield Finding("fewer_grades", Severity.NOTE, text)
    absent = [row.grade for row in tests.table if not row.rows and row.grade in settings.pd]
    unnamed = [grade for grade in occupied if grade not in settings.pd]
    if settings.column is not None and absent and unnamed:
        text = f"grades.pd names {listing(absent)}, which no row has, and gives no PD for {listing(unnamed)}."
        yield Finding("grade_misspelled", Severity.WARNING, text, action="Check the spelling.")
    if not settings.count and settings.min_share != GradeSettings.model_fields["min_share"].default:
        text = "grades.min_share is not used, as it only limits the grades that grades.count finds."
        yield Finding("setting_unused", Severity.NOTE, text)
    if settings.cuts and len(occupied) == 1:
        action = "Check that grades.cuts are on the scale of the score."
        yield Finding("one_grade", Severity.WARNING, "Every row is in one grade.", action=action)
