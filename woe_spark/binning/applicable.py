"""Refuses by name the settings of `evaluate` and `run` that a kind of target cannot follow."""

from collections.abc import Collection, Iterator

from woe_spark.errors import SettingsError
from woe_spark.settings import ScorecardSettings, Settings
from woe_spark.settings.section import Section

from .target import Target

_SECTIONS_FOR_TWO_CLASSES = ("strategy", "grades", "rejects")
_EVALUATE = {
    "continuous": ("prediction", "by", "bands", "confidence"),
    "multiclass": ("prediction", "by", "beta", "order", "confidence"),
}
_MULTICLASS_RUN = (
    "A scorecard predicts two classes or a number, and {!r} is multiclass. Encode the features with fit and "
    "transform, train a classifier such as MLlib's LogisticRegression on them, and measure it with evaluate. "
    "docs/targets.md has an example."
)


def check_evaluate(target: Target, settings: Settings) -> None:
    if target.kind == "binary":
        return
    if settings.evaluate.score is not None:
        raise SettingsError(
            f"evaluate.score does not apply to a {target.kind} target. Pass the predicted "
            f"{'number' if target.kind == 'continuous' else 'class'} as --prediction (prediction= in Python)."
        )
    sections = [name for name in _SECTIONS_FOR_TWO_CLASSES if getattr(settings, name, None) is not None]
    _refuse(target, *(f"[{name}]" for name in sections))
    _refuse(target, *_changed("evaluate", settings.evaluate, _EVALUATE[target.kind]))


def check_run(target: Target, settings: Settings) -> None:
    if target.kind != "binary":
        check_table(target, settings.scorecard)
        check_evaluate(target, settings)


def check_table(target: Target, settings: ScorecardSettings) -> None:
    if target.kind == "multiclass":
        raise SettingsError(_MULTICLASS_RUN.format(target.column))
    # Its errors are always robust.
    _refuse(target, *_changed("scorecard", settings, ["standard_errors"]))
    if settings.model_dump(exclude_unset=True).get("standard_errors") == "model":
        _refuse(target, 'scorecard.standard_errors = "model"')


def _changed(name: str, section: Section, allowed: Collection[str]) -> Iterator[str]:
    for key, field in type(section).model_fields.items():
        if key not in allowed and getattr(section, key) != field.get_default(call_default_factory=True):
            yield f"{name}.{key}"


def _refuse(target: Target, *settings: str) -> None:
    if settings:
        raise SettingsError(f"{settings[0]} does not apply to a {target.kind} target. Remove it.")
