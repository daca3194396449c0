"""Joins missing and special values to other bins, where the settings ask for that."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from woe_spark.errors import SettingsError, listing
from woe_spark.scans.arrays import Floats
from woe_spark.values.value_text import level_text, parse_number

from .bins import Bins
from .recipe import Recipe
from .woe import Weighted


def with_merges(bins: Bins, tallies: Floats, recipe: Recipe, totals: Weighted) -> Bins:
    labels = [one.label for one in bins.parts]
    if twice := [label for label, times in Counter(labels).items() if times > 1]:
        raise SettingsError(f"{recipe.name!r} would have two bins named {listing(twice)}. Rename the group.")
    asked, missing = recipe.rules.merge_special, bins.missing
    special = labels[bins.regular : missing]
    if "merge_special" in recipe.own and (unknown := asked.keys() - {"*", *special}):
        known = listing(special) or "no special bin"
        raise SettingsError(f"merge_special names {listing(unknown)}, but {recipe.name!r} has {known}.")
    wishes = {part: asked.get(labels[part], asked.get("*")) for part in range(bins.regular, missing)}
    wishes[missing] = recipe.rules.merge_missing
    rates = totals.profiles(tallies)
    merges = {}
    for part, wish in wishes.items():
        distances = np.abs(rates[: bins.regular] - rates[part]).sum(axis=1).round(9)
        if wish == "nearest" and not np.isnan(distances).all():
            merges[part] = int(np.nanargmin(distances))
        elif wish not in (None, "nearest") and wish is not False:
            merges[part] = _named_bin(wish, bins, recipe.name)
    # A special value that joins the missing bin follows it wherever that goes.
    merges = {part: merges.get(into, into) for part, into in merges.items() if into != part}
    if merges.keys() & merges.values():
        raise SettingsError(f"The merges of {recipe.name!r} run in a circle or a chain. Name the final bin.")
    return replace(bins, merges=tuple(merges.items()))


def _named_bin(wish: Any, bins: Bins, feature: str) -> int:
    """A bin named by its label, or by a value that falls in it."""
    labels = [one.label for one in bins.parts]
    if wish in labels:
        return labels.index(wish)
    if (text := level_text(wish, bins.type)) in bins.listed:
        return bins.listed[text]
    if bins.cuts is not None and wish is not True and (number := parse_number(wish, bins.type)) is not None:
        return int(bins.assign_numbers(np.array([number]))[0])
    raise SettingsError(
        f"{feature!r} has no bin {wish!r} to merge into. "
        f'Give "nearest", a value that falls in the bin, or one of {listing(labels)}.'
    )
