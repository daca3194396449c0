"""`spark-submit jobs/monitor.py ARGUMENTS` is `woe-spark monitor ARGUMENTS`."""

import sys

from woe_spark.cli import main

main(["monitor", *sys.argv[1:]])
