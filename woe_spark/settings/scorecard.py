"""`[selection]`, `[scorecard]`, `[rejects]` and `[segments]`: how a card is fitted and scaled."""

from numbers import Integral
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from .section import NonNegative, Positive, Section, Share, Text, Texts, setting

MAX_PAIRS = 30
# The segment of the rows that meet none of the conditions.
REST = "rest"
# The derived column that holds the name of the first condition that a row meets.
WHERE = "segments.where"
RejectMethod = Literal["fuzzy", "parcelling", "reweighting"]


def _text_or(section: type[Section]) -> BeforeValidator:
    """Settles which of the two is meant, so that a mistake gets one message."""

    def read(value: Any) -> Any:
        return value if isinstance(value, str) else section.model_validate(value)

    return BeforeValidator(read)


class SelectionSettings(Section):
    min_iv: NonNegative = setting(0.02, "Drops features with less information value")
    min_variance_explained: Share | None = setting(
        None, "Drops features that explain less of a continuous target's variance. Unset, it is 0.001"
    )
    max_missing_share: Share = setting(0.95, "Drops features that are missing more often")
    max_psi: NonNegative = setting(0.25, "Drops features whose PSI from train to holdout is higher")
    max_correlation: Share = setting(0.7, "Drops the weaker of two WOE columns that correlate more")
    max_vif: Annotated[float, Field(ge=1)] = setting(
        5, "Drops the feature with the highest variance inflation until none is above this"
    )
    max_p_value: Share = setting(
        0.05,
        "Drops the least significant feature until no p-value is above this. It also scales the test "
        "against chance",
    )
    max_features: Annotated[int, Field(ge=1)] | None = setting(
        None, "The most features on the card. The least significant are dropped"
    )
    keep: Texts = setting((), "Features that stay on the card whatever the tests say")
    drop: Texts = setting((), "Features to leave off the card")


class BinReason(Section):
    text: Text = setting(..., "The wording for this bin")
    code: Text | None = setting(None, "The reason code for this bin. Unset, it is the feature's")


class Reason(Section):
    text: Text | None = setting(None, "The wording of this feature's reason. Unset, it is the feature's name")
    code: Text | None = setting(
        None, "Its reason code. If any is set, scoring adds `reason_code_1` and so on"
    )
    bins: dict[Text, Annotated[str | BinReason, _text_or(BinReason)]] = setting(
        {}, 'Other wording by bin label: `{ missing = "Debt is unknown" }`, or a table of `text` and `code`'
    )


def _pairs(value: Any) -> Any:
    if isinstance(value, Integral) and not isinstance(value, bool) and 0 <= int(value) <= MAX_PAIRS:
        return int(value)
    pairs = list(value) if isinstance(value, list | tuple) else [value]
    if len(pairs) > MAX_PAIRS or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise ValueError(f'give a number from 0 to {MAX_PAIRS}, or a list of pairs: [["age", "income"]].')
    if len({frozenset(map(str, pair)) for pair in pairs if pair[0] != pair[1]}) < len(pairs):
        raise ValueError("a pair is listed twice, or names one feature twice. Remove it.")
    return pairs


class ScorecardSettings(Section):
    method: Literal["woe", "joint"] = setting(
        "woe", "`woe` gives each feature one coefficient. `joint` fits all cuts and points together"
    )
    pairs: Annotated[int | tuple[tuple[Text, Text], ...], BeforeValidator(_pairs)] = setting(
        0, 'The most two-feature tables to find, or a list of them: `[["age", "income"]]`'
    )
    ratios: Annotated[int, Field(ge=0, le=20)] = setting(
        0, "The most ratios and differences of numeric features that `run` finds and adds as derived features"
    )
    base_score: float = setting(600, "The score at `base_odds`")
    base_odds: Positive = setting(50, "The non-events per event at `base_score`")
    points_to_double: Positive = setting(20, "The points that double the odds")
    range: tuple[float, float] | None = setting(
        None, "The lowest and the highest score: `[300, 850]`. It sets `base_score` and `points_to_double`"
    )
    whole_points: bool = setting(True, "Whether each bin's points are rounded to a whole number")
    population_event_rate: Annotated[float, Field(gt=0, lt=1)] | None = setting(
        None, "The true rate, when events were oversampled. It shifts the intercept"
    )
    standard_errors: Literal["model", "robust"] = setting(
        "model", "`robust` gives sandwich standard errors, as unequal sampling weights always do"
    )
    reasons: dict[str, Annotated[str | Reason, _text_or(Reason)]] = setting(
        {}, "By feature, the wording of its reason, as text or as a table. Unset, it is its name"
    )
    no_reason: Texts = setting((), "Features that are scored, but never given as a reason")
    reason_baseline: Literal["best", "mean", "cutoff"] = setting(
        "mean",
        "What a reason's shortfall is measured from: the mean points of all applicants, those of applicants "
        "at the cut-off, or the best bin",
    )
    reason_band: NonNegative | None = setting(
        None, "How many points above the cut-off still count as at it. Unset, half of `points_to_double`"
    )

    def reason_for(self, term: str) -> Reason:
        given = self.reasons.get(term)
        return given if isinstance(given, Reason) else Reason(text=given)

    @model_validator(mode="after")
    def _one_scale(self) -> "ScorecardSettings":
        if self.range is None:
            return self
        if self.range[0] >= self.range[1]:
            raise ValueError(f"range = {list(self.range)} must rise. Give the lowest score first.")
        for name in ("base_score", "points_to_double"):
            if name in self.model_fields_set:
                raise ValueError(f"range and {name} each set the scale. Keep one.")
        return self

    @model_validator(mode="after")
    def _band_applies(self) -> "ScorecardSettings":
        if self.reason_band is not None and self.reason_baseline != "cutoff":
            raise ValueError(
                'reason_band only applies to reason_baseline = "cutoff". Set that, or remove it.'
            )
        return self


class RejectSettings(Section):
    filter: str = setting(..., "The declined applicants, as a SQL condition: `decision = 'declined'`")
    method: RejectMethod = setting("fuzzy", "How the declined applicants enter the regression")
    odds_factor: Positive = setting(
        2,
        "How much riskier they are than accepts of their score: in odds, or with `parcelling` in event rate",
    )
    bands: Annotated[int, Field(ge=1, le=100)] = setting(
        10, "The most score bands, for `parcelling` and `reweighting`"
    )

    @model_validator(mode="after")
    def _all_apply(self) -> "RejectSettings":
        unused = {"fuzzy": "bands", "reweighting": "odds_factor"}.get(self.method)
        if unused in self.model_fields_set:
            raise ValueError(f"{unused} does not apply to method = {self.method!r}. Remove it.")
        return self


class SegmentSettings(Section):
    by: Text | None = setting(None, "A column, each of whose values is a segment with a card of its own")
    where: dict[Text, str] = setting(
        {},
        'SQL conditions by name, as in `{ thin = "accounts < 3" }`. A row goes to the first that it meets, '
        "or else to `rest`",
    )
    min_class_rows: Annotated[int, Field(ge=1)] = setting(
        50, "A segment with fewer training events, or non-events, is scored by the card of all rows"
    )

    @property
    def column(self) -> str:
        """The column whose values are the segments."""
        return WHERE if self.by is None else self.by

    @model_validator(mode="after")
    def _one_way(self) -> "SegmentSettings":
        if (self.by is None) == (not self.where):
            raise ValueError("by and where are the two ways to define segments. Set one.")
        if REST in self.where:
            raise ValueError(f"{REST!r} is the segment of the rows that meet no condition. Use another name.")
        return self
