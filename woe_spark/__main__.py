from woe_spark.cli import main

main()
