"""The user's own files: those that hide a module, and editable installs whose files are gone."""

from collections.abc import Iterator

from envscan.model.facts.imports import DeadEditable, Shadow
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Depth, DropPathEntry, Fault, Remove, SetAside, Severity, Step
from envscan.model.wording import listed


def check(snapshot: Snapshot) -> Iterator[Fault]:
    for shadow in snapshot.imports.shadows:
        yield _shadowing(shadow, snapshot)
    for editable in snapshot.imports.dead_editables:
        yield _dead(editable, snapshot)


def _shadowing(shadow: Shadow, snapshot: Snapshot) -> Fault:
    file = shadow.path.replace("\\", "/").rpartition("/")[2] + "/" * shadow.is_package
    place = "on PYTHONPATH" if shadow.place == "PYTHONPATH" else f"in the {shadow.place}"
    hidden = f"the installed {shadow.provider}" if shadow.provider else f"Python's own {shadow.module}"
    severity = _severity(shadow, snapshot)
    evidence = [f"used: {shadow.path}", f"hidden: {shadow.hidden}", shadow.breaks]
    if shadow.stops:
        evidence.append(f"so these fail from here: {listed(shadow.stops, 12)}")
    if shadow.breaks and not shadow.in_job:
        evidence.append("this job does not go through it")
    steps: tuple[Step, ...] = (SetAside(shadow.path),)
    advice = ""
    if shadow.checkout or _is_foreign_library(shadow, snapshot):
        steps, advice = (), "Start Python from another folder, or build and install this checkout."
        if shadow.python_path_entry is not None:
            steps, advice = (DropPathEntry("PYTHONPATH", shadow.python_path_entry),), ""
    return Fault(
        id="project-file-shadows-module",
        severity=severity,
        summary=f"{file} {place} is imported in place of {hidden}",
        packages=(shadow.provider or shadow.module,),
        evidence=tuple(filter(None, evidence)),
        steps=steps if severity != "info" else (),
        advice=advice if severity != "info" else "",
        modules=() if snapshot.job.has_scope else (shadow.module,),
        depth=Depth.ROOT,
        cause=f"shadow:{steps or shadow.path}",
    )


def _severity(shadow: Shadow, snapshot: Snapshot) -> Severity:
    if shadow.breaks:
        return "error" if shadow.in_job else "info"
    # A package folder such as `datasets/` is nearly always meant; a lone file nearly never.
    is_slip = bool(shadow.provider) and not shadow.is_package
    return "warning" if is_slip and not snapshot.job.has_scope else "info"


def _is_foreign_library(shadow: Shadow, snapshot: Snapshot) -> bool:
    """A folder that hides many modules is some other Python's, and its files are not the user's to rename."""
    entry = shadow.python_path_entry
    return entry is not None and sum(each.python_path_entry == entry for each in snapshot.imports.shadows) > 3


def _dead(editable: DeadEditable, snapshot: Snapshot) -> Fault:
    tops = [name.partition(".")[0] for name in editable.modules]
    stops = [
        name for each in snapshot.imports.broken if is_from(each.module, editable) for name in each.stops
    ]
    state = f"no longer holds {listed(editable.modules)}" if editable.project_exists else "is gone"
    state = (
        f"import hook needs {editable.lost}, which is gone" if editable.lost else f"project folder {state}"
    )
    advice = "If you still need it, run `pip install -e .` in the folder where the project is now."
    if editable.lost:
        advice = f"Install it again from {editable.project}"
        advice += (
            ", with its build tools installed and --no-build-isolation."
            if "/" in editable.lost.replace("\\", "/")
            else "."
        )
    return Fault(
        id="editable-install-dead",
        severity="error",
        summary=f"{editable.package} is an editable install, and its {state}",
        packages=(editable.package,),
        evidence=(f"project: {editable.project}", *([f"needed by {listed(stops, 12)}"] if stops else ())),
        steps=() if editable.lost else (Remove(editable.package),),
        advice=advice,
        modules=tuple(dict.fromkeys(tops)),
        stops_import=True,
        depth=Depth.ROOT,
        cause=f"editable:{editable.package}",
    )


def is_from(module: str, editable: DeadEditable) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for name in editable.modules)
