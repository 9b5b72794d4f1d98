"""The bytecode that jobs write after a proof has passed.

On a full disk, Python may leave a file cut short, and then fails at each import of it (CPython issue 126606).
It renames each file into place, so one stamp serves a whole folder.
"""

import os
from collections.abc import Collection

from envscan.model.facts.interpreter import Interpreter
from envscan.model.facts.snapshot import Snapshot
from envscan.model.versions import numbers
from envscan.sources.proofs.means import Means
from envscan.system.inputs import Inputs


def folder_for(sources: str, inputs: Inputs, python: Interpreter) -> str:
    """Where Python keeps the bytecode of a folder of sources."""
    if (prefix := inputs.variable("PYTHONPYCACHEPREFIX")) and numbers(python.version) >= (3, 8):
        return inputs.absolute(prefix) + os.path.splitdrive(sources)[1]
    return os.path.join(sources, "__pycache__")


def is_whole(folders: Collection[str], snapshot: Snapshot, python: Interpreter, means: Means) -> bool:
    """Far cheaper than proving again, which every rank would do while the first ones write these files."""
    from envscan.sources.proofs.sandbox import sandbox

    try:
        with sandbox(snapshot, python, means.variables) as box:
            ended = box.start_confined("unmarshal", {"folders": list(folders)}).wait(means.deadline)
    except OSError:
        return False
    return {"whole": True} in ended.messages
