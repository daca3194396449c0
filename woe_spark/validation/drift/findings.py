"""What `monitor` warns of. The terminal, the JSON, the run record and the report all show this one list."""

import math
from collections.abc import Iterator, Mapping, Sequence

from woe_spark.binning.model import BinnedModel, WoeModel
from woe_spark.binning.target import Target
from woe_spark.errors import listing
from woe_spark.validation.results import Finding

from .compare import Drift
from .counter import MIN_CLASS_ROWS
from .development import Development
from .monitoring import Monitoring, Stability
from .other_kinds import MIN_LABELLED_ROWS, Errors
from .sampling import MATERIAL_GAP, critical_z, excess_p, fall_level

_MOST_NAMED = 3
_FLAGS = {"emptied": "Empty now, but not in training", "new": "Empty in training, but not now"}
# A class that should have had this many rows does not fall under MIN_CLASS_ROWS by chance.
_AMPLE_ROWS = 3 * MIN_CLASS_ROWS


def outcome_warnings(found: Monitoring, model: BinnedModel, target: Target) -> Iterator[str]:
    """A small table is no fault, unless it leaves a limit unchecked."""
    rows = found.overall
    if others := rows.other_label_rows:
        known = listing([*target.event, *target.non_event])
        yield f"{others:,} rows have a label other than {known}. They count only towards drift."
    if rows.new_classes:
        new = listing(rows.new_classes, 5)
        yield f"Training had no class {new}, so those rows count among the rest of every class."
    if not rows.labelled_rows or rows.enough_outcomes:
        return
    if "min_gini" in found.limits:
        yield f"The table has {_too_few(target)}, so min_gini is not applied."
    elif isinstance(model, WoeModel) and rows.labelled_rows * _rarer_share(model) >= _AMPLE_ROWS:
        yield f"The table has {_too_few(target)}, though its size should give more. Check the target."


def outcome_notes(found: Monitoring, target: Target) -> Iterator[str]:
    few = [period for period, one in found.slices() if one.labelled_rows and not one.enough_outcomes]
    if few:
        where = "The table has" if few[0] is None else f"The period(s) {listing(few, 5)} have"
        yield f"{where} {_too_few(target)}."


def _too_few(target: Target) -> str:
    needed = f"{MIN_CLASS_ROWS} of each class" if target.kind == "binary" else MIN_LABELLED_ROWS
    return f"too few labelled rows to judge how well they are ranked, which takes {needed}"


def _rarer_share(model: WoeModel) -> float:
    return min(model.totals.non_events, model.totals.events) / model.totals.weight


def performance_warnings(found: Monitoring) -> Iterator[str]:
    """Over all rows or, failing that, in some periods."""
    periods = found.periods or {}
    if figures := _fall(found.overall, found.development):
        yield f"Gini is clearly below development: {figures}."
    elif named := [name for name, one in periods.items() if _fall(one, found.development)]:
        yield f"Gini is clearly below development in the period(s) {listing(named, 5)}."
    if figures := _gap(found.overall):
        yield f"The card is miscalibrated: {figures}."
    elif named := [name for name, one in periods.items() if _gap(one)]:
        yield f"The card is miscalibrated in the period(s) {listing(named, 5)}."
    if of_grades := _grade_warnings(found.overall):
        yield from of_grades
    elif named := [name for name, one in periods.items() if _grade_warnings(one)]:
        yield f"There are clearly more events than the PDs explain in the period(s) {listing(named, 5)}."


def _fall(rows: Stability, before: Development | None) -> str | None:
    now = rows.score and rows.score.performance
    if not (before and now and rows.enough_outcomes) or now.gini is None or now.gini_se is None:
        return None
    if rows.backtests and rows.backtests.auc_test:
        has_fallen = rows.backtests.auc_test.has_fallen
    else:
        margin = critical_z(fall_level(rows.significance)) * math.hypot(now.gini_se, before.gini_se or 0)
        has_fallen = before.gini - now.gini > max(margin, MATERIAL_GAP * before.gini)
    return f"it is {now.gini:.3f}, against {before.gini:.3f}" if has_fallen else None


def _gap(rows: Stability) -> str | None:
    found = rows.score and rows.score.performance
    if not (found and found.miscalibrated):
        return None
    if isinstance(found, Errors):
        return f"its mean error is {found.mean_error:+.4g}"
    expected = found.expected_event_rate
    return f"it predicts an event rate of {expected:.2%}, and {found.event_rate:.2%} is observed"


def _grade_warnings(rows: Stability) -> list[str]:
    return list(rows.backtests.grades.warnings()) if rows.backtests and rows.backtests.grades else []


def drift_findings(found: Monitoring) -> Iterator[Finding]:
    """The score, then the features that moved most."""
    by_subject: dict[str | None, dict[str | None, Drift]] = {}
    slices = dict(found.slices())
    for period, rows in slices.items():
        for name, drift in rows.subjects():
            by_subject.setdefault(name, {})[period] = drift
    for name in sorted(by_subject, key=lambda name: (name is not None, -by_subject[name][None].psi)):
        if text := " ".join(_concerns(by_subject[name], slices)):
            yield Finding(f"The score: {text}") if name is None else Finding(text, name)


def _concerns(by_period: Mapping[str | None, Drift], slices: Mapping[str | None, Stability]) -> Iterator[str]:
    overall = by_period[None]
    if dead := [
        period for period, one in by_period.items() if _is_dead(one, slices[period].subject_significance)
    ]:
        where = "" if None in dead else f" {_places(dead)}"
        yield (
            f"It is missing in every row{where}, against {overall.baseline_missing_share:.1%} in training. "
            "Check its feed."
        )
        if None in dead:
            return
    real = {period: one for period, one in by_period.items() if slices[period].is_beyond_sampling(one)}
    if shifts := {period: one for period, one in real.items() if one.has_shifted}:
        worst = max(shifts.values(), key=lambda one: one.psi)
        peak = "a PSI of" if len(shifts) == 1 else "a PSI of up to"
        yield f"Shifted {_places(list(shifts))}, with {peak} {worst.psi:.3f} ({worst.band})."
    if reversals := [period for period, one in by_period.items() if slices[period].is_reversed(one)]:
        yield f"Its risk runs against training {_places(reversals)}."
    for flag, meaning in _FLAGS.items() if overall.beyond_sampling else ():
        if labels := [one.bin[:40] for one in overall.bins if one.flag == flag]:
            yield f"{meaning}: {_first_of(labels, 'bin')}."


def _is_dead(drift: Drift, level: float) -> bool:
    """Its own test, as missing values may share a bin with others and then leave the PSI low."""
    if drift.missing_share < 1:
        return False
    return excess_p(drift.effective_rows, 1, drift.baseline_missing_share) < level


def _places(periods: Sequence[str | None]) -> str:
    named = [period[:40] for period in periods if period is not None]
    places = ["overall"] * (None in periods) + [f"in {_first_of(named, 'period')}"] * bool(named)
    return " and ".join(places)


def _first_of(names: Sequence[str], noun: str) -> str:
    rest = len(names) - _MOST_NAMED
    listed = ", ".join(names[:_MOST_NAMED])
    return f"{listed} and {rest:,} more {noun}{'s' * (rest > 1)}" if rest > 0 else listed
