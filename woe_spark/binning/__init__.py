"""From fine counts and settings to a model."""
