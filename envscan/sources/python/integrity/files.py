"""One installed file against its record."""

import stat
from hashlib import sha256

from envscan.formats.elf import Elf, ElfError
from envscan.formats.record import Recorded, sha256_of, size_of
from envscan.model.facts.integrity import EXPENDABLE_ENDINGS, EXPENDABLE_FOLDERS, Role
from envscan.system.inputs import MAX_READ, Inputs

_BINARIES = (".so", ".pyd", ".dll", ".dylib")


def matches(inputs: Inputs, path: str, recorded: Recorded, by_hash: bool) -> bool:
    status = inputs.stat(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return True  # a link or a folder has no content of its own
    if size_of(recorded) not in (None, status.st_size):
        return False
    expected = sha256_of(recorded) if by_hash else ""
    actual = inputs.fact("sha256", path, lambda _: _hash(inputs, path, status.st_size)) if expected else ""
    return actual in ("", expected)  # a read that fails is noted, and is no damage


def _hash(inputs: Inputs, path: str, size: int) -> str:
    """Mapped only where it must be: a disk error under a mapping is a signal, and ends the whole probe."""
    data = inputs.read_bytes(path) if size < MAX_READ else inputs.map(path)
    return "" if data is None else sha256(data).hexdigest()


def is_binary(name: str) -> bool:
    return name.endswith(_BINARIES) or ".so." in name


def is_whole(inputs: Inputs, path: str) -> bool:
    """Editing a source or stripping a binary shortens it too, but does not break it off."""
    if not is_binary(path):
        text = inputs.map(path)
        return text is None or text[-1:] == b"\n" or (path.endswith(".py") and _parses(text[:]))
    try:
        if (image := inputs.map(path)) is not None:
            Elf(image)
    except ElfError:
        return False
    return True


def is_garbled(inputs: Inputs, path: str) -> bool:
    """Whether it is other than what a text editor leaves."""
    if is_binary(path) or (content := inputs.map(path)) is None:
        return is_binary(path)
    return content.find(b"\0") >= 0 or (path.endswith(".py") and not _parses(content[:]))


def _parses(source: bytes) -> bool:
    from envscan.formats.python.parser import parse

    return bool(source) and not isinstance(parse(source), SyntaxError | None)


def role_of(relative: str, reached: bool) -> Role:
    if reached:
        return "imported"
    folders = relative.rpartition("site-packages/")[2].split("/")[:-1]
    if not EXPENDABLE_FOLDERS.isdisjoint(folders) or relative.endswith(EXPENDABLE_ENDINGS):
        return "expendable"
    if is_binary(relative):
        return "library"
    return "other" if folders and not relative.startswith("share/") else "expendable"
