"""What `monitor` warns of, and its limits. Both take more than sampling explains."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from woe_spark.binning.model import BinnedModel
from woe_spark.binning.target import Target
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.findings import Finding, Severity
from woe_spark.metrics.significance import binomial_p, critical_z
from woe_spark.scorecard.distribution import MIN_CLASS_ROWS
from woe_spark.settings import MonitorSettings

from .drift import MIN_LABELLED_ROWS, Drift
from .monitoring import History, Stability, Subject, fall_level
from .scores import Development, ScoreDrift, ScoreShift

_MOST_NAMED = 3
_MOST_PLACES = 4
_FLAGS = {"emptied": "Empty now, but not in training", "new": "Empty in training, but not now"}
# A class that should have had this many rows does not fall under MIN_CLASS_ROWS by chance.
_AMPLE_ROWS = 3 * MIN_CLASS_ROWS
# A term accounts for a shift in points if it moved by this share of the largest move.
_ACCOUNTS_FOR = 0.2


def label_findings(
    history: History, model: BinnedModel, target: Target, settings: MonitorSettings
) -> Iterator[Finding]:
    """Report labels that cannot be used. A small table is no fault, unless it leaves a limit unchecked."""
    rows = history.overall
    if rows.other_label_rows:
        known = listing([*target.event, *target.non_event])
        text = (
            f"{rows.other_label_rows:,} rows have a label other than {known}. They count only towards drift."
        )
        action = "If they are outcomes, add their labels to target.event or target.non_event."
        yield Finding("other_labels", Severity.WARNING, text, action=action)
    shares = [name for name in rows.outcomes if name.startswith("share_")]
    if new := [name.removeprefix("share_") for name in shares if f"baseline_{name}" not in rows.outcomes]:
        text = f"Training had no class {listing(new, 5)}, so those rows count among the rest of every class."
        yield Finding("new_classes", Severity.WARNING, text, action="Fit again with the new classes.")
    if not rows.labelled_rows:
        if settings.development_auc is not None:
            text = "No row has an outcome, so monitor.development_auc is not tested."
            yield Finding("limit_not_applied", Severity.WARNING, text, action="Add the target to the table.")
        return
    if rows.enough_outcomes:
        return

    rarer_share = min(model.totals.class_weights) / model.totals.weight
    if settings.min_gini is not None:
        text = f"The table has {_too_few(model)}, so min_gini is not applied."
        yield Finding(
            "limit_not_applied", Severity.WARNING, text, action="Monitor more labelled rows at once."
        )
    elif model.kind.has_events and rows.labelled_rows * rarer_share >= _AMPLE_ROWS:
        text = f"The table has {_too_few(model)}, though its size should give more."
        yield Finding("class_too_rare", Severity.WARNING, text, action="Check the target.")


def label_notes(history: History, model: BinnedModel) -> Iterator[str]:
    """Say where ranking could not be judged, through no fault of the rows."""
    few = [
        period for period, one in history.slices().items() if one.labelled_rows and not one.enough_outcomes
    ]
    if few:
        where = "The table has" if few[0] is None else f"The period(s) {listing(few, 5)} have"
        yield f"{where} {_too_few(model)}."


def _too_few(model: BinnedModel) -> str:
    needed = f"{MIN_CLASS_ROWS} of each class" if model.kind.has_events else MIN_LABELLED_ROWS
    return f"too few labelled rows to judge how well they are ranked, which takes {needed}"


def card_findings(history: History) -> Iterator[Finding]:
    """Report each fault over all the rows or, failing that, in the latest period that has it."""
    checks: list[Callable[[Stability, str | None], Finding | None]] = [
        partial(_fall, history.development),
        _miscalibration,
        _grades,
        _approvals,
    ]
    for check in checks:
        if overall := check(history.overall, None):
            yield overall
            continue
        by_period = {name: check(rows, name) for name, rows in (history.periods or {}).items()}
        found = {name: finding for name, finding in by_period.items() if finding}
        if found:
            _, latest = found.popitem()
            earlier = f" The same was found {_places(list(found))}." if found else ""
            yield replace(latest, text=latest.text + earlier)


def _fall(before: Development | None, rows: Stability, period: str | None) -> Finding | None:
    now = rows.score.performance if rows.score else None
    if not (before and now and rows.enough_outcomes):
        return None
    return before.fall(now.gini, now.gini_se, fall_level(rows.significance), _places([period]))


def _miscalibration(rows: Stability, period: str | None) -> Finding | None:
    performance = rows.score.performance if rows.score else None
    return performance.miscalibration(_places([period])) if performance else None


def _grades(rows: Stability, period: str | None) -> Finding | None:
    finding = next(iter(rows.grades.findings), None) if rows.grades else None
    if finding is None or period is None:
        return finding
    return replace(finding, text=f"In {period[:40]}: {finding.text}")


def _approvals(rows: Stability, period: str | None) -> Finding | None:
    shift = rows.score.shift if rows.score else None
    if not (shift and shift.approvals and shift.approvals.approval_moved):
        return None
    return Finding(
        "approval_rate_moved",
        Severity.WARNING,
        f"{shift.approvals.statement} {_places([period])}, against "
        f"{shift.approvals.baseline_text} in training. {points_moved(shift)}",
        action="Check the feeds of those features. If the population has changed, review the cut-off.",
    )


def points_moved(shift: ScoreShift) -> str:
    """Say how far the mean score has moved, and which features account for that."""
    moves = list(shift.points_shift.items())
    least = _ACCOUNTS_FOR * abs(moves[0][1])
    chief = [f"{name!r} ({move:+.1f})" for name, move in moves[:_MOST_NAMED] if abs(move) >= least]
    total = sum(shift.points_shift.values())
    return f"The mean score has moved by {total:+.1f} points, mostly through {', '.join(chief)}."


def drift_findings(history: History) -> Iterator[Finding]:
    """Report the score first, and then the features that moved most."""
    for subject in sorted(history.subjects(), key=lambda one: (one.name is not None, -one.overall.psi)):
        for finding in _findings_of(subject):
            if subject.name is None:
                yield replace(finding, text=f"The score: {finding.text}")
            else:
                yield replace(finding, feature=subject.name)


def _findings_of(subject: Subject) -> Iterator[Finding]:
    overall = subject.overall
    dead = [period for period, drift in subject.drifts.items() if _is_dead(subject.slices[period], drift)]
    if dead:
        where = "" if None in dead else f" {_places(dead)}"
        text = f"It is missing in every row{where}, against {overall.baseline_missing_share:.1%} in training."
        yield Finding("all_missing", Severity.CRITICAL, text, action="Check its feed.")
    if None in dead:
        return
    if subject.shifts:
        peak = "a PSI of" if len(subject.shifts) == 1 else "a PSI of up to"
        text = (
            f"Shifted {_places(subject.shifts)}, with {peak} {subject.worst.psi:.3f} ({subject.worst.band})."
        )
        action = "See which bins moved, and whether the population changed or only the way it is recorded."
        yield Finding("shifted", Severity.WARNING, text, action=action)
    if subject.reversals:
        text = f"Its risk runs against training {_places(subject.reversals)}."
        action = "Check how it and the target are coded. If both are right, fit again on recent rows."
        yield Finding(
            "reversed", Severity.WARNING if subject.name else Severity.CRITICAL, text, action=action
        )
    if overall.flagged and overall.beyond_sampling:
        labels = {flag: [one.bin[:40] for one in overall.bins if one.flag == flag] for flag in _FLAGS}
        text = " ".join(f"{_FLAGS[flag]}: {_first_of(own, 'bin')}." for flag, own in labels.items() if own)
        action = "Check whether its values are coded as in training."
        yield Finding("bins_emptied_or_new", Severity.WARNING, text, action=action)


def _is_dead(rows: Stability, drift: Drift) -> bool:
    """This has its own test, as missing values may share a bin with others and then leave the PSI low."""
    if drift.missing_share < 1:
        return False
    chance = binomial_p(drift.effective_rows, drift.effective_rows, drift.baseline_missing_share)
    return chance < rows.subject_significance


def _places(periods: Sequence[str | None]) -> str:
    places = ["overall"] if None in periods else []
    if named := [period[:40] for period in periods if period is not None]:
        places.append(f"in {_first_of(named, 'period')}")
    return " and ".join(places)


def _first_of(names: Sequence[str], noun: str) -> str:
    listed = ", ".join(names[:_MOST_NAMED])
    rest = len(names) - _MOST_NAMED
    if rest <= 0:
        return listed
    return f"{listed} and {rest:,} more {noun if rest == 1 else noun + 's'}"


def tripped_limits(history: History, settings: MonitorSettings) -> Iterator[str]:
    """Yield one sentence for each limit and subject, naming the periods in which it tripped."""
    if settings.min_gini is not None:
        _require_gini(history.overall)
    checks = (
        ("max_psi", "PSI", _psi_above),
        ("max_missing_share", "Missing share", _missing_share_above),
        ("min_gini", "Gini", _gini_below),
    )
    for setting, title, beyond in checks:
        limit = getattr(settings, setting)
        if limit is None:
            continue
        for subject in history.subjects():
            places = []
            for period, drift in subject.drifts.items():
                if (figure := beyond(subject.slices[period], drift, limit)) is not None:
                    places.append(f"{figure:.3f} {'overall' if period is None else f'in {period}'}")
            if places:
                rest = len(places) - _MOST_PLACES
                more = f" and in {rest} more periods" if rest > 0 else ""
                name = "the score" if subject.name is None else repr(subject.name)
                shown = ", ".join(places[:_MOST_PLACES])
                yield f"{title} of {name} breaks {setting} = {limit:g}: {shown}{more}."


def _require_gini(rows: Stability) -> None:
    if rows.score is None:
        raise SettingsError("monitor.min_gini needs a scorecard. Pass scorecard.json, or remove the limit.")
    if rows.score.performance is None or rows.score.performance.gini is None:
        remedy = "Every labelled row has the same outcome. Check the target"
        raise DataError(
            "monitor.min_gini needs rows of both classes, or of several amounts. "
            f"{remedy if rows.labelled_rows else 'Add the target'}, or remove the limit."
        )


# Each of these returns its figure if that is past the limit, and otherwise None.


def _psi_above(rows: Stability, drift: Drift, limit: float) -> float | None:
    is_above = rows.is_beyond_sampling(drift) and drift.psi - drift.psi_from_sampling > limit
    return drift.psi if is_above else None


def _missing_share_above(rows: Stability, drift: Drift, limit: float) -> float | None:
    missing = drift.effective_rows * drift.missing_share
    is_above = binomial_p(drift.effective_rows, missing, limit) < rows.subject_significance
    return drift.missing_share if is_above else None


def _gini_below(rows: Stability, drift: Drift, limit: float) -> float | None:
    found = drift.performance if isinstance(drift, ScoreDrift) else None
    if not rows.enough_outcomes or found is None or found.gini is None or found.gini_se is None:
        return None
    return found.gini if found.gini + critical_z(rows.significance) * found.gini_se < limit else None
