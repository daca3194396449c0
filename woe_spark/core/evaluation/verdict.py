"""One plain sentence on whether a model's accuracy is any good."""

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


def percent(share: float) -> str:
    """Whole percents, with decimals only where those would round to none or all."""
    texts = (f"{100 * share:.{decimals}f}" for decimals in range(10))
    return next((text for text in texts if 0 < float(text) < 100), f"{100 * share:.0f}") + "%"


def _lead(estimate: float, at_least: float) -> str:
    if estimate <= _ROUNDING:
        return "no better than"
    return "better than" if at_least > 0 else "not clearly better than"
