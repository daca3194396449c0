"""The whole job from Python, and the split that it makes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from woe_spark.api import needs
from woe_spark.constants import TargetKind, WeightKind
from woe_spark.engines.table import Table
from woe_spark.errors import SettingsError
from woe_spark.locations import PathLike
from woe_spark.redaction import redacting
from woe_spark.scorecard.carried import carried_over
from woe_spark.settings import InputSettings, Settings, given
from woe_spark.storage.files import write_bytes
from woe_spark.values.needs import Needs
from woe_spark.workflows import run as workflow
from woe_spark.workflows import run_outputs, tracking
from woe_spark.workflows.split import require_steady, split_rule

from .loading import load
from .model import Model
from .needs import Names, fit_sections, target_section
from .scorecard import Scorecard, card_settings_in, fitted_in
from .sources import Options, read_source, source_of


@dataclass(frozen=True, repr=False)
class RunResult:
    """A validated scorecard. Get one from `run`."""

    _run: workflow.AnyRun
    _settings: Settings

    @property
    def card(self) -> Scorecard:
        """The scorecard, fitted on the training rows."""
        return Scorecard(self._run.card)

    @property
    def model(self) -> Model:
        """The bins of every feature, on the training rows."""
        run = self._run
        return Model(replace(run.fit, settings=self._settings, holdout_counts=run.holdout_counts))

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json. What a validator should be told is under "warnings"."""
        return self._run.validation.metrics()

    @redacting
    def save(self, path: PathLike) -> None:
        """Writes the files of `woe-spark run`, the report included, into a folder.

        A card that fails `[checks]` is refused, and the folder keeps what it held.
        """
        run_outputs.save_run(self._run, self._settings, path)

    @redacting
    def save_report(self, path: PathLike) -> None:
        """Writes the report of `woe-spark run` as one HTML file."""
        write_bytes(path, run_outputs.run_page(self._run, self._settings).encode())

    @redacting
    def log_to_mlflow(self) -> str:
        """Logs the settings, metrics, report and card to the active MLflow run, or to a new one.

        Returns the URI of the card as a model, for `mlflow.pyfunc.load_model` and `spark_udf`.
        """
        return tracking.log_to_mlflow(self._run, self._settings)

    def __repr__(self) -> str:
        gini = self.metrics["holdout"]["gini"]
        features = len(self._run.card.model.features)
        return f"RunResult(features={features}, holdout_gini={gini and round(gini, 4)})"

    def _repr_html_(self) -> str:
        from woe_spark.report.additive_table import table_fragment
        from woe_spark.report.notebook import run_html

        if isinstance(self._run, workflow.Run):
            return run_html(self._run.card, self._run.validation)
        return table_fragment(self._run.card, self._run.validation)


@redacting
def run(
    df: Any,
    target: str,
    *,
    event: Any = None,
    non_event: Any = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
    trials: str | None = None,
    kind: TargetKind | None = None,
    include: Names = None,
    exclude: Names = None,
    bins: Model | Scorecard | PathLike | None = None,
    input: Options = None,
    **sections: Options,
) -> RunResult:
    """Splits, bins, selects, builds a scorecard and validates it, in two scans of a table or a path.

    Further keywords are sections of the settings: binning, overrides, split, selection, scorecard, evaluate
    and so on. `bins` builds the card on a model's bins instead of searching for them. Given a card, it also
    takes that card's settings, unless they are replaced. With kind="continuous", the card is an additive
    table that predicts the target.

    >>> result = run(loans, target="bad", split={"keys": ["loan_id"]})
    >>> result.metrics["holdout"]["gini"] > 0.4
    True
    """
    labels = target_section(target, event, non_event, weight, weight_kind, trials, kind)
    settings = Settings.parse(fit_sections(labels, include, exclude, **sections))
    _refuse_unused(given(settings))
    if "features" in sections and (include is not None or exclude is not None):
        raise SettingsError("Features are chosen both by include= or exclude= and by features=. Keep one.")
    kept = None
    if bins is not None:
        fitted = load(bins) if isinstance(bins, str | os.PathLike) else bins
        kept = fitted_in(fitted).model
        settings = carried_over(card_settings_in(fitted), settings, kept)

    def read(wanted: Needs, source: InputSettings) -> Table:
        is_main = source is settings.input
        return source_of(df, wanted, input) if is_main else read_source(source, wanted)

    return RunResult(workflow.run(settings, read, bins=kept), settings)


def _refuse_unused(sections: Mapping[str, Options]) -> None:
    if unused := [name for name in ("transform", "verify") if sections.get(name)]:
        raise SettingsError(f"run does not use the settings under {unused[0]}. Leave them out.")
    if unused := [key for key in sections.get("output") or () if key != "report"]:
        raise SettingsError(
            f"run writes nothing, so output.{unused[0]} is not used. Call save on its result."
        )


@redacting
def split(
    df: Any,
    *,
    keys: Names = None,
    target: str | None = None,
    weight: str | None = None,
    trials: str | None = None,
    kind: TargetKind | None = None,
    input: Options = None,
    **settings: Any,
) -> Sequence[Any]:
    """The very rows that `run` trains on and holds out, as two tables of the kind given.

    Further keywords are the `[split]` settings. With both keys and a date there is a third table, of the rows
    out of time. With neither, the hash takes every column but `target`, `weight` and `trials`, so give
    those. On Spark the hashed columns are first read twice, to refuse any that change between reads.

    >>> train, holdout = split(loans, keys=["loan_id"])
    >>> len(train) + len(holdout) == len(loans)
    True
    """
    parsed = Settings.parse(
        {
            "target": {"column": target, "weight": weight, "trials": trials, "kind": kind},
            "split": {"keys": keys, **settings},
        }
    )
    how = parsed.split
    if how.input is not None or not (how.keys or how.date or target):
        raise SettingsError(
            "Pass keys= that identify a row, date= with holdout_from=, or the target= to leave out."
        )
    # A text file's values are hashed as they are typed, and a table's as they are stored.
    wanted = Needs(learns_from=lambda column: column == how.date)
    if isinstance(df, str | os.PathLike) and not (how.keys or how.date):
        wanted = needs.to_learn(parsed)
    source = source_of(df, wanted, input)
    target_columns = [name for name in (target, weight, trials) if name is not None]
    source.require(target_columns, "target")
    rule = split_rule(source, how, target_columns)
    require_steady(source, rule.hashed, "keys")
    return tuple(part.frame for part in source.samples(rule))
