"""Saved reports, compared: `pair` explains what changed between two, `fleet` finds the odd among many."""
