"""What probes concluded last time, and the per-file facts behind it.

Anything wrong with the cache is a miss, never an error.
"""

import os
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from envscan import __version__
from envscan.model.redact.secrets import holds_secret, known_secrets
from envscan.system import sealed
from envscan.system.cache_folder import SCREENED, SUFFIX, entry_path
from envscan.system.digests import digest

MAX_BYTES = 256 << 20
MAX_ENTRIES = 1000
_LONGEST_PAUSE = 0.5  # between two tries of a lock, each of which is a request to the file server
_SLACK = 10  # the entries' sizes are added up about once for each tenth of the limit that is written
_CACHES_NOTHING = (
    "__pycache__",
    "changes",
    "cli",
    "explain",
    "output",
    "repair",
    "rules",
)  # of envscan's folders


class Cache:
    def __init__(self, folder: str | None, data: tuple[str, ...] = ()) -> None:
        """Without a folder, nothing is kept. An entry holds while envscan's code and `data` are unchanged."""
        self._folder = folder
        self.enabled = folder is not None
        self._written = 0
        self._release = _release_stamp(data) if folder else ""

    def get(self, key: str) -> Any:
        body = self.get_bytes(key)
        return None if body is None else sealed.decode(body)

    def get_bytes(self, key: str) -> bytes | None:
        return None if self._folder is None else sealed.read(self._path(key))

    def put(self, key: str, value: Any, *, is_public: bool = False) -> None:
        """A value that holds a credential is not kept: with a mask in it, it would not be the same value."""
        if self.enabled:
            is_harmless = is_public or not holds_secret(value, known_secrets())
            self._write(key, sealed.encode(value) if is_harmless else b"")

    def put_bytes(self, key: str, body: bytes) -> None:
        """It is no text, so only the credentials in this process's variables can be looked for."""
        if self.enabled:
            self._write(key, b"" if any(os.fsencode(each) in body for each in known_secrets()) else body)

    def _write(self, key: str, body: bytes) -> None:
        if body:
            sealed.write(self._path(key), body)
        by_size = zlib.crc32(body) % (MAX_BYTES // _SLACK) < len(body)
        if by_size or self._written % (MAX_ENTRIES // _SLACK) == 0:
            with suppress(OSError):
                _prune(self._folder or "", by_size)
        self._written += 1

    @contextmanager
    def lock(self, key: str, deadline: float) -> Iterator[bool]:
        """Let one process, on any node, work on `key` while the others wait. Yields whether it waited."""
        if self._folder is None or sys.platform == "win32":
            yield False
            return
        import fcntl

        byte = zlib.crc32(ascii(key).encode()) >> 2
        descriptor, waited, start = None, False, time.monotonic()
        with suppress(OSError):  # some network file systems have no locks
            descriptor = sealed.open_privately(os.path.join(self._folder, "lock"), os.O_RDWR | os.O_CREAT)
            while time.monotonic() < deadline:
                try:
                    fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
                    break
                except (BlockingIOError, PermissionError):
                    waited = True
                    time.sleep(min(0.02 + (time.monotonic() - start) / 10, _LONGEST_PAUSE))
        try:
            yield waited
        finally:
            if descriptor is not None:
                os.close(descriptor)

    def _path(self, key: str) -> str:
        return entry_path(self._folder or "", digest(f"{self._release}\0{key}", 16))


@cache
def _release_stamp(data: tuple[str, ...]) -> str:
    """Changes with envscan's code or data, which an install from git does under one version number."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    folders = [package, *(folder for folder in data if not folder.startswith(os.path.join(package, "")))]
    total = 0
    with suppress(OSError):
        if data and data[0].startswith(os.path.join(package, "")):  # an installed wheel changes as a whole
            total = os.stat(os.path.join(folders.pop(0), "__init__.py")).st_mtime_ns
        for folder in folders:
            for entry in os.scandir(folder):
                if entry.name.endswith((".py", ".toml")):
                    status = entry.stat()
                    total += status.st_mtime_ns + status.st_size
                elif entry.name not in _CACHES_NOTHING and entry.is_dir():
                    folders.append(entry.path)
    return f"{__version__} {total}"


def _prune(folder: str, by_size: bool) -> None:
    """Looking at every entry is a call each, so that is done seldom, and then makes some room."""
    found = [entry for entry in os.scandir(folder) if entry.name.endswith((SUFFIX, sealed.DRAFT))]
    entries = []
    for entry in found:
        with suppress(OSError):
            if not entry.name.startswith(SCREENED):
                os.unlink(entry.path)
            elif by_size or len(found) > MAX_ENTRIES:
                status = entry.stat()
                entries.append((status.st_mtime, status.st_size, entry.path))
    room, places = MAX_BYTES - MAX_BYTES // _SLACK, MAX_ENTRIES - MAX_ENTRIES // _SLACK
    for _, size, path in sorted(entries, reverse=True):
        if size <= room and places:  # a large one does not take the small ones that are older with it
            room, places = room - size, places - 1
        else:
            with suppress(OSError):
                os.unlink(path)
