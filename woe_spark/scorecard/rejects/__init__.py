"""Reject inference: a card refitted for the applicants who were declined, and so have no outcome."""
