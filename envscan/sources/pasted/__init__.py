"""Pasted text: its lines, tracebacks and version lists, and the partial snapshot that they make."""
