"""A scratch home and working folder for a child that imports from the target."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from envscan.model.facts.snapshot import Snapshot
from envscan.system import interruptions
from envscan.system.inputs import Inputs

_HOMES = (
    "HOME",
    "USERPROFILE",
    "TMPDIR",
    "TEMP",
    "TMP",
    *(("APPDATA", "LOCALAPPDATA") if os.name == "nt" else ()),
)
# Each of these would lead an import's writes back out of the scratch home.
_WRITE_TARGETS = (
    "XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME HF_HOME TORCH_HOME KERAS_HOME MPLCONFIGDIR"
    " TRITON_CACHE_DIR TORCH_EXTENSIONS_DIR TORCHINDUCTOR_CACHE_DIR TRANSFORMERS_CACHE DGLDEFAULTDIR"
)
_SEARCH_PATHS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONPATH", "PATH", "DGL_LIBRARY_PATH")
# Settings that decide what an import does: variable for their folder, default folder, file.
_SETTINGS = (("DGLDEFAULTDIR", ".dgl", "config.json"), ("KERAS_HOME", ".keras", "keras.json"))


class Sandbox(NamedTuple):
    variables: dict[str, str]
    folder: str


@contextmanager
def sandbox(snapshot: Snapshot, variables: Mapping[str, str]) -> Iterator[Sandbox]:
    """The job's variables, changed so that nothing is written outside. Raises OSError if there is no room."""
    folder = ""
    try:
        with interruptions.postponed():
            folder = tempfile.mkdtemp(prefix="envscan-")
        home = variables.get("USERPROFILE" if os.name == "nt" else "HOME", "")
        inputs = Inputs(variables, snapshot.working_folder)
        for variable, default, file in _SETTINGS:
            data = inputs.read_bytes(
                os.path.join(variables.get(variable) or os.path.join(home, default), file)
            )
            if data is not None:
                os.mkdir(os.path.join(folder, default))
                with open(os.path.join(folder, default, file), "wb") as copy:
                    copy.write(data)
        yield Sandbox(_redirected(snapshot, variables, folder), folder)
    finally:
        with interruptions.postponed():
            if folder:
                shutil.rmtree(folder, ignore_errors=True)


def _redirected(snapshot: Snapshot, variables: Mapping[str, str], folder: str) -> dict[str, str]:
    targets = _WRITE_TARGETS.split()
    changed = {name: value for name, value in variables.items() if name not in targets}
    changed |= dict.fromkeys(_HOMES, folder)
    changed |= {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": folder, "HF_HUB_OFFLINE": "1"}
    python = snapshot.interpreter
    if python and python.user_site:
        levels = 2 if python.platform == "win32" else 3  # BASE/PythonXY or BASE/lib/pythonX.Y
        changed["PYTHONUSERBASE"] = os.path.normpath(os.path.join(python.user_site, *[os.pardir] * levels))
    for name in _SEARCH_PATHS:
        if variables.get(name):
            entries = variables[name].split(os.pathsep)
            changed[name] = os.pathsep.join(_anchored(entry, snapshot.working_folder) for entry in entries)
    if variables.get("LD_PRELOAD"):
        entries = variables["LD_PRELOAD"].replace(":", " ").split()
        changed["LD_PRELOAD"] = ":".join(
            _anchored(entry, snapshot.working_folder) if "/" in entry else entry for entry in entries
        )
    return changed


def _anchored(entry: str, working_folder: str) -> str:
    return entry if entry.startswith("$") else os.path.join(working_folder, entry)
