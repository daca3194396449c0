"""Counting and the arithmetic on counts. No Spark and no I/O."""
