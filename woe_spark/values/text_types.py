"""Chooses the types of a table's text columns, according to what the job does with each."""

import json
import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from woe_spark.errors import DataError, SettingsError, listing, suggestion
from woe_spark.scans.feature_types import FeatureType

from .columns import Parser
from .inference import SHORT_LIST, Inference, Profile, Survey, Unreadable, decimals_shown, is_mostly
from .reading import NULL_WORDS, Reading
from .spellings import MISSING, NUMBERS, WHOLE, kinds_of

if TYPE_CHECKING:
    from woe_spark.settings import InputSettings

_log = logging.getLogger(__name__)

_MAX_EXPLAINED = 20
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum", re.IGNORECASE)

# What a column's name, read in English, says about its values.
_PERSON = "customer|cust|client|user|member|applicant|borrower|patient|employee|person"
_CASE = f"{_PERSON}|account|acct|loan|application|contract|policy|phone|passport"
# These read a name as `words_of` gives it.
_OF_A_CASE = re.compile(
    rf"^(id|{_PERSON}|(first|last|full|sur|{_PERSON}) ?name)$|\b({_CASE}) ?(id|key|no|nr|num|number|ref)$"
    r"|\b(ssn|iban|msisdn|email)$"
)
_OF_AN_ID = re.compile(r"\b(id|uid|objectid|rowid|key|no|nr|number|ref|phone)$|^id\b|\bid (curr|prev)$")
_OF_A_QUANTITY = re.compile(
    r"\b(amount|amt|income|salary|balance|price|cost|revenue|sales|assets|value|limit|total|sum|count"
    r"|score|age|days|months|years|duration|tenure)\b"
)


class UnreadableColumns(DataError):
    """Some columns have stray words or ambiguous spellings."""


@dataclass(frozen=True)
class ColumnUses:
    """What a job does with columns, which decides how their text is typed. Any other only passes through."""

    # Columns whose type a model has fixed. They are parsed as that type, whatever this file looks like.
    typed: Mapping[str, FeatureType] = field(default_factory=dict)
    # Whether the job learns from a column. Its type is then inferred, and an ambiguous value is an error.
    learns_from: Callable[[str], bool] = lambda column: False
    # The texts declared special for a column, which may stand among its numbers.
    special_words: Callable[[str], Collection[str]] = lambda column: ()
    # Target and prediction columns. Words among their numbers are classes, so they make the column text.
    labels: Collection[str] = ()
    # How a model read its features in training, which leaves this file no say.
    readings: Mapping[str, Reading] = field(default_factory=dict)
    # Whether the settings bin a column by its levels, so that text in a typed table is to stay text.
    by_level: Callable[[str], bool] = lambda column: False
    # The features among a table's columns. It takes them all, since a column's exact name beats a pattern.
    features: Callable[[Collection[str]], Collection[str]] = lambda columns: ()
    # Whether scans must find the `typed` columns parsed, because no model's bins will parse them.
    converts: bool = False

    def among(self, columns: Collection[str]) -> "ColumnUses":
        """The same uses, once the table's columns are known."""
        features = set(self.features(columns))
        return replace(self, learns_from=lambda column: column in features or self.learns_from(column))


@dataclass
class TextTypes:
    """The text columns of one table, on any engine. Run `surveys`, and give their results to `parsers`."""

    names: Collection[str]
    settings: "InputSettings"
    uses: ColumnUses
    # Whether the file is delimited by semicolons, which come with decimal commas.
    semicolons: bool = False
    # Columns without a header, which are left out if they are also empty.
    unnamed: frozenset[str] = frozenset()
    # Columns that the source held as numbers, so that the decimal mark of training says nothing of them.
    printed: frozenset[str] = frozenset()
    # Whether the table itself calls these columns text, which is believed of values that may be codes.
    trusts_codes: bool = False

    def __post_init__(self) -> None:
        self.uses = self.uses.among(self.names)

    @cached_property
    def surveys(self) -> dict[str, Survey]:
        return {name: Survey(name, self._null_words(name), self._special(name)) for name in self.names}

    def parsers(self, profiles: Sequence[Profile], marks: frozenset[str] = frozenset()) -> dict[str, Parser]:
        """The parsers of the columns that do not stay as they are. One error tells of all unreadable ones.

        `marks` are the decimal marks that the table's other columns show.
        """
        marks = marks.union(*(decimals_shown(one) for one in profiles if is_mostly(one, NUMBERS)))
        parsers = {}
        problems = {}
        for name, profile in zip(self.names, profiles, strict=True):
            try:
                parser = self._parser(name, self._inference(name, profile, marks))
            except Unreadable as problem:
                problems[name] = self._explain(name, profile, problem)
                continue
            if parser:
                parsers[name] = self._with_special_words(name, parser)
        if problems:
            lines = list(problems.values())[:_MAX_EXPLAINED]
            if rest := list(problems)[_MAX_EXPLAINED:]:
                lines.append(f"Also unreadable: {listing(rest)}.")
            raise UnreadableColumns("\n".join(lines))
        return parsers

    def _null_words(self, name: str) -> tuple[str, ...]:
        fitted = self.uses.readings.get(name)
        usual = fitted.missing if fitted else NULL_WORDS
        return tuple(sorted({*usual, *(word.strip(" ") for word in self.settings.null_values)}))

    def _special(self, name: str) -> list[str]:
        """The column's special values that are not numbers."""
        words = list(self.uses.special_words(name)) if is_used(name, self.settings, self.uses) else []
        kinds = kinds_of(words)
        return [word for word, kind in zip(words, kinds, strict=True) if word and kind not in NUMBERS]

    def _inference(self, name: str, profile: Profile, marks: frozenset[str]) -> Inference:
        settings = self.settings
        missing = self._null_words(name)
        given = Reading(missing=missing, decimal=settings.decimal_mark, date_order=settings.date_order)
        fitted = self.uses.readings.get(name)
        if fitted and name in self.printed:
            fitted = replace(fitted, decimal=None)
        return Inference(profile, given, fitted, marks, self.semicolons)

    def _parser(self, name: str, inference: Inference) -> Parser | None:
        if type_name := self.uses.typed.get(name) or self.settings.types.get(name):
            return inference.declared(type_name)
        if name in self.unnamed and inference.kinds <= {"empty"}:
            return None
        if name in self.uses.labels:
            return inference.labels()
        if not is_used(name, self.settings, self.uses):
            return inference.lossless()
        if names_an_id(name) and _is_id_with_words(inference.profile):
            return inference.declared("text")
        if self.trusts_codes:
            return inference.learned_unless_codes()
        if inference.kinds - MISSING == {"measure"}:
            _log.warning("Column %r is read as text, because its numbers have a unit beside them.", name)
        return inference.learned()

    def _with_special_words(self, name: str, parser: Parser) -> Parser:
        fitted = self.uses.readings.get(name, parser.reading)
        has_commas = "," in (parser.reading.decimal, fitted.decimal)
        return replace(parser, special=tuple(self.surveys[name].special), marks_points=has_commas)

    def _explain(self, name: str, profile: Profile, problem: Unreadable) -> str:
        values = [value[:60] for value in profile.examples(problem.kinds)[:5]]
        remedy = f"{problem.remedy}."
        rows = profile.count(problem.kinds)
        if not problem.remedy:
            words = json.dumps(values, ensure_ascii=False)
            remedy = f"To count them as missing in every column, set input.null_values = {words}."
            if problem.among_numbers and name not in self.uses.typed:
                remedy += f" To bin them apart, set binning.special = {words}."
            if any(_TOTAL.fullmatch(value) for value in values):
                remedy = f"If that is a row of totals, delete it. {remedy}"
        if name in self.uses.typed:
            remedy += f" This column has to be a {self.uses.typed[name]}."
        elif name not in self.settings.types:
            key = json.dumps(name, ensure_ascii=False)
            remedy += f' To read the column as text, set input.types = {{ {key} = "text" }}.'
        return (
            f"In column {name!r}, values such as {listing(values)} {problem.cause} "
            f"({rows:,} {'row' if rows == 1 else 'rows'}). {remedy}"
        )


def _is_id_with_words(profile: Profile) -> bool:
    """Whether words stand among many whole numbers, which in an id is no mistake."""
    others = profile.kinds - NUMBERS - MISSING - {"special"}
    return bool(others) and len(profile.examples(profile.kinds & WHOLE)) > SHORT_LIST


def is_used(name: str, settings: "InputSettings", uses: ColumnUses) -> bool:
    """Whether the job looks at the column's values. A filter does: as text, 2021/10/2 is before 2021/6/1."""
    if name in uses.typed or name in settings.types or name in uses.labels or uses.learns_from(name):
        return True
    return bool(settings.filter) and name.lower() in _names_in(settings.filter)


@lru_cache(maxsize=8)
def _names_in(condition: str) -> set[str]:
    """The names among a condition's tokens. Spark takes some syntax that sqlglot's parser does not."""
    import sqlglot

    try:
        tokens = sqlglot.tokenize(condition, "spark")
    except sqlglot.TokenError:
        return set()  # The engine will say what is wrong with it.
    return {token.text.lower() for token in tokens if token.token_type != sqlglot.TokenType.STRING}


def check_types(names: Sequence[str], settings: "InputSettings", uses: ColumnUses) -> None:
    """Catches a misspelled key of `input.types`. A table to be scored may well lack some, like the target."""
    absent = [name for name in settings.types if name not in names]
    if absent and not uses.typed:
        hint = suggestion(absent[0], names) or f" The columns are {listing(names, 20)}."
        raise SettingsError(f"input.types names {listing(absent)}, which the table lacks.{hint}")


def words_of(name: str) -> str:
    """A column's name in lower case, with spaces between its words: `customerID` is "customer id"."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()


def names_a_case(name: str) -> bool:
    """As `customer_id` does, but not `branch_id`."""
    return bool(_OF_A_CASE.search(words_of(name)))


def names_an_id(name: str) -> bool:
    """Of a case or of anything else."""
    return names_a_case(name) or bool(_OF_AN_ID.search(words_of(name)))


def names_a_quantity(name: str) -> bool:
    return bool(_OF_A_QUANTITY.search(words_of(name)))
