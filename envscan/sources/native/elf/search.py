"""Where glibc looks for a library, in order. See ld.so(8)."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from envscan.formats.elf import ElfError
from envscan.formats.ldcache import read_entries
from envscan.model.facts.native import VariableEntry
from envscan.model.variables import loader_entries
from envscan.sources.native.elf.libraries import ElfLibraries, ElfLibrary
from envscan.sources.native.loads import BY_PATH, MappedLibrary, RoutedPath
from envscan.system.inputs import Inputs

LIBRARY_PATH, PRELOAD = "LD_LIBRARY_PATH", "LD_PRELOAD"
_USUAL_FOLDERS = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"]

MappedElf = MappedLibrary[ElfLibrary]


def variable_entries(inputs: Inputs) -> list[VariableEntry]:
    preloads, folders = (loader_entries(name, inputs.variable(name)) for name in (PRELOAD, LIBRARY_PATH))
    return [
        *(VariableEntry(PRELOAD, name) for name in preloads if name),
        *(VariableEntry(LIBRARY_PATH, folder) for folder in folders),
    ]


class GlibcSearch:
    """The target's executable and loader: what no variable changes."""

    def __init__(self, files: ElfLibraries, executable: str) -> None:
        """Raises ElfError unless `executable` is a dynamically linked program."""
        self.files, self.inputs = files, files.inputs
        program = files.library(executable)
        loader = files.elf(program).interpreter if program else None
        if not program or not loader:
            raise ElfError("it is not dynamically linked")
        self.program = MappedElf(program, RoutedPath(executable, "the interpreter"), executable)
        self.loader = loader
        self._default_folders, self._cache_file = self.inputs.fact("loader", loader, self._read_loader)
        self._folders: dict[tuple[str, str], list[str]] = {}

    def places(self, name: str, asker: MappedElf, entries: Sequence[VariableEntry]) -> Iterator[RoutedPath]:
        """Every path that the loader would try for `name`, if the earlier ones did not exist."""
        if "/" in name:
            yield RoutedPath(self._expand(name, asker), BY_PATH)
            return
        if asker.library.runpath is None:
            for holder in dict.fromkeys([*_ancestry(asker), self.program]):
                yield from self._along(holder.library.rpath, holder, name, "RPATH")
        for source in entries:
            folders = self._existing(source.entry, self.program) if source.variable == LIBRARY_PATH else []
            for folder in folders:
                yield RoutedPath(f"{folder}/{name}", LIBRARY_PATH, source)
        yield from self._along(asker.library.runpath, asker, name, "RUNPATH")
        defaults = not asker.library.skips_default_folders
        for path in self._cache.get(name, ()):
            if defaults or os.path.dirname(path) not in self._default_folders:
                yield RoutedPath(path, "ld.so.cache")
        for folder in self._default_folders if defaults else ():
            yield RoutedPath(f"{folder}/{name}", "the default folders")

    def names(self, entries: Sequence[VariableEntry]) -> list[str]:
        """Of the files that any library finds. None at all where the loader keeps no list."""
        added = (each.entry for each in entries if each.variable == LIBRARY_PATH)
        folders = [folder for entry in added for folder in self._existing(entry, self.program)]
        listed = (name for folder in folders for name in self.inputs.listing(folder))
        return [*self._cache, *listed] if self._cache else []

    def _along(self, folders: str | None, holder: MappedElf, name: str, tag: str) -> Iterator[RoutedPath]:
        if folders:
            route = f"{tag} of {os.path.basename(holder.place.path)}"
            for folder in self._existing(folders, holder):
                yield RoutedPath(f"{folder}/{name}", route, built_in=True)

    def _existing(self, entries: str, holder: MappedElf) -> list[str]:
        key = (entries, os.path.dirname(holder.place.path))
        if key not in self._folders:
            paths = [self._expand(entry, holder) for entry in entries.split(":")]
            folders = [self._tidy(path) for path in paths if self.inputs.is_folder(path)]
            self._folders[key] = [each for folder in folders for each in (folder, *self._optimised(folder))]
        return self._folders[key]

    def _optimised(self, folder: str) -> list[str]:
        """The loader prefers these where the processor allows. Tried last, they suit every node alike."""
        parent = f"{folder}/glibc-hwcaps"
        levels = sorted(self.inputs.listing(parent)) if self.inputs.is_folder(parent) else []
        return [f"{parent}/{level}" for level in levels]

    def _expand(self, entry: str, holder: MappedElf) -> str:
        """`entry` as an absolute path. An empty one is the working folder."""
        if "$" in entry:
            values = {
                "ORIGIN": os.path.dirname(holder.place.path),
                "LIB": self._default_folders[0].removeprefix("/usr").lstrip("/"),
                "PLATFORM": self.program.library.processor,
            }
            entry = re.sub(r"\$(?:\{(\w+)\}|(\w+))", lambda at: values.get(at[1] or at[2], at[0]), entry)
        return self.inputs.absolute(entry)

    def _tidy(self, folder: str) -> str:
        """Without `..`, unless a link makes that another folder."""
        tidy = os.path.normpath(folder)
        first, second = self.inputs.stat(folder), self.inputs.stat(tidy)
        return tidy if first and second and os.path.samestat(first, second) else folder

    @cached_property
    def _cache(self) -> dict[str, list[str]]:
        entries = read_entries(self.inputs.read_bytes(self._cache_file) or b"")
        paths: dict[str, list[str]] = {}
        for entry in sorted(entries, key=lambda entry: entry.optimised):
            paths.setdefault(entry.name, []).append(entry.path)
        return paths

    def _read_loader(self, path: str) -> list[Any]:
        """The default folders and the cache's path, which are built into the loader."""
        data = self.inputs.read_bytes(path, 4 << 20) or b""
        folders = re.search(rb"\0((?:/[\w.+/-]*lib[\w.+/-]*/\0)+)", data)
        cache = re.search(rb"\0(/[\w.+/-]*ld\.so\.cache)\0", data)
        return [
            folders[1].decode().split("/\0")[:-1] if folders else _USUAL_FOLDERS,
            cache[1].decode() if cache else "/etc/ld.so.cache",
        ]


def _ancestry(loaded: MappedElf | None) -> Iterator[MappedElf]:
    while loaded:
        yield loaded
        loaded = loaded.parent
