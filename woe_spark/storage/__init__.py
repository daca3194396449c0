"""Versioned file formats and safe publishing."""
