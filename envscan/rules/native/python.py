"""The interpreter's own library, taken from another installation."""

from envscan.model.facts.native import StrayPython
from envscan.model.facts.snapshot import Snapshot
from envscan.model.facts.trials import Trial
from envscan.model.faults import Depth, DropPathEntry, Fault


def stray_python_fault(stray: StrayPython, snapshot: Snapshot) -> Fault:
    variable, entry = stray.source
    has_torch = "torch" in snapshot.providers()
    return Fault(
        id="stray-libpython",
        severity="warning",
        summary=f"{variable} makes this Python run another installation's libpython with its own"
        " standard library",
        packages=("python", "torch") if has_torch else ("python",),
        evidence=(f"the loader takes {stray.path}", f"its own: {stray.own}", f"{variable} holds {entry}"),
        steps=(DropPathEntry(variable, entry),),
        depth=Depth.ROOT,
        cause=f"stray:{variable}:{entry}",
        trial=Trial("torch", "everyday-use") if has_torch else None,
        if_reproduced="error",
        if_refuted="warning",
    )
