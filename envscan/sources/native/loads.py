"""The records of a simulated load, which the loaders of glibc and of Windows share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from envscan.model.facts.native import Problem, RequestedLibrary, VariableEntry

BY_PATH, BY_PYTHON_CODE = "its path", "Python code, which loads it by its path"
_TORCH_STEMS = r"c10|c10_(cuda|hip|xpu)|torch|torch_(cpu|python|hip|xpu|cuda\w*)"


class LibraryFile(Protocol):
    """A shared library on disk: one object, under whichever names the file is reached."""

    needed: tuple[str, ...]
    processor: str  # empty if it cannot be read

    @property
    def defect(self) -> str:
        """Why it cannot be loaded, whatever else is there."""


File = TypeVar("File", bound=LibraryFile)
SymbolType = TypeVar("SymbolType")


class RoutedPath(NamedTuple):
    """A file or a folder, and how the loader comes to it."""

    path: str
    route: str = ""  # empty where the loader does not look
    source: VariableEntry | None = None
    built_in: bool = False  # through an RPATH or a RUNPATH
    in_system: bool = False  # Windows' system folder, or a file in it


class MappedLibrary(Generic[File]):
    """A library in a process."""

    def __init__(
        self, library: File, place: RoutedPath, name: str, parent: "MappedLibrary[File] | None" = None
    ) -> None:
        self.library, self.place = library, place
        self.name = name  # as glibc was asked for it, or as Windows found it on disk
        self.parent = parent  # the library that needed it first
        self.dependencies: dict[str, MappedLibrary[File]] = {}


class UnmetNeed(Generic[File, SymbolType]):
    """Where the loader gives up."""

    def __init__(
        self,
        problem: Problem,
        asker: MappedLibrary[File],
        names: tuple[str, ...] = (),
        provider: MappedLibrary[File] | None = None,
        symbols: tuple[SymbolType, ...] = (),
    ) -> None:
        self.problem, self.asker, self.provider, self.symbols = problem, asker, provider, symbols
        self.names = names  # of libraries or versions
        self.scope: tuple[MappedLibrary[File], ...] = ()  # all that was mapped for this load

    @property
    def is_certain(self) -> bool:
        return True


class SimulatedProcess(ABC, Generic[File]):
    by_name: dict[str, MappedLibrary[File]]  # a loaded name wins over any search

    @abstractmethod
    def fork(self: "Process") -> "Process": ...

    @abstractmethod
    def suits(self, library: File, place: RoutedPath) -> bool:
        """The loader passes over a file for another processor, and stops at any other defect."""


Process = TypeVar("Process", bound=SimulatedProcess[Any])
Need = TypeVar("Need", bound=UnmetNeed[Any, Any])


class LoadRequest(NamedTuple):
    """A library that Python code loads, with what is known of how it does so."""

    target: RequestedLibrary
    fallbacks: tuple[str, ...] = ()  # variants that would do as well
    listed: bool = False  # known to be loaded as it is, with nothing but its siblings preloaded
    guessed: bool = False  # found only because it links to torch


class LoadAttempt(Generic[Process, Need]):
    """A request, the process that it was tried in, and why it failed if it did."""

    def __init__(
        self, request: LoadRequest, process: Process, failure: Need | None, order: Sequence[RoutedPath] = ()
    ) -> None:
        self.request, self.process, self.failure = request, process, failure
        self.order = order  # on Windows, the folders of its last search
        self.only_after_torch = False

    @property
    def surely_fails(self) -> bool:
        return self.failure is not None and self.failure.is_certain

    def mapped(self) -> list[MappedLibrary[Any]]:
        """The process's libraries, then those that were mapped for a load that failed."""
        scope = self.failure.scope if self.failure else ()
        return list(dict.fromkeys([*self.process.by_name.values(), *scope]))


AnyAttempt = LoadAttempt[Any, UnmetNeed[Any, Any]]


class SearchTrace(NamedTuple):
    """The search for one library, as the first import that needs it runs it."""

    name: str  # in full
    imported_with: str
    asked_by: str
    places: list[RoutedPath]
    needs_no_file: bool = False  # Windows supplies it


def is_torch_library(name: str) -> bool:
    return re.fullmatch(rf"lib({_TORCH_STEMS})\.so|(?i:({_TORCH_STEMS})\.dll)", name) is not None


def links_to_torch(library: LibraryFile | None) -> bool:
    return library is not None and any(map(is_torch_library, library.needed))
