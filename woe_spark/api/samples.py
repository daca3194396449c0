"""The two scans of `run`: one counts each sample, and one packs its rows as bin numbers.

Selection, the regression and validation then read the packed copy, and never the input again.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NoReturn, Protocol

from woe_spark.binning.bins import BinNumbers, common_step
from woe_spark.binning.counters import MovedFeatures
from woe_spark.binning.counts import Counts, LabelCounts
from woe_spark.binning.fit import Fit, bin_counts, without_dates, without_features
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.overrides import chosen_bins, keeping_bins
from woe_spark.binning.screening import chosen_columns
from woe_spark.binning.spec import check_run
from woe_spark.binning.target import Target
from woe_spark.engines.table import Table
from woe_spark.errors import DataError, listing, reworded
from woe_spark.findings import Finding, Severity
from woe_spark.metrics.decisions import carried_columns, compared_columns
from woe_spark.scans.aggregation import Aggregation, Grouping, Step, Where
from woe_spark.scans.evidence import class_rows
from woe_spark.scans.samples import (
    FOLD,
    HOLDOUT,
    LARGE_BLOCK,
    ROW_HASH,
    SAMPLE,
    TRAIN,
    AlsoInFolds,
    FrequentHashes,
    Split,
)
from woe_spark.scorecard.fitting import Candidates, check_card_settings, settings_for_bins
from woe_spark.scorecard.passes import as_packed_by
from woe_spark.scorecard.reject_filter import Listed, RejectFilter, rejects_of
from woe_spark.scorecard.segments import IN_SEGMENT, MAX_SEGMENTS, AlsoInSegments, too_many_segments
from woe_spark.settings.scorecard import REST, WHERE, SegmentSettings
from woe_spark.validation.data import CountedInput, DataCounter, RowHashSum
from woe_spark.validation.folds import too_many_folds

from . import needs
from .building import summarise_outcome
from .counting import CountPlan
from .evaluation import require_decision_columns
from .job import Job
from .splitting import (
    check_segments,
    describe_holdout,
    divider_of,
    fold_rule,
    require_steady,
    split_rule,
    with_segment_column,
)


@dataclass(frozen=True)
class Counted:
    """What the first scan found.

    Attributes:
        train: The fine counts of the training rows.
        holdout: Those of the holdout, unless there is none or it is a separate table.
        without_fold: By fold, the counts of all the other folds.
        by_segment: For the training rows, and for those outside each fold, the counts of each segment. One
            that is too small for a card has None.
        data: What describes the input, for validation.
        blocks: Counts the hashes that a large block of rows may share.
        members: By sample, a sum that tells which rows fell into it, and with which target.
    """

    train: Counts
    holdout: Counts | None
    without_fold: dict[str, Counts]
    by_segment: dict[str, dict[str, Counts | None]]
    data: CountedInput
    blocks: FrequentHashes
    members: dict[str, int]


@dataclass(frozen=True)
class Packed:
    """What the second scan kept.

    Attributes:
        rows: The packed rows of each sample, and of each sample's rejects, as the final card's candidates
            pack them.
        common: The same rows in bins that are fine enough for the other candidates too.
        step: The step that packed those.
        uneven_split: Whether the samples differ by more than sampling would make them.
    """

    rows: dict[str, Table]
    common: dict[str, Table]
    step: BinNumbers
    uneven_split: bool


@dataclass(frozen=True)
class _Sums:
    """The first scan's results for one sample."""

    # Those of the plan: the target's, and then each feature's.
    counts: list[Any]
    data: Any
    members: int
    hashes: Counter[int] = field(default_factory=Counter)
    unmatched: Listed = frozenset()

    @property
    def labels(self) -> LabelCounts:
        return self.counts[0]


class Packing(Protocol):
    """Anything whose bins the packed rows must tell apart, such as the candidates of a fold."""

    @property
    def step(self) -> BinNumbers: ...


class Samples:
    """The input of `run`, checked against the settings and divided into samples.

    `bins` is the model whose bins are to be kept, if any. Making one opens the input, but scans nothing.
    Each step adds what it finds amiss to `findings`.
    """

    def __init__(self, job: Job, bins: BinnedModel | None) -> None:
        job = with_segment_column(job)
        settings = job.settings
        split = settings.split
        self._job = job
        self._segment_columns = [settings.segments.column] if settings.segments else []
        self._given_bins = bins
        self._kept_bins = None if bins is None else chosen_bins(bins, settings)
        self._rejects = RejectFilter.of(settings.rejects)
        self._reject_columns = self._rejects.columns if self._rejects else []
        self._carried = carried_columns(settings)

        split_by = [name for name in (*split.keys, split.date) if name]
        # The single card is the one that the settings would give without segments.
        conditions = [WHERE] if WHERE in self._segment_columns else []
        searching = without_features(
            settings, [*split_by, *compared_columns(settings), *self._reject_columns, *conditions]
        )
        self._bin_settings = searching if bins is None else keeping_bins(bins, settings)
        self._target = Target.given(self._bin_settings.target)
        check_run(self._target, settings)
        check_segments(settings, self._target)

        others = [
            split.date,
            settings.monitor.period,
            *self._carried,
            *self._reject_columns,
            *self._segment_columns,
        ]
        self.cases = job.build(needs.to_learn(searching, others, self._kept_bins), reused=True)
        self.findings = list(self.cases.findings)
        self.source = self.cases.table
        self.table = self.source.by_class(self._target)
        self.table.require(settings.selection.keep, "selection.keep")
        self.table.require(settings.selection.drop, "selection.drop")
        check_card_settings(settings, self.table.types)
        require_decision_columns(self.table, self._target, settings)
        self._target.refuse_trials_in(split_by, "[split]")
        self.divider = divider_of(self.table, settings.segments, self._target) if settings.segments else None

        # There is no rule when the holdout is a separate table.
        self._rule = None if split.input else split_rule(self.table, split, self._target.columns)
        self._hashed = self._rule.hashed if self._rule else ()
        self._reject_step = None
        if self._rejects:
            self._reject_step = self._rejects.step(self.table, None if self._rule else TRAIN)
        self._steps: list[Step] = [step for step in (self._rule, self._reject_step) if step]
        if self.divider and not self._steps:
            self._steps = [self.split]
        deciding = [ROW_HASH] if self._hashed else split_by
        self.folds = fold_rule(self.table, split, self._target.columns)
        if self.folds:
            self._steps = [*(self._steps or [self.split]), replace(self.folds, column=FOLD)]
            deciding = [*deciding, FOLD]
        self._members = RowHashSum(self._target, deciding)

    @property
    def split(self) -> Split:
        """The rule that divides the input. With a separate holdout, all its rows are trained on."""
        return self._rule or Split()

    def rescanned(self) -> AbstractContextManager[None]:
        """Announces both scans, so that the engine can prepare the input once for them."""
        return self.table.rescanned(self._carried)

    def explaining_errors(self) -> AbstractContextManager[None]:
        """What was found before a failure, such as a label that no row has, often explains it."""
        return reworded(lambda message: "\n".join([message, *(f"Warning: {one}" for one in self.findings)]))

    def add_ratios(self) -> None:
        """Adds the ratios that `scorecard.ratios` asks for as features. It costs one scan."""
        settings = self._job.settings
        # Given bins already have any ratios that were found with them.
        if not settings.scorecard.ratios or self._given_bins:
            return
        from .ratios import search_ratios

        found = search_ratios(self.source, self._train, self._bin_settings, settings)
        self.table = self.table.derive(*found.steps)
        self._bin_settings = found.included_in(self._bin_settings)
        self.findings += found.findings

    @property
    def _train(self) -> Table:
        return self.table.derive(*self._steps, Where(SAMPLE, (TRAIN,))) if self._steps else self.table

    def count(self) -> Counted:
        """The first scan: each sample's fine counts, and what describes the data."""
        table = self.table
        settings = self._job.settings
        plan = CountPlan(table, self._bin_settings, self._kept_bins, self.cases.history)
        features = [name for name in chosen_columns(table.types, plan.settings) if table.feature_type(name)]
        counter = DataCounter.of(table, plan.target, features, settings, self.cases.history)
        sums = self._sums_by_sample(plan, counter)
        by_fold = {name: sums.pop(name, None) for name in self.folds.samples} if self.folds else {}
        in_segments = {name: sums.pop(name).counts for name in list(sums) if IN_SEGMENT in name}
        names = self.split.samples
        self._require_accepts_and_rejects(sums, names)

        # The labels are those of every sample, because the split must not hide one.
        labels = sorted({label for name in names for label in sums[name].labels.labels})
        train, warnings = plan.learn([replace(sums[TRAIN].labels, labels=labels), *sums[TRAIN].counts[1:]])
        hashes = sum((sums[name].hashes for name in names), Counter[int]())
        rows = sum(sums[name].labels.rows.read for name in names)
        data = CountedInput(
            counter,
            counts={name: one.data for name, one in sums.items()},
            columns=list(table.types),
            split=describe_holdout(settings.split),
            reject_columns=self._reject_columns,
            outcome=summarise_outcome(self._job, self.cases),
        )
        self.findings += data.twin_findings(train)
        action = "Check [target] and [features], if that is not what you meant."
        for text in warnings:
            self.findings.append(Finding("labels_or_columns_unused", Severity.WARNING, text, action=action))
        return Counted(
            train=train,
            holdout=plan.holdout(sums[HOLDOUT].counts, train) if HOLDOUT in names else None,
            without_fold=_without_each(by_fold, plan, labels),
            by_segment=_by_segment(in_segments, list(by_fold), plan, labels, settings.segments),
            data=data,
            blocks=FrequentHashes.of_large_blocks(hashes, rows),
            members={name: one.members for name, one in sums.items()},
        )

    def bin(self, counts: Counts, part_of: Fit | None = None) -> tuple[Fit, Candidates]:
        """Bins training counts. Returns their model, and the features that a card may take from it.

        Counts of only some training rows are `part_of` the fit of them all, and never cause a scan.
        """
        settings = self._job.settings
        bin_settings = settings_for_bins(self._bin_settings, settings.scorecard)
        fit = bin_counts(None if part_of else self._train, counts, bin_settings, self._given_bins)
        if part_of:
            stored = [one.name for one in part_of.model.features if one.stored]
            fit = replace(fit, model=fit.model.only(set(fit.model.names).difference(stored)))
        fit = without_dates(fit, {*settings.features.include, *settings.selection.keep})
        return fit, Candidates.of(fit.model, settings.scorecard, self._bin_settings, counts)

    @contextmanager
    def pack(
        self, candidates: Candidates, counted: Counted, others: Collection[Packing] = ()
    ) -> Iterator[Packed]:
        """The second scan. It keeps the target, the bin numbers and what validation needs, until the exit.

        `others` have further bins that the rows must tell apart.
        """
        model = candidates.model
        step = common_step(one.step for one in (candidates, *others))
        own = as_packed_by(step, candidates.step)
        with ExitStack() as caches:
            common: dict[str, Table] = {}
            for table, steps, only_sample in self.tables(model):
                table.require_target(model.target)
                table.require_features(model.features)
                numbered = table.derive(*steps, step)
                packed = [*step.adds, *(self._members.features if only_sample == TRAIN else ())]
                kept = [*model.target.columns, *packed, *self._carried]
                cached = caches.enter_context(numbered.cached(kept, Grouping(SAMPLE) if steps else None))
                common |= {name or only_sample: sample for name, sample in cached.items()}
            rows = {name: one.derive(own) if own.bins else one for name, one in common.items()}
            names = self._rule.samples if self._rule else (TRAIN, HOLDOUT)
            self._require_rows(rows, names)
            samples = {name: rows[name] for name in names}
            self._require_same_rows(samples, counted, MovedFeatures(model.target, candidates.counted))
            uneven = self._uneven_split(samples, counted.blocks)
            self.findings += [*uneven, *self._given_bins_findings(model)]
            # Validation reports the samples in this order.
            yield Packed(samples | rows, common, step, bool(uneven))

    def _sums_by_sample(self, plan: CountPlan, counter: DataCounter) -> dict[str, _Sums]:
        beside: dict[str, Aggregation[Any, Any]] = {"data": counter, "members": self._members}
        if self._hashed:
            beside["hashes"] = FrequentHashes()
        if self._reject_step:
            beside["unmatched"] = self._reject_step.check
        aggregations = [*plan.aggregations, *beside.values()]

        def named(results: list[Any]) -> _Sums:
            size = len(plan.aggregations)
            return _Sums(results[:size], **dict(zip(beside, results[size:], strict=True)))

        if not self._steps:
            return {TRAIN: named(self.table.aggregate(aggregations))}
        steps = [*self._steps, AlsoInFolds()] if self.folds else self._steps
        grouping = Grouping(SAMPLE)
        if self.divider:
            samples = (TRAIN, *(self.folds.samples if self.folds else ()))
            steps = [*steps, AlsoInSegments(self.divider, samples)]
            limit = grouping.limit + len(samples) * MAX_SEGMENTS
            grouping = Grouping(SAMPLE, limit, too_many_segments(self.divider.name))
        by_sample = self.table.derive(*steps).aggregate_by(grouping, aggregations)
        return {str(name): named(results) for name, results in by_sample.items()}

    def tables(self, model: BinnedModel) -> Iterator[tuple[Table, Sequence[Step], str]]:
        """Each table to pack, the steps that divide its rows, and the sample that it is if there are none."""
        yield self.table, self._steps, TRAIN
        settings = self._job.settings
        if settings.split.input is not None:
            uses = needs.to_apply(
                model, model.target, [*self._carried, *self._reject_columns, *self._segment_columns]
            )
            holdout = self._job.read(uses, settings.split.input).by_class(self._target)
            require_decision_columns(holdout, self._target, settings)
            holdout.require(self._segment_columns, "segments.by")
            steps = [self._rejects.step(holdout, HOLDOUT)] if self._rejects else []
            yield holdout, steps, HOLDOUT

    def _require_accepts_and_rejects(self, sums: Mapping[str, _Sums], names: Sequence[str]) -> None:
        """Every sample needs rows. The filter of the rejects is blamed first, if it may be the cause."""
        rejects = self._rejects
        if rejects and sums:
            if (rejects_of(TRAIN) in sums) != (TRAIN in sums):
                matched = "no" if TRAIN in sums else "every"
                raise DataError(
                    f"rejects.filter = {rejects.text!r} matches {matched} training row. Correct it."
                )
            rejects.require_matches(one.unmatched for one in sums.values())
        self._require_rows(sums, names)
        if rejects:
            rejects.require_outcomes(sums[TRAIN].labels, sums[rejects_of(TRAIN)].labels)

    def _require_rows(self, found: Collection[str], names: Sequence[str]) -> None:
        for name in names:
            if name not in found:
                sample = "training" if name == TRAIN else name.replace("_", "-")
                holdout = describe_holdout(self._job.settings.split)
                raise DataError(
                    f"There are no {sample} rows; the holdout is {holdout}. Check [split] and the input."
                )

    def _require_same_rows(self, samples: Mapping[str, Table], counted: Counted, bins: MovedFeatures) -> None:
        """Both scans must have seen the same rows, or bins were found on rows that are now held out."""
        in_train, moved = samples[TRAIN].aggregate([self._members, bins])
        others = (samples.keys() & counted.members.keys()) - {TRAIN}
        members = {TRAIN: in_train} | {name: samples[name].result_of(self._members) for name in others}
        if any(now != counted.members[name] for name, now in members.items()):
            self._refuse_changed("its rows or their target")
        if moved:
            self._refuse_changed(f"the values of {listing(moved)}")

    def _refuse_changed(self, what: str) -> NoReturn:
        require_steady(self.table, self.folds.hashed if self.folds else self._hashed, "split.keys")
        raise DataError(
            f"The input changed between the two scans: {what} are not the same. It was written to meanwhile, "
            "or is computed differently each time it is read. Save a copy of it, and run on that."
        )

    def _uneven_split(self, samples: Mapping[str, Table], blocks: FrequentHashes) -> list[Finding]:
        """A hash moves groups and blocks of rows whole, so the samples differ more than chance explains."""
        if self._target.is_grouped and self._hashed:
            text = (
                "Each row stands for a group, and the hashed split moves whole groups. The holdout's figures "
                "vary more than their intervals say, and selection passes over PSI."
            )
            action = "Take the holdout's intervals as too narrow, or split by a date."
            return [Finding("split_by_groups", Severity.WARNING, text, action=action)]
        if not blocks.only:
            return []
        sizes = sum((rows.result_of(blocks) for rows in samples.values()), blocks.empty())
        largest = max(sizes.values())
        if largest == 1 or largest <= LARGE_BLOCK * blocks.rows:
            return []
        alike = "rows with the same keys" if self._job.settings.split.keys else "identical rows"
        text = (
            f"{largest:,} {alike} ({largest / blocks.rows:.1%}) fall on one side of the split as a block, so "
            "selection passes over PSI."
        )
        action = "Set split.keys to columns that identify a row."
        return [Finding("split_in_blocks", Severity.WARNING, text, action=action)]

    def _given_bins_findings(self, model: BinnedModel) -> Iterator[Finding]:
        split = self._job.settings.split
        if self._given_bins and self._given_bins.totals != model.totals and split.has_holdout:
            text = (
                "The given bins were not found on these training rows. "
                "If they saw the holdout, its figures are optimistic."
            )
            action = "Hold out rows that the bins have never seen, such as those after a date."
            yield Finding("bins_of_other_rows", Severity.WARNING, text, action=action)
        if self._given_bins and split.folds:
            text = "Every fold keeps the given bins. If those saw these rows, its figures are optimistic."
            action = "Leave out the given bins, so that each fold finds its own."
            yield Finding("folds_share_bins", Severity.WARNING, text, action=action)


def _without_each(
    by_fold: Mapping[str, _Sums | None], plan: CountPlan, labels: list[str]
) -> dict[str, Counts]:
    """Adds up, for each fold, the counts of all the others."""
    results = {}
    for fold, sums in by_fold.items():
        if sums is None or not sums.labels.rows.used or sums.labels.totals.sameness():
            raise too_many_folds(fold)
        results[fold] = sums.counts
    return {
        fold: _learned(_added(plan, [one for name, one in results.items() if name != fold]), plan, labels)
        for fold in results
    }


def _by_segment(
    results: Mapping[str, list[Any]],
    folds: Sequence[str],
    plan: CountPlan,
    labels: list[str],
    settings: SegmentSettings | None,
) -> dict[str, dict[str, Counts | None]]:
    """Sorts out the results of `AlsoInSegments`, as `Counted.by_segment` has them."""
    if settings is None:
        return {}
    found: dict[str, dict[str, list[Any]]] = defaultdict(dict)
    for group, counts in results.items():
        sample, _, segment = group.partition(IN_SEGMENT)
        found[segment][sample] = counts
    if len(found) > MAX_SEGMENTS:
        raise DataError(too_many_segments(settings.column))

    def counts_of(segment: str, samples: Collection[str]) -> Counts | None:
        parts = [counts for sample, counts in sorted(found[segment].items()) if sample in samples]
        if not parts:
            return None
        summed = _added(plan, parts)
        fewest = class_rows(summed[0].tally[1:], summed[0].squares[1:]).min()
        return _learned(summed, plan, labels) if fewest >= settings.min_class_rows else None

    names = [name for name in (*settings.where, REST) if name in found] if settings.where else sorted(found)
    made_of = {TRAIN: {TRAIN}} | {fold: set(folds) - {fold} for fold in folds}
    return {sample: {name: counts_of(name, parts) for name in names} for sample, parts in made_of.items()}


def _added(plan: CountPlan, parts: Sequence[list[Any]]) -> list[Any]:
    by_aggregation = zip(plan.aggregations, zip(*parts, strict=True), strict=True)
    return [reduce(aggregation.add, results) for aggregation, results in by_aggregation]


def _learned(results: Sequence[Any], plan: CountPlan, labels: list[str]) -> Counts:
    target, *features = results
    counts, _ = plan.learn([replace(target, labels=labels), *features])
    return counts
