"""A scratch home and working folder for a child that imports from the target."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from envscan.model.facts.interpreter import Interpreter
from envscan.model.facts.snapshot import Snapshot
from envscan.model.redact.secrets import known_secrets, without_secrets
from envscan.model.variables import NO_CHECK
from envscan.sources.proofs.tasks import added_to_path
from envscan.system import children, interruptions
from envscan.system.inputs import Inputs

NO_TIME = "the scan ran out of time (see --timeout)"
_LONGEST_ERROR = 500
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
    " HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_MODULES_CACHE HF_DATASETS_CACHE SENTENCE_TRANSFORMERS_HOME"
)
_OURS = {"PYTHONDONTWRITEBYTECODE": "1", "HF_HUB_OFFLINE": "1", **NO_CHECK}
# A context on a GPU would take memory from a job that is running there.
_NO_GPUS = dict.fromkeys(("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), "-1")
_SEARCH_PATHS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONPATH", "PATH", "DGL_LIBRARY_PATH")
# Settings that decide what an import does: variable for their folder, default folder, file.
_SETTINGS = (("DGLDEFAULTDIR", ".dgl", "config.json"), ("KERAS_HOME", ".keras", "keras.json"))
# Where Hugging Face keeps models: under the first of these variables that is set.
_HUB_CACHES = {
    "TRANSFORMERS_CACHE": "",
    "HF_HUB_CACHE": "",
    "HUGGINGFACE_HUB_CACHE": "",
    "HF_HOME": "hub",
    "XDG_CACHE_HOME": "huggingface/hub",
    _HOMES[os.name == "nt"]: ".cache/huggingface/hub",
}

Hear = Callable[[children.Message], None] | None


class Sandbox:
    def __init__(
        self, snapshot: Snapshot, python: Interpreter, variables: Mapping[str, str], folder: str
    ) -> None:
        self.variables, self.folder = _redirected(snapshot, variables, folder), folder
        self.started = 0
        # What a child says is cached. A password that is a package's name stays: verdicts rest on those.
        software = snapshot.software()
        self._secrets = {each for each in known_secrets(variables, weak=True) if each.lower() not in software}
        self._python = [python.executable, *snapshot.job.python_flags, "-B"]
        self._order = {
            **_search_order(snapshot, python),
            "scratch": folder,
            "working_folder": snapshot.working_folder,
            "replaced": [
                each for each in (snapshot.working_folder, variables.get(_HOMES[os.name == "nt"])) if each
            ],
            "hub": {"cache": _hub_cache(snapshot, variables), "variables": list(_HUB_CACHES)},
            "our_variables": [*_HOMES, *_WRITE_TARGETS.split(), *_OURS, *_NO_GPUS],
        }

    def start(self, agent: str, order: Mapping[str, object], hear: Hear = None) -> children.Child:
        """For --deep, which needs the GPUs and a loopback connection."""
        return children.Child(self._command(agent, order), self.variables, self.folder, hear)

    def start_confined(self, agent: str, order: Mapping[str, object], hear: Hear = None) -> children.Child:
        """With no GPU, no network and nowhere else to write."""
        command = self._command(agent, order)
        return children.start_confined(command, self.variables | _NO_GPUS, self.folder, hear)

    def _command(self, agent: str, order: Mapping[str, object]) -> list[str]:
        self.started += 1
        path = os.path.join(self.folder, f"{agent}-{self.started}.json")
        with open(path, "w", encoding="ascii") as file:
            json.dump({**self._order, **order}, file)
        return [*self._python, children.agent("start"), agent, path]

    def one_line(self, text: str) -> str:
        """What a child said, for a report."""
        text = without_secrets(text, self._secrets)  # before a cut can hide one
        line = " ".join(text.split()).replace(self.folder, "~")
        return line if len(line) <= _LONGEST_ERROR else f"{line[: _LONGEST_ERROR - 160]} ... {line[-150:]}"

    def death(self, ended: children.Ended, output: str) -> str:
        last_words = self.one_line(output.strip().rpartition("\n")[2])
        return f"Python {ended.describe()}{': ' if last_words else ''}{last_words}"


@contextmanager
def sandbox(snapshot: Snapshot, python: Interpreter, variables: Mapping[str, str]) -> Iterator[Sandbox]:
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
        yield Sandbox(snapshot, python, variables, folder)
    finally:
        with interruptions.postponed():
            children.kill_all()
            if folder:
                shutil.rmtree(folder, ignore_errors=True)


def _hub_cache(snapshot: Snapshot, variables: Mapping[str, str]) -> str:
    places = (
        os.path.join(variables[name], rest) for name, rest in _HUB_CACHES.items() if variables.get(name)
    )
    return os.path.join(snapshot.working_folder, next(places, ""))


def _search_order(snapshot: Snapshot, python: Interpreter) -> dict[str, list[str]]:
    """What a child needs in order to import as the job would, without running the user's own files."""
    copies = snapshot.packages.distributions
    holds_packages = {
        copy.location for copy in copies if not copy.editable and copy.metadata.endswith("dist-info")
    }
    scripts = [os.path.dirname(script) for script in snapshot.job.scripts]
    first, last = added_to_path(snapshot)
    known = {entry.path for entry in python.path}
    project = [
        *(each for each in (*first, *last) if each not in known),
        *scripts,
        *(copy.editable for copy in copies if copy.editable),
    ]
    installed: list[str] = []
    for entry in python.path:
        users = (
            entry.origin in ("working folder", "editable", "PYTHONPATH") and entry.path not in holds_packages
        )
        (project if users else installed).append(entry.path)
    return {"first_on_path": first, "last_on_path": last, "project": project, "installed": installed}


def _redirected(snapshot: Snapshot, variables: Mapping[str, str], folder: str) -> dict[str, str]:
    targets = _WRITE_TARGETS.split()
    changed = {name: value for name, value in variables.items() if name not in targets}
    changed |= dict.fromkeys(_HOMES, folder)
    changed |= _OURS | {"NUMBA_CACHE_DIR": folder}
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
