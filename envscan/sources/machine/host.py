"""The operating system, processor, memory and limits."""

import os
import sys
import threading
from collections.abc import Iterator, Mapping
from glob import glob
from typing import Any, Literal

from envscan.model.facts import Unchecked
from envscan.model.facts.job import Job
from envscan.model.facts.machine import Host, Limits, Space
from envscan.system.folders import upwards
from envscan.system.inputs import head

PCI_DEVICES = "/sys/bus/pci/devices"
VENDORS = {"0x10de": "NVIDIA", "0x1002": "AMD", "0x8086": "Intel", "0x1da3": "Intel"}  # the last is Gaudi's
# Display controllers, and processing accelerators such as the MI300.
GPU_CLASSES = {"NVIDIA": ("0x03",), "AMD": ("0x03", "0x12"), "Intel": ("0x03", "0x12")}
CPU_FEATURES = ("avx", "avx2", "avx512f", "avx512_bf16", "amx_tile", "asimd", "sve", "bf16")
CACHE_VARIABLES = (
    "HF_HOME",
    "TORCH_HOME",
    "TRITON_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
)
CONTAINER_MARKS = {"/.singularity.d": "apptainer", "/run/.containerenv": "podman", "/.dockerenv": "docker"}
SECONDS_FOR_DISKS = 1.0


def describe(variables: Mapping[str, str]) -> Host:
    host = _linux(variables) if sys.platform == "linux" else _other_system()
    cpus = os.cpu_count() or 0
    return host._replace(
        platform=sys.platform,
        cpus=cpus,
        usable_cpus=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cpus,
        memory_limit=min((limit for limit in _cgroup_memory_limits() if limit < host.memory), default=None),
    )


def limits(variables: Mapping[str, str], job: Job, unchecked: list[Unchecked]) -> Limits:
    spaces: list[Space] = []
    # A dead network mount blocks for ever, and must not take the GPUs' results with it.
    reader = threading.Thread(target=lambda: spaces.extend(_spaces(variables, job)), daemon=True)
    reader.start()
    reader.join(SECONDS_FOR_DISKS)
    if reader.is_alive():
        unchecked.append(Unchecked("free space", "a temporary or cache folder's file system does not answer"))
    if sys.platform == "win32":
        return Limits(spaces=tuple(spaces))
    import resource

    pairs = resource.getrlimit(resource.RLIMIT_NOFILE) + resource.getrlimit(resource.RLIMIT_MEMLOCK)
    values: list[Any] = [-1 if each == resource.RLIM_INFINITY else each for each in pairs]
    return Limits(*values)._replace(spaces=tuple(spaces))


def read(path: str, limit: int = 8192) -> str:
    return head(path, limit).decode("utf-8", "replace").strip()


def cards(devices: str = PCI_DEVICES) -> dict[str, tuple[str, ...]]:
    """The addresses of GPUs by vendor, but for those set aside for virtual machines."""
    found: dict[str, tuple[str, ...]] = {}
    for address in sorted(glob("*", root_dir=devices)):
        vendor = VENDORS.get(read(f"{devices}/{address}/vendor"))
        if (
            vendor
            and not (vendor == "Intel" and address.startswith("0000:00:"))  # part of the processor
            and read(f"{devices}/{address}/class").startswith(GPU_CLASSES[vendor])
            and "vfio" not in os.path.basename(os.path.realpath(f"{devices}/{address}/driver"))
        ):
            found[vendor] = (*found.get(vendor, ()), address)
    return found


def _linux(variables: Mapping[str, str]) -> Host:
    if sys.platform == "win32":
        raise OSError("this is not Linux")
    system = os.uname()
    release = _fields(read("/etc/os-release") or read("/usr/lib/os-release"), "=")
    cpu = _fields(read("/proc/cpuinfo", 4096).partition("\n\n")[0], ":")
    features = (cpu.get("flags") or cpu.get("Features", "")).split()
    # Not psutil, whose import takes a tenth of a repeat scan's time.
    kilobytes = _fields(read("/proc/meminfo", 4096), ":").get("MemTotal", "").partition(" ")[0]
    on_bus = cards()
    try:
        libc = os.confstr("CS_GNU_LIBC_VERSION") or ""
    except (OSError, ValueError):  # musl
        libc = ""
    return Host(
        name=system.nodename,
        os=release.get("PRETTY_NAME", "Linux").strip("\"'"),
        kernel=system.release,
        architecture=system.machine,
        libc=libc,
        cpu=cpu.get("model name") or cpu.get("cpu", ""),
        cpu_features=tuple(feature for feature in CPU_FEATURES if feature in features),
        memory=int(kilobytes) << 10 if kilobytes.isdecimal() else 0,
        container=_container(variables),
        wsl="microsoft" in system.release.lower(),
        rdma=bool(glob("/sys/class/infiniband/*")),
        nvidia_cards=on_bus.get("NVIDIA", ()),
        amd_cards=on_bus.get("AMD", ()),
        intel_cards=on_bus.get("Intel", ()),
    )


def _other_system() -> Host:
    import platform

    import psutil

    system = platform.uname()
    is_mac = sys.platform == "darwin"
    name = f"macOS {platform.mac_ver()[0]}" if is_mac else f"{system.system} {system.release}"
    kernel = system.version if sys.platform == "win32" else system.release
    memory = psutil.virtual_memory().total
    return Host(
        system.node, name, kernel=kernel, architecture=system.machine, cpu=system.processor, memory=memory
    )


def _container(variables: Mapping[str, str]) -> str:
    if "KUBERNETES_SERVICE_HOST" in variables:
        return "kubernetes"
    for marker, kind in CONTAINER_MARKS.items():
        if os.path.exists(marker):
            return kind
    return "enroot" if "ENROOT_PID" in variables else read("/run/systemd/container")


def _cgroup_memory_limits() -> Iterator[int]:
    for line in read("/proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers not in ("", "memory"):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for enclosing in upwards(group):
            limit = read(f"/sys/fs/cgroup/{controllers}{enclosing}/{name}")
            if limit.isdecimal():
                yield int(limit)


def _spaces(variables: Mapping[str, str], job: Job) -> Iterator[Space]:
    if sys.platform == "linux" and os.path.isdir("/dev/shm"):
        yield from _space("shared memory", "/dev/shm", "")
    name = "TEMP" if sys.platform == "win32" else "TMPDIR"
    temporary = variables.get(name, "")
    yield from _space("temporary", temporary if os.path.isdir(temporary) else "/tmp", name)
    if job.node_only:
        return
    home = variables.get("HOME") or variables.get("USERPROFILE")
    if cache := variables.get("XDG_CACHE_HOME") or (home and os.path.join(home, ".cache")):
        yield from _space("cache", cache, "XDG_CACHE_HOME")
    for name in CACHE_VARIABLES:
        if variables.get(name):
            yield from _space("cache", variables[name], name)


def _space(use: Literal["shared memory", "temporary", "cache"], path: str, variable: str) -> Iterator[Space]:
    folder = next(filter(os.path.exists, upwards(os.path.abspath(path))), path)
    try:
        total, free = _disk_bytes(folder)
    except (OSError, ValueError):
        return
    if total and os.access(folder, os.W_OK):  # a read-only image is always full
        yield Space(use, path, total, free, variable)


def _disk_bytes(folder: str) -> tuple[int, int]:
    if sys.platform == "linux":
        disk = os.statvfs(folder)
        return disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize
    import psutil

    usage = psutil.disk_usage(folder)
    return usage.total, usage.free


def _fields(text: str, separator: str) -> dict[str, str]:
    pairs = (line.partition(separator) for line in text.splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}
