"""TEMPORARY: until html.py has gone."""
