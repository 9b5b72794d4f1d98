"""The data in checks/: what no file on disk tells."""

import os
import sys
from functools import cache
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


@cache
def root() -> str:
    shipped = os.path.join(_PACKAGE, "_checks")
    return shipped if os.path.isdir(shipped) else os.path.join(os.path.dirname(_PACKAGE), "checks")


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError. The parser is imported late: it takes longer than reading any of the tables."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    return tomllib.loads(text)


@cache
def load(name: str) -> dict[str, Any]:
    """checks/NAME.toml. Shared between callers: never change it."""
    with open(os.path.join(root(), f"{name}.toml"), encoding="utf-8") as file:
        return parse_toml(file.read())


@cache
def load_folder(folder: str) -> dict[str, dict[str, Any]]:
    """Every file of checks/FOLDER, by its name without the suffix."""
    names = sorted(name[:-5] for name in os.listdir(os.path.join(root(), folder)) if name.endswith(".toml"))
    return {name: load(f"{folder}/{name}") for name in names}


def entries(folder: str) -> dict[str, dict[str, Any]]:
    """The top-level tables of all files in checks/FOLDER, as one mapping."""
    return {key: table for file in load_folder(folder).values() for key, table in file.items()}
