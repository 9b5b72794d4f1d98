"""What the rules of this package have in common."""

from typing import NamedTuple

from envscan.model.facts.builds import TorchBuild
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Depth, Fault, MatchTorch, Severity, Step

_ENVIRONMENTS = {"conda": "the conda environment", "system": "the system's packages"}


class Culprit(NamedTuple):
    """The package whose build is at fault."""

    name: str
    module: str
    title: str  # each summary begins with it
    evidence: tuple[str, ...] = ()  # each fault's first
    steps: tuple[Step, ...] = ()

    def fault(self, check: str, severity: Severity, summary: str, *evidence: str, advice: str = "") -> Fault:
        evidence = (*self.evidence, *filter(None, evidence))
        fault = Fault(check, severity, f"{self.title} {summary}", (self.name,), evidence, self.steps, advice)
        return fault._replace(modules=(self.module,), depth=Depth.KNOWN)


def unsuited(fault: Fault, package: str) -> Fault:
    """Another build of `package` mends it. The loader model gives such a fault the same cause."""
    name, cause = fault.packages[0], f"torch-pairing:{fault.packages[0]}"
    return fault._replace(packages=(name, "torch"), steps=(MatchTorch(package),), cause=cause)


def without_gpu(snapshot: Snapshot) -> Severity:
    """A package that cannot use the GPU fails a job only if that job needs a GPU and imports it."""
    return "error" if snapshot.job.gpus and snapshot.job.has_scope else "warning"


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
