"""Cards whose cuts and points are fitted together, two-feature tables, and points set by hand.

The constants here were chosen on the tables of benchmarks/simulated.py.
"""
