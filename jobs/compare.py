"""`spark-submit jobs/compare.py ARGUMENTS` is `woe-spark compare ARGUMENTS`."""

import sys

from woe_spark.cli import main

main(["compare", *sys.argv[1:]])
