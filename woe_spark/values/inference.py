"""Surveys a column of text, and chooses how to read it from the spellings found, or says why it cannot."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.batch import Batch
from woe_spark.scans.feature_types import FeatureType

from . import spellings
from .columns import Parser
from .parsing import contradicts, rewrites
from .reading import DateOrder, DecimalMark, Reading
from .spellings import COMMA, DATES, MISSING, MONTH_FIRST, NUMBERS, POINT, WHOLE, by_kind, traits_of

# Words are strays when they are this rare, or when there are this few different ones.
STRAY_SHARE = 0.05
STRAY_VARIETY = 5
# The most values in a short list of codes. The days of a month fit, and a profile keeps more of each kind.
SHORT_LIST = 31

_KEPT_VALUES = 32
_KEPT_LENGTH = 300
_NO_VALUE = MISSING | {"special"}
_SET_DECIMAL = 'Set input.decimal = "." if the file writes a half as 0.5, or "," if as 0,5'
_SET_ORDER = 'Set input.date_order = "dmy" if the day comes first, or "mdy" if the month does'
_EITHER_MARK = "could have a decimal mark or a thousands separator"


@dataclass(frozen=True)
class Profile:
    """What one column holds."""

    rows: Counter[str] = field(default_factory=Counter)
    traits: frozenset[str] = frozenset()
    # The rows of each kind's first values in the alphabet, which are the same on any partitioning.
    values: dict[str, Counter[str]] = field(default_factory=dict)

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset(self.rows)

    def count(self, kinds: Iterable[str]) -> int:
        return sum(self.rows[kind] for kind in kinds)

    def examples(self, kinds: Iterable[str]) -> list[str]:
        """Values of these kinds, commonest first."""
        found = sorted((-rows, value) for kind in kinds for value, rows in self.values.get(kind, {}).items())
        return [value for _, value in found]


@dataclass(frozen=True)
class Survey(Aggregation[Profile, Profile]):
    """Counts the kinds of text in a column, over every row."""

    column: str
    null_words: Collection[str] = ()
    special: Collection[str] = ()
    # What is trimmed from each cell.
    blanks: str = " "

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def empty(self) -> Profile:
        return Profile()

    def summarise(self, batch: Batch) -> Profile:
        return self.of(batch[self.column].cast(pa.string()))

    def of(self, cells: pa.Array) -> Profile:
        trimmed = pc.ascii_trim(cells.fill_null(""), self.blanks)
        distinct, rows = pc.value_counts(trimmed).flatten()
        profile = Profile()
        for kind, positions in by_kind(distinct, self.null_words, self.special):
            values = distinct.take(positions)
            counts = rows.take(positions)
            first = pc.bottom_k_unstable(values, _KEPT_VALUES)
            texts = pc.utf8_slice_codeunits(values.take(first), 0, _KEPT_LENGTH).to_pylist()
            kept = Counter(dict(zip(texts, counts.take(first).to_pylist(), strict=True)))
            total = Counter({kind: pc.sum(counts).as_py()})
            profile = self.add(profile, Profile(total, frozenset(traits_of(values, kind)), {kind: kept}))
        return profile

    def add(self, first: Profile, second: Profile) -> Profile:
        values = dict(first.values)
        for kind, more in second.values.items():
            both = more + values.get(kind, Counter())
            values[kind] = Counter(dict(sorted(both.items())[:_KEPT_VALUES]))
        return Profile(first.rows + second.rows, first.traits | second.traits, values)


@dataclass
class Unreadable(Exception):
    """The cells of `kinds` are the ones to show. Without a remedy they are words among other values."""

    kinds: frozenset[str]
    cause: str
    remedy: str = ""
    # Words among numbers can get a bin of their own.
    among_numbers: bool = False


def decimals_shown(profile: Profile) -> frozenset[str]:
    marks = ((".", POINT), (",", COMMA))
    return frozenset(mark for mark, telling in marks if profile.kinds & telling)


def is_mostly(profile: Profile, family: frozenset[str]) -> bool:
    """Whether the column is of this family but for a few strays, and not truly mixed."""
    others = profile.kinds - family - _NO_VALUE
    inside = profile.count(family)
    outside = profile.count(others)
    words = len(profile.examples(others))
    few_words = words <= STRAY_VARIETY and (inside > outside or len(profile.examples(family)) > 2 * words)
    return bool(inside) and (outside <= STRAY_SHARE * (inside + outside) or few_words)


@dataclass(frozen=True)
class Inference:
    """Chooses one column's parser. Each public method serves one use that a job makes of a column."""

    profile: Profile
    # What the settings say.
    given: Reading
    # What a model says. It leaves nothing to the other rows, whose only say is to refuse the column.
    fitted: Reading | None
    # The decimal marks of all the file's columns.
    file_marks: frozenset[str]
    # Semicolons come from the countries where 1.234 is over a thousand.
    semicolons: bool

    @property
    def kinds(self) -> frozenset[str]:
        return self.profile.kinds

    def learned(self) -> Parser:
        """For a column that the job learns from or filters on, where any doubt is an error."""
        values = self.kinds - _NO_VALUE
        is_codes = "code" in values and not values & (NUMBERS - WHOLE - {"code", "scientific"})
        if self.kinds - MISSING == {"boolean"}:
            return self._parser("boolean")
        if is_mostly(self.profile, NUMBERS) and not is_codes:
            return self._number()
        return self._time(None) if is_mostly(self.profile, DATES) else self._parser("text")

    def learned_unless_codes(self) -> Parser:
        """For a column that its table calls text. That is believed where the values may well be codes."""
        values = self.kinds - _NO_VALUE
        is_short = len(self.profile.examples(values)) <= SHORT_LIST
        is_codes = values <= {"integer", "long"} or {"tenths", "padded"} <= values
        # Doubles would confuse long whole numbers.
        if (is_short and is_codes) or ("long" in values and values <= WHOLE):
            return self._parser("text")
        try:
            return self.learned()
        except Unreadable:
            if is_short:
                return self._parser("text")
            raise

    def labels(self) -> Parser:
        """For a column of classes, where any word is one more class."""
        try:
            parser = self.learned()
        except Unreadable:
            return self._parser("text")
        return self._parser("text") if parser.has_special_words else parser

    def declared(self, type_name: str) -> Parser:
        """For a column whose type is given: a feature type, "integer" or "double"."""
        if type_name == "text":
            return self._parser("text")
        if type_name == "boolean":
            self._refuse(self.kinds - MISSING - {"boolean"}, "stand among its true and false")
            return self._parser("boolean")
        if type_name in ("date", "timestamp"):
            return self._time(type_name)
        parser = self._number()
        if type_name == "integer":
            self._refuse(
                self.kinds & NUMBERS - WHOLE, "are not written as whole numbers", 'Give it the type "number"'
            )
        return parser if type_name == "number" else replace(parser, whole_numbers=type_name == "integer")

    def lossless(self) -> Parser | None:
        """For a column that passes through: a type that keeps every value, if there is one."""
        values = self.kinds - MISSING
        if values == {"iso_date"}:
            return self._parser("date")
        is_whole = values <= {"integer", "long"}
        is_decimal = values <= spellings.SHORT_DECIMALS | {"integer", "point_or_thousands"}
        # Amounts are written 1.1 or 1.10 throughout. Where both occur they may be different codes.
        may_be_codes = {"tenths", "padded"} <= values
        if not values or may_be_codes or not (is_whole or is_decimal):
            return None
        try:
            parser = self._number()
        except Unreadable:
            return None
        return parser if parser.whole_numbers or parser.reading.decimal != "," else None

    def _parser(
        self, type: FeatureType, decimal: DecimalMark | None = None, order: DateOrder | None = None
    ) -> Parser:
        reading = Reading(missing=self.given.missing, decimal=decimal, date_order=order)
        if type in ("text", "boolean"):
            return Parser(type, reading, self.kinds, ())
        values = self.kinds - _NO_VALUE
        castable = spellings.PLAIN_NUMBERS | {"iso_date"}
        from_text = any(kind not in castable or rewrites(kind, reading) for kind in values)
        whole = bool(values) and values <= WHOLE
        return Parser(type, replace(reading, from_text=from_text), self.kinds, self.profile.traits, whole)

    def _refuse(self, kinds: frozenset[str], cause: str, remedy: str = "") -> None:
        if kinds:
            raise Unreadable(kinds, cause, remedy)

    def _refused_by(self, reading: Reading) -> frozenset[str]:
        return frozenset(kind for kind in self.kinds - _NO_VALUE if rewrites(kind, reading) is None)

    def _number(self) -> Parser:
        if words := self.kinds - NUMBERS - _NO_VALUE:
            raise Unreadable(words, "stand among its numbers", among_numbers=True)
        if len(self.profile.traits) > 1:
            raise Unreadable(self.kinds & NUMBERS, "are in different units", "Convert them to one")
        if mark := self.given.decimal:
            cause = f"do not have the decimal mark {mark!r}"
            self._refuse(
                self.kinds & (COMMA if mark == "." else POINT), cause, "Correct them or input.decimal"
            )
            return self._parser("number", mark)
        if self.fitted is None:
            return self._parser("number", self._found_mark())
        if self.fitted.decimal is None:
            self._found_mark()
            cause = _EITHER_MARK
        else:
            cause = f"are not written as in training, with {self.fitted.decimal!r}"
        if contradicts(self.kinds, self.fitted):
            self._refuse(self.kinds & POINT, cause, _SET_DECIMAL)
        self._refuse(self._refused_by(self.fitted), cause, _SET_DECIMAL)
        return self._parser("number", self.fitted.decimal)

    def _found_mark(self) -> DecimalMark | None:
        """None where the column needs none. Unless the mark is set, 1.234 is never read as 1234."""
        own = decimals_shown(self.profile)
        if len(own) > 1:
            raise Unreadable(
                self.kinds & (POINT | COMMA), "mix decimal points and decimal commas", "Correct them"
            )
        marks = own or self.file_marks
        unclear = frozenset({"thousands_points"})
        if marks != {"."} and (marks or self.semicolons):
            unclear |= spellings.POINT_OR_THOUSANDS
        if len(marks) != 1 or (marks == {","} and self.kinds & unclear):
            unclear |= {"comma_or_thousands"}
        self._refuse(self.kinds & unclear, _EITHER_MARK, _SET_DECIMAL)
        if not self.kinds & {"point", "comma", "comma_or_thousands"}:
            return None
        return "," if marks == {","} else "."

    def _time(self, wanted: str | None) -> Parser:
        if wanted == "date" and self.kinds - MISSING == {"integer"}:
            # Only a declared type can tell that 19970131 is a date. Any other number fails when it is read.
            kinds = self.kinds & MISSING | {"year_first"}
            return Parser("date", Reading(missing=self.given.missing), kinds, (), dashes_dates=True)
        self._refuse(self.kinds - DATES - MISSING, "stand among its dates")
        traits = self.profile.traits
        order = self.given.date_order or (self.fitted.date_order if self.fitted else None)
        if order is None and "short_year" in traits:
            raise Unreadable(
                self.kinds & DATES, "have two-digit years", f"{_SET_ORDER} (the years will be 1969 to 2068)"
            )
        if order is None and "day_first" in self.kinds and self.kinds & MONTH_FIRST:
            raise Unreadable(
                self.kinds & {"day_first", *MONTH_FIRST},
                "mix day-first and month-first dates",
                "Correct them",
            )
        if order is None and self.fitted is None:
            order = self._found_order()
        cause = f"are not in the order {order!r}" if order else "could have the day or the month first"
        self._refuse(self._refused_by(Reading(date_order=order)), cause, _SET_ORDER)
        if wanted == "date" or not (wanted or "clock" in traits):
            return self._parser("date", order=order)
        if self.fitted and not self.fitted.zoned and "offset" in traits:
            raise Unreadable(self.kinds & DATES, "have a zone, unlike those in training", "Drop it")
        if {"zone", "no_zone"} <= traits:
            raise Unreadable(
                self.kinds & DATES, "mix times with and without a zone", "Write them all one way"
            )
        return self._parser("timestamp", order=order)

    def _found_order(self) -> DateOrder | None:
        if self.kinds & MONTH_FIRST:
            return "mdy"
        is_dotted = "dotted_either_first" in self.kinds and "either_first" not in self.kinds
        return "dmy" if "day_first" in self.kinds or is_dotted else None
