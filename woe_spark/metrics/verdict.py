"""One plain sentence on whether a model's accuracy, or the cost of its mistakes, is any good."""

from .figures import Figures

_ROUNDING = 1e-12


def verdict(figures: Figures) -> str:
    """Sets accuracy against chance and against the majority class. "Better" takes an interval that agrees."""
    accuracy, baselines, intervals = figures["accuracy"], figures["baselines"], figures["intervals"]
    majority = f'always answering "{baselines["majority_class"]}"'
    if figures["kappa"] is None:
        return f"Only one class occurs, so the model is no better than chance or than {majority}."
    # Kappa is the lead over chance agreement, rescaled, so its interval is the test of that lead.
    low, high = intervals["kappa"]
    on_chance = "worse than" if high < -_ROUNDING else _lead(figures["kappa"], low)
    floor = baselines["majority_accuracy"]
    below = accuracy < floor - _ROUNDING
    on_majority = "worse than" if below else _lead(accuracy - floor, intervals["accuracy"][0] - floor)
    link = "and" if (on_chance == "better than") == (on_majority == "better than") else "but"
    return (
        f"At {percent(accuracy)} accuracy, the model is {on_chance} chance {link} {on_majority} {majority}."
    )


def cost_verdict(figures: Figures, event: str, per_false_positive: float, per_false_negative: float) -> str:
    """Sets the cost of a two-class matrix against those of flagging no row and every row."""
    flagged = figures["labels"].index(event)
    of_non_events, of_events = (figures["confusion_matrix"][row] for row in (1 - flagged, flagged))
    cost = per_false_positive * of_non_events[flagged] + per_false_negative * of_events[1 - flagged]
    none, every = per_false_negative * sum(of_events), per_false_positive * sum(of_non_events)
    return (
        f"Its mistakes cost {money(cost)}, against {money(none)} for flagging none "
        f"and {money(every)} for flagging all."
    )


def money(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def percent(share: float) -> str:
    """Whole percents, with decimals only where those would round to none or all."""
    texts = (f"{100 * share:.{decimals}f}" for decimals in range(10))
    return next((text for text in texts if 0 < float(text) < 100), f"{100 * share:.0f}") + "%"


def _lead(estimate: float, at_least: float) -> str:
    if estimate <= _ROUNDING:
        return "no better than"
    return "better than" if at_least > 0 else "not clearly better than"
