"""Chooses how to read a column from the kinds of cell in it, or says why it cannot be read."""

from dataclasses import dataclass, replace

from woe_spark.scans.feature_types import FeatureType

from . import spellings
from .description import DateOrder, DecimalMark, Reading
from .parser import Parser
from .parsing import contradicts, rewrites
from .spellings import COMMA, DATES, MISSING, MONTH_FIRST, NUMBERS, POINT, WHOLE
from .survey import Profile

# Words are strays when they are this rare, or when there are this few different ones.
STRAY_SHARE = 0.05
STRAY_VARIETY = 5
# The most values in a short list of codes. The days of a month fit, and a profile keeps more of each kind.
SHORT_LIST = 31

_NO_VALUE = MISSING | {"special"}
_SET_DECIMAL = 'Set input.decimal = "." if the file writes a half as 0.5, or "," if as 0,5'
_SET_ORDER = 'Set input.date_order = "dmy" if the day comes first, or "mdy" if the month does'
_EITHER_MARK = "could have a decimal mark or a thousands separator"


@dataclass
class Unreadable(Exception):
    """The cells of `kinds` are the ones to show. Without a remedy they are words among other values."""

    kinds: frozenset[str]
    cause: str
    remedy: str = ""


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
        decimals = spellings.SHORT_DECIMALS | {"integer", "point_or_thousands"}
        # Amounts are written 1.1 or 1.10 throughout. Where both occur they may be different codes.
        if (
            not values
            or {"tenths", "padded"} <= values
            or not (values <= {"integer", "long"} or values <= decimals)
        ):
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
        plain = all(k in spellings.PLAIN_NUMBERS | {"iso_date"} and not rewrites(k, reading) for k in values)
        whole = bool(values) and values <= WHOLE
        return Parser(type, replace(reading, from_text=not plain), self.kinds, self.profile.traits, whole)

    def _refuse(self, kinds: frozenset[str], cause: str, remedy: str = "") -> None:
        if kinds:
            raise Unreadable(kinds, cause, remedy)

    def _refused_by(self, reading: Reading) -> frozenset[str]:
        return frozenset(kind for kind in self.kinds - _NO_VALUE if rewrites(kind, reading) is None)

    def _number(self) -> Parser:
        self._refuse(self.kinds - NUMBERS - _NO_VALUE, "stand among its numbers")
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
        cause = (
            f"are not written as in training, with {self.fitted.decimal!r}"
            if self.fitted.decimal
            else _EITHER_MARK
        )
        against = (
            self.kinds & POINT if contradicts(self.kinds, self.fitted) else self._refused_by(self.fitted)
        )
        self._refuse(against, cause, _SET_DECIMAL)
        return self._parser("number", self.fitted.decimal)

    def _found_mark(self) -> DecimalMark | None:
        """None where the column needs none. Unless the mark is set, 1.234 is never read as 1234."""
        own = decimals_shown(self.profile)
        if len(own) > 1:
            raise Unreadable(
                self.kinds & (POINT | COMMA), "mix decimal points and decimal commas", "Correct them"
            )
        marks, unclear = own or self.file_marks, frozenset({"thousands_points"})
        if marks != {"."} and (marks or self.semicolons):
            unclear |= spellings.POINT_OR_THOUSANDS
        if len(marks) != 1 or (marks == {","} and self.kinds & unclear):
            unclear |= {"comma_or_thousands"}
        self._refuse(self.kinds & unclear, _EITHER_MARK, _SET_DECIMAL)
        if not self.kinds & {"point", "comma", "comma_or_thousands"}:
            return None
        return "," if marks == {","} else "."

    def _time(self, wanted: str | None) -> Parser:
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
            day_first = "day_first" in self.kinds or self.kinds & {"dotted_either_first", "either_first"} == {
                "dotted_either_first"
            }
            order = "mdy" if self.kinds & MONTH_FIRST else "dmy" if day_first else None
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
