"""Compares new data with the counts saved in a model or a card."""
