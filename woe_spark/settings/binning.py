"""`[target]`, `[features]`, `[binning]` and `[overrides]`: everything that decides a model."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from woe_spark.constants import WeightKind

from .section import NonNegative, Scalar, Scalars, Section, Share, Text, Texts, setting, several

MAX_BINS = 64
MAX_CUTS = 1_000
Trend = Literal["auto", "ascending", "descending", "peak", "valley", "none"]


class TargetSettings(Section):
    column: Text | None = setting(None, "The column that holds the outcome to predict")
    event: Scalars = setting(
        (), "The labels that count as events. A 0/1, boolean or Yes/No target needs none"
    )
    non_event: Scalars = setting(
        (), "The labels that count as non-events. Rows with any third label are left out"
    )
    weight: Text | None = setting(None, "The column that holds each row's weight")
    weight_kind: WeightKind = setting(
        "sampling", "With `frequency`, a weight of 3 is three rows, and not one sampled row"
    )
    trials: Text | None = setting(None, "A column of group sizes. The target then counts each group's events")
    kind: str = setting(
        "binary", "Two classes (`binary`), a number (`continuous`) or `multiclass`. It is never guessed"
    )


class FeatureSettings(Section):
    include: Texts = setting((), "The only columns to use as features. Unset, all usable ones are")
    exclude: Texts = setting((), 'Columns that are not features, or patterns such as `"hardship_*"`')


def _named_groups(value: Any) -> Any:
    """A list of special values is a table in which each value is an unnamed group of its own."""
    if isinstance(value, Mapping):
        return tuple(value.items())
    return tuple((None, (one,)) for one in several(value))


def _for_all(destination: Any) -> Any:
    return destination if isinstance(destination, Mapping) else {"*": destination}


class BinRules(Section):
    """What `[binning]` and `[overrides.FEATURE]` share."""

    method: Literal["optimal", "quantile", "uniform", "levels"] = setting(
        "optimal", "How bins are found. `levels` gives each value its own"
    )
    trend: Trend = setting(
        "auto", "How the event rate or the mean runs over the bins. `auto` takes the simplest that fits"
    )
    min_bins: Annotated[int, Field(ge=1, le=MAX_BINS)] = setting(
        1, "The fewest bins, not counting those for special, missing and other values"
    )
    max_bins: Annotated[int, Field(ge=1, le=MAX_BINS)] = setting(
        8, "The most bins, not counting those for special, missing and other values"
    )
    min_bin_share: Share | None = setting(
        None,
        "The least share of the rows in a bin. Unset, it is 5%, or down to 0.5% on overwhelming evidence",
    )
    min_bin_events: NonNegative = setting(0, "The fewest events in a bin")
    min_rate_gap: NonNegative = setting(0, "The least gap between neighbouring bins' event rates or means")
    min_level_count: NonNegative | None = setting(
        None, "Levels with fewer rows go to the bin `other`. Unset, it is 10, or 0 for `levels`"
    )
    noise_guard: NonNegative = setting(
        1, "The evidence that a further bin needs. With 0, the search maximises IV"
    )
    shrinkage: NonNegative = setting(0, "Multiplies the WOE of a bin of n rows by n / (n + shrinkage)")
    closed: Literal["left", "right"] = setting("left", "The end that a range includes: `[a, b)` or `(a, b]`")
    special: Annotated[tuple[tuple[str | None, Scalars], ...], BeforeValidator(_named_groups)] = setting(
        (),
        "Values that get a bin each, as in `[-9, -1]`, or named groups, as in `{ refused = [-8, -9] }`. "
        "Unset, frequent codes are found, and `[]` turns that off",
    )
    merge_missing: Scalar = setting(
        None,
        'The bin that missing values join: `"nearest"`, its label or a value in it. With `false` they stay '
        "apart",
    )
    merge_special: Annotated[dict[Text, Scalar], BeforeValidator(_for_all)] = setting(
        {}, "The bin that special values join, as in `merge_missing`, or a table of those by label"
    )
    empty_bin: Literal["auto", "zero", "worst", "error"] = setting(
        "auto",
        "The WOE of rows in a bin that was empty in training. `auto` is 0, but a card gives them the "
        "feature's lowest well-filled points",
    )


class BinningSettings(BinRules):
    flip_sign: bool = setting(
        False, "Makes WOE ln(share of events / share of non-events), so that higher is riskier"
    )


class Override(BinRules):
    cuts: Annotated[Scalars, Field(max_length=MAX_CUTS)] | None = setting(
        None, "The numbers or dates at which to cut, in place of a search"
    )
    outside: Literal["extend", "missing"] = setting(
        "extend", "Whether values beyond the end cuts get open-ended bins, or count as missing"
    )
    groups: tuple[Scalars, ...] | None = setting(
        None, 'Hand-set groups of levels: `[["car", "van"], ["holiday"]]`'
    )
    keep_cuts: Scalars = setting((), "Cuts that the method must keep among its own")
    order: Scalars = setting((), "The levels in order. Only neighbours are grouped, and `trend` applies")
    woe: dict[Text, Annotated[float, Field(ge=-20, le=20)]] = setting(
        {}, 'Hand-set WOE, by bin label: `{ "[30, 50)" = 0.1 }`'
    )
    points: dict[Text, float] = setting({}, "Hand-set points, by bin label. The rest of the card is refitted")
    use_date: bool = setting(True, "With `false`, this table does not put a calendar date on a card")
    note: Text = setting("", "Why the feature was changed, for the report")

    @property
    def by_level(self) -> bool:
        """Whether even numbers are to be binned as levels."""
        return self.cuts is None and (self.method == "levels" or self.groups is not None or bool(self.order))

    @model_validator(mode="after")
    def _coherent(self) -> "Override":
        given = [name for name in ("cuts", "groups", "order") if name in self.model_fields_set]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} are both set. Keep one.")
        if self.outside == "missing" and len(self.cuts or ()) < 2:
            raise ValueError('outside = "missing" needs at least two cuts, which mark the ends.')
        return self


def written_special(groups: Sequence[Any]) -> Any:
    """The reverse of `_named_groups`."""
    if any(name for name, _ in groups):
        return {name or str(values[0]): values for name, values in groups}
    return [value for _, (value,) in groups]


def _written(section: Section) -> dict[str, Any]:
    given = {key: value for key, value in section if key in section.model_fields_set}
    return {key: _as_lists(written_special(one) if key == "special" else one) for key, one in given.items()}


def _as_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_lists(inner) for key, inner in value.items()}
    return [_as_lists(inner) for inner in value] if isinstance(value, tuple | list) else value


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

    def as_written(self) -> dict[str, Any]:
        """What was set under `[features]`, `[binning]` and `[overrides]`, as a settings file has it."""
        overrides = {name: _written(override) for name, override in self.overrides.items()}
        return {
            "features": _written(self.features),
            "binning": _written(self.binning),
            "overrides": overrides,
        }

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
