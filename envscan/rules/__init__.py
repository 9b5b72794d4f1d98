"""Pure functions of a snapshot. Each listed module has `check(snapshot) -> Results`."""

from collections.abc import Iterator

from envscan.facts import Unchecked
from envscan.findings import Fault

# A nested iterator is a rule of its own: if it raises, the others go on.
Results = Iterator["Fault | Unchecked | Results"]

NODE_RULES = ("machine",)
ENVIRONMENT_RULES = (
    "interpreter",
    "distributions",
    "integrity",
    "builds",
    "imports",
    "native",
    "cuda",
    "deep",
)
