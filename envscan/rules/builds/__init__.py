"""Builds against each other and against the machine, and the advisories."""
