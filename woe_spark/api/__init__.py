"""What a Python user calls. The public names are those that `woe_spark` itself exports."""
