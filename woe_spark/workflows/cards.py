"""TEMPORARY: until the old run has moved to scorecard.fitting."""

Cells = tuple


with_reasons = summarise = None  # TEMPORARY
