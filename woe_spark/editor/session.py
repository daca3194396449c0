"""The editor's state. It lives here and not in the page, so a reload loses nothing."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from woe_spark.binning.fit import Fit
from woe_spark.binning.model import BinnedModel
from woe_spark.errors import SettingsError, WoeSparkError, listing
from woe_spark.locations import PathLike, locate
from woe_spark.results import Document
from woe_spark.settings import Settings
from woe_spark.storage.folder import OutputFolder

from .draft import BY_LABEL, Draft
from .edits import EDITS, Edited
from .origin import Origin, SavedEdit
from .saving import Saver
from .scales import ScaleName
from .views import feature_view, list_entry


class Request(BaseModel):
    do: str
    feature: str | None = None
    # What the page last saw. An edit names bins by position, so one from a stale page must not be applied.
    revision: int | None = None
    arguments: dict[str, Any] = {}
    # Answers as if the edit were made, while a cut is being dragged.
    preview: bool = False
    scale: ScaleName | None = None
    find: str = ""


class _Change(NamedTuple):
    before: Draft
    after: Draft


class EditSession:
    def __init__(self, origin: Origin, output: PathLike | None = None, confined: bool = False):
        """Continues from the edits last saved. If `confined`, it saves only in `output` and its origin."""
        folder = _default_folder(origin) if output is None else locate(output)
        continued = None
        if origin.unedited is None and (later := origin.with_edits_in(folder)).unedited == origin.model:
            origin = later
            continued = OutputFolder(folder).uri
        allowed = [place for place in (origin.folder, output) if place is not None] if confined else None
        self._origin = origin
        self._saver = Saver(origin, folder, allowed, continued)
        self._start = {
            f.name: Draft.of(origin, f, origin.overrides.get(f.name, {})) for f in origin.start.features
        }
        self._drafts = dict(self._start)
        for feature in origin.model.features:
            if saved := origin.edited.get(feature.name):
                draft = Draft.of(origin, feature, saved.rules)
                self._drafts[feature.name] = replace(draft, found_trend=saved.found_trend)
        self._saved = dict(self._drafts)
        self._names = sorted(self._start, key=lambda name: -origin.model.strength(self._start[name].feature))
        self._chosen = self._names[0]
        origin.require_readable(self._chosen)
        self._scale: ScaleName = "value"
        self._done: list[_Change] = []
        self._undone: list[_Change] = []
        self._revision = 0

    @property
    def model(self) -> BinnedModel:
        return replace(self._origin.model, features=tuple(draft.feature for draft in self._drafts.values()))

    @property
    def fit(self) -> Fit:
        """The model on screen, with the settings that would draw it."""
        settings = Settings.parse(self._origin.settings | {"overrides": self._overrides})
        return replace(self._origin.fit_of(self.model, self._overrides), settings=settings)

    @property
    def _overrides(self) -> Document:
        return {name: draft.override for name, draft in self._drafts.items()}

    @property
    def unsaved(self) -> list[str]:
        return _differing(self._drafts, self._saved)

    def answer(self, message: Any) -> Document:
        """The reply to one request of the page. A mistake changes nothing, and comes back as `error`."""
        try:
            request = Request.model_validate(message)
        except ValidationError:
            return {"error": "The request is not one that the editor knows. Reload the page."}
        is_stale = request.revision not in (None, self._revision)
        try:
            if is_stale and request.do not in ("open", "show"):
                raise SettingsError("The bins were changed in another window. Here they are; try again.")
            reply = self._act(request)
        except WoeSparkError as error:
            reply = {"error": str(error)}
        except ValidationError as error:
            problem = error.errors()[0]
            reply = {"error": f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}."}
        if is_stale or request.do == "open":
            reply |= self._overview()
        if "feature" not in reply:
            reply["feature"] = self._view(self._drafts[self._chosen], request)
        history = {"can_undo": bool(self._done), "can_redo": bool(self._undone)}
        return (
            reply | history | {"revision": self._revision, "scale": self._scale, "unsaved": len(self.unsaved)}
        )

    def _act(self, request: Request) -> Document:
        if request.feature is not None:
            name = self._origin.model.feature(request.feature).name
            self._origin.require_readable(name)
            self._chosen = name
        self._scale = request.scale or self._scale
        others: dict[str, Callable[[], Document]] = {
            "open": self._greeting,
            "show": dict,
            "undo": lambda: self._travel(self._done, self._undone),
            "redo": lambda: self._travel(self._undone, self._done),
            "reset": lambda: self._record(self._start[self._chosen]),
            "save": lambda: self._save(request.arguments),
        }
        return others[request.do]() if request.do in others else self._edit(request)

    def _greeting(self) -> Document:
        is_resumed = self._saver.continued and not self._revision
        return (
            {"notice": f"Continuing from the bins saved in {self._saver.suggestion}."} if is_resumed else {}
        )

    def _edit(self, request: Request) -> Document:
        before = self._drafts[self._chosen]
        if request.do not in EDITS or before.feature.stored:
            raise SettingsError(f"{self._chosen!r} cannot be edited by {request.do!r}.")
        edited = EDITS[request.do](before, **request.arguments)
        if request.preview:
            return {"feature": self._view(edited.draft, request)}
        return self._record(edited.draft) | {"notice": _notice(request, before, edited)}

    def _record(self, after: Draft) -> Document:
        before = self._drafts[self._chosen]
        if after.override != before.override:
            self._done.append(_Change(before, after))
            self._undone.clear()
            self._put(after)
        return {}

    def _travel(self, changes: list[_Change], reversals: list[_Change]) -> Document:
        """Undoes or redoes the last change, and shows the feature that it was made to."""
        if changes:
            before, after = changes.pop()
            reversals.append(_Change(after, before))
            self._put(before)
        return {}

    def _put(self, draft: Draft) -> None:
        self._chosen = draft.feature.name
        start = self._start[self._chosen]
        # Bins that were edited back to where they began are no more hand-set than they were.
        self._drafts[self._chosen] = start if draft.override == start.override else draft
        self._revision += 1

    def _save(self, arguments: Document) -> Document:
        drafts = (self._drafts[name] for name in _differing(self._drafts, self._start))
        edited = {one.feature.name: SavedEdit(one.rules, one.found_trend) for one in drafts}
        folder = str(arguments.get("folder", ""))
        confirmed = arguments.get("confirmed") is True
        if not confirmed and (question := self._saver.question(folder)):
            return {"question": question}
        saved = self._saver.save(folder, self.model, self._overrides, edited)
        self._saved = dict(self._drafts)
        return {"saved": saved, "folder": self._saver.suggestion}

    def _view(self, draft: Draft, request: Request) -> Document:
        return feature_view(draft, self._start[draft.feature.name], self._scale, request.find)

    def _overview(self) -> Document:
        model = self._origin.model
        holdout = self._origin.holdout
        return {
            "about": {
                "name": self._origin.name,
                "target": model.target.column,
                "event": list(model.target.event),
                "rows": model.rows.used,
                "weighted": model.target.weight is not None,
                "holdout_rows": holdout and holdout.rows.used,
            },
            "folder": self._saver.suggestion,
            "features": [list_entry(self._drafts[name], self._start[name]) for name in self._names],
        }


def _default_folder(origin: Origin) -> str:
    if origin.folder is None:
        return locate("edited")
    return origin.folder if origin.unedited else f"{origin.folder}/edited"


def _differing(drafts: Mapping[str, Draft], others: Mapping[str, Draft]) -> list[str]:
    return [
        name
        for name, one in drafts.items()
        if one is not others[name] and one.override != others[name].override
    ]


def _notice(request: Request, before: Draft, edited: Edited) -> str:
    after = edited.draft.rules
    lost = [
        label for key in BY_LABEL for label in before.rules.get(key, {}) if label not in after.get(key, {})
    ]
    if not lost or request.do == "set_woe":
        return edited.notice
    return f"{edited.notice} What was set by hand for {listing(lost, 3)} went with that bin.".strip()
