"""The one way to sum over a table, whichever engine holds it."""
