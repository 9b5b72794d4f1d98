"""The agent's messages about each GPU, turned into facts."""

from collections.abc import Mapping
from typing import Any

from envscan.model.facts import Unchecked
from envscan.model.facts.machine import FailedCall, Gpu, GpuProcess, Health, MigInstance, Selection
from envscan.sources.machine import kernel, visible

FUNCTION_NOT_FOUND = 13
NOT_OFFERED = (3, FUNCTION_NOT_FOUND)
NOT_PERMITTED = (4, 17)
MOST_GPUS = 256
TOPICS = {
    "capability": "compute capability",
    "uncorrected_ecc": "ECC errors",
    "remapped_rows": "row remapping",
    "clock_events": "slowdown",
    "processes": "other processes",
}


def assemble(
    said: Mapping[str | int, dict[str, Any]], variables: Mapping[str, str], unchecked: list[Unchecked]
) -> tuple[tuple[Gpu, ...], Selection | None]:
    value = variables.get("CUDA_VISIBLE_DEVICES")
    seen_by_cuda = said.get("libcuda", {}).get("devices", [])
    count = min(said.get("nvml", {}).get("count", 0), MOST_GPUS)
    if not count:  # Jetson, and containers that were given libcuda alone
        if seen_by_cuda:
            unchecked.append(Unchecked("GPU health", "NVML does not list the GPUs that CUDA sees"))
        gpus = tuple(
            Gpu(name, _capability(capability), _uuid(uuid), memory, index=index)
            for index, (name, uuid, memory, capability) in enumerate(seen_by_cuda)
        )
        return gpus, None if value is None else visible.parse(value)[1]
    gpus = tuple(_gpu(index, said.get(index, {})) for index in range(count))
    selection = None
    if value is not None:
        gpus, selection = visible.select(value, gpus)
        by_index = not value.strip().startswith(("GPU-", "MIG-"))
        if by_index and variables.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
            gpus = _in_cuda_order(gpus, [_uuid(device[1]) for device in seen_by_cuda], unchecked)
    own = [said.get(gpu.index, {}) for gpu in gpus if gpu.visible and not gpu.health.failed]
    if topics := [topic for fact, topic in TOPICS.items() if any(each.get(fact) is None for each in own)]:
        unchecked.append(Unchecked(f"GPU {', '.join(topics)}", "the driver did not tell"))
    return _with_xids(gpus, unchecked), selection


def _gpu(index: int, facts: Mapping[str, Any]) -> Gpu:
    failed = FailedCall(*facts["failed"]) if "failed" in facts else None
    permitted = not (failed and failed.code in NOT_PERMITTED)
    rows, retirement = facts.get("remapped_rows"), facts.get("retirement_pending")
    health = Health(
        failed=failed if failed and failed.code not in NOT_OFFERED else None,
        memory_used=facts.get("memory_used"),
        processes=tuple(
            GpuProcess(pid, size, kernel.process_user(pid)) for pid, size in facts.get("processes", ())
        ),
        compute_mode=facts.get("compute_mode"),
        uncorrected_ecc=facts.get("uncorrected_ecc"),
        retirement_pending=None if retirement is None else bool(retirement),
        remap_pending=bool(rows[2]) if rows else None,
        remap_failed=bool(rows[3]) if rows else None,
        clock_events=facts.get("clock_events"),
        fabric_state=facts.get("fabric_state"),
        fabric_status=facts.get("fabric_status", 0),
        nvlinks=tuple(facts.get("nvlinks", ())),
    )
    return Gpu(
        name=facts.get("name", ""),
        capability=_capability(facts.get("capability")),
        uuid=facts.get("uuid", ""),
        memory=facts.get("memory", 0),
        visible=permitted,
        index=index,
        bus_id=facts.get("bus_id", ""),
        permitted=permitted,
        mig="mig_instances" in facts,
        mig_instances=tuple(MigInstance(*instance) for instance in facts.get("mig_instances", ())),
        health=health,
    )


def _in_cuda_order(gpus: tuple[Gpu, ...], uuids: list[str], unchecked: list[Unchecked]) -> tuple[Gpu, ...]:
    """CUDA numbers unlike GPUs fastest first and NVML by slot, so only CUDA knows what an index means."""
    chosen = sum(gpu.visible for gpu in gpus)
    if (
        len({gpu.name for gpu in gpus if gpu.name}) < 2
        or chosen in (0, len(gpus))
        or any(gpu.mig for gpu in gpus)
    ):
        return gpus
    if len(uuids) == chosen and set(uuids) <= {gpu.uuid for gpu in gpus}:
        return tuple(gpu._replace(visible=gpu.uuid in uuids) for gpu in gpus)
    why = "the GPUs differ and CUDA did not say how it numbers them, so the order of their slots is assumed"
    unchecked.append(Unchecked("which GPUs CUDA_VISIBLE_DEVICES names", why))
    return gpus


def _with_xids(gpus: tuple[Gpu, ...], unchecked: list[Unchecked]) -> tuple[Gpu, ...]:
    xids = kernel.recent_xids()
    if xids is None:
        unchecked.append(Unchecked("Xid errors", "this user cannot read the kernel's log"))
        return gpus
    return tuple(
        gpu._replace(health=gpu.health._replace(xids=xids.get(kernel.slot(gpu.bus_id), ()))) for gpu in gpus
    )


def _capability(pair: list[int | None] | None) -> str:
    return f"{pair[0]}.{pair[1] or 0}" if pair and pair[0] else ""


def _uuid(digits: str) -> str:
    parts = (digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:])
    return "GPU-" + "-".join(parts) if digits.strip("0") else ""
