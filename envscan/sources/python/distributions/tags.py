"""Whether a wheel's tags suit the target. packaging.tags lists platforms for the running Python only."""

from collections.abc import Sequence
from functools import cache

from packaging import tags

from envscan.model.facts.interpreter import Interpreter
from envscan.model.versions import compare

_LEGACY_GLIBC = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}
_FAT_BINARIES = ("universal2", "universal", "intel")
_WINDOWS = {"amd64": "win_amd64", "arm64": "win_arm64"}


def fit(wheel_tags: Sequence[str], python: Interpreter) -> bool:
    if not wheel_tags or python.implementation != "cpython":
        return True
    supported = _pythons_and_abis(python.version_info, python.abi_flags)
    try:
        parsed = [tag for text in wheel_tags for tag in tags.parse_tag(text)]
    except ValueError:
        return True
    return any((tag.interpreter, tag.abi) in supported and _runs_on(tag.platform, python) for tag in parsed)


@cache
def _pythons_and_abis(version: tuple[int, int], flags: str) -> frozenset[tuple[str, str]]:
    own = f"cp{version[0]}{version[1]}"
    abis = [own + flags, f"{own}m"] if version < (3, 8) else [own + flags]  # Windows reports no flags
    every = [*tags.cpython_tags(version, abis, ["any"]), *tags.compatible_tags(version, own, ["any"])]
    return frozenset((tag.interpreter, tag.abi) for tag in every)


def _runs_on(platform: str, python: Interpreter) -> bool:
    machine = python.machine.lower()
    if platform == "any":
        return True
    if python.platform == "win32":
        return platform == ("win32" if python.bits == 32 else _WINDOWS.get(machine, platform))
    if python.platform == "darwin":
        return platform.startswith("macosx") and platform.endswith((machine, *_FAT_BINARIES))
    if python.platform != "linux" or python.bits == 32:
        return True
    family, _, rest = platform.partition("_")
    if "linux" not in family or not platform.endswith(machine):
        return False
    if not python.libc.startswith("glibc") or family == "linux":
        return True
    needed = _LEGACY_GLIBC.get(family) or ".".join(rest.split("_")[:2])
    return family != "musllinux" and compare(needed, python.libc.split()[-1]) <= 0
