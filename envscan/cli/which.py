"""`envscan which`: every copy of a module or shared library, in search order, and why the winner wins."""

import argparse
import json

from envscan.cli.options import add_target_options, request_from
from envscan.cli.output import print_text
from envscan.engine.examine import examine
from envscan.model.codec import encode
from envscan.model.errors import ScanError
from envscan.model.facts.distributions import normalise
from envscan.model.facts.snapshot import Snapshot
from envscan.model.redact.secrets import scrubbed
from envscan.model.report import SCHEMA_VERSION
from envscan.model.wording import printable
from envscan.output.which import library_lines, module_lines
from envscan.sources.native import which as libraries
from envscan.sources.python.imports import which as modules
from envscan.system.inputs import Inputs

NOT_FOUND = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", help="a module (torch, torch.nn) or a library (libcudnn.so.9)"
    )
    add_target_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.epilog = "exit status: 0 found, 1 not found, 2 could not search"


def run(arguments: argparse.Namespace) -> int:
    name = arguments.name
    is_dll = name.lower().endswith((".dll", ".pyd"))
    is_library = is_dll or libraries.is_library_name(name)
    if "/" in name or "\\" in name or not (is_library or _is_module_name(name.replace("-", "_"))):
        raise ScanError(
            f"{name!r} names neither a module nor a shared library", "try torch, or libcudnn.so.9"
        )
    request = request_from(arguments)._replace(confirm=False)
    snapshot = examine(request).snapshot
    inputs = Inputs(request.variables, request.working_folder)
    result: modules.ModuleSearch | libraries.LibrarySearch
    assert snapshot.interpreter is not None
    if not is_library:
        result = modules.search(inputs, snapshot, _import_name(name, snapshot))
        lines = module_lines(result, snapshot.interpreter.executable)
    elif is_dll != (snapshot.interpreter.platform == "win32"):
        raise ScanError(f"{name} is no library of this system", "a DLL is for Windows, and a .so file is not")
    else:
        result = libraries.search(inputs, snapshot, name)
        lines = library_lines(result)
    if arguments.json:
        head = {"schema_version": SCHEMA_VERSION, "kind": "library" if is_library else "module"}
        print_text(json.dumps(head | scrubbed(encode(result)), indent=2) + "\n")
    else:
        print_text("".join(f"{printable(line)}\n" for line in scrubbed(lines)))
    return 0 if result.winner else NOT_FOUND


def _is_module_name(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def _import_name(name: str, snapshot: Snapshot) -> str:
    """scikit-learn can only mean the distribution, so its module is looked up."""
    if "-" not in name:
        return name
    copy = snapshot.installed().get(normalise(name))
    return copy.main_imports[0] if copy and copy.main_imports else name.replace("-", "_")
