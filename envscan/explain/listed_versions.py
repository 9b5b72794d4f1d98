"""Judge the versions that the text lists by the compatibility matrix."""

from __future__ import annotations

from collections.abc import Iterator

from envscan.explain.diagnosis import Diagnosis, Weight
from envscan.explain.listings import Listed
from envscan.explain.reading import Reading
from envscan.knowledge import matrix
from envscan.model.versions import major, matches, series

_NO_GPU = ("gpu-not-visible", "cuda-init-failed", "checkpoint-needs-gpu")


def diagnose(reading: Reading) -> Iterator[Diagnosis]:
    for rule in (_companions, _cudnn, _driver, _numpy, _dgl, _python, _cpu_build):
        yield from rule(reading.listed)


def _conflict(id: str, summary: str, note: str, *packages: str, explains: tuple[str, ...] = ()) -> Diagnosis:
    evidence = ["from the versions that the text lists"]
    return Diagnosis(
        id,
        "environment",
        summary,
        note,
        [],
        list(packages),
        evidence,
        weight=Weight.CONTEXT,
        explains=explains,
    )


def _companions(listed: Listed) -> Iterator[Diagnosis]:
    torch = listed.packages.get("torch", "")
    for name in ("torchvision", "torchaudio"):
        version = listed.packages.get(name, "")
        if not (torch and version) or "dev" in torch + version or "a0" in torch + version:
            continue
        wanted = matrix.partner_series(name, version)
        builds = [each.partition("+")[2] for each in (torch, version)]
        if wanted and wanted != series(torch):
            summary = f"{name} {version} is built for torch {wanted}, not for torch {torch}"
        elif all(builds) and len({build[:4] for build in builds}) == 2:
            summary = f"{name} {version} and torch {torch} are builds for different CUDA versions"
        else:
            continue
        note = f"Keep torch, and install {name} {matrix.partner(name, torch) or 'for it'} from torch's index."
        yield _conflict(f"listed-{name}-mismatch", summary, note, name, "torch")


def _cudnn(listed: Listed) -> Iterator[Diagnosis]:
    cudnn = listed.packages.get("cudnn", "")
    cuda = listed.packages.get("cudatoolkit") or listed.packages.get("cuda") or listed.torch_cuda
    if cudnn and cuda and matrix.cudnn_fits(cudnn, cuda) is False:
        summary = f"cuDNN {cudnn} does not go with CUDA {series(cuda)}"
        note = (
            "Install a cudnn built for that CUDA, or remove it if only "
            "torch, which brings its own, needs one."
        )
        yield _conflict("listed-cudnn-mismatch", summary, note, "cudnn", "cudatoolkit")


def _driver(listed: Listed) -> Iterator[Diagnosis]:
    driver, cuda = listed.packages.get("driver", ""), listed.torch_cuda
    floor = matrix.minimum_driver(cuda) if cuda and (major(driver) or 0) >= 100 else ""
    # Windows' floors differ from Linux's by a few points, so only the branch is compared.
    if floor and (major(driver) or 0) < (major(floor) or 0):
        summary = f"torch is built for CUDA {cuda}, which needs NVIDIA driver {floor}, not {driver}"
        note = "Install a torch for an older CUDA, or have the driver updated."
        yield _conflict("listed-driver-too-old", summary, note, "torch", explains=_NO_GPU)


def _numpy(listed: Listed) -> Iterator[Diagnosis]:
    torch, numpy = listed.packages.get("torch", ""), listed.packages.get("numpy", "")
    if torch and numpy and matches(torch, "<2.3") and matches(numpy, ">=2"):
        summary = f"torch {torch} is built for NumPy 1, not for numpy {numpy}"
        yield _conflict("listed-numpy-mismatch", summary, "Install 'numpy<2'.", "numpy", "torch")


def _dgl(listed: Listed) -> Iterator[Diagnosis]:
    torch, dgl = listed.packages.get("torch", ""), listed.packages.get("dgl", "").partition("+")[0]
    release = next((each for each in matrix.dgl_releases() if each.version == dgl), None)
    if release and release.torch and torch.count(".") >= 2 and not release.serves(torch):
        fitting = [each.version for each in matrix.dgl_releases_for(torch)]
        note = f"DGL {fitting[0]} has one." if fitting else "No known DGL release has one: move torch."
        summary = f"dgl {dgl} ships no adapter for torch {torch}"
        yield _conflict("listed-dgl-mismatch", summary, note, "dgl", "torch")


def _python(listed: Listed) -> Iterator[Diagnosis]:
    torch, python = listed.packages.get("torch", ""), listed.packages.get("python", "")
    release = matrix.torch_release(torch) if torch and python else None
    if release and "dev" not in torch and not release.supports_python(python):
        summary = f"torch {torch} has no official build for Python {series(python)}"
        note = f"Use Python {release.pythons[0]} to {release.pythons[1]}."
        yield _conflict("listed-python-mismatch", summary, note, "torch")


def _cpu_build(listed: Listed) -> Iterator[Diagnosis]:
    if listed.torch_is_cpu_build and "driver" in listed.packages:
        summary = "torch is a CPU-only build, on a machine with an NVIDIA driver"
        yield _conflict(
            "listed-cpu-build", summary, "Install a CUDA build of torch.", "torch", explains=_NO_GPU
        )
