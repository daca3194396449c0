"""Answers the page's requests. The state lives here and not in the page, so a reload loses nothing."""

import posixpath
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from woe_spark.binning.fit import Fit
from woe_spark.errors import DataError, SettingsError, WoeSparkError, listing
from woe_spark.locations import PathLike
from woe_spark.results import Document
from woe_spark.settings import Settings
from woe_spark.settings.section import laid_over

from .card import LiveCard, Runner
from .draft import Draft, State
from .edits import EDITS, with_special_where_held
from .origin import Origin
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


class _Step(NamedTuple):
    """A state to return to, and the feature to show on getting there."""

    state: State
    feature: str


class EditSession:
    """One run of the editor on one model, for any number of pages."""

    def __init__(
        self, origin: Origin, output: PathLike | None, confined: bool, runner: Runner | None
    ) -> None:
        """Continues from the edits last saved, and then from those left unsaved."""
        self._origin = origin
        self.saver = Saver(origin, output, confined)
        self._start = State.at_start(origin)
        self._saved = self._start.with_saved(self.saver.found) if self.saver.found else self._start
        self._state = self._saved
        for edits in self.saver.unsaved_edits():
            with suppress(WoeSparkError, LookupError, TypeError):
                self._state = self._state.with_edits(edits)
        strengths = {one.name: origin.model.strength(one) for one in origin.model.features}
        self._names = sorted(strengths, key=lambda name: -strengths[name])
        self._chosen = (self.unsaved or self._names)[0]
        origin.require_readable(self._chosen)
        self._scale: ScaleName = "value"
        self._done = [_Step(self._saved, self._chosen)] if self.unsaved else []
        self._undone: list[_Step] = []
        self._revision = 0
        # Why unsaved edits cannot be kept on disk, if they cannot.
        self.recovery_error: str | None = None
        self.card = LiveCard(runner, self._start, self._state)

    @property
    def fit(self) -> Fit:
        """The model on screen, with the settings that would draw it."""
        state = self._state
        settings = laid_over(self._origin.settings | {"overrides": state.overrides}, state.selection)
        return replace(self._origin.fit_of(state.model, state.overrides), settings=Settings.parse(settings))

    @property
    def unsaved(self) -> list[str]:
        return self._state.differing(self._saved)

    def answer(self, message: Any) -> Document:
        """Replies to one request of the page. A mistake changes nothing, and comes back as `error`."""
        try:
            request = Request.model_validate(message)
        except ValidationError:
            return {"error": "The request is not one that the editor knows. Reload the page."}
        if request.do == "card":
            return {"card": self.card.view()}
        is_stale = request.revision not in (None, self._revision)
        before = self._state
        try:
            if is_stale and request.do not in ("open", "show"):
                raise SettingsError("The bins were changed in another window. Here they are; try again.")
            reply = self._act(request)
        except WoeSparkError as error:
            reply = {"error": str(error)}
        except ValidationError as error:
            argument = str(error.errors()[0]["loc"][0]).replace("_", " ")
            reply = {"error": f"The editor cannot use that value for {argument}. Try another."}
        if is_stale or request.do == "open" or len(self._state.differing(before)) > 1:
            reply |= self._overview()
        if "feature" not in reply:
            reply["feature"] = self._view(self._state.drafts[self._chosen], request)
        return reply | {
            "can_undo": bool(self._done),
            "can_redo": bool(self._undone),
            "revision": self._revision,
            "scale": self._scale,
            "choices": self._state.choices,
            "unsaved": len(self.unsaved),
            "recovery_error": self.recovery_error,
        }

    def _act(self, request: Request) -> Document:
        if request.feature is not None:
            name = self._origin.model.feature(request.feature).name
            self._origin.require_readable(name)
            self._chosen = name
        self._scale = request.scale or self._scale
        state = self._state
        arguments = request.arguments
        others: dict[str, Callable[[], Document]] = {
            "open": self._greeting,
            "show": dict,
            "undo": lambda: self._travel(self._done, self._undone),
            "redo": lambda: self._travel(self._undone, self._done),
            "reset": lambda: self._record(state.with_drafts(self._start.drafts[self._chosen])),
            "choose": lambda: self._record(state.with_choice(self._chosen, arguments.get("choice"))),
            "declare_special_in_all": lambda: self._declare_in_all(str(arguments.get("text", ""))),
            "save": lambda: self._save(str(arguments.get("folder", "")), arguments.get("confirmed") is True),
        }
        return others[request.do]() if request.do in others else self._edit(request)

    def _greeting(self) -> Document:
        if self._revision:
            return {}
        notices = self.saver.greeting()
        if self.unsaved:
            notices.append(f"The unsaved edits of {listing(self.unsaved, 3)} are back. Undo discards them.")
        return {"notice": " ".join(notices)}

    def _edit(self, request: Request) -> Document:
        before = self._state.drafts[self._chosen]
        if request.do not in EDITS or before.feature.stored:
            raise SettingsError(f"{self._chosen!r} cannot be edited by {request.do!r}.")
        draft, notice = EDITS[request.do](before, **request.arguments)
        if request.preview:
            return {"feature": self._view(draft, request)}
        lost = [label for label in before.hand_set_labels if label not in draft.hand_set_labels]
        if lost and request.do != "set_woe":
            notice += f" What was set by hand for {listing(lost, 3)} is set aside until that bin returns."
        return self._record(self._state.with_drafts(draft)) | {"notice": notice.strip()}

    def _declare_in_all(self, text: str) -> Document:
        declared = []
        inexact = []
        for name, draft in self._state.drafts.items():
            try:
                declared.append(draft if draft.feature.stored else with_special_where_held(draft, [text]))
            except DataError:
                inexact.append(name)
        state = self._state.with_drafts(*declared)
        changed = state.differing(self._state)
        notice = (
            f"Declared special in {listing(changed)}."
            if changed
            else "No feature has that as an ordinary value."
        )
        if inexact:
            notice += f" The saved counts cannot tell whether it occurs in {listing(inexact)}."
        return self._record(state) | self._overview() | {"notice": notice}

    def _record(self, state: State) -> Document:
        if changed := state.differing(self._state):
            self._done.append(_Step(self._state, self._chosen if self._chosen in changed else changed[0]))
            self._undone.clear()
            # Bins that were edited back to where they began are no more hand-set than they were.
            starts = [self._start.drafts[name] for name in changed]
            unedited = [one for one in starts if not one.differs_from(state.drafts[one.feature.name])]
            self._put(state.with_drafts(*unedited))
        return {}

    def _travel(self, steps: list[_Step], reversals: list[_Step]) -> Document:
        """Undoes or redoes the last change, and shows the feature that it was made to."""
        if steps:
            step = steps.pop()
            reversals.append(_Step(self._state, step.feature))
            self._chosen = step.feature
            self._put(step.state)
        return {}

    def _put(self, state: State) -> None:
        self._state = state
        self._revision += 1
        self._keep_unsaved()
        self.card.follow(state)

    def _keep_unsaved(self) -> None:
        try:
            self.saver.keep_unsaved(self._state.edits_since(self._saved) if self.unsaved else None)
            self.recovery_error = None
        except (WoeSparkError, OSError) as error:
            self.recovery_error = f"Unsaved edits will be lost when the editor stops. {error}"

    def _save(self, folder: str, confirmed: bool) -> Document:
        uri = self.saver.checked(folder).uri
        self.card.wait()
        if not confirmed and (question := self.saver.question(folder, writes_card=not self.card.absence)):
            return {"question": question}
        card = self.card.save(f"{uri}/card")
        saved = self.saver.save(folder, self._state, self._start, has_new_card="card" in card)
        self._saved = self._state
        self._keep_unsaved()
        return {"saved": saved | card, "folder": self.saver.suggestion}

    def _view(self, draft: Draft, request: Request) -> Document:
        """What was typed to find a level applies only to the feature for which it was typed."""
        name = draft.feature.name
        find = request.find if request.feature in (None, name) else ""
        return feature_view(draft, self._start.drafts[name], self._scale, find)

    def _overview(self) -> Document:
        model = self._origin.model
        holdout = self._origin.holdout
        return {
            "about": {
                "name": posixpath.basename(self._origin.folder or ""),
                "target": model.target.column,
                "event": list(model.target.event),
                "rows": model.rows.used,
                "weighted": model.target.weight is not None,
                "holdout_rows": holdout and holdout.rows.used,
                "confinement": self.saver.confinement,
            },
            "folder": self.saver.suggestion,
            "features": [
                list_entry(self._state.drafts[name], self._start.drafts[name]) for name in self._names
            ],
        }
