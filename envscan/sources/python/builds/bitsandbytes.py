"""bitsandbytes ships one library for each CUDA version, and picks by torch's."""

import os
import re

from envscan.knowledge.matrix import cuda_of
from envscan.model.facts.builds import CompanionBuild, TorchBuild
from envscan.model.versions import compare, major, numbers, series
from envscan.sources.python.builds.binaries import libraries_in, read_binary
from envscan.sources.python.builds.files import text_of
from envscan.system.inputs import Inputs


def refine(inputs: Inputs, build: CompanionBuild, torch: TorchBuild | None, platform: str) -> CompanionBuild:
    pattern = re.compile(r"libbitsandbytes_cuda(\d{2,3})" + (r"\.dll" if platform == "win32" else r"\.so"))
    shipped = {
        cuda_of(f"cu{found[1]}"): path
        for path in libraries_in(inputs, build.root)
        if (found := pattern.fullmatch(os.path.basename(path)))
    }
    if not shipped:
        return build._replace(accelerator="cpu")
    build = build._replace(accelerator="cuda", cuda="", cuda_variants=tuple(sorted(shipped, key=numbers)))
    loader = text_of(inputs, build.root, "cextension.py")
    setup = text_of(inputs, build.root, "cuda_setup", "main.py")
    if not (torch and torch.cuda and "BNB_CUDA_VERSION" in loader + setup):
        return build  # early releases pick by the CUDA runtime that they find on the machine
    build = build._replace(
        cuda_match="major" if "_find_cuda_libs" in loader else "minor",
        cuda_override=inputs.variable("BNB_CUDA_VERSION") or "",
    )
    cuda = _choice(build, series(torch.cuda))
    if cuda not in shipped:
        return build
    binary = read_binary(inputs, shipped[cuda])
    return build._replace(
        cuda=cuda, library=binary.path, architectures=binary.architectures, ptx_cuda=binary.ptx_cuda
    )


def _choice(build: CompanionBuild, wanted: str) -> str:
    if build.cuda_override:
        return cuda_of(f"cu{build.cuda_override}")
    if build.cuda_match == "minor":
        return wanted
    family = [cuda for cuda in build.cuda_variants if major(cuda) == major(wanted)]
    older = [cuda for cuda in family if compare(cuda, wanted) <= 0]
    return older[-1] if older else family[0] if family else wanted
