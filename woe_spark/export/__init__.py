"""Models and scorecards as SQL."""
