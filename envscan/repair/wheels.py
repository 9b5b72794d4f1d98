"""Stages for the packages that pip or uv looks after."""

from collections.abc import Iterator, Sequence

from envscan.model.versions import compare
from envscan.repair.draft import Draft
from envscan.repair.installers import Installer
from envscan.repair.plan import Action, Change, Faults, Source, Stage, faults_of, run
from envscan.repair.surroundings import SHARED, paths
from envscan.repair.wording import describe

_POISONED_CACHE = (
    "The damaged file is hard-linked, so uv's cache may share the damage: `uv cache clean {}` clears it."
)


def pip_of(draft: Draft, python: str) -> Installer:
    pip = draft.present.get("pip")
    return Installer((python, "-m", "pip"), has_dry_run=pip is None or compare(pip.version, "22.2") >= 0)


def installer_for(draft: Draft) -> Installer:
    """The tool that owns the packages, if it sees them all: uv sees neither the user site nor a base's."""
    python, management = draft.interpreter.executable, draft.snapshot.management
    copies = list(draft.snapshot.installed().values())
    has_pip = any(copy.name == "pip" for copy in copies) or "management" in draft.snapshot.not_collected
    elsewhere = [copy for copy in copies if copy.location != draft.interpreter.site_packages]
    inherits = any(copy.origin in ("user site", "system", ".pth") and not copy.editable for copy in elsewhere)
    owned = [change.old for change in (*draft.changes.values(), *draft.removals) if change.old] or copies
    by_uv = any(copy.installer == "uv" for copy in owned) or (
        management.manager == "uv" and not draft.changes
    )
    if "uv" in management.tools and not inherits and (by_uv or not has_pip):
        return Installer(("uv", "pip"), ("--python", python), is_uv=True)
    if has_pip:
        return pip_of(draft, python)
    if borrowed := draft.disk.borrowed_pip():
        return Installer(borrowed, has_dry_run=draft.interpreter.version_info >= (3, 9))
    return Installer((python, "-m", "pip"), has_dry_run=False, first=run(python, "-m", "ensurepip"))


def held_torch(draft: Draft, batch: Sequence[Change]) -> list[str]:
    """Named in every command that resolves, so that the installer refuses rather than moves it."""
    if draft.torch is None or not draft.torch.pin or any(change.name == "torch" for change in batch):
        return []
    return [f"torch=={draft.torch.pin.lstrip('=')}"]


def _stays_in_user_site(draft: Draft, change: Change) -> bool:
    """pip otherwise deletes the user's copy and installs into the environment, over the one that it hid."""
    if change.old is None or change.old.origin != "user site":
        return False
    return change.kind == "reinstall" or draft.hidden_by(change.old) is not None


def batches(draft: Draft, changes: Sequence[Change]) -> list[list[Change]]:
    """What one command can do. torch goes first, and what is compiled against it last."""
    grouped: dict[tuple[bool, str, Source, bool], list[Change]] = {}
    for change in sorted(changes, key=lambda change: change.name != "torch"):
        key = (change.source.build, change.kind, change.source, _stays_in_user_site(draft, change))
        grouped.setdefault(key, []).append(change)
    return [grouped[key] for key in sorted(grouped, key=lambda key: key[:2])]


def _words(change: Change) -> list[str]:
    source = change.source
    return [*(["--editable"] if source.editable else []), source.direct or change.requirement]


def _arguments(draft: Draft, installer: Installer, batch: Sequence[Change]) -> tuple[str, ...]:
    first = batch[0]
    words = [word for change in batch for word in _words(change)]
    options = installer.options(first.source, [change.name for change in batch])
    if first.kind == "reinstall" or first.source.build:
        only_there = ["--no-index"] if first.source.links and not first.specifier else []
        uncached = [installer.uncached] if installer.is_uv and _is_poisoned(draft, batch) else []
        return (*installer.again, *only_there, *options, *uncached, *words)
    if all(change.version for change in batch):
        return ("--no-deps", *options, *words)
    return (*options, *words, *held_torch(draft, batch))


def _is_poisoned(draft: Draft, batch: Sequence[Change]) -> bool:
    """A file changed in place changes in the cache that it is linked to, and would come back from there."""
    names, join = [change.name for change in batch], paths(draft).join
    damages = [damage for damage in draft.snapshot.integrity.damage if damage.package in names]
    return any(
        draft.disk.is_linked(join(each.location, file.path)) for each in damages for file in each.files
    )


def install_stages(
    draft: Draft, installer: Installer, changes: Sequence[Change], *extra: str, preview: bool = True
) -> Iterator[Stage]:
    for batch in batches(draft, changes):
        arguments = _arguments(draft, installer, batch)
        if preview and _stays_in_user_site(draft, batch[0]):
            arguments = ("--user", *arguments)
        notes = _shared(batch) if preview else []
        if installer.is_uv and batch[0].kind == "reinstall" and _is_poisoned(draft, batch):
            notes.append(_POISONED_CACHE.format(" ".join(change.name for change in batch)))
        # Without dependencies, a dry run has nothing to add.
        action = installer.install(*extra, *arguments, preview=preview and "--no-deps" not in arguments)
        undo = _undo(draft, installer, batch) if preview else ()
        rest = (
            ""
            if "--no-deps" in arguments
            else "The installer prints the old version of all else that it moves."
        )
        yield Stage("install", describe(batch), faults_of(batch), (action,), undo, tuple(notes), rest)


def removal_stage(draft: Draft, installer: Installer, removals: Sequence[Change]) -> Stage:
    action = installer.uninstall(*(change.name for change in removals))
    undo = _undo(draft, installer, removals)
    return Stage("remove", describe(removals), faults_of(removals), (action,), undo, tuple(_shared(removals)))


def fetch_stage(
    draft: Draft, installer: Installer, changes: Sequence[Change], faults: Faults
) -> Iterator[Stage]:
    """The environment is broken between a removal and what follows it, so nothing may be missing by then."""
    folder = draft.disk.unused(paths(draft).join(draft.interpreter.prefix, "envscan-fetched"))
    actions = []
    for batch in batches(
        draft, [change for change in changes if not (change.source.build or change.source.direct)]
    ):
        with_dependencies = batch[0].kind == "install" and any(change.name == "torch" for change in batch)
        options = (*(() if with_dependencies else ("--no-deps",)), *installer.options(batch[0].source))
        actions.append(installer.fetch(folder, *options, *(change.requirement for change in batch)))
    if actions:
        title = "Fetch what will be installed, before anything is removed"
        yield Stage("fetch", title, faults, (*actions, Action("discard", (folder,))), routine=True)


def _shared(batch: Sequence[Change]) -> list[str]:
    return [SHARED["user site"]] if any(each.old and each.old.origin == "user site" for each in batch) else []


def _undo(draft: Draft, installer: Installer, batch: Sequence[Change]) -> tuple[Action, ...]:
    """A reinstall has nothing to undo."""
    added: list[str] = []
    back: dict[tuple[Source, bool], list[str]] = {}
    for change in batch:
        old = change.old
        if change.kind == "reinstall":
            continue
        if old is None or old.conda or not draft.is_removable(old):
            added += [change.name] if change.kind == "install" else []
            continue
        source = draft.source_of(old)._replace(build=False)
        again = Change("install", old.name, change.faults, old, f"=={old.version}", source)
        back.setdefault((source, old.origin == "user site"), []).extend(_words(again))
    actions = [installer.uninstall(*added)] if added else []
    for (source, user), words in back.items():
        options = (*(["--user"] if user else []), *installer.options(source))
        actions.append(installer.install("--no-deps", *options, *words, preview=False))
    return tuple(actions)
