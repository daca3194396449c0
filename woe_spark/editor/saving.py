"""Writes the edits as an output folder, which the editor can open again, with their card inside it."""

import hashlib
import os
import shlex
import time
from collections.abc import Sequence
from dataclasses import asdict

import tomli_w

from woe_spark.errors import SettingsError
from woe_spark.locations import LOCAL, PathLike, for_people, locate
from woe_spark.redaction import HIDDEN, Redaction
from woe_spark.results import Document
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.storage.files import read_bytes, refusing_damage, writable, write_bytes
from woe_spark.storage.fitted import hash_of, to_bytes, write_model_files
from woe_spark.storage.folder import OutputFolder
from woe_spark.storage.publish import Staging, publishing
from woe_spark.storage.record import RunRecord

from .card import FinishedRun
from .origin import CARD, HOLDOUT_COUNTS, START_MODEL, Origin, has_file, record_in
from .state import State

# The files that a user may well change by hand.
_SETTINGS_FILES = ("settings.toml", "overrides.toml")
_CARD_FILE = f"card/{CARD}"


class Saver:
    """Saves edits, and asks before it would replace anything that this editor did not write."""

    def __init__(self, origin: Origin, folder: str, allowed: Sequence[PathLike] | None) -> None:
        """`folder` is the one to offer. Saving is confined to the folders `allowed`, unless that is None."""
        self._origin = origin
        self._folder = folder
        self._allowed = None if allowed is None else [*dict.fromkeys(map(_real, allowed))]
        # The URI of the folder whose edits are on screen, and the digests of what the editor wrote there.
        self.continued: str | None = None
        self._written: dict[str, str] = {}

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

    def continue_from(self, path: str) -> None:
        self.continued = OutputFolder(path).uri
        self._written = _written_in(path)

    def changed_by_hand(self) -> list[str]:
        return self._others(self.continued, _SETTINGS_FILES) if self.continued else []

    def question(self, path: str, writes_card: bool) -> str | None:
        """Returns what the user has to agree to before a save to `path`."""
        folder = self.checked(path)
        files = folder.manifest().files
        name = _shown(path)
        changed = self._others(folder.uri, _SETTINGS_FILES)
        if files and folder.uri != self.continued:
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

    def save_card(self, path: str, run: FinishedRun) -> None:
        uri = self.checked(path).uri
        run.save(f"{uri}/card")
        self._written[_CARD_FILE] = _digest(to_bytes(run.card))

    def save(self, path: str, state: State, start: State) -> Document:
        """Writes the bins and the settings, and returns what to tell the user."""
        origin = self._origin
        folder = self.checked(path)
        settings = Redaction(origin.settings_file).data(origin.settings_file)
        texts = {
            "settings.toml": tomli_w.dumps(settings),
            "overrides.toml": tomli_w.dumps(state.overrides_file()),
        }
        written = self._written | {name: _digest(text.encode()) for name, text in texts.items()}
        edited = {
            name: draft.saved_edit._asdict()
            for name, draft in state.drafts.items()
            if draft.differs_from(start.drafts[name])
        }
        model = state.model
        record = RunRecord(
            command="edit",
            arguments={"edited": edited, "choices": state.choices, "written": written},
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
            staging.write(START_MODEL, to_bytes(origin.start))
            if fit.holdout_counts:
                staging.write(HOLDOUT_COUNTS, counts_to_bytes(fit.holdout_counts))
        self._folder = path
        self.continued = folder.uri
        self._written = written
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
