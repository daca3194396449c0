"""The two scans of `run`: one counts each sample, and one packs its rows as bin numbers."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from woe_spark.api import needs
from woe_spark.api.counting import CountPlan
from woe_spark.api.evaluation import require_decision_columns
from woe_spark.binning.bins import bin_columns
from woe_spark.binning.counters import MovedFeatures
from woe_spark.binning.counts import Counts
from woe_spark.binning.fit import without_features
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.overrides import chosen_bins, keeping_bins
from woe_spark.binning.spec import check_run
from woe_spark.binning.target import Target
from woe_spark.engines.table import Table
from woe_spark.errors import DataError, listing
from woe_spark.findings import Finding
from woe_spark.metrics.decisions import carried_columns, compared_columns
from woe_spark.scans.aggregation import Grouping, Step, Where
from woe_spark.scans.samples import HOLDOUT, LARGE_BLOCK, ROW_HASH, SAMPLE, TRAIN, FrequentHashes
from woe_spark.scorecard.fitting import Candidates
from woe_spark.scorecard.reasons import check_reasons
from woe_spark.scorecard.reject_filter import RejectFilter, RejectsApart, rejects_of
from woe_spark.scorecard.rejects import check_inference
from woe_spark.settings import InputSettings, Settings
from woe_spark.validation.data import RowHashSum
from woe_spark.validation.former import DataPlan, data_plan
from woe_spark.values.needs import Needs

from .split import describe_holdout, require_steady, split_rule

Read = Callable[[Needs, InputSettings], Table]


@dataclass(frozen=True)
class Counted:
    train: Counts
    # Absent when the holdout is a separate table.
    holdout: Counts | None
    warnings: list[str]
    data: DataPlan
    # By sample, the results of `data`.
    described: dict[str, list[Any]]
    # The hashes that a large block of rows may share.
    blocks: FrequentHashes
    # By sample, a sum that tells which rows fell into it, and with which target.
    members: dict[str, int]


@dataclass(frozen=True)
class Packed:
    samples: dict[str, Table]
    # The samples, and the rejects of each.
    with_rejects: dict[str, Table]
    candidates: Candidates
    # Why the samples differ by more than sampling would make them, if they do.
    uneven_split: list[Finding]


class Scans:
    """The input of `run`, checked against the settings and divided into samples."""

    def __init__(self, settings: Settings, read: Read, bins: BinnedModel | None) -> None:
        how = settings.split
        self._settings = settings
        self._read = read
        self._bins = None if bins is None else chosen_bins(bins, settings)
        self.holdout = describe_holdout(how)
        self.split_by = [name for name in (*how.keys, how.date) if name]
        self._rejects = RejectFilter.of(settings.rejects)
        self.reject_columns = self._rejects.columns if self._rejects else []
        self._carried = carried_columns(settings)

        no_features = [*self.split_by, *compared_columns(settings), *self.reject_columns]
        fitting = without_features(settings, no_features)
        wanted = needs.to_learn(
            fitting, [how.date, settings.monitor.period, *self._carried, *self.reject_columns], self._bins
        )
        self.fitting = fitting if bins is None else keeping_bins(bins, settings)
        self._target = target = Target.given(self.fitting.target)
        check_run(target, settings)

        self.table = table = read(wanted, settings.input).by_class(target)
        table.require(settings.selection.keep, "selection.keep")
        table.require(settings.selection.drop, "selection.drop")
        check_inference(settings)
        check_reasons(settings.scorecard, table.types, bool(settings.strategy and settings.strategy.rule))
        require_decision_columns(table, target, settings)
        target.refuse_trials_in(self.split_by, "[split]")
        # None when the holdout is a separate table.
        self._rule = None if how.input else split_rule(table, how, target.columns)
        self._steps: list[Step] = [self._rule] if self._rule else []
        if self._rejects:
            self._steps.append(self._rejects.step(table, None if self._rule else TRAIN))
        divided_by = [ROW_HASH] if self._rule and self._rule.hashed else self.split_by
        self._members = RowHashSum(target, divided_by)

    @property
    def train(self) -> Table:
        return self.table.derive(*self._steps, Where(SAMPLE, (TRAIN,))) if self._steps else self.table

    def count(self) -> Counted:
        """The first scan: each sample's fine counts, and what describes the data."""
        plan, rule = CountPlan.of(self.table, self.fitting, self._bins), self._rule
        data = data_plan(self.table, plan, self._settings)
        hashes = [FrequentHashes()] if rule and rule.hashed else []
        aggregations = [
            *plan.aggregations,
            *data.aggregations,
            *(s.check for s in self._steps if isinstance(s, RejectsApart)),
        ]
        last = len(aggregations) - 1
        aggregations += [*hashes, self._members]
        if self._steps:
            by_sample = self.table.derive(*self._steps).aggregate_by(Grouping(SAMPLE), aggregations)
            found = {str(name): results for name, results in by_sample.items()}
        else:
            found = {TRAIN: self.table.aggregate(aggregations)}
        members = {name: results.pop() for name, results in found.items()}
        samples = rule.samples if rule else (TRAIN,)
        self._require_rejects(found)
        if self._rejects:
            self._rejects.require_matches(results[last] for results in found.values())
        self._require_rows(found, samples)
        if self._rejects:
            self._rejects.require_outcomes(found[TRAIN][0], found[rejects_of(TRAIN)][0])

        train, warnings = plan.learn(_with_all_labels(found, samples))
        holdout = plan.holdout(found[HOLDOUT], train) if rule else None
        frequent = sum((found[name][-1] for name in samples if hashes), Counter[int]())
        blocks = FrequentHashes.of_large_blocks(frequent, sum(found[name][0].rows.read for name in samples))
        described = {name: results[len(plan.aggregations) :] for name, results in found.items()}
        return Counted(train, holdout, warnings, data, described, blocks, members)

    @contextmanager
    def pack(self, fitted: BinnedModel, counted: Counted) -> Iterator[Packed]:
        """The second scan: the target, each feature's cell number, and the columns that validation needs."""
        settings = self._settings
        candidates = Candidates.of(fitted, settings.scorecard, self.fitting, counted.train)
        model = candidates.model
        kept = [*model.target.columns, *bin_columns(model.features), *self._carried, *self._members.features]
        with ExitStack() as caches:
            packed: dict[str, Table] = {}
            for table, steps, only_sample in self._tables(model):
                table.require_target(model.target)
                table.require_features(model.features)
                rows = table.derive(*steps, candidates.step)
                cached = caches.enter_context(rows.cached(kept, Grouping(SAMPLE) if steps else None))
                packed |= {name or only_sample: sample for name, sample in cached.items()}
            names = self._rule.samples if self._rule else (TRAIN, HOLDOUT)
            self._require_rows(packed, names)
            samples = {name: packed[name] for name in names}
            self._require_same_rows(samples, counted, MovedFeatures(model.target, candidates.counted))
            yield Packed(samples, packed, candidates, self._uneven_split(samples, counted.blocks))

    def _tables(self, model: BinnedModel) -> Iterator[tuple[Table, Sequence[Step], str]]:
        """Each with the steps that divide its rows, and the sample that they all are if there are none."""
        yield self.table, self._steps, TRAIN
        if (source := self._settings.split.input) is not None:
            wanted = needs.to_apply(model, model.target, [*self._carried, *self.reject_columns])
            separate = self._read(wanted, source).by_class(self._target)
            require_decision_columns(separate, self._target, self._settings)
            yield separate, [self._rejects.step(separate, HOLDOUT)] if self._rejects else [], HOLDOUT

    def _require_same_rows(self, samples: Mapping[str, Table], counted: Counted, bins: MovedFeatures) -> None:
        """Otherwise bins would have been found on rows that are now held out."""
        in_train, moved = samples[TRAIN].aggregate([self._members, bins])
        others = (samples.keys() & counted.members.keys()) - {TRAIN}
        members = {TRAIN: in_train} | {name: samples[name].result_of(self._members) for name in others}
        if any(now != counted.members[name] for name, now in members.items()):
            self._refuse_changed("its rows or their target")
        if moved:
            self._refuse_changed(f"the values of {listing(moved)}")

    def _refuse_changed(self, what: str) -> NoReturn:
        require_steady(self.table, self._rule.hashed if self._rule else (), "split.keys")
        raise DataError(
            f"The input changed between the two scans: {what} are not the same. It was written to meanwhile, "
            "or is computed differently each time it is read. Save a copy of it, and run on that."
        )

    def _require_rejects(self, found: Collection[str]) -> None:
        if (asked := self._settings.rejects) and (rejects_of(TRAIN) in found) != (TRAIN in found):
            matched = "no" if TRAIN in found else "every"
            raise DataError(f"rejects.filter = {asked.filter!r} matches {matched} training row. Correct it.")

    def _require_rows(self, found: Collection[str], samples: Sequence[str]) -> None:
        for sample in samples:
            if sample not in found:
                name = "training" if sample == TRAIN else sample.replace("_", "-")
                raise DataError(
                    f"There are no {name} rows; the holdout is {self.holdout}. Check [split] and the input."
                )

    def _uneven_split(self, samples: Mapping[str, Table], blocks: FrequentHashes) -> list[Finding]:
        if self._target.is_grouped and self._rule and self._rule.hashed:
            text = (
                "Each row stands for a group, and the hashed split moves whole groups. The holdout's figures "
                "vary more than their intervals say, and selection passes over PSI."
            )
            return [Finding(text)]
        if not blocks.only:
            return []
        sizes = sum((rows.result_of(blocks) for rows in samples.values()), blocks.empty())
        largest = max(sizes.values())
        if largest == 1 or largest <= LARGE_BLOCK * blocks.rows:
            return []
        alike = "rows with the same keys" if self._settings.split.keys else "identical rows"
        text = (
            f"{largest:,} {alike} ({largest / blocks.rows:.1%}) fall on one side of the split as a block, so "
            "selection passes over PSI. Set split.keys to columns that identify a row."
        )
        return [Finding(text)]


def _with_all_labels(found: Mapping[str, list[Any]], samples: Sequence[str]) -> list[Any]:
    """The training rows' results, with the target's labels of every sample: the split must not hide one."""
    counts, *others = found[TRAIN]
    labels = sorted({label for name in samples for label in found[name][0].labels})
    return [replace(counts, labels=labels), *others]
