"""What was downloaded, kept apart from the cache of conclusions. Anything wrong with it is a miss."""

import time
from contextlib import suppress
from pathlib import Path

from envscan.system import sealed
from envscan.system.digests import digest

MAX_BYTES = 512 << 20
MAX_ENTRIES = 10_000


class Store:
    def __init__(self, folder: str | None) -> None:
        self._folder = Path(folder, "downloads") if folder else None
        self._has_grown = False

    def get(self, key: str, seconds: float = float("inf")) -> bytes | None:
        """If it was put there within so many seconds."""
        if self._folder:
            with suppress(OSError):
                path = self._folder / _name(key)
                if time.time() - path.stat().st_mtime < seconds:
                    return sealed.read(str(path))
        return None

    def put(self, key: str, data: bytes) -> None:
        if self._folder:
            self._has_grown = True
            with suppress(OSError):
                self._folder.mkdir(0o700, exist_ok=True)
            sealed.write(str(self._folder / _name(key)), data)

    def prune(self) -> None:
        """Down to the limits, the longest unused first."""
        if self._folder and self._has_grown:
            with suppress(OSError):
                entries = [(each.stat(), each) for each in self._folder.iterdir()]
                entries.sort(key=lambda pair: max(pair[0].st_atime, pair[0].st_mtime), reverse=True)
                total = 0
                for number, (status, path) in enumerate(entries):
                    total += status.st_size
                    if total > MAX_BYTES or number >= MAX_ENTRIES:
                        path.unlink()


def _name(key: str) -> str:
    return digest(ascii(key), 16)
