"""cuDNN 8 and 9 are a small library that opens its parts by name, at the first convolution.

A wheel's RUNPATH loses to LD_LIBRARY_PATH, so the parts can come from another release than the whole.
"""

import os
import re

from envscan.model import versions
from envscan.model.facts.native import CudnnParts, RequestedLibrary
from envscan.sources.native.elf.libraries import stem
from envscan.sources.native.elf.loader import ElfAttempt, GlibcProcess
from envscan.sources.native.elf.search import MappedElf
from envscan.sources.native.inventory import LibraryInventory
from envscan.sources.native.loads import LoadAttempt, LoadRequest


def load_parts(process: GlibcProcess) -> ElfAttempt | None:
    """Open the parts in `process`, which has imported torch. None if it has no cuDNN with parts."""
    main = _main(process)
    if not main:
        return None
    attempt = None
    for name in _part_names(process, main):
        target = RequestedLibrary(
            main.place.path, "torch", "use", "cuDNN, which a GPU needs for convolutions", "cudnn-parts"
        )
        attempt = LoadAttempt(LoadRequest(target, listed=True), process, process.open(name, caller=main))
        if attempt.failure:
            break
    return attempt


def foreign_parts(process: GlibcProcess, inventory: LibraryInventory) -> CudnnParts | None:
    main = _main(process)
    if not main:
        return None
    files, folder = process.search.files, os.path.dirname(main.place.path)
    parts = []
    for name in _part_names(process, main):
        loaded, own = process.by_name.get(name), files.library(f"{folder}/{name}")
        if loaded and own and loaded.library.size != own.size:
            parts.append(loaded)
    if not parts:
        return None
    release, other = _release(main, process, inventory), _release(parts[0], process, inventory)
    if release and release == other:
        return None
    described = tuple(inventory.describe(part.place) for part in parts)
    return CudnnParts(inventory.describe(main.place), release, described, other, parts[0].place.source)


def _main(process: GlibcProcess) -> MappedElf | None:
    return next((loaded for name, loaded in process.by_name.items() if stem(name) == "libcudnn"), None)


def _part_names(process: GlibcProcess, main: MappedElf) -> list[str]:
    suffix = (main.library.soname or main.name).removeprefix("libcudnn")
    beside = process.search.inputs.listing(os.path.dirname(main.place.path), (suffix,))
    return sorted(name for name in beside if name.startswith("libcudnn_") and name.endswith(suffix))


def _release(loaded: MappedElf, process: GlibcProcess, inventory: LibraryInventory) -> str:
    """From the file's real name, or else from its package's version."""
    named = re.search(r"\.so\.(\d+\.\d+\.\d+)", process.search.inputs.real_path(loaded.place.path))
    owner = None if named else inventory.owner(loaded.place.path)
    if owner and "cudnn" in owner.name:
        return versions.release(owner.version, 3)
    return named[1] if named else ""
