"""Where a package lies, and what its names and generated files say about its build."""

import os
import re
from collections.abc import Iterator

from envscan.model.facts.distributions import Distribution
from envscan.model.facts.snapshot import Snapshot
from envscan.model.versions import major, numbers
from envscan.system.inputs import Inputs

MAX_RECORD = 1 << 20

_LITERAL = re.compile(
    r"""^(\w+)(?::[^=\n]+)? *= *(?:(['"])([^'"\n]{0,200})\2|(True|False)\b)""", re.MULTILINE
)
_CUDA_LABEL = re.compile(r"(?<![a-z])cu(?:da)?(\d{1,2}\.\d|\d{2,3})(?!\d)")
_TORCH_LABEL = re.compile(r"(?<![a-z])(?:pt|pyt|torch)(\d)\.?(\d{1,2})(?!\d)")


def package_folder(inputs: Inputs, snapshot: Snapshot, module: str, marker: str) -> str:
    """The first copy of a package that holds the file `marker`. A source tree needs no metadata."""
    entries = (
        [entry.path for entry in snapshot.interpreter.path if entry.exists] if snapshot.interpreter else []
    )
    copy = snapshot.providers().get(module)
    folders = (os.path.join(place, module) for place in (*entries, *(homes(copy) if copy else ())))
    return next((folder for folder in folders if inputs.is_file(os.path.join(folder, marker))), "")


def homes(copy: Distribution) -> Iterator[str]:
    """The folders that may hold a distribution's packages."""
    yield copy.location
    if copy.editable:
        yield from (copy.editable, os.path.join(copy.editable, "python"), os.path.join(copy.editable, "src"))


def read_record(inputs: Inputs, *parts: str) -> str:
    return inputs.read_text(os.path.join(*parts), MAX_RECORD) or ""


def literals(source: str) -> dict[str, str]:
    """The strings and truth values that a generated module assigns at its top level."""
    return {name: text or truth for name, _, text, truth in _LITERAL.findall(source)}


def labels(copy: Distribution | None) -> tuple[str, ...]:
    """The names in which packagers spell a build: `2.1.0+cu121`, `dgl-cu113`, `py39_cuda11.8_0`."""
    if copy is None:
        return ()
    conda = (copy.conda.name, copy.conda.build) if copy.conda and copy.installer == "conda" else ()
    return (copy.local_version, copy.name, *conda)


def labelled_cuda(*names: str) -> str:
    """`11.8` for `cu118` or `cuda11.8`; `12` for `cuda12x`; `9.2` for `cu92`."""
    for name in names:
        if found := _CUDA_LABEL.search(name):
            digits = found[1]
            whole = "." in digits or (len(digits) == 2 and digits < "75")
            return digits if whole else f"{digits[:-1]}.{digits[-1]}"
    return ""


def labelled_torch(name: str) -> str:
    """`1.13` for `pt113cu117`; `2.5` for `cu12torch2.5cxx11abiFALSE`."""
    found = _TORCH_LABEL.search(name)
    return f"{found[1]}.{found[2]}" if found else ""


def best_cuda(linked: str, labelled: str) -> str:
    """The runtime that a binary links is the truth, but from CUDA 11 its name lacks the minor version."""
    refines = len(numbers(linked)) == 1 and major(labelled) == major(linked)
    return labelled if refines or not linked else linked
