"""Stages that rename a file or keep a copy of it, and the files that installers share."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import product

from envscan.model.facts.distributions import Distribution
from envscan.model.faults import SetAside
from envscan.model.shells import Action
from envscan.repair.draft import Draft
from envscan.repair.plan import Batch, Positions, Stage, grouped

SHARED = {
    "user site": "This changes your user site, which your other Pythons of this version share.",
    "PYTHONPATH": "This changes a folder on PYTHONPATH, which other environments may use.",
}


def download_folder(draft: Draft) -> str:
    return draft.disk.unused(draft.paths.join(draft.interpreter.prefix, "envscan-fetched"))


def cache_may_be_damaged(draft: Draft, batch: Batch) -> bool:
    """A file changed in place changes in the cache that it is linked to, and would come back from there."""
    names = [change.name for change in batch]
    damages = [damage for damage in draft.snapshot.integrity.damage if damage.package in names]
    return any(draft.disk.is_linked(each.location, file.path) for each in damages for file in each.files)


def set_aside_stages(draft: Draft) -> Iterator[Stage]:
    for step, asked in grouped(draft.steps(SetAside), lambda pair: pair[1]).items():
        yield from _renaming(draft, [step.path], frozenset(position for position, _ in asked))


def _renaming(draft: Draft, targets: Sequence[str], faults: Positions, title: str = "") -> Iterator[Stage]:
    folder = draft.paths.dirname(targets[0])
    origin = next((entry.origin for entry in draft.interpreter.path if entry.path == folder), "")
    likely = origin != "environment" or draft.management.writable
    if not (os.access(folder, os.W_OK) if draft.disk.is_live else likely):
        draft.leave(f"You cannot write to {folder}: ask its owner to move {targets[0]}.", faults)
        return
    pairs, notes = [], [SHARED[origin]] if origin in SHARED else []
    for target in targets:
        stem, suffix = draft.paths.splitext(target)
        own = not title and origin not in ("environment", "user site", "system") and suffix in (".py", "")
        pairs.append((target, draft.disk.unused(f"{stem}_local{suffix}" if own else f"{target}.set-aside")))
        notes += ["Wherever your code imports that file, use its new name."] if own else []
    there, back = ([Action("rename", pair[::way]) for pair in pairs] for way in (1, -1))
    yield Stage("file", title or f"Rename {targets[0]}", faults, there, back, notes)


def eviction(draft: Draft, copy: Distribution, faults: Positions) -> Iterator[Stage]:
    """Take a copy off sys.path by renaming it, where no installer can remove it."""
    neighbours = [other for other in draft.snapshot.packages.distributions if other.location == copy.location]
    shared = {module for other in neighbours if other is not copy for module in other.modules}
    modules = [] if copy.status == "leftover" else [module for module in copy.modules if module not in shared]
    names = [name for module in modules for name in _parts_of(draft, copy.location, module)]
    if targets := [draft.paths.join(copy.location, name) for name in (*names, copy.metadata) if name]:
        title = f"Set aside {copy.name} {copy.version} in {copy.location}"
        yield from _renaming(draft, targets, faults, title)


def _parts_of(draft: Draft, folder: str, module: str) -> list[str]:
    names = sorted(map(os.path.basename, draft.disk.glob(folder, "*")))
    pattern = rf"{re.escape(module)}(\.(.*\.)?(py|so|pyd))?"
    return [name for name in names if re.fullmatch(pattern, name)] if draft.disk.is_live else [module]


def copies_of_edits(draft: Draft, changes: Batch) -> Iterator[Stage]:
    """For the commands beside a finding, which are pasted without the journal of `envscan fix`."""
    folder = draft.paths.join(draft.interpreter.prefix, "envscan-backup")
    for change, damage in product(changes, draft.snapshot.integrity.damage):
        edited = [file.path for file in damage.files if file.state == "changed"]
        if edited and change.name == damage.package and draft.management.writable:
            actions = [Action("folder", (folder,))]
            for file in edited:
                name = file.removeprefix(damage.location).strip("/\\").replace(draft.paths.sep, "--")
                actions.append(Action("copy", (file, draft.paths.join(folder, name))))
            note = (
                f"These commands keep the edits that the scan saw; `envscan fix` keeps all of {change.name}."
            )
            yield Stage("backup", "Keep the edits", change.faults, actions, notes=[note])
