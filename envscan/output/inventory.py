"""What a maintainer asks for next: the topics of torch's collect_env, and every package."""

from envscan.model.facts.cuda import Cuda
from envscan.model.facts.snapshot import Snapshot
from envscan.model.wording import joined


def system(snapshot: Snapshot) -> list[tuple[str, str]]:
    rows = _software(snapshot) + _machine(snapshot) + (_tools(snapshot.cuda) if snapshot.interpreter else [])
    return [(label, value) for label, value in rows if value]


def packages(snapshot: Snapshot) -> list[str]:
    lines = []
    for copy in sorted(snapshot.packages.distributions, key=lambda copy: copy.name):
        marks = joined(
            copy.status * (copy.status != "active"),
            copy.origin * (copy.origin != "environment"),
            copy.installer * (copy.installer not in ("pip", "uv")),
            copy.editable,
        )
        lines.append(f"{copy.name}=={copy.version}" + f"  ({marks})" * bool(marks))
    return lines


def conda_packages(snapshot: Snapshot) -> list[str]:
    return [f"{each.name} {each.version} {each.build} {each.channel}" for each in snapshot.packages.conda]


def import_path(snapshot: Snapshot) -> list[str]:
    entries = snapshot.interpreter.path if snapshot.interpreter else ()
    return [f"{entry.path}  ({entry.origin})" for entry in entries if entry.exists]


def _software(snapshot: Snapshot) -> list[tuple[str, str]]:
    rows = []
    if torch := snapshot.builds.torch:
        rows += [
            (
                "PyTorch version",
                joined(torch.version, torch.git_version and f"commit {torch.git_version[:12]}"),
            ),
            ("Debug build", _answer(torch.debug)),
            ("CUDA used to build PyTorch", torch.cuda or "none"),
            ("ROCm used to build PyTorch", torch.hip or "none"),
            ("XPU used to build PyTorch", torch.xpu),
            ("cuDNN used to build PyTorch", torch.cudnn),
            ("GPU code in PyTorch", " ".join(torch.architectures)),
            ("C++11 ABI", _answer(torch.cxx11_abi)),
            ("XNNPACK", _answer(torch.xnnpack)),
        ]
    if python := snapshot.interpreter:
        rows += [
            ("Python version", f"{python.version} ({python.implementation}, {python.bits}-bit)"),
            ("Python build", python.build or "unknown"),
            ("Python", f"{python.executable} ({python.kind}, managed by {snapshot.management.manager})"),
        ]
    return rows


def _machine(snapshot: Snapshot) -> list[tuple[str, str]]:
    machine = snapshot.machine
    host, driver = machine.host, machine.driver
    rows = [
        ("OS", joined(host.os, host.container, "WSL" * host.wsl)),
        ("Platform", joined(host.platform, host.kernel, host.architecture)),
        ("Libc", host.libc),
        ("CPU", joined(host.cpu, f"{host.usable_cpus} of {host.cpus} usable" * bool(host.cpus))),
        ("CPU features", " ".join(host.cpu_features)),
        ("Memory", _gibibytes(host.memory_limit or host.memory)),
        ("NVIDIA driver", joined(driver.version or "none", driver.cuda and f"up to CUDA {driver.cuda}")),
        ("CUDA devices visible", str(sum(gpu.visible_devices for gpu in machine.gpus)) * machine.counted),
        ("Other GPUs", machine.other_vendor),
    ]
    for gpu in machine.gpus:
        capability = gpu.capability and f"capability {gpu.capability}"
        marks = ("MIG" * gpu.mig, "hidden" * (not gpu.visible), "assumed" * machine.assumed)
        rows.append(
            (f"GPU {gpu.index}", joined(gpu.name or "no answer", capability, _gibibytes(gpu.memory), *marks))
        )
    return rows


def _tools(cuda: Cuda) -> list[tuple[str, str]]:
    rows = []
    for label, name in (("GCC", "gcc"), ("Clang", "clang"), ("CMake", "cmake"), ("nvcc", "nvcc")):
        tool = cuda.tool(name)
        rows.append((label, joined(tool.version, tool.path) if tool else "not on PATH"))
    rows += [("CUDA toolkit", joined(each.version, each.root)) for each in cuda.toolkits]
    for each in cuda.libraries:
        label = {"cudnn": "cuDNN"}.get(each.name, each.name.upper())
        rows.append((label, joined(each.version, each.path, "loaded by torch" * each.loaded)))
    return [*rows, ("ROCm", cuda.rocm), ("MIOpen", cuda.miopen)]


def _answer(value: bool | None) -> str:
    return "unknown" if value is None else "yes" if value else "no"


def _gibibytes(size: int) -> str:
    return f"{(size + (1 << 29)) >> 30} GiB" if size else ""
