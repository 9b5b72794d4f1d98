"""torch and the packages that are built for it: which they are, and where their builds are published."""

import re
from typing import NamedTuple

from envscan.knowledge import matrix
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.snapshot import Snapshot
from envscan.model.versions import series
from envscan.repair.plan import Source

PARTNERS = ("torchvision", "torchaudio")
# PyPI has only their sources; data.pyg.org has wheels.
PYG = ("torch-scatter", "torch-sparse", "torch-cluster", "torch-spline-conv", "pyg-lib")
# With what their setup.py imports besides torch.
BUILT_HERE = {"flash-attn": ("packaging", "psutil", "ninja"), "mmcv": (), "mmcv-full": (), "deepspeed": ()}
ON_TORCH_INDEX = ("torch", *PARTNERS, "torchtext", "torchdata", "xformers", "torchao", "torchcodec")
# These import without a library for the exact torch; 0.9.1's DataLoader fails, and 2.1 to 2.3 do not import.
DGL_WITHOUT_ADAPTER = ">=1,<2.1"


class Torch(NamedTuple):
    """The torch that the environment will have."""

    version: str  # as torch.__version__ has it, without the local tag
    variant: str  # cpu, cu124, rocm6.2
    source: Source  # of its partners
    pin: str  # the specifier that holds it still


def is_dgl(name: str) -> bool:
    return name == "dgl" or name.startswith("dgl-cu")


def is_compiled(name: str) -> bool:
    return name in (*PARTNERS, *PYG, "xformers", "torchtext", "flash-attn", "mmcv", "mmcv-full") or is_dgl(
        name
    )


def is_variant(tag: str) -> bool:
    return bool(re.fullmatch(r"cpu|xpu|cu\d+|rocm[\d.]+", tag))


def published_at(snapshot: Snapshot, torch: Torch | None, copy: Distribution) -> Source:
    """The index of a build that has a local tag, which PyPI never holds."""
    tag = copy.local_version
    if copy.name in ON_TORCH_INDEX and is_variant(tag):
        return Source(index_url=matrix.torch_index(tag))
    if is_dgl(copy.name) and torch and (variant := dgl_variant(snapshot, copy)) != "cpu":
        return Source(links=matrix.dgl_source(copy.version, torch.version, variant)[1])
    if copy.name in PYG and torch and tag:
        return Source(links=pyg_page(torch))
    return Source(build=copy.name in PYG or copy.name in BUILT_HERE)


def dgl_variant(snapshot: Snapshot, copy: Distribution | None) -> str:
    build = snapshot.builds.dgl
    tag = copy and (copy.name.partition("-")[2] or copy.local_version)
    return tag if tag and is_variant(tag) else matrix.variant_of(build.cuda if build else "")


def pyg_page(torch: Torch) -> str:
    return f"https://data.pyg.org/whl/torch-{series(torch.version)}.0+{torch.variant or 'cpu'}.html"
