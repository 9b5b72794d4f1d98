"""What makes a repair a transaction: a lock on the environment, and a record that outlives the process.

Each repair has a numbered folder. `before.json` appears once all is kept, and before anything changes.
`after.json` lists what the repair changed; from then on, only the copies of those files stay.
"""

import hashlib
import json
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from envscan.model.errors import ScanError
from envscan.repair.plan import Reach
from envscan.repair.transaction import trees
from envscan.repair.transaction.trees import FileState, Tree

STORE = "envscan-backup"
# conda's cache and its other environments, and what running services write.
_SPARED = (STORE, "pkgs", "envs", "var")


class Undone(NamedTuple):
    rescued: str = ""  # the folder of the files that were in the way, and may be the user's
    lost: Sequence[str] = ()


def is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


class Journal:
    def __init__(self, prefix: str, variables: Mapping[str, str]) -> None:
        self.prefix = os.path.realpath(prefix)
        home = variables.get("HOME") or os.path.expanduser("~")
        state = variables.get("XDG_STATE_HOME") or os.path.join(home, ".local", "state")
        key = hashlib.sha256(os.fsencode(self.prefix)).hexdigest()[:12]
        self._elsewhere = os.path.join(os.path.realpath(state), "envscan", key)
        own = is_environment(self.prefix) and os.access(self.prefix, os.W_OK)
        self.store = os.path.join(self.prefix, STORE) if own else self._elsewhere
        self.lock: int | None = None

    @contextmanager
    def locked(self, say: Callable[[str], None]) -> Iterator[None]:
        """An installer inherits the lock, so one that outlives a killed envscan is waited for too."""
        path, waiting = os.path.join(self.store, "lock"), False
        while (descriptor := _try_lock(path)) is None:
            if not waiting:
                say(f"waiting for another repair of {self.prefix} to end")
            waiting = True
            time.sleep(0.2)
        self.lock = descriptor
        try:
            yield
        finally:
            self.lock = None
            with suppress(OSError):  # Windows keeps an open file
                os.unlink(path)
                os.rmdir(self.store)
            os.close(descriptor)

    def latest(self) -> str:
        return os.path.join(self.store, str(number)) if (number := self._count()) else ""

    def is_unfinished(self) -> bool:
        return self._has("before") and not self._has("after")

    def keep(self, reach: Reach) -> None:
        self._drop_if_unused()
        folder = os.path.join(self.store, str(self._count() + 1))
        reach = reach._replace(renames=[pair for pair in reach.renames if not os.path.lexists(pair[1])])
        try:
            os.mkdir(folder, 0o700)
            files = trees.keep(self._walk(reach), self.kept, reach.overwritten)
            _flush(folder)
            self._write("before", {"prefix": self.prefix, "reach": reach, "files": files})
        except OSError as error:
            raise ScanError(
                f"nothing was changed: {error.filename or 'a file'} could not be kept: {error.strerror}",
                f"the copies go to {self.store}",
            ) from None
        finally:
            self._drop_if_unused()

    def written(self) -> list[str]:
        """The paths that are new or changed since all was kept."""
        reach, before = self._before()
        return [path for path, now in self._walk(reach) if before.get(path) != now]

    def seal(self) -> None:
        """Note what the repair changed, and drop the other copies."""
        reach, before = self._before()
        changed = _changed(before, dict(self._walk(reach)))
        self._write("after", changed)
        wanted = set(map(self.kept, changed))
        for path, entry in reversed(list(trees.walk([os.path.join(self.latest(), "files")]))):
            with suppress(OSError):  # a folder that still holds something
                if stat.S_ISDIR(entry.mode):
                    os.rmdir(path)
                elif path not in wanted:
                    os.unlink(path)

    def undo(self, at_once: bool = False) -> Undone:
        """Unless it is undone `at_once`, whatever the repair is not known to have written is rescued."""
        if self._drop_if_unused() or not self.latest():
            return Undone()
        reach, before = self._before()
        now, folder, rescued = dict(self._walk(reach)), self.latest(), ""
        if self._has("after"):
            written = {path: row and FileState(*row) for path, row in self._read("after").items()}
            paths = {*written, *_later_litter(before, written, now)}
        else:
            written = _changed(before, now)
            paths, written = set(written), written if at_once else {}

        for path in list(paths):  # a folder on the way that is gone, or is now a link
            while (path := os.path.dirname(path)) in before and path not in paths:
                paths |= set() if path in now and stat.S_ISDIR(now[path].mode) else {path}

        def clear(path: str) -> None:
            nonlocal rescued
            if _is_bytecode(path) or (path in now and written.get(path) == now[path]):
                os.unlink(path)
            else:
                rescued = rescued or self._rescue_folder()
                os.makedirs(os.path.dirname(target := self._place(rescued)(path)), exist_ok=True)
                shutil.move(path, target)

        lost = trees.put_back(before, paths, self.kept, clear)
        for old, new in reversed(reach.renames):
            if os.path.lexists(new):
                if os.path.lexists(old):
                    clear(old)
                os.rename(new, old)
        os.unlink(os.path.join(folder, "before.json"))
        self._drop_if_unused()
        return Undone(rescued, lost)

    def _rescue_folder(self) -> str:
        """Outside the environment if possible, which is then exactly as it was."""
        with suppress(OSError):
            os.makedirs(self._elsewhere, exist_ok=True)
            return tempfile.mkdtemp(prefix="rescued-", dir=self._elsewhere)
        return tempfile.mkdtemp(prefix="rescued-", dir=self.store)

    def _count(self) -> int:
        names = os.listdir(self.store) if os.path.isdir(self.store) else []
        return max((int(name) for name in names if name.isdecimal()), default=0)

    def _drop_if_unused(self) -> bool:
        """A repair that ended while files were being kept, or that is undone."""
        unused = bool(self.latest()) and not self._has("before")
        if unused:
            shutil.rmtree(self.latest(), onerror=_remove_read_only)
        return unused

    def _walk(self, reach: Reach) -> Iterator[tuple[str, FileState]]:
        return trees.walk(reach.roots, {os.path.join(self.prefix, name) for name in _SPARED})

    @property
    def kept(self) -> trees.Locate:
        return self._place(os.path.join(self.latest(), "files"))

    def _place(self, folder: str) -> trees.Locate:
        def place(path: str) -> str:
            inside = path.removeprefix(self.prefix + os.sep)
            outside = os.path.join("_elsewhere", path.replace(":\\", "\\").lstrip("/\\"))
            return os.path.join(folder, outside if inside == path else inside)

        return place

    def _has(self, name: str) -> bool:
        return bool(self.latest()) and os.path.exists(os.path.join(self.latest(), f"{name}.json"))

    def _before(self) -> tuple[Reach, Tree]:
        record = self._read("before")
        if record["prefix"] != self.prefix:
            raise ScanError(
                f"{self.latest()} was kept for {record['prefix']}, before it was moved or copied here",
                "take what you need from its folder `files`",
            )
        return Reach(*record["reach"]), {path: FileState(*row) for path, row in record["files"].items()}

    def _read(self, name: str) -> Any:
        with open(os.path.join(self.latest(), f"{name}.json"), encoding="ascii") as file:
            try:
                return json.load(file)
            except ValueError:
                raise ScanError(f"{file.name} is damaged", "the kept files lie beside it") from None

    def _write(self, name: str, record: object) -> None:
        path = os.path.join(self.latest(), f"{name}.json")
        with open(f"{path}.part", "w", encoding="ascii") as file:
            file.write(json.dumps(record))
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, path)
        with suppress(OSError):  # Windows opens no folder
            descriptor = os.open(self.latest(), os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)


def _changed(before: Tree, now: Tree) -> dict[str, FileState | None]:
    return {path: now.get(path) for path in (*before, *now) if before.get(path) != now.get(path)}


def _is_bytecode(path: str) -> bool:
    return path.endswith(".pyc") and os.path.basename(os.path.dirname(path)) == "__pycache__"


def _later_litter(before: Tree, written: Mapping[str, FileState | None], now: Tree) -> Iterator[str]:
    """What came after the repair and cannot stay: bytecode, and the record of yet another version."""

    def package(path: str) -> str:
        folder, name = os.path.split(path)
        if name.endswith((".dist-info", ".egg-info")):
            return os.path.join(folder, name.partition("-")[0].lower())
        return path.rsplit("-", 2)[0] if os.path.basename(folder) == "conda-meta" else ""

    packages, folders = set(map(package, written)) - {""}, set(map(os.path.dirname, written))
    for path in now.keys() - before.keys() - written.keys():
        cache = os.path.dirname(path) if _is_bytecode(path) else path
        if package(path) in packages or (cache.endswith("__pycache__") and os.path.dirname(cache) in folders):
            yield path


def _remove_read_only(remove: Callable[[str], object], path: str, _: object) -> None:
    os.chmod(path, stat.S_IRWXU)  # or Windows refuses
    remove(path)


def _flush(folder: str) -> None:
    """One call for the file system, where fsync would take one for each of 50,000 files."""
    if sys.platform == "linux":
        import ctypes

        descriptor = os.open(folder, os.O_RDONLY)
        ctypes.CDLL(None).syncfs(descriptor)
        os.close(descriptor)


def _try_lock(path: str) -> int | None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor = None
    # A holder removes the file and its folder as it leaves, so the one that is locked may be gone.
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        with suppress(BlockingIOError, PermissionError):
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor
    if descriptor is not None:
        os.close(descriptor)
    return None
