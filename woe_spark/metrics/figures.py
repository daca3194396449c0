"""Untyped figures, for the former reports."""  # TEMPORARY

from typing import Any

Figures = dict[str, Any]
