"""What a plug-in imports to write a check. See docs/plugins.md."""

from envscan.checks import declare
from envscan.facts import Unchecked
from envscan.facts.snapshot import Snapshot
from envscan.findings import Administrator, DropPathEntry, Fault, Install, Reinstall, Remove, SetVariable
from envscan.knowledge import load as table

__all__ = ["Fault", "Snapshot", "Unchecked", "declare", "table"]
__all__ += ["Administrator", "DropPathEntry", "Install", "Reinstall", "Remove", "SetVariable"]
