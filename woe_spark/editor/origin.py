"""What the editor starts from: a model, its fine counts, and the settings that it was fitted with."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from woe_spark.binning.counts import Counts, FeatureCounts
from woe_spark.binning.fit import Fit
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.saved_counts import noting_settings
from woe_spark.binning.screening import without_ids
from woe_spark.binning.target import Target
from woe_spark.errors import DataError, SettingsError
from woe_spark.locations import LOCAL, PathLike, filesystem, for_people, locate
from woe_spark.results import Document
from woe_spark.scorecard.carried import handed_on
from woe_spark.settings import BinningSettings, FitSettings, given
from woe_spark.settings.binning import written_special
from woe_spark.settings.section import laid_over
from woe_spark.storage.counts_file import blank_counts, counts_from_bytes, filled
from woe_spark.storage.files import read_bytes, refusing_damage
from woe_spark.storage.fitted import bins_of, load_fitted, stored_value
from woe_spark.storage.folder import RECORD

MODEL = "model.json"
START_MODEL = "start_model.json"
COUNTS = "counts.parquet"
HOLDOUT_COUNTS = "holdout_counts.parquet"
CARD = "scorecard.json"
# By feature, the list under `[selection]` that names it: "keep", "drop" or None.
Choices = Mapping[str, str | None]


class FineCounts:
    """Counts that are in memory already."""

    def __init__(self, counts: Counts):
        self._counts = counts
        self.rows = counts.rows
        self.totals = counts.totals
        self.settings = counts.settings
        self._features = {feature.name: feature for feature in counts.features}
        self.names = self._features.keys()

    def feature(self, name: str) -> FeatureCounts:
        return self._features[name]

    @cached_property
    def whole(self) -> Counts:
        return self._counts


class SavedCounts(FineCounts):
    """A counts file. Its bytes are held, as another run may replace the folder while the editor is open."""

    def __init__(self, uri: str):
        self._data = read_bytes(uri)
        self._source = for_people(uri)
        self._row_groups: dict[str, list[int]] = defaultdict(list)
        self._decoded: dict[str, FeatureCounts] = {}
        with refusing_damage(self._source):
            self._file = pq.ParquetFile(
                pa.BufferReader(self._data), read_dictionary=["feature"], page_checksum_verification=True
            )
            super().__init__(blank_counts(self._file, self._source))
            for group in range(self._file.num_row_groups):
                for name in self._file.read_row_group(group, ["feature"])["feature"].unique().to_pylist():
                    self._row_groups[name].append(group)

    def feature(self, name: str) -> FeatureCounts:
        if name not in self._decoded:
            with refusing_damage(self._source):
                table = self._file.read_row_groups(self._row_groups[name])
                rows = table.filter(pc.equal(table["feature"], name))
                [self._decoded[name]] = filled([self._features[name]], rows, self.rows.used)
        return self._decoded[name]

    @cached_property
    def whole(self) -> Counts:
        return counts_from_bytes(self._data, self._source)


@dataclass(frozen=True)
class SavedEdits:
    """What the editor saved in a folder: the model before and after the edits, and its run record's notes."""

    start: BinnedModel
    model: BinnedModel
    # By feature that was edited, its draft's `rules` and `found_trend`.
    edited: Mapping[str, Document]
    choices: Choices

    @classmethod
    def read(cls, uri: str) -> "SavedEdits | None":
        if not has_file(uri, START_MODEL):
            return None
        start = bins_of(load_fitted(f"{uri}/{START_MODEL}")).model
        model = bins_of(load_fitted(f"{uri}/{MODEL}")).model
        with refusing_damage(for_people(f"{uri}/{RECORD}")):
            arguments = record_in(uri)["arguments"]
            return cls(start, model, arguments["edited"], arguments.get("choices", {}))


@dataclass(frozen=True, eq=False)
class Origin:
    """A fitted model as it was before any edit, with all that editing it needs."""

    fit: Fit
    # As a settings file would have them.
    settings: Document
    training: FineCounts
    holdout: FineCounts | None
    # The URI of the folder that was opened, and its edits if the editor saved it.
    folder: str | None = None
    saved: SavedEdits | None = None

    def __post_init__(self) -> None:
        self.model.target.require_two_classes("The editor")
        if not self.model.features:
            raise DataError("The model has no features to edit.")

    @classmethod
    def of(cls, fit: Fit) -> "Origin":
        """A model that was loaded has its counts beside it."""
        if fit.counts is not None:
            dumped = fit.settings.model_dump(mode="json", exclude_unset=True) if fit.settings else {}
            holdout = FineCounts(fit.holdout_counts) if fit.holdout_counts else None
            settings = _as_written(dumped, os.getcwd())
            if fit.bins_given:
                settings = _on_given_bins(settings, fit.model)
            return cls(fit, settings, FineCounts(fit.counts), holdout)
        if fit.path is None:
            raise SettingsError("A card keeps no fine counts. Edit the model that it was built on.")
        return cls._beside(fit, locate(fit.path).rpartition("/")[0])

    @classmethod
    def read(cls, folder: PathLike) -> "Origin":
        uri = locate(folder)
        if not has_file(uri, MODEL):
            raise DataError(
                f"There is no {MODEL} in {for_people(uri)}. Name the folder that fit or run wrote."
            )
        return cls._beside(bins_of(load_fitted(f"{uri}/{MODEL}")), uri)

    @classmethod
    def _beside(cls, fit: Fit, uri: str) -> "Origin":
        if not has_file(uri, COUNTS):
            raise DataError(
                f"There is no {COUNTS} in {for_people(uri)}. Open the folder that fit or run wrote."
            )
        model = fit.model
        counts = SavedCounts(f"{uri}/{COUNTS}")
        holdout = SavedCounts(f"{uri}/{HOLDOUT_COUNTS}") if has_file(uri, HOLDOUT_COUNTS) else None
        if counts.totals != model.totals or set(model.names) - counts.names:
            raise DataError(f"The model and the counts in {for_people(uri)} are not of one fit. Fit again.")
        with refusing_damage(for_people(f"{uri}/{RECORD}")):
            record = record_in(uri)
            directory = record.get("directory", os.getcwd())
            settings = _as_written(record.get("settings", {}), directory)
            if record.get("arguments", {}).keys() & {"model", "bins"}:
                settings = _on_given_bins(settings, model)
                if has_file(uri, CARD):
                    # The record lacks the settings that an earlier card handed on.
                    settings = laid_over(settings, handed_on(stored_value(load_fitted(f"{uri}/{CARD}"))))
            elif record.get("command") == "rebin" and counts.settings:
                # Its record lacks the settings that were carried over.
                settings |= _as_written(given(FitSettings.parse(counts.settings)), directory)
        saved = SavedEdits.read(uri)
        # Another model of these counts may lie beside the one that the editor saved.
        if saved is None or saved.model != model:
            return cls(fit, settings, counts, holdout, uri)
        return cls(replace(fit, model=saved.start), settings, counts, holdout, uri, saved)

    @property
    def model(self) -> BinnedModel:
        return self.fit.model

    def require_readable(self, feature: str) -> None:
        """Damage to a feature's saved counts only shows when they are first decoded."""
        for counts in (self.training, self.holdout):
            if counts and feature in counts.names:
                counts.feature(feature)

    def fit_of(self, model: BinnedModel, overrides: Document) -> Fit:
        """Edited bins with all the counts, which note the `overrides` that draw them."""
        stored = self.training.settings.get("features", {})
        settings = FitSettings.parse({"features": stored, "binning": self.binning, "overrides": overrides})
        counts = without_ids(self.training.whole, model.names)
        counts = noting_settings(counts, settings, settings.features.exclude)
        holdout = self.holdout.whole.withholding(counts.ids) if self.holdout else None
        return replace(self.fit, model=model, counts=counts, holdout_counts=holdout)

    @property
    def overrides(self) -> Mapping[str, Document]:
        return self.settings.get("overrides", {})

    @cached_property
    def settings_file(self) -> Document:
        """The settings that the model was fitted with, less its bins and its place of output."""
        settings = {key: value for key, value in self.settings.items() if key not in ("overrides", "output")}
        settings = _with_found_ratios(settings, self.model)
        target = asdict(self.model.target).items()
        return settings | {"target": {key: one for key, one in target if one != getattr(Target, key, None)}}

    @property
    def names_input(self) -> bool:
        """Whether the settings say where the table is, which they do not if it was a DataFrame."""
        named = self.settings.get("input", {}).keys() & {"path", "table", "query", "format"}
        return bool(named or self.settings.get("cases"))

    @property
    def choices(self) -> Choices:
        selection = self.settings.get("selection", {})
        return {name: choice for choice in ("keep", "drop") for name in selection.get(choice, ())}

    @property
    def is_joint(self) -> bool:
        return self.settings.get("scorecard", {}).get("method") == "joint"

    @property
    def has_holdout(self) -> bool:
        return self.holdout is not None or "input" in self.settings.get("split", {})

    @cached_property
    def binning(self) -> BinningSettings:
        return BinningSettings.parse(self.settings.get("binning"), "binning")

    @cached_property
    def with_special(self) -> set[str]:
        """The features that have special values. A rebin would keep those, even if no setting names them."""
        return {one.name for one in self.model.features if one.bins.special}


def _with_found_ratios(settings: Document, model: BinnedModel) -> Document:
    """Lists them under `[derive]` and ends the search, which might not find the same ones after an edit."""
    if not settings.get("scorecard", {}).get("ratios"):
        return settings
    derivations = {feature.name: feature.bins.reading.derivation for feature in model.features}
    found = {
        name: one.sql for name, one in derivations.items() if one and name not in settings.get("derive", {})
    }
    changes: Document = {"derive": found, "scorecard": {"ratios": 0}}
    if include := settings.get("features", {}).get("include"):
        changes["features"] = {"include": list(dict.fromkeys([*include, *found]))}
    return laid_over(settings, changes)


def _on_given_bins(settings: Document, model: BinnedModel) -> Document:
    """Bins that were given chose the features, and no setting drew them."""
    kept = {key: value for key, value in settings.items() if key not in ("binning", "overrides")}
    return kept | {"features": {"include": model.names}}


def _as_written(dumped: Document, directory: str) -> Document:
    """Puts a run record's settings in the form of a settings file, with paths that hold in any directory."""
    settings: Document = _without_nulls(dumped)
    holdout = settings.get("split", {}).get("input")
    for table in filter(None, (settings.get("input"), holdout, *settings.get("history", {}).values())):
        path = table.get("path")
        if path and locate(path) == LOCAL + os.path.abspath(path):
            table["path"] = os.path.normpath(os.path.join(directory, path))
    for rules in (settings.get("binning", {}), *settings.get("overrides", {}).values()):
        if (groups := rules.get("special")) and isinstance(groups, list) and isinstance(groups[0], list):
            rules["special"] = written_special(groups)
    return settings


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}


def record_in(folder: str) -> Document:
    """Returns the run record, which is empty if the folder has none."""
    return json.loads(read_bytes(f"{folder}/{RECORD}")) if has_file(folder, RECORD) else {}


def has_file(folder: str, name: str) -> bool:
    fs, path = filesystem(f"{folder}/{name}")
    return fs.isfile(path)
