"""What a command shows: results on standard output, and progress and problems on standard error.

A person sees a spinner and a scheduler gets log lines. Other libraries' chatter goes to a log file.
"""

import io
import logging
import os
import sys
import tempfile
import traceback
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.text import Text

from woe_spark.redaction import Redaction

if TYPE_CHECKING:
    from rich.progress import Progress

_OURS = logging.getLogger("woe_spark")
# A log is not a screen, so tables get the room they need.
_LOG_WIDTH = 200


class Terminal(logging.Handler):
    """While entered, it writes the log file and shows what the package logs."""

    def __init__(self) -> None:
        super().__init__()
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        self.log_path = os.path.join(tempfile.gettempdir(), f"woe_spark-{uuid.uuid4().hex[:12]}.log")
        self.redaction = Redaction()
        self._results = Console(
            highlight=False, emoji=False, width=None if sys.stdout.isatty() else _LOG_WIDTH
        )
        self._notices = Console(stderr=True)
        self._watched = sys.stderr.isatty()
        self._progress = _spinner(self._notices) if self._watched else None
        self._undo = ExitStack()

    def __enter__(self) -> "Terminal":
        with suppress(OSError):
            Path(self.log_path).touch(mode=0o600)
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        logging.getLogger().addHandler(self)
        self._undo.callback(logging.getLogger().removeHandler, self)
        self._undo.callback(_OURS.setLevel, _OURS.level)
        _OURS.setLevel(logging.INFO)
        logging.captureWarnings(True)
        self._undo.callback(logging.captureWarnings, False)
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()
        # The JVM writes to the file by itself, so its lines can only be redacted afterwards.
        with suppress(OSError):
            logged = Path(self.log_path).read_bytes().decode(errors="replace")
            if (redacted := self.redaction.text(logged)) != logged:
                Path(self.log_path).write_bytes(redacted.encode())

    def emit(self, record: logging.LogRecord) -> None:
        # Neither a full disk nor another library's malformed message may stop the run.
        with suppress(Exception), open(self.log_path, "a", encoding="utf-8", errors="replace") as file:
            file.write(f"{self.redaction.text(self.format(record))}\n")
        if record.name.partition(".")[0] != _OURS.name:
            return
        if not self._watched:
            moment = datetime.fromtimestamp(record.created)
            self._say(f"{moment:%Y-%m-%d %H:%M:%S} {record.levelname} {record.getMessage()}")
        elif record.levelno >= logging.WARNING:
            self._say(f"Warning: {record.getMessage()}", "yellow")

    @contextmanager
    def busy(self, activity: str) -> Iterator[None]:
        """Shows that a step is going on. Steps may nest."""
        _OURS.info("%s", activity)
        if self._progress is None:
            yield
            return
        task = self._progress.add_task(activity)
        self._progress.start()
        try:
            yield
        finally:
            self._progress.remove_task(task)
            if not self._progress.tasks:
                self._progress.stop()

    def note(self, message: str) -> None:
        """Logs a line of progress that a person, who is spared the log, should see too."""
        _OURS.info("%s", message)
        if self._watched:
            self._say(message, "dim")

    def warn(self, message: str) -> None:
        _OURS.warning("%s", message)

    def show(self, result: RenderableType) -> None:
        self._results.print(Text(result) if isinstance(result, str) else result, crop=False)

    def mistake(self, error: Exception) -> None:
        """Reports a mistake of the user's, whose message says all that is needed."""
        self._say(f"Error: {error}", "red")

    def crash(self, error: Exception) -> None:
        """Reports an unexpected failure, with its stack trace in the log."""
        logging.getLogger().error("The run failed.", exc_info=error)
        if not self._watched:
            # A scheduler keeps this stream, while the log file may vanish with its container.
            self._say("".join(traceback.format_exception(error)).rstrip())
        reason = self.redaction.text(str(error)).strip().partition("\n")[0]
        self._say(f"Failed: {type(error).__name__}: {reason}\nThe details are in {self.log_path}", "red")

    def _say(self, message: str, style: str = "") -> None:
        self._notices.print(Text(self.redaction.text(message), style), soft_wrap=True)


def _spinner(console: Console) -> "Progress":
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    return Progress(*columns, console=console, transient=True, redirect_stdout=False)
