"""What a plug-in imports to write a check. See docs/plugins.md."""

from envscan.knowledge import load as table
from envscan.model.check import declare
from envscan.model.facts import Unchecked
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Administrator, DropPathEntry, Fault, Install, Reinstall, Remove, SetVariable

__all__ = ["Fault", "Snapshot", "Unchecked", "declare", "table"]
__all__ += ["Administrator", "DropPathEntry", "Install", "Reinstall", "Remove", "SetVariable"]
