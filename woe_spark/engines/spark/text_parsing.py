"""The rewrites of `values.parsing` as Spark SQL, for text that stays in the JVM."""

import re
from collections.abc import Collection, Sequence
from itertools import groupby

from woe_spark.scans.feature_types import TIME_TYPES
from woe_spark.values.parser import DASH_DATE, MARK_POINT, Parser
from woe_spark.values.parsing import KINDS_OF_TYPE, Rewrite, last_rewrites, refusal, rewrites
from woe_spark.values.spellings import MISSING, PATTERNS, PLAIN_NUMBERS, whole_cell

from .failures import failure
from .sql_text import text_literal

_SPARK_TYPES = {"text": "string", "number": "double"}
# A cast would take a time without a zone in the session's.
_IN_UTC = (("^([^ ]+)$", r"\1 00:00"), (r"( \d+:\d+)$", r"\1:00"), (r"( [\d:.]+)$", r"\1+00"))


class TextParser(Parser):
    """Parses one column in Spark."""

    @property
    def spark_type(self) -> str:
        if self.type == "timestamp" and "zone" not in self.traits:
            return "timestamp_ntz"
        return "bigint" if self.whole_numbers else _SPARK_TYPES.get(self.type, self.type)

    def respelled(self, text: str) -> str:
        """SQL for the trimmed `text` as a cast reads it. It is null where the reading refuses it."""
        if self.dashes_dates:
            pattern, _ = DASH_DATE
            return f"IF({text} RLIKE {text_literal(pattern)}, {_rewritten(text, [DASH_DATE])}, NULL)"
        wanted = KINDS_OF_TYPE.get(self.type, frozenset())
        kinds = [kind for kind in PATTERNS if kind in wanted and (self.kinds is None or kind in self.kinds)]
        branches = {
            "|".join(PATTERNS[kind] for kind in alike): "NULL" if steps is None else _rewritten(text, steps)
            for steps, alike in groupby(kinds, lambda kind: rewrites(kind, self.reading))
        }
        if self.kinds is not None and len(branches) < 2:
            first = next(iter(branches.values()), text)
        else:
            whens = (
                f"WHEN {text} RLIKE {_any_case(whole_cell(p))} THEN {sql}" for p, sql in branches.items()
            )
            first = f"CASE {' '.join(whens)} END"
        in_utc = _IN_UTC if self.spark_type == "timestamp" and "no_zone" in self.traits else ()
        return _rewritten(first, [*last_rewrites(self.type, kinds, self.traits, self.reading), *in_utc])

    def value(self, text: str, name: str, missing: Collection[str]) -> str:
        """SQL for the value of the trimmed `text`, which is null for the words in `missing`."""
        value = text if self.type == "text" else f"try_cast({self.respelled(text)} AS {self.spark_type})"
        # A survey does not know the length of each month, so 31 February is caught only here.
        if self.kinds is None or (self.type in TIME_TYPES and self.kinds - {"empty", "gap", "iso_date"}):
            before, after = map(text_literal, refusal(name, self.type))
            value = (
                f"IF({text} IS NULL, NULL, coalesce({value}, {failure(before, f'left({text}, 60)', after)}))"
            )
        return f"IF({is_among(text, missing)}, NULL, {value})" if missing else value

    def converted_sql(self, cell: str, name: str) -> str:
        """SQL for a surveyed column. It is the twin of `converted`."""
        assert self.kinds is not None
        if self.type == "number" and self.kinds - {"empty"} <= PLAIN_NUMBERS and not self.reading.from_text:
            # The cast itself deals with spaces and empty text.
            return f"try_cast({cell} AS {self.spark_type})"
        text = f"trim({cell})"
        missing = self.null_words if "gap" in self.kinds else {""}
        if not self.has_special_words:
            return self.value(text, name, missing if self.kinds & MISSING else ())
        standard = _rewritten(self.respelled(text), [MARK_POINT] if self.marks_points else [])
        number = f"IF({is_among(text, missing)}, NULL, {standard})"
        return f"IF({is_among(text, self.special)}, {text}, {number})"


def is_among(text: str, words: Collection[str]) -> str:
    return f"{text} IN ({', '.join(map(text_literal, sorted(words)))})"


def _any_case(pattern: str) -> str:
    return text_literal(f"(?i){pattern}")


def _rewritten(text: str, steps: Sequence[Rewrite]) -> str:
    for pattern, replacement in steps:
        for_java = re.sub(r"\\(?=\d)", "$", replacement)
        text = f"regexp_replace({text}, {_any_case(pattern)}, {text_literal(for_java)})"
    return text
