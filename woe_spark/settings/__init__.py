"""The validated settings. A TOML file, `--set` and Python keyword arguments all end up here."""

from typing import Any

from .binning import BinningSettings, FeatureSettings, FitSettings, Override, TargetSettings
from .evaluate import EvaluateSettings, GradeSettings, MonitorSettings, StrategySettings
from .features import CaseSettings, HistorySettings, OutcomeSettings
from .input import InputSettings, SplitSettings
from .output import CheckSettings, OutputSettings, ScoreSettings, Strategy, TransformSettings, VerifySettings
from .scorecard import RejectSettings, ScorecardSettings, SegmentSettings, SelectionSettings
from .section import setting

__all__ = [
    "BinningSettings",
    "CaseSettings",
    "CheckSettings",
    "EvaluateSettings",
    "FeatureSettings",
    "FitSettings",
    "GradeSettings",
    "HistorySettings",
    "InputSettings",
    "MonitorSettings",
    "OutcomeSettings",
    "OutputSettings",
    "Override",
    "RejectSettings",
    "ScoreSettings",
    "ScorecardSettings",
    "SegmentSettings",
    "SelectionSettings",
    "Settings",
    "SplitSettings",
    "Strategy",
    "StrategySettings",
    "TargetSettings",
    "TransformSettings",
    "VerifySettings",
    "given",
]


class Settings(FitSettings):
    """One file serves every command."""

    input: InputSettings = InputSettings.model_construct()
    cases: CaseSettings | None = None
    history: dict[str, HistorySettings] = {}
    derive: dict[str, str] = setting({}, "Each key names a new column, and its value is the SQL for it")
    outcome: OutcomeSettings | None = None
    transform: TransformSettings = TransformSettings.model_construct()
    split: SplitSettings = SplitSettings.model_construct()
    selection: SelectionSettings = SelectionSettings.model_construct()
    scorecard: ScorecardSettings = ScorecardSettings.model_construct()
    segments: SegmentSettings | None = None
    rejects: RejectSettings | None = None
    score: ScoreSettings = ScoreSettings.model_construct()
    evaluate: EvaluateSettings = EvaluateSettings.model_construct()
    strategy: StrategySettings | None = None
    grades: GradeSettings | None = None
    monitor: MonitorSettings = MonitorSettings.model_construct()
    verify: VerifySettings = VerifySettings.model_construct()
    checks: CheckSettings = CheckSettings.model_construct()
    output: OutputSettings = OutputSettings.model_construct()


def given(settings: FitSettings) -> dict[str, Any]:
    """Only what the user set, as plain data."""
    return settings.model_dump(mode="json", exclude_unset=True)
