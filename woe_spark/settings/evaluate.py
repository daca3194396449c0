"""`[evaluate]`, `[strategy]`, `[grades]` and `[monitor]`: how a score is measured and used."""

import math
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import BeforeValidator, Field, field_validator, model_validator

from woe_spark.constants import MAX_GRADES
from woe_spark.errors import listing, suggestion

from .section import NonNegative, Positive, Scalars, Section, Share, Text, Texts, setting, several

MAX_FOUND_GRADES = 26
Rate = Annotated[float, Field(gt=0, lt=1)]


def _threshold(value: Any) -> float | str:
    if value in ("f", "kappa", "youden", "cost"):
        return value
    with suppress(TypeError, ValueError):
        if math.isfinite(float(value)):
            return float(value)
    raise ValueError(f"{value!r} is neither a number nor one of f, kappa, youden and cost.")


class EvaluateSettings(Section):
    prediction: Text | None = setting(None, "A column of predicted labels")
    score: Text | None = setting(None, "A numeric column that ranks the rows")
    by: Texts = setting((), "Columns whose combinations of values are the segments")
    beta: Positive = setting(1, "The weight of recall in `f_beta` and in the criterion `f`")
    threshold: Annotated[float | str, BeforeValidator(_threshold)] | None = setting(
        None, "A score, or the criterion that chooses one: `f`, `kappa`, `youden` or `cost`"
    )
    false_positive_cost: Positive | None = setting(None, "The cost of flagging a non-event")
    false_negative_cost: Positive | None = setting(None, "The cost of missing an event")
    higher_is_safer: bool = setting(False, "Low scores mark events, as with scorecard points")
    bands: Annotated[int, Field(ge=1, le=100)] = setting(
        10, "The number of score bands in the gains and calibration tables"
    )
    order: Scalars = setting((), "The classes in their order, for weighted kappa")
    confidence: Annotated[float, Field(gt=0, lt=1)] = setting(0.95, "The confidence level of every interval")
    probability: Text | None = setting(
        None, "A column of the event's probability, if the score is something else"
    )
    challenger: Text | None = setting(None, "A column with a second score, to test against the first")
    challenger_higher_is_safer: bool | None = setting(
        None, "Whether the challenger's low scores mark events. Unset, it is as for the score"
    )
    reference: dict[Text, Text] = setting(
        {}, "By column of `by`, the group that the others are compared with"
    )
    development_auc: Share | None = setting(None, "The AUC at development, to test whether it has fallen")
    development_auc_se: NonNegative | None = setting(None, "The standard error of `development_auc`")
    matrix: tuple[tuple[NonNegative, ...], ...] | None = setting(
        None, "A confusion matrix in place of a table, with the actual classes as rows"
    )
    labels: Scalars = setting((), "The names of the classes of `matrix`, in its order")

    @model_validator(mode="after")
    def _coherent(self) -> "EvaluateSettings":
        costs = (self.false_positive_cost, self.false_negative_cost)
        if None in costs and (any(costs) or self.threshold == "cost"):
            raise ValueError("a cost needs false_positive_cost and false_negative_cost. Set both.")
        if self.matrix is not None and (self.prediction or self.score):
            raise ValueError("matrix takes the place of prediction and score. Keep one or the other.")
        if absent := [name for name in self.reference if name not in self.by]:
            raise ValueError(f"reference names {listing(absent)}. Add it to evaluate.by.")
        if self.challenger is not None and self.challenger == self.score:
            raise ValueError(f"challenger names {self.challenger!r}, the score itself. Name another column.")
        if self.challenger is None and self.challenger_higher_is_safer is not None:
            raise ValueError("challenger_higher_is_safer needs a column. Set challenger.")
        if self.development_auc is None and self.development_auc_se is not None:
            raise ValueError("development_auc_se needs development_auc. Set both.")
        return self


class StrategySettings(Section):
    gain: Positive | None = setting(None, "The gain on an approved non-event")
    loss: Positive | None = setting(None, "The loss on an approved event")
    amount: Text | None = setting(None, "A column that multiplies `gain` and `loss`, row by row")
    cutoff: float | None = setting(
        None, "The score at which to cut. With no rule set, `gain` and `loss` choose the most profitable"
    )
    approval_rate: Annotated[float, Field(gt=0, le=1)] | None = setting(
        None, "Cut where at least this share is approved"
    )
    max_event_rate: Share | None = setting(
        None, "Cut where the most rows are approved without exceeding this event rate"
    )
    capacity: Positive | None = setting(
        None, "Flag the riskiest rows, up to this many or, if it is below 1, up to this share"
    )
    labels: Texts = setting(
        (), 'The two decisions, in place of `["approve", "decline"]` or, with a capacity, `["pass", "flag"]`'
    )

    @property
    def decision_labels(self) -> tuple[str, str] | None:
        """The safe decision and the risky one, if rows are flagged and not approved."""
        if self.capacity is None and not self.labels:
            return None
        safe, risky = self.labels or ("pass", "flag")
        return safe, risky

    @property
    def rule(self) -> str | None:
        """What chooses the cut-off, if anything does."""
        return next(iter(self._rules), "profit" if self.gain else None)

    @property
    def _rules(self) -> list[str]:
        rules = ("cutoff", "approval_rate", "max_event_rate", "capacity")
        return [name for name in rules if getattr(self, name) is not None]

    @model_validator(mode="after")
    def _coherent(self) -> "StrategySettings":
        if (self.gain is None) != (self.loss is None):
            raise ValueError("a profit needs gain and loss. Set both.")
        if len(self._rules) > 1:
            raise ValueError(f"{' and '.join(self._rules)} each choose the cut-off. Keep one.")
        if self.capacity is not None and self.capacity > 1 and self.capacity % 1:
            raise ValueError(
                f"capacity = {self.capacity:g}. Give a whole number of rows, or a share below 1."
            )
        if self.labels and (len(self.labels) != 2 or len(set(self.labels) - {""}) != 2):
            raise ValueError('labels takes two different texts, the safe one first: ["keep", "call"].')
        if self.labels and self.rule is None:
            raise ValueError("labels name the two sides of a cut-off. Set capacity or cutoff as well.")
        return self


class GradeSettings(Section):
    column: Text | None = setting(None, "A column that already holds each row's grade")
    cuts: Annotated[tuple[float, ...], BeforeValidator(several), Field(max_length=MAX_GRADES - 1)] = setting(
        (), "The scores at which one grade ends and the next begins, in rising order"
    )
    count: Annotated[int, Field(ge=2, le=MAX_FOUND_GRADES)] | None = setting(
        None, "Find up to this many grades"
    )
    names: Annotated[Texts, Field(max_length=MAX_GRADES)] = setting(
        (), "The grades' names, from the lowest score up. Unset, they are A, B and so on from the safest"
    )
    pd: Annotated[dict[Text, Rate], Field(max_length=MAX_GRADES)] = setting(
        {}, "A master scale: each grade's probability of default. Set alone, it also makes the grades"
    )
    min_share: Annotated[float, Field(ge=0, le=0.5)] = setting(
        0.02, "The least share of the rows in a grade that `count` finds"
    )
    correlation: Annotated[float, Field(ge=0, lt=1)] = setting(
        0.12, "The asset correlation that the Vasicek test and the correlated bound assume"
    )
    bound_confidence: Rate = setting(0.9, "The confidence level of the Pluto-Tasche upper bounds on PDs")
    central_rate: Rate | None = setting(None, "A long-run event rate, to which the PDs are also recalibrated")
    development_shares: dict[Text, Annotated[float, Field(ge=0)]] = setting(
        {}, "Each grade's share or count at development, for the test of concentration"
    )

    @model_validator(mode="after")
    def _coherent(self) -> "GradeSettings":
        ways = [name for name in ("column", "cuts", "count") if getattr(self, name) not in (None, ())]
        if len(ways) > 1:
            raise ValueError(f"{' and '.join(ways)} each make the grades. Keep one.")
        if not ways and (len(self.pd) < 2 or len(set(self.pd.values())) < len(self.pd)):
            raise ValueError("set column, cuts or count, or give pd two or more grades that all differ.")
        if any(lower >= upper for lower, upper in pairwise(self.cuts)):
            raise ValueError(f"cuts = {list(self.cuts)} must rise. Sort them, and names with them.")
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"names = {list(self.names)} holds a name twice. Give each grade its own.")
        if self.development_shares and not any(self.development_shares.values()):
            raise ValueError("development_shares are all 0. Give each grade's share or count.")
        size = len(self.cuts) + 1 if self.cuts else self.count or (0 if ways else len(self.pd))
        if size and self.names and len(self.names) != size:
            raise ValueError(f"there are {size} grades and {len(self.names)} names. Give each grade one.")
        known = self.names or (default_grade_names(size) if ways else tuple(self.pd))
        for key in ("pd", "development_shares") if known else ():
            if unknown := [name for name in getattr(self, key) if name not in known]:
                hint = suggestion(unknown[0], known) or f" The grades are {listing(known)}."
                raise ValueError(f"{key} names {listing(unknown)}, which is not a grade.{hint}")
        return self


def default_grade_names(size: int) -> tuple[str, ...]:
    """The safest first: letters while they last, otherwise numbers."""
    return tuple(chr(ord("A") + i) if size <= MAX_FOUND_GRADES else str(i + 1) for i in range(size))


class MonitorSettings(Section):
    period: Text | None = setting(None, "A column of periods or of dates, to compare each period on its own")
    every: Literal["day", "week", "month", "quarter", "year"] | None = setting(
        None, "The length of the periods that dates are cut into. Unset, it is a month"
    )
    time_zone: Text | None = setting(
        None,
        "The zone in which times that have one are cut into periods, such as `Europe/Paris`. Unset, it is "
        "UTC",
    )
    max_psi: NonNegative | None = setting(None, "The limit on the PSI of the score and of every feature")
    max_missing_share: Share | None = setting(None, "The limit on every feature's share of missing values")
    min_gini: Annotated[float, Field(ge=-1, le=1)] | None = setting(
        None, "The lower limit on a card's Gini. It needs rows with outcomes"
    )
    development_auc: Share | None = setting(
        None, "The AUC that a card is tested against. Unset, it is that of its holdout, or else of training"
    )
    development_auc_se: NonNegative | None = setting(None, "The standard error of `development_auc`")

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        if zone is not None and zone not in (known := available_timezones()):
            hint = suggestion(zone, known) or " Give a name such as 'Europe/Paris'."
            raise ValueError(f"{zone!r} is not a time zone.{hint}")
        return zone

    @model_validator(mode="after")
    def _coherent(self) -> "MonitorSettings":
        if self.development_auc is None and self.development_auc_se is not None:
            raise ValueError("development_auc_se needs development_auc. Set both.")
        return self
