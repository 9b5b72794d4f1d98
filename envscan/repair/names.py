"""A version in which a dropped, or not yet added, name exists; or an importer that does without it."""

import re
from collections.abc import Callable, Sequence

from envscan.knowledge import matrix, removed
from envscan.model import ranges
from envscan.model.facts.distributions import Distribution
from envscan.model.faults import RestoreName
from envscan.model.versions import numbers, series
from envscan.repair import companions, family
from envscan.repair.draft import Draft
from envscan.repair.plan import Faults, ImpossibleError
from envscan.repair.torch_choice import replace_torch

# Galloping can skip a short-lived name: where it finds nothing, this many more releases are read.
PATIENCE = 12


def restore_name(draft: Draft, step: RestoreName, faults: Faults) -> None:
    provider, importer = draft.present.get(step.provider), draft.present.get(step.wanted_by)
    if provider is None:
        draft.install(step.provider, "", faults)
        return
    if importer and draft.moves(importer.name):
        if _new_importer_will_do(draft, step, importer):
            draft.install(importer.name, "", faults)
            return
        importer = None
    row = removed.removal(step.provider, step.module, step.name)
    if row and not ranges.admits(f">={row.removed_in}", provider.version):
        row = None
    if importer and importer.editable:
        importer = None
    if step.provider in ("torch", *family.PARTNERS):
        _hold_torch(draft, step, importer, row, faults)
    elif _uncovers_name(draft, step, provider):
        draft.remove(provider, faults, f"the copy that it hides has {_dotted(step)}")
    elif draft.index and (row or not draft.disk.has_name(provider, step.module, step.name)):
        # Where even the installed files seem to have the name, reading other releases tells nothing.
        _search(draft, step, provider, importer, row, faults)
    elif row:
        draft.install(step.provider, f"<{row.removed_in}", faults, _went(step, row), "verified")
    elif added := _addition(step, provider):
        _upgrade(draft, step, added, faults)
    else:
        _guess(draft, step, provider, faults)


def _new_importer_will_do(draft: Draft, step: RestoreName, importer: Distribution) -> bool:
    """Another step replaces the importer. Offline, there is no telling what the new one needs."""
    from envscan.repair.contents import imports_name

    if draft.index is None or step.provider in ("torch", *family.PARTNERS):
        return True
    version = draft.index.newest(importer.name, draft.changes[importer.name].specifier)
    folder = draft.index.unpack(importer.name, version) if version else None
    return folder is not None and not imports_name(folder, step.module, step.name)


def _uncovers_name(draft: Draft, step: RestoreName, provider: Distribution) -> bool:
    hidden = draft.hidden_by(provider)
    return hidden is not None and draft.disk.has_name(hidden, step.module, step.name)


def _dotted(step: RestoreName) -> str:
    return f"{step.module}.{step.name}".rstrip(".")


def _went(step: RestoreName, row: removed.Removal) -> str:
    return f"{_dotted(step)} is in {row.present_in} and gone from {row.removed_in}"


def _hold_torch(
    draft: Draft,
    step: RestoreName,
    importer: Distribution | None,
    row: removed.Removal | None,
    faults: Faults,
) -> None:
    """Move the importer. Torch moves only where no release of the importer will do."""
    unmet = [
        each for each in (importer.requires if importer else ()) if each.name == "torch" and not each.met
    ]
    if importer and (unmet or family.is_compiled(importer.name)):
        companions.match_torch(draft, importer.name, faults)
    elif importer and draft.index is None:
        side, age = (">", "a newer") if row else ("<", "an older")
        why = f"torch stays, and {age} release may do without {_dotted(step)}"
        draft.install(importer.name, side + importer.public_version, faults, why, "guessed")
    elif importer and _move_importer(draft, step, importer, faults):
        return
    elif row:
        limit = (
            row.removed_in
            if step.provider == "torch"
            else matrix.partner_series(step.provider, row.removed_in)
        )
        replace_torch(draft, f"<{limit}", faults)
        draft.note(faults, f"torch has to change: {_went(step, row)} of {step.provider}.")
    else:
        user = f"no release of {importer.name} does without it" if importer else "your own code imports it"
        raise ImpossibleError(f"envscan knows no {step.provider} that has {_dotted(step)}, and {user}.")


def _search(
    draft: Draft,
    step: RestoreName,
    provider: Distribution,
    importer: Distribution | None,
    row: removed.Removal | None,
    faults: Faults,
) -> None:
    assert draft.index
    if row and draft.index.newest(provider.name, f"<{row.removed_in}"):
        specifier, why = f"<{row.removed_in}", _went(step, row)
    else:
        specifier, why = _provider_with_name(draft, step, provider)
    # One package that moves is a smaller change than the provider and its dependants.
    costly = not specifier or draft.objectors(provider.name, specifier)
    if costly and importer and _move_importer(draft, step, importer, faults):
        return
    if not specifier and row:  # it has no wheel, but may build from source
        specifier, why = f"<{row.removed_in}", _went(step, row)
    if not specifier:
        also = f", and no release of {importer.name} does without it" if importer else ""
        raise ImpossibleError(
            f"No wheel of {provider.name} for this Python was found to have {_dotted(step)}{also}."
        )
    draft.install(provider.name, specifier, faults, why, "verified")


def _provider_with_name(draft: Draft, step: RestoreName, provider: Distribution) -> tuple[str, str]:
    from envscan.repair.contents import has_name

    index = draft.index
    assert index

    def has_it(version: str) -> bool:
        folder = index.unpack(provider.name, version)
        return folder is not None and has_name(folder, step.module, step.name)

    older, newer = f"<{provider.public_version}", f">{provider.public_version}"
    if draft.moves(provider.name):  # for another name, which the release must keep
        planned = draft.changes[provider.name].specifier
        if version := nearest(index.releases(provider.name, planned), has_it):
            return f"<={version}", f"the wheel of {version} has {_dotted(step)}"
    newest = index.newest(provider.name, draft.narrowed(provider.name, newer))
    came_later = (
        _addition(step, provider) or _is_too_old(draft, step, provider) or (newest and has_it(newest))
    )
    sides = (newer, older) if came_later else (older, newer)
    rejected = draft.rejected.get(provider.name, "")
    within = [draft.narrowed(provider.name, side) for side in sides]
    for span in dict.fromkeys([*within, *(ranges.join(side, rejected) for side in sides)]):
        upwards = ranges.lies_above(span, provider.version)
        releases = index.releases(provider.name, span)
        if version := nearest(releases[::-1] if upwards else releases, has_it):
            return ("==" if upwards else "<=") + version, f"the wheel of {version} has {_dotted(step)}"
    return "", ""


def _move_importer(draft: Draft, step: RestoreName, importer: Distribution, faults: Faults) -> bool:
    from envscan.repair.contents import imports_name

    index = draft.index
    assert index

    def does_without(version: str) -> bool:
        folder = index.unpack(importer.name, version)
        if folder is None or imports_name(folder, step.module, step.name):
            return False
        # A release that is too new for torch rarely misses only one name.
        errors = index.faults_with({importer.name: version}) if step.provider == "torch" else []
        return not any({importer.name, "torch"} <= set(error.packages) for error in errors)

    came_later = step.provider == "torch" and not removed.removal("torch", step.module, step.name)
    for side in "<>" if came_later else "><":
        releases = index.releases(
            importer.name, draft.narrowed(importer.name, side + importer.public_version)
        )
        if version := nearest(releases[::-1] if side == ">" else releases, does_without, patience=0):
            why = f"the wheel of {version} does not import {_dotted(step)}"
            draft.install(importer.name, f"=={version}", faults, why, "verified")
            return True
    return False


def nearest(releases: Sequence[str], fits: Callable[[str], bool], patience: int = PATIENCE) -> str:
    """The first release that fits, reading few: gallop until one does, then bisect back."""
    last = len(releases) - 1
    stops = (
        sorted({min(2**power - 1, last) for power in range(len(releases).bit_length() + 1)})
        if releases
        else []
    )
    failed = -1
    for found in stops:
        if fits(releases[found]):
            while found - failed > 1:
                middle = (failed + found) // 2
                failed, found = (failed, middle) if fits(releases[middle]) else (middle, found)
            return releases[found]
        failed = found
    skipped = [release for position, release in enumerate(releases) if position not in stops]
    return next(filter(fits, skipped[:patience]), "")


def _is_too_old(draft: Draft, step: RestoreName, provider: Distribution) -> bool:
    demands = (demand for copy, demand in draft.demands(provider.name) if copy.name == step.wanted_by)
    return any(ranges.lies_above(demand, provider.version) for demand in demands)


def _addition(step: RestoreName, provider: Distribution) -> removed.Addition | None:
    row = removed.addition(step.provider, step.module, step.name)
    return row if row and ranges.admits(f"<{row.added_in}", provider.version) else None


def _upgrade(draft: Draft, step: RestoreName, row: removed.Addition, faults: Faults) -> None:
    why = f"{_dotted(step)} is not in {row.absent_in}, and is in {row.added_in}"
    # The next major release drops other names, and may need a newer torch.
    within = f">={row.added_in},<{numbers(row.added_in)[0] + 1}"
    planned = draft.changes[step.provider].specifier if draft.moves(step.provider) else ""
    fits = ranges.overlap(within, planned, *(demand for _, demand in draft.demands(step.provider)))
    draft.install(step.provider, within if fits else f">={row.added_in}", faults, why, "verified")


def _guess(draft: Draft, step: RestoreName, provider: Distribution, faults: Faults) -> None:
    """The disk does not say whether the name went or has yet to come; the dependants' floors give a hint."""
    for copy, demand in draft.demands(provider.name):
        if copy.name == step.wanted_by and not ranges.admits(demand, provider.version):
            draft.install(provider.name, demand, faults, f"{copy.name} declares that range", "guessed")
            return
    newer = f">{provider.public_version}"
    span = draft.narrowed(provider.name, f"<{provider.public_version}")
    floor = re.match(r"(?:>=|~=)([\d.]+)", span)
    if draft.moves(provider.name):  # for another name, which tells the direction
        span = draft.changes[provider.name].specifier
    elif floor and series(floor[1]) != series(provider.version) and not draft.objectors(provider.name, span):
        # The newest release below the installed one most likely lacks the name too; the floor has it.
        span = f"~={floor[1]}" if floor[1].count(".") >= 2 else f"=={floor[1]}.*"
    elif not draft.objectors(provider.name, newer):
        span = newer  # going down without a floor would stop one release short of here
    why = f"no table says if {_dotted(step)} went or came later; `envscan fix` reads the releases to find out"
    draft.install(provider.name, span, faults, why, "guessed")
