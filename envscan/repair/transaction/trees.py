"""Trees of files: list them, keep a copy, and put them back as they were."""

import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

_LARGE = 1 << 20


class FileState(NamedTuple):
    mode: int
    size: int = 0
    modified: int = 0
    target: str = ""  # of a symbolic link
    identity: int = 0  # tells a file from another of the same size and date


Tree = dict[str, FileState]  # a folder precedes what it holds
Locate = Callable[[str], str]  # where the copy of a path lies


def entry_of(path: str) -> FileState | None:
    """None also for a socket, a pipe or a device, which no installer touches."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(status.st_mode):
        return FileState(status.st_mode, target=os.readlink(path))
    if stat.S_ISREG(status.st_mode):
        # Linking to a file, as uv does for any other environment, changes its ctime.
        identity = status.st_ino + (status.st_ctime_ns if status.st_nlink == 1 else 0)
        return FileState(status.st_mode, status.st_size, status.st_mtime_ns, identity=identity)
    return FileState(status.st_mode) if stat.S_ISDIR(status.st_mode) else None


def walk(roots: Iterable[str], spared: Collection[str] = ()) -> Iterator[tuple[str, FileState]]:
    for path in roots:
        if path not in spared and (entry := entry_of(path)):
            yield path, entry
            if stat.S_ISDIR(entry.mode):
                yield from walk([os.path.join(path, name) for name in os.listdir(path)], spared)


def keep(files: Iterable[tuple[str, FileState]], place: Locate, overwritten: bool) -> Tree:
    """A hard link saves the room of a large file, unless the installer may write into that very file."""
    listing, folders = {}, set()
    for path, entry in files:
        if stat.S_ISREG(entry.mode):
            copy, status = place(path), os.lstat(path)
            if os.path.dirname(copy) not in folders:
                folders.add(os.path.dirname(copy))
                os.makedirs(os.path.dirname(copy), exist_ok=True)
            if entry.size >= _LARGE and not overwritten and _linked(path, copy):
                entry = entry_of(path) or entry
            else:
                shutil.copy2(path, copy)
                if hasattr(os, "chown") and (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid()):
                    with suppress(OSError):
                        os.chown(copy, status.st_uid, status.st_gid)
        listing[path] = entry
    return listing


def _linked(path: str, copy: str) -> bool:
    try:
        os.link(path, copy)
    except OSError:  # another file system, or one without links
        return False
    return True


def put_back(before: Tree, paths: Collection[str], place: Locate, clear: Callable[[str], None]) -> list[str]:
    """Make `paths` as they are in `before`, and return the files whose copies are gone or altered.

    `clear` takes away a file that is in the way. Copies are moved, so a full disk is no obstacle, and a run
    that is cut off can be repeated.
    """
    lost, ordered = [], sorted(paths)
    settled = set()
    for path in ordered:
        behind_link = os.path.realpath(os.path.dirname(path)) != os.path.dirname(path)
        old, now = before.get(path), None if behind_link else entry_of(path)
        if old and stat.S_ISREG(old.mode) and not _is_like(entry_of(place(path)), old):
            settled.add(path)
            lost += [] if _is_like(now, old) else [path]
        elif now == old or (now and old and stat.S_ISDIR(now.mode) and stat.S_ISDIR(old.mode)):
            settled.add(path)
        elif now:
            for inner, entry in reversed(list(walk([path]))):
                (os.rmdir if stat.S_ISDIR(entry.mode) else clear)(inner)
    for path in ordered:
        if (old := before.get(path)) and path not in settled:
            os.makedirs(path if stat.S_ISDIR(old.mode) else os.path.dirname(path), exist_ok=True)
            if stat.S_ISLNK(old.mode):
                os.symlink(old.target, path)
            elif stat.S_ISREG(old.mode):
                shutil.move(place(path), path)
    for path in reversed(ordered):  # last, because a folder may be read-only
        old = before.get(path)
        if old and not old.target and path not in lost and (now := entry_of(path)) and now.mode != old.mode:
            os.chmod(path, stat.S_IMODE(old.mode))
    return lost


def _is_like(entry: FileState | None, old: FileState) -> bool:
    """A copy on another file system may have a coarser date."""
    return entry is not None and entry.size == old.size and abs(entry.modified - old.modified) < 2 * 10**9
