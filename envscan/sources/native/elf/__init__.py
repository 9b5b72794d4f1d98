"""The search and the loader of glibc. See docs/loader.md."""
