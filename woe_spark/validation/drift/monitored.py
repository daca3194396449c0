"""A card's back-tests on later rows."""

from dataclasses import dataclass, field

import numpy as np

from woe_spark.metrics.backtests import AucTest, GradeTests, grade_tests
from woe_spark.metrics.grades import SumsByGrade
from woe_spark.results import OPTIONAL, Undefined
from woe_spark.scorecard.card import Card
from woe_spark.validation.drift.counter import MIN_CLASS_ROWS, Observed, ScoreCounts
from woe_spark.validation.drift.development import Development, PdError
from woe_spark.validation.drift.sampling import fall_level


@dataclass(frozen=True)
class Backtests:
    grades: GradeTests | None = field(metadata=OPTIONAL)
    auc_test: AucTest | None = field(metadata=OPTIONAL)

    @classmethod
    def of(
        cls, card: Card, scores: ScoreCounts, by_grade: SumsByGrade, before: Development | None, level: float
    ) -> "Backtests":
        grades = None
        if card.grades and by_grade:
            names = list(card.grades.names[::-1])
            grades = grade_tests(names, by_grade, card.grades, True, False, PdError.of(card), level)
        if before is None:
            return cls(grades, None)
        auc, error = scores.auc()
        if not Observed(*scores.sums[~np.isnan(scores.scores)].T).has_enough_outcomes:
            error = Undefined(f"it takes {MIN_CLASS_ROWS} rows of each class")
        its_error = None if before.gini_se is None else before.gini_se / 2
        its_auc = round((1 + before.gini) / 2, 12)
        return cls(grades, AucTest.of(auc, error, its_auc, its_error, before.optimism / 2, fall_level(level)))
