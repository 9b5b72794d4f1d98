"""checks/newest.toml: what the newest release of a package offers, and the Pythons that it has wheels for.

A history holds only what has changed, so it cannot tell a name that was always there from one that never was.
This can. It holds a Bloom filter for each package, stays out of the cached tables, and is searched as text.
"""

import base64
import hashlib
import os
import re
from collections.abc import Iterator
from functools import cache

from envscan import knowledge

# Bits for each key. Half of a filter's bits are set, so each one halves the chance of a false yes.
LIKELY = 8
SURE = 24  # for a key that is looked for in every package


def places(key: str, bits: int, size: int) -> Iterator[int]:
    stream = hashlib.shake_128(key.encode()).digest(4 * bits)
    return (int.from_bytes(stream[at : at + 4], "big") % size for at in range(0, len(stream), 4))


def packages() -> list[str]:
    return list(_tables())


def release(package: str) -> str:
    """Empty for a package that was not read."""
    return _field(package, "release")


def modules(package: str) -> list[str]:
    return _field(package, "modules").split()


def has_name(package: str, module: str, name: str = "") -> bool | None:
    """Without a name, whether it has the module. None where the package, or that part of it, was not read."""
    is_read = any(f"{module}.".startswith(f"{top}.") for top in modules(package))
    skimmed = _field(package, "skimmed")
    if not is_read or (skimmed and re.match(skimmed, module)):
        return None
    return _has(package, f"{module}.{name}" if name else f"module {module}")


def exporters(name: str) -> list[str]:
    """The packages whose top-level module has it."""
    return [each for each in _tables() if any(_has(each, f"{top}.{name}", SURE) for top in modules(each))]


def definers(cls: str) -> list[str]:
    return [each for each in _tables() if _has(each, f"class {cls}", SURE)]


def has_member(package: str, cls: str, name: str) -> bool:
    """Without a class, whether any has it. One that a class only inherits is not its own."""
    # Both keys are there for a true member. Each base class is asked in turn, so false hits would add up.
    return _has(package, f"{cls}:{name}") and _has(package, f":{name}")


def has_keyword(package: str, function: str, keyword: str) -> bool:
    """`function` is a class, or a function or a method without its class. `__init__` stands for any class."""
    return _has(package, f"{function}({keyword}")


def wheels(package: str) -> dict[str, tuple[str, str]]:
    """By Python, the first and the last release with a wheel for it on Linux. Empty for pure Python."""
    rows = (each.split(":") for each in _field(package, "wheels").split())
    return {python: (first, last) for python, first, last in rows}


def _has(package: str, key: str, bits: int = LIKELY) -> bool:
    table = _filter(package)
    return bool(table) and all(table[at >> 3] >> (at & 7) & 1 for at in places(key, bits, 8 * len(table)))


@cache
def _filter(package: str) -> bytes:
    return base64.b64decode(_field(package, "offers"))


def _field(package: str, key: str) -> str:
    return _tables().get(package, "").partition(f"\n{key} = '")[2].partition("'")[0]


@cache
def _tables() -> dict[str, str]:
    with open(os.path.join(knowledge.roots()[0], "newest.toml"), encoding="utf-8") as file:
        tables = (each.partition("]") for each in file.read().split("\n[")[1:])
    return {package: text for package, _, text in tables}
