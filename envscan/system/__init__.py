"""Files, the cache and child processes."""
