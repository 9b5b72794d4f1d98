"""Stages for a locked project, where an install lasts only if the manifest asks for it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from envscan.knowledge import parse_toml
from envscan.model.facts.distributions import normalise
from envscan.model.shells import Action, run
from envscan.repair.draft import Draft
from envscan.repair.plan import Change, Source, Stage, faults_of, grouped, undoing
from envscan.repair.stages import conda
from envscan.repair.wording import stage_for

Options = tuple[str, ...]


def is_locked(draft: Draft) -> bool:
    return bool(draft.management.manifest) and draft.management.manager in ("uv", "poetry", "pixi")


def declared(draft: Draft, name: str) -> Options | None:
    """The options that name the manifest's list in which the requirement stands, if it does."""
    manifest = draft.management.manifest
    with suppress(ValueError, TypeError, AttributeError):  # the project's own tool will say what is wrong
        project = parse_toml(draft.disk.text(manifest))
        for options, requirements in list(_lists(project, os.path.basename(manifest) == "pixi.toml")):
            heads = [re.split(r"[^\w.-]", each)[0] for each in requirements if isinstance(each, str)]
            if normalise(name) in map(normalise, heads):
                return options
    return None


def _lists(project: dict[str, Any], is_pixi: bool) -> Iterator[tuple[Options, Any]]:
    tool = project.get("tool", {})
    poetry, pixi = tool.get("poetry", {}), project if is_pixi else tool.get("pixi", {})
    yield (), project.get("project", {}).get("dependencies", ())
    yield (), poetry.get("dependencies", ())
    for name, feature in {"": pixi, **pixi.get("feature", {})}.items():
        for key in ("dependencies", "pypi-dependencies"):
            yield ("--feature", name) if name else (), feature.get(key, ())
    for name, requirements in project.get("project", {}).get("optional-dependencies", {}).items():
        yield ("--feature" if pixi else "--optional", name), requirements
    for name, requirements in project.get("dependency-groups", {}).items():
        yield ("--feature" if pixi else "--group", name), requirements
    for name, group in poetry.get("group", {}).items():
        yield ("--group", name), group.get("dependencies", ())


def _command(draft: Draft, verb: str, *arguments: str) -> Action:
    tool, manifest = draft.management.manager, draft.management.manifest
    if tool == "pixi":
        return run(tool, verb, "--manifest-path", manifest, *arguments)
    return run(
        tool, verb, "--project" if tool == "uv" else "--directory", draft.paths.dirname(manifest), *arguments
    )


def _pixi_environment(draft: Draft) -> Options:
    name = draft.paths.basename(draft.interpreter.prefix)
    return () if name == "default" else ("--environment", name)


def _is_by_conda(draft: Draft, change: Change) -> bool:
    return draft.management.manager == "pixi" and bool(change.source.conda or conda.package_of(draft, change))


def _name(draft: Draft, change: Change) -> str:
    return conda.name_of(draft, change) if _is_by_conda(draft, change) else change.name


def _place(draft: Draft, change: Change) -> Options:
    """The options that name the list in which the requirement stands, or will."""
    pypi = draft.management.manager == "pixi" and not _is_by_conda(draft, change)
    return (*(declared(draft, _name(draft, change)) or ()), *["--pypi"] * pypi)


def _requirement(draft: Draft, change: Change) -> str:
    if _is_by_conda(draft, change):
        return conda.requirement(draft, change)
    specifier = change.specifier or (f"<={change.version}" if change.version else "")
    specifier = specifier if draft.management.manager == "uv" else specifier.replace("===", "==")
    return change.source.direct or change.name + specifier


def _adding(draft: Draft, place: Options, source: Source, requirements: list[str]) -> Iterator[Action]:
    tool, url = draft.management.manager, source.index_url or source.links
    if tool == "poetry" and url:
        name = "-".join(url.split("/")[3:]).removesuffix(".html")
        yield _command(draft, "source", "add", "--priority", "explicit", name, url)
        place += ("--source", name)
    elif tool == "uv" and url:
        place += ("--index" if source.index_url else "--find-links", url)
    add = _command(draft, "add", *place, *requirements)
    yield add._replace(dry_run=(*add.arguments, "--dry-run")) if tool == "poetry" and not url else add
    if tool == "pixi" and _pixi_environment(draft):
        yield _command(draft, "install", *_pixi_environment(draft))


def stages(draft: Draft, installs: Sequence[Change], removals: Sequence[Change]) -> Iterator[Stage]:
    """`removals` are those that the manifest names."""
    tool, undo = draft.management.manager, [undoing(draft.interpreter)]
    notes = [f"This changes {draft.management.manifest}, because {tool} would undo a direct install."]
    notes += [] if tool in draft.management.tools else [f"{tool} is not on PATH: make it available first."]
    for change in removals:
        action = _command(draft, "remove", *_place(draft, change), _name(draft, change))
        yield stage_for([change], [action], undo, notes)._replace(kind="manifest")
    asked = [change for change in installs if not change.incidental]
    groups = grouped(asked, lambda change: (_place(draft, change), change.source._replace(conda=False)))
    for (place, source), batch in groups.items():
        requirements = [_requirement(draft, change) for change in batch]
        actions = list(_adding(draft, place, source, requirements))
        yield Stage("manifest", f"Require {', '.join(requirements)}", faults_of(batch), actions, undo, notes)


def pixi_reinstall(draft: Draft, changes: Sequence[Change]) -> Stage:
    names = [_name(draft, change) for change in changes]
    return stage_for(changes, [_command(draft, "reinstall", *_pixi_environment(draft), *names)])
