"""Reason from the loader's errors: which library a missing symbol or file belongs to."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from envscan.explain.diagnosis import Diagnosis
from envscan.explain.reading import Reading, file_name, owner
from envscan.knowledge import load

SYMBOL = re.compile(
    r"(?:undefined symbol:?|Symbol not found:|symbol not found in flat namespace) "
    r"['(]{0,2}(?P<symbol>[\w:]{2,600})"
    r"(?:, version (?P<version>lib[\w.+]{1,60}))?"
    r"|symbol (?P<versioned>\w{2,600}),? version \S{1,60} not defined in file (?P<file>lib[\w.+]{1,60})"
)
MISSING = re.compile(
    r"(?<![\w.+-])(?P<name>[\w.+-]{1,120}\.so[\d.]{0,20}): cannot open shared object file"
    r"|Library not loaded: \S{0,300}?(?P<dylib>lib[\w.+-]{1,100}\.dylib)"
)
_MANGLED = re.compile(r"_{0,2}Z(?:T[ISV]|GV)?(?:N[KR]{0,2})?(?:(St)|(\d{1,2})(\w+))")


def diagnose(reading: Reading) -> Iterator[Diagnosis]:
    for at, line in reading.output():
        if "ymbol" in line.text and (match := SYMBOL.search(line.text)):
            yield _missing_symbol(reading, at, match)
        elif "NCCL INFO" in line.text:
            continue  # NCCL tries optional plugins, and says so
        elif ("cannot open" in line.text or "not loaded" in line.text) and (
            match := MISSING.search(line.text)
        ):
            yield _missing_library(reading, at, match["name"] or match["dylib"])


def _row(table: str, name: str) -> dict[str, Any]:
    rows = load("explain-names")[table]
    return next((row for row in rows if name.startswith(tuple(row["prefixes"]))), {})


def library_of(symbol: str) -> str:
    """The library that should define a symbol; "" if the name does not tell."""
    namespaces = load("explain-names")["namespaces"]
    if mangled := _MANGLED.match(symbol):
        return str(namespaces.get("std" if mangled[1] else mangled[3][: int(mangled[2])], ""))
    if "::" in symbol:
        return str(namespaces.get(symbol.partition("::")[0], ""))
    # A forum may have eaten the leading underscores.
    rows = (_row("symbols", prefix + symbol) for prefix in ("", "_", "__"))
    return str(next(filter(None, rows), {"library": ""})["library"])


def _missing_symbol(reading: Reading, at: int, match: re.Match[str]) -> Diagnosis:
    symbol = match["symbol"] or match["versioned"]
    library = library_of(symbol) or match["version"] or match["file"] or ""
    provider = _row("libraries", library)
    binary = reading.binary_at(at)
    needer = file_name(binary) if binary and not binary.startswith(library or "\0") else ""
    package = owner(binary) or reading.package_at(at)
    if package == "nvidia":
        package = _row("libraries", needer).get("owner", "torch")
    who = package or needer or f"A compiled extension ({reading.suspects or 'the one being imported'})"
    commands, packages = [], [package]
    if provider.get("kind") == "torch" and package != "torch":
        id, packages = "extension-torch-mismatch", [package, "torch"]
        summary = f"{who} was compiled against another torch than the installed one"
        if re.search(r"(?:E|RK)Ss|__cxx11", symbol) and "Error" in symbol:
            summary += ", or for the other C++ ABI"
        note = (
            f"Keep torch, and install or rebuild {package or 'the extension'} "
            "for exactly this torch and CUDA."
        )
    elif provider.get("kind") == "torch":
        id, commands = "torch-libraries-mixed", [f"envscan which {library}.so"]
        summary = (
            f"torch loads a {library} of another torch: one left by an earlier installation, "
            "or found through LD_LIBRARY_PATH"
        )
        note = "Remove what is left of the other torch, or take its folder off LD_LIBRARY_PATH."
    elif provider.get("kind") == "python":
        id = "extension-python-mismatch"
        summary = f"{who} was compiled for another Python version than the one that runs it"
        note = "Install or rebuild it with this Python, and check PYTHONPATH."
    elif library:
        id, commands = "library-version-mismatch", [f"envscan which {shlex.quote(library)}"]
        named = provider.get("owner", library)
        packages = [provider.get("owner", ""), package]
        summary = (
            f"The {library} ({named}) that gets loaded is not the release that {needer or package or 'torch'}"
            f"{f' of {package}' if needer and package else ''} was built with"
        )
        note = _row("symbols", symbol).get("note", "")
        if not note:
            summary += ": another copy wins, through LD_LIBRARY_PATH or from a second package"
            note = f"Take the other {library} off LD_LIBRARY_PATH, or install the release that torch pins."
    else:
        id = "undefined-symbol"
        summary = f"{who} needs a symbol that the libraries loaded with it lack: they are of different builds"
        note = "Rebuild or reinstall it in this environment, and check LD_LIBRARY_PATH."
    diagnosis = reading.diagnosis(at, id, "environment", summary, note)
    if library:
        diagnosis.evidence.append(f"{symbol[:80]} belongs to {library}")
    diagnosis.packages = list(dict.fromkeys(filter(None, packages)))
    diagnosis.commands = commands or ["envscan"]
    diagnosis.confirmed_by = tuple(load("explain-names")["loader_checks"].split())
    return diagnosis


def _missing_library(reading: Reading, at: int, name: str) -> Diagnosis:
    provider = _row("libraries", name)
    kind, named = provider.get("kind", ""), provider.get("owner", "")
    package = reading.package_at(at)
    who = package or f"A compiled package ({reading.suspects or 'torch, or an extension such as dgl'})"
    packages = [package]
    if kind == "torch" and package != "torch":
        packages.append("torch")
        summary = f"{who} needs {name}, which the installed torch lacks: it was built for another torch"
        summary += " (a CUDA build, where this one is for the CPU)" if "cuda" in name else ""
        note = "Install the build that goes with this torch, and import torch before it."
    elif kind == "cuda":
        packages.append(named)
        summary = f"{who} needs {name} ({named}), which is not installed or not on LD_LIBRARY_PATH"
        summary += "" if package == "torch" else ": it was built for another CUDA version than the one here"
        note = (
            "Use the build for torch's CUDA version, or install that library "
            "in the version that the name shows."
        )
    elif kind == "driver":
        summary = (
            f"{name}, a part of the NVIDIA driver, is not found: the container "
            "has no GPUs, or the machine no driver"
        )
        note = "Run on a GPU node, with docker --gpus all or apptainer --nv."
    elif named:
        packages += [named] if kind == "package" else []
        summary = (
            f"{who} needs {name}, which is not installed or not on LD_LIBRARY_PATH: it comes with {named}"
        )
        note = "Install it in the version that the name shows."
    else:
        summary = f"{who} needs {name}, which is not installed or not on LD_LIBRARY_PATH"
        note = "Install the package that holds it, or add its folder to LD_LIBRARY_PATH."
    diagnosis = reading.diagnosis(at, "library-missing", "environment", summary, note)
    diagnosis.packages = list(dict.fromkeys(filter(None, packages)))
    diagnosis.commands = [f"envscan which {shlex.quote(name.lstrip('-'))}"]
    diagnosis.confirmed_by = tuple(load("explain-names")["loader_checks"].split())
    return diagnosis
