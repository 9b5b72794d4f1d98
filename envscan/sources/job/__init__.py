"""Gating a job: what its command will import, what it was granted, and handing over to it."""
