"""Reads and writes users' tables, for both engines."""
