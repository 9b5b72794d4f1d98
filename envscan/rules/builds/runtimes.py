"""Frameworks that open CUDA and cuDNN on demand, against the copies on this machine.

Beside torch they often find only torch's versions. The loader model misses that: nothing loads at import.
"""

from collections.abc import Iterator

from envscan.knowledge.packages import package
from envscan.model.check import declare
from envscan.model.facts.builds import CompanionBuild
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Fault
from envscan.model.versions import compare, major, series
from envscan.model.wording import listed
from envscan.rules.builds.shared import Culprit

IDS = {
    "companion-runtime-mismatch": """
        JAX, TensorFlow, CuPy or ONNX Runtime finds only another CUDA or cuDNN than it needs
        They open these libraries on first use, and then fail or fall back to the CPU.""",
}


@declare(IDS, needs=("builds", "cuda", "machine"))
def check(snapshot: Snapshot) -> Iterator[Fault]:
    if not snapshot.machine.visible_gpus or snapshot.platform != "linux":
        return
    for build in snapshot.builds.companions:
        known = package(build.name).compiled
        if not known or known.links_torch or build.cuda_variants or not build.cuda:
            continue
        if gap := _gap(snapshot, build):
            needed, found = gap
            culprit = Culprit(build.name, build.module, f"{build.name} {build.version}")
            yield culprit.fault(
                "companion-runtime-mismatch",
                "warning",  # a copy may lie where the scan did not look
                f"needs {needed}, but only {found} can be found",
                f"what fails: {known.loses}",
                advice=f"Install a build of {build.name} for {found}, or give it an environment of its own.",
            )


def _gap(snapshot: Snapshot, build: CompanionBuild) -> tuple[str, str] | None:
    torch = snapshot.builds.torch
    toolkits = _distinct([*(each.version for each in snapshot.cuda.toolkits), torch.cuda if torch else ""])
    if toolkits and major(build.cuda) not in map(major, toolkits):
        return f"CUDA {major(build.cuda)}", f"CUDA {listed(toolkits)}"
    copies = _distinct([library.version for library in snapshot.cuda.libraries if library.name == "cudnn"])
    suitable = (major(copy) == major(build.cudnn) and compare(copy, build.cudnn) >= 0 for copy in copies)
    if build.cudnn and copies and not any(suitable):
        return f"cuDNN {build.cudnn}", f"cuDNN {listed(copies)}"
    return None


def _distinct(versions: list[str]) -> list[str]:
    return list(dict.fromkeys(series(version) for version in versions if series(version)))
