"""Opens a session of the editor, and lends it `run`: to read the rows, and to build the saved card."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from woe_spark.binning.counters import LabelCounter
from woe_spark.binning.model import BinnedModel
from woe_spark.editor.card import RunRows
from woe_spark.editor.origin import Origin
from woe_spark.editor.session import EditSession
from woe_spark.errors import DataError
from woe_spark.io.read import read_table
from woe_spark.locations import PathLike
from woe_spark.scans.aggregation import Aggregation, Grouping, Where
from woe_spark.scans.samples import HOLDOUT, LARGE_BLOCK, ROW_HASH, SAMPLE, TRAIN, RowSample
from woe_spark.scorecard.card import Card
from woe_spark.settings import Settings

from .job import Job, running_session
from .run import run_job
from .samples import Samples

# The editor holds no more than this, and takes a sample of a larger table.
MAX_ROWS = 250_000
MAX_VALUES = 20_000_000


def edit_session(
    origin: Origin, output: PathLike | None, job: Job | None = None, confined: bool = False
) -> EditSession:
    """Starts a session whose rows come from the run's `job`, or else from the input in its settings."""
    if job is None and origin.names_input:
        job = Job(Settings.parse({}), lambda input, uses: read_table(input, uses, running_session()))
    return EditSession(origin, output, confined, None if job is None else _Runner(job))


@dataclass(frozen=True)
class _Runner:
    job: Job

    def read(self, settings: Settings, model: BinnedModel) -> RunRows:
        """Counts the rows in one scan, which bounds what a second one collects."""
        tables = list(Samples(self.job.with_settings(settings), None).tables(model))

        def by_sample(aggregation: Aggregation[Any, Any]) -> dict[str, Any]:
            results: dict[str | None, list[Any]] = {}
            for table, steps, only_sample in tables:
                if steps:
                    wanted = table.derive(*steps, Where(SAMPLE, (TRAIN, HOLDOUT)))
                    results |= wanted.aggregate_by(Grouping(SAMPLE), [aggregation])
                else:
                    results[only_sample] = table.aggregate([aggregation])
            return {str(name): result for name, [result] in results.items()}

        counts = by_sample(LabelCounter(model.target))
        is_same = counts.keys() == {TRAIN, HOLDOUT} and counts[TRAIN].rows == model.rows
        if not is_same or not math.isclose(counts[TRAIN].totals.mean, model.totals.mean):
            raise DataError("Its rows have changed since the run. Run it again.")

        most = min(MAX_ROWS, MAX_VALUES / len(model.features))
        share = min(most / sum(one.rows.read for one in counts.values()), 1)
        hashes = [ROW_HASH] if any(ROW_HASH in step.adds for step in tables[0][1]) else []
        samples = by_sample(RowSample([*model.names, *model.target.columns, *hashes], share))
        is_uneven = bool(hashes) and (model.target.is_grouped or _has_large_block(samples))
        return RunRows(samples, share, is_uneven)

    def run(self, settings: Settings, output: str | None) -> Card:
        result = run_job(self.job.with_settings(settings))
        if output:
            result.save(output)
        return result.card._card


def _has_large_block(samples: dict[str, Any]) -> bool:
    hashes = np.concatenate([rows[ROW_HASH].to_numpy() for rows in samples.values()])
    return bool(np.unique(hashes, return_counts=True)[1].max() > max(LARGE_BLOCK * len(hashes), 1))
