"""`spark-submit jobs/run.py ARGUMENTS` is `woe-spark run ARGUMENTS`."""

import sys

from woe_spark.cli import main

main(["run", *sys.argv[1:]])
