"""What `run` finds out about a card: its figures on each sample, and what a validator should be told."""
