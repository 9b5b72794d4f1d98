"""The compatibility matrix of checks/matrix, typed.

Versions are text. Where the tables are silent the answer is "", None or "unknown", never a guess.
`platform` is `sys.platform`; an architecture is `sm_86`, `sm_90a` or, for PTX, `compute_90`.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any, Literal, NamedTuple

from envscan.knowledge import load
from envscan.model.faults import Severity
from envscan.model.versions import compare, major, matches, numbers, series

# minor: cubins run by minor-version compatibility, but this toolkit's PTX does not compile.
DriverFit = Literal["full", "minor", "too old", "unknown"]
CodeFit = Literal["cubin", "ptx", "none"]


def _rows(file: str, table: str) -> list[Any]:
    rows: list[Any] = load(f"matrix/{file}")[table]["rows"]
    return rows


def _first(file: str, table: str, version: str) -> list[Any] | None:
    """The rest of the first row whose specifier holds `version`."""
    return next((row[1:] for row in _rows(file, table) if matches(version, row[0])), None)


def _driver_column(platform: str) -> int:
    return 2 if platform == "win32" else 1


def paired_driver(cuda: str, platform: str = "linux") -> str:
    """The oldest driver with every feature of this toolkit, its PTX included."""
    rows = _rows("cuda", "paired_driver")
    return next((row[_driver_column(platform)] for row in rows if row[0] == series(cuda)), "")


def minimum_driver(cuda: str, platform: str = "linux") -> str:
    """The oldest driver on which this toolkit's programs start at all."""
    paired = paired_driver(cuda, platform)
    for row in _rows("cuda", "minor_version_floor"):
        if major(row[0]) == major(cuda):
            floor: str = row[_driver_column(platform)]
            return paired if paired and compare(paired, floor) < 0 else floor
    return paired


def _reaches(driver: str, needed: str) -> bool:
    """A driver given only by its branch, as `535`, stands for the newest of that branch."""
    have = numbers(driver)
    return bool(have) and have >= numbers(needed)[: len(have)]


def driver_cuda(driver: str, platform: str = "linux") -> str:
    """The newest toolkit in the tables that this driver supports in full."""
    rows = _rows("cuda", "paired_driver")
    return next((row[0] for row in reversed(rows) if _reaches(driver, row[_driver_column(platform)])), "")


def driver_fit(cuda: str, driver: str = "", supported: str = "", platform: str = "linux") -> DriverFit:
    """How a driver suits programs built with toolkit `cuda`.

    `supported` is the CUDA version that the driver's library reports. It outranks the tables, as a
    compatibility package makes it newer than `driver` implies.
    """
    wanted, reported = numbers(cuda)[:2], numbers(supported)[:2]
    paired, minimum = paired_driver(cuda, platform), minimum_driver(cuda, platform)
    if not wanted or not (reported or numbers(driver)):
        return "unknown"
    if reported:
        if reported >= wanted:
            return "full"
        if reported[0] < wanted[0] or wanted[0] < 11:
            return "too old"
        # Only the earliest drivers of CUDA 11.0 lie below their major's floor.
        early = reported == (11, 0) and major(driver) == major(minimum) and not _reaches(driver, minimum)
        return "too old" if early else "minor"
    if paired and _reaches(driver, paired):
        return "full"
    if not minimum:
        newest = _rows("cuda", "paired_driver")[-1]
        behind = compare(cuda, newest[0]) > 0 and not _reaches(driver, newest[_driver_column(platform)])
        return "too old" if behind else "unknown"
    return "minor" if _reaches(driver, minimum) else "too old"


def last_driver_branch(capability: str) -> str:
    """The last driver branch for a GPU generation that NVIDIA has retired."""
    row = _first("cuda", "last_driver_branch", capability)
    return row[0] if row else ""


def architecture(capability: str) -> str:
    """`sm_86` for `8.6`."""
    return "sm_" + capability.replace(".", "")


def parse_architecture(name: str) -> tuple[bool, tuple[int, int], str] | None:
    """Whether it is PTX, its compute capability and its suffix; None if it is no CUDA architecture."""
    kind, _, rest = name.partition("_")
    digits = rest.rstrip("af")
    if kind not in ("sm", "compute") or not (digits.isascii() and digits.isdecimal() and len(digits) < 5):
        return None
    return kind == "compute", divmod(int(digits), 10), rest[len(digits) :]


def code_fit(architectures: Iterable[str], capability: str, cuda: str = "") -> CodeFit:
    """How code for `architectures`, built with toolkit `cuda`, can run on a GPU.

    "ptx" needs a driver whose `driver_fit` is "full".
    """
    codes = [code for code in map(parse_architecture, architectures) if code]
    serving = {ptx for ptx, target, suffix in codes if _serves(ptx, target, suffix, capability, cuda)}
    return "cubin" if False in serving else "ptx" if serving else "none"


def _serves(ptx: bool, target: tuple[int, int], suffix: str, capability: str, cuda: str) -> bool:
    jetson = load("matrix/cuda")["jetson"]
    built, gpu = (jetson["renamed"].get(name, name) for name in (f"{target[0]}.{target[1]}", capability))
    if built == gpu:
        return True
    if suffix == "a" or compare(gpu, built) < 0:
        return False
    if ptx and not suffix:
        return True
    if major(gpu) != major(built) or built in jetson["capabilities"]:
        return False
    since = jetson["served_by_desktop_from"].get(gpu)
    return gpu not in jetson["capabilities"] or bool(since and matches(cuda, f">={since}"))


def capability_toolkits(capability: str) -> tuple[str, str] | None:
    """The first and the last toolkit that compile for a compute capability; "" is an open end."""
    rows = _rows("cuda", "capability_toolkits")
    return next(((first, last) for name, first, last in rows if name == capability), None)


def toolkit_supports(cuda: str, capability: str) -> bool | None:
    span = capability_toolkits(capability)
    if span is None or not numbers(cuda):
        return None
    first, last = span
    return compare(series(cuda), first) >= 0 and (not last or compare(series(cuda), last) <= 0)


def newest_gcc(cuda: str) -> int | None:
    """The newest gcc major that this toolkit's nvcc accepts. Its own host_config.h outranks this."""
    row = _first("cuda", "newest_gcc", cuda)
    return row[0] if row else None


def cudnn_fits(cudnn: str, cuda: str) -> bool | None:
    """Whether this cuDNN release has any build for this toolkit."""
    row = _first("cuda", "cudnn", cudnn)
    return matches(cuda, row[0]) if row and numbers(cuda) else None


def cudnn_lowest_capability(cudnn: str) -> str:
    row = _first("cuda", "cudnn", cudnn)
    return row[1] if row else ""


def variant_of(cuda: str) -> str:
    """`cu124` for `12.4`; `cpu` for no CUDA."""
    return "cu" + series(cuda).replace(".", "") if numbers(cuda) else "cpu"


def cuda_of(variant: str) -> str:
    """`12.4` for `cu124`; "" for any other kind of variant."""
    digits = variant.removeprefix("cu")
    return f"{digits[:-1]}.{digits[-1]}" if variant != digits and digits[1:].isdecimal() else ""


class TorchRelease(NamedTuple):
    versions: tuple[str, ...]  # the patch releases of one series, oldest first
    pythons: tuple[str, ...]  # the oldest and the newest
    variants: tuple[str, ...]  # CUDA variants, oldest first; `cpu` always exists
    default: str  # the variant on PyPI for Linux x86-64
    cudnn: str  # of the default variant
    torchvision: tuple[str, ...]  # the partner of each of `versions`
    torchaudio: tuple[str, ...]

    @property
    def series(self) -> str:
        return series(self.versions[0])

    def supports_python(self, python: str) -> bool:
        return matches(series(python), f">={self.pythons[0]},<={self.pythons[1]}")


@cache
def torch_releases() -> tuple[TorchRelease, ...]:
    """Oldest first."""
    return tuple(
        TorchRelease._make(
            tuple(row[key]) if type(row[key]) is list else row[key] for key in TorchRelease._fields
        )
        for row in _rows("torch", "releases")
    )


def torch_release(version: str) -> TorchRelease | None:
    return next((release for release in torch_releases() if release.series == series(version)), None)


def torch_index(variant: str) -> str:
    """For `--index-url`."""
    return str(load("matrix/torch")["releases"]["index"]).format(variant=variant)


def torch_architectures(version: str, variant: str, machine: str = "x86_64") -> tuple[str, ...]:
    """What the official wheel holds; () if that is not known."""
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine.lower(), machine)
    for processor, variants, releases, codes in _rows("torch", "architectures"):
        if processor == machine and variant in variants.split() and matches(version, releases):
            names = [code.partition("+") for code in codes.split()]
            return (*(f"sm_{n}" for n, _, _ in names), *(f"compute_{n}" for n, _, ptx in names if ptx))
    return ()


def partner(name: str, torch: str) -> str:
    """The version of torchvision or torchaudio that goes with exactly this torch."""
    release = torch_release(torch)
    if release is None or name not in ("torchvision", "torchaudio"):
        return ""
    pairs = zip(release.versions, getattr(release, name), strict=True)
    return next((str(other) for version, other in pairs if compare(version, torch) == 0), "")


def partner_series(name: str, version: str) -> str:
    """The torch series that this torchvision or torchaudio is for; "" unless it serves exactly one."""
    found = [
        release.series
        for release in torch_releases()
        if name in ("torchvision", "torchaudio") and series(getattr(release, name)[0]) == series(version)
    ]
    return found[0] if len(found) == 1 else ""


class DglRelease(NamedTuple):
    version: str
    on_pypi: bool  # as a CPU wheel for Linux x86-64
    torch: tuple[
        str, ...
    ]  # what it ships adapters for and accepts; `2.4` is a series with an unknown patch list

    def serves(self, torch: str) -> bool:
        """DGL matches torch's version as text, cut at `+`: `2.3.0.post100` has no adapter."""
        public = torch.partition("+")[0]
        plain = public.replace(".", "").isdecimal()
        return public in self.torch or (plain and series(public) in self.torch)


@cache
def dgl_releases() -> tuple[DglRelease, ...]:
    """Oldest first."""
    rows = _rows("dgl", "releases")
    return tuple(DglRelease(row["version"], row["on_pypi"], tuple(row["torch"].split())) for row in rows)


def dgl_releases_for(torch: str) -> tuple[DglRelease, ...]:
    return tuple(release for release in dgl_releases() if release.serves(torch))


def dgl_adapters(version: str) -> tuple[str, ...]:
    """Every torch release that this DGL ships libraries for; () if that is not known."""
    release = next((each for each in dgl_releases() if each.version == version), None)
    known = (torch for each in torch_releases() for torch in each.versions)
    return tuple(filter(release.serves, known)) if release else ()


def dgl_imports_graphbolt(version: str) -> bool:
    return _first("dgl", "imports_graphbolt", version) is not None


def dgl_source(version: str, torch: str, variant: str = "cpu") -> tuple[str, str]:
    """The distribution's name and the page for `pip install -f` that hold this DGL build."""
    cpu_page, cuda_page, name = _first("dgl", "indexes", version) or _rows("dgl", "indexes")[-1][1:]
    name, page = ("dgl", cpu_page) if variant == "cpu" else (name, cuda_page)
    page = load("matrix/dgl")["indexes"]["base"] + page
    return name.format(variant=variant), page.format(variant=variant, torch=series(torch))


def dgl_oldest_torch(version: str) -> str:
    """Below this torch, `import dgl` raises."""
    row = _first("dgl", "oldest_torch", version)
    return row[0] if row else ""


def dgl_without_adapter(version: str) -> tuple[Severity, str] | None:
    """How grave a missing tensor adapter is in this DGL, and what follows from it."""
    row = _first("dgl", "missing_adapter", version)
    return (row[0], row[1]) if row else None
