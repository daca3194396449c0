"""The columns that a model or a card reads and adds. What is added here reaches every scorer and export."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from woe_spark.binning.bins import Binned
from woe_spark.binning.model import BinnedModel
from woe_spark.errors import DataError, SettingsError, listing, suggestion
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.reasons import fallbacks, shortfalls
from woe_spark.scorecard.segments import SegmentedCard
from woe_spark.scorecard.terms import Term

from .rules import Banding, Lookup, NthReason, Output, Ranking, Rules, Total

if TYPE_CHECKING:
    from woe_spark.settings import ScoreSettings, Settings, Strategy, TransformSettings

_PREFIX_REMEDY = "Rename it, or set score.prefix."


@dataclass(frozen=True)
class Scoring:
    """What `score` or `transform` does to a table: the columns to add, and those of its own that stay."""

    model: BinnedModel
    rules: Rules
    # The section of the settings that asked for it: "score" or "transform".
    section: str
    # The only input columns to keep, or None for all.
    keys: tuple[str, ...] | None = None
    # Whether the features themselves are dropped.
    replaces: bool = False
    # Each feature's stored levels, as a URI, a Spark DataFrame or an Arrow table.
    levels: Mapping[str, Any] = field(default_factory=dict)
    strategy: "Strategy" = "auto"
    # The card, if it has segments, since unusual rows are then counted within each.
    segmented: SegmentedCard | None = None

    @classmethod
    def of_card(cls, card: Card, settings: "ScoreSettings", model_hash: str = "") -> "Scoring":
        """Scores by a card. `model_hash` fills the column that `settings` may ask for."""
        rules = card_rules(card, settings, model_hash)
        segmented = card if isinstance(card, SegmentedCard) else None
        return cls(card.model, rules, "score", settings.keys, segmented=segmented)

    @classmethod
    def of_model(
        cls, model: BinnedModel, levels: Mapping[str, Any], settings: "TransformSettings"
    ) -> "Scoring":
        """Encodes each feature by a model's bins."""
        rules = model_rules(model, settings)
        return cls(model, rules, "transform", settings.keys, settings.replace, levels, settings.strategy)

    def keeping(self, columns: Iterable[str]) -> "Scoring":
        """Adds some columns to `keys`, if those are set."""
        return self if self.keys is None else replace(self, keys=(*self.keys, *columns))

    def dropped(self, columns: Sequence[str]) -> list[str]:
        """Returns those of a table's columns that do not stay. Fails if one has the name of an added one."""
        if absent := [key for key in self.keys or () if key not in columns]:
            hint = suggestion(absent[0], columns)
            raise DataError(f"{self.section}.keys names {listing(absent)}, which the table lacks.{hint}")
        remedy = _PREFIX_REMEDY if self.section == "score" else "Drop or rename it."
        require_free(self.rules.outputs, columns, remedy)
        if self.keys is not None:
            return [name for name in columns if name not in self.keys]
        if self.replaces:
            return [one.name for one in self.model.features if not one.bins.reading.derivation]
        return []


def rules_of(fitted: BinnedModel | Card, settings: "Settings", model_hash: str | None = None) -> Rules:
    """The rules of `score` for a card, and those of `transform` for a model."""
    if isinstance(fitted, Card):
        return card_rules(fitted, settings.score, model_hash)
    return model_rules(fitted, settings.transform)


def model_rules(model: BinnedModel, settings: "TransformSettings") -> Rules:
    """The encoding of each feature, and its bin's label if that is asked for."""
    outputs: list[tuple[str, Output]] = []
    for position, feature in enumerate(model.features):
        term = Term.single(position, feature)
        stored = feature.stored is not None
        for suffix, values in model.encodings(feature).items():
            encoding = Lookup(term, tuple(values), "woe" if stored else None)
            outputs.append((f"{feature.name}_{suffix}", encoding))
        if settings.labels:
            labels = tuple(one.label for one in feature.bins.bins)
            outputs.append((f"{feature.name}_bin", Lookup(term, labels, "level" if stored else None)))
    require_free((name for name, _ in outputs), model.names)
    return Rules(model.features, dict(outputs))


def card_rules(card: Card, settings: "ScoreSettings", model_hash: str | None = None) -> Rules:
    """The score or the prediction, then any decision and grade, the points, the reasons and the hash."""
    points = tuple(map(Lookup, card.terms, card.points))
    prediction = Total(tuple(map(Lookup, card.terms, card.effects)), card.intercept.coefficient, card.link)
    outputs: list[tuple[str, Output]]
    if card.has_score:
        outputs = [("score", Total(points, bounds=card.score_bounds)), ("probability", prediction)]
    else:
        outputs = [("prediction", prediction)]
    score = settings.prefix + "score"
    if card.cutoff is not None:
        safe, risky = card.decision_labels or ("approve", "decline")
        outputs.append(("decision", Banding(score, (card.cutoff,), (risky, safe))))
    if card.grades is not None:
        outputs.append(("grade", Banding(score, card.grades.cuts, card.grades.names)))
    if isinstance(card, SegmentedCard):
        outputs.append((card.output, Lookup(card.terms[0], tuple(card.labels[0]))))
    if settings.points:
        outputs += _points(card, points)
    ranking = Ranking.of(shortfalls(card), card.reason_rules.summed, fallbacks(card))
    if card.has_reasons:
        outputs += _reasons(ranking, settings.reasons)
    elif settings.reasons not in (0, type(settings)().reasons):
        raise SettingsError(
            "This card was saved before those of a continuous target had reasons. "
            "Fit it again, or remove score.reasons."
        )
    if settings.model_hash and model_hash is not None:
        term = Term.single(0, card.model.features[0])
        outputs.append(("model_hash", Lookup(term, (model_hash,) * term.size)))
    outputs = [(settings.prefix + name, output) for name, output in outputs]
    require_free((name for name, _ in outputs), card.model.names, _PREFIX_REMEDY)
    return Rules(card.model.features, dict(outputs), ranking)


def _points(card: Card, points: Sequence[Lookup]) -> list[tuple[str, Output]]:
    """Each term's points. Segments share a feature's column, which is 0 in those that do not use it."""
    if not card.segments:
        return [(f"{part.term.name}_points", part) for part in points]
    names = [term.name for segment in card.segments for term in segment.card.terms]
    by_name = defaultdict(list)
    for name, part in zip(names, points[1:], strict=True):
        by_name[name].append(part)
    return [(f"{name}_points", Total(tuple(parts))) for name, parts in by_name.items()]


def _reasons(ranking: Ranking, count: int) -> list[tuple[str, Output]]:
    columns: dict[str, list[str | None]] = {"reason": [one.text for one in ranking.wordings]}
    if any(one.code is not None for one in ranking.wordings):
        columns["reason_code"] = [one.code for one in ranking.wordings]
    outputs: list[tuple[str, Output]] = []
    for name, texts in columns.items():
        for rank in range(count):
            unsaid = ranking.fallbacks if rank else 0
            values = (None,) * (1 + unsaid) + tuple(texts[unsaid:])
            outputs.append((f"{name}_{rank + 1}", NthReason(rank, values)))
    return outputs


def require_readable(features: Iterable[Binned], types: Mapping[str, str]) -> None:
    """Lists every column that is absent or of the wrong kind. An "empty" column suits any feature."""
    problems = []
    for feature in features:
        found = types.get(feature.name)
        if found is None:
            problems.append(f"{feature.name!r} is absent.{suggestion(feature.name, types)}")
        elif found != "empty" and not feature.bins.reads(found):
            problems.append(f"{feature.name!r} is {found}, but was fitted as {feature.bins.type}.")
    if problems:
        lines = "".join(f"\n  {problem}" for problem in problems)
        raise DataError(f"The model cannot read these columns. Add, rename or cast them:{lines}")


def require_free(added: Iterable[str], existing: Collection[str], remedy: str = "Drop or rename it.") -> None:
    """Spark and SQL ignore case in names, so this does too."""
    added = list(added)
    uses = Counter(name.lower() for name in (*added, *existing))
    if taken := [name for name in added if uses[name.lower()] > 1]:
        raise DataError(f"The table already has {listing(taken)}, which would be added. {remedy}")


def require_distinct(used: Iterable[str], existing: Iterable[str]) -> None:
    by_folded = defaultdict(list)
    for name in existing:
        by_folded[name.lower()].append(name)
    for twins in (by_folded[name.lower()] for name in used):
        if len(twins) > 1:
            raise DataError(
                f"The columns {listing(twins)} differ only in case, which Spark and SQL ignore. Rename one."
            )
