"""The folders in which Windows looks for a DLL, for one Python."""

import os
from collections.abc import Iterable, Iterator

from envscan.model.facts.interpreter import Interpreter
from envscan.model.facts.native import VariableEntry
from envscan.model.versions import numbers
from envscan.sources.native.loads import RoutedPath
from envscan.sources.native.pe.files import DllFiles

_CONDA_FOLDERS = (("Library", "mingw-w64", "bin"), ("Library", "usr", "bin"), ("Library", "bin"))
# The oldest build seen to need no activation. For an older one a trial decides.
_CONDA_ADDS_FOLDERS = (3, 9, 23)


class WindowsSearch:
    def __init__(self, files: DllFiles, python: Interpreter) -> None:
        inputs = files.inputs
        windows = inputs.variable("SYSTEMROOT") or inputs.variable("WINDIR") or r"C:\Windows"
        # Windows shows a 32-bit process SysWOW64 as System32, and the true one as Sysnative.
        names = ("SysWOW64" if python.bits == 32 else "Sysnative", "System32", "system32")
        folders = [os.path.join(windows, name) for name in names]
        system = next(filter(inputs.is_folder, folders), folders[1])
        self.system = RoutedPath(system, "the system folder", in_system=True)

        free_threaded = any("t-win" in suffix for suffix in python.extension_suffixes)
        # A venv's python.exe only starts the real one.
        core = "python{}{}{}.dll".format(*python.version_info, "t" * free_threaded)
        homes = (os.path.dirname(python.executable), python.base_prefix or python.prefix)
        self.core = next(filter(None, (files.find(home, core) for home in homes)), "")
        self.application = RoutedPath(os.path.dirname(self.core) or homes[1], "the folder of python.exe")
        self.standard_extensions = os.path.join(self.application.path, "DLLs")

        is_conda = inputs.is_folder(os.path.join(self.application.path, "conda-meta"))
        self.conda = [
            RoutedPath(os.path.join(self.application.path, *parts), "conda's " + "\\".join(parts))
            for parts in (_CONDA_FOLDERS if is_conda else ())
        ]
        forced = is_conda and bool(inputs.variable("CONDA_DLL_SEARCH_MODIFICATION_ENABLE"))
        # conda's builds kept the older search up to 3.9.
        self.searches_path = forced or python.version_info < ((3, 10) if is_conda else (3, 8))
        self.added_at_start = self.conda if forced or numbers(python.version) >= _CONDA_ADDS_FOLDERS else []

        self._windows = RoutedPath(windows, "the Windows folder")
        self._working = RoutedPath(inputs.working_folder, "the working folder")

    def order(
        self, first: Iterable[RoutedPath], added: Iterable[RoutedPath], path: Iterable[VariableEntry] | None
    ) -> list[RoutedPath]:
        """LoadLibraryEx as Python 3.8 calls it; with `path`, the older search that ends in PATH."""
        order = [*first, self.application, *self.added_at_start, *added, self.system]
        return order if path is None else [*order, self._windows, self._working, *self.on_path(path)]

    def on_path(self, entries: Iterable[VariableEntry]) -> Iterator[RoutedPath]:
        for each in entries:
            yield RoutedPath(os.path.normpath(os.path.join(self._working.path, each.entry)), "PATH", each)
