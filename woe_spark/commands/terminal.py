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
from contextlib import ExitStack, contextmanager
from datetime import datetime

from rich.console import Console, RenderableType
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

_OURS = logging.getLogger("woe_spark")
# A log is not a screen, so tables get the room they need.
_PLAIN_WIDTH = 200


class Terminal(logging.Handler):
    """While entered, it also shows what the package logs."""

    def __init__(self) -> None:
        super().__init__()
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        self.log_path = os.path.join(tempfile.gettempdir(), f"woe_spark-{uuid.uuid4().hex[:12]}.log")
        self._results = Console(
            highlight=False, emoji=False, width=None if sys.stdout.isatty() else _PLAIN_WIDTH
        )
        self._notices = Console(stderr=True)
        self._watched = sys.stderr.isatty()
        self._progress = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            TimeElapsedColumn(),
            console=self._notices,
            transient=True,
            redirect_stdout=False,
        )
        self._undo = ExitStack()

    def __enter__(self) -> "Terminal":
        file = logging.FileHandler(self.log_path, encoding="utf-8", delay=True)
        file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        self._undo.callback(file.close)
        for logger, handler in ((logging.getLogger(), file), (_OURS, self)):
            logger.addHandler(handler)
            self._undo.callback(logger.removeHandler, handler)
        self._undo.callback(_OURS.setLevel, _OURS.level)
        _OURS.setLevel(logging.INFO)
        logging.captureWarnings(True)
        self._undo.callback(logging.captureWarnings, False)
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def emit(self, record: logging.LogRecord) -> None:
        if not self._watched:
            moment = datetime.fromtimestamp(record.created)
            self._say(f"{moment:%Y-%m-%d %H:%M:%S} {record.levelname} {record.getMessage()}")
        elif record.levelno >= logging.WARNING:
            self._say(f"Warning: {record.getMessage()}", "yellow")

    @contextmanager
    def busy(self, activity: str) -> Iterator[None]:
        _OURS.info("%s", activity)
        if not self._watched:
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

    def done(self, message: str) -> None:
        _OURS.info("%s", message)
        if self._watched:
            self._say(message, "dim")

    def show(self, result: RenderableType) -> None:
        self._results.print(Text(result) if isinstance(result, str) else result)

    def mistake(self, error: Exception) -> None:
        self._say(f"Error: {error}", "red")

    def crash(self, error: Exception) -> None:
        logging.getLogger().error("The run failed.", exc_info=error)
        if not self._watched:
            # A scheduler keeps this stream, while the log file may vanish with its container.
            traceback.print_exception(error)
        reason = str(error).strip().partition("\n")[0]
        self._say(f"Failed: {type(error).__name__}: {reason}\nThe details are in {self.log_path}", "red")

    def _say(self, message: str, style: str = "") -> None:
        self._notices.print(Text(message, style), soft_wrap=True)
