"""Libraries that wheels leave to the system, and which of them this machine has."""

import shlex
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence

from envscan.formats.elf import ElfError
from envscan.formats.locks import Locked
from envscan.knowledge import load
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.imports import BrokenImport
from envscan.model.facts.interpreter import Interpreter
from envscan.model.facts.preview import Hindrance
from envscan.model.versions import matches
from envscan.sources.native.elf.libraries import ElfLibraries
from envscan.sources.native.elf.search import GlibcSearch, variable_entries
from envscan.system.inputs import Inputs

_TORCH_WITHOUT_CUDA_INSIDE = ">=1.13"  # on PyPI


def on_this_machine(variables: Mapping[str, str]) -> set[str] | None:
    """Their names up to `.so`. None where the loader keeps no list, as with musl or Nix."""
    inputs = Inputs(variables, "/")
    try:
        search = GlibcSearch(ElfLibraries(inputs), inputs.real_path(sys.executable))
    except ElfError:
        return None
    return {name.partition(".so")[0] for name in search.names(variable_entries(inputs))} or None


def opened_by(locked: Mapping[str, Distribution], named: Collection[str]) -> Iterator[BrokenImport]:
    """By the table alone, as a lock has no files to read. The project itself asks for those `named`."""
    for module, rows in load("imports")["opens_a_library"].items():
        rivals = [name for name in load("imports")["distributions"].get(module, ()) if name in locked]
        for row in rows:
            for name in locked.keys() & row["packages"]:
                if matches(locked[name].version, row["releases"]) and set(rivals) <= set(row["packages"]):
                    doubt = "" if name in named and "." not in module else f"nothing may import {module}"
                    yield BrokenImport("library", module, provider=name, detail=row["library"], doubt=doubt)


def lacks_cuda(locked: Sequence[Locked], python: Interpreter) -> Hindrance | None:
    """Poetry installs only what it has locked, and for some torches PyPI gave it another platform's needs."""
    torch = next((each for each in locked if each.name == "torch"), None)
    if (
        not torch
        or torch.registry
        or torch.direct
        or (python.platform, python.machine) != ("linux", "x86_64")
    ):
        return None
    if "+" in torch.version or not matches(torch.version, _TORCH_WITHOUT_CUDA_INSIDE):
        return None
    if any(each.name.startswith("nvidia-cudnn") for each in locked):
        return None
    summary = (
        f"torch {torch.version} will not import: the lock lacks the nvidia-* wheels with its CUDA libraries"
    )
    pin = shlex.quote(f"torch=={torch.version}")
    advice = f"After `poetry install`, run `poetry run pip install {pin}`; or lock a newer torch."
    return Hindrance("cuda", ("torch",), summary, advice=advice)
