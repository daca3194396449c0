"""`spark-submit jobs/update.py ARGUMENTS` is `woe-spark update ARGUMENTS`."""

import sys

from woe_spark.cli import main

main(["update", *sys.argv[1:]])
