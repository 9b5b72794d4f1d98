"""Small helpers for sentences."""

from collections.abc import Sequence


def listed(items: Sequence[str], most: int = 6) -> str:
    """As in "a, b and c", or "a, b and 7 more"."""
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    return " and ".join([", ".join(items[:-1]), items[-1]]) if len(items) > 1 else "".join(items)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(*parts: str) -> str:
    """With commas, leaving out what is empty."""
    return ", ".join(filter(None, parts))
