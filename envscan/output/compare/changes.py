"""One difference: whether it matters, how much, and whether ranks on either side of it can work together."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from envscan.model.versions import numbers
from envscan.output.compare.traits import FAILED_PROBES, NO_PACKAGES, NO_PYTHON, Key

_STACK = ("torch", "dgl", "numpy", "triton", "xformers", "flash-attn", "deepspeed", "bitsandbytes", "pyg-lib")
_LIBRARIES = ("nvidia-", "cuda", "cudnn", "nccl", "mkl", "libstdcxx", "libblas", "libcu", "pytorch-", "magma")
_EVERYDAY = ("transformers", "accelerate", "lightning", "huggingface-hub", "protobuf", "scipy", "setuptools")
_BYSTANDERS = (
    "pip",
    "wheel",
    "uv",
    "certifi",
    "ca-certificates",
    "tzdata",
    "pytz",
    "envscan",
    "ruff",
    "mypy",
)
_LOADER_VARIABLES = ("LD_", "DYLD_", "PYTHONPATH", "PYTHONHOME", "PYTHONNOUSERSITE", "PYTHONUSERBASE", "DGL")
_MACHINE_WEIGHTS = {
    "architecture": 90,
    "driver": 72,
    "GPUs": 71,
    "visible GPUs": 70,
    "MIG": 69,
    "compute capability": 55,
    "driver's CUDA": 54,
    "libc": 45,
    "RDMA adapters": 30,
    "CPU features": 20,
    "system": 15,
}
_KIND_WEIGHTS = {"scan": 99, "module": 86, "files": 85, "loaded": 63, "library": 62, "tool": 35}

_ABSENT = {
    "package": "not installed",
    "conda": "not installed",
    "variable": "unset",
    "files": "intact",
    "module": "as installed",
    "scan": "complete",
}

# Ranks exchange these packages' own messages or pickles.
_SPOKEN_BY_RANKS = ("torch", "dgl", "deepspeed", "horovod", "ray", "megatron-core", "nccl")
_COLLECTIVE_SETTINGS = ("NCCL_ALGO", "NCCL_PROTO", "NCCL_NET", "NCCL_IB_DISABLE", "NCCL_SOCKET_FAMILY")


class Change(NamedTuple):
    kind: str
    name: str
    before: str | None  # None where absent
    after: str | None

    @property
    def label(self) -> str:
        forms = {
            "build": "{} build",
            "files": "{} files",
            "conda": "{} (conda)",
            "module": "import {}",
            "loaded": "{} loaded",
        }
        return forms.get(self.kind, "{}").format(self.name)

    def spelled(self, value: str | None) -> str:
        return _ABSENT.get(self.kind, "none") if value is None else value


def changes(before: Mapping[Key, str | None], after: Mapping[Key, str | None]) -> list[Change]:
    """Weightiest first, without those that only repeat another."""
    keys = [key for key in {**before, **after} if before.get(key) != after.get(key)]
    found = {key: Change(*key, before.get(key), after.get(key)) for key in keys}
    return by_weight(
        change for change in found.values() if not (_unproven(change, found) or _repeats(change, found))
    )


def by_weight(found: Iterable[Change]) -> list[Change]:
    return sorted(found, key=lambda change: (-weight(change), change.name, change.kind))


def weight(change: Change) -> int:
    """How often a change of this kind and size is the cause, by judgement: 0 to 100."""
    if change.kind in ("package", "conda"):
        return _package_weight(change)
    if change.kind == "python":
        return {"Python": 92 if _step(change) <= 1 else 25, "platform": 91}.get(change.name, 40)
    if change.kind == "build":
        return 84 if change.name == "torch" else 74
    if change.kind == "machine":
        return _MACHINE_WEIGHTS.get(change.name, 5)
    if change.kind == "variable":
        if change.name.startswith(_LOADER_VARIABLES):
            return 68
        return 48 if change.name.startswith(("CUDA", "NCCL", "TORCH", "PYTORCH", "CUBLAS", "CUDNN")) else 28
    if change.kind == "tool" and change.name in ("cmake", "clang"):
        return 5
    if change.kind == "finding":
        return 100 if change.after == "error" else 50
    return _KIND_WEIGHTS.get(change.kind, 10)


def breaks_a_job(change: Change) -> bool:
    """Whether one distributed job cannot be trusted to run on nodes that differ so."""
    kind, name = change.kind, change.name
    if kind == "finding":
        return "error" in (change.before, change.after)
    if kind == "python":
        return name == "platform" or (name == "Python" and _step(change) <= 1)
    if kind in ("package", "conda"):
        if name == "numpy":  # NumPy 1 cannot be relied on to read NumPy 2's pickles
            return _step(change) == 0
        spoken = name in _SPOKEN_BY_RANKS or name.startswith(("nvidia-nccl", "dgl-cu"))
        return spoken and _version(change.before) != _version(change.after)
    if kind == "machine":
        no_driver = name == "driver" and None in (change.before, change.after)
        return no_driver or name in ("architecture", "visible GPUs", "MIG")
    if kind == "variable":
        return name in _COLLECTIVE_SETTINGS and (change.before or "0") != (change.after or "0")
    return (kind, name) in (("build", "torch"), ("loaded", "nccl"), NO_PACKAGES)


def _unproven(change: Change, found: Mapping[Key, Change]) -> bool:
    """What one scan did not look at is not thereby absent."""
    if change.kind in ("scan", "variable", "finding") or None not in (change.before, change.after):
        return False
    if change.kind == "machine":
        return FAILED_PROBES in found
    gaps = (NO_PYTHON, NO_PACKAGES) + (FAILED_PROBES,) * (change.kind not in ("package", "conda"))
    return any(gap in found for gap in gaps)


def _repeats(change: Change, found: Mapping[Key, Change]) -> bool:
    one_sided = None in (change.before, change.after)
    if change.kind == "build" and ("package", change.name) in found:
        targets = {(value or "").rpartition("for ")[2] for value in (change.before, change.after)}
        return one_sided or len(targets) == 1 or (change.name != "torch" and ("build", "torch") in found)
    if change.kind == "loaded":  # the package that holds it says the same
        return any(
            kind in ("package", "conda") and (change.name in name or name == "torch") for kind, name in found
        )
    if change.kind == "library":  # another torch needs other libraries, and keeps its own elsewhere
        paths = [path for path in (change.before, change.after) if path]
        return all(path.startswith(("<", "the system's")) for path in paths) and (
            one_sided or all(path.startswith("<") for path in paths)
        )
    return False


def _package_weight(change: Change) -> int:
    name = change.name
    if name in _BYSTANDERS or name.startswith("types-"):
        return 2
    if name == "torch":
        return 88
    base = 16 if change.kind == "package" else 4
    if name.startswith(_STACK):
        base = 56
    elif name.startswith(_LIBRARIES) or name in _EVERYDAY:
        base = 36
    if change.before is None:
        return base // 2
    if change.after is None:
        return base + 22
    moved = change.before.partition(" ")[2] != change.after.partition(" ")[2]
    step = _step(change)
    if step == 1 and change.before.startswith("0."):  # below 1.0, a minor release may break anything
        return base + 18 + 20 * moved
    return base + (24, 12, 2)[min(step, 2)] + 20 * moved


def _version(value: str | None) -> str:
    return (value or "").partition(" ")[0]


def _step(change: Change) -> int:
    """Which number of the version differs first: 0 for the major."""
    old, new = (numbers(_version(value)) for value in (change.before, change.after))
    if not old or not new:
        return 0
    return next((index for index, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), 3)
