"""The search and the loader of Windows. See docs/platforms.md."""
