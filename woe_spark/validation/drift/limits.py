"""The limits of `monitor`. One trips only where a figure is past it by more than sampling explains."""

from collections import defaultdict
from collections.abc import Iterator

from woe_spark.errors import DataError, SettingsError
from woe_spark.settings import MonitorSettings

from .compare import Drift
from .monitoring import Monitoring, Stability
from .sampling import critical_z, excess_p

_MOST_PLACES = 4


def tripped_limits(found: Monitoring, limits: MonitorSettings) -> Iterator[str]:
    """One sentence for each limit and subject, naming the periods in which it tripped."""
    if limits.min_gini is not None:
        _require_gini(found.overall)
    checks = (
        ("max_psi", "psi", "PSI", _psi_is_above),
        ("max_missing_share", "missing_share", "Missing share", _missing_share_is_above),
        ("min_gini", "gini", "Gini", _gini_is_below),
    )
    for setting, key, title, is_broken in checks:
        if (limit := getattr(limits, setting)) is None:
            continue
        broken = defaultdict(list)
        for period, rows in found.slices():
            place = "overall" if period is None else f"in {period}"
            for name, drift in rows.subjects():
                if is_broken(rows, drift, limit):
                    broken[name].append(f"{getattr(drift, key):.3f} {place}")
        for name, places in broken.items():
            rest = len(places) - _MOST_PLACES
            more = f" and in {rest} more periods" if rest > 0 else ""
            subject = "the score" if name is None else repr(name)
            shown = ", ".join(places[:_MOST_PLACES])
            yield f"{title} of {subject} breaks {setting} = {limit:g}: {shown}{more}."


def _require_gini(rows: Stability) -> None:
    if rows.score is None:
        raise SettingsError("monitor.min_gini needs a scorecard. Pass scorecard.json, or remove the limit.")
    if rows.score.gini is None:
        remedy = "Every labelled row has the same outcome. Check the target"
        raise DataError(
            "monitor.min_gini needs rows of both classes, or of several amounts. "
            f"{remedy if rows.labelled_rows else 'Add the target'}, or remove the limit."
        )


def _psi_is_above(rows: Stability, drift: Drift, limit: float) -> bool:
    return rows.is_beyond_sampling(drift) and drift.psi - drift.psi_from_sampling > limit


def _missing_share_is_above(rows: Stability, drift: Drift, limit: float) -> bool:
    return excess_p(drift.effective_rows, drift.missing_share, limit) < rows.subject_significance


def _gini_is_below(rows: Stability, drift: Drift, limit: float) -> bool:
    found = drift.performance
    if not rows.enough_outcomes or found is None or found.gini is None or found.gini_se is None:
        return False
    return found.gini + critical_z(rows.significance) * found.gini_se < limit
