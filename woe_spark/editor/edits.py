"""What can be done to a feature. An edit gives the new draft, and anything that the user should be told."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import FiniteFloat, GetPydanticSchema, NonNegativeInt, validate_call

from woe_spark.binning.bins import Bins
from woe_spark.errors import SettingsError, listing, suggestion
from woe_spark.scans.feature_types import ORDERED_TYPES, level_text, parse_number
from woe_spark.settings.binning import MAX_BINS, Trend

from .draft import Draft
from .scales import ScaleName, exact_cut, scale_of

# Only what the page sends is validated. Older versions of pydantic fail on the fields of a draft.
_Draft = Annotated[Draft, GetPydanticSchema(lambda _, schema_of: schema_of(Any))]
_EXAMPLES = {"number": "12500.5", "date": "2025-01-31", "timestamp": "2025-01-31 18:00"}
_MAX_WOE = 20
_MAX_NOTE = 10_000
# A comma between two digits may be a decimal mark or a thousands separator, so it parts no values.
_BETWEEN_VALUES = re.compile(r";|,(?!\d)|(?<!\d),")


class Edited(NamedTuple):
    draft: Draft
    notice: str = ""


EDITS: dict[str, Callable[..., Edited]] = {}


def _edit(function: Callable[..., Edited]) -> Callable[..., Edited]:
    EDITS[function.__name__] = validate_call(function)
    return function


@_edit
def type_cut(draft: _Draft, text: str, index: NonNegativeInt | None = None) -> Edited:
    """Adds a cut, or moves the one at `index`."""
    _require_ranges(draft, index)
    typed = _number(draft, text)
    axis = draft.axis
    lowest, highest = draft.bins.limits
    if not lowest < typed < highest:
        raise SettingsError(f"A cut must lie between {axis.text(lowest)} and {axis.text(highest)}.")
    cut = exact_cut(axis, typed)
    moved = f"The counts are not exact at {axis.text(typed)}, so the cut went to {axis.text(cut)}."
    return Edited(_with_cut(draft, cut, index), "" if cut == typed else moved)


@_edit
def place_cut(
    draft: _Draft, scale: ScaleName, at: FiniteFloat, reach: FiniteFloat, index: NonNegativeInt | None = None
) -> Edited:
    """Adds or moves a cut to the roundest exact place within `reach` of the chart's position `at`."""
    _require_ranges(draft, index)
    cut = scale_of(draft.axis, scale).cut_near(at, abs(reach))
    return Edited(_with_cut(draft, cut if index is None else _between_neighbours(draft, cut, index), index))


@_edit
def step_cut(
    draft: _Draft, scale: ScaleName, index: NonNegativeInt, step: Literal[-1, 1], fine: bool = False
) -> Edited:
    """Moves a cut by a bar of the chart, or by one cell of the counts."""
    now = _require_ranges(draft, index)[index]
    axis = draft.axis
    ruler = scale_of(axis, scale)
    cut = ruler.cut_near(round(ruler.position(now)) + step, 0.1)
    if fine or (axis.boundary(cut) - axis.boundary(now)) * step <= 0:
        boundary = axis.boundary(now) + step
        cut = axis.cut(boundary) if 0 < boundary < len(axis.cells) else now
    return Edited(_with_cut(draft, _between_neighbours(draft, cut, index), index))


@_edit
def remove_cut(draft: _Draft, text: str) -> Edited:
    """Names the cut by its value, because its position changes when a typed cut passes it."""
    cuts = [draft.axis.text(cut) for cut in _require_ranges(draft, None)]
    wanted = draft.axis.text(_number(draft, text))
    if wanted not in cuts:
        raise SettingsError(f"There is no cut at {wanted} any longer, so none was removed.")
    return merge_next(draft, cuts.index(wanted))


@_edit
def merge_next(draft: _Draft, index: NonNegativeInt) -> Edited:
    """Joins a bin and the next. For ranges, that removes the cut at `index`."""
    bins = draft.bins
    if index >= bins.regular - 1:
        raise SettingsError("That bin has no next one to merge with.")
    if bins.cuts is None:
        joined = _in_order(draft, [*bins.groups[index], *bins.groups[index + 1]])
        new = replace(bins, groups=(*bins.groups[:index], joined, *bins.groups[index + 2 :]))
    else:
        new = replace(bins, cuts=bins.cuts[:index] + bins.cuts[index + 1 :])
    return Edited(draft.with_bins(_keeping_merges(bins, new, lambda host: host - (host > index))))


@_edit
def move_levels(draft: _Draft, levels: list[str], to: NonNegativeInt | Literal["new", "other"]) -> Edited:
    if draft.bins.cuts is not None or (isinstance(to, int) and to >= draft.bins.regular):
        raise SettingsError("Levels can only move into a group of levels.")
    known = [_level(draft, level) for level in levels]
    return Edited(draft.with_bins(_regrouped(draft, known, to)))


@_edit
def set_order(draft: _Draft, levels: list[str]) -> Edited:
    """Groups the levels again, joining only neighbours in this order."""
    if draft.bins.type != "text" or not levels:
        raise SettingsError("Only the levels of a text feature can be put in order.")
    ordered = draft.with_rules(order=[_level(draft, level) for level in levels])
    return Edited(ordered.searched(), "The levels were grouped again, with only neighbours joined.")


@_edit
def declare_special(draft: _Draft, values: list[str]) -> Edited:
    """Gives each value a bin of its own. A text may list several values."""
    bins = draft.bins
    values = _listed(draft, values)
    if bins.cuts is None:
        texts = [_level(draft, value) for value in values]
        bins = _regrouped(draft, texts, "other")
    else:
        texts = [draft.axis.text(_number(draft, value, finite=False)) for value in values]
    texts = list(dict.fromkeys(texts))
    if known := [text for text in texts if text in bins.listed]:
        raise SettingsError(f"{listing(known)} is special already.")
    new = replace(bins, special=(*bins.special, *((None, (text,)) for text in texts)))
    edited = draft.with_bins(_keeping_merges(bins, new))
    absent = [text for text in texts if not edited.feature.rows[edited.bins.listed[text]]]
    return Edited(edited, f"No row has the value {listing(absent)}, so its bin is empty." if absent else "")


def with_special_where_held(draft: Draft, values: list[str]) -> Draft:
    """Declares those of the values that the feature holds, and that are not special yet."""
    for value in _listed(draft, values):
        try:
            declared = declare_special(draft, [value]).draft
        except SettingsError:
            continue
        if declared.feature.rows[declared.bins.listed[declared.bins.special[-1][1][0]]]:
            draft = declared
    return draft


@_edit
def undeclare_special(draft: _Draft, label: str) -> Edited:
    bins = draft.bins
    index = _part(bins, label, "special") - bins.regular
    new = _keeping_merges(bins, replace(bins, special=bins.special[:index] + bins.special[index + 1 :]))
    if bins.cuts is None:
        grouped = replace(new, groups=(*new.groups, bins.special[index][1]))
        new = _keeping_merges(new, grouped)
    return Edited(draft.with_bins(new))


@_edit
def merge_into(draft: _Draft, label: str, into: NonNegativeInt | None) -> Edited:
    """Joins missing values or a special bin to the part at `into`, or sets them apart again."""
    bins = draft.bins
    guest = _part(bins, label, "special", "missing")
    if into is not None and into >= len(bins.parts):
        raise SettingsError("There is no such bin to merge into.")
    merges = {part: host for part, host in bins.merges if part != guest}
    if into is not None and (into := merges.get(into, into)) != guest:
        merges = {part: into if host == guest else host for part, host in merges.items()} | {guest: into}
    return Edited(draft.with_bins(replace(bins, merges=tuple(sorted(merges.items())))))


@_edit
def search(draft: _Draft, trend: Trend, min_bins: int, max_bins: int) -> Edited:
    if not 1 <= min_bins <= max_bins <= MAX_BINS:
        raise SettingsError(f"Ask for between 1 and {MAX_BINS} bins, with the smaller number first.")
    found = draft.searched(trend=trend, min_bins=min_bins, max_bins=max_bins)
    return Edited(found, "The search found the same bins." if found.bins == draft.bins else "")


@_edit
def set_woe(draft: _Draft, label: str, text: str) -> Edited:
    """Empty text gives the bin its counted WOE back."""
    if label not in [one.label for one in draft.bins.bins]:
        raise SettingsError(f"There is no bin {label!r}.")
    by_hand = {key: value for key, value in draft.rules.get("woe", {}).items() if key != label}
    if text.strip():
        woe = parse_number(text.replace("−", "-"), "number")
        if woe is None or not math.isfinite(woe):
            raise SettingsError(f"{text!r} is not a number. Write a WOE like -0.25.")
        if abs(woe) > _MAX_WOE:
            raise SettingsError(f"A WOE lies between -{_MAX_WOE} and {_MAX_WOE}. Most are between -2 and 2.")
        by_hand[label] = woe
    return Edited(draft.with_rules(woe=by_hand or None))


@_edit
def write_note(draft: _Draft, text: str) -> Edited:
    if len(text) > _MAX_NOTE:
        raise SettingsError(f"A note has at most {_MAX_NOTE:,} characters. Shorten it.")
    return Edited(draft.with_rules(note=text.strip() or None))


def _require_ranges(draft: Draft, index: int | None) -> tuple[float, ...]:
    cuts = draft.bins.cuts
    if cuts is None or (index is not None and index >= len(cuts)):
        raise SettingsError(f"{draft.feature.name!r} has no such cut.")
    if len(draft.axis.cells) < 2:
        raise SettingsError("There are not two values to cut between.")
    return cuts


def _number(draft: Draft, text: str, finite: bool = True) -> float:
    kind = draft.bins.type
    number = parse_number(text.strip().replace("−", "-"), kind)
    if number is None or (finite and math.isinf(number)):
        raise SettingsError(f"{text!r} is not a {kind}. Write it like {_EXAMPLES[kind]}.")
    return number


def _listed(draft: Draft, texts: list[str]) -> list[str]:
    """Splits lists such as "-9, -8". A level that has a comma in it stays whole."""
    values: list[str] = []
    for text in texts:
        is_level = text in draft.counts.levels
        values += [text] if is_level else filter(None, map(str.strip, _BETWEEN_VALUES.split(text)))
    return values


def _level(draft: Draft, text: str) -> str:
    level = level_text(text, draft.bins.type)
    known = draft.counts.levels
    if level not in known and level not in draft.bins.listed:
        raise SettingsError(f"The counts have no level {text!r}.{suggestion(text, known)}")
    return level


def _part(bins: Bins, label: str, *kinds: str) -> int:
    for index, part in enumerate(bins.parts):
        if part.label == label and part.kind in kinds:
            return index
    raise SettingsError(f"There is no {' or '.join(kinds)} bin {label!r}.")


def _between_neighbours(draft: Draft, cut: float, index: int) -> float:
    """A moving cut stops a cell short of the next."""
    axis = draft.axis
    cuts = draft.bins.cuts or ()
    first = axis.boundary(cuts[index - 1]) + 1 if index else 1
    last = (axis.boundary(cuts[index + 1]) if index + 1 < len(cuts) else len(axis.cells)) - 1
    if first > last:
        return cuts[index]
    wanted = axis.boundary(cut)
    return cut if first <= wanted <= last else axis.cut(min(max(wanted, first), last))


def _with_cut(draft: Draft, cut: float, instead_of: int | None) -> Draft:
    bins = draft.bins
    others = [other for index, other in enumerate(bins.cuts or ()) if index != instead_of]
    if cut in others:
        raise SettingsError(f"There is a cut at {draft.axis.text(cut)} already.")
    cuts = tuple(sorted([*others, cut]))

    def moved(host: int) -> int:
        without = host - (instead_of is not None and host > instead_of)
        return host if cuts.index(cut) == instead_of else without + (without > cuts.index(cut))

    return draft.with_bins(_keeping_merges(bins, replace(bins, cuts=cuts), moved))


def _regrouped(draft: Draft, levels: list[str], to: int | str) -> Bins:
    bins = draft.bins
    moving = dict.fromkeys(levels)
    if special := [level for _, values in bins.special for level in values if level in moving]:
        raise SettingsError(f"{listing(special)} is special. Make it an ordinary value first.")
    groups = [[level for level in group if level not in moving] for group in (*bins.groups, ())]
    if to != "other":
        index = to if isinstance(to, int) else -1
        groups[index] = [*_in_order(draft, [*groups[index], *moving])]
    kept = {old: new for new, old in enumerate(i for i, group in enumerate(groups) if group)}
    new_bins = replace(bins, groups=tuple(tuple(group) for group in groups if group))
    return _keeping_merges(bins, new_bins, kept.get)


def _in_order(draft: Draft, levels: Sequence[str]) -> tuple[str, ...]:
    kind = draft.bins.type
    if kind in ORDERED_TYPES:
        return tuple(sorted(levels, key=lambda level: (parse_number(level, kind), level)))
    places = {level: place for place, level in enumerate(draft.rules.get("order", ()))}
    return tuple(sorted(levels, key=lambda level: (places.get(level, len(places)), level)))


def _keeping_merges(old: Bins, new: Bins, moved: Callable[[int], int | None] = int) -> Bins:
    """`moved` says where each range or group went. A merge ends when either of its bins has gone."""
    by_label = {part.label: index for index, part in enumerate(new.parts) if index >= new.regular}

    def now(part: int) -> int | None:
        return moved(part) if part < old.regular else by_label.get(old.parts[part].label)

    pairs = [(now(part), now(into)) for part, into in old.merges]
    return replace(new, merges=tuple((a, b) for a, b in pairs if a is not None and b is not None))
