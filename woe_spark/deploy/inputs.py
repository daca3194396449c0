"""What every export says about itself and its inputs, and what none of them can express."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from woe_spark.binning.bins import Binned, Bins, Rule
from woe_spark.binning.derived import derivations, raw_inputs
from woe_spark.errors import SettingsError, listing
from woe_spark.scans.feature_types import EXACT_INTEGERS, int_if_whole, parse_number

from .rules import Banding, NthReason, Rules

# A number as any engine's cast reads it.
PLAIN_NUMBER = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?"
_WIDTH = 100


class Levels(NamedTuple):
    """A feature's listed values with their bins, as the types that they are compared as."""

    texts: dict[str, int]
    # Dates are days since 1970, booleans 1 and 0, and whole numbers exact at any length.
    numbers: dict[float, int]


def rule_numbers(rule: Rule, bins: Bins) -> list[float]:
    """The values of an "in" rule that a column of numbers, dates or booleans can hold."""
    if bins.type == "boolean":
        return [int(value == "true") for value in rule.values if value in ("true", "false")]
    exact = bins.cuts is None and bins.type == "number"
    numbers = (
        int(text) if exact and text.lstrip("-").isdecimal() else parse_number(text, bins.type)
        for text in rule.values
    )
    return [n if isinstance(n, int) else int_if_whole(n) for n in numbers if n is not None]


def levels_of(bins: Bins) -> Levels:
    levels = Levels({}, {})
    # The first rule that holds decides.
    for rule in bins.rules():
        if rule.test == "word" or bins.type == "text":
            levels.texts.update({v: rule.bin for v in rule.values if v not in levels.texts})
        elif rule.test == "in":
            levels.numbers.update({v: rule.bin for v in rule_numbers(rule, bins) if v not in levels.numbers})
    if bins.words:
        levels.texts.update({gap: bins.missing for gap in bins.reading.missing if gap not in levels.texts})
    return levels


def ranges_of(bins: Bins) -> tuple[list[float], list[int]]:
    """The cuts in order, and the bin below each and above the last. For levels that is only `other`."""
    rules = [rule for rule in bins.rules() if rule.test in ("<", "<=", "else")]
    return [rule.cut for rule in rules[:-1]], [rule.bin for rule in rules]


def is_text(bins: Bins) -> bool:
    """Whether the column holds text, as one of numbers does when some special values are words."""
    return bins.type == "text" or bool(bins.words)


def is_long(bins: Bins) -> bool:
    """Whether it lists whole numbers that differ by less than a double can tell."""
    return any(isinstance(n, int) and abs(n) >= EXACT_INTEGERS for n in levels_of(bins).numbers)


def is_trimmed(bins: Bins) -> bool:
    return is_text(bins) and bool(bins.reading.blanks)


def input_type(bins: Bins, types: dict[str, str]) -> str:
    """What a feature's column must hold, given a format's name for each feature type."""
    if bins.words:
        return f"{types['text']}: a number written like -1234.5, or {', '.join(map(quote, bins.words))}"
    return types[bins.type]


def heading(rules: Rules, model_hash: str, needs: Callable[[Bins], str], notes: Iterable[str]) -> list[str]:
    """The lines that begin an export. Users' text in them is quoted, so none has a line break."""
    derived = [f"  {quote(name)} = {quote(one.sql)}" for name, one in derivations(rules.features).items()]
    return [
        f"Exported by woe_spark from the model with SHA-256 {model_hash}.",
        *notes,
        "Inputs, which must have these types. Any other spelling, such as Aug-1998, must be converted first:",
        *(f"  {quote(column.name)}: {needs(column.bins)}" for column in raw_inputs(rules.features)),
        *(["Derived here, from the inputs:", *derived] if derived else []),
    ]


def quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def wrapped(items: Sequence[str], separator: str, indent: str = "    ") -> str:
    """Joined, on short lines: some clients drop a long one."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) < _WIDTH:
            lines[-1] += separator + item
        else:
            lines.append(item)
    return f"{separator.rstrip()}\n{indent}".join(lines)


def texts_in(rules: Rules) -> Iterator[str]:
    """Every text of the user's that an export has to write."""
    for feature in (*rules.features, *raw_inputs(rules.features)):
        yield from (feature.name, *levels_of(feature.bins).texts)
    for name, derivation in derivations(rules.features).items():
        yield from (name, *(value for value in derivation.constants if isinstance(value, str)))
    for name, output in rules.outputs.items():
        yield name
        if isinstance(output, NthReason | Banding):
            yield from filter(None, output.values)
    yield from (value for lookup in rules.lookups for value in lookup.values if isinstance(value, str))


def refuse(names: Iterable[str], problem: str) -> None:
    if found := list(dict.fromkeys(names)):
        raise SettingsError(f"{listing(found)} {problem}")


def require_listed_levels(rules: Rules, target: str) -> None:
    stored = (feature.name for feature in rules.features if feature.bins.stored_levels)
    refuse(stored, f"has too many levels for {target}. Join its table in levels/ instead.")


def require_no_failing_bin(rules: Rules, target: str) -> None:
    failing = (lookup.term.name for lookup in rules.lookups if None in lookup.values)
    refuse(failing, f'has empty_bin = "error", which {target} cannot do. Rebin with "zero" or "worst".')


def require_empty_is_missing(features: Iterable[Binned], target: str) -> None:
    """For a format that has one value for both."""
    apart = (f.name for f in features if levels_of(f.bins).texts.get("", f.bins.missing) != f.bins.missing)
    refuse(apart, f"has empty text as a level, which {target} takes for missing. Fit with it made null.")
