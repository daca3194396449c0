"""The card on screen: refitted by `run`'s code after each edit, in a thread of its own, on rows in memory."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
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
from woe_spark.errors import DataError, WoeSparkError, listing
from woe_spark.redaction import Redaction
from woe_spark.results import Document
from woe_spark.scans.samples import HOLDOUT, TRAIN
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.fitter import gini_of
from woe_spark.scorecard.fitting import Candidates, fit_card, settings_for_bins
from woe_spark.settings import Settings
from woe_spark.validation.run import feature_drifts

from .origin import Origin
from .state import State


@dataclass(frozen=True)
class RunRows:
    """A run's rows, as they were read for the editor.

    Attributes:
        samples: The features and the target of the training rows and of the holdout.
        share: The share of the rows that was read. Below 1, the card's figures are approximate.
        is_uneven: Whether the split moves rows in blocks, so that selection passes over PSI.
    """

    samples: Mapping[str, pa.Table]
    share: float
    is_uneven: bool


class FinishedRun(NamedTuple):
    """The card of a whole run, and what writes that run's files to a folder."""

    card: Card
    save: Callable[[str], None]


class Runner(Protocol):
    """What the editor needs of the layer above it."""

    def read(self, settings: Settings, model: BinnedModel) -> RunRows:
        """Reads the rows that `model` was fitted on and their holdout, or raises."""

    def run(self, settings: Settings) -> FinishedRun:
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


@dataclass(frozen=True)
class _Refit:
    """A card with its Gini by sample, or the reason why there can be none."""

    card: Card | None
    ginis: Mapping[str, float | None]
    error: str | None = None


class LiveCard:
    """Follows the edits. While one refit runs, later edits only replace the state that waits its turn."""

    def __init__(self, origin: Origin, runner: Runner | None, start: State) -> None:
        """`start` is the state before any edit. No row is read until `follow`."""
        self._origin = origin
        self._runner = runner
        self._start_state = start
        # Why the editor shows no card, if it does not.
        self.absence = _why_no_card(origin, runner)
        self._samples: dict[str, _PackedRows] = {}
        self._share = 1.0
        self._is_uneven = False
        self._start: _Refit | None = None
        self._latest: _Refit | None = None
        self._waiting: State | None = None
        self._lock = threading.Lock()
        self._idle = threading.Event()
        self._idle.set()

    def follow(self, state: State) -> None:
        """Asks for the card of this state, and returns at once."""
        with self._lock:
            self._waiting = state
            if self._idle.is_set() and not self.absence:
                self._idle.clear()
                threading.Thread(target=self._work, daemon=True).start()

    def wait(self) -> None:
        self._idle.wait()

    def agrees_with(self, card: Card) -> bool:
        """Whether a whole run gave the points on screen. Those of a sample were never promised."""
        shown = self._latest.card if self._latest else None
        return self._share < 1 or (shown is not None and _points(shown) == _points(card))

    def view(self) -> Document:
        """What the page shows of the latest refit, and whether a newer one is on its way."""
        is_busy = not self._idle.is_set()
        view: Document = {"busy": is_busy, "absence": self.absence}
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

    def _work(self) -> None:
        try:
            if self._start is None:
                self._read()
        except Exception as error:  # Drivers and Spark have errors of their own.
            self.absence = f"The run's input cannot be used. {self.told(error)}"
        while state := self._next():
            self._latest = self._try_refit(state) if state.differing(self._start_state) else self._start

    def _next(self) -> State | None:
        with self._lock:
            state = None if self.absence else self._waiting
            self._waiting = None
            if state is None:
                self._idle.set()
        return state

    def _read(self) -> None:
        assert self._runner is not None
        model = self._origin.start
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
        except Exception as error:  # The thread has to live on, and the page to be told.
            return _Refit(None, {}, self.told(error))

    def _refit(self, settings: Settings) -> _Refit:
        """Takes the steps of `run` that decide the points, on the saved counts and the held rows."""
        counts = self._origin.training.whole
        fit = bin_counts(None, counts, settings_for_bins(settings, settings.scorecard), None)
        fit = without_dates(fit, {*settings.features.include, *settings.selection.keep})
        candidates = Candidates.of(fit.model, settings.scorecard, settings, counts)
        rows = {name: sample.binned(candidates.step.bins) for name, sample in self._samples.items()}
        drifts = feature_drifts({HOLDOUT: candidates.on_bins(rows[HOLDOUT])}, candidates.model)
        psi = {} if self._is_uneven else {name: one.psi for name, one in drifts[HOLDOUT].items()}
        fitted = fit_card(candidates, rows[TRAIN], settings, psi=psi)
        return _Refit(fitted.card, {name: gini_of(fitted.card, fitted.on_bins(rows[name])) for name in rows})

    def told(self, error: Exception) -> str:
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
