"""Which of a cached answer's stamps have to be compared.

An answer is first taken as it is for all installed packages. Once the job's scope is known, those within it
are compared, each file once for all probes: a fault in another is only a note. An install changes the keys,
so nothing outlives one.
"""

import os
from collections.abc import Mapping, Sequence

from envscan import knowledge
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.integrity import EXPENDABLE_ENDINGS, EXPENDABLE_FOLDERS
from envscan.model.facts.snapshot import Snapshot
from envscan.sources.probes import PROBES
from envscan.system.comparison import files_in, packed
from envscan.system.inputs import Inputs
from envscan.system.stamps import ABSENT, Stamps

# By the name of the entry of a site folder that they lie in; all others under "".
Parts = dict[str, Stamps]
# The part for tests and headers, where damage that no import reaches is only a note, and for what only an
# install changes.
_EXPENDABLE = "/"
_WRITTEN_BY_EVERY_INSTALL = ("METADATA", "PKG-INFO")
_WRITTEN_BEFORE_RECORD = ("INSTALLER", "WHEEL", "direct_url.json")


def in_parts(stamps: Stamps, sites: tuple[str, ...], probe: str) -> Parts:
    parts: Parts = {"": {"variable": stamps.get("variable", {})}}
    homes: dict[str, str] = {}  # by part: the one site folder that it lies in, if there is only one
    for kind in ("file", "folder", "link"):
        for path, stamp in stamps.get(kind, {}).items():
            name = ""
            for site in sites:
                if path.startswith(site) and not path.endswith(_WRITTEN_BY_EVERY_INSTALL):
                    place, *endings = path[len(site) :].split("\0")
                    name, *inner = place.split(os.sep)
                    name = _EXPENDABLE if _is_spare(probe, name, inner, endings, stamp) else name
                    homes[name] = site if homes.get(name, site) == site else ""
            parts.setdefault(name, {}).setdefault(kind, {})[path] = stamp
    return {name: packed(part, homes[name] if name else "") for name, part in parts.items()}


def _is_spare(probe: str, entry: str, inner: list[str], endings: list[str], stamp: object) -> bool:
    if entry.endswith(".dist-info") and inner:
        return inner[0] in _WRITTEN_BEFORE_RECORD or (inner[0], stamp) == ("entry_points.txt", ABSENT)
    # The probe lists a folder for those endings where all its other files have stamps.
    is_note = not EXPENDABLE_FOLDERS.isdisjoint(inner) or tuple(endings) == EXPENDABLE_ENDINGS
    return probe == "integrity" and is_note


def installs(stamps: Stamps) -> list[int | None]:
    """Those that move whenever a package is installed, even over itself."""
    return [stamp for path, stamp in stamps["file"].items() if path.endswith(_WRITTEN_BY_EVERY_INSTALL)]


def in_reach(trusted: Mapping[str, Parts], snapshot: Snapshot, everything: bool) -> list[list[Stamps]]:
    """Of each probe's parts, those that must be compared: by package, and the largest first."""
    copies, damaged = snapshot.packages.distributions, {each.package for each in snapshot.integrity.damage}
    scope = None if everything else snapshot.imports.in_scope
    # A damaged package is watched until it is mended.
    watched = {
        *snapshot.proofs.loaded,
        *(top for each in copies if each.name in damaged for top in _tops(each)),
    }
    spared = set() if scope is None else {_EXPENDABLE, *_beyond({*scope, *watched}, copies)}
    # A library may come from a package that nothing imports or requires.
    suppliers = {name for top in scope or () for name in snapshot.native.suppliers.get(top, ())}
    by_package: dict[str, list[Stamps]] = {}
    for probe, parts in trusted.items():
        for name, stamps in parts.items():
            is_loaded = PROBES[probe].runs or (probe == "native" and name in suppliers)
            if name not in spared or (is_loaded and name != _EXPENDABLE):
                by_package.setdefault(name, []).append(stamps)
    return sorted(by_package.values(), key=lambda all_of: -max(map(files_in, all_of)))


def _beyond(scope: set[str], copies: Sequence[Distribution]) -> set[str]:
    names: dict[bool, set[str]] = {True: set(scope), False: set()}
    for copy in copies:
        tops = _tops(copy)
        names[not tops or not scope.isdisjoint(tops)] |= {
            copy.metadata,
            *tops,
            *(f"{top}.py" for top in tops),
            f"{copy.metadata.partition('-')[0]}.libs",  # where auditwheel puts its libraries
        }
    return names[False] - names[True]


def _tops(copy: Distribution) -> set[str]:
    return {module.partition(".")[0] for module in copy.modules}


def without_working_folder(base: Snapshot, inputs: Inputs) -> Snapshot:
    """For a probe of the installation, so that its answer serves every folder that holds no package."""
    if not (python := base.interpreter):
        return base
    others = tuple(each for each in python.path if each.origin != "working folder")
    here = {name for name, is_folder in inputs.listing(base.working_folder).items() if is_folder}
    known = (knowledge.load("packages"), *(inputs.listing(site) for site in python.folders()))
    if any(name.endswith(".dist-info") or any(name in each for each in known) for name in here):
        return base
    return base._replace(working_folder="", interpreter=python._replace(path=others))
