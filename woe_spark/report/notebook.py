"""Models, cards and evaluations as a notebook displays them."""

from typing import TYPE_CHECKING, Literal

from woe_spark.binning.model import BinnedModel, MeanModel, WoeModel
from woe_spark.errors import SettingsError
from woe_spark.metrics.figures import Figures
from woe_spark.scorecard.card import AdditiveTable, Card
from woe_spark.validation.leaks import leaks_on
from woe_spark.validation.results import Validation

from . import card_view, evaluation_view, model_view, other_kinds
from .additive_table import table_fragment
from .rendering import Anchors, render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NO_LINKS = Anchors(())
# matplotlib's own font has no Chinese, Japanese or Korean. These come with Linux, macOS and Windows.
_WIDE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic", "Microsoft YaHei", "Malgun Gothic")


def model_html(model: BinnedModel) -> str:
    if not isinstance(model, WoeModel):
        return other_kinds.model_fragment(model)
    return render("notebook_model.html", model=model, ranked=model_view.ranking(model, _NO_LINKS))


def card_html(card: Card) -> str:
    if isinstance(card, AdditiveTable):
        return table_fragment(card)
    terms = card_view.coefficients(card, [], _NO_LINKS)
    points = card_view.point_tables(card)
    return render("notebook_card.html", card=card, leaks=leaks_on(card), coefficients=terms, points=points)


def run_html(card: Card, validation: Validation) -> str:
    return render(
        "notebook_run.html",
        card=card,
        metrics=validation.metrics(),
        leaks=validation.leaks,
        sides=card_view.titled(validation),
        coefficients=card_view.coefficients(card, validation.columns, _NO_LINKS),
        points=card_view.point_tables(card),
        view=evaluation_view,
    )


def evaluation_html(metrics: Figures) -> str:
    if "rmse" in metrics:
        return other_kinds.fragment("notebook_errors.html", metrics=metrics)
    return render("notebook_evaluation.html", metrics=metrics, view=evaluation_view)


def feature_figure(
    model: BinnedModel, feature_name: str, show: Literal["woe", "event_rate"] = "woe"
) -> "Figure":
    from matplotlib import font_manager
    from matplotlib.text import Text

    from .charts import bins, canvas
    from .charts.other_kinds import class_chart, mean_chart

    if show not in ("woe", "event_rate"):
        raise SettingsError(f"show = {show!r} is not a figure to plot. Pass 'woe' or 'event_rate'.")
    if show == "event_rate":
        model.target.require_two_classes("An event rate")
    if isinstance(model, WoeModel):
        chart = bins.feature_chart(model, model.feature(feature_name), show)
    elif isinstance(model, MeanModel):
        chart = mean_chart(model, model.feature(feature_name))
    else:
        chart = class_chart(model, model.feature(feature_name))
    title = canvas.one_line(feature_name, 36)
    # A multiclass chart has its legend on the right.
    axes = chart.axes[0 if model.target.kind == "multiclass" else -1]
    axes.set_title(title, loc="right", fontsize=9, weight="bold", parse_math=False, usetex=False)
    installed = [name for name in _WIDE_FONTS if name in font_manager.get_font_names()]
    for text in chart.findobj(Text):
        text.set_fontfamily([*text.get_fontfamily(), *installed])
    return chart
