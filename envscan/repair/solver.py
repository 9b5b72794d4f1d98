"""The intents of all faults, solved together into package changes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from envscan.model import ranges
from envscan.model.facts.distributions import Distribution, normalise
from envscan.model.faults import (
    GRAVITY,
    Administrator,
    DropPathEntry,
    Fault,
    Install,
    MatchTorch,
    Reinstall,
    Remove,
    ReplaceTorch,
    RestoreName,
    SetAside,
    SetVariable,
    Step,
)
from envscan.repair import companions, family
from envscan.repair.draft import Draft
from envscan.repair.names import restore_name
from envscan.repair.plan import Faults, ImpossibleError, Remark, Source
from envscan.repair.torch_choice import installed_torch, replace_torch

_CONDA_ONLY = ("libstdcxx", "libgcc", "libgomp", "cudatoolkit", "cudnn", "nccl")


def solve(draft: Draft, faults: Sequence[Fault]) -> None:
    """Errors go first, so that a warning's step is the one to give way."""
    order = sorted(range(len(faults)), key=lambda position: GRAVITY[faults[position].severity])
    for position in order:
        for step in faults[position].steps:
            if isinstance(step, DropPathEntry) and step.variable == "PYTHONPATH":
                _hide_entry(draft, step.entry)
    draft.torch = installed_torch(draft)
    # All else is matched to the torch that will be there.
    order.sort(
        key=lambda position: not any(isinstance(step, ReplaceTorch) for step in faults[position].steps)
    )
    bounds = [step.specifier for fault in faults for step in fault.steps if isinstance(step, ReplaceTorch)]
    torch_range = ranges.join(*bounds) if ranges.overlap(*bounds) else ""
    for position in order:
        checkpoint, mine = draft.checkpoint(), frozenset({position})
        try:
            for step in steps_of(draft, faults[position]):
                _take(draft, step, mine, faults[position], torch_range)
            _keep_hidden_bounds(draft)
            draft.hold_sources()
        except ImpossibleError as error:
            draft.restore(checkpoint)
            draft.left.append(Remark(mine, str(error)))
    _restore_survivors(draft)


def steps_of(draft: Draft, fault: Fault) -> Sequence[Step]:
    """Where only a trial exposed the fault, the pins that the blamed packages violate are the best lead."""
    if fault.steps or fault.trial is None or fault.owner != "environment":
        return sorted(fault.steps, key=lambda step: not isinstance(step, (Remove, ReplaceTorch)))
    blamed = [draft.present[name] for name in fault.packages if name in draft.present]
    return [Install(each.name, each.specifier) for copy in blamed for each in copy.requires if not each.met]


def _hide_entry(draft: Draft, entry: str) -> None:
    for copy in draft.snapshot.packages.distributions:
        if copy.origin == "PYTHONPATH" and copy.location == entry.rstrip("/\\"):
            draft.hide(copy)


def _take(draft: Draft, step: Step, mine: Faults, fault: Fault, torch_range: str) -> None:
    if isinstance(step, ReplaceTorch):
        replace_torch(draft, torch_range or step.specifier, mine)
    elif isinstance(step, Install):
        _install(draft, normalise(step.name), step.specifier, mine, fault)
    elif isinstance(step, MatchTorch):
        companions.match_torch(draft, normalise(step.name), mine)
    elif isinstance(step, RestoreName):
        restore_name(draft, step, mine)
    elif isinstance(step, Reinstall):
        draft.reinstall(normalise(step.name), mine)
    elif isinstance(step, Remove):
        copies = [copy for copy in draft.copies(normalise(step.name)) if step.location in ("", copy.location)]
        if copies and (folder := draft.disk.moved_checkout(copies[0], draft.snapshot.working_folder)):
            source = Source(direct=folder, editable=True)
            draft.reinstall(copies[0].name, mine, f"its project now seems to be {folder}", source, "guessed")
        elif copies and copies[0].origin == "system" and not draft.is_removable(copies[0]):
            raise ImpossibleError(f"Only the owner of {copies[0].location} can remove {step.name} from it.")
        elif copies:
            draft.remove(min(copies, key=lambda copy: copy.status == "leftover"), mine)
            if copies[0].name == "torch":
                draft.torch = installed_torch(draft)
        for package in () if copies else draft.snapshot.packages.conda:
            if normalise(package.name) == normalise(step.name):  # conda's alone, such as cudnn
                draft.remove(
                    Distribution(package.name, package.version, installer="conda", conda=package), mine
                )
    elif isinstance(step, Administrator):
        draft.left.append(Remark(mine, f"For the administrator: {step.request}"))
    elif not isinstance(step, (DropPathEntry, SetVariable, SetAside)):  # those change no package
        _unknown(step)


def _unknown(step: NoReturn) -> NoReturn:
    """typing.assert_never, which Python 3.10 lacks."""
    raise TypeError(f"the solver knows no step {step!r}")


def _install(draft: Draft, name: str, specifier: str, mine: Faults, fault: Fault) -> None:
    current = draft.present.get(name)
    if current and current.requires_python and not specifier and name != "torch":
        draft.install(name, f"!={current.public_version}", mine, "a release for this Python")
    elif name.startswith(_CONDA_ONLY) and not current and draft.snapshot.packages.conda:
        draft.install(name, specifier, mine, source=Source(conda=True))
    elif current and not draft.moves(name) and ranges.admits(specifier, current.version):
        if current.status == "active":  # and not a copy that the plan uncovers
            draft.reinstall(name, mine)
    elif name == "torch":
        _meet_pin_on_torch(draft, specifier, mine, fault)
    elif name in family.PARTNERS and draft.torch:
        if current and (pinning := _pinning(draft, name, fault)):
            side = "<" if ranges.lies_above(specifier, current.version) else ">"
            why = f"{name} goes with torch, and stays"
            draft.install(pinning[0].name, side + pinning[0].public_version, mine, why, "guessed")
        elif current or specifier:
            draft.install(name, specifier, mine, source=draft.torch.source)
        else:
            companions.match_torch(draft, name, mine)
    elif fault.severity != "error" and (objectors := draft.objectors(name, specifier)):
        copy, demand = objectors[0]
        raise ImpossibleError(f"{name}{specifier} would break {copy.name}, which requires {name}{demand}.")
    elif current and specifier.lstrip("<>") == current.public_version:
        draft.install(name, specifier, mine, "another release may do", "guessed")
    elif specifier and (pinning := _pinning(draft, name, fault)):
        draft.install(name, specifier, mine, f"{pinning[0].name} requires it", "verified")
    else:  # a rule's other bounds come from the installed files or a sourced table
        draft.install(name, specifier, mine, basis="verified" if specifier else "")


def _pinning(draft: Draft, name: str, fault: Fault) -> list[Distribution]:
    """The blamed packages whose own requirement on `name` is not met."""
    version = draft.version_after(name)
    demands = draft.demands(name)
    return [
        copy for copy, demand in demands if copy.name in fault.packages and not ranges.admits(demand, version)
    ]


def _meet_pin_on_torch(draft: Draft, specifier: str, mine: Faults, fault: Fault) -> None:
    """Hold torch still and move the leaf."""
    leaves = [copy.name for copy in _pinning(draft, "torch", fault)] if draft.torch else []
    leaves += [name for name in fault.packages if name != "torch" and draft.moves(name)]
    for name in leaves:
        companions.match_torch(draft, name, mine)
    if not leaves:
        replace_torch(draft, specifier, mine)


def _keep_hidden_bounds(draft: Draft) -> None:
    """A package that moves may come under a bound that its metadata does not declare."""
    for bound in draft.hidden_bounds():
        causes = [draft.changes[name] for name in bound.when if draft.moves(name)]
        current = draft.present.get(bound.package)
        fits = ranges.admits(bound.specifier, current.version) if current else not bound.required
        if causes and (draft.moves(bound.package) or not fits):
            draft.install(bound.package, bound.specifier, causes[0].faults, bound.why, "verified")


def _restore_survivors(draft: Draft) -> None:
    """Removing one owner of a shared file deletes it for the others."""
    for removal in draft.removals:
        assert removal.old
        pairs = [(overlap.winner, overlap.loser) for overlap in draft.snapshot.integrity.overlaps]
        sharers = {name for pair in pairs if removal.name in pair for name in pair}
        sharers.update(draft.disk.sharers(removal.old, list(draft.present.values())))
        for survivor in sorted(sharers - {removal.name}):
            if survivor in draft.present and draft.present[survivor].location == removal.old.location:
                with suppress(ImpossibleError):
                    draft.reinstall(survivor, removal.faults, f"it shares files with {removal.name}")
