"""Limits that kill a job hours after it starts."""

from collections.abc import Iterator

from envscan.model.check import declare
from envscan.model.facts.machine import Host, Space
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Administrator, Fault
from envscan.rules.machine.words import GIB, MIB, size

IDS = {
    "shared-memory-small": """/dev/shm has less than 256 MiB free
        DataLoader workers and NCCL die with a bus error when it fills. Docker's default is 64 MiB.""",
    "disk-space-low": """A temporary or cache folder is nearly full
        Less than 256 MiB is free in the temporary folder, or less than 1 GiB in a cache for models and
        kernels.""",
    "open-files-limit": """The limit on open files is low
        It is below 1,024, or no more than that for a job with several GPUs.""",
    "locked-memory-limit": """The limit on locked memory is low
        It is below 1 GiB on a node with RDMA adapters, or at most 64 KiB elsewhere. It is a note unless
        the job has several GPUs, or one beside such an adapter.""",
}

LEAST_FREE = {"shared memory": 256 * MIB, "temporary": 256 * MIB, "cache": GIB}
USUAL_OPEN_FILES = 1024
OLD_LOCKED_MEMORY = 64 * 1024  # Linux's default before 5.16
LOCKED_MEMORY_FOR_RDMA = GIB


@declare(IDS, needs=("machine",))
def check(snapshot: Snapshot) -> Iterator[Fault]:
    if snapshot.machine.assumed:
        return
    host, job = snapshot.machine.host, snapshot.job
    trains = bool(job.node_only or job.gpus or snapshot.machine.gpus or snapshot.builds.torch)
    full = [space for space in host.limits.spaces if space.free < LEAST_FREE.get(space.use, 0)]
    if trains:
        yield from (_shared_memory(space, host) for space in full if space.use == "shared memory")
    if folders := [space for space in full if space.use != "shared memory"]:
        yield _low_space(folders)
    if host.platform == "linux":
        yield from _open_files(host, job.gpus)
        yield from _locked_memory(host, max(job.gpus, sum(gpu.visible for gpu in snapshot.machine.gpus)))


def _shared_memory(space: Space, host: Host) -> Fault:
    if space.size >= LEAST_FREE[space.use]:
        advice = "Remove what ended jobs have left in /dev/shm."
    elif host.container == "kubernetes":
        advice = "Mount an emptyDir volume with `medium: Memory` at /dev/shm."
    elif host.container:
        advice = "Start the container with --shm-size=8g or --ipc=host."
    else:
        advice = "Have it enlarged: mount -o remount,size=50% /dev/shm."
    return Fault(
        "shared-memory-small",
        "warning",
        f"/dev/shm has only {size(space.free)} of shared memory free, so DataLoader workers and NCCL can die "
        "with a bus error",
        evidence=(f"/dev/shm: {size(space.free)} free of {size(space.size)}",),
        advice=f"{advice} Until then, use num_workers=0.",
        owner="node",
    )


def _low_space(spaces: list[Space]) -> Fault:
    first, variables = spaces[0], " and ".join(space.variable for space in spaces)
    return Fault(
        "disk-space-low",
        "warning",
        f"The {first.use} folder {first.path} has only {size(first.free)} of space free, so downloads and "
        "compiled kernels can fail to be written",
        evidence=tuple(f"{space.path}: {size(space.free)} free of {size(space.size)}" for space in spaces),
        advice=f"Free some space, or point {variables} at a larger disk.",
        owner="node" if first.use == "temporary" else "environment",
    )


def _open_files(host: Host, gpus: int) -> Iterator[Fault]:
    soft, hard = host.limits.open_files, host.limits.open_files_hard
    # The usual limit serves one GPU; each further rank brings its own workers and sockets.
    if soft is None or not 0 <= soft < USUAL_OPEN_FILES + (gpus > 1):
        return
    wanted = 65536 if hard is None or hard < 0 else min(hard, 65536)
    can_raise = wanted > USUAL_OPEN_FILES
    yield Fault(
        "open-files-limit",
        "warning",
        f"A process may have only {soft} open files, and DataLoader workers use one for each shared tensor",
        evidence=(f"RLIMIT_NOFILE: soft {soft}, hard {'unlimited' if hard == -1 else hard}",),
        steps=() if can_raise else (Administrator("Raise the hard limit on open files (nofile) to 65536."),),
        advice=f"Run `ulimit -n {wanted}` before the job." if can_raise else "",
        owner="node",
    )


def _locked_memory(host: Host, gpus: int) -> Iterator[Fault]:
    soft, hard = host.limits.locked_memory, host.limits.locked_memory_hard
    if soft is None or not 0 <= soft < (LOCKED_MEMORY_FOR_RDMA if host.rdma else OLD_LOCKED_MEMORY + 1):
        return
    can_raise = hard is not None and (hard < 0 or hard >= LOCKED_MEMORY_FOR_RDMA)
    request = (
        "Lift the limit on locked memory for jobs: LimitMEMLOCK=infinity, or Docker's --ulimit memlock=-1."
    )
    yield Fault(
        "locked-memory-limit",
        "warning" if gpus > 1 or (host.rdma and gpus) else "info",
        f"Locked memory is limited to {size(soft)}, so NCCL cannot register its buffers with an RDMA adapter",
        evidence=(
            f"RLIMIT_MEMLOCK: {size(soft)}",
            f"RDMA adapters on this node: {'yes' if host.rdma else 'none'}",
        ),
        steps=() if can_raise else (Administrator(request),),
        advice="Run `ulimit -l hard` before the job." if can_raise else "",
        owner="node",
    )
