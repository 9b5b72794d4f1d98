"""Stages for a locked project, where an install lasts only if the manifest asks for it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from envscan.knowledge import parse_toml
from envscan.model.facts.distributions import normalise
from envscan.model.shells import Action, run
from envscan.repair.draft import Draft
from envscan.repair.plan import Batch, PackageChange, Source, Stage, faults_of, grouped, undoing
from envscan.repair.stages.conda import Conda
from envscan.repair.wording import heading

Options = tuple[str, ...]
_AIMS = {"uv": "--project", "poetry": "--directory", "pixi": "--manifest-path"}


def is_locked(draft: Draft) -> bool:
    return bool(draft.management.manifest) and draft.management.manager in _AIMS


class Project:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.conda = draft, Conda(draft)
        self.tool, self.manifest = draft.management.manager, draft.management.manifest
        name = draft.paths.basename(draft.interpreter.prefix)
        self.environment = ("--environment", name) if self.tool == "pixi" and name != "default" else ()

    def declared(self, name: str) -> Options | None:
        """The options that name the manifest's list in which the requirement stands, if it does."""
        with suppress(ValueError, TypeError, AttributeError):  # the project's own tool will say what is wrong
            table = parse_toml(self.draft.disk.text(self.manifest))
            for options, requirements in list(_lists(table, os.path.basename(self.manifest) == "pixi.toml")):
                heads = [re.split(r"[^\w.-]", each)[0] for each in requirements if isinstance(each, str)]
                if normalise(name) in map(normalise, heads):
                    return options
        return None

    def stages(self, installs: Batch, removals: Batch) -> Iterator[Stage]:
        """`removals` are those that the manifest names."""
        undo = [undoing(self.draft.interpreter)]
        notes = [f"This changes {self.manifest}, because {self.tool} would undo a direct install."]
        if self.tool not in self.draft.management.tools:
            notes.append(f"{self.tool} is not on PATH: make it available first.")
        for change in removals:
            action = self._command("remove", *self._place(change), self._name(change))
            yield Stage(*heading([change]), [action], undo, notes)._replace(kind="manifest")
        asked = [change for change in installs if not change.incidental]
        groups = grouped(asked, lambda change: (self._place(change), change.source._replace(conda=False)))
        for (place, source), batch in groups.items():
            wanted = list(map(self._requirement, batch))
            actions = list(self._adding(place, source, wanted))
            yield Stage("manifest", f"Require {', '.join(wanted)}", faults_of(batch), actions, undo, notes)

    def pixi_reinstall(self, changes: Batch) -> Stage:
        action = self._command("reinstall", *self.environment, *map(self._name, changes))
        return Stage(*heading(changes), [action])

    def _adding(self, place: Options, source: Source, wanted: list[str]) -> Iterator[Action]:
        url = source.index_url or source.links
        if self.tool == "poetry" and url:
            name = "-".join(url.split("/")[3:]).removesuffix(".html")
            yield self._command("source", "add", "--priority", "explicit", name, url)
            place += ("--source", name)
        elif self.tool == "uv" and url:
            place += ("--index" if source.index_url else "--find-links", url)
        yield self._command("add", *place, *wanted)._replace(has_dry_run=self.tool == "poetry" and not url)
        if self.environment:
            yield self._command("install", *self.environment)

    def _command(self, verb: str, *arguments: str) -> Action:
        aim = self.manifest if self.tool == "pixi" else self.draft.paths.dirname(self.manifest)
        return run(self.tool, verb, _AIMS[self.tool], aim, *arguments)

    def _is_by_conda(self, change: PackageChange) -> bool:
        return self.tool == "pixi" and bool(change.source.conda or self.conda.record_of(change))

    def _name(self, change: PackageChange) -> str:
        return self.conda.name_of(change) if self._is_by_conda(change) else change.name

    def _place(self, change: PackageChange) -> Options:
        """The options that name the list in which the requirement stands, or will."""
        place = self.declared(self._name(change)) or ()
        return (*place, "--pypi") if self.tool == "pixi" and not self._is_by_conda(change) else place

    def _requirement(self, change: PackageChange) -> str:
        if self._is_by_conda(change):
            return self.conda.requirement(change)
        specifier = change.specifier or (f"<={change.version}" if change.version else "")
        specifier = specifier if self.tool == "uv" else specifier.replace("===", "==")
        return change.source.direct or change.name + specifier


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
