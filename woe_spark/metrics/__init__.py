"""How good a classifier is.

On executors, `cells` counts rows, and `ranges` and `ranking` order scores. The rest is arithmetic on their
small results, on the driver, and `assess` ties it together.
"""
