"""The rules as a series of expressions in text: for Spark, the SQL dialects, SAS and Python."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

from woe_spark.binning.bins import Binned, Bins, Rule
from woe_spark.scorecard.terms import Term

from .rules import Banding, Lookup, NthReason, Rules, Total, Value, ValueType

# Parsers recurse once for each operator, and SQLite takes little more than this many arguments.
MAX_OPERANDS = 100
_NAME_LENGTH = 18


def bin_branches(bins: Bins, test: Callable[[Rule], str | None]) -> tuple[list[tuple[str, int]], int]:
    """Each condition with its bin, and the bin of all else. `test` gives None for what cannot hold."""
    *rules, last = bins.rules()
    return [(condition, rule.bin) for rule in rules if (condition := test(rule))], last.bin


def working_names(prefix: str, named: Iterable[Binned | Term]) -> list[str]:
    """Names such as bin_3_income, which are distinct, and short and plain enough for any language."""
    plain = (re.sub("[^A-Za-z0-9]+", "_", one.name)[:_NAME_LENGTH].strip("_") for one in named)
    return [f"{prefix}_{number}_{name}".rstrip("_") for number, name in enumerate(plain, 1)]


def in_blocks(items: Sequence[str], combine: Callable[[Sequence[str]], str]) -> str:
    """`combine(items)`, with no call given too many."""
    if len(items) <= MAX_OPERANDS:
        return combine(items)
    blocks = [combine(items[start : start + MAX_OPERANDS]) for start in range(0, len(items), MAX_OPERANDS)]
    return in_blocks([f"({block})" for block in blocks], combine)


class RulesSql(ABC):
    """Writes a row's bins, its totals and its largest keys as steps, so that each is computed once."""

    maximum = "GREATEST({0})"

    @abstractmethod
    def literal(self, value: Value) -> str: ...

    @abstractmethod
    def step(self, name: str, columns: Mapping[str, tuple[str, ValueType]]) -> list[str]:
        """Adds working columns, each an expression and its type. Returns how later steps refer to them."""

    @abstractmethod
    def pick(self, index: str, values: Sequence[Value], kind: ValueType) -> str:
        """The expression for `values[index]`."""

    @abstractmethod
    def largest(self, keys: Sequence[str], count: int) -> list[str]:
        """Expressions for the `count` largest keys, of `Ranking.type`, with 0 where they run out."""

    def greatest(self, values: Sequence[str]) -> str:
        return self.maximum.format(", ".join(values)) if len(values) > 1 else values[0]

    def remainder(self, key: str, modulus: int) -> str:
        """Of a float that holds a whole number, as an index for `pick`. Few dialects have % for floats."""
        return f"({key} - FLOOR({key} / {modulus}) * {modulus})"

    def look_up(self, lookup: Lookup, entry: str) -> str:
        return self.pick(entry, lookup.values, lookup.type)

    def add(self, parts: Sequence[str]) -> str:
        return "\n+ ".join(parts)

    def logistic(self, log_odds: str) -> str:
        return f"1 / (1 + EXP(-({log_odds})))"

    def outputs(self, rules: Rules, bins: Sequence[str]) -> dict[str, str]:
        """An expression for each added column, given one for each feature's bin."""
        named = zip(working_names("bin", rules.features), bins, strict=True)
        found = self.step("bins", {name: (sql, int) for name, sql in named})

        @cache
        def entry(term: Term) -> str:
            if term.is_single:
                return found[term.axes[0].feature]
            axes = zip(term.axes, term.offsets, strict=True)
            return " + ".join(self.pick(found[axis.feature], offsets, int) for axis, offsets in axes)

        added: dict[str, str] = {}
        for name, output in rules.outputs.items():
            if isinstance(output, Lookup):
                added[name] = self.look_up(output, entry(output.term))
            elif isinstance(output, Total):
                parts = [self.look_up(part, entry(part.term)) for part in output.parts]
                total = in_blocks([self.literal(output.start), *parts] if output.start else parts, self.add)
                if output.bounds:
                    lowest, highest = map(self.literal, output.bounds)
                    total = f"LEAST(GREATEST({total}, {lowest}), {highest})"
                added[name] = self.logistic(total) if output.link == "logistic" else total
        if banded := sorted({one.total for one in rules.outputs.values() if isinstance(one, Banding)}):
            totals = {f"total_{i + 1}": (added[name], rules.type_of(name)) for i, name in enumerate(banded)}
            added |= zip(banded, self.step("totals", totals), strict=True)
        largest = self._wording_numbers(rules, entry) if rules.ranks else []
        for name, output in rules.outputs.items():
            if isinstance(output, NthReason):
                added[name] = self.pick(largest[output.rank], output.values, str)
            elif isinstance(output, Banding):
                added[name] = self.band(added[output.total], output)
        return {name: added[name] for name in rules.outputs}

    def _wording_numbers(self, rules: Rules, entry: Callable[[Term], str]) -> list[str]:
        """For each rank."""

        def found(lookups: Sequence[Lookup]) -> list[str]:
            return [self.look_up(one, entry(one.term)) for one in lookups]

        ranking = rules.ranking
        keys = found(ranking.keys)
        for reason in ranking.shared:
            lead = in_blocks(found(reason.leads), self.greatest)
            keys.append(in_blocks([*found(reason.sizes), lead], self.add))
        largest = self.largest(keys, rules.ranks)
        if not ranking.shared:
            return largest
        numbers = (self.remainder(key, ranking.modulus) for key in largest)
        return self.step("wordings", {f"wording_{i}": (sql, float) for i, sql in enumerate(numbers, 1)})

    def band(self, total: str, banding: Banding) -> str:
        *below, top = map(self.literal, banding.values)
        cuts = zip(banding.cuts, below, strict=True)
        whens = "".join(f"\n  WHEN {total} < {self.literal(cut)} THEN {label}" for cut, label in cuts)
        return f"CASE{whens}\n  ELSE {top}\nEND" if below else top
