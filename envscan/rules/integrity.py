"""Missing, cut, edited and overwritten files."""

from collections.abc import Iterator, Mapping

from envscan.model.check import declare
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.integrity import Damage, DamagedFile, Overlap
from envscan.model.facts.snapshot import Snapshot
from envscan.model.facts.trials import Trial
from envscan.model.faults import Administrator, Depth, Fault, Reinstall, Remove, Severity
from envscan.model.wording import counted, listed

IDS = {
    "files-missing": """Installed files are missing
        RECORD or conda-meta lists files that are gone, as after uninstalling a package that shared them.
        Missing tests, headers and documents are only a note. An error if the import fails.""",
    "files-cut-short": """Installed files are cut short
        A file is shorter than recorded, as after a full disk or an interrupted copy. An error if the
        import fails.""",
    "files-changed": """Installed files were edited or replaced
        Binaries and source files are compared by size; torch's source, and any source that an import
        reaches, by hash too. --deep hashes everything. An error if the import fails.""",
    "files-owned-twice": """One package has overwritten another's files
        Two distributions install different files at the same path, as the builds of OpenCV, or NVIDIA's
        wheels for two CUDA versions do. Uninstalling either one breaks the other.""",
    "files-unreadable": """A package's folder is closed to this user
        It was installed by another user, or under a strict umask. Python takes such a folder for an empty
        package.""",
}

_FILES_SHOWN = 4
_IDS = {"missing": "files-missing", "cut": "files-cut-short", "changed": "files-changed"}
_STATES = {"missing": "is missing", "cut": "is cut short", "changed": "differs from what was installed"}


@declare(IDS, needs=("integrity",))
def check(snapshot: Snapshot) -> Iterator[Fault]:
    installed = snapshot.installed()
    for damage in snapshot.integrity.damage:
        if damage.files and damage.files[0].state in _IDS:
            yield _damaged(damage, installed)
        elif damage.files and damage.files[0].state == "unreadable" and damage.files[0].role != "expendable":
            yield _unreadable(damage, installed)
    for overlap in snapshot.integrity.overlaps:
        yield _overwritten(overlap, installed)


def _damaged(damage: Damage, installed: Mapping[str, Distribution]) -> Fault:
    worst = damage.files[0]
    name = worst.path.removeprefix(damage.location).lstrip("/\\").rpartition("site-packages/")[2]
    more = f" ({counted(damage.total, 'file')} differ in all)" if damage.total > 1 else ""
    fault = Fault(
        id=_IDS[worst.state],
        severity="info",
        summary=f"{damage.package} {damage.version} is not as installed: {name} {_STATES[worst.state]}{more}",
        packages=(damage.package,),
        evidence=tuple(map(_describe, damage.files[:_FILES_SHOWN])),
        depth=Depth.ROOT,
        cause=f"damage:{damage.package}",
    )
    if worst.role == "expendable":
        return fault._replace(cause="expendable-files")
    copy = installed.get(damage.package)
    # A package of libraries, such as NVIDIA's, fails through whoever loads them.
    users = _dependants(damage.package, installed) if worst.role == "library" else []
    loader = next((each for each in users if each.name == "torch"), copy) if _is_passive(copy) else copy
    edited = worst.state == "changed" and worst.role != "library"
    # Without its __init__.py, a folder still imports, as an empty namespace.
    gutted = worst.state == "missing" and worst.role == "imported" and not _is_passive(copy)
    blanked = not worst.size and worst.path.endswith("__init__.py")  # as another packager's namespace may do
    broken_off = worst.state == "cut" and worst.path.endswith(".py") and not blanked
    severity: Severity = "error" if gutted or broken_off else "warning"
    return fault._replace(
        severity=severity,
        steps=(Reinstall(damage.package, if_failing=any(map(_is_edit, damage.files))),),
        advice=f"If the edit is meant, waive it with --ignore {fault.id}:{damage.package}" if edited else "",
        modules=(*(copy.modules if copy else ()), *(loader.modules if loader and loader is not copy else ())),
        stops_import=worst.role == "library" or (worst.state != "changed" and worst.role == "imported"),
        cause=_library_cause(damage),
        trial=_trial(damage, loader),
        if_reproduced="error",
        if_refuted="warning" if broken_off else severity,
    )


def _is_edit(file: DamagedFile) -> bool:
    """Corruption keeps a file's size, but so may an edit of a text."""
    corrupt = file.size == file.recorded_size and (file.garbled or file.role == "library")
    return file.state == "changed" and file.role != "expendable" and not corrupt


def _unreadable(damage: Damage, installed: Mapping[str, Distribution]) -> Fault:
    copy = installed.get(damage.package)
    request = f"make the files of {damage.package} in {damage.location} readable (chmod -R a+rX)"
    return Fault(
        id="files-unreadable",
        severity="error" if damage.files[0].role == "imported" else "warning",
        summary=f"You may not read {counted(damage.total, 'file')} of {damage.package} {damage.version}",
        packages=(damage.package,),
        evidence=(f"a folder on the way to {damage.files[0].path} is closed to you",),
        steps=(Administrator(request),),
        modules=copy.modules if copy else (),
        stops_import=damage.files[0].role == "imported",
        depth=Depth.ROOT,
    )


def _library_cause(damage: Damage) -> str:
    """The name under which the loader's rules report the same file."""
    worst = damage.files[0]
    causes = {"missing": f"lost:{damage.package}", "cut": f"damaged:{worst.path}"}
    return causes.get(worst.state, f"mixed:{damage.package}") if worst.role == "library" else ""


def _trial(damage: Damage, loader: Distribution | None) -> Trial | None:
    if loader is None or not loader.main_imports:
        return None
    # The main import need not come to a damaged source, so those that are still there are imported too.
    sources = [
        file.path.removeprefix(damage.location).replace("\\", "/").rpartition("site-packages/")[2]
        for file in damage.files[:_FILES_SHOWN]
        if file.path.endswith(".py") and file.state != "missing" and file.role != "expendable"
    ]
    modules = [path.removesuffix(".py").removesuffix("/__init__").strip("/") for path in sources]
    # Programs do their work when imported.
    names = [name.replace("/", ".") for name in modules if not name.endswith("__main__")]
    if damage.files[0].role == "library" or not (names or loader.name == "torch"):
        return Trial(loader.main_imports[0])
    return Trial(loader.main_imports[0], "everyday-use", argument=" ".join(names))


def _is_passive(copy: Distribution | None) -> bool:
    return copy is None or not copy.main_imports or copy.modules == ("nvidia",)


def _describe(file: DamagedFile) -> str:
    if file.state == "missing":
        return f"missing: {file.path}"
    if file.recorded_size in (0, file.size):
        return f"changed: {file.path} does not have the hash that its installer recorded"
    return f"{file.state}: {file.path} has {file.size:,} bytes, and was installed with {file.recorded_size:,}"


def _dependants(name: str, installed: Mapping[str, Distribution]) -> list[Distribution]:
    return [copy for copy in installed.values() if any(wanted.name == name for wanted in copy.requires)]


def _overwritten(overlap: Overlap, installed: Mapping[str, Distribution]) -> Fault:
    winner, loser = overlap.winner, overlap.loser
    users = _dependants(loser, installed)
    unwanted = bool(users) and not _dependants(winner, installed)
    involved = [*(installed[name] for name in (winner, loser) if name in installed), *users]
    needed = (f"{loser} is required by {listed([copy.name for copy in users])}",) if users else ()
    return Fault(
        id="files-owned-twice",
        severity="warning",
        summary=f"{winner} has overwritten {counted(overlap.total, 'file')} of {loser}",
        packages=(winner, loser),
        evidence=(*(f"both own {path}" for path in overlap.paths[:2]), *needed),
        steps=(Remove(winner),) if unwanted else (),
        advice=""
        if unwanted
        else "Uninstall both, then install one again: removing only one deletes the other's files too.",
        modules=tuple(module for copy in involved for module in copy.modules),
        depth=Depth.DECLARED,
        cause=f"overlap:{min(winner, loser)}",
    )
