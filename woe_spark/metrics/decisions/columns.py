"""The further columns that decisions read, and what `evaluate` asks of a scored table."""

from collections.abc import Iterable

from woe_spark.binning.target import Target
from woe_spark.errors import SettingsError
from woe_spark.metrics.figures import Figures
from woe_spark.settings import Settings

from .comparing import Contender
from .policy import DecisionPlan
from .scored import ScoreColumn, ScoredColumns

POINTS_SUFFIX = "_points"


def number_columns(settings: Settings) -> dict[str, str]:
    """By the setting that names each."""
    named = {
        "strategy.amount": settings.strategy.amount if settings.strategy else None,
        "evaluate.challenger": settings.evaluate.challenger,
    }
    return {setting: name for setting, name in named.items() if name is not None}


def label_columns(settings: Settings) -> dict[str, str]:
    name = settings.grades.column if settings.grades else None
    return {} if name is None else {"grades.column": name}


def carried_columns(settings: Settings) -> list[str]:
    """Those that validating a card needs beside its features and the target."""
    return [*settings.evaluate.by, *number_columns(settings).values(), *label_columns(settings).values()]


def compared_columns(settings: Settings) -> list[str]:
    """A challenger and the columns of groups are there to judge the card, not to be part of it."""
    evaluate = settings.evaluate
    return [*evaluate.reference, *([] if evaluate.challenger is None else [evaluate.challenger])]


def asks_for_decisions(settings: Settings) -> bool:
    """Fails if it does without a score."""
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


def points_columns(settings: Settings, numbers: Iterable[str]) -> dict[str, str]:
    """By feature, those among a table's columns of numbers that `score --points` would have written."""
    others = {settings.evaluate.score, *number_columns(settings).values()}
    names = (name for name in numbers if name.endswith(POINTS_SUFFIX) and name not in others)
    return {name.removesuffix(POINTS_SUFFIX): name for name in names} if settings.evaluate.reference else {}


def plan_of(target: Target, settings: Settings, evaluation: Figures, points: dict[str, str]) -> DecisionPlan:
    """For the very rows of `evaluation`. A score from 0 to 1 is taken as the probability."""
    evaluate, strategy = settings.evaluate, settings.strategy
    score = ScoreColumn(str(evaluate.score), evaluate.higher_is_safer)
    probability = score if "calibration" in evaluation else None
    if evaluate.probability is not None:
        probability = ScoreColumn(evaluate.probability, higher_is_safer=False)
    required = () if evaluate.prediction is None else (evaluate.prediction,)
    scored = ScoredColumns(target, score, probability, strategy.amount if strategy else None, required)
    pairs = {}
    if evaluate.challenger is not None:
        pairs["challenger"] = Contender.column(score), Contender.challenger(evaluate)
    return DecisionPlan(scored, evaluate, strategy, settings.grades, pairs, points)
