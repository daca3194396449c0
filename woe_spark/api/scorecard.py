"""The scorecard as a Python user holds it, and the way to fit one on given bins."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from woe_spark.binning.bins import BinNumbers, bin_columns
from woe_spark.binning.fit import Fit, without_dates
from woe_spark.binning.spec import check_run
from woe_spark.deploy.python_file import RowScorer
from woe_spark.errors import NoRows, SettingsError
from woe_spark.locations import PathLike
from woe_spark.metrics.cards import evaluate_card
from woe_spark.metrics.decisions import carried_columns
from woe_spark.redaction import redacting
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.carried import Sections, carried_over, handed_on
from woe_spark.scorecard.fitting import Candidates, check_card_settings, fit_card
from woe_spark.scorecard.reasons import settle_reasons
from woe_spark.scorecard.tables import coefficient_rows, contributions, point_rows
from woe_spark.settings import FitSettings, ScoreSettings, Settings
from woe_spark.storage.files import write_bytes
from woe_spark.storage.fitted import hash_of, to_bytes

from . import needs
from .evaluation import require_decision_columns
from .export import export
from .job import Job, Options, Reported, Sources
from .model import Model, fit_in
from .needs import Names

if TYPE_CHECKING:
    import pandas as pd

    from woe_spark.report.document import Report


@dataclass(frozen=True, repr=False)
class Scorecard(Reported):
    """Points for each bin of some features. Get one from `run`, `fit_scorecard` or `load`."""

    _card: Card
    _row_scorers: dict[str, RowScorer] = field(default_factory=dict, init=False, compare=False)

    @property
    def model(self) -> Model:
        """The bins and WOE of the card's features."""
        self._card.require_whole("a model")
        return Model(Fit(self._card.model))

    @property
    def dropped(self) -> dict[str, str]:
        """The features that selection left out, with the reason."""
        return {name: why.reason for name, why in self._card.dropped.items()}

    @property
    def parent(self) -> str | None:
        """The hash of the card that `update` made this one from, if it did."""
        return self._card.parent

    def points(self) -> "pd.DataFrame":
        """Lists the card as a person could apply it by hand.

        Returns:
            The table of `scorecard.csv`, with one row for each bin and for each cell of a pair. For a
            continuous target the intercept comes first.

        >>> fit_scorecard(loans, model).points().columns[:2].tolist()
        ['feature', 'bin']
        """
        return _as_frame(point_rows(self._card))

    def coefficients(self) -> "pd.DataFrame":
        """Lists the regression behind the points.

        Returns:
            The coefficient, standard error and p-value of the intercept and of each feature that has one.

        >>> fit_scorecard(loans, model).coefficients().feature[0]
        '(intercept)'
        """
        return _as_frame(coefficient_rows(self._card))

    def contributions(self) -> "pd.DataFrame":
        """Lists how much each feature and pair moves the score or the prediction.

        Returns:
            One row for each, the largest first, with the range of its points and its share of the movement.

        >>> round(float(fit_scorecard(loans, model).contributions().contribution.sum()), 3)
        1.0
        """
        return _as_frame(contributions(self._card))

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
        history: Sources = None,
        input: Options = None,
    ) -> Any:
        """Adds `score`, `probability` and `reason_1` onwards, and the card's `decision` and `grade` if any.

        The card of a continuous target adds `prediction` and its reasons.

        Args:
            df: A table or a path. One row can be given as a dict, with None for a missing value.
            points: Whether to add `<feature>_points` too.
            reasons: How many reasons to add.
            prefix: What goes before the name of every added column.
            keys: The only input columns to keep. By default all are kept.
            model_hash: Whether to add a column that identifies the card.
            history: By name, each source of the history features: a table, a path or its settings. Without
                them, `df` must hold those features already.
            input: The `[input]` settings, which say how to read a path or a table's text.

        Returns:
            A table of the kind that was given, which on Spark is lazy. One row gives a dict of the added
            columns.

        >>> fit_scorecard(loans, model).score(loans, reasons=1, keys=[]).columns.tolist()
        ['score', 'probability', 'reason_1']
        """
        asked = {"points": points, "reasons": reasons, "prefix": prefix, "model_hash": model_hash}
        if not isinstance(df, Mapping):
            job = Job.of(df, score=asked | {"keys": keys}, history=history, input=input)
            source = job.read(needs.to_apply(self._card.model))
            return source.score(self._card, job.settings.score, hash_of(self._card) if model_hash else "")
        if input:
            raise SettingsError("input= says how to read a path or a table. Leave it out for one row.")
        if history:
            raise SettingsError("One row must hold its history features. To build them, give it as a table.")
        if keys is not None:
            raise SettingsError("One row gives only the added columns. Leave keys= out.")
        # Checking the settings takes longer than scoring a row, so it is done once.
        key = repr(asked)
        if key not in self._row_scorers:
            settings = ScoreSettings.parse(asked, "score")
            self._row_scorers[key] = RowScorer(self._card, settings, hash_of(self._card))
        return self._row_scorers[key](df)

    def to_sql(
        self, dialect: str, table: str, *, points: bool = False, reasons: int = 4, prefix: str = ""
    ) -> str:
        """Writes the card as SQL.

        Args:
            dialect: The database, such as "duckdb" or "postgres".
            table: The table that holds the features.
            points: Whether to add `<feature>_points` too.
            reasons: How many reasons to add.
            prefix: What goes before the name of every added column.

        Returns:
            One SELECT that adds the columns of `score`.

        >>> "SELECT" in fit_scorecard(loans, model).to_sql("duckdb", "applications")
        True
        """
        return self.export("sql", dialect=dialect, table=table, points=points, reasons=reasons, prefix=prefix)

    @redacting
    def export(
        self,
        to: str,
        path: PathLike | None = None,
        *,
        dialect: str | None = None,
        table: str | None = None,
        **score: Any,
    ) -> Any:
        """Writes the card for another engine.

        Args:
            to: One of "sql", "python", "pmml", "onnx", "sas" and "cases".
            path: A file to write the result to as well.
            dialect: For SQL, the database.
            table: For SQL, the table that holds the features.
            **score: The keywords of `score` that choose and name the added columns.

        Returns:
            Text, except that ONNX is bytes and the cases are an Arrow table.

        >>> "def score(row" in fit_scorecard(loans, model).export("python")
        True
        """
        return export(self._card, to, Settings.parse({"score": score}), dialect, table, path)

    @redacting
    def save(self, path: PathLike) -> None:
        """Writes the card, with its bins, as one JSON file that `load` opens.

        Args:
            path: The file to write, on disk or at a URI. An earlier file is replaced.
        """
        write_bytes(path, to_bytes(self._card))

    def document(self) -> "Report":
        """Describes the points, the regression and the bins. It has no validation, which `run` adds."""
        from woe_spark.report.card import card_report

        return card_report(self._card, hash_of(self._card))

    def __repr__(self) -> str:
        return (
            f"Scorecard(target={self._card.model.target.column!r}, features={len(self._card.model.features)})"
        )


def _as_frame(rows: Iterable[object]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(map(vars, rows))


def fitted_in(fitted: Model | Scorecard) -> Fit | Card:
    """Returns what the layers below take of a user's model or card."""
    if not isinstance(fitted, Model | Scorecard):
        remedy = "Pass its card." if hasattr(type(fitted), "card") else "Open a path with load."
        raise SettingsError(f"Expected a model or a scorecard, not {type(fitted).__name__}. {remedy}")
    return fitted._card if isinstance(fitted, Scorecard) else fit_in(fitted)


def card_settings_in(fitted: Model | Scorecard) -> Sections:
    """Returns the settings that a card on the bins of this model or card takes over."""
    return handed_on(fitted._card if isinstance(fitted, Scorecard) else fit_in(fitted).model)


@redacting
def fit_scorecard(
    df: Any,
    model: Model,
    *,
    selection: Mapping[str, Any] | bool = False,
    scorecard: Options = None,
    strategy: Options = None,
    grades: Options = None,
    history: Sources = None,
    input: Options = None,
    **scaling: Any,
) -> Scorecard:
    """Regresses a model's target on its bins, over all rows and in one scan, and scales the result to points.

    A model that was refreshed from a card brings that card's settings, unless they are replaced.

    Args:
        df: A table or a path.
        model: The bins, from `fit`, `refresh` or `load`. Its target has two classes or is continuous.
        selection: True to select among the features, or the `[selection]` settings to do so with. By default
            every feature is used, except a calendar date that was not asked for by name.
        scorecard: The `[scorecard]` settings. With `method="joint"`, each bin gets points of its own.
        strategy: The `[strategy]` settings, which give the card a cut-off.
        grades: The `[grades]` settings, which give it grades.
        history: By name, each source of the history features: a table, a path or its settings. Without
            them, `df` must hold those features already.
        input: The `[input]` settings, which say how to read a path or a table's text.
        **scaling: The `[scorecard]` settings one by one, such as `base_score=600`.

    Returns:
        The card.

    >>> fit_scorecard(loans, model, selection={"max_features": 2}, base_score=600, points_to_double=20)
    Scorecard(target='bad', features=2)
    """
    if not isinstance(model, Model):
        raise SettingsError(f"Expected a model from fit or load, not {type(model).__name__}.")
    if twice := sorted(scaling.keys() & dict(scorecard or {})):
        raise SettingsError(f"{twice[0]} is given both as a keyword and in scorecard=. Keep one.")
    job = Job.of(
        df,
        selection=None if isinstance(selection, bool) else selection,
        scorecard={**(scorecard or {}), **scaling},
        strategy=strategy,
        grades=grades,
        history=history,
        input=input,
    )
    if job.settings.scorecard.ratios:
        raise SettingsError("scorecard.ratios adds features, but fit_scorecard takes the model's. Use run.")
    selects = selection is not False and selection is not None
    return Scorecard(_fit_on_bins(job, model, selects))


def _fit_on_bins(job: Job, model: Model, selects: bool) -> Card:
    settings = carried_over(card_settings_in(model), job.settings, fit_in(model).model)
    fit = without_dates(fit_in(model), settings.selection.keep)
    target = fit.model.target
    check_run(target, settings)
    check_card_settings(settings, [*fit.model.names, *fit.model.skipped])
    candidates = Candidates.of(fit.model, settings.scorecard, fit.settings or FitSettings())
    features = candidates.shortlist(settings, selects, psi={}).model.features

    table = job.read(needs.to_apply(fit_in(model).model, target, carried_columns(settings)))
    table.require_target(target)
    table.require_features(features)
    require_decision_columns(table, target, settings)
    columns = [*target.columns, *bin_columns(features), *carried_columns(settings)]
    with table.by_class(target).derive(BinNumbers.of(features)).cached(columns) as packed:
        if not packed:
            raise NoRows
        rows = packed[None]
        card = fit_card(candidates, rows, settings, selects=selects).card
        if (settings.strategy and settings.strategy.rule) or settings.grades:
            card = evaluate_card(rows, card, settings).card
        return settle_reasons(card, [rows])
