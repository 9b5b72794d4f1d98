"""Changes in words."""

from collections.abc import Sequence

from envscan.model import ranges
from envscan.model.wording import listed
from envscan.repair.plan import Change, Plan, undoing
from envscan.repair.shells import Shell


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


def starting(number: int, plan: Plan) -> str:
    return f"envscan: step {number} of {len(plan.stages)}: {plan.stages[number - 1].title}"


def way_back(plan: Plan, shell: Shell) -> list[str]:
    python = plan.snapshot.interpreter
    return [f"envscan: to go back: {shell.command(undoing(python))}"] if plan.reach and python else []
