"""Former names."""  # TEMPORARY

from woe_spark.results import plain_data
from woe_spark.scorecard.auc import auc_with_error


def weighted_auc(weights, squares, rows):
    return auc_with_error(weights, squares, rows)


def assess(rows, target, settings):
    from .evaluation import evaluate_classes

    return plain_data(evaluate_classes(rows, target, settings)[0])


def figures_of(sums, settings):
    from .numeric import ErrorMetrics

    return plain_data(ErrorMetrics(sums))
