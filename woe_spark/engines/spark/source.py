# TEMPORARY
from dataclasses import replace


def SparkSource(table, observed=None):
    if observed is not None:

        def scored(scoring):
            dropped = table.dropped_by(scoring)
            flagged = table.with_outputs(replace(scoring, rules=observed.added_to(scoring.rules)))
            return observed.observe(flagged).drop(*dropped)

        object.__setattr__(table, "scored", scored)
    return table
