"""What each compound statement means for the imports in it. The scanner and the parser both go by this."""

import re
from collections.abc import Sequence

from envscan.model.facts.statements import MAYBE, Branch, Guard

EXITS = ("exit", "_exit", "quit", "abort")
EXIT = rf"(?:_*(?:sys|os)\.)?(?:{'|'.join(EXITS)})"

# A bare `except`, or a variable, may catch anything.
_CATCHES = re.compile(r"^\W*$|\b(?:ImportError|ModuleNotFoundError|(?:Base)?Exception|[a-z_]\w*|[A-Z_]+)\b")
_SUPPRESS = re.compile(r"(?:\w+\.)?suppress\(([^)]*)")


def of_try(block: str, handlers: Sequence[tuple[str, bool]]) -> list[Guard]:
    """For its body, each handler, `else` and `finally`. A handler is what it names, and if it gives up."""
    catching = [bool(_CATCHES.search(handled.partition(" as ")[0])) for handled, _ in handlers]
    swallowing = [catches for catches, (_, gives_up) in zip(catching, handlers, strict=True) if not gives_up]
    return [
        (Branch("try", block=block),) if any(swallowing) else (),
        *((Branch("fallback", block=block) if catches else MAYBE,) for catches in catching),
        (MAYBE,) if swallowing else (),
        (),
    ]


def of_with(block: str, manager: str) -> Guard:
    if suppressed := _SUPPRESS.match(manager):
        return of_try(block, [(suppressed[1], False)])[0]
    return () if "catch_warnings" in manager else (MAYBE,)
