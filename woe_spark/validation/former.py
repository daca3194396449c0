"""TEMPORARY: keeps the former run importable until it has moved."""

SampleValidation = None
check_card = None
OtherStabilityCounter = None
data_record = None
period_warnings = None
table_columns = None
table_findings = None
stability_of = None
with_holdout = None
maturity_warnings = None
with_suspected_leaks = None
findings = None
column_results = None
set_aside_columns = None
data_plan = None
DataPlan = None
