"""What release numbers tell, where the libraries that would show it were not read."""

from collections.abc import Iterator

from envscan.knowledge import matrix
from envscan.model.check import declare
from envscan.model.facts.native import Numpy1Build, RequestedLibrary
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Fault
from envscan.model.versions import matches, series


@declare({}, needs=("packages", "builds"))  # the checks that read those libraries describe the ids
def check(snapshot: Snapshot) -> Iterator[Fault]:
    if "native" in snapshot.not_collected:
        yield from _numpy(snapshot)
    if "cuda" in snapshot.not_collected:
        yield from _cudnn(snapshot)


def _numpy(snapshot: Snapshot) -> Iterator[Fault]:
    from envscan.knowledge.removed import bounds
    from envscan.rules.native.numpy_abi import numpy_fault

    torch, numpy = snapshot.builds.torch, snapshot.installed().get("numpy")
    for bound in bounds() if torch and numpy else ():
        applies = torch and bound.package == "numpy" and matches(torch.version, bound.when.get("torch", "<0"))
        if applies and numpy and not matches(numpy.version, bound.specifier):
            build = Numpy1Build(RequestedLibrary("", "torch"), "torch", "")
            yield numpy_fault(build, snapshot)._replace(evidence=(bound.why,))


def _cudnn(snapshot: Snapshot) -> Iterator[Fault]:
    torch, toolkits = snapshot.builds.torch, snapshot.cuda.toolkits
    cuda = toolkits[0].version if toolkits else torch.cuda if torch else ""
    for library in snapshot.cuda.libraries:
        if library.name == "cudnn" and matrix.cudnn_fits(library.version, cuda) is False:
            yield Fault(
                "cudnn-cuda-mismatch",
                "warning",
                f"cuDNN {library.version} does not go with CUDA {series(cuda)}",
                ("cudnn", "cudatoolkit"),
                advice="Install a cudnn built for that CUDA, or remove it if only torch, "
                "which brings its own, needs one.",
            )
