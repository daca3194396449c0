"""Which partitions of a table a run replaces, wherever the table is."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import unquote

from woe_spark.errors import SettingsError, listing

if TYPE_CHECKING:
    from woe_spark.values.sql import ValueList

# Each partition column with its value, from the top down.
Partition = tuple[tuple[str, str | None], ...]

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
# A day or a month, with or without dashes, or a time.
_DATE = re.compile(r"(19|20)\d\d-?(0[1-9]|1[0-2])(-?[0-3]\d([ T].*)?)?")
_CALENDAR_PART = re.compile(r"(?i)(.*_)?(year|quarter|month|week|day|hour|minute)|mm|dd|hh|hr")
_DATE_NAMES = ("date", "dt", "ds")
# What Spark escapes in a folder's name.
_ESCAPED = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")


def partition_of(folder: str) -> Partition:
    """Returns the partition of a path such as day=2025-03-01/region=north."""
    pairs = (name.partition("=") for name in folder.split("/") if "=" in name)
    return tuple((unquote(key), None if text == NULL_FOLDER else unquote(text)) for key, _, text in pairs)


def folder_of(partition: Partition) -> str:
    """Returns the path that Spark gives a partition, with a slash after each folder."""

    def escaped(text: str) -> str:
        return _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", text)

    return "".join(f"{escaped(key)}={escaped(value or NULL_FOLDER)}/" for key, value in partition)


def label(partition: Iterable[tuple[str, str | None]]) -> str:
    return "/".join(f"{key}={NULL_FOLDER if value is None else value}" for key, value in partition)


def is_calendar_part(column: str) -> bool:
    """Whether a column is named like a month or a day. There 03 is 3, and elsewhere a code of its own."""
    return bool(_CALENDAR_PART.fullmatch(column))


def tells_time(column: str, kind: str) -> bool:
    """Whether a partition column, whose type Spark calls `kind`, divides the rows into periods."""
    return kind == "date" or column in _DATE_NAMES or is_calendar_part(column)


def unpadded(partition: Partition, numbers: Collection[str]) -> Partition:
    """Returns a partition without the leading zeros of the columns `numbers`."""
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
        found = {key for key in keys if key.lower() in self._filtered_columns}
        listed = self._filtered_columns.get(keys[-1].lower()) if len(keys) > 1 else None
        if listed and (len(found) > 1 or not listed.is_wanted):
            found.discard(keys[-1])
        return found

    @cached_property
    def _filtered_columns(self) -> "Mapping[str, ValueList | None]":
        if not self.filter:
            return {}
        from woe_spark.values.sql import filtered_columns

        return filtered_columns(self.filter)

    def _lets_in(self, key: str, value: str | None) -> bool:
        listed = self._filtered_columns.get(key.lower())
        if listed is None:
            return True
        return value is not None and (value in listed.values) == listed.is_wanted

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
