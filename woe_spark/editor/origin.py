"""What the editor starts from: a model, its fine counts, and the settings that it was fitted with."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from woe_spark.binning.counts import Counts, FeatureCounts
from woe_spark.binning.fit import Fit
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.saved_counts import noting_settings
from woe_spark.binning.screening import without_ids
from woe_spark.errors import DataError, SettingsError
from woe_spark.locations import PathLike, filesystem, for_people, locate
from woe_spark.results import Document
from woe_spark.settings import BinningSettings, FitSettings, given
from woe_spark.settings.binning import written_special
from woe_spark.storage.counts_file import blank_counts, counts_from_bytes, filled
from woe_spark.storage.files import read_bytes, refusing_damage
from woe_spark.storage.folder import RECORD
from woe_spark.storage.model_folder import bins_of, load_fitted

MODEL = "model.json"
START_MODEL = "start_model.json"
COUNTS = "counts.parquet"
HOLDOUT_COUNTS = "holdout_counts.parquet"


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

    @property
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

    @property
    def whole(self) -> Counts:
        return self._whole

    @cached_property
    def _whole(self) -> Counts:
        return counts_from_bytes(self._data, self._source)


class SavedEdit(NamedTuple):
    """What a draft has beyond the feature in the model."""

    rules: Mapping[str, Any]
    found_trend: str | None


@dataclass(frozen=True, eq=False)
class Origin:
    """A fitted model with all that editing it needs."""

    fit: Fit
    # As a settings file would have them.
    settings: Document
    training: FineCounts
    holdout: FineCounts | None
    # The URI of the folder that was opened.
    folder: str | None = None
    # For a model that the editor saved: the model before any edit, and the features that were edited.
    unedited: BinnedModel | None = None
    edited: Mapping[str, SavedEdit] = field(default_factory=dict)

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
            return cls(fit, _as_written(dumped), FineCounts(fit.counts), holdout)
        if fit.path is None:
            raise SettingsError("A card keeps no fine counts. Edit the model that it was built on.")
        return cls._beside(fit, locate(fit.path).rpartition("/")[0])

    @classmethod
    def read(cls, folder: PathLike) -> "Origin":
        uri = locate(folder)
        if not _has(uri, MODEL):
            raise DataError(
                f"There is no {MODEL} in {for_people(uri)}. Name the folder that fit or run wrote."
            )
        return cls._beside(bins_of(load_fitted(f"{uri}/{MODEL}")), uri)

    @classmethod
    def _beside(cls, fit: Fit, uri: str) -> "Origin":
        if not _has(uri, COUNTS):
            raise DataError(
                f"There is no {COUNTS} in {for_people(uri)}. Open the folder that fit or run wrote."
            )
        model = fit.model
        counts = SavedCounts(f"{uri}/{COUNTS}")
        holdout = SavedCounts(f"{uri}/{HOLDOUT_COUNTS}") if _has(uri, HOLDOUT_COUNTS) else None
        if counts.totals != model.totals or set(model.names) - counts.names:
            raise DataError(f"The model and the counts in {for_people(uri)} are not of one fit. Fit again.")
        with refusing_damage(for_people(f"{uri}/{RECORD}")):
            record = _record(uri)
            settings = _as_written(record.get("settings", {}))
            if record.get("arguments", {}).keys() & {"model", "bins"}:
                # The bins were given, and chose the features.
                settings = {
                    key: value for key, value in settings.items() if key not in ("binning", "overrides")
                }
                settings["features"] = {"include": model.names}
            elif record.get("command") == "rebin" and counts.settings:
                # Its record lacks the settings that were carried over.
                settings |= _as_written(given(FitSettings.parse(counts.settings)))
        origin = cls(fit, settings, counts, holdout, uri)
        saved = origin.with_edits_in(uri)
        # Another model of these counts may lie beside the one that the editor saved.
        return saved if saved.model == model else origin

    def with_edits_in(self, uri: str) -> "Origin":
        """Continues from what the editor saved at `uri`, if it saved anything there."""
        if not _has(uri, START_MODEL):
            return self
        model = bins_of(load_fitted(f"{uri}/{MODEL}")).model
        unedited = bins_of(load_fitted(f"{uri}/{START_MODEL}")).model
        with refusing_damage(for_people(f"{uri}/{RECORD}")):
            edited = {name: SavedEdit(**one) for name, one in _record(uri)["arguments"]["edited"].items()}
        return replace(self, fit=replace(self.fit, model=model), unedited=unedited, edited=edited)

    @property
    def model(self) -> BinnedModel:
        return self.fit.model

    @property
    def start(self) -> BinnedModel:
        return self.unedited or self.model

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
    def name(self) -> str:
        return "" if self.folder is None else self.folder.rpartition("/")[2]

    @property
    def overrides(self) -> Mapping[str, Document]:
        return self.settings.get("overrides", {})

    @cached_property
    def binning(self) -> BinningSettings:
        return BinningSettings.parse(self.settings.get("binning"), "binning")

    def settings_of(self, feature: str) -> Document:
        """With the special values that it started with, as a rebin would keep those that were found."""
        return {
            **self._special.get(feature, {}),
            **self.settings.get("binning", {}),
            **self.overrides.get(feature, {}),
        }

    @cached_property
    def _special(self) -> dict[str, Document]:
        return {one.name: {"special": one.bins.special} for one in self.start.features if one.bins.special}


def _as_written(dumped: Document) -> Document:
    """Settings as a run record has them, in the form that a settings file takes."""
    settings: Document = _without_nulls(dumped)
    for rules in (settings.get("binning", {}), *settings.get("overrides", {}).values()):
        if (groups := rules.get("special")) and isinstance(groups, list) and isinstance(groups[0], list):
            rules["special"] = written_special(groups)
    return settings


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}


def _record(folder: str) -> Document:
    return json.loads(read_bytes(f"{folder}/{RECORD}")) if _has(folder, RECORD) else {}


def _has(folder: str, name: str) -> bool:
    fs, path = filesystem(f"{folder}/{name}")
    return fs.isfile(path)
