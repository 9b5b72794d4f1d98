"""The files in which single packages record their own build."""

import json
import re
from collections.abc import Callable
from functools import partial

from envscan.model.facts.builds import CompanionBuild, TorchBuild
from envscan.model.versions import major, numbers, series
from envscan.sources.python.builds import bitsandbytes
from envscan.sources.python.builds.binaries import in_order
from envscan.sources.python.builds.files import best_cuda, literals, text_of
from envscan.system.inputs import Inputs


def _value(source: str, key: str) -> str:
    """A version in a printed dictionary, whether as `'key': 'x'`, `('key', 'x')` or `['key'] = 'x'`."""
    found = re.search(rf"""['"]{key}['"](?:[:,]|\] =) *['"]([\w.]+)['"]""", source)
    return found[1] if found else ""


def _xformers(inputs: Inputs, build: CompanionBuild) -> CompanionBuild:
    try:
        record = json.loads(text_of(inputs, build.root, "cpp_lib.json"))["version"]
        torch, cuda = record["torch"], record.get("cuda")
    except (ValueError, LookupError, TypeError, RecursionError):
        return build
    if isinstance(torch, str) and numbers(torch):
        build = build._replace(torch=torch, torch_source="its cpp_lib.json")
    if type(cuda) is int and 0 < cuda < 10_000 and build.accelerator != "cpu":  # 1201 is 12.1
        build = build._replace(accelerator="cuda", cuda=best_cuda(build.cuda, f"{cuda // 100}.{cuda % 100}"))
    return build


def _deepspeed(inputs: Inputs, build: CompanionBuild) -> CompanionBuild:
    """Its record binds only operators that were compiled at installation; the rest compile on first use."""
    source = text_of(inputs, build.root, "git_version_info_installed.py")
    torch, cuda = _value(source, "version"), _value(source, "cuda_version")
    if not re.search(r"^installed_ops *=.*True", source, re.MULTILINE) or not major(torch):
        return build
    build = build._replace(torch=torch, torch_source="its git_version_info_installed.py")
    return build._replace(accelerator="cuda", cuda=cuda) if major(cuda) else build


def _tensorflow(inputs: Inputs, build: CompanionBuild) -> CompanionBuild:
    source = text_of(inputs, build.root, "python", "platform", "build_info.py")
    cuda = _value(source, "cuda_version")
    if not re.search(r"is_cuda_build\W+True", source):
        return build._replace(accelerator="cpu") if "is_cuda_build" in source else build
    if "_" in cuda:  # on Windows it is the end of the DLL's name: 64_112
        cuda = f"{cuda[3:-1]}.{cuda[-1]}"
    return build._replace(
        accelerator="cuda",
        cuda=series(cuda),
        cudnn=_value(source, "cudnn_version").removeprefix("64_"),
        architectures=tuple(in_order(_tensorflow_code(source))),
    )


def _tensorflow_code(source: str) -> list[str]:
    """In its build settings, `compute_90` asks for the cubin as well as the PTX."""
    named = re.findall(r"\b(sm|compute)_(\d{2,3}[af]?)\b", source)
    return [f"{kind}_{number}" for each, number in named for kind in (each, "sm")]


def _onnxruntime(inputs: Inputs, build: CompanionBuild) -> CompanionBuild:
    cuda = literals(text_of(inputs, build.root, "capi", "build_and_package_info.py")).get("cuda_version", "")
    return build._replace(accelerator="cuda", cuda=best_cuda(build.cuda, cuda)) if numbers(cuda) else build


def readers(torch: TorchBuild | None, platform: str) -> dict[str, Callable[..., CompanionBuild]]:
    """By module. Each takes the inputs and a build, and refines that."""
    return {
        "bitsandbytes": partial(bitsandbytes.refine, torch=torch, platform=platform),
        "deepspeed": _deepspeed,
        "onnxruntime": _onnxruntime,
        "tensorflow": _tensorflow,
        "xformers": _xformers,
    }
