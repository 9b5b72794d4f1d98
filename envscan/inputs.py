"""A probe's only way to files, folders and variables.

Whatever is read is noted with its stamp, so the cache can tell later whether a conclusion still holds.
Nothing here raises on a missing or unreadable file, or blocks on a pipe.
"""

import os
import stat
import time
import zlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from envscan.facts import Unchecked

if TYPE_CHECKING:
    import mmap

T = TypeVar("T")

MAX_READ = 64 << 20
# A file system's clock ticks coarsely: a file this fresh may change again and keep its stamp.
SETTLE_NS = 2_000_000_000
ABSENT, FOLDER, UNSETTLED = 0, 1, None
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)

# A file's stamp is a hash of its inode, size and times, or one of the three above.
Stamp = int | None
# By kind of input, then by name.
Stamps = dict[str, dict[str, Any]]


class Inputs:
    def __init__(self, variables: Mapping[str, str], working_folder: str) -> None:
        self.working_folder = working_folder
        self._variables = variables
        self._settled_before = time.time_ns() - SETTLE_NS
        self._stats: dict[str, os.stat_result | None] = {}
        self._listings: dict[str, dict[str, bool]] = {}
        self._verified: dict[str, Stamp] = {}
        self.begin({})

    def begin(self, known: dict[str, Any], keep: bool = True) -> None:
        """Start a probe's record afresh. `known` holds the per-file facts of its last run.

        Without `keep` there is no cache, and the costlier stamps are not made.
        """
        self.stamps: Stamps = {"file": {}, "folder": {}, "link": {}, "variable": {}}
        self.unchecked: list[Unchecked] = []
        self.failures: dict[str, str] = {}  # path -> why it could not be read
        self.file_facts: dict[str, Any] = {}
        self.learned = False  # whether `file_facts` holds anything new
        self._files = self.stamps["file"]
        self._known, self._keep = known, keep

    def skip(self, what: str, why: str, needed: bool = False) -> None:
        """Say that something could not be checked. If the verdict `needed` it, the scan is incomplete."""
        self.unchecked.append(Unchecked(what, why, needed))

    def variable(self, name: str) -> str | None:
        self.stamps["variable"][name] = self._variable_stamp(name)
        return self._variables.get(name)

    def stat(self, path: str) -> os.stat_result | None:
        if path in self._files:
            return self._stats[path]
        status = self._status(path)
        self._files[path] = FOLDER if status and stat.S_ISDIR(status.st_mode) else self._stamp(status)
        return status

    def is_file(self, path: str) -> bool:
        status = self.stat(path)
        return status is not None and stat.S_ISREG(status.st_mode)

    def is_folder(self, path: str) -> bool:
        status = self.stat(path)
        return status is not None and stat.S_ISDIR(status.st_mode)

    def real_path(self, path: str) -> str:
        links: dict[str, str] = self.stamps["link"]
        if path not in links:
            links[path] = os.path.realpath(path)
        return links[path]

    def listing(self, folder: str, suffixes: tuple[str, ...] = ()) -> Mapping[str, bool]:
        """Name -> is it a folder; empty if `folder` cannot be listed.

        With `suffixes`, other files are left out, so a job's logs do not spoil the cache.
        """
        key = "\0".join((folder, *suffixes))
        if not self._keep or key in self.stamps["folder"]:
            return self._list(folder, suffixes)
        changed = self._stamp(self._status(folder))
        entries = self._list(folder, suffixes)
        self.stamps["folder"][key] = (changed, _digest(entries))
        return entries

    def read_bytes(self, path: str, limit: int = MAX_READ) -> bytes | None:
        """The first `limit` bytes; None unless it is a readable, regular file."""
        descriptor = self._open(path)
        if descriptor is None:
            return None
        try:
            wanted = min(cast(os.stat_result, self._stats[path]).st_size, limit)
            data = os.read(descriptor, wanted)
            while len(data) < wanted and (more := os.read(descriptor, wanted - len(data))):
                data += more
            return data
        except OSError:
            return None
        finally:
            os.close(descriptor)

    def read_text(self, path: str, limit: int = MAX_READ) -> str | None:
        data = self.read_bytes(path, limit)
        return None if data is None else data.decode("utf-8-sig", "replace")

    def map(self, path: str) -> "mmap.mmap | bytes | None":
        """The file mapped read-only, holding a descriptor until it is dropped; None as for `read_bytes`."""
        import mmap

        descriptor = self._open(path)
        if descriptor is None:
            return None
        try:
            return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        except ValueError:  # an empty file
            return b""
        except OSError:
            return None
        finally:
            os.close(descriptor)

    def fact(self, kind: str, path: str, read: Callable[[str], T]) -> T:
        """`read(path)`, or what it gave last time if the file is unchanged.

        `read` looks at that file alone and returns plain JSON values: lists, not tuples.
        """
        self.stat(path)
        stamp, key = self._files[path], f"{kind} {path}"
        entry = self.file_facts.get(key) or self._known.get(key)
        if entry is None or entry[0] != stamp or (stamp is UNSETTLED and key not in self.file_facts):
            entry = (stamp, read(path))
            self.learned = True
        self.file_facts[key] = entry
        return cast(T, entry[1])

    def unchanged(self, stamps: Stamps) -> bool:
        """Whether every input noted in `stamps` is still the same."""
        return (
            all(self._variable_stamp(name) == stamp for name, stamp in stamps["variable"].items())
            and all(self._same_listing(key, *stamp) for key, stamp in stamps["folder"].items())
            and self._same_files(stamps["file"])
            and all(os.path.realpath(path) == real for path, real in stamps["link"].items())
        )

    def _open(self, path: str) -> int | None:
        try:
            return os.open(path, _OPEN_FLAGS) if self.is_file(path) else None
        except OSError:
            return None

    def _status(self, path: str) -> os.stat_result | None:
        if path not in self._stats:
            try:
                self._stats[path] = os.stat(path)
            except (OSError, ValueError):
                self._stats[path] = None
        return self._stats[path]

    def _stamp(self, status: os.stat_result | None) -> Stamp:
        if status is None:
            return ABSENT
        if status.st_ctime_ns > self._settled_before or (
            os.name == "nt" and status.st_mtime_ns > self._settled_before  # there, ctime is the birth
        ):
            return UNSETTLED
        return _identity(status)

    def _same_files(self, stamps: Mapping[str, Stamp]) -> bool:
        """A repeat scan's hot loop. Probes share most of their files, and each is looked at once."""
        for path, stamp in stamps.items():
            if path not in self._verified:
                self._verified[path] = _stamp_now(path, folders_alike=True)
            if self._verified[path] != stamp:
                return False
        return True

    def _variable_stamp(self, name: str) -> str:
        return ascii(self._variables.get(name))

    def _list(self, folder: str, suffixes: tuple[str, ...]) -> dict[str, bool]:
        if folder not in self._listings:
            try:
                found = list(os.scandir(folder))
                try:
                    entries = {entry.name: entry.is_dir() for entry in found}
                except OSError:  # a loop of links
                    entries = {entry.name: os.path.isdir(entry) for entry in found}
                entries.pop("__pycache__", None)
            except (OSError, ValueError):
                entries = {}
            self._listings[folder] = entries
        entries = self._listings[folder]
        if not suffixes:
            return entries
        return {name: inner for name, inner in entries.items() if inner or name.endswith(suffixes)}

    def _same_listing(self, key: str, changed: Stamp, digest: int) -> bool:
        folder, *suffixes = key.split("\0")
        if (name := f"{folder}\0") not in self._verified:
            self._verified[name] = _stamp_now(folder, folders_alike=False)
        if self._verified[name] == changed:
            return True
        self._status(folder)  # a stamp is always taken before the listing that it vouches for
        return _digest(self._list(folder, tuple(suffixes))) == digest


def _stamp_now(path: str, folders_alike: bool) -> int:
    """Never UNSETTLED: what equals a settled stamp is settled too."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ABSENT
    return FOLDER if folders_alike and stat.S_ISDIR(status.st_mode) else _identity(status)


def _identity(status: os.stat_result) -> int:
    return hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _digest(entries: Mapping[str, bool]) -> int:
    names = os.fsencode("\0".join(sorted(f"{name}/" if inner else name for name, inner in entries.items())))
    return zlib.crc32(names) << 32 | zlib.adler32(names)
