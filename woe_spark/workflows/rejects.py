"""TEMPORARY: until the old run has moved to scorecard.fitting."""

Cells = tuple
