"""The user's zip archives on sys.path, read as folders."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

from envscan.system.inputs import MAX_READ, Inputs

if TYPE_CHECKING:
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
        if path not in self._members:
            return super().stat(path)
        file, archive, member = self._members[path]
        status = super().stat(file)
        return status and os.stat_result((*status[:6], archive.getinfo(member).file_size, *status[7:]))

    def listing(self, folder: str, suffixes: tuple[str, ...] = ()) -> Mapping[str, bool]:
        return self._folders[folder] if folder in self._folders else super().listing(folder, suffixes)

    def read_bytes(self, path: str, limit: int | None = None) -> bytes | None:
        if path not in self._members:
            return super().read_bytes(path, limit)
        _, archive, member = self._members[path]
        try:
            with archive.open(member) as file:
                return file.read(min(limit or MAX_READ, MAX_READ))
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

    try:
        return zipfile.ZipFile(path) if inputs.read_bytes(path, 1) else None
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return None
