"""A build or a toolkit that does not know the GPU: which CUDA does, where the text shows the GPU."""

import re

from envscan.explain.diagnosis import Diagnosis, reasoned
from envscan.knowledge import gpus, matrix
from envscan.knowledge.owners import names
from envscan.model.versions import numbers, series
from envscan.sources.pasted.paste import Paste

_ARCHITECTURE = re.compile(r"\b(?:sm|compute)_\d{2,3}[af]?\b|(?:(?<=capability )|(?<=arch \())\d{1,2}\.\d\b")
# In prose, a bare number may be anything.
_MODEL = re.compile(
    r"(?i)\b(?:(?:RTX|GTX) ?(?:PRO )?A?\d{3,4}|Tesla \w{2,4}|G?[ABHV][128]00|[2-5]0[6-9]0(?= ?ti\b))"
)


def advise(diagnosis: Diagnosis, paste: Paste) -> None:
    if diagnosis.id in names("may_be_architectures"):
        _suspect(diagnosis, paste)
    if diagnosis.id not in names("about_architectures"):
        return
    capability = _capability(diagnosis, paste)
    first, last = matrix.capability_toolkits(capability) or ("", "")
    is_toolkit = diagnosis.id in names("of_a_toolkit")
    cuda = _cuda(paste, is_toolkit)
    gap = matrix.toolkit_gap(cuda, capability) if cuda else ""
    if not first:
        key = "" if is_toolkit else "cuda-for-the-gpu/unknown"
    elif last and gap != "too old":
        key = "cuda-for-the-gpu/old-toolkit" if is_toolkit else "cuda-for-the-gpu/old"
    elif cuda and not gap and (is_toolkit or "+" in paste.listing.versions.get("torch", "+")):
        return
    else:
        key = "cuda-for-the-gpu/toolkit" if is_toolkit else "cuda-for-the-gpu"
    if key:
        architecture = matrix.architecture(capability)
        is_torchs = diagnosis.id == "gpu-arch-unsupported" and not (last or matrix.is_jetson(capability))
        python, driver = series(paste.python), paste.listing.versions.get("driver", "")
        index = _index(capability, python, driver) if is_torchs else ""
        told = reasoned(key, architecture=architecture, first=first, last=last, index=index)
        if is_torchs and not index and _index(capability, "", ""):
            held = f"driver {driver}" if _index(capability, python, "") else f"Python {python}"
            told.note += f" No such build is known for {held}: replace that first."
        diagnosis.note = f"{told.note} {diagnosis.note}"
        diagnosis.commands = told.commands or diagnosis.commands


def _suspect(diagnosis: Diagnosis, paste: Paste) -> None:
    """cuDNN and cuBLAS fail without a reason on a GPU that is newer than they are."""
    capability = _capability(diagnosis, paste)
    first, last = matrix.capability_toolkits(capability) or ("", "")
    cuda = _cuda(paste, False)
    if first and (matrix.toolkit_gap(cuda, capability) == "too old" if cuda else not last):
        architecture = matrix.architecture(capability)
        told = reasoned(
            "cuda-for-the-gpu" + ("" if cuda else "/maybe"), architecture=architecture, first=first
        )
        diagnosis.note = f"{told.note} {diagnosis.note}"


def _capability(diagnosis: Diagnosis, paste: Paste) -> str:
    """The first that the message names is the GPU's; the rest are the build's."""
    if named := _ARCHITECTURE.search(paste.text_at(diagnosis.at)):
        return gpus.capability_of(named[0])
    found = {gpus.capability_of(each) for each in paste.listing.gpus or _MODEL.findall(paste.text)} - {""}
    return found.pop() if len(found) == 1 else ""


def _cuda(paste: Paste, is_toolkit: bool) -> str:
    if is_toolkit:
        folder = re.search(r"(?i)cuda[-\\/]v?(\d{1,2}\.\d)[\\/]bin", paste.text)
        return folder[1] if folder else ""
    stated = paste.listing.torch_cuda if numbers(paste.listing.torch_cuda) else ""
    version, _, tag = paste.listing.versions.get("torch", "").partition("+")
    known = matrix.torch_release(version) if version and not tag else None
    # Without a tag it may be any build, and none is for a later CUDA than this.
    return stated or matrix.cuda_of(known.variants[-1] if known else tag)


def _index(capability: str, python: str, driver: str) -> str:
    """Of the builds that run here, that for the oldest CUDA since 12.8, which asks least of the driver.

    An old Python or driver has none of those, and gets the latest that it has.
    """
    cudas = {
        numbers(cuda): variant
        for release in matrix.torch_releases()
        if not python or release.supports_python(python)
        for variant in release.variants
        if matrix.driver_fit(cuda := matrix.cuda_of(variant), driver) != "too old"
        and matrix.code_fit(matrix.torch_architectures(release.versions[-1], variant), capability) == "cubin"
    }
    best = min((each for each in cudas if each >= (12, 8)), default=max(cudas, default=()))
    return matrix.torch_index(cudas[best]) if best else ""
