"""`--ignore ID[:PACKAGE]`."""

from collections.abc import Iterator, Sequence

from envscan.model.facts.distributions import normalise
from envscan.model.faults import Fault

IDS = {
    "waiver-unused": """A waiver matches no finding
        Its fault is gone, or its package is not among those that the finding blames.""",
}


def is_waived(fault: Fault, waivers: Sequence[str]) -> bool:
    return any(_matches(waiver, fault) for waiver in waivers)


def unused(faults: Sequence[Fault], waivers: Sequence[str]) -> Iterator[Fault]:
    for waiver in dict.fromkeys(waivers):
        if not any(_matches(waiver, fault) for fault in faults):
            yield Fault(
                id="waiver-unused",
                severity="info",
                summary=f"The waiver {waiver} matches no finding",
                advice="Remove it, or compare it with a finding's id and packages.",
            )


def _matches(waiver: str, fault: Fault) -> bool:
    check, _, package = waiver.partition(":")
    return check == fault.id and (not package or normalise(package) in map(normalise, fault.packages))
