"""Stages that change no package: variables, and files that are renamed or backed up."""

import ntpath
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from envscan.model.facts.distributions import Distribution
from envscan.model.faults import DropPathEntry, Fault, SetAside, SetVariable
from envscan.model.redact.secrets import without_secrets
from envscan.repair.draft import Draft
from envscan.repair.plan import Action, Change, Faults, Remark, Stage

SHARED = {
    "user site": "This changes your user site, which your other Pythons of this version share.",
    "PYTHONPATH": "This changes a folder on PYTHONPATH, which other environments may use.",
}


def paths(draft: Draft) -> Any:
    """os.path as the target has it."""
    return ntpath if draft.interpreter.platform == "win32" else posixpath


def setting(variable: str, value: str | None) -> Action:
    return Action("unset", (variable,)) if value is None else Action("set", (variable, value))


def holds_secret(value: str | None) -> bool:
    return value is not None and without_secrets(value) != value


def variable_stages(draft: Draft, faults: Sequence[Fault], variables: Mapping[str, str]) -> Iterator[Stage]:
    """One stage a variable, however many faults concern it."""
    steps: dict[str, list[tuple[int, DropPathEntry | SetVariable]]] = {}
    for position, fault in enumerate(faults):
        for step in fault.steps:
            if isinstance(step, (DropPathEntry, SetVariable)):
                steps.setdefault(step.variable, []).append((position, step))
    for variable, asked in steps.items():
        mine = frozenset(position for position, _ in asked)
        before = variables.get(variable)
        values = [step.value for _, step in asked if isinstance(step, SetVariable)]
        guilty = list(dict.fromkeys(step.entry for _, step in asked if isinstance(step, DropPathEntry)))
        after = values[0] if values else before
        if guilty and after is not None:
            after = _without(draft, variable, after, guilty)
        sayable = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable) and not holds_secret(after)
        if not sayable or (after == before and not values):
            draft.left.append(Remark(mine, f"Take {', '.join(guilty)} out of {variable} by hand."))
            continue
        title = f"Take {', '.join(entry or 'the empty entry' for entry in guilty)} out of {variable}"
        title = title if guilty else f"Unset {variable}" if after is None else f"Set {variable}"
        files = [path for entry in guilty or [""] for path in draft.disk.setters(variable, entry)]
        where = ", ".join(dict.fromkeys(files)) or "your start-up files, modules or job script"
        note = f"This lasts for one shell: change {variable} in {where} too."
        undo = () if holds_secret(before) else (setting(variable, before),)
        yield Stage("variable", title, mine, (setting(variable, after),), undo, (note,))


def _without(draft: Draft, variable: str, value: str, guilty: list[str]) -> str | None:
    separator = paths(draft).pathsep
    # glibc splits these two at more than colons.
    pattern = {"LD_PRELOAD": "[: ]", "LD_LIBRARY_PATH": "[:;]"}.get(variable, separator)
    entries = re.split(pattern, value)
    unwanted = {entry.rstrip("/\\") or entry for entry in guilty}
    kept = [entry for entry in entries if (entry.rstrip("/\\") or entry) not in unwanted]
    if kept == entries:
        return value
    return separator.join(kept) if any(kept) else None


def set_aside_stages(draft: Draft, faults: Sequence[Fault]) -> Iterator[Stage]:
    asked: dict[str, Faults] = {}
    for position, fault in enumerate(faults):
        for step in fault.steps:
            if isinstance(step, SetAside):
                asked[step.path] = asked.get(step.path, frozenset()) | {position}
    for path, mine in asked.items():
        yield from renaming(draft, [path], mine)


def renaming(draft: Draft, targets: Sequence[str], faults: Faults, title: str = "") -> Iterator[Stage]:
    path = paths(draft)
    folder, management = path.dirname(targets[0]), draft.snapshot.management
    origin = next((entry.origin for entry in draft.interpreter.path if entry.path == folder), "")
    allowed = draft.disk.can_rename(targets[0])
    if allowed is False or (allowed is None and origin == "environment" and not management.writable):
        draft.left.append(
            Remark(faults, f"You cannot write to {folder}: ask its owner to move {targets[0]}.")
        )
        return
    pairs, notes = [], [SHARED[origin]] if origin in SHARED else []
    for target in targets:
        stem, suffix = path.splitext(target)
        own_code = (
            not title and origin not in ("environment", "user site", "system") and suffix in (".py", "")
        )
        pairs.append(
            (target, draft.disk.unused(f"{stem}_local{suffix}" if own_code else f"{target}.set-aside"))
        )
        if own_code:
            notes.append("Wherever your code imports that file, use its new name.")
    yield Stage(
        "file",
        title or f"Rename {targets[0]}",
        faults,
        tuple(Action("rename", pair) for pair in pairs),
        tuple(Action("rename", pair[::-1]) for pair in pairs),
        tuple(notes),
    )


def eviction(draft: Draft, copy: Distribution, faults: Faults) -> Iterator[Stage]:
    """Take a copy off sys.path by renaming it, where no installer can remove it."""
    neighbours = [other for other in draft.snapshot.packages.distributions if other.location == copy.location]
    shared = {module for other in neighbours if other is not copy for module in other.modules}
    modules = [] if copy.status == "leftover" else [module for module in copy.modules if module not in shared]
    names = [name for module in modules for name in draft.disk.top_level(copy, module)]
    targets = [paths(draft).join(copy.location, name) for name in (*names, copy.metadata) if name]
    if targets:
        yield from renaming(
            draft, targets, faults, f"Set aside {copy.name} {copy.version} in {copy.location}"
        )


def copies_of_edits(draft: Draft, changes: Sequence[Change]) -> Iterator[Stage]:
    """For the commands beside a finding, which are pasted without the journal of `envscan fix`."""
    path = paths(draft)
    for change, damage in product(changes, draft.snapshot.integrity.damage):
        edited = [file.path for file in damage.files if file.state == "changed"]
        if edited and change.name == damage.package and draft.snapshot.management.writable:
            folder = path.join(draft.interpreter.prefix, "envscan-backup")
            flat = [
                file.removeprefix(damage.location).strip("/\\").replace(path.sep, "--") for file in edited
            ]
            copies = [
                Action("copy", (file, path.join(folder, name)))
                for file, name in zip(edited, flat, strict=True)
            ]
            note = (
                f"These commands keep the edits that the scan saw; `envscan fix` keeps all of {change.name}."
            )
            yield Stage(
                "backup",
                "Keep the edits",
                change.faults,
                (Action("folder", (folder,)), *copies),
                notes=(note,),
            )
