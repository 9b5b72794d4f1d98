"""A plan in words."""

from typing import Literal

from envscan.model.shells import Shell
from envscan.model.wording import listed
from envscan.repair.plan import Batch, PackageChange, Pin, Plan, Positions, Proof, faults_of, undoing


def heading(batch: Batch) -> tuple[Literal["remove", "install"], str, Positions]:
    """The first fields of a stage that is named after its changes."""
    asked = [change for change in batch if not change.incidental] or list(batch)
    verb = "Build" if asked[0].source.build else asked[0].kind.capitalize()
    more = f", with {len(batch) - len(asked)} more for them" if len(batch) > len(asked) else ""
    title = f"{verb} {listed([change.name for change in asked], 6)}{more}"
    return "remove" if asked[0].kind == "remove" else "install", title, faults_of(batch)


def line(change: PackageChange) -> str:
    """`numpy 2.1.3 -> 1.26.4 (verified: why)`."""
    name = f"{change.name} {change.old.version}" if change.old else change.name
    target = change.target or change.specifier
    moved = f" -> {target or 'a fitting release'}" if change.old else f" {target}".rstrip()
    what = {"remove": ": removed", "reinstall": ": installed afresh", "install": moved}[change.kind]
    new = "" if change.old else ", new"
    reason = ": ".join(filter(None, (change.basis, change.why)))
    return f"{name}{what}{new}" + (f" ({reason})" if reason else "")


def standing(proof: Proof) -> str:
    what = "the command" if proof.command else "what failed"
    if proof.passed:
        return f"Proved: with these changes, {what} passed in a throwaway overlay."
    return (
        f"Unproved: {what} has not been seen to pass with these changes. --apply checks, and undoes a miss."
    )


def pin_line(pin: Pin) -> str:
    return f"in place of {pin.replaces}: {pin.line}" if pin.replaces else f"add to {pin.file}: {pin.line}"


def starting(number: int, plan: Plan) -> str:
    return f"step {number} of {len(plan.stages)}: {plan.stages[number - 1].title}"


def way_back(plan: Plan, shell: Shell) -> list[str]:
    python = plan.snapshot.interpreter
    return [f"to go back: {shell.command(undoing(python))}"] if plan.reach and python else []
