"""How good predictions and scores are, and the decisions that follow from a score.

`evaluation` is the way in for a scored table, and `cards` for a card on one of its samples.
"""
