"""The lines that keep a mended fault from coming back with the next install."""

import os
from collections.abc import Iterator

from envscan.model import ranges
from envscan.model.versions import admits
from envscan.repair.disk import Disk
from envscan.repair.draft import Draft
from envscan.repair.plan import PackageChange, Pin, Plan
from envscan.repair.stages.conda import Conda

_FILES = ("requirements.txt", "environment.yml", "environment.yaml", "pyproject.toml")


def pins_of(plan: Plan, draft: Draft) -> Iterator[Pin]:
    """None where the project's own tool writes the manifest."""
    if any(stage.kind == "manifest" for stage in plan.stages):
        return
    disk, conda = draft.disk, Conda(draft)
    for change in plan.changes:
        specifier = _bound(change)
        if change.kind != "install" or change.incidental or change.source.direct or not specifier:
            continue
        wanted = plan.snapshot.project.pin(change.name)
        if wanted and ranges.exact(wanted.specifier) and admits(wanted.specifier, change.target):
            continue
        if wanted and ranges.overlap(wanted.specifier, specifier):
            specifier = ranges.join(wanted.specifier, specifier)
        file = _file(plan, disk, wanted.place if wanted else "")
        extras = f"[{','.join(wanted.extras)}]" if wanted and wanted.extras else ""
        line = _as_written(file, conda, change, change.name + extras, specifier)
        yield Pin(change.name, file, line, wanted.short_place if wanted else "")


def _bound(change: PackageChange) -> str:
    """It shuts out the side on which the fault lies."""
    version = change.target.partition("+")[0]
    if not version:
        return change.specifier
    if change.old is None or change.old.public_version == version:
        return f"=={version}"
    return (">=" if ranges.lies_above(f"=={version}", change.old.version) else "<=") + version


def _file(plan: Plan, disk: Disk, place: str) -> str:
    snapshot = plan.snapshot
    if place := place or "".join(each.place for each in snapshot.project.wanted[:1]):
        file, _, line = place.rpartition(":")
        return file if line.isdecimal() else place
    paths = [os.path.join(snapshot.working_folder, name) for name in _FILES]
    return next(filter(disk.status, paths), paths[0])


def _as_written(file: str, conda: Conda, change: PackageChange, name: str, specifier: str) -> str:
    if file.endswith((".yml", ".yaml")):
        # By who installs it now: conda could not solve a line for a release that only a wheel supplies.
        is_condas = conda.owns(change)
        return f"- {conda.name_of(change)}{specifier}" if is_condas else f"- {name}{specifier}  # under pip:"
    if file.endswith(".toml") and "[tool.poetry.dependencies]" in conda.draft.disk.text(file):
        return f'{change.name} = "{specifier}"'
    return f'"{name}{specifier}",' if file.endswith((".toml", ".py")) else name + specifier
