"""The target interpreter, and the packages on its path."""
