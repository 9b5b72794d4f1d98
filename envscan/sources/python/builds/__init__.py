"""How torch, DGL and their companions were built. Nothing is imported, and no large binary is read whole."""

from envscan.model.facts.builds import Builds
from envscan.model.facts.snapshot import Snapshot
from envscan.sources.python.builds.companions import read_companions
from envscan.sources.python.builds.dgl import read_dgl
from envscan.sources.python.builds.torch import read_torch
from envscan.system.inputs import Inputs


def probe(inputs: Inputs, snapshot: Snapshot) -> Builds:
    torch = read_torch(inputs, snapshot)
    return Builds(torch, read_dgl(inputs, snapshot), tuple(read_companions(inputs, snapshot, torch)))
