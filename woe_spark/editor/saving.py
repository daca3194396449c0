"""Keeps the user's work: saved as an output folder with its card inside, and unsaved in `_editor`."""

import hashlib
import json
import os
import posixpath
import shlex
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property

import tomli_w

from woe_spark.errors import SettingsError, WoeSparkError
from woe_spark.locations import LOCAL, PathLike, filesystem, for_people, locate, uri_near
from woe_spark.redaction import HIDDEN, Redaction
from woe_spark.results import Document
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.storage.files import read_bytes, refusing_damage, writable, write_bytes
from woe_spark.storage.fitted import hash_of, to_bytes, write_model_files
from woe_spark.storage.folder import OutputFolder
from woe_spark.storage.publish import Staging, publishing
from woe_spark.storage.record import RunRecord

from .draft import State
from .origin import CARD, HOLDOUT_COUNTS, START_MODEL, Origin, SavedEdits, has_file, record_in

# The files that a user may well change by hand.
_SETTINGS_FILES = ("settings.toml", "overrides.toml")
_CARD_FILE = f"card/{CARD}"


class Saver:
    """Saves edits, and asks before it would replace anything that this editor did not write."""

    def __init__(self, origin: Origin, output: PathLike | None, confined: bool) -> None:
        """If `confined`, it saves only in `output` and where the editor was opened or last saved."""
        self._origin = origin
        # Where the editor notes what it must find again.
        self._home = origin.folder or locate(output or "edited")
        self._folder, there = self._resumed(output)
        # The saved edits to start from.
        self.found = there or origin.saved
        self._allowed = [*dict.fromkeys(map(_real, (self._home, self._folder)))] if confined else None
        # The URI of the folder whose edits are on screen, and the digests of what the editor wrote there.
        self._continued = OutputFolder(self._folder).uri if there else None
        self._written = _written_in(self._folder) if there else {}
        # The files that hold the unsaved edits on screen.
        self._unsaved_files: list[str] = []
        if confined and output is not None and not there:
            self.checked(self._folder)

    def _resumed(self, output: PathLike | None) -> tuple[str, SavedEdits | None]:
        """Returns the folder to offer, and any edits of this model that it holds."""
        origin = self._origin
        if output is not None:
            folder = locate(output)
        elif origin.folder and not origin.saved:
            folder = f"{origin.folder}/edited"
        else:
            folder = self._home
        places = [folder]
        last = _read_json(f"{self._home}/_editor/saved.json").get("folder")
        if isinstance(last, str) and not (output and origin.folder):
            places.insert(0, self._home + last if last.startswith("/") else last)
        for place in places:
            saved = origin.saved if place == origin.folder else SavedEdits.read(place)
            if saved and saved.start == origin.model:
                return place, saved
        return folder, None

    @property
    def suggestion(self) -> str:
        return _shown(self._folder)

    @property
    def confinement(self) -> str:
        """Says where saving is allowed, unless that is anywhere."""
        if self._allowed is None:
            return ""
        places = self._allowed
        outermost = [one for one in places if not any(one.startswith(f"{other}/") for other in places)]
        return f"The editor may only save in {' or '.join(map(_shown, outermost))}."

    def greeting(self) -> list[str]:
        """Says which saved work is on screen, and which is not."""
        if self._continued is None:
            if has_file(self._folder, START_MODEL):
                return [f"{self.suggestion} holds edits of another fit. To see them, open that folder."]
            return []
        notices = [f"Continuing from the edits saved in {self.suggestion}."]
        if changed := self._others(self._continued, _SETTINGS_FILES):
            notices.append(f"The changes made by hand to {' and '.join(changed)} are not shown.")
        return notices

    def unsaved_edits(self) -> list[Document]:
        """Takes over what other sessions on the same model left unsaved, the oldest first."""
        uris: list[str] = []
        for folder in {_real(self._home), _real(self._continued or self._home)}:
            fs, path = filesystem(f"{folder}/_editor")
            uris += [uri_near(folder, name) for name in fs.find(path)]
        found = {uri: _read_json(uri) for uri in sorted(uris, key=posixpath.basename)}
        self._unsaved_files = [uri for uri, edits in found.items() if self._heading.items() <= edits.items()]
        return [found[uri] for uri in self._unsaved_files]

    def keep_unsaved(self, edits: Document | None) -> None:
        """Replaces this session's unsaved edits on disk. They lie with the saved ones that they follow."""
        written = []
        if edits:
            folder = f"{self._continued or self._home}/_editor"
            uri = f"{folder}/unsaved-{time.time_ns()}-{uuid.uuid4().hex[:8]}.json"
            content = json.dumps(self._heading | edits, default=str)
            write_bytes(uri, content.encode(), part_of=folder)
            written.append(uri)
        for uri in self._unsaved_files:
            fs, path = filesystem(uri)
            with suppress(OSError):
                fs.rm_file(path)
        self._unsaved_files = written

    @cached_property
    def _heading(self) -> Document:
        """Opens a file of unsaved edits. One of another model or a later release is left as it is."""
        return {"format": "unsaved_edits", "format_version": 1, "model_hash": hash_of(self._origin.model)}

    def question(self, path: str, writes_card: bool) -> str | None:
        """Returns what the user has to agree to before a save to `path`."""
        folder = self.checked(path)
        files = folder.manifest().files
        name = _shown(path)
        changed = self._others(folder.uri, _SETTINGS_FILES)
        if files and folder.uri != self._continued:
            opened = self._origin.folder
            is_opened = opened is not None and folder.uri == OutputFolder(opened).uri
            what = "is the folder that was opened" if is_opened else "holds an earlier output"
            card = ", and its scorecard deleted" if CARD in files else ""
            problem = f"{name} {what}. Its files would be replaced{card}."
        elif files and _written_in(folder.uri) != self._written:
            problem = f"Another editor has saved to {name} meanwhile, and its work would be replaced."
        elif changed:
            problem = f"The changes made by hand to {' and '.join(changed)} in {name} would be replaced."
        elif writes_card and self._others(folder.uri, [_CARD_FILE]):
            problem = f"{name}/card holds a card that the editor did not save, which would be replaced."
        else:
            return None
        copy = f" A copy of {' and '.join(changed)} would be kept." if changed else ""
        return f"{problem}{copy} Name another folder, or replace it."

    def save(self, path: str, state: State, start: State, has_new_card: bool) -> Document:
        """Writes the bins and the settings, and returns what to tell the user."""
        origin = self._origin
        folder = self.checked(path)
        if has_new_card:
            self._written[_CARD_FILE] = _digest(read_bytes(f"{folder.uri}/{_CARD_FILE}"))
        settings = Redaction(origin.settings_file).data(origin.settings_file)
        texts = {
            "settings.toml": tomli_w.dumps(settings),
            "overrides.toml": tomli_w.dumps(state.overrides_file()),
        }
        written = self._written | {name: _digest(text.encode()) for name, text in texts.items()}
        edited = {
            name: draft.beyond_bins
            for name, draft in state.drafts.items()
            if draft.differs_from(start.drafts[name])
        }
        model = state.model
        record = RunRecord(
            command="edit",
            arguments={"edited": edited, "choices": state.choices_since(start), "written": written},
            settings=origin.settings,
            rows=asdict(model.rows),
            model_hash=hash_of(model),
        )
        fit = origin.fit_of(model, state.overrides)
        copies = [_copy_aside(folder.uri, name) for name in self._others(folder.uri, _SETTINGS_FILES)]
        staging = Staging(OutputFolder(path, writes_model=True))
        with writable(path), publishing(staging, record):
            write_model_files(staging, fit)
            for name, text in texts.items():
                staging.write(name, text)
            staging.write(START_MODEL, to_bytes(origin.model))
            if fit.holdout_counts:
                staging.write(HOLDOUT_COUNTS, counts_to_bytes(fit.holdout_counts))
        self._folder = path
        self._continued = folder.uri
        self._written = written
        self._note_saved(locate(path))
        return self._next_step(path, HIDDEN in texts["settings.toml"], copies)

    def checked(self, path: str) -> OutputFolder:
        """Returns the folder, unless the editor may not or cannot save there."""
        if not path.strip() or not path.isprintable():
            raise SettingsError("Name a folder to save to.")
        if self._allowed is not None and not any(
            f"{_real(path)}/".startswith(f"{one}/") for one in self._allowed
        ):
            raise SettingsError(
                f"{self.confinement} For another place, restart it with --output. Your edits are kept."
            )
        with writable(path):
            folder = OutputFolder(path)
            folder.check()
        return folder

    def _note_saved(self, uri: str) -> None:
        """A folder inside the opened one is noted by its relative name, so that they can move together."""
        folder = uri.removeprefix(self._home) if uri.startswith(f"{self._home}/") else uri
        with suppress(WoeSparkError, OSError):
            write_bytes(f"{self._home}/_editor/saved.json", json.dumps({"folder": folder}).encode())

    def _others(self, uri: str, names: Sequence[str]) -> list[str]:
        """Returns those of the files that are there, but not as this editor last wrote or found them."""
        present = [name for name in names if has_file(uri, name)]
        return [name for name in present if _digest(read_bytes(f"{uri}/{name}")) != self._written.get(name)]

    def _next_step(self, path: str, hides_secrets: bool, copies: Sequence[str]) -> Document:
        """The command has whole paths, so that it works from any directory."""
        origin = self._origin
        folder = for_people(path)
        table = []
        advice = [
            "settings.toml repeats the fit's settings, less any secrets. Your own file can take its place."
        ]
        if not origin.names_input:
            table = ["--input", "TABLE"]
            advice = ["Put your table's path in place of TABLE."]
        if hides_secrets:
            advice.append(f"First fill in the options that settings.toml has as {HIDDEN}.")
        if not origin.has_holdout:
            advice.append("These bins have seen every row, so the holdout's figures will be optimistic.")
        if copies:
            advice.append(f"What was replaced is kept in {' and '.join(copies)}.")
        files = [f"{folder}/{name}" for name in _SETTINGS_FILES]
        command = ["woe-spark", "run", *files, *table, "--output", f"{folder}/card"]
        return {"folder": _shown(path), "command": shlex.join(command), "advice": " ".join(advice)}


def _written_in(folder: str) -> dict[str, str]:
    with refusing_damage(f"The run record in {_shown(folder)}"):
        return dict(record_in(folder).get("arguments", {}).get("written", {}))


def _read_json(uri: str) -> Document:
    """A file that is absent or damaged must not keep the editor from opening."""
    with suppress(WoeSparkError, ValueError, TypeError, RecursionError):
        return dict(json.loads(read_bytes(uri)))
    return {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _copy_aside(folder: str, name: str) -> str:
    """The copy is in no manifest, so no later save deletes it."""
    content = read_bytes(f"{folder}/{name}")
    copy = f"replaced-{time.strftime('%Y%m%d')}-{_digest(content)[:6]}-{name}"
    write_bytes(f"{folder}/{copy}", content)
    return copy


def _real(path: PathLike) -> str:
    """One spelling for a place, whatever links or dots lead to it."""
    uri = locate(path)
    if uri.startswith(LOCAL):
        return locate(os.path.realpath(for_people(uri)))
    if ".." in uri.split("/"):
        raise SettingsError("Name the folder without '..'.")
    return uri


def _shown(path: PathLike) -> str:
    """Relative, where the place is inside the working directory."""
    return for_people(path).removeprefix(os.getcwd() + os.sep)
