"""The scorecard as a Python user holds it, and the way to fit one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from woe_spark.api import needs
from woe_spark.binning.fit import Fit
from woe_spark.deploy.python_file import RowScorer
from woe_spark.errors import SettingsError
from woe_spark.locations import PathLike
from woe_spark.metrics.decisions.columns import carried_columns
from woe_spark.redaction import redacting
from woe_spark.scorecard.continuous.table import AdditiveTable, AnyCard
from woe_spark.scorecard.point_rows import contributions
from woe_spark.settings import ScoreSettings, Settings
from woe_spark.storage.files import write_bytes
from woe_spark.storage.fitted import to_bytes
from woe_spark.workflows import outputs
from woe_spark.workflows import scorecard as workflow
from woe_spark.workflows.carried import Sections, carried_over, handed_on

from .export import ExportFormat, export
from .model import Model, fit_in
from .needs import Names
from .sources import Options, source_of

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Scorecard:
    """Points for each bin of some features. Get one from `fit_scorecard` or `load`."""

    _card: AnyCard
    _row_scorers: dict[str, RowScorer] = field(default_factory=dict, init=False, compare=False)

    @property
    def model(self) -> Model:
        """The bins and WOE of the card's features."""
        return Model(Fit(self._card.model))

    def points(self) -> "pd.DataFrame":
        """The card that a person could apply by hand: one row per bin, and per cell of a pair."""
        import pandas as pd

        return pd.DataFrame(map(vars, self._card.point_rows()))

    def coefficients(self) -> "pd.DataFrame":
        """The regression of the log-odds of an event: coefficient, standard error and p-value per term."""
        import pandas as pd

        return pd.DataFrame(map(vars, self._card.coefficient_rows()))

    def contributions(self) -> "pd.DataFrame":
        """For each feature and pair: the range of its points, and its share in what moves the score."""
        import pandas as pd

        if isinstance(self._card, AdditiveTable):
            raise SettingsError("contributions needs a target of two classes. Use points and coefficients.")
        return pd.DataFrame(map(vars, contributions(self._card)))

    @property
    def dropped(self) -> dict[str, str]:
        """The features that selection left out, with the reason."""
        return {name: why.reason for name, why in self._card.dropped.items()}

    @redacting
    def score(
        self,
        df: Any,
        *,
        points: bool = False,
        reasons: int = 4,
        prefix: str = "",
        keys: Names = None,
        model_hash: bool = False,
        input: Options = None,
    ) -> Any:
        """Adds score, probability and reason_1 ... to a Spark DataFrame or a path, lazily, or in memory.

        The table of a continuous target adds `prediction` instead.
        `points` also adds `<feature>_points`. `prefix` goes before the name of every added column.
        `keys` drops every input column but those named. `model_hash` adds a column that identifies the card.
        Given one row as a dict, with None for a missing value, it returns a dict of the added columns.
        """
        asked = {"points": points, "reasons": reasons, "prefix": prefix, "model_hash": model_hash}
        if not isinstance(df, Mapping):
            settings = ScoreSettings.parse(asked | {"keys": keys}, "score")
            source = source_of(df, needs.to_apply(self._card.model), input)
            return source.score(self._card, settings, outputs.hash_of(self._card) if model_hash else "")
        if input:
            raise SettingsError("input= says how to read a path or a table. Leave it out for one row.")
        if keys is not None:
            raise SettingsError("One row gives only the added columns. Leave keys= out.")
        # Checking the settings takes longer than scoring a row, so it is done once.
        if (key := repr(asked)) not in self._row_scorers:
            settings = ScoreSettings.parse(asked, "score")
            self._row_scorers[key] = RowScorer(self._card, settings, outputs.hash_of(self._card))
        return self._row_scorers[key](df)

    def to_sql(
        self, dialect: str, table: str, *, points: bool = False, reasons: int = 4, prefix: str = ""
    ) -> str:
        """One SELECT with the columns of `score`, in a dialect such as duckdb or postgres."""
        return self.export("sql", dialect=dialect, table=table, points=points, reasons=reasons, prefix=prefix)

    @redacting
    def export(
        self,
        to: ExportFormat,
        path: PathLike | None = None,
        *,
        dialect: str | None = None,
        table: str | None = None,
        **score: Any,
    ) -> Any:
        """The card for another engine: as text, but as bytes for onnx and as an Arrow table for cases.

        `to` is sql, python, pmml, onnx, sas or cases. The result is also written to `path`, if given.
        Further keywords are those of `score`.

        >>> "def score(row" in fit_scorecard(loans, model).export("python")
        True
        """
        return export(self._card, to, Settings.parse({"score": score}), dialect, table, path)

    @redacting
    def save(self, path: PathLike) -> None:
        """Writes the card, with its bins, as one JSON file."""
        write_bytes(path, to_bytes(self._card))

    @redacting
    def save_report(self, path: PathLike) -> None:
        """Writes the points, the regression and the bins as one HTML file, without validation."""
        from woe_spark.report.html import card_report

        write_bytes(path, card_report(self._card, outputs.hash_of(self._card)).encode())

    def __repr__(self) -> str:
        return f"Scorecard(target={self._card.model.target.column!r}, features={len(self._card.estimates)})"

    def _repr_html_(self) -> str:
        from woe_spark.report.notebook import card_html

        return card_html(self._card)


def fitted_in(fitted: Model | Scorecard) -> Fit | AnyCard:
    """What the workflows take."""
    if not isinstance(fitted, Model | Scorecard):
        remedy = "Pass its card." if hasattr(type(fitted), "card") else "Open a path with load."
        raise SettingsError(f"Expected a model or a scorecard, not {type(fitted).__name__}. {remedy}")
    return fitted._card if isinstance(fitted, Scorecard) else fit_in(fitted)


def card_settings_in(fitted: Model | Scorecard) -> Sections:
    """What a card that is built on its bins takes over."""
    return handed_on(fitted._card) if isinstance(fitted, Scorecard) else fitted._card_settings


@redacting
def fit_scorecard(
    df: Any,
    model: Model,
    *,
    selection: Mapping[str, Any] | bool = False,
    scorecard: Options = None,
    strategy: Options = None,
    grades: Options = None,
    input: Options = None,
    **scaling: Any,
) -> Scorecard:
    """Regresses the model's target on its WOE, over all rows, and scales the result to points.

    All the model's features are used, unless `selection` is True or holds `[selection]` settings. A calendar
    date is used only if it was asked for by name. The `[scorecard]` settings can be given as a mapping or one
    by one. With `method="joint"`, each of the model's bins gets points of its own. For a continuous target,
    the result is an additive table. `strategy` and `grades` take the settings of those sections, and give the
    card a cut-off and grades. A model that was refreshed from a card brings that card's settings, unless they
    are replaced.

    >>> fit_scorecard(loans, model, selection={"max_features": 2}, base_score=600, points_to_double=20)
    Scorecard(target='bad', features=2)
    """
    if not isinstance(model, Model):
        raise SettingsError(f"Expected a model from fit or load, not {type(model).__name__}.")
    if twice := sorted(scaling.keys() & dict(scorecard or {})):
        raise SettingsError(f"{twice[0]} is given both as a keyword and in scorecard=. Keep one.")
    selects = selection is not False and selection is not None
    sections = {"scorecard": {**(scorecard or {}), **scaling}, "strategy": strategy, "grades": grades}
    sections["selection"] = None if isinstance(selection, bool) else selection
    fit = fit_in(model)
    settings = carried_over(card_settings_in(model), Settings.parse(sections), fit.model)
    wanted = needs.to_apply(fit.model, fit.model.target, carried_columns(settings))
    return Scorecard(workflow.fit_scorecard(source_of(df, wanted, input).table, fit, settings, selects))
