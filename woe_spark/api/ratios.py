"""`scorecard.ratios` in `run`: one scan samples the training rows, and what is found is then derived."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from woe_spark.binning.hints import codes_in
from woe_spark.binning.histogram import EXACT, Histogram
from woe_spark.binning.screening import chosen_columns, is_number_id
from woe_spark.binning.spec import BinSpec, special_words
from woe_spark.binning.target import Target
from woe_spark.engines.table import Source, Table
from woe_spark.errors import SettingsError
from woe_spark.findings import Finding, Severity
from woe_spark.scans.batch import Floats
from woe_spark.scans.feature_types import number_text
from woe_spark.scorecard.ratios import Ratio, RowSampler, find_ratios
from woe_spark.settings import FitSettings, Settings
from woe_spark.values.derive import derivation
from woe_spark.values.expressions import Derive
from woe_spark.values.sql import sql_name

# A feature with fewer values is a flag, which a pair serves better.
_FEWEST_VALUES = 3
_WORDS = {"/": "per", "-": "minus"}


@dataclass(frozen=True)
class FoundRatios:
    """The steps that add the ratios and differences that a search found."""

    steps: Sequence[Derive]

    def included_in(self, settings: FitSettings) -> FitSettings:
        """Returns the settings with these among the features."""
        features = settings.features
        if not features.include:
            return settings
        include = (*features.include, *(step.name for step in self.steps))
        return settings.model_copy(update={"features": features.model_copy(update={"include": include})})

    @property
    def findings(self) -> list[Finding]:
        if not self.steps:
            text = "No ratio or difference adds clearly more than its two features do, so none was added."
            return [Finding("no_ratio_found", Severity.NOTE, text)]
        action = "Check that it makes sense. To keep or rename it, copy its definition to [derive]."
        texts = {
            step.name: f"The search for ratios added it, as {step.derivation.sql}." for step in self.steps
        }
        return [Finding("ratio_added", Severity.NOTE, text, name, action) for name, text in texts.items()]


def search_ratios(source: Source, train: Table, binning: FitSettings, settings: Settings) -> FoundRatios:
    """Searches the features that `binning` chooses. `train` has the training rows of `source`, by class."""
    if settings.split.folds:
        raise SettingsError(
            "scorecard.ratios cannot be used with split.folds, since the search would see every fold's "
            "outcomes. Find the ratios on a run with a holdout, and list them under [derive]."
        )
    target = Target.given(binning.target)
    source.require_target(target)
    features = sorted(set(chosen_columns(source.types, binning)) - set(settings.selection.drop))
    names = [name for name in features if source.types[name] in ("number", "text", "boolean")]
    if not names:
        return FoundRatios([])

    def defined(name: str, sql: str) -> Derive:
        return Derive(
            name, derivation(sql, "scorecard.ratios", source, lambda one: special_words(one, binning))
        )

    inputs = [defined(name, sql_name(name)).derivation.inputs[0] for name in names]
    rows = train.result_of(RowSampler(target, inputs))
    combined = {}
    operands = {}
    others = []
    categories = []
    for name, values in zip(names, rows.values, strict=True):
        if source.types[name] != "number" or binning.rules(name).by_level:
            categories.append(values)
            continue
        cells = _cells(values)
        if not cells or is_number_id(name, cells):
            continue
        codes = sorted({*BinSpec.of(name, "number", binning).special_numbers, *codes_in(cells, "number")})
        is_coded = np.isin(values, codes)
        # A ratio would be a reason, and so would name the feature.
        if len(cells) < _FEWEST_VALUES or name in settings.scorecard.no_reason:
            others.append(values)
            continue
        if is_coded.any():
            others.append(np.where(is_coded, values, np.nan))
        combined[name] = np.where(is_coded, np.nan, values)
        operands[name] = _without_codes(name, codes)

    steps: list[Derive] = []
    for ratio in find_ratios(
        rows, target.has_events, combined, others, categories, settings.scorecard.ratios
    ):
        name = _free_name(ratio, [*source.names, *(step.name for step in steps)])
        steps.append(defined(name, f"{operands[ratio.first]} {ratio.operator} {operands[ratio.second]}"))
    return FoundRatios(steps)


def _cells(values: Floats) -> Histogram:
    distinct, rows = np.unique(values[~np.isnan(values)], return_counts=True)
    return Histogram(EXACT, distinct, distinct, rows[:, None].astype(float))


def _without_codes(name: str, codes: Sequence[float]) -> str:
    """A code such as -999 is no amount, so a ratio of it is missing."""
    sql = sql_name(name)
    for code in filter(np.isfinite, codes):
        sql = f"nullif({sql}, {number_text(code, 'number')})"
    return sql


def _free_name(ratio: Ratio, taken: Collection[str]) -> str:
    name = f"{ratio.first}_{_WORDS[ratio.operator]}_{ratio.second}"
    while name.lower() in map(str.lower, taken):
        name += "_"
    return name
