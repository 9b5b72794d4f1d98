"""What `import torch` loads. Its lists of preloads are read from torch/__init__.py, so new releases fit."""

import os
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from envscan.model.facts.snapshot import Snapshot
from envscan.sources.native.elf.libraries import stem
from envscan.sources.native.elf.loader import ElfNeed, GlibcProcess
from envscan.system.inputs import Inputs

_PRELOAD = r"""["'](\w+)["']\s*[:,]\s*(?:["']lib["'],\s*)?["'](lib[\w-]+\.so[^"']*)["']"""


class TorchStart(NamedTuple):
    extension: str  # torch._C
    global_dependencies: str = ""  # empty if this torch loads none
    after_failure: tuple[str, ...] = ()  # NVIDIA's libraries, loaded by path before a second try
    after_success: tuple[str, ...] = ()
    rescued: tuple[str, ...] = ()  # a failure must name one of these to earn the second try
    lazy: bool = False

    def run(self, process: GlibcProcess) -> ElfNeed | None:
        failure = None
        if self.global_dependencies and not self.lazy:
            failure = self._open_global_dependencies(process)
        return failure or process.open(self.extension, share=self.lazy, lazy=self.lazy)

    def _open_global_dependencies(self, process: GlibcProcess) -> ElfNeed | None:
        failure = process.open(self.global_dependencies, share=True)
        if not failure:
            if any(stem(name) == "libcudart" for name in process.by_name):
                _open_all(process, self.after_success)  # torch swallows a failure here
            return None
        if not any(name in _message(failure) for name in self.rescued):
            return failure
        return _open_all(process, self.after_failure) or process.open(self.global_dependencies, share=True)


def read_start(inputs: Inputs, snapshot: Snapshot) -> TorchStart | None:
    torch, interpreter = snapshot.builds.torch, snapshot.interpreter
    if not torch or not torch.root or not interpreter:
        return None
    candidates = (f"{torch.root}/_C{suffix}" for suffix in interpreter.extension_suffixes)
    extension = next((path for path in candidates if inputs.is_file(path)), None)
    if not extension:
        return None
    source = inputs.read_text(f"{torch.root}/__init__.py") or ""
    if "libtorch_global_deps" not in source:
        return TorchStart(extension, lazy="RTLD_LAZY" in source)  # as up to 1.4
    if "\nUSE_GLOBAL_DEPS = False" in source:
        return TorchStart(extension)
    loader = _function(source, "_load_global_deps")
    on_success, _, on_failure = loader.partition("except OSError")
    listed = re.findall(_PRELOAD, _function(source, "_preload_cuda_deps") + on_failure)
    early = listed if "_preload_cuda_deps()" in on_success else re.findall(_PRELOAD, on_success)
    folders = [entry.path for entry in interpreter.path if entry.exists]

    def locate(preloads: list[tuple[str, str]]) -> tuple[str, ...]:
        paths = (_wheel_library(inputs, folders, torch.cuda, *preload) for preload in preloads)
        return tuple(path for path in paths if path)

    return TorchStart(
        extension,
        f"{torch.root}/lib/libtorch_global_deps.so",
        after_failure=locate(listed) if torch.cuda else (),
        after_success=locate(early) if torch.cuda else (),
        rescued=tuple(stem(pattern) for _, pattern in listed),
        lazy=bool(inputs.variable("TORCH_USE_RTLD_GLOBAL")),
    )


def _function(source: str, name: str) -> str:
    body = source.partition(f"\ndef {name}(")[2]
    end = re.search(r"\n[^\s)#]", body)
    return body[: end.start()] if end else body


def _wheel_library(inputs: Inputs, path: list[str], cuda: str, component: str, pattern: str) -> str | None:
    for entry in path:
        inner = [f"nvidia/{component}", f"nvidia/cu{cuda.partition('.')[0]}"]
        for folder in [*(inner if inputs.is_folder(f"{entry}/nvidia") else []), component]:
            folder = f"{entry}/{folder}/lib"
            if inputs.is_folder(folder):
                for name in sorted(inputs.listing(folder)):
                    if fnmatchcase(name, pattern):
                        return os.path.join(folder, name)
    return None


def _open_all(process: GlibcProcess, paths: tuple[str, ...]) -> ElfNeed | None:
    return next(filter(None, map(process.open, paths)), None)


def _message(failure: ElfNeed) -> str:
    """The names that the loader's message would hold."""
    if failure.problem == "symbol":
        return f"{failure.asker.place.path} {failure.symbols[0].version}"
    if failure.problem == "version":
        return f"{failure.asker.place.path} {failure.provider.name if failure.provider else ''}"
    return failure.names[0]
