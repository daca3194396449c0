"""What the editor notes between sessions: the edits that are not saved, and where it last saved."""

import json
import time
import uuid
from contextlib import suppress
from functools import cached_property

from woe_spark.binning.model import BinnedModel
from woe_spark.errors import WoeSparkError
from woe_spark.locations import filesystem, uri_near
from woe_spark.results import Document
from woe_spark.storage.files import read_bytes, write_bytes
from woe_spark.storage.fitted import hash_of


class Recovery:
    """The folder `_editor`. Each session has a file of its own there, so none overwrites another's."""

    def __init__(self, parent: str, start: BinnedModel) -> None:
        self._parent = parent
        self._folder = f"{parent}/_editor"
        self._start = start
        self._own = f"{self._folder}/unsaved-{time.time_ns()}-{uuid.uuid4().hex[:8]}.json"
        # The files of other sessions whose edits this one has taken over.
        self._taken: list[str] = []

    @cached_property
    def _model_hash(self) -> str:
        return hash_of(self._start)

    def unsaved(self) -> list[Document]:
        """Returns what other sessions on the same model left unsaved, the oldest first."""
        fs, path = filesystem(self._folder)
        found = []
        for name in sorted(fs.find(path)):
            uri = uri_near(self._folder, name)
            edits = _read(uri)
            if edits.get("model_hash") == self._model_hash:
                found.append(edits)
                self._taken.append(uri)
        return found

    def keep(self, edits: Document | None) -> None:
        """Replaces the unsaved edits on disk, with nothing once they are saved or undone."""
        if edits:
            document = {"model_hash": self._model_hash, **edits}
            write_bytes(self._own, json.dumps(document, default=str).encode(), part_of=self._folder)
        for uri in self._taken if edits else [*self._taken, self._own]:
            fs, path = filesystem(uri)
            with suppress(OSError):
                fs.rm_file(path)
        self._taken = []

    def last_saved(self) -> str | None:
        """Returns the URI of the folder that was last saved to."""
        folder = _read(f"{self._folder}/saved.json").get("folder")
        if not isinstance(folder, str):
            return None
        return self._parent + folder if folder.startswith("/") else folder

    def note_saved(self, uri: str) -> None:
        """A folder inside this one is noted by its relative name, so that the two can be moved together."""
        folder = uri.removeprefix(self._parent) if uri.startswith(f"{self._parent}/") else uri
        with suppress(WoeSparkError, OSError):
            write_bytes(f"{self._folder}/saved.json", json.dumps({"folder": folder}).encode())


def _read(uri: str) -> Document:
    """A file that is absent or damaged must not keep the editor from opening."""
    with suppress(WoeSparkError, ValueError, TypeError, RecursionError):
        return dict(json.loads(read_bytes(uri)))
    return {}
