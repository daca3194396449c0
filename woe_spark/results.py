"""Typed results, and how they become the plain data of JSON files, CSV files and tables.

A result is a frozen dataclass. Its fields are written, followed by the properties that are marked `written`
or `metric`. A metric also has a title, by which every summary and report shows it.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar

_Value = TypeVar("_Value")

Document = dict[str, Any]
# As a field's metadata: its value's own fields stand in its place, or none do when it is None.
INLINE = {"written": "inline"}
# As a field's metadata: it is left out when it is None.
OPTIONAL = {"written": "optional"}
# As the metadata of a field named <figure>_interval: it goes under "intervals", by the figure's name.
INTERVAL = {"written": "interval"}
# As a field's metadata: it is never written.
HIDDEN = {"written": "hidden"}

# Where parts of a result are written side by side, these keys hold the entries of them all.
_POOLED = ("intervals", "undefined")


@dataclass(frozen=True)
class Undefined:
    """Stands for a figure that has no value. It is written as null, with the reason under "undefined"."""

    reason: str


Figure = float | Undefined
# The lower and the upper end, if there are any.
Interval = list[float] | None


def known(figure: Figure | None) -> float | None:
    """Returns a figure's value, or None if it has none."""
    return None if isinstance(figure, Undefined) else figure


def quotient(part: float, whole: float, reason: str) -> Figure:
    """Divides by a total. Where that is 0, the figure is undefined for `reason`."""
    return float(part / whole) if whole > 0 else Undefined(reason)


class Baseline(NamedTuple):
    """What a model without skill would get for a metric, and which model that is."""

    value: float
    meaning: str


class written(cached_property[_Value]):
    """Marks a property that is written with the fields, unless it is None.

    One named <figure>_interval goes under "intervals", and must be defined after its figure.
    """


class Metric(written[_Value]):
    """A written property that is shown to people too. The decorator `metric` makes one."""

    title: str | Callable[[Any], str | None]
    spec: str
    baseline: Callable[[Any], Baseline] | None
    is_headline: bool

    def title_in(self, result: object) -> str | None:
        return self.title if isinstance(self.title, str) else self.title(result)


def metric(
    title: str | Callable[[Any], str | None],
    spec: str = ".3f",
    baseline: Callable[[Any], Baseline] | None = None,
    headline: bool = False,
) -> Callable[[Callable[[Any], _Value]], Metric[_Value]]:
    """Makes a method a metric, which then appears in the JSON, the tidy table, the terminal and the report.

    The method returns a Figure, or None where the metric does not apply.

    Args:
        title: What people see it called, or a function of the result that gives the title or None to hide it.
        spec: Its format, or "amount" for a figure in the target's units.
        baseline: A function of the result that gives what a model without skill would get.
        headline: Whether it is also shown at the top of a report, and for each segment.
    """

    def decorate(formula: Callable[[Any], _Value]) -> Metric[_Value]:
        made = Metric(formula)
        made.title = title
        made.spec = spec
        made.baseline = baseline
        made.is_headline = headline
        return made

    return decorate


@dataclass(frozen=True)
class Measurement:
    """One metric of one result, with all that a table shows of it."""

    name: str
    title: str
    spec: str
    value: Figure
    interval: Interval
    baseline: Baseline | None
    is_headline: bool


def measurements(result: Any) -> Iterator[Measurement]:
    """Yields each metric that applies to a result, in the order in which its class defines them."""
    for name, found in _written_properties(result.__class__).items():
        if not isinstance(found, Metric):
            continue
        title = found.title_in(result)
        value = getattr(result, name)
        if title is None or value is None:
            continue
        interval = getattr(result, f"{name}_interval", None)
        baseline = found.baseline(result) if found.baseline else None
        yield Measurement(name, title, found.spec, value, interval, baseline, found.is_headline)


def plain_data(value: Any) -> Any:
    """Turns a result into dicts, lists and scalars. NaN and undefined figures become None.

    A result that is not written field by field has a method `json_parts`, whose parts go side by side.
    """
    if isinstance(value, float):
        return None if value != value else float(value)
    if isinstance(value, Mapping):
        return {key: plain_data(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(inner) for inner in value]
    if not is_dataclass(value):
        return value
    document: Document = {}
    if hasattr(value, "json_parts"):
        for part in value.json_parts():
            _merge(document, part)
    else:
        _write_fields(document, value)
        _write_properties(document, value)
    return document


def _write_fields(document: Document, result: Any) -> None:
    for field in fields(result):
        value = getattr(result, field.name)
        if field.metadata == INLINE:
            _merge(document, value)
        elif field.metadata == INTERVAL:
            _write_interval(document, field.name, value)
        elif field.metadata != HIDDEN and not (field.metadata == OPTIONAL and value is None):
            _write(document, field.name, value)


def _write_properties(document: Document, result: Any) -> None:
    properties = _written_properties(result.__class__)
    for name in properties:
        value = getattr(result, name)
        if name.endswith("_interval"):
            if name.removesuffix("_interval") in document:
                _write_interval(document, name, value)
        elif value is not None:
            _write(document, name, value)
    if any(isinstance(one, Metric) for one in properties.values()):
        document |= {key: document.pop(key, {}) for key in _POOLED}


def _write(document: Document, name: str, value: Any) -> None:
    if isinstance(value, Undefined):
        document[name] = None
        document.setdefault("undefined", {})[name] = value.reason
    else:
        document[name] = plain_data(value)


def _write_interval(document: Document, name: str, ends: Interval) -> None:
    document.setdefault("intervals", {})[name.removesuffix("_interval")] = plain_data(ends)


def _merge(document: Document, part: Any) -> None:
    for key, value in (plain_data(part) or {}).items():
        document[key] = document.pop(key, {}) | value if key in _POOLED else value


@cache
def _written_properties(result_type: Any) -> dict[str, written[Any]]:
    members = (member for base in reversed(result_type.__mro__) for member in vars(base).items())
    return {name: member for name, member in members if isinstance(member, written)}
