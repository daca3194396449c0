"""`spark-submit jobs/score.py ARGUMENTS` is `woe-spark score ARGUMENTS`."""

import sys

from woe_spark.cli import main

main(["score", *sys.argv[1:]])
