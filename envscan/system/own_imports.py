"""envscan's own imports with at most four file calls for each module, where Python's importer makes 11 to 14.

What is left out is noticing a folder's changes while the command runs, so the Python call does not use this.
"""

import _frozen_importlib_external as machinery  # importlib.machinery would be read from its files
import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import FileFinder
from types import ModuleType

from envscan.system import own_code
from envscan.system.own_code import Loader

_listings: dict[str, dict[str, list[str]]] = {}


class _Folder(FileFinder):
    def __init__(self, path: str) -> None:
        super().__init__(
            path,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (Loader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )
        self._named = _named_in(path)
        if not self._named:
            raise ImportError(path)  # it is for the next hook

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        name = fullname.rpartition(".")[2]
        if name not in self._named:
            return None
        file, folders = os.path.join(self.path, f"{name}.py"), None
        loader: type[Loader | machinery.ExtensionFileLoader] = Loader
        if self._named[name] == [name] and "__init__.py" in _named_in(file[:-3]).get("__init__", ()):
            file, folders = os.path.join(file[:-3], "__init__.py"), [file[:-3]]
        elif self._named[name] == [compiled := name + machinery.EXTENSION_SUFFIXES[0]]:
            file, loader = os.path.join(self.path, compiled), machinery.ExtensionFileLoader
        elif self._named[name] != [f"{name}.py"]:
            return super().find_spec(fullname, target)
        spec = ModuleSpec(fullname, loader(fullname, file), origin=file)
        spec.submodule_search_locations, spec.has_location = folders, True
        return spec


def _named_in(folder: str) -> dict[str, list[str]]:
    """Its entries, by what precedes the first dot."""
    if folder not in _listings:
        named = _listings[folder] = {}
        try:
            for entry in own_code.listing(folder):
                named.setdefault(entry.partition(".")[0], []).append(entry)
        except OSError:
            pass
    return _listings[folder]


def use_fewer_file_calls(from_cache: bool) -> None:
    if sys.platform == "linux":
        if from_cache:
            own_code.fetch()
        sys.path_hooks.insert(0, _Folder)
        sys.path_importer_cache.clear()
