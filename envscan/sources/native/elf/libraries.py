"""Shared libraries on disk, each read once, and the binding of their symbols."""

import os
import stat
from collections.abc import Collection, Iterable
from typing import NamedTuple

from envscan.formats.elf import Elf, ElfError, Symbol, gnu_hash
from envscan.formats.elf_layout import ET_DYN, ElfHeader, read_header
from envscan.system.inputs import Inputs

# Each mapped file holds a descriptor, and a process may be allowed only 256 of them.
MAX_MAPPED = 96


class SymbolReference(NamedTuple):
    name: bytes
    version: str


class ElfLibrary:
    """One file, under whichever names it is reached. Compared by identity."""

    def __init__(self, path: str, size: int) -> None:
        self.path = path
        self.size = size
        self.header: ElfHeader | None = None
        self.processor = self.damage = ""
        self.soname: str | None = None
        self.rpath: str | None = None
        self.runpath: str | None = None
        self.needed: tuple[str, ...] = ()
        self.versions: frozenset[str] = frozenset()
        self.version_needs: dict[str, list[str]] = {}
        self.skips_default_folders = False
        self.known_symbols: set[Symbol] = set()  # those that it was asked for, and defines

    @property
    def defect(self) -> str:
        is_shared = self.header and self.header.type == ET_DYN
        return self.damage or ("" if is_shared else "it is not a shared library")


class ElfLibraries:
    """The files that a scan has read, and what it has learned of their symbols."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self._by_path: dict[str, ElfLibrary | None] = {}
        self._by_inode: dict[tuple[int, int], ElfLibrary | None] = {}
        self._mapped: dict[ElfLibrary, Elf] = {}
        self._bound_to: dict[ElfLibrary, set[ElfLibrary]] = {}

    def library(self, path: str) -> ElfLibrary | None:
        """None where the loader could open nothing."""
        if path not in self._by_path:
            status, found = None if self._is_unlisted(path) else self.inputs.stat(path), None
            if status and stat.S_ISREG(status.st_mode):
                inode = (status.st_dev, status.st_ino)
                if inode not in self._by_inode:
                    self._by_inode[inode] = self._read(path, status.st_size)
                found = self._by_inode[inode]
            self._by_path[path] = found
        return self._by_path[path]

    def _is_unlisted(self, path: str) -> bool:
        """Each library is sought in each folder of a RUNPATH: one stamp serves for all that it lacks."""
        folder, name = os.path.split(path)
        return "-packages/" in folder and ".so" in name and name not in self.inputs.listing(folder)

    def elf(self, library: ElfLibrary) -> Elf:
        elf = self._mapped.pop(library, None) or Elf(self.inputs.map(library.path) or b"")
        self._keep(library, elf)
        return elf

    def defines(self, library: ElfLibrary, reference: SymbolReference) -> bool:
        return bool(self._defined_among(library, {reference: gnu_hash(reference.name)}))

    def unresolved(
        self, library: ElfLibrary, needed: Collection[ElfLibrary], scope: Iterable[ElfLibrary]
    ) -> list[SymbolReference]:
        """The symbols of `library` that nothing in `scope` defines. Raises ElfError if `library` is damaged.

        Only existence matters, not which definition wins, so the likeliest definers are asked first.
        """
        members = dict.fromkeys(scope)
        if library in self._bound_to and self._bound_to[library] <= members.keys():
            return []
        references = self.elf(library).references()
        unknown, used = set(references), set()
        for member in members:
            if known := unknown & member.known_symbols:
                unknown -= known
                used.add(member)
        pending = {symbol: gnu_hash(symbol[0]) for symbol in unknown}
        direct = sorted(needed, key=lambda each: -each.size) if pending else []
        for candidate in dict.fromkeys([*direct, *members]):
            if not pending:
                break
            if found := self._defined_among(candidate, pending):
                candidate.known_symbols.update(found)
                used.add(candidate)
                pending = {symbol: pending[symbol] for symbol in pending.keys() - found}
        relocated = self.elf(library).relocated() if pending else set()
        unbound = filter(pending.__contains__, references) if pending else ()
        missing = [SymbolReference(*each) for each in unbound if references[each] in relocated]
        if not missing:
            self._bound_to[library] = used
        return missing

    def _defined_among(self, library: ElfLibrary, wanted: dict[Symbol, int]) -> list[Symbol]:
        try:
            return self.elf(library).defined_among(wanted)
        except ElfError:
            return []

    def _read(self, path: str, size: int) -> ElfLibrary | None:
        data = self.inputs.map(path)
        if data is None:
            return None
        library = ElfLibrary(path, size)
        try:
            library.header = read_header(data)
            library.processor = library.header.processor
            elf = Elf(data)
            library.soname, library.needed = elf.soname, elf.needed
            library.runpath = elf.runpath
            library.rpath = elf.rpath if library.runpath is None else None  # as glibc does
            library.versions = frozenset(elf.versions.values())
            library.version_needs = elf.version_needs
            library.skips_default_folders = elf.skips_default_folders
            self._keep(library, elf)
        except ElfError as error:
            library.damage = f"it is cut short: {error}" if error.needed_size else str(error)
        return library

    def _keep(self, library: ElfLibrary, elf: Elf) -> None:
        self._mapped[library] = elf
        if len(self._mapped) > MAX_MAPPED:
            del self._mapped[next(iter(self._mapped))]


def stem(name: str) -> str:
    """libcudnn for .../libcudnn.so.9."""
    return os.path.basename(name).partition(".")[0]
