"""How packagers spell a build in a version or a name."""

import re

from envscan.model.facts.distributions import Distribution

_CUDA_LABEL = re.compile(r"(?<![a-z])cu(?:da)?(\d{1,2}\.\d|\d{2,3})(?!\d)")
_TORCH_LABEL = re.compile(r"(?<![a-z])(?:pt|pyt|torch)(\d)\.?(\d{1,2})(?!\d)")


def labels(copy: Distribution | None) -> tuple[str, ...]:
    """The names in which packagers spell a build: `2.1.0+cu121`, `dgl-cu113`, `py39_cuda11.8_0`."""
    if copy is None:
        return ()
    conda = (copy.by_conda.name, copy.by_conda.build) if copy.by_conda else ()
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
