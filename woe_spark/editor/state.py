"""All that the user has decided at one moment. An edit gives a new state, and undo an earlier one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from woe_spark.binning.model import BinnedModel
from woe_spark.binning.overrides import without_defaults
from woe_spark.results import Document
from woe_spark.settings import FitSettings
from woe_spark.settings.section import laid_over

from .draft import Draft
from .origin import Choices, Origin, SavedEdit


@dataclass(frozen=True, eq=False)
class State:
    """Every feature's draft, and the features that were put on the card or left off it by hand."""

    origin: Origin
    drafts: Mapping[str, Draft]
    choices: Choices

    @classmethod
    def at_start(cls, origin: Origin) -> "State":
        drafts = {
            f.name: Draft.of(origin, f, origin.overrides.get(f.name, {})) for f in origin.start.features
        }
        return cls(origin, drafts, origin.start_choices)

    def as_saved(self) -> "State":
        """Adds to the starting state the edits of the folder that the editor continues from."""
        origin = self.origin
        drafts = dict(self.drafts)
        for feature in origin.model.features:
            if saved := origin.edited.get(feature.name):
                draft = Draft.of(origin, feature, saved.rules)
                drafts[feature.name] = replace(draft, found_trend=saved.found_trend)
        return State(origin, drafts, self.choices if origin.saved_choices is None else origin.saved_choices)

    def with_drafts(self, *drafts: Draft) -> "State":
        return replace(self, drafts={**self.drafts, **{one.feature.name: one for one in drafts}})

    def with_choice(self, name: str, choice: str | None) -> "State":
        """Anything but "keep" and "drop" leaves the feature to selection."""
        choices = {other: one for other, one in self.choices.items() if other != name}
        if choice in ("keep", "drop"):
            choices[name] = "keep" if choice == "keep" else "drop"
        return replace(self, choices=choices)

    def differing(self, other: "State") -> list[str]:
        """Returns the features whose bins or whose place on the card differ in the other state."""
        return [
            name
            for name, draft in self.drafts.items()
            if draft.differs_from(other.drafts[name]) or self.choices.get(name) != other.choices.get(name)
        ]

    def edits_since(self, other: "State") -> dict[str, Document]:
        """Returns by feature what `with_edits` needs to get here from the other state, as JSON."""
        return {
            name: {
                "override": self.drafts[name].override,
                "edit": self.drafts[name].saved_edit,
                "choice": self.choices.get(name),
            }
            for name in self.differing(other)
        }

    def with_edits(self, edits: Mapping[str, Document]) -> "State":
        state = self
        for name, one in edits.items():
            draft = self.drafts[name].restored(one["override"], SavedEdit(*one["edit"]))
            if draft.differs_from(self.drafts[name]):
                state = state.with_drafts(draft)
            state = state.with_choice(name, one["choice"])
        return state

    @property
    def model(self) -> BinnedModel:
        return replace(self.origin.model, features=tuple(draft.feature for draft in self.drafts.values()))

    @property
    def overrides(self) -> Document:
        return {name: draft.override for name, draft in self.drafts.items()}

    @property
    def selection(self) -> Document:
        """The section `[selection]`, unless it is as it was at the start."""
        if self.choices == self.origin.start_choices:
            return {}
        lists = {key: [name for name, one in self.choices.items() if one == key] for key in ("keep", "drop")}
        return {"selection": lists}

    def overrides_file(self) -> Document:
        """The content of overrides.toml. Beyond the bins, it has the limits that a run warns by."""
        origin = self.origin
        sign = {"binning": {"flip_sign": True}} if origin.model.flip_sign else {}
        earlier = FitSettings.parse({"binning": origin.binning, "overrides": origin.overrides})
        return sign | self.selection | {"overrides": without_defaults(self.overrides, earlier)}

    def run_settings(self) -> Document:
        """The settings of the command that is shown on saving, which lays one saved file over the other."""
        return laid_over(self.origin.settings_file, self.overrides_file())
