"""Which package installed a file."""

import os
from typing import NamedTuple

from envscan.formats.record import size_of, wheel_record
from envscan.model.facts.distributions import Packages, normalise
from envscan.system.inputs import Inputs

_LEVELS_SEARCHED = 7


class FileOwner(NamedTuple):
    name: str  # normalised; a conda package's own name where it is no Python distribution
    version: str
    location: str  # its sys.path entry, or its conda prefix
    installed: bool  # part of the scanned environment, not of some other folder
    intact: bool  # the file has the size that this owner recorded
    conda: bool = False


class FileOwners:
    """Reads every record near a file, so it is for the few files that a finding names."""

    def __init__(self, inputs: Inputs, packages: Packages) -> None:
        self._inputs = inputs
        self._copies = {
            (inputs.real_path(copy.location), copy.metadata): copy for copy in packages.distributions
        }
        self._conda_records = {package.record for package in packages.conda}
        self._python_names = {
            copy.conda.name: copy.name
            for copy in packages.distributions
            if copy.conda and copy.installer == "conda"
        }

    def of(self, path: str) -> tuple[FileOwner, ...]:
        """Every package that lists `path`. The one whose file it really is comes first."""
        for spelling in dict.fromkeys((os.path.normpath(path), self._inputs.real_path(path))):
            status = self._inputs.stat(spelling)
            folder = spelling
            for _ in range(_LEVELS_SEARCHED):
                folder = os.path.dirname(folder)
                relative = spelling[len(folder) :].lstrip(os.sep).replace(os.sep, "/")
                size = status.st_size if status else None
                owners = self._wheels(folder, relative, size) or self._conda(folder, relative)
                if owners:
                    return tuple(sorted(owners, key=lambda owner: not owner.intact))
        return ()

    def _wheels(self, folder: str, relative: str, size: int | None) -> list[FileOwner]:
        owners = []
        for name in sorted(self._inputs.listing(folder, (".dist-info",))):
            if not name.endswith(".dist-info"):
                continue
            text = self._inputs.read_text(os.path.join(folder, name, "RECORD")) or ""
            recorded = wheel_record(text).get(relative) if relative in text else None
            if recorded is None:
                continue
            copy = self._copies.get((self._inputs.real_path(folder), name))
            project, _, version = name.removesuffix(".dist-info").partition("-")
            by_conda = copy is not None and copy.installer == "conda"  # whose RECORD predates packaging
            intact = by_conda or size_of(recorded) in (None, size)
            owners.append(FileOwner(normalise(project), version, folder, copy is not None, intact, by_conda))
        return owners

    def _conda(self, prefix: str, relative: str) -> list[FileOwner]:
        folder = os.path.join(prefix, "conda-meta")
        wanted = os.fsencode(f'"{relative}"')
        owners = []
        for file in sorted(self._inputs.listing(folder, (".json",))):
            parts = file.removesuffix(".json").rsplit("-", 2)
            if len(parts) == 3 and wanted in (self._inputs.read_bytes(os.path.join(folder, file)) or b""):
                installed = file in self._conda_records
                name = self._python_names.get(parts[0], parts[0]) if installed else parts[0]
                owners.append(
                    FileOwner(normalise(name), parts[1], prefix, installed, intact=True, conda=True)
                )
        return owners
