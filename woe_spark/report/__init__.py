"""Results as terminal summaries, charts and HTML."""
