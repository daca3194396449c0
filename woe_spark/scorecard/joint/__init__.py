"""Cards whose cuts and points are fitted together, two-feature tables, and points set by hand.

All are one penalised regression, in which each feature and each pair is a table of log-odds. The constants
were chosen on the tables of benchmarks/simulated.py.
"""
