"""checks/uses/: each well-known package's everyday operations."""

from collections.abc import Container
from typing import Any

from envscan import knowledge
from envscan.knowledge import load, names_in

_DEFAULTS = {
    "calls": [],
    "when": "",
    "after": [],
    "unless": [],
    "unless_spelled": [],
    "with": [],
    "essential": False,
    "slow": False,
    "only_the_call": False,
    "of_a_model": False,
    "backend": "",
    "rests_on": "",
    "advice": "",
}


def of(modules: Container[str]) -> list[dict[str, Any]]:
    """Those of these top-level modules. docs/proofs.md describes the fields."""
    tables = (load(f"uses/{name}") for name in names_in("uses"))
    rows = (
        (module, row) for table in tables for module in table if module in modules for row in table[module]
    )
    return [_whole({**_DEFAULTS, **row, "module": module}) for module, row in rows]


def titled(module: str, title: str) -> dict[str, Any]:
    """As its table has it; empty if none does."""
    rows = (row for name in names_in("uses") for row in load(f"uses/{name}").get(module, ()))
    return next((row for row in rows if row["title"] == title), {})


def _whole(use: dict[str, Any]) -> dict[str, Any]:
    """Its code begins with the shared parts that it names."""
    parts = [knowledge.load("proofs")["use_parts"][name] for name in use.pop("before", ())]
    return {**use, "code": "".join((*parts, use["code"]))}
