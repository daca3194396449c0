"""The whole job: split, bin, select, regress and validate."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from woe_spark.binning.model import BinnedModel
from woe_spark.constants import WeightKind
from woe_spark.deploy.formats import require_extra
from woe_spark.engines.table import Table
from woe_spark.errors import DataError, NeedsSpark, NothingSelected, SettingsError, WoeSparkError
from woe_spark.findings import Finding, Severity
from woe_spark.locations import PathLike
from woe_spark.redaction import redacting
from woe_spark.scans.samples import TRAIN
from woe_spark.scorecard.carried import carried_over
from woe_spark.scorecard.fitting import Candidates, CardFit, fit_card, flat_fit
from woe_spark.scorecard.reject_filter import rejects_of
from woe_spark.settings import Settings, given
from woe_spark.validation.run import feature_drifts, validate

from .folds import OutOfFold, bin_folds, fit_folds, out_of_fold_output, psi_for_selection
from .job import Job, Options
from .loading import opened
from .model import Model
from .needs import Names, fit_sections, target_section
from .run_result import RunResult
from .samples import Packed, Packing, Samples
from .scorecard import Scorecard, card_settings_in, fitted_in
from .segments import SegmentBins, bin_segments
from .splitting import with_split_keys


def run_job(job: Job, bins: Model | Scorecard | PathLike | None = None, mlflow: bool = False) -> RunResult:
    """The steps of `run`, for every kind of target and every method."""
    if mlflow:
        require_extra("mlflow")
    job, kept = _on_bins(job, bins)
    job = with_split_keys(job, kept.history if kept else ())
    settings = job.settings
    if settings.output.out_of_fold:
        # A mistake in it is refused before any work.
        out_of_fold_output(settings)
    samples = Samples(job, kept)
    noted: list[Finding] = []

    with _added_to_errors(noted), ExitStack() as caches:
        with job.stage("Counting and binning"):
            noted += samples.add_ratios()
            caches.enter_context(samples.rescanned())
            counted = samples.count()
            noted += counted.findings
            fit, candidates = samples.bin(counted.train)
            fold_candidates = bin_folds(samples, counted, fit)
            segments = bin_segments(samples, counted, fit, {TRAIN: candidates, **fold_candidates})

        with job.stage("Packing"):
            others: list[Packing] = [*fold_candidates.values(), *segments.values()]
            packed = caches.enter_context(samples.pack(candidates, counted, others))
            noted += [*packed.uneven_split, *_given_bins_findings(kept, fit.model, settings)]

        with job.stage("Selecting and regressing"):
            on_bins = {name: candidates.on_bins(rows) for name, rows in packed.rows.items()}
            drifts = feature_drifts(on_bins, candidates.model)
            psi = psi_for_selection(drifts, packed)
            fitted, rows = _fit_final_card(candidates, segments.get(TRAIN), packed, settings, psi)

        folds = None
        if fold_candidates:
            with job.stage("Cross-validating"):
                folds = fit_folds(fold_candidates, packed, fitted.card, settings, segments)

        with job.stage("Validating"):
            validation = validate(fitted, rows, drifts, counted.data, settings, noted, folds)

    fit = replace(fit, model=fitted.model, holdout_counts=counted.holdout)
    return RunResult(fit, validation, settings, OutOfFold.of(samples, validation), job)


def _fit_final_card(
    candidates: Candidates,
    segments: SegmentBins | None,
    packed: Packed,
    settings: Settings,
    psi: dict[str, float],
) -> tuple[CardFit, dict[str, Table]]:
    """Returns the card of all the training rows, and each sample's rows as that card's fit reads them."""
    if segments:
        rows = {name: packed.common[name] for name in packed.rows}
        return segments.fit(rows[TRAIN], packed, settings, psi), rows
    rows = packed.rows
    rejects = rows.get(rejects_of(TRAIN))
    try:
        return fit_card(candidates, rows[TRAIN], settings, psi=psi, rejects=rejects, against_woe=True), rows
    except NothingSelected as error:
        # That the features tell nothing is an answer of cross-validation, and so it is reported as one.
        if not settings.split.folds:
            raise
        return flat_fit(candidates, rows[TRAIN], settings, error), rows


def _on_bins(job: Job, bins: Model | Scorecard | PathLike | None) -> tuple[Job, BinnedModel | None]:
    """Opens the bins to keep, if any are given. A card also hands its settings on to the job."""
    if bins is None:
        return job, None
    earlier = opened(bins)
    model = fitted_in(earlier).model
    settings = carried_over(card_settings_in(earlier), job.settings, model)
    return job.with_settings(settings), model


def _given_bins_findings(
    kept: BinnedModel | None, model: BinnedModel, settings: Settings
) -> Iterator[Finding]:
    if kept is None:
        return
    if kept.totals != model.totals and settings.split.has_holdout:
        text = (
            "The given bins were not found on these training rows. "
            "If they saw the holdout, its figures are optimistic."
        )
        action = "Hold out rows that the bins have never seen, such as those after a date."
        yield Finding("bins_of_other_rows", Severity.WARNING, text, action=action)
    if settings.split.folds:
        text = "Every fold keeps the given bins. If those saw these rows, the folds' figures are optimistic."
        action = "Leave out the given bins, so that each fold finds its own."
        yield Finding("folds_share_bins", Severity.WARNING, text, action=action)


@contextmanager
def _added_to_errors(noted: Sequence[Finding]) -> Iterator[None]:
    """What was noted before a failure, such as a label that no row has, often explains it."""
    try:
        yield
    except WoeSparkError as error:
        if not noted or isinstance(error, NeedsSpark):
            raise
        kind = SettingsError if isinstance(error, SettingsError) else DataError
        raise kind("\n".join([str(error), *(f"Warning: {finding}" for finding in noted)])) from error


@redacting
def run(
    df: Any,
    target: str | None = None,
    *,
    event: Any = None,
    non_event: Any = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
    trials: str | None = None,
    kind: str | None = None,
    include: Names = None,
    exclude: Names = None,
    bins: Model | Scorecard | PathLike | None = None,
    input: Options = None,
    **sections: Any,
) -> RunResult:
    """Splits, bins, selects, builds a scorecard and validates it, in two scans of a table.

    Args:
        df: A Spark DataFrame, a path, or a pandas, Polars, DuckDB or Arrow table.
        target: The column that holds the outcome, unless `outcome=` makes it.
        event: The label, or labels, of the outcome to predict. By default it is 1, true or Yes.
        non_event: The other outcome's labels. If they are given, rows that are neither are left out.
        weight: A column of weights.
        weight_kind: "sampling", or "frequency" if a weight of 3 stands for three rows.
        trials: A column of group sizes. The target then counts each group's events.
        kind: "binary", or "continuous" for a card that predicts the target itself.
        include: The only columns to use as features.
        exclude: Columns not to use as features.
        bins: A model, a card or the path of either, whose bins are used in place of a search. A card also
            brings its settings, unless they are replaced.
        input: The `[input]` settings, which say how to read a path or a table's text.
        **sections: Other sections of the settings, each as a dict: history, outcome, cases, derive,
            binning, overrides, split, selection, scorecard, segments, rejects, evaluate, strategy, grades,
            checks and so on.

    Returns:
        The card with its bins and its validation. Nothing is written until you call its `save`.

    Example:
        >>> result = run(loans, target="bad", split={"keys": ["loan_id"]})
        >>> result.metrics["holdout"]["gini"] > 0.4
        True
    """
    if "features" in sections and (include is not None or exclude is not None):
        raise SettingsError("Features are chosen both by include= or exclude= and by features=. Keep one.")
    labels = target_section(target, event, non_event, weight, weight_kind, trials, kind)
    job = Job.of(df, input=input, **fit_sections(labels, include, exclude, **sections))
    _refuse_unused(job.settings)
    return run_job(job, bins)


def _refuse_unused(settings: Settings) -> None:
    """A settings file serves every command, but a keyword that does nothing is a mistake."""
    sections = given(settings)
    if unused := [name for name in ("transform", "verify") if sections.get(name)]:
        raise SettingsError(f"run does not use the settings under {unused[0]}. Leave them out.")
    if unused := [key for key in sections.get("output") or () if key != "report"]:
        raise SettingsError(
            f"run writes nothing, so output.{unused[0]} is not used. Call save on its result."
        )
