"""Predicting a continuous target: the additive table, and how good any prediction is."""
