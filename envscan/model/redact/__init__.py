"""Credentials, which nothing may hold (`secrets`), and personal details, which a report drops (`reports`)."""
