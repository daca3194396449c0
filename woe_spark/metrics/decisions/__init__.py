"""From a score to a decision: cut-offs, grades, a challenger and groups.

Scores are handled as *safety*: the score, or its negative where higher is riskier. A cut-off approves the
rows that are at least as safe as it is.
"""
