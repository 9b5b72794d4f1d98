"""Whether the index has the installed package, or a stranger's of the same name."""

import email.parser
import glob

from envscan.formats.record import sha256_of
from envscan.knowledge.packages import package
from envscan.model.facts.distributions import Distribution
from envscan.repair.disk import Disk
from envscan.repair.draft import DEFAULT_SOURCE, Draft
from envscan.repair.index import Index
from envscan.repair.plan import ImpossibleError, PackageChange
from envscan.repair.stages.conda import Conda

_OF_A_PROJECT = ("Summary", "Home-page", "Project-URL", "Author", "Author-email", "Maintainer-email")
_PLACEHOLDERS = {"", "UNKNOWN", "Add your description here", "Your Name", "you@example.com"}


def check_index(draft: Draft, index: Index) -> None:
    """No installer records which index a package came from, so the index's own files have to tell."""
    for change in draft.changes.values():
        old = change.old
        if old is None or old.editable or old.conda or old.installer in ("system", "debian", "rpm"):
            continue
        if change.source != DEFAULT_SOURCE or Conda(draft).owns(change):
            continue
        # Their public names are their makers', and their wheels take gigabytes.
        is_well_known = package(old.name).well_known or package(old.name).wheels == "torch"
        if not is_well_known and (doubt := _doubt(draft.disk, change, old, index)):
            raise ImpossibleError(
                f"{old.name} {old.version} may be a private package, and is left as it is: {doubt}. "
                "Configure the index that it came from (PIP_INDEX_URL, UV_DEFAULT_INDEX), and try again."
            )


def _doubt(disk: Disk, change: PackageChange, old: Distribution, index: Index) -> str:
    ours, theirs = _marks(disk, old), None
    if change.kind == "install":
        version = change.version or index.newest(old.name, change.specifier)
        new = _release(index, old.name, version) if version else None
        theirs = _marks(disk, new) if new else set()
        if ours & theirs:
            return ""
    same = _release(index, old.name, old.version)
    if same is None:
        return "" if ours == theirs else "the index has no wheel of that version to compare it with"
    # A wheel for another platform may have other sources.
    tags = [_fields(disk, each, "WHEEL", "Tag") for each in (old, same)]
    alike = _sources(disk, old).items() <= _sources(disk, same).items() or (ours and tags[0] != tags[1])
    described_alike = not ours or ours & _marks(disk, same)
    return "" if alike and described_alike else "the index has other files under that name and version"


def _release(index: Index, name: str, version: str) -> Distribution | None:
    folder = index.unpack(name, version)
    found = glob.glob("*.dist-info", root_dir=folder) if folder else []
    return Distribution(name, version, folder, metadata=found[0]) if folder and found else None


def _fields(disk: Disk, copy: Distribution, file: str, *names: str) -> set[str]:
    text = disk.text(copy.location, copy.metadata, file)
    header = email.parser.HeaderParser().parsestr(text)
    return {str(value) for name in names for value in header.get_all(name, ())} - _PLACEHOLDERS


def _marks(disk: Disk, copy: Distribution) -> set[str]:
    """What the releases of one project have in common. A link may move from one field to another."""
    file = "METADATA" if copy.metadata.endswith(".dist-info") else "PKG-INFO"
    return {value.rpartition(", ")[2].rstrip("/.") for value in _fields(disk, copy, file, *_OF_A_PROJECT)}


def _sources(disk: Disk, copy: Distribution) -> dict[str, str]:
    rows = [(name, row) for name, row in disk.record(copy).items() if not name.startswith(("../", "bin/"))]
    return {name: sha256_of(row) for name, row in rows if name.endswith(".py")}
