"""Reason from the loader's errors: which library a missing symbol or file belongs to."""

import re
from collections.abc import Iterator

from envscan.explain.diagnosis import Diagnosis, reasoned
from envscan.knowledge import load, matrix, owners
from envscan.model.versions import numbers, series
from envscan.sources.pasted.paste import Paste
from envscan.sources.pasted.paths import file_name, owner_of_binary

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


def diagnose(paste: Paste) -> Iterator[Diagnosis]:
    for at, (_, text, *_) in paste.output():
        if "ymbol" in text and (match := SYMBOL.search(text)):
            diagnosis = _missing_symbol(paste, at, match)
        elif "NCCL INFO" in text:
            continue  # NCCL tries optional plugins, and says so
        elif ("cannot open" in text or "not loaded" in text) and (match := MISSING.search(text)):
            diagnosis = _missing_library(paste, at, match["name"] or match["dylib"])
        else:
            continue
        diagnosis.confirmed_by = owners.names("loader_checks")
        yield diagnosis


def _missing_symbol(paste: Paste, at: int, match: re.Match[str]) -> Diagnosis:
    symbol = match["symbol"] or match["versioned"]
    library, note = owners.library_of(symbol)
    library = library or match["version"] or match["file"] or ""
    kind, provider = owners.of_library(library)
    binary = paste.binary_at(at)
    needer = file_name(binary) if binary and not binary.startswith(library or "\0") else ""
    package = owner_of_binary(binary) or paste.package_at(at)
    if package == "nvidia":
        package = owners.of_library(needer).name or "torch"
    if kind == "torch":
        key = "torch-libraries-mixed" if package == "torch" else "extension-torch-mismatch"
    elif kind == "python":
        key = "extension-python-mismatch"
    else:
        key = "library-version-mismatch" if library else "undefined-symbol"
    diagnosis = reasoned(
        key,
        package=package,
        library=library,
        provider=provider,
        named=provider or library,
        who=package or needer or f"A compiled extension ({paste.extensions or 'the one being imported'})",
        user=" of ".join(filter(None, (needer, package))) or "torch",
        abi=re.search(r"(?:E|RK)Ss|__cxx11", symbol) and "Error" in symbol,
        known=note,
    ).resting_on(paste, at)
    if library:
        diagnosis.evidence.append(f"{symbol[:80]} belongs to {library}")
    return diagnosis


def _missing_library(paste: Paste, at: int, library: str) -> Diagnosis:
    (kind, provider), package = owners.of_library(library), paste.package_at(at)
    is_special = kind in ("cuda", "driver") or (kind == "torch" and package != "torch")
    stem, _, version = library.partition(".so")
    cuda = version.strip(".") if stem in load("native")["libraries"]["follow_cuda"] else ""
    major = numbers(cuda)[0] if numbers(cuda) else 0
    if stem in owners.names("split_off_torch"):
        kind = "split"
    return reasoned(
        f"library-missing/{kind if is_special else provider and 'system'}",
        cuda=major and matrix.runtime_of(cuda),
        wheel=major in (11, 12) and f"{provider}-cu{major}",
        toolkit=0 < major < 11 and "." in cuda and series(cuda),
        cudnn=stem.startswith("libcudnn") and version.strip("."),
        unversioned=not (major or (stem.startswith("libcudnn") and version)),
        builds=_builds(paste),
        own=package == "torch",
        package=package,
        library=library,
        provider=provider,
        installable=kind == "package" and provider,
        who=package or f"A compiled package ({paste.extensions or 'torch, or an extension such as dgl'})",
        for_cuda="cuda" in library,
        not_torch=package != "torch",
    ).resting_on(paste, at)


def _builds(paste: Paste) -> str:
    """Of a package that the text names: these load CUDA's libraries where no frame shows it."""
    rows = load("explain-names")["builds_by_cuda"]
    return next((row["note"] for row in rows if paste.mentions(row["named"])), "")
