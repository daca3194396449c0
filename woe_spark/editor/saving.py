"""Writes the edited bins as an output folder, which the editor can open again and `run` can build on."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import tomli_w

from woe_spark.binning.model import BinnedModel
from woe_spark.binning.overrides import without_defaults
from woe_spark.binning.target import Target
from woe_spark.errors import SettingsError
from woe_spark.locations import LOCAL, PathLike, for_people, locate
from woe_spark.redaction import HIDDEN, Redaction
from woe_spark.results import Document
from woe_spark.settings import FitSettings
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.storage.files import writable
from woe_spark.storage.fitted import hash_of, to_bytes
from woe_spark.storage.folder import OutputFolder
from woe_spark.storage.model_folder import write_model_files
from woe_spark.storage.publish import Staging, publishing
from woe_spark.storage.record import RunRecord

from .origin import HOLDOUT_COUNTS, START_MODEL, Origin, SavedEdit


@dataclass
class Saver:
    """Saves edited bins, and asks before it would replace anything else."""

    origin: Origin
    # The folder to offer.
    folder: str
    # Saving is confined to these folders and those inside them. None allows any.
    allowed: Sequence[PathLike] | None = None
    # The URI of the folder whose edits are on screen, and which may be saved to again without a question.
    continued: str | None = None

    @property
    def suggestion(self) -> str:
        return _shown(self.folder)

    def question(self, path: str) -> str | None:
        """What the user has to agree to before a save to `path`."""
        folder = self._checked(path)
        files = folder.manifest().files
        if not files or folder.uri == self.continued:
            return None
        is_opened = self.origin.folder is not None and folder.uri == OutputFolder(self.origin.folder).uri
        what = "is the folder that was opened" if is_opened else "holds an earlier output"
        card = ", and its scorecard deleted" if "scorecard.json" in files else ""
        return f"{_shown(path)} {what}. Its files would be replaced{card}. Replace it?"

    def save(
        self, path: str, model: BinnedModel, overrides: Document, edited: Mapping[str, SavedEdit]
    ) -> Document:
        """Returns what to tell the user."""
        origin = self.origin
        folder = self._checked(path)
        record = RunRecord(
            command="edit",
            arguments={"edited": {name: one._asdict() for name, one in edited.items()}},
            settings=origin.settings,
            rows=asdict(model.rows),
            model_hash=hash_of(model),
        )
        sign = {"binning": {"flip_sign": True}} if model.flip_sign else {}
        earlier = FitSettings.parse({"binning": origin.binning, "overrides": origin.overrides})
        fit = origin.fit_of(model, overrides)
        overrides = without_defaults(overrides, earlier)
        staging = Staging(OutputFolder(path, writes_model=True))
        with writable(path), publishing(staging, record):
            write_model_files(staging, fit)
            # Beyond the bins, these keep each feature's own limits, for the warnings of a later run.
            staging.write("overrides.toml", tomli_w.dumps(sign | {"overrides": overrides}))
            staging.write("settings.toml", tomli_w.dumps(self._settings()))
            staging.write(START_MODEL, to_bytes(origin.start))
            if fit.holdout_counts:
                staging.write(HOLDOUT_COUNTS, counts_to_bytes(fit.holdout_counts))
        self.folder = path
        self.continued = folder.uri
        return self._next_step(_shown(path))

    def _checked(self, path: str) -> OutputFolder:
        if not path.strip() or not path.isprintable():
            raise SettingsError("Name a folder to save to.")
        if self.allowed is not None:
            places = [*dict.fromkeys(map(_real, self.allowed))]
            if not any(f"{_real(path)}/".startswith(f"{place}/") for place in places):
                raise SettingsError(
                    f"The editor may only save in {' or '.join(map(_shown, places))}. "
                    "For another place, start it with --output."
                )
        with writable(path):
            folder = OutputFolder(path)
            folder.check()
        return folder

    def _settings(self) -> Document:
        """The settings that the model was fitted with, less its bins, secrets and place of output."""
        settings = {k: v for k, v in self.origin.settings.items() if k not in ("overrides", "output")}
        target = asdict(self.origin.model.target).items()
        settings = Redaction(settings).data(settings)
        return settings | {"target": {k: v for k, v in target if v != getattr(Target, k, None)}}

    def _next_step(self, folder: str) -> Document:
        has_input = self.origin.settings.get("input", {}).keys() & {"path", "table", "query", "format"}
        table = [] if has_input else ["--input", "TABLE"]
        files = [f"{folder}/settings.toml", f"{folder}/overrides.toml"]
        advice = (
            "settings.toml repeats the fit's settings, less any secrets. Your own file can take its place."
            if has_input
            else f"Put your table's path in place of TABLE, or give ws.run bins={f'{folder}/model.json'!r}."
        )
        if HIDDEN in tomli_w.dumps(self._settings()):
            advice += f" First fill in the options that settings.toml has as {HIDDEN}."
        if self.origin.holdout is None and self.origin.settings.get("split", {}).get("input") is None:
            advice += " These bins have seen every row, so the holdout's figures will be optimistic."
        command = ["woe-spark", "run", *files, *table, "--output", f"{folder}/card"]
        return {"folder": folder, "command": shlex.join(command), "advice": advice}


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
    inside = for_people(path).removeprefix(os.getcwd() + os.sep)
    return f"./{inside}" if inside.startswith("-") else inside
