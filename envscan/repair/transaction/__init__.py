"""Carrying out a plan: it is proved, or it is undone."""
