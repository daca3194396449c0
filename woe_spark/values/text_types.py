"""Chooses the types of a table's text columns, according to what the job does with each."""

import json
import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from woe_spark.errors import DataError, SettingsError, listing, suggestion
from woe_spark.settings import InputSettings

from .column_names import names_an_id
from .description import NULL_WORDS, Reading
from .inference import SHORT_LIST, Inference, Unreadable, decimals_shown, is_mostly
from .needs import Needs
from .parser import Parser
from .spellings import MISSING, NUMBERS, WHOLE, kinds_of
from .survey import Profile, Survey

log = logging.getLogger(__name__)

MAX_EXPLAINED = 20
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum", re.IGNORECASE)


@dataclass
class TextTypes:
    """The text columns of one table, on any engine."""

    # Their names.
    cells: Collection[str]
    settings: InputSettings
    needs: Needs
    semicolons: bool = False
    # Columns without a header, which are left out if they are also empty.
    unnamed: frozenset[str] = frozenset()
    # Columns that the source held as numbers, so that the decimal mark of training says nothing of them.
    printed: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self.needs = self.needs.among(self.cells)

    @cached_property
    def surveys(self) -> dict[str, Survey]:
        surveys = {}
        for name in self.cells:
            fitted = self.needs.readings.get(name)
            missing = {
                *(fitted.missing if fitted else NULL_WORDS),
                *(w.strip(" ") for w in self.settings.null_values),
            }
            words = list(self.needs.special_words(name)) if is_used(name, self.settings, self.needs) else []
            special = [
                word
                for word, kind in zip(words, kinds_of(words), strict=True)
                if word and kind not in NUMBERS
            ]
            surveys[name] = Survey(name, tuple(sorted(missing)), special)
        return surveys

    def parsers(self, profiles: Sequence[Profile], marks: frozenset[str] = frozenset()) -> dict[str, Parser]:
        """For the columns that are not left as they are. One error tells of all that cannot be read.

        `marks` are the decimal marks that the table's other columns show.
        """
        by_name = dict(zip(self.cells, profiles, strict=False))
        marks |= frozenset(
            m for one in by_name.values() if is_mostly(one, NUMBERS) for m in decimals_shown(one)
        )
        parsers, problems = {}, {}
        for name, profile in by_name.items():
            missing = tuple(self.surveys[name].null_words)
            given = Reading(
                missing=missing, decimal=self.settings.decimal_mark, date_order=self.settings.date_order
            )
            fitted = self.needs.readings.get(name)
            fitted = replace(fitted, decimal=None) if fitted and name in self.printed else fitted
            try:
                if parser := self._parser(name, Inference(profile, given, fitted, marks, self.semicolons)):
                    parsers[name] = parser
            except Unreadable as problem:
                problems[name] = self._explain(name, profile, problem)
        if problems:
            rest = list(problems)[MAX_EXPLAINED:]
            lines = [
                *list(problems.values())[:MAX_EXPLAINED],
                f"Also unreadable: {listing(rest)}." if rest else "",
            ]
            raise DataError("\n".join(lines).strip())
        return parsers

    def _parser(self, name: str, inference: Inference) -> Parser | None:
        if type_name := self.needs.typed.get(name) or self.settings.types.get(name):
            return inference.declared(type_name)
        if name in self.unnamed and inference.kinds <= {"empty"}:
            return None
        if name in self.needs.labels:
            return inference.labels()
        if not is_used(name, self.settings, self.needs):
            return inference.lossless()
        if names_an_id(name) and _is_id_with_words(inference.profile):
            return inference.declared("text")
        return self._learned(name, inference)

    def _learned(self, name: str, inference: Inference) -> Parser:
        if inference.kinds - MISSING == {"measure"}:
            log.warning("Column %r is read as text, because its numbers have a unit beside them.", name)
        return inference.learned()

    def _explain(self, name: str, profile: Profile, problem: Unreadable) -> str:
        values = [value[:60] for value in profile.examples(problem.kinds)[:5]]
        remedy, rows = f"{problem.remedy}.", profile.count(problem.kinds)
        # Text in the wrong encoding would tell the user nothing.
        column = f"number {list(self.cells).index(name) + 1}" if "\ufffd" in name else repr(name)
        if not problem.remedy:
            words = "[the words]" if "\ufffd" in "".join(values) else json.dumps(values, ensure_ascii=False)
            remedy = f"To count them as missing in every column, set input.null_values = {words}."
            if problem.cause.endswith("numbers") and name not in self.needs.typed:
                remedy += f" To bin them apart, set binning.special = {words}."
            if any(_TOTAL.fullmatch(value) for value in values):
                remedy = f"If that is a row of totals, delete it. {remedy}"
        if name in self.needs.typed:
            remedy += f" This column has to be a {self.needs.typed[name]}."
        elif name not in self.settings.types:
            key = "its name" if "\ufffd" in name else json.dumps(name, ensure_ascii=False)
            remedy += f' To read the column as text, set input.types = {{ {key} = "text" }}.'
        return (
            f"In column {column}, values such as {listing(values)} {problem.cause} "
            f"({rows:,} {'row' if rows == 1 else 'rows'}). {remedy}"
        )


def _is_id_with_words(profile: Profile) -> bool:
    """Whether words stand among many whole numbers, which in an id is no mistake."""
    others = profile.kinds - NUMBERS - MISSING - {"special"}
    return bool(others) and len(profile.examples(profile.kinds & WHOLE)) > SHORT_LIST


def is_used(name: str, settings: InputSettings, needs: Needs) -> bool:
    """Whether the job looks at the column's values. A filter does: as text, 2021/10/2 is before 2021/6/1."""
    if name in needs.typed or name in settings.types or name in needs.labels or needs.learns_from(name):
        return True
    return bool(settings.filter) and name.lower() in _names_in(settings.filter)


@lru_cache(maxsize=8)
def _names_in(condition: str) -> set[str]:
    """From its tokens, since Spark takes some syntax that sqlglot's parser does not."""
    import sqlglot

    try:
        tokens = sqlglot.tokenize(condition, "spark")
    except sqlglot.TokenError:
        return set()  # Spark will say what is wrong with it.
    return {token.text.lower() for token in tokens if token.token_type != sqlglot.TokenType.STRING}


def check_types(names: Sequence[str], settings: InputSettings, needs: Needs) -> None:
    """Catches a misspelled key of `input.types`. A table to be scored may well lack some, like the target."""
    absent = [name for name in settings.types if name not in names]
    if absent and not needs.typed:
        hint = suggestion(absent[0], names) or f" The columns are {listing(names, 20)}."
        raise SettingsError(f"input.types names {listing(absent)}, which the table lacks.{hint}")
