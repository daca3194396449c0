"""The validated settings. A TOML file, `--set` and Python keyword arguments all end up here."""

import datetime as dt
import math
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from woe_spark.errors import SettingsError, suggestion

MAX_BINS = 64
MAX_CUTS = 1_000


def _scalar(value: Any) -> Any:
    value = value.item() if type(value).__module__ == "numpy" else value
    value = float(value) if isinstance(value, Decimal) else value
    if not isinstance(value, bool | int | float | str | dt.date) or value != value:
        raise ValueError(f"{value!r} is not a number, text, date or boolean")
    return value


def _several(value: Any) -> Any:
    """Lets one value stand for a list of one."""
    return (value,) if isinstance(value, str) or not hasattr(value, "__iter__") else value


def _as_text(value: Any) -> Any:
    """`--set` reads 2024 as a number, but it may be the name of a column or a folder."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | dt.date) or hasattr(value, "__fspath__") else value


Scalar = Annotated[Any, BeforeValidator(_scalar)]
Scalars = Annotated[tuple[Scalar, ...], BeforeValidator(_several)]
Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_several)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Trend = Literal["auto", "ascending", "descending", "peak", "valley", "none"]
Strategy = Literal["auto", "expressions", "join"]
_Section = TypeVar("_Section", bound="Section")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        for key in values:
            if key not in cls.model_fields:
                known = f" Known settings: {', '.join(cls.model_fields)}."
                raise ValueError(f"unknown setting {key!r}.{suggestion(str(key), cls.model_fields) or known}")
        return {key: value for key, value in values.items() if value is not None}

    @classmethod
    def parse(cls: type[_Section], values: Any, where: str = "") -> _Section:
        """Validates `values`, where None means the default. `where` names the section in messages."""
        try:
            return cls.model_validate({} if values is None else values)
        except ValidationError as error:
            problems = dict.fromkeys(_describe(problem, where) for problem in error.errors())
            raise SettingsError("\n".join(problems)) from None


def _describe(problem: Any, where: str) -> str:
    place = ".".join(str(part) for part in (where, *problem["loc"]) if part != "") or "settings"
    if problem["type"] == "value_error":
        return f"{place}: {problem['ctx']['error']}"
    return f"{place} = {problem['input']!r}: {problem['msg']}."


ColumnType = Literal["text", "number", "integer", "double", "boolean", "date", "timestamp"]


def _column_type(name: Any) -> Any:
    """Takes Spark's names for the types too."""
    aliases = {"string": "text", "int": "integer", "bigint": "integer", "long": "integer", "float": "double"}
    return aliases.get(name.lower(), name.lower()) if isinstance(name, str) else name


class InputSettings(Section):
    path: Text | None = None
    table: Text | None = None
    query: str | None = None
    filter: str | None = None
    format: str | None = None
    options: dict[str, Text] = {}
    encoding: Text = "utf-8"
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    thousands: Literal[",", ".", " ", "'"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    skip_rows: Annotated[int, Field(ge=0)] = 0
    sheet: Text | None = None
    columns: Texts = ()
    null_values: Texts = ()
    types: dict[str, Annotated[ColumnType, BeforeValidator(_column_type)]] = {}

    def require_source(self) -> None:
        # A source such as JDBC is named by its format and options alone.
        if not (self.path or self.table or self.query or self.format):
            raise SettingsError(
                "No input is set. Pass --input PATH or set input.path, input.table or input.query."
            )

    @model_validator(mode="after")
    def _one_source(self) -> "InputSettings":
        given = [name for name in ("path", "table", "query") if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} are both set. Keep one.")
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError(f"decimal and thousands are both {self.decimal!r}. Correct one.")
        return self


class TargetSettings(Section):
    column: Text | None = None
    event: Scalars = ()
    non_event: Scalars = ()
    weight: Text | None = None


class FeatureSettings(Section):
    include: Texts = ()
    exclude: Texts = ()


def _named_groups(value: Any) -> Any:
    """A list of special values is a table in which each value is an unnamed group of its own."""
    if isinstance(value, Mapping):
        return tuple(value.items())
    return tuple((None, (one,)) for one in _several(value))


def _for_all(destination: Any) -> Any:
    return destination if isinstance(destination, Mapping) else {"*": destination}


class BinRules(Section):
    """What `[binning]` and `[overrides.FEATURE]` share."""

    method: Literal["optimal", "quantile", "uniform", "levels"] = "optimal"
    trend: Trend = "auto"
    min_bins: Annotated[int, Field(ge=1, le=MAX_BINS)] = 1
    max_bins: Annotated[int, Field(ge=1, le=MAX_BINS)] = 8
    min_bin_share: Share | None = None
    min_bin_events: NonNegative = 0
    min_rate_gap: Share = 0
    min_level_count: NonNegative | None = None
    noise_guard: NonNegative = 1
    shrinkage: NonNegative = 0
    closed: Literal["left", "right"] = "left"
    special: Annotated[tuple[tuple[str | None, Scalars], ...], BeforeValidator(_named_groups)] = ()
    merge_missing: Scalar = None
    merge_special: Annotated[dict[Text, Scalar], BeforeValidator(_for_all)] = {}
    empty_bin: Literal["zero", "worst", "error"] = "zero"


class BinningSettings(BinRules):
    flip_sign: bool = False


class Override(BinRules):
    cuts: Annotated[Scalars, Field(max_length=MAX_CUTS)] | None = None
    outside: Literal["extend", "missing"] = "extend"
    groups: tuple[Scalars, ...] | None = None
    keep_cuts: Scalars = ()
    order: Scalars = ()

    @model_validator(mode="after")
    def _coherent(self) -> "Override":
        given = [name for name in ("cuts", "groups", "order") if name in self.model_fields_set]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} are both set. Keep one.")
        if self.outside == "missing" and len(self.cuts or ()) < 2:
            raise ValueError('outside = "missing" needs at least two cuts, which mark the ends.')
        return self


class FitSettings(Section):
    """Everything that decides a model."""

    target: TargetSettings = TargetSettings.model_construct()
    features: FeatureSettings = FeatureSettings.model_construct()
    binning: BinningSettings = BinningSettings.model_construct()
    overrides: dict[str, Override] = {}

    def rules(self, feature: str) -> Override:
        """The `[binning]` defaults under the feature's own overrides."""
        layers = [self.binning, self.overrides.get(feature, self.binning)]
        given = {key: getattr(layer, key) for layer in layers for key in layer.model_fields_set}
        given.pop("flip_sign", None)
        return Override.model_construct(**given)

    @model_validator(mode="after")
    def _bin_limits_agree(self) -> "FitSettings":
        for feature in ("", *self.overrides):
            rules = self.rules(feature)
            if rules.min_bins > rules.max_bins:
                raise ValueError(
                    f"{f'overrides.{feature}' if feature else 'binning'} has min_bins = {rules.min_bins} "
                    f"above max_bins = {rules.max_bins}. Raise max_bins."
                )
        return self


class TransformSettings(Section):
    strategy: Strategy = "auto"
    labels: bool = False
    keys: Texts | None = None
    replace: bool = False


class SplitSettings(Section):
    keys: Texts = ()
    holdout_share: Annotated[float, Field(gt=0, lt=1)] = 0.3
    date: Text | None = None
    holdout_from: Scalar = None
    input: InputSettings | None = None

    @model_validator(mode="after")
    def _one_way(self) -> "SplitSettings":
        given = [name for name in ("keys", "date", "input") if getattr(self, name)]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} are different ways to split. Keep one.")
        if (self.date is None) != (self.holdout_from is None):
            raise ValueError("date and holdout_from go together. Set both.")
        return self


class SelectionSettings(Section):
    min_iv: NonNegative = 0.02
    max_missing_share: Share = 0.95
    max_psi: NonNegative = 0.25
    max_correlation: Share = 0.7
    max_vif: Annotated[float, Field(ge=1)] = 5
    max_p_value: Share = 0.05
    max_features: Annotated[int, Field(ge=1)] | None = None
    keep: Texts = ()
    drop: Texts = ()


class ScorecardSettings(Section):
    base_score: float = 600
    base_odds: Positive = 50
    points_to_double: Positive = 20
    whole_points: bool = True
    population_event_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    reasons: dict[str, str] = {}


class ScoreSettings(Section):
    prefix: Text = ""
    points: bool = False
    reasons: Annotated[int, Field(ge=0, le=4)] = 4


def _threshold(value: Any) -> float | str:
    if value in ("f", "kappa", "youden", "cost"):
        return value
    with suppress(TypeError, ValueError):
        if math.isfinite(float(value)):
            return float(value)
    raise ValueError(f"{value!r} is neither a number nor one of f, kappa, youden and cost.")


class EvaluateSettings(Section):
    prediction: Text | None = None
    score: Text | None = None
    by: Texts = ()
    beta: Positive = 1
    # A score at which rows become predicted events, or the criterion that chooses one.
    threshold: Annotated[float | str, BeforeValidator(_threshold)] | None = None
    false_positive_cost: Positive | None = None
    false_negative_cost: Positive | None = None
    higher_is_safer: bool = False
    bands: Annotated[int, Field(ge=1, le=100)] = 10
    order: Scalars = ()
    confidence: Annotated[float, Field(gt=0, lt=1)] = 0.95
    # Instead of a table: a typed confusion matrix and its labels.
    matrix: tuple[tuple[NonNegative, ...], ...] | None = None
    labels: Scalars = ()

    @model_validator(mode="after")
    def _coherent(self) -> "EvaluateSettings":
        costs = (self.false_positive_cost, self.false_negative_cost)
        if None in costs and (any(costs) or self.threshold == "cost"):
            raise ValueError("a cost needs false_positive_cost and false_negative_cost. Set both.")
        if self.matrix is not None and (self.prediction or self.score):
            raise ValueError("matrix takes the place of prediction and score. Keep one or the other.")
        return self


class MonitorSettings(Section):
    period: Text | None = None
    every: Literal["day", "week", "month", "quarter"] | None = None
    max_psi: NonNegative | None = None
    max_missing_share: Share | None = None
    min_gini: Annotated[float, Field(ge=-1, le=1)] | None = None


class OutputSettings(Section):
    path: Text | None = None
    table: Text | None = None
    format: str = "parquet"
    options: dict[str, Text] = {}
    partition_by: Texts = ()
    record: Text | None = None
    mode: Literal["overwrite", "error"] = "overwrite"
    report: bool = True


class Settings(FitSettings):
    """One file serves every command."""

    input: InputSettings = InputSettings.model_construct()
    transform: TransformSettings = TransformSettings.model_construct()
    split: SplitSettings = SplitSettings.model_construct()
    selection: SelectionSettings = SelectionSettings.model_construct()
    scorecard: ScorecardSettings = ScorecardSettings.model_construct()
    score: ScoreSettings = ScoreSettings.model_construct()
    evaluate: EvaluateSettings = EvaluateSettings.model_construct()
    monitor: MonitorSettings = MonitorSettings.model_construct()
    output: OutputSettings = OutputSettings.model_construct()
