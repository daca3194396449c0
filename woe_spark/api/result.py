"""What every job returns: a result that writes its own files and describes itself."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from woe_spark.binning.target import RowCounts
from woe_spark.findings import Finding
from woe_spark.locations import PathLike
from woe_spark.redaction import redacting
from woe_spark.settings import Settings, given
from woe_spark.storage.files import write_bytes
from woe_spark.storage.folder import OutputFolder
from woe_spark.storage.publish import Staging, publishing
from woe_spark.storage.record import RunRecord

if TYPE_CHECKING:
    from woe_spark.report.document import Report


@dataclass(frozen=True)
class Notes:
    """What a result adds to the run record."""

    rows: RowCounts | None = None
    model_hash: str | None = None
    findings: Sequence[Finding] = ()
    # One sentence for each limit that tripped. Any makes a command exit with 3, after it has published.
    limits_exceeded: Sequence[str] = ()

    def add_to(self, record: RunRecord) -> None:
        record.rows = None if self.rows is None else asdict(self.rows)
        record.model_hash = self.model_hash
        record.warnings += map(str, self.findings)
        record.limits_exceeded += self.limits_exceeded


class Reported(ABC):
    """Whatever has a document has a report and a view in notebooks."""

    @abstractmethod
    def document(self) -> "Report":
        """What a person is shown, in the terminal, the report and a notebook alike."""

    @redacting
    def save_report(self, path: PathLike) -> None:
        """Writes the report as one HTML file, which needs no network to be read.

        Args:
            path: The file to write, on disk or at a URI. An earlier file is replaced.
        """
        from woe_spark.report.page import as_page

        write_bytes(path, as_page(self.document()).encode())

    def _repr_html_(self) -> str:
        from woe_spark.report.page import as_notebook

        return as_notebook(self.document())


class Result(Reported):
    """A command publishes its result's files, records its notes and prints its document."""

    @abstractmethod
    def write_files(self, folder: Staging) -> None:
        """Writes the command's files aside, all but report.html. Raising keeps the previous output."""

    @abstractmethod
    def notes(self) -> Notes:
        """What the run record says of it."""


@dataclass(frozen=True)
class Printed:
    """What a job returns if its command writes to standard output."""

    content: bytes
    model_hash: str


def write_report(document: "Report", folder: Staging, settings: Settings) -> None:
    """Adds report.html, unless `output.report` is off."""
    if settings.output.report:
        folder.write("report.html", report_page(document, settings))


def report_page(document: "Report", settings: Settings) -> str:
    """Returns the report as a page, which names the data that the settings name."""
    from woe_spark.report.page import as_page
    from woe_spark.report.shown_settings import data_name

    return as_page(replace(document, data=data_name(settings.input)))


def publish(
    result: Result, path: PathLike, command: str, settings: Settings, writes_model: bool = True
) -> None:
    """Saves a result from Python: the files of `command`, as safely as it does."""
    record = RunRecord(command=command, settings=given(settings))
    folder = Staging(OutputFolder(path, writes_model=writes_model))
    with publishing(folder, record):
        result.notes().add_to(record)
        result.write_files(folder)
        write_report(result.document(), folder, settings)
