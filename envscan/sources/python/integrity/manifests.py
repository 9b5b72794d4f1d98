"""Each package's list of installed files."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from envscan.formats.record import Recorded, conda_record, wheel_record
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.snapshot import Snapshot
from envscan.model.wording import listed
from envscan.system.inputs import Inputs


class Manifest(NamedTuple):
    package: str
    version: str
    base: str  # ends in a separator
    files: dict[str, Recorded]
    conda: bool
    record: str  # the file that lists them

    def path(self, relative: str) -> str:
        return self.base + (relative if os.sep == "/" else relative.replace("/", os.sep))

    def recorded(self, path: str) -> Recorded | None:
        inside = path.startswith(self.base)
        return self.files.get(path[len(self.base) :].replace(os.sep, "/")) if inside else None


def read_manifests(inputs: Inputs, snapshot: Snapshot, deep: bool) -> Iterator[Manifest]:
    prefix = snapshot.interpreter.prefix if snapshot.interpreter else ""
    conda_packages = {package: package.name for package in snapshot.packages.conda} if deep else {}
    unrecorded = []
    for copy in snapshot.packages.distributions:
        if copy.conda and copy.installer != "conda":
            conda_packages.pop(copy.conda, None)  # pip has replaced its files, which is a finding of its own
        if copy.status != "active" or copy.editable:
            continue
        if copy.conda and copy.installer == "conda":
            conda_packages[copy.conda] = copy.name
        elif files := _wheel_files(inputs, copy):
            yield Manifest(
                copy.name, copy.version, os.path.join(copy.location, ""), files, False, _record_of(copy)
            )
        else:
            unrecorded.append(copy.name)
    for package, name in conda_packages.items():
        record = os.path.join(prefix, "conda-meta", package.record)
        try:
            files = conda_record(inputs.read_bytes(record) or b"")
        except ValueError:
            inputs.skip(f"file integrity of {name}", f"{record} is damaged")
        else:
            yield Manifest(name, package.version, os.path.join(prefix, ""), files, True, record)
    if unrecorded:
        inputs.skip(
            f"file integrity of {listed(unrecorded, 3)}", "the installer kept no usable list of files"
        )


def _wheel_files(inputs: Inputs, copy: Distribution) -> dict[str, Recorded]:
    # A system's or conda's packager strips and patches files after RECORD is written.
    if copy.installer in ("system", "debian", "rpm", "conda") or copy.location.startswith(("/nix/", "/gnu/")):
        return {}
    return wheel_record(inputs.read_text(_record_of(copy)) or "")


def _record_of(copy: Distribution) -> str:
    return os.path.join(copy.location, copy.metadata, "RECORD")
