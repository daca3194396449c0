"""What every job returns: a result that writes its own files and describes itself."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from woe_spark.binning.target import RowCounts

if TYPE_CHECKING:
    from woe_spark.storage.publish import Staging


@dataclass(frozen=True)
class Notes:
    """What a result adds to the run record."""

    rows: RowCounts | None = None
    model_hash: str | None = None
    # The record keeps the text of each.
    findings: Sequence[object] = ()
    # One sentence for each limit that tripped. Any makes a command exit with 3, after it has published.
    limits_exceeded: Sequence[str] = ()


class Result(ABC):
    """A command publishes its result's files, records its notes and prints its document."""

    @abstractmethod
    def document(self) -> Any:
        """What a person is shown, in the terminal, the report and a notebook alike."""

    @abstractmethod
    def write_files(self, folder: "Staging") -> None:
        """Writes the command's files aside. Raising leaves the previous output in place."""

    @abstractmethod
    def notes(self) -> Notes:
        """What the run record says of it."""
