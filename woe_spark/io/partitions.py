"""Which partitions of a table a run replaces, wherever the table is."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

from woe_spark.errors import SettingsError, listing

# Each partition column with its value, from the top down.
Partition = tuple[tuple[str, str | None], ...]

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
# A day or a month, with or without dashes, or a time.
_DATE = re.compile(r"(19|20)\d\d-?(0[1-9]|1[0-2])(-?[0-3]\d([ T].*)?)?")
_TEXT_LITERAL = re.compile(r"'[^']*'|\"[^\"]*\"")
_CALENDAR_PART = re.compile(r"(?i)(.*_)?(year|quarter|month|week|day|hour|minute)|mm|dd|hh|hr")
_VALUE = rf"{_TEXT_LITERAL.pattern}|[\w.-]+"
# What follows a column in a filter that lists the values it wants, or those it does not.
_LISTED = rf"\b`?\s*(?P<test>IN\b|NOT\s+IN\b|IS\s+NOT\b|!=|<>)\s*(?P<values>\([^)]*\)|{_VALUE})"


def partition_of(folder: str) -> Partition:
    """From a path such as day=2025-03-01/region=north."""
    pairs = (name.partition("=") for name in folder.split("/") if "=" in name)
    return tuple((unquote(key), None if text == NULL_FOLDER else unquote(text)) for key, _, text in pairs)


def label(partition: Iterable[tuple[str, str | None]]) -> str:
    return "/".join(f"{key}={NULL_FOLDER if value is None else value}" for key, value in partition)


def is_calendar_part(column: str) -> bool:
    """In such a column 03 is only a way to write 3. In any other it may be a code of its own."""
    return bool(_CALENDAR_PART.fullmatch(column))


def unpadded(partition: Partition, numbers: Collection[str]) -> Partition:
    """Without the leading zeros of the columns `numbers`."""
    return tuple(
        (key, str(int(value)) if key in numbers and value and value.isdecimal() else value)
        for key, value in partition
    )


@dataclass(frozen=True)
class Scope:
    """What a run read: a named partition, the rows that met a filter, or all of its input."""

    named: Mapping[str, str] = field(default_factory=dict)
    filter: str | None = None
    # A digest of the input's name.
    source: str = ""

    def filtered(self, keys: Sequence[str]) -> set[str]:
        """The partition columns by which the filter picks the part of the table that the run redoes.

        A list of values for the lowest, as in `region != 'test'`, leaves rows free to move within that part.
        """
        words = _TEXT_LITERAL.sub("", self.filter or "")
        found = {key for key in keys if re.search(rf"(?<!\w){re.escape(key)}(?!\w)", words, re.IGNORECASE)}
        listed = self._list_for(keys[-1]) if len(keys) > 1 else None
        if listed and (len(found) > 1 or not _is_wanted(listed)):
            found.discard(keys[-1])
        return found

    def _list_for(self, key: str) -> re.Match[str] | None:
        return re.search(rf"(?<!\w){re.escape(key)}{_LISTED}", self.filter or "", re.IGNORECASE)

    def _lets_in(self, key: str, value: str | None) -> bool:
        if (listed := self._list_for(key)) is None:
            return True
        values = {one.strip("'\"") for one in re.findall(_VALUE, listed["values"])}
        return value is not None and (value in values) == _is_wanted(listed)

    def replaced(self, existing: Collection[Partition], written: Collection[Partition]) -> set[Partition]:
        """All that lies in the named partition, or else the partitions that got rows."""
        if not self.named:
            return set(existing) & set(written)
        named = {(key, None if value == NULL_FOLDER else value) for key, value in self.named.items()}
        # The rows spell a value as the table does, which may be 1.0 for 1.
        named = {pair for one in written for pair in one if pair[0] in self.named} or named
        return {one for one in existing if named <= set(one)}

    def refuse_respelling(self, older: Collection[Partition]) -> None:
        """A folder branch=1 of an earlier release may hold the codes 1 and 01, so both must be redone."""
        if older and (self.named or self.filter):
            raise SettingsError(
                f"The output holds {listing(sorted(map(label, older)), 3)}, named by a release that dropped "
                "the leading zeros of codes, and this run would put the same rows beside it.\nNothing was "
                "published. Run once without --partition or --filter to rename the folders, or keep their "
                'names by giving that column the type "integer" in input.types.'
            )

    def refuse_stale(
        self,
        existing: Collection[Partition],
        written: Collection[Partition],
        sources: Mapping[str, str],
        is_there: Callable[[Partition], bool] = lambda partition: True,
    ) -> None:
        """Refuses to redo a day in part, since rows that have moved within it would be there twice.

        The rest of the day may as well be another job's, so it is not removed unasked.
        `sources` has the `source` of the run that wrote each partition, by label, where that is known.
        """
        if self.named or not written:
            return
        keys = [key for key, _ in next(iter(written))]
        filtered = self.filtered(keys)
        times = {key for key in keys if all(_DATE.fullmatch(dict(one)[key] or "") for one in written)}
        calendar = set(filter(is_calendar_part, keys))
        # An hourly job redoes its hour, unless its filter asks for the day.
        if not filtered & (times | calendar):
            times |= calendar

        def slice_of(partition: Partition) -> Partition:
            return tuple(pair for pair in partition if pair[0] in filtered | times)

        redone = set(map(slice_of, written)) - {()}
        unwritten = set(existing) - set(written)
        left = (one for one in unwritten if slice_of(one) in redone and self._lets_in(*one[-1]))
        ours = (one for one in left if filtered or sources.get(label(one)) == self.source)
        if stale := sorted(filter(is_there, ours), key=label):
            raise SettingsError(
                f"The output holds {listing(map(label, stale), 3)} from an earlier run, and this run has no "
                "rows there, so the old ones would stay beside the new.\nNothing was published. Pass "
                f"--partition {label(slice_of(stale[0]))} to replace that partition whole. If the old rows "
                "are to stay, name a value for every partition column."
            )


def _is_wanted(listed: re.Match[str]) -> bool:
    return listed["test"].upper() == "IN"
