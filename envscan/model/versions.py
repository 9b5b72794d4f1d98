"""Versions as tuples of numbers. Enough for our own tables, and far cheaper to import than `packaging`."""

from functools import lru_cache

Numbers = tuple[int, ...]

_MAX_DIGITS = 18
_ORDERS = {"==": (0,), "!=": (-1, 1), ">=": (0, 1), "<=": (-1, 0), ">": (1,), "<": (-1,)}


@lru_cache(maxsize=1024)
def numbers(version: str) -> Numbers:
    """The leading numbers: (2, 3, 0) for `2.3.0a0+git`, `2.3.0.post100` and `2.3.0`; () if there are none."""
    found = []
    for part in version.strip().removeprefix("v").split("."):
        digits = part[: len(part) - len(part.lstrip("0123456789"))]
        if not 0 < len(digits) <= _MAX_DIGITS:
            break
        found.append(int(digits))
        if digits != part:
            break
    return tuple(found)


def series(version: str) -> str:
    """`2.5` for `2.5.1+cu124`."""
    return ".".join(map(str, numbers(version)[:2]))


def major(version: str) -> int | None:
    return next(iter(numbers(version)), None)


def compare(left: str, right: str) -> int:
    """-1, 0 or 1. Absent numbers count as zero."""
    first, second = numbers(left), numbers(right)
    first, second = first + (0,) * (len(second) - len(first)), second + (0,) * (len(first) - len(second))
    return (first > second) - (first < second)


def matches(version: str, specifier: str) -> bool:
    """Whether `version` is within a specifier such as `>=1.5,<1.12` or `==2.1.*`.

    Pre-releases and local builds count as their release. An unreadable version meets no clause.
    Raises ValueError on a malformed specifier.
    """
    clauses = [clause.strip() for clause in specifier.split(",") if clause.strip()]
    return all([_meets(version, clause) for clause in clauses])  # noqa: C419 (every clause is validated)


def _meets(version: str, clause: str) -> bool:
    bound = clause.lstrip("=!<>")
    operator = clause[: len(clause) - len(bound)]
    prefix = numbers(bound)
    if operator not in _ORDERS or not prefix:
        raise ValueError(f"not a version clause: {clause!r}")
    if not numbers(version):
        return False
    if bound.endswith(".*"):
        padded = numbers(version) + (0,) * len(prefix)
        return (padded[: len(prefix)] == prefix) == (operator == "==")
    return compare(version, bound) in _ORDERS[operator]
