"""cuDNN put together from two releases."""

from envscan.model.facts.native import CudnnParts
from envscan.model.facts.trials import Trial
from envscan.model.faults import Depth, DropPathEntry, Fault
from envscan.rules.native.cause import located


def mixed_parts_fault(found: CudnnParts) -> Fault:
    source = found.source
    own = f"cuDNN {found.release}" if found.release else "torch's cuDNN"
    other = f"cuDNN {found.parts_release}" if found.parts_release else "another cuDNN"
    through = f", found through {source.variable}" if source else ""
    package = found.main.package if found.main.location != "elsewhere" else "torch"
    return Fault(
        id="cudnn-parts-mixed",
        severity="warning",
        summary=f"Convolutions on a GPU may fail: {own} will load parts of {other}{through}",
        packages=tuple(dict.fromkeys((package, "torch"))),
        evidence=(
            f"torch loads {located(found.main)}",
            *(f"which opens {located(part)}" for part in found.parts[:2]),
        ),
        steps=(DropPathEntry(*source),) if source else (),
        advice="" if source else "Remove one of the two cuDNN installations.",
        modules=("torch",),
        depth=Depth.ROOT,
        cause=f"stray:{source.variable}:{source.entry}" if source else "",
        trial=Trial("torch", "cudnn-parts"),
        if_reproduced="error",
        if_refuted="warning",
    )
