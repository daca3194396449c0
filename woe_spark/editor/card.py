"""The card on screen: refitted by `run`'s code after each edit, in a thread of its own, on rows in memory."""

import threading
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.bins import Bins, bin_column
from woe_spark.binning.counters import MovedFeatures
from woe_spark.binning.fit import bin_counts, without_dates
from woe_spark.binning.model import BinnedModel
from woe_spark.engines.local import LocalTable
from woe_spark.engines.pieces import HeldPiece
from woe_spark.errors import DataError, SettingsError, WoeSparkError, listing
from woe_spark.redaction import Redaction
from woe_spark.results import Document
from woe_spark.scans.samples import HOLDOUT, TRAIN
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.fitter import gini_of
from woe_spark.scorecard.fitting import Candidates, fit_card, settings_for_bins
from woe_spark.settings import Settings
from woe_spark.validation.drift import holdout_psi

from .draft import State
from .origin import CARD, Origin, has_file


class RunRows(NamedTuple):
    # The features and the target of the training rows and of the holdout.
    samples: Mapping[str, pa.Table]
    # The share of the rows that was read. Below 1, the card's figures are approximate.
    share: float
    # Whether the split moves rows in blocks, so that selection passes over PSI.
    is_uneven: bool


class Runner(Protocol):
    """What the editor needs of the layer above it."""

    def read(self, settings: Settings, model: BinnedModel) -> RunRows:
        """Reads the rows that `model` was fitted on and their holdout, or raises."""

    def run(self, settings: Settings, output: str | None) -> Card:
        """Does all that `woe-spark run` does, on the whole input."""


class _PackedRows:
    """One sample in memory. A feature is its distinct values and a small code for each row."""

    def __init__(self, rows: pa.Table, model: BinnedModel) -> None:
        self._target = {name: rows[name].combine_chunks() for name in model.target.columns}
        self._values = {}
        self._codes = {}
        for name in set(model.names).intersection(rows.column_names):
            encoded = pc.dictionary_encode(rows[name].combine_chunks(), null_encoding="encode")
            self._values[name] = encoded.dictionary
            self._codes[name] = encoded.indices.to_numpy().astype(np.min_scalar_type(len(encoded.dictionary)))
        self._binned: dict[str, tuple[Bins, pa.Array]] = {}

    def binned(self, bins: Mapping[str, Bins]) -> LocalTable:
        """Returns the rows as `run` packs them. Only a feature whose bins have changed is binned again."""
        for name, own in bins.items():
            if name not in self._binned or self._binned[name][0] != own:
                numbers = own.assign(self._values[name], name).astype(np.min_scalar_type(len(own)))
                self._binned[name] = (own, pa.array(numbers[self._codes[name]]))
        rows = pa.table(self._target | {bin_column(name): self._binned[name][1] for name in bins})
        return LocalTable(rows.schema, [HeldPiece(rows)])


class _Refit(NamedTuple):
    """A card with its Gini by sample, or the reason why there can be none."""

    card: Card | None
    ginis: Mapping[str, float | None]
    error: str | None = None


class LiveCard:
    """Follows the edits. Of the states that arrive while a refit runs, only the last is fitted."""

    def __init__(self, runner: Runner | None, start: State, state: State) -> None:
        """`start` is the state before any edit, and `state` the first to follow."""
        self._origin = start.origin
        self._runner = runner
        self._start_state = start
        # Why the editor shows no card, if it does not.
        self.absence = _why_no_card(start.origin, runner)
        self._samples: dict[str, _PackedRows] = {}
        self._share = 1.0
        self._is_uneven = False
        self._start: _Refit | None = None
        self._latest: _Refit | None = None
        self._lock = threading.Lock()
        self.follow(state)

    def follow(self, state: State) -> None:
        """Asks for the card of this state, and returns at once."""
        self._state = state
        self._thread = threading.Thread(target=self._catch_up, args=[state], daemon=True)
        self._thread.start()

    def wait(self) -> None:
        self._thread.join()

    def view(self) -> Document:
        """What the page shows of the latest refit, and whether a newer one is on its way."""
        view: Document = {"busy": self._thread.is_alive(), "absence": self.absence}
        latest = self._latest
        start = self._start
        if latest is None or start is None:
            return view
        view |= {"error": latest.error, "share": self._share, "gini": latest.ginis, "start_gini": start.ginis}
        if latest.card is None:
            return view
        names = latest.card.model.names
        before = start.card.model.names if start.card else names
        return view | {
            "points": _points(latest.card),
            "dropped": {name: why.reason for name, why in latest.card.dropped.items()},
            "pairs": [pair.name for pair in latest.card.pairs],
            "entered": [name for name in names if name not in before],
            "left": [name for name in before if name not in names],
        }

    def build(self, output: str | None = None) -> Card:
        """Builds the card on screen from the whole input, as the command that saving shows would."""
        self.wait()
        if self.absence or self._runner is None:
            raise SettingsError(self.absence)
        return self._runner.run(Settings.parse(self._state.run_settings()), output)

    def save(self, uri: str) -> Document:
        """Returns what to tell the user. It never raises, since the bins must be saved without a card too."""
        try:
            card = self.build(uri)
        except Exception as error:  # Drivers and Spark have errors of their own.
            if has_file(uri, CARD):
                return {
                    "warning": f"No card was saved, so the one in that folder is older. {self._told(error)}"
                }
            return {} if self.absence else {"warning": f"No card was saved. {self._told(error)}"}
        shown = self._latest.card if self._latest else None
        warning = None
        # The points of a sample were never promised.
        if self._share == 1 and (shown is None or _points(shown) != _points(card)):
            warning = "The saved card's points are not those on screen. Check whether the input has changed."
        return {"card": {"features": len(card.model.features), "gini": card.holdout_gini}, "warning": warning}

    def _catch_up(self, state: State) -> None:
        with self._lock:
            if self._start is None and not self.absence:
                try:
                    self._read()
                except Exception as error:  # Drivers and Spark have errors of their own.
                    self.absence = f"The run's input cannot be used. {self._told(error)}"
            if state is self._state and not self.absence:
                self._latest = self._try_refit(state) if state.differing(self._start_state) else self._start

    def _read(self) -> None:
        assert self._runner is not None
        model = self._origin.model
        rows = self._runner.read(Settings.parse(self._start_state.run_settings()), model)
        self._samples = {name: _PackedRows(table, model) for name, table in rows.samples.items()}
        self._share = rows.share
        self._is_uneven = rows.is_uneven
        if rows.share == 1:
            train = self._samples[TRAIN].binned({one.name: one.bins.unmerged for one in model.features})
            counted = {one.name: (one.bins, np.array(one.rows, float)) for one in model.features}
            if moved := train.result_of(MovedFeatures(model.target, counted)):
                raise DataError(f"The values of {listing(moved)} have changed since the run. Run it again.")
        self._start = self._try_refit(self._start_state)

    def _try_refit(self, state: State) -> _Refit:
        try:
            return self._refit(Settings.parse(state.run_settings()))
        except Exception as error:  # In this thread, nothing else would tell the page.
            return _Refit(None, {}, self._told(error))

    def _refit(self, settings: Settings) -> _Refit:
        """Takes the steps of `run` that decide the points, on the saved counts and the held rows."""
        counts = self._origin.training.whole
        fit = bin_counts(None, counts, settings_for_bins(settings, settings.scorecard), None)
        fit = without_dates(fit, {*settings.features.include, *settings.selection.keep})
        candidates = Candidates.of(fit.model, settings.scorecard, settings, counts)
        rows = {name: sample.binned(candidates.step.bins) for name, sample in self._samples.items()}
        psi = {} if self._is_uneven else holdout_psi(candidates.on_bins(rows[HOLDOUT]), candidates.model)
        fitted = fit_card(candidates, rows[TRAIN], settings, psi=psi)
        return _Refit(fitted.card, {name: gini_of(fitted.card, fitted.on_bins(rows[name])) for name in rows})

    def _told(self, error: Exception) -> str:
        """Returns an error as the page may show it."""
        kind = "" if isinstance(error, WoeSparkError) else f"{type(error).__name__}: "
        return Redaction(self._origin.settings).text(f"{kind}{error}")


def _points(card: Card) -> dict[str, dict[str, float | None]]:
    """By feature and then by the label of the bin. The pairs, which come last, are left out."""
    features = zip(card.model.names, card.labels, card.points, strict=False)
    return {name: dict(zip(labels, points, strict=True)) for name, labels, points in features}


def _why_no_card(origin: Origin, runner: Runner | None) -> str | None:
    """Names what keeps the editor from refitting a card just as `run` would."""
    settings = origin.settings
    unsupported = {
        "[segments]": settings.get("segments"),
        "[rejects]": settings.get("rejects"),
        "split.folds": settings.get("split", {}).get("folds"),
        "a feature whose levels are stored apart": any(one.stored for one in origin.model.features),
    }
    if used := [name for name, is_used in unsupported.items() if is_used]:
        return f"The editor cannot refit the card of a run with {' and '.join(used)}."
    if not origin.has_holdout:
        return "These bins come without a card. Open the output of run to edit its card too."
    if runner is None:
        return "The run's table is out of reach. In Python, open the editor with result.edit()."
    return None
