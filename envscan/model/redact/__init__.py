"""Credentials, which nothing may hold (`secrets`), and personal details, which reports drop (`personal`)."""
