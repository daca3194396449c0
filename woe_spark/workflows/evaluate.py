"""How good a table's predictions and scores are, and the decisions that follow from a score."""

from woe_spark.binning.target import Target
from woe_spark.engines.table import Table
from woe_spark.errors import NoRows
from woe_spark.metrics.accuracy import assess_amounts
from woe_spark.metrics.assess import assess, columns_of
from woe_spark.metrics.decisions import columns as decided
from woe_spark.metrics.decisions.assess import assess_decisions
from woe_spark.metrics.decisions.bands import DistinctScores
from woe_spark.metrics.decisions.scored import AsDecimals
from woe_spark.metrics.error_sums import SegmentNames
from woe_spark.metrics.figures import Figures
from woe_spark.scans.scan import Scan
from woe_spark.scorecard.error_sums import ErrorCounter
from woe_spark.settings import EvaluateSettings, Settings

_UNUSED_PROBABILITY = "evaluate.probability is not used without [strategy], [grades] or evaluate.reference."


def evaluate(table: Table, target: Target, settings: Settings) -> Figures:
    """One scan for predictions and two for scores; three with both `by` and a threshold criterion.

    Decisions take more passes, so with them the one scan of the table copies the columns involved.
    """
    asked = settings.evaluate
    columns = columns_of(target, asked)
    table.require_target(target)
    if target.kind == "continuous":
        table.require_number(asked.prediction, "evaluate.prediction")
        require_decision_columns(table, target, settings)
        return measure_errors(_as_shown(table, target, settings), target, str(asked.prediction), asked)
    table.require_labels(columns.prediction, "evaluate.prediction")
    table.require_number(columns.score, "evaluate.score")
    table.require_number(asked.probability, "evaluate.probability")
    require_decision_columns(table, target, settings)
    rows = _as_shown(table, target, settings).by_class(target)
    if decided.asks_for_decisions(settings):
        figures = _with_decisions(rows, target, settings)
    else:
        figures = assess(rows, target, asked)
    if asked.probability is not None and not (settings.strategy or settings.grades or asked.reference):
        figures["warnings"].append(_UNUSED_PROBABILITY)
    return figures


def measure_errors(table: Table, target: Target, prediction: str, settings: EvaluateSettings) -> Figures:
    """Of a column that predicts a continuous target, in one scan."""
    counter, segments = ErrorCounter(target, prediction), SegmentNames(tuple(dict.fromkeys(settings.by)))
    found = table.derive(segments).run(Scan([counter], segments.grouping if settings.by else None))
    return assess_amounts({segment: sums for segment, (sums,) in found.items()}, counter, settings)


def require_decision_columns(table: Table, target: Target, settings: Settings) -> None:
    """And those of the segments."""
    numbers, labels = decided.number_columns(settings), decided.label_columns(settings)
    for setting, name in numbers.items():
        table.require_number(name, setting)
        target.refuse_trials_in([name], setting)
    for setting, name in (*labels.items(), *(("evaluate.by", name) for name in settings.evaluate.by)):
        table.require_labels(name, setting)
        target.refuse_trials_in([name], setting)


def _as_shown(table: Table, target: Target, settings: Settings) -> Table:
    """With each float32 as the decimal that it shows, which is what thresholds and labels are written in."""
    asked = settings.evaluate
    named = [asked.score, asked.prediction, asked.probability, *asked.by, *decided.carried_columns(settings)]
    if target.trials is None:
        named.append(target.column)
    numbers = (name for name, kind in table.types.items() if kind == "number" and name in named)
    return table.derive(AsDecimals(tuple(name for name in numbers if name not in table.numbers_with_words)))


def _with_decisions(table: Table, target: Target, settings: Settings) -> Figures:
    asked, words = settings.evaluate, table.numbers_with_words
    numbers = (name for name, kind in table.types.items() if kind == "number" and name not in words)
    points = decided.points_columns(settings, numbers)
    kept = [*columns_of(target, asked).names, *decided.carried_columns(settings), *points.values()]
    scores = tuple(name for name in (asked.score, asked.probability, asked.challenger) if name is not None)
    with table.cached([*kept, *scores]) as copy:
        if not copy:
            raise NoRows
        rows = copy[None]
        evaluation = assess(rows, target, asked)
        plan = decided.plan_of(target, settings, evaluation, points)
        sample = rows.result_of(DistinctScores(plan.scored))
        return assess_decisions(rows, plan, evaluation, sample).added_to(evaluation)
