"""`spark-submit jobs/build.py ARGUMENTS` is `woe-spark build ARGUMENTS`."""

import sys

from woe_spark.cli import main

main(["build", *sys.argv[1:]])
