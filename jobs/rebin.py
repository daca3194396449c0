"""`spark-submit jobs/rebin.py ARGUMENTS` is `woe-spark rebin ARGUMENTS`."""

import sys

from woe_spark.cli import main

main(["rebin", *sys.argv[1:]])
