"""Counts a table, finds each feature's bins in those counts, and holds the fitted model."""
