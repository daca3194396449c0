"""What the page shows, as JSON. The page lays it out, and computes no figure of its own."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from woe_spark.binning.counts import FeatureCounts
from woe_spark.binning.feature import tally_bins
from woe_spark.binning.kinds import Binary
from woe_spark.binning.kinds.kind import EVENTS, NON_EVENTS, ROWS
from woe_spark.binning.woe import information, ratio, strength, weight_of_evidence
from woe_spark.errors import listing
from woe_spark.results import Document
from woe_spark.scans.batch import Floats

from .draft import Draft
from .scales import BARS, ScaleName, scale_of

MAX_SHOWN_BINS = 200
MAX_SHOWN_LEVELS = 200
_COURSES = {
    "ascending": "rise steadily",
    "descending": "fall steadily",
    "peak": "rise to one peak",
    "valley": "fall to one valley",
    None: "follow a trend",
}


def list_entry(draft: Draft, start: Draft) -> Document:
    feature = draft.feature
    codes = {finding.code for finding in feature.findings}
    flags = {
        "leak": "suspected_leak" in codes,
        "trend": draft.against_trend,
        "thin": feature.thin.any(),
        "empty": draft.empty,
        "small": any(draft.small[: draft.bins.regular]) and not feature.stored,
        "check": codes - {"suspected_leak"},
    }
    return {
        "name": feature.name,
        "iv": draft.origin.model.strength(feature),
        "regular": draft.bins.regular,
        "flags": [name for name, raised in flags.items() if raised],
        "edited": draft.differs_from(start),
    }


def feature_view(draft: Draft, start: Draft, scale: ScaleName, find: str) -> Document:
    """`find` is text that the levels shown must contain."""
    model = draft.origin.model
    feature = draft.feature
    bins = draft.bins
    view = list_entry(draft, start) | {
        "start_iv": model.strength(start.feature),
        "strength": strength(model.strength(feature)),
        "type": bins.type,
        "trend": feature.trend,
    }
    if feature.stored:
        return view | {"fixed": f"Its {bins.stored_levels:,} levels are more than the saved counts keep."}
    holdout, holdout_iv = _holdout(draft)
    uncertain_rows = int(max((row["uncertain_rows"] for row in holdout), default=0))
    view |= {
        "holdout_iv": holdout_iv,
        "holdout_exact": not uncertain_rows,
        "bins": _bin_rows(draft, holdout),
        "warnings": _warnings(draft, uncertain_rows),
        "search": {key: draft.setting(key) for key in ("trend", "min_bins", "max_bins")},
        "has_order": bins.cuts is not None or draft.is_ordered,
        "note": draft.rules.get("note", ""),
    }
    return view | (_levels_chart(draft, find) if bins.cuts is None else _ranges_chart(draft, scale))


def _bin_rows(draft: Draft, holdout: list[Document]) -> list[Document]:
    model = draft.origin.model
    feature = draft.feature
    bins = draft.bins
    counted = model.sign * weight_of_evidence(*feature.classes, Binary.cast(model.totals), feature.shrinkage)
    shares = feature.counts / feature.counts.sum()
    rates = feature.event_rates
    ivs = model.bin_strengths(feature)
    guests = dict(bins.merges)
    rows = []
    for part, own in enumerate(bins.parts):
        if part in guests or MAX_SHOWN_BINS <= part < bins.regular:
            continue
        index = bins.bin_of_part[part]
        label = bins.bins[index].label
        marks = [feature.flag(index)]
        if feature.thin[index]:
            marks.append("thin")
        elif draft.small[index] and part < bins.regular:
            marks.append("small")
        if index in draft.against_trend:
            marks.append("trend")
        row = {
            "label": label,
            "own_label": own.label,
            "part": part,
            "kind": own.kind,
            "guests": [bins.parts[guest].label for guest, host in bins.merges if host == part],
            "count": feature.non_events[index] + feature.events[index],
            "share": shares[index],
            "events": feature.events[index],
            "rate": _figure(rates[index]),
            "woe": feature.woe[index],
            "card_woe": draft.card_woe[index],
            "counted_woe": counted[index],
            "by_hand": label in draft.rules.get("woe", {}),
            "iv": ivs[index],
            "marks": [mark for mark in marks if mark],
        }
        rows.append(row | {"holdout": holdout[index]} if holdout else row)
    return rows


def _holdout(draft: Draft) -> tuple[list[Document], float | None]:
    """Returns the holdout's figures for each bin and its IV, or nothing if its counts cannot give them."""
    holdout = draft.origin.holdout
    bins = draft.bins
    if holdout is None or draft.feature.name not in holdout.names:
        return [], None
    saved = holdout.feature(draft.feature.name)
    counts = saved.as_levels() if bins.cuts is None else saved.as_histogram(np.empty(0))
    if counts is None:
        return [], None
    totals = Binary.cast(holdout.totals)
    tallies = tally_bins(counts, bins)
    rows, non_events, events = tallies.T[:3]
    woe = np.full(len(bins), np.nan)
    if totals.non_events and totals.events:
        woe = weight_of_evidence(non_events, events, totals)
    with np.errstate(invalid="ignore"):
        iv = information(non_events, events, woe, totals).sum()
    shown = np.where(rows > 0, draft.origin.model.sign * woe, np.nan)
    figures = [
        _tally(tally) | {"woe": _figure(own_woe), "uncertain_rows": uncertain}
        for tally, own_woe, uncertain in zip(tallies, shown, _uncertain_rows(counts, draft), strict=True)
    ]
    return figures, _figure(iv)


def _uncertain_rows(counts: FeatureCounts, draft: Draft) -> Floats:
    """By bin, the most rows that may be misplaced, because a cut runs through a cell of the holdout."""
    bins = draft.bins
    rows = np.zeros(len(bins))
    cells = counts.histogram
    if cells is None:
        if counts.tail_levels and (unknown := [i for v, i in bins.listed.items() if v not in counts.levels]):
            rows[[*unknown, bins.other]] = counts.tail[ROWS]
        return rows
    mixed = cells[cells.low < cells.high]
    # Each bin that reaches into a cell holds one of its ends, a special value, or a number at a cut.
    cuts = np.array([*(bins.cuts or ()), *bins.limits])
    inner = [*cuts, *np.nextafter(cuts, np.inf), *np.nextafter(cuts, -np.inf), *draft.spec.special_numbers]
    points = np.concatenate([mixed.low, mixed.high, inner])
    cell = np.searchsorted(mixed.low, points, "right") - 1
    inside = points <= np.append(mixed.high, np.nan)[cell]
    cell, reached = np.divmod(
        np.unique(cell[inside] * len(bins) + bins.assign_numbers(points[inside])), len(bins)
    )
    shared = np.bincount(cell, minlength=len(mixed))[cell] > 1
    np.add.at(rows, reached[shared], mixed.tallies[cell[shared], ROWS])
    return rows


def _warnings(draft: Draft, uncertain_rows: int) -> list[str]:
    labels = [one.label[:40] for one in draft.bins.bins]
    regular = draft.bins.regular
    warnings = []
    # A trend that was asked for is already among the feature's own warnings.
    if draft.against_trend and draft.setting("trend") == "auto":
        turns = listing((labels[index] for index in draft.against_trend), 3)
        warnings.append(f"The event rate does not {_COURSES[draft.wanted_trend]}: it turns at {turns}.")
    if thin := [labels[index] for index in np.flatnonzero(draft.feature.thin)]:
        warnings.append(f"Thin, with too few rows for the WOE to be trusted: {listing(thin, 3)}.")
    both = zip(labels, draft.card_woe, draft.feature.woe, strict=True)
    for label, cautious, counted in [one for one in both if one[1] != one[2]][:3]:
        warnings.append(
            f"The card gives {label!r} a cautious WOE of {cautious:.3f}, not the counted {counted:.3f}."
        )
    small = [labels[index] for index in range(regular) if draft.small[index] and labels[index] not in thin]
    if small:
        warnings.append(f"Small, with under {draft.small_share * 100:g}% of the rows: {listing(small, 3)}.")
    if draft.empty:
        empty = listing((labels[index] for index in draft.empty), 3)
        warnings.append(f"Empty, with no rows to give it a WOE: {empty}. Merge it with a neighbour.")
    if uncertain_rows:
        warnings.append(
            f"Holdout figures marked ≈ may be out by up to {uncertain_rows:,} row(s): its saved counts are "
            "not exact at those edges. The next run counts them exactly."
        )
    if regular > MAX_SHOWN_BINS:
        warnings.append(f"Only the first {MAX_SHOWN_BINS} of {regular:,} bins are shown. Search for fewer.")
    return [*warnings, *draft.feature.warnings]


def _ranges_chart(draft: Draft, name: ScaleName) -> Document:
    axis = draft.axis
    cells = draft.axis.cells
    scale = scale_of(axis, name)
    bars = []
    for first, end in pairwise(scale.boundaries.tolist()):
        ends = (cells.low[first], cells.high[end - 1]) if first < end else ()
        label = " to ".join(dict.fromkeys(map(axis.text, ends)))
        bars.append({"label": label} | _tally(cells.tallies[first:end].sum(axis=0)))
    return {
        "bars": bars,
        "ticks": [{"at": at, "text": axis.text(value)} for at, value in scale.ticks()],
        "cuts": [{"at": scale.position(cut), "text": axis.text(cut)} for cut in draft.bins.cuts or ()],
        "has_scales": len(cells) > BARS,
    }


def _levels_chart(draft: Draft, find: str) -> Document:
    """The most frequent levels, bin by bin."""
    counts = draft.counts
    bins = draft.bins
    listed = bins.unmerged.listed
    other = len(bins.parts) - 1
    names = list(counts.levels)
    tallies = counts.level_tallies
    weights = tallies[:, NON_EVENTS] + tallies[:, EVENTS]
    parts = np.array([listed.get(name, other) for name in names], np.int64)
    ordinary = ((parts < min(bins.regular, MAX_SHOWN_BINS)) | (parts == other)) & np.array(
        [find.casefold() in name.casefold() for name in names], bool
    )
    frequent = np.argsort(-weights, kind="stable")
    shown = frequent[ordinary[frequent]][:MAX_SHOWN_LEVELS]
    within = ratio(tallies[:, EVENTS], weights)
    if draft.is_ordered:
        order = {level: place for place, level in enumerate(listed)}
        within = np.array([order.get(name, 0) for name in names])
    shown = shown[np.lexsort((within[shown], parts[shown]))]
    hidden = np.bincount(parts, minlength=other + 1) - np.bincount(parts[shown], minlength=other + 1)
    hidden[other] += counts.tail_levels
    return {
        "bars": [{"label": names[i], "part": int(parts[i])} | _tally(tallies[i]) for i in shown],
        "hidden_levels": {str(part): int(hidden[part]) for part in np.flatnonzero(hidden)},
        "levels": len(names) + counts.tail_levels,
        "order": _level_order(draft),
    }


def _level_order(draft: Draft) -> list[str]:
    """The levels for the user to put in order, or none if they are not text or are too many."""
    bins = draft.bins
    special = {level for _, levels in bins.special for level in levels}
    known = draft.counts.levels
    listed = dict.fromkeys([*draft.rules.get("order", ()), *bins.listed, *known])
    levels = [level for level in listed if level in known and level not in special]
    return levels if bins.type == "text" and 1 < len(levels) <= MAX_SHOWN_LEVELS else []


def _tally(tally: Floats) -> Document:
    count = float(tally[NON_EVENTS] + tally[EVENTS])
    events = float(tally[EVENTS])
    return {"count": count, "events": events, "rate": events / count if count else None}


def _figure(number: Any) -> float | None:
    return None if math.isnan(number) else float(number)
