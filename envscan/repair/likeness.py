"""Whether two copies are one package, or only namesakes. No installer records which index it used."""

import email.parser

from envscan.formats.record import sha256_of
from envscan.model.facts.distributions import Distribution
from envscan.repair.disk import Disk
from envscan.sources.python.integrity.files import is_binary

ADVICE = "Configure the index that it came from (PIP_INDEX_URL, UV_DEFAULT_INDEX), and try again."
_OF_A_PROJECT = ("Summary", "Home-page", "Project-URL", "Author", "Author-email", "Maintainer-email")
_PLACEHOLDERS = {"", "UNKNOWN", "Add your description here", "Your Name", "you@example.com"}


def marks(disk: Disk, copy: Distribution) -> set[str]:
    """What the releases of one project have in common. A link may move from one field to another."""
    file = "METADATA" if copy.metadata.endswith(".dist-info") else "PKG-INFO"
    return {value.rpartition(", ")[2].rstrip("/.") for value in _fields(disk, copy, file, *_OF_A_PROJECT)}


def is_same_release(disk: Disk, old: Distribution, new: Distribution) -> bool:
    ours, theirs = marks(disk, old), marks(disk, new)
    tags = _fields(disk, old, "WHEEL", "Tag")
    if ours and (ours.isdisjoint(theirs) or tags != _fields(disk, new, "WHEEL", "Tag")):
        return bool(ours & theirs)  # a wheel for another platform may have other files
    compiled_here = any("-linux_" in tag for tag in tags)  # and a little differently each time
    hashes = _hashes(disk, new)
    files = _hashes(disk, old).items()
    return all(hashes.get(name) == value or (compiled_here and is_binary(name)) for name, value in files)


def _fields(disk: Disk, copy: Distribution, file: str, *names: str) -> set[str]:
    text = disk.text(copy.location, copy.metadata, file)
    header = email.parser.HeaderParser().parsestr(text)
    return {str(value) for name in names for value in header.get_all(name, ())} - _PLACEHOLDERS


def _hashes(disk: Disk, copy: Distribution) -> dict[str, str]:
    """Without what an installer writes itself, and without a row that is cut short."""
    own = ("../", "bin/", f"{copy.metadata}/")
    hashes = {name: sha256_of(row) for name, row in disk.record(copy).items() if not name.startswith(own)}
    return {name: value for name, value in hashes.items() if len(value) == 64}
