"""Which shared libraries each distribution ships."""

import os
import re
from functools import cached_property

from envscan.facts.distributions import Distribution
from envscan.facts.snapshot import Snapshot
from envscan.inputs import Inputs

_WALK_DEPTH = 3


class Inventory:
    def __init__(self, inputs: Inputs, snapshot: Snapshot) -> None:
        self._inputs = inputs
        self.installed = snapshot.installed()
        self.providers = snapshot.providers()
        windows = snapshot.interpreter is not None and snapshot.interpreter.platform == "win32"
        self._suffix = r"\.(?i:dll|pyd)" if windows else r"\.so(?:\.\d+)*"
        self._libraries: dict[str, list[str]] = {}

    def folder(self, module: str) -> str:
        """The folder that holds a top-level module; empty if no distribution installs it."""
        distribution = self.providers.get(module)
        return self._home(distribution, module) if distribution else ""

    def libraries(self, distribution: Distribution) -> list[str]:
        if distribution.name not in self._libraries:
            record = f"{distribution.location}/{distribution.metadata}/RECORD"
            if self._inputs.is_file(record) and not distribution.editable:
                names = self._inputs.fact("libraries", record, self._read_record)
                paths = [os.path.normpath(os.path.join(distribution.location, name)) for name in names]
            else:
                paths = [path for module in distribution.modules for path in self._walk(distribution, module)]
            self._libraries[distribution.name] = paths
        return self._libraries[distribution.name]

    def shipped_with(self, module: str, name: str, required_too: bool) -> str | None:
        """A library called `name` in the module's own distribution, or in one that it requires."""
        family = [self.providers[module]] if module in self.providers else []
        for distribution in family:
            for path in self.libraries(distribution):
                if os.path.basename(path) == name and self._inputs.is_file(path):
                    return path
            for requirement in distribution.requires if required_too else ():
                other = self.installed.get(requirement.name)
                if other and other.name != "torch" and other not in family:  # what torch loads is known
                    family.append(other)
        return None

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        """Every recorded library, present or not. Reads every RECORD: only for a failure."""
        paths: dict[str, list[str]] = {}
        for distribution in self.installed.values():
            for path in self.libraries(distribution):
                paths.setdefault(os.path.basename(path), []).append(path)
        return paths

    def _home(self, distribution: Distribution, module: str) -> str:
        project = distribution.editable
        for folder in (project, f"{project}/src", f"{project}/python") if project else ():
            if self._inputs.is_folder(f"{folder}/{module}"):
                return folder
        return distribution.location

    def _read_record(self, path: str) -> list[str]:
        text, names = self._inputs.read_text(path) or "", []
        for match in re.finditer(self._suffix + '(?="?,)', text):
            names.append(text[text.rfind("\n", 0, match.start()) + 1 : match.end()].lstrip('"'))
        return names

    def _walk(self, distribution: Distribution, module: str) -> list[str]:
        folders, paths = [(f"{self._home(distribution, module)}/{module}", 1)], []
        for folder, depth in folders:
            for name, inner in sorted(self._inputs.listing(folder).items()):
                if not inner and re.search(self._suffix + "$", name):
                    paths.append(os.path.normpath(f"{folder}/{name}"))
                elif inner and depth < _WALK_DEPTH and name != "tests":
                    folders.append((f"{folder}/{name}", depth + 1))
        return paths


def is_compiled(distribution: Distribution) -> bool:
    return bool(distribution.editable) or not any(tag.endswith("-any") for tag in distribution.tags)
