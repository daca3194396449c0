"""The tables of strategy, grades, challengers and groups, as rows and columns for any kind of output."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from woe_spark.metrics.figures import Figures
from woe_spark.metrics.wording import segment_name

from .formats import interval

# A title, the key in each row, and the format for `formats.show`.
Column = tuple[str, str, str]
COMPARISONS = {"challenger": "Challenger", "against_woe": "Against WOE"}
_CHIEF_FEATURES = 3


class FigureTable(NamedTuple):
    columns: list[Column]
    rows: list[Figures]

    @classmethod
    def of(cls, rows: Sequence[Figures], *columns: Column) -> "FigureTable":
        """Without the columns that no row has a value in."""
        return cls([one for one in columns if any(row.get(one[1]) is not None for row in rows)], list(rows))

    def only(self, *keys: str) -> "FigureTable":
        return FigureTable([one for one in self.columns if one[1] in keys], self.rows)

    def without(self, *keys: str) -> "FigureTable":
        return FigureTable([one for one in self.columns if one[1] not in keys], self.rows)


def decision_tables(figures: Figures) -> Iterator[tuple[str, FigureTable]]:
    """Every table of one evaluation, whole, under a short title."""
    if "strategy" in figures:
        yield "Strategy", cutoffs(figures["strategy"]["table"])
    if "grades" in figures:
        yield "Grades", grades(figures["grades"])
        yield "Grade tests", scale_tests({"Value": figures["grades"]})
    for key, title in COMPARISONS.items():
        if key in figures:
            yield title, paired_tests({"All": figures[key]})
            yield f"{title} swaps", swaps(figures[key])
    if "groups" in figures:
        yield "Groups", groups(figures["groups"])
        if (gaps := points_gaps(figures["groups"])).rows:
            yield "Gaps in points", gaps


def contents(figures: Figures) -> list[tuple[str, str]]:
    """The anchor and title of each section that a report has for these figures."""
    titles = {"strategy": "Where to cut", "grades": "Grades", **COMPARISONS, "groups": "Groups"}
    return [(key, title) for key, title in titles.items() if key in figures]


def has_decision(figures: Figures) -> bool:
    """Whether the evaluation's verdict is about a cut-off."""
    return bool(figures.get("strategy", {}).get("verdict"))


def backtests(periods: Mapping[str, Figures]) -> FigureTable:
    """A row for each part of monitor.json that has outcomes."""
    rows = []
    for name, one in periods.items():
        test, graded = one.get("auc_test", {}), one.get("grades")
        row = test | {"period": name}
        if test:
            row["fallen"] = "yes" if test["has_fallen"] else "no"
        if graded:
            low = [grade["grade"] for grade in graded["table"] if grade["too_low"]]
            low = low or ["all together"] * graded["portfolio"]["too_low"]
            row |= {key: graded[key] for key in ("hosmer_lemeshow_p", "spiegelhalter_p")}
            row |= {"jeffreys_p": graded["portfolio"]["jeffreys_p"], "too_low": ", ".join(low) or "none"}
        rows += [row] if test or graded else []
    return FigureTable.of(
        rows,
        ("Period", "period", "text"),
        ("AUC", "auc", ".3f"),
        ("Fall, p", "p_value", "p"),
        ("With both errors, p", "p_value_with_development_error", "p"),
        ("Fallen", "fallen", "word"),
        ("Jeffreys p, all grades", "jeffreys_p", "p"),
        ("Hosmer-Lemeshow p", "hosmer_lemeshow_p", "p"),
        ("Spiegelhalter p", "spiegelhalter_p", "p"),
        ("PD too low in", "too_low", "text"),
    )


def cutoffs(rows: Sequence[Figures]) -> FigureTable:
    return FigureTable.of(
        rows,
        ("Sample", "sample", "word"),
        ("Cut-off", "cutoff", "exact"),
        ("Approved", "approved", "count"),
        ("Approval rate", "approval_rate", ".1%"),
        ("Events", "events", "count"),
        ("Event rate", "event_rate", ".2%"),
        ("Marginal event rate", "marginal_event_rate", ".2%"),
        ("Approved, by amount", "approval_rate_by_amount", ".1%"),
        ("Event rate, by amount", "event_rate_by_amount", ".2%"),
        ("Marginal, by amount", "marginal_event_rate_by_amount", ".2%"),
        ("Profit", "profit", "count"),
        ("Expected profit", "expected_profit", "count"),
        ("", "note", "word"),
    )


def chief_cutoffs(strategy: Figures, steps: int) -> FigureTable:
    """About `steps` cut-offs, with the chosen and the best. Marginal rates are between those shown."""
    notes = {name: strategy[name]["cutoff"] for name in ("chosen", "best") if strategy[name]}
    shown: list[Figures] = []
    before = {"approval_rate": 0}
    for row in strategy["table"]:
        note = ", ".join(name for name, cutoff in notes.items() if cutoff == row["cutoff"])
        step, last_step = (int(one["approval_rate"] * steps + 1e-9) for one in (row, before))
        if note or step > last_step or len(strategy["table"]) <= steps:
            shown.append(row | _marginal_rates(row, before) | {"note": note or None})
            before = row
    return cutoffs(shown)


def _marginal_rates(row: Figures, before: Figures) -> Figures:
    rates = {}
    for suffix, size in (("", "approved"), ("_by_amount", "approved_amount")):
        if size in row:
            now, then = (one.get(size, 0) * (one.get(f"event_rate{suffix}") or 0) for one in (row, before))
            added = row[size] - before.get(size, 0)
            rates[f"marginal_event_rate{suffix}"] = max(now - then, 0) / added if added else None
    return rates


def chosen_cutoff(strategies: Mapping[str, Figures]) -> FigureTable:
    rows = [
        one["chosen"] | {"sample": name, "marginal_event_rate": None, "marginal_event_rate_by_amount": None}
        for name, one in strategies.items()
    ]
    return cutoffs(rows)


def grades(tests: Figures) -> FigureTable:
    """The last row is that of all grades."""
    return FigureTable.of(
        [*tests["table"], tests["portfolio"]],
        ("Grade", "grade", "word"),
        ("From", "lower", "exact"),
        ("Below", "upper", "exact"),
        ("Rows", "rows", "count"),
        ("Share", "share", ".1%"),
        ("Events", "events", "count"),
        ("Event rate", "event_rate", ".2%"),
        ("PD", "pd", ".2%"),
        ("Jeffreys p", "jeffreys_p", "p"),
        ("Binomial p", "binomial_p", "p"),
        ("Vasicek p", "vasicek_p", "p"),
        ("Upper bound on PD", "pd_bound", ".2%"),
        ("Bound with correlation", "correlated_pd_bound", ".2%"),
        ("Recalibrated PD", "recalibrated_pd", ".2%"),
    )


def scale_tests(samples: Mapping[str, Figures], title: str = "Sample") -> FigureTable:
    rows = [
        one
        | {"sample": name, "jeffreys_p": one["portfolio"]["jeffreys_p"]}
        | {f"concentration_{key}": value for key, value in one["concentration"].items()}
        for name, one in samples.items()
    ]
    return FigureTable.of(
        rows,
        *([(title, "sample", "word")] if len(rows) > 1 else []),
        ("Jeffreys p, all rows", "jeffreys_p", "p"),
        ("Hosmer-Lemeshow χ²", "hosmer_lemeshow", ".2f"),
        ("Hosmer-Lemeshow p", "hosmer_lemeshow_p", "p"),
        ("Spiegelhalter z", "spiegelhalter_z", ".2f"),
        ("Spiegelhalter p", "spiegelhalter_p", "p"),
        ("Herfindahl", "concentration_herfindahl", ".3f"),
        ("Concentration index", "concentration_index", ".3f"),
        ("Concentration p", "concentration_p_value", "p"),
    )


def paired_tests(samples: Mapping[str, Figures]) -> FigureTable:
    rows = [one | {"sample": name} | _intervals(one, ".4f") for name, one in samples.items()]
    return FigureTable.of(
        rows,
        *([("Sample", "sample", "word")] if len(rows) > 1 else []),
        ("Rows", "rows", "count"),
        ("Champion's AUC", "champion_auc", ".4f"),
        ("Challenger's AUC", "auc", ".4f"),
        ("Difference", "auc_difference", ".4f"),
        ("Interval", "auc_difference_interval", "word"),
        ("Standard error", "se", ".4f"),
        ("p-value", "p_value", "p"),
    )


def swaps(test: Figures) -> FigureTable:
    return FigureTable.of(
        test["swaps"],
        ("Champion's cut-off", "cutoff", "exact"),
        ("Approval rate", "approval_rate", ".1%"),
        ("Event rate", "event_rate", ".2%"),
        ("Challenger's cut-off", "challenger_cutoff", "exact"),
        ("Challenger's approval rate", "challenger_approval_rate", ".1%"),
        ("Challenger's event rate", "challenger_event_rate", ".2%"),
        ("Swapped in", "swapped_in", "count"),
        ("Swap-in event rate", "swapped_in_event_rate", ".2%"),
        ("Swapped out", "swapped_out", "count"),
        ("Swap-out event rate", "swapped_out_event_rate", ".2%"),
    )


def groups(comparison: Figures) -> FigureTable:
    rows = [
        row | {"name": _group_name(row)} | _intervals(row, ".2f", auc=".3f") for row in comparison["table"]
    ]
    return FigureTable.of(
        rows,
        ("Group", "name", "text"),
        ("Rows", "rows", "count"),
        ("Approval rate", "approval_rate", ".1%"),
        ("Approval ratio", "approval_ratio", ".2f"),
        ("Interval", "approval_ratio_interval", "word"),
        ("Mean score", "mean_score", ".4g"),
        ("Standardised difference", "standardised_difference", ".2f"),
        ("Interval", "standardised_difference_interval", "word"),
        ("AUC", "auc", ".3f"),
        ("Interval", "auc_interval", "word"),
        ("Observed / expected", "observed_over_expected", ".2f"),
        ("Interval", "observed_over_expected_interval", "word"),
    )


def points_gaps(comparison: Figures, chief_only: bool = False) -> FigureTable:
    rows = [
        one | {"name": _group_name(row), "gap": row["score_difference"]}
        for row in comparison["table"]
        for one in (row["features"] or [])[: _CHIEF_FEATURES if chief_only else None]
    ]
    return FigureTable.of(
        rows,
        ("Group", "name", "text"),
        ("Gap in mean score", "gap", ".2f"),
        ("Feature", "feature", "text"),
        ("Its part of the gap", "points", ".2f"),
    )


def _group_name(row: Figures) -> str:
    return segment_name(row["group"]) + (" (reference)" if row["is_reference"] else "")


def _intervals(figures: Figures, spec: str, **own_specs: str) -> Figures:
    return {
        f"{name}_interval": interval(ends, own_specs.get(name, spec)) or None
        for name, ends in figures["intervals"].items()
    }


def each(samples: Mapping[str, Figures], key: str) -> dict[str, Figures]:
    """One part of each sample's evaluation."""
    return {name: figures[key] for name, figures in samples.items() if key in figures}


def reasons(table: FigureTable) -> list[str]:
    """Why some of the figures shown are undefined."""
    found = (row.get("undefined", {}).get(key) for row in table.rows for _, key, _ in table.columns)
    return [reason for reason in dict.fromkeys(found) if reason]
