"""The scanned Python, importing one package at a time. elf/ and pe/ supply each system's part."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Generic

from envscan.model.facts.interpreter import Interpreter
from envscan.model.facts.native import LoadFailure, Native, VariableEntry
from envscan.model.facts.snapshot import Snapshot
from envscan.sources.native.inventory import LibraryInventory
from envscan.sources.native.loads import (
    LibraryFile,
    LoadAttempt,
    LoadRequest,
    Need,
    Process,
    RoutedPath,
    SearchTrace,
    is_torch_library,
    links_to_torch,
)
from envscan.system.inputs import Inputs


class NotModelled(Exception):
    """The interpreter's loader is not one that this package knows."""


class SimulatedPython(ABC, Generic[Process, Need]):
    loader_name: str  # as a sentence calls it
    affixes: tuple[str, str]  # around the name of a library
    python_tag: str  # begins the suffix of an extension module for one Python
    bare: Process  # before any import

    def __init__(self, inputs: Inputs, snapshot: Snapshot, interpreter: Interpreter) -> None:
        self.inputs, self.snapshot, self.interpreter = inputs, snapshot, interpreter
        self.inventory = LibraryInventory(inputs, snapshot)
        self.torch_importers = set(snapshot.imports.leading_to(["torch"]))
        self.entries: Sequence[VariableEntry] = ()  # of the variables that steer the loader
        self.torch: LoadAttempt[Process, Need] | None = None  # `import torch`, if it has its extension module

    def restarted(self, entries: Sequence[VariableEntry]) -> "SimulatedPython[Process, Need] | None":
        """The same Python with other entries in the loader's variables; None if it would not start."""
        other = copy.copy(self)
        return None if other.start(entries) else other

    def load(self, requests: list[LoadRequest]) -> list[LoadAttempt[Process, Need]]:
        """One package's requests, in one process. None at all where it would fail only because torch does."""
        if requests[0].target.module in self.torch_importers or self.links_to_torch(requests):
            return self.load_after_torch(requests)
        alone = self.load_in(self.bare.fork(), requests)
        if any(is_torch_library(name) for each in alone if each.failure for name in each.failure.names):
            return self.load_after_torch(requests)
        return self.check_import_order(alone)

    def links_to_torch(self, requests: list[LoadRequest]) -> bool:
        return any(links_to_torch(self.library(request.target.path)) for request in requests)

    def check_import_order(self, alone: list[LoadAttempt[Process, Need]]) -> list[LoadAttempt[Process, Need]]:
        """The attempts that count for a package which does not import torch, given those without torch."""
        return alone

    def load_after_torch(self, requests: list[LoadRequest]) -> list[LoadAttempt[Process, Need]]:
        if self.torch:
            return [] if self.torch.surely_fails else self.load_in(self.torch.process.fork(), requests)
        # Without its extension module, an installed torch is for other checks to explain.
        return [] if "torch" in self.inventory.providers else self.load_in(self.bare.fork(), requests)

    def load_in(self, process: Process, requests: list[LoadRequest]) -> list[LoadAttempt[Process, Need]]:
        return [self.open_any(process, request) for request in requests]

    def open_any(self, process: Process, request: LoadRequest) -> LoadAttempt[Process, Need]:
        failed = []
        for path in (request.target.path, *request.fallbacks):
            attempt = self.open(process, request, path)
            if not attempt.failure:
                return attempt
            failed.append(attempt)
        # A variant whose libraries are all there says more than one for an absent release.
        return next(
            (each for each in failed if each.failure and each.failure.problem != "missing"), failed[0]
        )

    def torch_in_use(self) -> LoadAttempt[Process, Need] | None:
        """`import torch`, and then what torch's libraries open by themselves."""
        return self.torch

    @abstractmethod
    def start(self, entries: Sequence[VariableEntry]) -> Need | None:
        """Set `entries`, `bare` and `torch`. Returns what keeps the interpreter from starting."""

    @abstractmethod
    def open(self, process: Process, request: LoadRequest, path: str) -> LoadAttempt[Process, Need]:
        """Load one variant of `request`, with the help that its package's code may give."""

    @abstractmethod
    def library(self, path: str) -> LibraryFile | None: ...

    @abstractmethod
    def matching(self, folder: str, pattern: str) -> list[str]:
        """The libraries that a pattern of checks/native.toml stands for."""

    @abstractmethod
    def standard_extension(self, module: str) -> str | None:
        """The compiled part of a module of the standard library."""

    @abstractmethod
    def copies_anywhere(self, name: str) -> Iterator[RoutedPath]:
        """Copies in the environment and in CUDA toolkits, whether or not the loader looks there."""

    @abstractmethod
    def python_closure(self, attempt: LoadAttempt[Process, Need]) -> Iterator[str]:
        """The requested library if it loads, and those of its direct dependencies that call into Python."""

    @abstractmethod
    def why_unknown(self, attempts: list[LoadAttempt[Process, Need]], failure: Need | None) -> str:
        """What keeps this machine's files from telling whether a package loads; usually nothing."""

    @abstractmethod
    def explain(
        self, attempt: LoadAttempt[Process, Need], failure: Need, requests: list[LoadRequest]
    ) -> LoadFailure:
        """`requests` are those of the attempt's package; none for the start of torch."""

    @abstractmethod
    def torch_libraries(self, torch: LoadAttempt[Process, Need]) -> dict[str, RoutedPath]:
        """The copies that torch ends up with, by name, without the system's own."""

    @abstractmethod
    def trace(self, name: str, attempts: Iterator[LoadAttempt[Process, Need]]) -> SearchTrace:
        """The search for `name` by the interpreter, else by the first of `attempts` that needs it."""

    @abstractmethod
    def finish(self, native: Native, torch: LoadAttempt[Process, Need] | None) -> Native:
        """Add what only this system can tell."""


AnyPython = SimulatedPython[Any, Any]
