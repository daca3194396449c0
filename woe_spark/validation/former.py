"""TEMPORARY: keeps the former run importable until it has moved."""

SampleValidation = object
check_card = object
OtherStabilityCounter = object
data_record = object
period_warnings = object
table_columns = object
table_findings = object
stability_of = object
with_holdout = object
maturity_warnings = object
with_suspected_leaks = object
findings = object
column_results = object
set_aside_columns = object
data_plan = object
DataPlan = object
