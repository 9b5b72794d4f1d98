"""Installed files against their installer's record.

Every file must be there. Binaries and source files are compared by size; torch's source, and any source that
an import reaches, by hash too. `--deep` hashes everything.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from envscan.formats.record import Recorded, sha256_of, size_of
from envscan.model.facts.integrity import EXPENDABLE_ENDINGS, Damage, DamagedFile, Integrity, Overlap, Role
from envscan.model.facts.snapshot import Snapshot
from envscan.model.wording import listed
from envscan.sources.python.integrity.files import is_binary, is_garbled, is_whole, matches, role_of
from envscan.sources.python.integrity.manifests import Manifest, manifests_of
from envscan.system.inputs import Inputs

_FILES_KEPT = 50
_LONGEST_STUB = 1000
# Scripts get their first line rewritten.
_SCRIPTS = ("../", "bin/", "Scripts/")


def probe(inputs: Inputs, snapshot: Snapshot, deep: bool) -> Integrity:
    """All that can be compared before the imports are known, and so beside them."""
    mains = frozenset(_main_files(snapshot))
    manifests = list(manifests_of(inputs, snapshot, deep))
    if unrecorded := [each.package for each in manifests if not each.files and not each.conda]:
        why = "the installer kept no usable list of files"
        inputs.skip(f"file integrity of {listed(unrecorded, 3)}", why, packages=tuple(unrecorded))
    return _summary(inputs, manifests, lambda manifest: _differing(inputs, manifest, mains, deep))


def probe_sources(inputs: Inputs, snapshot: Snapshot, sources: Sequence[str]) -> Integrity:
    """The rest: the source files that imports reach."""
    manifests = list(manifests_of(inputs, snapshot, deep=False))
    inside = {
        base: {path[len(base) :].replace(os.sep, "/") for path in sources if path.startswith(base)}
        for base in {manifest.base for manifest in manifests}
    }
    passed_over = _unreached(snapshot, sources) | {"torch"}  # torch's source is hashed already

    def edited(manifest: Manifest) -> Iterator[DamagedFile]:
        files = {} if manifest.package in passed_over else manifest.files
        for relative in sorted(inside[manifest.base].intersection(files)):
            if not matches(inputs, path := manifest.path(relative), files[relative], by_hash=True):
                yield _altered(inputs, path, files[relative], "imported")

    return _summary(inputs, manifests, edited)


def _unreached(snapshot: Snapshot, sources: Sequence[str]) -> set[str]:
    """The wheels whose modules are named nowhere in those paths, so that their RECORD need not be read."""
    names = {part.removesuffix(".py") for part in set(os.sep.join(sources).split(os.sep))}
    wheels = (copy for copy in snapshot.installed().values() if copy.modules and not copy.conda)
    return {copy.name for copy in wheels if names.isdisjoint(copy.modules)}


def _differing(
    inputs: Inputs, manifest: Manifest, mains: frozenset[str], deep: bool
) -> Iterator[DamagedFile]:
    hashed = "" if deep else ".py" if manifest.package == "torch" else "/"  # by the name's end
    by_folder: dict[str, list[str]] = {}
    for relative in manifest.files:
        folder, _, name = relative.rpartition("/")
        by_folder.setdefault(folder, []).append(name)
    for folder, names in by_folder.items():
        inside = f"{folder}/" if folder else ""
        if inside.startswith(_SCRIPTS) or "-info" in folder or "__pycache__" in folder:
            continue
        is_live = role_of(f"{folder}/module.py", reached=False) != "expendable"
        endings = (hashed, ".py") if is_live else hashed
        listed_only = {name for name in names if not (name.endswith(endings) or is_binary(name))}
        place = os.path.normpath(manifest.path(folder))
        # A scan with a scope does not compare such a listing: all else in the folder has a stamp of its own.
        is_spare = all(name.endswith(EXPENDABLE_ENDINGS) for name in listed_only)
        present = inputs.listing(place, EXPENDABLE_ENDINGS if is_spare else ())
        refused = _refusal(inputs, place)
        for name in names:
            # Poetry's first pip lists __pycache__ itself.
            if name == "__pycache__" or (name in listed_only and name in present):
                continue
            path, recorded = manifest.path(relative := inside + name), manifest.files[inside + name]
            # A listing may spell a name otherwise, and has a link that leads nowhere.
            if not refused and inputs.stat(path) is not None:
                if not matches(inputs, path, recorded, by_hash=name.endswith(hashed)):
                    yield _altered(inputs, path, recorded, role_of(relative, path in mains))
                continue
            refusal = refused or _refusal(inputs, path)
            if refusal != "failed" and _can_be_spelled(relative):  # a failing disk says nothing of the file
                role, size = role_of(relative, path in mains), size_of(recorded) or 0
                yield DamagedFile(path, "unreadable" if refusal else "missing", 0, size, role)


def _refusal(inputs: Inputs, path: str) -> str:
    noted = reversed(inputs.unchecked) if path in inputs.failures else ()
    return next((each.read for each in noted if each.what == path), "")


def _can_be_spelled(recorded: str) -> bool:
    """A record is UTF-8. Where it or the locale is not, its names say little about those on disk."""
    return recorded.isascii() or (sys.getfilesystemencoding() == "utf-8" and "\ufffd" not in recorded)


def _altered(inputs: Inputs, path: str, recorded: Recorded, role: Role) -> DamagedFile:
    status = inputs.stat(path)
    size, recorded_size = status.st_size if status else 0, size_of(recorded) or 0
    cut = size < recorded_size and not is_whole(inputs, path)
    garbled = size == recorded_size and is_garbled(inputs, path)
    return DamagedFile(path, "cut" if cut else "changed", size, recorded_size, role, garbled)


def _summary(
    inputs: Inputs, manifests: Sequence[Manifest], differing: Callable[[Manifest], Iterator[DamagedFile]]
) -> Integrity:
    """Tell damage from files that another package has overwritten."""
    damage = []
    overwritten: dict[tuple[str, str], list[str]] = {}
    for manifest in manifests:
        files = []
        for file in differing(manifest):
            if file.state == "missing" and _is_namespace_stub(inputs, file, manifests):
                continue
            writer = None if file.state == "missing" else _other_owner(inputs, file.path, manifest, manifests)
            if writer is None:
                stale = _has_stale_record(inputs, file, manifest)
                files.append(file._replace(role="expendable") if stale else file)
            elif file.role != "expendable":
                overwritten.setdefault((writer.package, manifest.package), []).append(file.path)
        if files:
            files.sort(key=lambda file: (get_args(Role).index(file.role), file.path))
            name, location = manifest.package, os.path.dirname(manifest.base)
            kept = tuple(files[:_FILES_KEPT])
            damage.append(Damage(name, manifest.version, location, len(files), kept, manifest.conda))
    overlaps = [
        Overlap(winner, loser, len(paths), tuple(sorted(paths, key=lambda path: not is_binary(path))[:5]))
        for (winner, loser), paths in overwritten.items()
        # The members of an old-style namespace each ship its __init__.py.
        if any(is_binary(one) or (one.endswith(".py") and not one.endswith("__init__.py")) for one in paths)
    ]
    return Integrity(tuple(damage), tuple(overlaps))


def _main_files(snapshot: Snapshot) -> Iterator[str]:
    """Where each main import starts. No walk reaches one that is gone."""
    for copy in snapshot.installed().values():
        for module in copy.main_imports:
            stem = os.path.join(copy.location, *module.split("."))
            yield from (f"{stem}.py", os.path.join(stem, "__init__.py"))


def _other_owner(inputs: Inputs, path: str, own: Manifest, manifests: Sequence[Manifest]) -> Manifest | None:
    for manifest in manifests:
        recorded = manifest.recorded(path) if manifest is not own else None
        if recorded and sha256_of(recorded) and matches(inputs, path, recorded, by_hash=not is_binary(path)):
            return manifest
    return None


def _has_stale_record(inputs: Inputs, file: DamagedFile, manifest: Manifest) -> bool:
    """Some wheels are packed with a stale RECORD, after their binaries were stripped or patched."""
    binary, record = inputs.stat(file.path), inputs.stat(manifest.record)
    as_old = binary is not None and record is not None and binary.st_mtime <= record.st_mtime
    return as_old and (file.state, file.role) == ("changed", "library")


def _is_namespace_stub(inputs: Inputs, file: DamagedFile, manifests: Sequence[Manifest]) -> bool:
    """Uninstalling one member of a namespace takes the shared __init__.py, and Python does without it."""
    if not file.path.endswith("__init__.py") or file.recorded_size > _LONGEST_STUB:
        return False
    shared = sum(manifest.recorded(file.path) is not None for manifest in manifests) > 1
    return (shared or not file.recorded_size) and inputs.is_folder(os.path.dirname(file.path))
