"""The CUDA libraries that torch loads, and the toolchain that builds its extensions."""

from envscan.facts.snapshot import Snapshot
from envscan.rules import Results


def check(snapshot: Snapshot) -> Results:
    torch = snapshot.builds.torch
    if torch and torch.accelerator == "cuda" and torch.cuda:
        from envscan.rules.cuda import libraries, toolchain

        yield libraries.check(snapshot, torch)
        yield toolchain.check(snapshot, torch)
