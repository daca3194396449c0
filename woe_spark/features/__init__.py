"""Columns that are built before a model sees the table: features from history, and outcomes."""
