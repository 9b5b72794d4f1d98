"""Every copy of a module or shared library, in search order."""

from envscan.engine.examine import examine
from envscan.model.errors import ScanError
from envscan.model.facts.distributions import normalise
from envscan.model.facts.snapshot import Snapshot
from envscan.model.request import Request
from envscan.output import which as output
from envscan.sources.native import which as libraries
from envscan.sources.python.imports import which as modules
from envscan.system.inputs import Inputs


def which(name: str, request: Request, as_json: bool) -> tuple[str, bool]:
    """The answer, and whether any copy can be used."""
    is_dll = name.lower().endswith((".dll", ".pyd"))
    is_library = is_dll or libraries.is_library_name(name)
    is_module = all(part.isidentifier() for part in name.replace("-", "_").split("."))
    if "/" in name or "\\" in name or not (is_library or is_module):
        raise ScanError(
            f"{name!r} names neither a module nor a shared library", "try torch, or libcudnn.so.9"
        )
    snapshot = examine(request._replace(confirm=False)).snapshot
    inputs = Inputs(request.variables, request.working_folder)
    assert snapshot.interpreter is not None
    if is_library and is_dll != (snapshot.interpreter.platform == "win32"):
        raise ScanError(f"{name} is no library of this system", "a DLL is for Windows, and a .so file is not")
    search, name = (libraries.search, name) if is_library else (modules.search, _import_name(name, snapshot))
    result = search(inputs, snapshot, name)
    return output.render(result, snapshot.interpreter.executable, as_json), bool(result.winner)


def _import_name(name: str, snapshot: Snapshot) -> str:
    """scikit-learn can only mean the distribution, so its module is looked up."""
    copy = snapshot.installed().get(normalise(name)) if "-" in name else None
    return copy.main_imports[0] if copy and copy.main_imports else name.replace("-", "_")
