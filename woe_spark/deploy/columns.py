"""The columns that applying a model reads and adds, whichever engine does it."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from woe_spark.errors import DataError, listing, suggestion
from woe_spark.scorecard.terms import Binned, Term

from .rules import Lookup, Rules

if TYPE_CHECKING:
    from woe_spark.settings import ScoreSettings

PREFIX_REMEDY = "Rename it, or set score.prefix."


def label_column(feature: Binned) -> str:
    return f"{feature.name}_bin"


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


def dropped_columns(
    columns: Sequence[str],
    features: Iterable[Binned],
    keys: Sequence[str] | None,
    replace: bool,
    setting: str = "transform.keys",
) -> list[str]:
    """The input columns that `transform` or `score` was asked to leave out."""
    if keys is None:
        return [feature.name for feature in features] if replace else []
    if absent := [key for key in keys if key not in columns]:
        hint = suggestion(absent[0], columns)
        raise DataError(f"{setting} names {listing(absent)}, which the table lacks.{hint}")
    return [name for name in columns if name not in keys]


def dropped_by_score(columns: Sequence[str], settings: "ScoreSettings") -> list[str]:
    return dropped_columns(columns, (), settings.keys, False, "score.keys")


def with_model_hash(rules: Rules, settings: "ScoreSettings", model_hash: str) -> Rules:
    """A card's rules with one more output, the same in every bin, if the settings ask for it."""
    if not settings.model_hash:
        return rules
    term = Term.single(0, rules.features[0])
    added = {f"{settings.prefix}model_hash": Lookup(term, (model_hash,) * term.size)}
    return dataclasses.replace(rules, outputs=rules.outputs | added)
