"""The user's zip archives on sys.path, read as folders."""

import io
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from envscan.system.inputs import MAX_READ, Inputs

if TYPE_CHECKING:
    from mmap import mmap
    from zipfile import ZipFile

T = TypeVar("T")


class ArchiveInputs(Inputs):
    """A view of `inputs` that also reaches into the archives. What it reads is noted in `inputs`."""

    __slots__ = ("_folders", "_members")

    def __init__(self, inputs: Inputs, archives: Iterable[str]) -> None:
        self.__dict__ = inputs.__dict__
        self._folders: dict[str, dict[str, bool]] = {}
        self._members: dict[str, tuple[str, ZipFile, str]] = {}
        for path in archives:
            if archive := open_archive(inputs, path):
                self._mount(path, archive)

    def stat(self, path: str) -> os.stat_result | None:
        return super().stat(self._members[path][0] if path in self._members else path)

    def listing(self, folder: str, suffixes: tuple[str, ...] = ()) -> Mapping[str, bool]:
        return self._folders[folder] if folder in self._folders else super().listing(folder, suffixes)

    def read_bytes(self, path: str, limit: int | None = None) -> bytes | None:
        if path not in self._members:
            return super().read_bytes(path, limit)
        _, archive, member = self._members[path]
        if archive.getinfo(member).file_size > MAX_READ:
            self.skip(path, f"it is larger than {MAX_READ >> 20} MiB", needed=True)
            return b""
        try:
            return archive.read(member)[:limit]
        except Exception:  # each method of compression has errors of its own; Python cannot load it either
            return None

    def fact(self, kind: str, path: str, read: Callable[[str], T]) -> T:
        if path not in self._members:
            return super().fact(kind, path, read)
        return super().fact(f"{kind} {path} in", self._members[path][0], lambda _: read(path))

    def _mount(self, path: str, archive: "ZipFile") -> None:
        self._folders[path] = {}
        for member in archive.namelist():
            *folders, file = member.split("/")
            place = path
            for name in folders:
                self._folders.setdefault(place, {})[name] = True
                place = os.path.join(place, name)
            if file.endswith((".py", ".pyc")):  # zipimport loads no compiled module
                self._folders.setdefault(place, {})[file] = False
                self._members[os.path.join(place, file)] = path, archive, member


def open_archive(inputs: Inputs, path: str) -> "ZipFile | None":
    """None unless it is a zip archive, which is also when Python passes over it."""
    import zipfile

    data = inputs.map(path)
    if not data or isinstance(data, bytes):
        return None
    try:
        return zipfile.ZipFile(io.BufferedReader(_Mapped(data)))
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return None


class _Mapped(io.RawIOBase):
    """zipfile wants more of a file than a map offers."""

    def __init__(self, data: "mmap") -> None:
        self._data = data

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: Any = 0) -> int:
        try:
            self._data.seek(offset, whence)
        except ValueError as error:
            raise OSError(error) from None
        return self._data.tell()

    def readinto(self, buffer: Any) -> int:
        data = self._data.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
