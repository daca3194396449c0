"""`spark-submit jobs/evaluate.py ARGUMENTS` is `woe-spark evaluate ARGUMENTS`."""

import sys

from woe_spark.cli import main

main(["evaluate", *sys.argv[1:]])
