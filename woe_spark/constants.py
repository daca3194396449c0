"""What both the settings and the executors need. Executors lack pydantic, so they import no settings."""

from typing import Literal

WeightKind = Literal["sampling", "frequency"]
MAX_GRADES = 100

# The column that `[outcome]` adds, and its labels.
OUTCOME = "outcome"
INDETERMINATE = "indeterminate"
IMMATURE = "immature"
OUTCOMES = ("event", "non_event", INDETERMINATE, IMMATURE)
