"""`spark-submit jobs/transform.py ARGUMENTS` is `woe-spark transform ARGUMENTS`."""

import sys

from woe_spark.cli import main

main(["transform", *sys.argv[1:]])
