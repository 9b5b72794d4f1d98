"""checks/packages.toml, typed: what no installed file tells about a package.

`package(name).wheels` asks about one; `[row.module for row in known() if row.exercised]` makes a list.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from envscan.knowledge import load
from envscan.model.versions import matches


class CompiledCode(NamedTuple):
    """Of a package that is compiled against torch or CUDA. Any other CUDA extension gets the defaults."""

    binaries: str = "."  # the folders of the package whose libraries are read
    links_torch: bool = True  # its libraries load only under the torch that they were built for
    cuda_check: str = ""  # the files in which its import compares its CUDA version with torch's
    operation: str = ""  # the trial that fails when its libraries did not load; by default the import
    imports_without: bool = False  # its import works without its libraries, so the trial loads the main one
    lazy: bool = False  # its libraries load on first use, so no trial can tell
    on_gpu: Literal["fails", "falls back", "minor"] = "fails"  # without code for a GPU
    loses: str = "its GPU operators"  # what stops working then
    cpu_build_will_do: bool = False  # even for a job that needs a GPU


class KnownPackage(NamedTuple):
    name: str
    module: str  # what a user imports; by default the name with underscores
    source: str = ""
    compiled: CompiledCode | None = None
    compiles: Literal["", "cuda", "triton"] = ""  # while the job runs: with nvcc, or as Triton does
    framework: bool = False  # an environment that has it may lack torch on purpose
    own_cuda: bool = False  # it brings its own, and may not share a process with torch
    uses_gpu: bool = False  # it may, and no build that a scan reads says so
    suits_numpy_2: bool = False  # even where it was built for NumPy 1
    enforces_its_torch: str = ""  # the releases that fail below the torch that their extra states
    installer: bool = False  # it is often upgraded outside the environment, and no job imports it
    seeded: bool = False  # a new virtual environment may come with it
    in_venv: Mapping[str, str] = {}  # the `pythons` whose venv has it, with its `version` and `modules`
    exercised: bool = False  # by --deep
    shown: bool = False  # in a report's summary, as every compiled package is
    parts: Sequence[str] = ()  # its binaries and further modules, by which an error may name it
    runs_generated_code: bool = False  # an error in its frames is about the package that holds that code
    downloads_code_to: str = ""  # the top-level module under which it imports a model's own code
    # For `diff`: how likely a change is the cause, and what all ranks of one job must have in common.
    weight: Literal["", "stack", "library", "bystander"] = ""
    ranks_share: Literal["", "version", "major"] = ""
    # For repairs. Its wheels are on PyPI, on PyTorch's index too, at data.pyg.org, or nowhere.
    wheels: Literal["pypi", "torch", "pyg", "none"] = "pypi"
    build_tool: bool = False  # a build without isolation needs it installed,
    needless_with: Mapping[str, str] = {}  # unless one of these packages is within its range
    setup_imports: Sequence[str] = ()  # what its setup.py imports besides torch
    follows_torch: bool = False  # another torch needs another build of it
    partner: bool = False  # each release goes with one of torch, as checks/matrix says
    tagged_from: str = ""  # its older releases have no local tag, even on PyTorch's index
    only_wheels: bool = False  # a repair takes a ready wheel of it rather than compile it
    runs_on_any_torch: str = ""  # its releases that import without a library for the exact torch
    cuda_wheel: bool = False  # torch finds it by its place in the same folder
    is_nvrtc: bool = False
    conda_only: bool = False  # in a conda environment, a missing one comes from conda
    conda_name: str = ""  # where it differs
    well_known: bool = False  # its public name is its maker's, like those on PyTorch's index


@cache
def package(name: str) -> KnownPackage:
    """By normalised distribution name. One without a row gets the defaults."""
    fields: dict[str, Any] = {}
    for start, end, row in _families():
        if name.startswith(start) and name.endswith(end):
            fields |= row
    fields |= load("packages").get(name, {})
    if "like" in fields:
        fields = load("packages")[fields.pop("like")] | fields
    if "compiled" in fields:
        fields["compiled"] = CompiledCode(**fields["compiled"])
    return KnownPackage(name, fields.pop("module", name.replace("-", "_")), **fields)


def known() -> list[KnownPackage]:
    """Those with a row of their own, in the file's order."""
    return [package(name) for name in load("packages") if "*" not in name]


def build_tools(versions: Mapping[str, str]) -> list[str]:
    """What a build without isolation needs, in an environment with these versions."""
    return [
        row.name
        for row in known()
        if row.build_tool
        if not any(matches(versions.get(name, "0"), span) for name, span in row.needless_with.items())
    ]


@cache
def _families() -> list[tuple[str, str, dict[str, Any]]]:
    return [(*key.partition("*")[::2], row) for key, row in load("packages").items() if "*" in key]


def substitute(name: str, library: str) -> str:
    """The distribution that does the same without that system library, which is named up to `.so`."""
    rows = (each for each in load("native")["substitutes"] if library in each["libraries"])
    return next((str(each["packages"][name]) for each in rows if name in each["packages"]), "")
