"""`spark-submit jobs/fit.py ARGUMENTS` is `woe-spark fit ARGUMENTS`."""

import sys

from woe_spark.cli import main

main(["fit", *sys.argv[1:]])
