"""Stages for a locked project, where an install lasts only if the manifest asks for it."""

from collections.abc import Iterator, Sequence

from envscan.repair import conda
from envscan.repair.disk import Declared
from envscan.repair.draft import Draft
from envscan.repair.plan import Action, Change, Source, Stage, faults_of, run, undoing
from envscan.repair.surroundings import paths
from envscan.repair.wording import describe


def is_locked(draft: Draft) -> bool:
    management = draft.snapshot.management
    return bool(management.manifest) and management.manager in ("uv", "poetry", "pixi")


def _command(draft: Draft, verb: str, *arguments: str) -> tuple[str, ...]:
    tool, manifest = draft.snapshot.management.manager, draft.snapshot.management.manifest
    if tool == "pixi":
        return (tool, verb, "--manifest-path", manifest, *arguments)
    folder = paths(draft).dirname(manifest)
    return (tool, verb, "--project" if tool == "uv" else "--directory", folder, *arguments)


def _pixi_environment(draft: Draft) -> tuple[str, ...]:
    name = paths(draft).basename(draft.interpreter.prefix)
    return () if name == "default" else ("--environment", name)


def _is_pypi(draft: Draft, change: Change) -> bool:
    return not (change.source.conda or conda.package_of(draft, change))


def _place(draft: Draft, change: Change) -> tuple[str, ...]:
    """The options that name the list in which the requirement stands, or will."""
    management = draft.snapshot.management
    pixi = management.manager == "pixi"
    declared = draft.disk.declared(management.manifest, _name(draft, change)) or Declared()
    place = (f"--{declared.table}", declared.name) if declared.table else ()
    return (*place, "--pypi") if pixi and _is_pypi(draft, change) else place


def _name(draft: Draft, change: Change) -> str:
    by_conda = draft.snapshot.management.manager == "pixi" and not _is_pypi(draft, change)
    return conda.name_of(draft, change) if by_conda else change.name


def _requirement(draft: Draft, change: Change) -> str:
    tool = draft.snapshot.management.manager
    if tool == "pixi" and not _is_pypi(draft, change):
        return _name(draft, change) + conda.specifier_of(draft, change)
    if change.source.direct:
        return change.source.direct
    specifier = change.specifier or (f"<={change.version}" if change.version else "")
    return change.name + (specifier if tool == "uv" else specifier.replace("===", "=="))


def _adding(
    draft: Draft, place: tuple[str, ...], source: Source, requirements: list[str]
) -> Iterator[Action]:
    tool, url = draft.snapshot.management.manager, source.index_url or source.links
    if tool == "poetry" and url:
        name = "-".join(url.split("/")[3:]).removesuffix(".html")
        yield run(*_command(draft, "source", "add", "--priority", "explicit", name, url))
        place += ("--source", name)
    elif tool == "uv" and url:
        place += ("--index" if source.index_url else "--find-links", url)
    command = _command(draft, "add", *place, *requirements)
    yield run(*command, dry_run=(*command, "--dry-run") if tool == "poetry" and not url else ())


def stages(draft: Draft, installs: Sequence[Change], removals: Sequence[Change]) -> Iterator[Stage]:
    """`removals` are those that the manifest names."""
    management = draft.snapshot.management
    tool, asked = management.manager, [change for change in installs if not change.incidental]
    if not asked and not removals:
        return
    undo = (undoing(draft.interpreter),)
    notes = [f"This changes {management.manifest}, because {tool} would undo a direct install."]
    notes += [] if tool in management.tools else [f"{tool} is not on PATH: make it available first."]
    for change in removals:
        action = run(*_command(draft, "remove", *_place(draft, change), _name(draft, change)))
        yield Stage("manifest", describe([change]), change.faults, (action,), undo, tuple(notes))
    groups: dict[tuple[tuple[str, ...], Source], list[Change]] = {}
    for change in asked:
        groups.setdefault((_place(draft, change), change.source._replace(conda=False)), []).append(change)
    for (place, source), batch in groups.items():
        actions = [*_adding(draft, place, source, [_requirement(draft, change) for change in batch])]
        if tool == "pixi" and _pixi_environment(draft):
            actions.append(run(*_command(draft, "install", *_pixi_environment(draft))))
        title = f"Require {', '.join(_requirement(draft, change) for change in batch)}"
        yield Stage("manifest", title, faults_of(batch), tuple(actions), undo, tuple(notes))


def pixi_reinstall(draft: Draft, changes: Sequence[Change]) -> Stage:
    names = [_name(draft, change) for change in changes]
    action = run(*_command(draft, "reinstall", *_pixi_environment(draft), *names))
    return Stage("install", describe(changes), faults_of(changes), (action,))
