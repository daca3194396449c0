"""From WOE to a scorecard: selection, regression and points."""
