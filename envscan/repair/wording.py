"""Changes in words."""

from collections.abc import Iterable, Sequence

from envscan.model import ranges
from envscan.model.wording import listed
from envscan.repair.plan import Change, Faults


def faults_of(changes: Iterable[Change]) -> Faults:
    return frozenset(position for change in changes for position in change.faults)


def describe(batch: Sequence[Change]) -> str:
    """A stage's title."""
    asked = [change for change in batch if not change.incidental] or list(batch)
    verb = "Build" if asked[0].source.build else asked[0].kind.capitalize()
    more = f", with {len(batch) - len(asked)} more for them" if len(batch) > len(asked) else ""
    return f"{verb} {listed([change.name for change in asked], 6)}{more}"


def target_of(change: Change) -> str:
    """The version that it will have, or failing that the range."""
    return change.version or ranges.exact(change.specifier) or change.specifier or "a fitting release"


def line(change: Change) -> str:
    """`numpy 2.1.3 -> 1.26.4 (verified: why)`."""
    name = f"{change.name} {change.old.version}" if change.old else change.name
    what = {"remove": "removed", "reinstall": "installed afresh", "install": target_of(change)}[change.kind]
    arrow = " -> " if change.kind == "install" and change.old else " " if change.kind == "install" else ": "
    new = "" if change.old else ", new"
    reason = ": ".join(filter(None, (change.basis, change.why)))
    return f"{name}{arrow}{what}{new}" + (f" ({reason})" if reason else "")
