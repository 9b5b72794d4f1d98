"""What the rules of this package have in common."""

from envscan.model.facts.builds import TorchBuild
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Severity

_ENVIRONMENTS = {"conda": "the conda environment", "system": "the system's packages"}


def without_gpu(snapshot: Snapshot) -> Severity:
    """A package that cannot use the GPU fails a job only if that job needs a GPU and imports it."""
    return "error" if snapshot.job.gpus and snapshot.job.has_scope else "warning"


def pairing(name: str) -> str:
    """The cause that the loader model also gives a package whose libraries do not suit torch."""
    return f"torch-pairing:{name}"


def flavour(torch: TorchBuild) -> str:
    return {"cuda": f"CUDA {torch.cuda}", "rocm": "ROCm", "xpu": "XPU"}.get(str(torch.accelerator), "CPU")


def provenance(snapshot: Snapshot, copy: Distribution | None) -> tuple[str, ...]:
    """A mismatch is often the work of a copy that the user does not know they are running."""
    if not (copy and snapshot.interpreter and (place := copy.outside_place)):
        return ()
    environment = _ENVIRONMENTS.get(snapshot.interpreter.kind, "the environment")
    hidden = [
        f"it hides {other.name} {other.version} in {other.location}"
        for other in snapshot.packages.distributions
        if other.name == copy.name and other.status == "shadowed"
    ]
    return (f"{copy.name} comes from {place}, which precedes {environment}: {copy.location}", *hidden)
