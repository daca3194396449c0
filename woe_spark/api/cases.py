"""Turns the cases into the table that a job works on: history first, then derived columns.

The outcome is built with the features of its source. Nothing that is built later may use it.
"""

import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

import pyarrow as pa

from woe_spark.binning.model import needed_history
from woe_spark.constants import OUTCOME
from woe_spark.engines.columns import with_time, without_columns
from woe_spark.engines.derived import with_derived, with_inputs
from woe_spark.engines.history import keys_of, with_history
from woe_spark.engines.table import Source
from woe_spark.errors import DataError, SettingsError, listing, suggestion
from woe_spark.features.aggregates import parse_formula
from woe_spark.features.auto import proposed
from woe_spark.features.coverage import no_rows, require_unit, starts_late
from woe_spark.features.definitions import History, HistoryFeature, source_uses
from woe_spark.features.outcomes import outcome_feature
from woe_spark.features.times import Span, time_value
from woe_spark.findings import Finding
from woe_spark.scans.feature_types import ORDERED_TYPES, parse_number
from woe_spark.settings import HistorySettings, OutcomeSettings, Settings
from woe_spark.values.columns import Parser
from woe_spark.values.text_types import ColumnUses, UnreadableColumns

from .needs import ModelUses

_log = logging.getLogger(__name__)

FIRST = "first"
# Later than any row: the year 9000 in days since 1970, and a number to match.
_END_OF_TIME = {"date": 2_567_655.0, "timestamp": 2_567_655.0, "number": 1e300}
_LATER = "_woe_spark_later"


@dataclass(frozen=True)
class Cases:
    """A job's table with its history features, derived columns and outcome, and how it was built."""

    table: Source
    # The definitions of the history features and of the outcome, for a model to store.
    history: tuple[History, ...]
    # The sources that were read, and what is amiss with them.
    sources: Mapping[str, Source]
    findings: Sequence[Finding]

    def log_findings(self) -> None:
        """Warns of the findings, for a job whose result has no place for them."""
        for finding in self.findings:
            _log.warning("%s %s", finding.text, finding.action)


def with_defaults(settings: Settings) -> Settings:
    """Returns the settings with the target and the features that history and an outcome imply."""
    linked = {name: one for name, one in settings.history.items() if one.keys and one.as_of}
    has_outcome = bool(settings.outcome and (settings.outcome.event or settings.outcome.window))
    if not linked and not has_outcome:
        return settings
    target = settings.target
    include = settings.features.include
    # An as-of time tells when a case was judged, which later cases never share.
    excluded = [str(one.as_of) for one in linked.values() if one.as_of not in include]

    if has_outcome and target.column in (None, OUTCOME):
        event = target.event or ("event",)
        target = target.model_copy(
            update={"column": OUTCOME, "event": event, "non_event": target.non_event or ("non_event",)}
        )
    elif has_outcome:
        if OUTCOME in include:
            raise SettingsError(f"features.include names {OUTCOME!r}, which lies in the future. Remove it.")
        excluded.append(OUTCOME)
    exclude = tuple(dict.fromkeys([*settings.features.exclude, *excluded]))
    features = settings.features.model_copy(update={"exclude": exclude})
    return settings.model_copy(update={"target": target, "features": features})


def source_named(name: str | None, setting: str, sources: Collection[str]) -> str:
    """Returns the source that a setting names, or the only one there is."""
    if name is None and len(sources) == 1:
        return next(iter(sources))
    if name is None or name not in sources:
        hint = f" The sources are {listing(sources)}." if sources else " Describe one under [history.NAME]."
        raise SettingsError(
            f"{setting} must name a source of history.{suggestion(name or '', sources) or hint}"
        )
    return name


@dataclass
class CaseBuilder:
    """Builds one table. With a model, it builds only what the model and the job use."""

    settings: Settings
    uses: ColumnUses
    # Opens the cases. It is None if there are none, so that they must come from a source's keys.
    open_cases: Callable[[ColumnUses], Source] | None
    open_source: Callable[[str, ColumnUses], Source | None]
    stage: Callable[[str], AbstractContextManager[object]]
    # Whether the table will be scanned more than once.
    reused: bool
    _sources: dict[str, Source] = field(default_factory=dict, init=False)
    _findings: list[Finding] = field(default_factory=list, init=False)

    def build(self) -> Cases:
        raw_uses = with_inputs(self.uses, self.settings.derive)
        defined = list(self._definitions())
        histories = self._chosen(defined, raw_uses)
        table = self._cases(defined, histories, raw_uses)
        self._refuse_outcome_in_derive(histories)

        for history in histories:
            table = self._with_features(table, history)
        table = with_derived(table, self.settings.derive, self.uses)
        typed = [
            one.read_as(self._sources[one.name]) if one.name in self._sources else one for one in histories
        ]
        return Cases(table, tuple(typed), self._sources, self._findings)

    @property
    def _applies_model(self) -> bool:
        return isinstance(self.uses, ModelUses)

    @property
    def _stored(self) -> Sequence[History]:
        return self.uses.history if isinstance(self.uses, ModelUses) else ()

    def _definitions(self) -> Iterator[History]:
        """Yields what the model stores of each source, and beside it what only the settings define."""
        stored = {one.name: one for one in self._stored}
        sections = self.settings.history
        names = list(dict.fromkeys([*stored, *sections]))
        for name in names:
            section = sections.get(name) or HistorySettings.parse({})
            if name in stored:
                history = stored[name].overridden_by(section)
                own = section.model_copy(
                    update={"keys": dict(history.keys), "time": history.time, "as_of": history.as_of}
                )
                yield _with_others(history, [*History.of(name, own).features, *self._outcome(name, names)])
            elif section.keys or not self._applies_model:
                yield History.of(name, section).with_features(self._outcome(name, names))
            elif hint := suggestion(name, stored.keys() - sections.keys()):
                raise SettingsError(f"The model has no source named {name!r}.{hint}")
        if not names:
            self._outcome("", names)

    def _outcome(self, source: str, sources: Sequence[str]) -> list[HistoryFeature]:
        """Returns the outcome, if the settings define one on this source."""
        outcome = self.settings.outcome
        if outcome is None or (self._applies_model and not (outcome.event or outcome.window)):
            return []
        if not (outcome.event and outcome.window):
            raise SettingsError(
                '[outcome] needs a window and an event, such as window = "12m" and event = "max(dpd) >= 90".'
            )
        if source_named(outcome.history, "outcome.history", sources) != source:
            return []
        return [outcome_feature(outcome.event, outcome.indeterminate, outcome.window)]

    def _chosen(self, defined: Sequence[History], uses: ColumnUses) -> list[History]:
        """Returns what is to be built, with the features that `auto` proposes."""
        if not self._applies_model:
            return [self._with_proposed(history) for history in defined]
        # A model that was fitted on a built table stores no definitions, so those of the settings serve.
        if not self._stored:
            defined = [self._with_proposed(history) for history in defined]
        names = (name for history in defined for name in history.names)
        wanted = [
            name for name in names if name in uses.typed or name in uses.labels or uses.learns_from(name)
        ]
        return list(needed_history(defined, wanted))

    def _with_proposed(self, history: History) -> History:
        section = self.settings.history[history.name]
        if not section.auto:
            return history
        return proposed(history, section.windows, self._required_source(history, "auto"))

    def _source(self, history: History) -> Source | None:
        """Opens a source once, or gives None if the job does not say where it is."""
        if history.name in self._sources:
            return self._sources[history.name]
        section = self.settings.history.get(history.name)
        state = self.settings.outcome and self.settings.outcome.state
        if state and OUTCOME in history.names and not self._applies_model:
            history = history.with_features([HistoryFeature("state", state, "all")])
        uses = source_uses(history, auto=bool(section and section.auto) and not self._stored)
        try:
            source = self.open_source(history.name, uses)
        except UnreadableColumns as error:
            where = f"That is in {history.setting}, so write {history.setting} in place of input."
            raise DataError(f"{error}\n{where}") from None
        if source is None:
            return None
        # A text file without rows has no types, so that nothing can be built of it.
        if source.types.get(history.time) in ("text", "void") and not source.head([history.time], 1).size:
            raise no_rows(history)
        # No reader looks into a table's own text, which may hold the words that meant missing in training.
        for column in history.columns:
            if column.type == "text" and column.null_values and column.name in source.names:
                source = source.with_parsers({**source.parsers, column.name: Parser("text", column.reading)})
        self._sources[history.name] = source
        return source

    def _required_source(self, history: History, purpose: str) -> Source:
        source = self._source(history)
        if source is None:
            raise SettingsError(
                f"{purpose} needs the rows of {history.setting}. Set its path or, in Python, its data."
            )
        return source

    def _cases(self, defined: Sequence[History], built: Sequence[History], uses: ColumnUses) -> Source:
        """Opens the cases, or makes them of a source's keys, and fills their as-of column if asked to."""
        times = {history.as_of for history in built}
        added = {name for history in built for name in history.names}
        own = replace(
            uses,
            typed={name: kind for name, kind in uses.typed.items() if name not in added},
            learns_from=lambda name: name in times or uses.learns_from(name),
        )
        asked = self.settings.cases
        if asked is None:
            assert self.open_cases is not None
            return self.open_cases(own)
        if asked.at is None:
            raise SettingsError(f'[cases] needs a time. Set cases.at to one, or to "{FIRST}".')

        by_name = {history.name: history for history in (*defined, *built)}
        history = by_name[source_named(asked.history, "cases.history", by_name)]
        source = self._required_source(history, "cases.at")
        source.require([history.time], history.setting)
        time_type = source.feature_type(history.time)
        if time_type is None or time_type not in ORDERED_TYPES:
            raise DataError(f"{history.setting}.time is not a date or a number. Set its type under types.")
        time = _END_OF_TIME[time_type] if asked.at == FIRST else parse_number(asked.at, time_type)
        if time is None or not math.isfinite(time):
            raise SettingsError(
                f'cases.at = {asked.at!r}, but {history.time!r} is a {time_type}. Give one, or "{FIRST}".'
            )
        value = time_value(time, time_type, source.reading(history.time).zoned)
        if self.open_cases:
            table = self.open_cases(own)
        else:
            # A key whose first row has not arrived by then is no case yet.
            delay = history.delay or "0"
            require_unit(history, delay, is_number=time_type == "number")
            table = keys_of(source, history, Span.parse(delay).before(value))
        if history.as_of in table.names:
            raise SettingsError(
                f"cases.at would fill {history.as_of!r}, which the cases already have. "
                f"Remove [cases], or give {history.setting}.as_of another name."
            )
        if asked.at != FIRST:
            return with_time(table, history.as_of, value)
        from woe_spark.values.sql import sql_name

        first = HistoryFeature(history.as_of, f"min({sql_name(history.time)})", "all")
        finding_first = replace(history, as_of=_LATER, delay=None, max_gap=False, features=(first,))
        table, _ = with_history(with_time(table, _LATER, value), source, finding_first, reused=False)
        return without_columns(table, [_LATER])

    def _refuse_outcome_in_derive(self, histories: Sequence[History]) -> None:
        if any(OUTCOME in history.names for history in histories):
            from woe_spark.values.sql import names_in

            for name, sql in self.settings.derive.items():
                if OUTCOME in map(str.lower, [name, *names_in(sql, f"derive.{name}")]):
                    raise SettingsError(
                        f"derive.{name} uses {OUTCOME!r}, which lies in the future and must not reach a "
                        "feature. Remove it."
                    )

    def _with_features(self, table: Source, history: History) -> Source:
        """Builds a source's columns if the source is named. Otherwise the table must hold them already."""
        source = self._source(history)
        if source is None:
            # Outcomes come later than scores, so a job that needs them says so itself.
            optional = [OUTCOME] if self._applies_model else []
            if absent := [name for name in history.names if name not in (*table.names, *optional)]:
                raise DataError(
                    f"The table lacks {listing(absent, 5)}, which come from {history.setting}. Name that "
                    f"source with {history.setting}.path or, in Python, history={{{history.name!r}: table}}."
                )
            return table
        if self._applies_model or _holds_all(table, history):
            table = without_columns(table, history.names)
        outcome = self.settings.outcome if OUTCOME in history.names else None
        if outcome and not self._applies_model:
            _check_outcome(outcome, source)
        until = outcome.until if outcome else None
        with self.stage("Building history features"):
            table, coverage = with_history(table, source, history, reused=self.reused, until=until)
        self._findings += starts_late(history, coverage)
        return table


def _check_outcome(outcome: OutcomeSettings, source: Source) -> None:
    """Reads each expression by itself, so that a mistake is reported under its own setting."""
    for key, sql in (("event", outcome.event), ("indeterminate", outcome.indeterminate)):
        if sql and parse_formula(sql, f"outcome.{key}", source).type != pa.bool_():
            raise SettingsError(
                f'outcome.{key} is no condition. Compare an aggregate, as in "max(dpd) >= 90".'
            )
    if outcome.state:
        worst = parse_formula(f"max({outcome.state})", "outcome.state", source)
        if worst.type not in (pa.float64(), pa.bool_()):
            raise SettingsError("outcome.state must be a number, where higher is worse. Make one with CASE.")


def _holds_all(table: Source, history: History) -> bool:
    """Says whether `build` has written these columns. A lone `outcome` is more likely the user's own."""
    names = set(history.names)
    return bool(names - {OUTCOME}) and names <= set(table.names)


def _with_others(stored: History, defined: Sequence[HistoryFeature]) -> History:
    """Adds the features that the model does not store. Its own definitions win over those of the settings."""
    own = {feature.name: feature for feature in stored.features}
    if differing := [one.name for one in defined if own.get(one.name, one) != one]:
        _log.warning(
            "The model defines %s otherwise than the settings do. Its own is used.", listing(differing)
        )
    return stored.with_features(one for one in defined if one.name not in own)
