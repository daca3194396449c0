"""`spark-submit jobs/export.py ARGUMENTS` is `woe-spark export ARGUMENTS`."""

import sys

from woe_spark.cli import main

main(["export", *sys.argv[1:]])
