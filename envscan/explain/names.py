"""Reason about a module or a name that is missing: whose it is, and who asked for it."""

import difflib
import re
import sys
from collections.abc import Iterator
from functools import cache

from envscan.explain.diagnosis import Cause, Diagnosis, Weight
from envscan.explain.reading import Reading, distribution, file_name
from envscan.formats import import_errors
from envscan.knowledge import load
from envscan.knowledge.removed import addition, removal
from envscan.sources.pasted.paths import locate
from envscan.sources.pasted.tracebacks import Failure

_MODULE_FILE = re.compile(r"\(([^()]{1,400}\.py)\)")
_COMPILED = re.compile(r"(?:^|[._])(?:_?C|_?ext|cuda|CUDA|cpp|kernels?|rasterization)$|_cuda_")
_STANDARD = sys.stdlib_module_names | {"distutils", "imp", "cgi", "audioop", "tomllib"}


def diagnose(reading: Reading) -> Iterator[Diagnosis]:
    for at, line in reading.output():
        if not (missing := import_errors.parse(line.text)):
            continue
        failure = reading.failure_at(at) or Failure("", "", at, [])
        source = re.match(r"from (\S+) import", failure.frames[-1].source if failure.frames else "")
        case = _Case(reading, at, failure, missing.module or (source[1] if source else ""), missing.name)
        diagnosis = _missing_module(case) if missing.kind == "module" else _missing_name(case, missing)
        if failure.is_handled or not failure.kind:
            diagnosis.weight = max(diagnosis.weight, Weight.INFERRED)
        yield diagnosis


@cache
def _names(key: str) -> frozenset[str]:
    return frozenset(load("explain-names")[key].split())


class _Case:
    def __init__(self, reading: Reading, at: int, failure: Failure, module: str, name: str) -> None:
        self.reading, self.at, self.failure, self.module, self.name = reading, at, failure, module, name
        self.top = module.partition(".")[0]
        self.provider = distribution(module)
        self.dotted = f"{module}.{name}" if name else module
        others = [package for package in failure.packages if package != self.top]
        # A package's own `__getattr__` raises on behalf of whoever asked.
        askers = [frame for frame in failure.frames if frame.place.kind != "python"]
        while askers and askers[-1].place.package == self.top and askers[-1].function.strip("_") == "getattr":
            askers.pop()
        self.asker = askers[-1].place.package if askers else ""
        self.importer = distribution(others[0]) if others and self.asker else ""
        self.is_public = self.top in _names("modules") or self.top in load("explain-names")["distributions"]
        self.is_installed = self.top in reading.packages

    def own_file(self) -> str:
        """A file of the user's that is, or lies in, the top-level module."""
        stated = _MODULE_FILE.findall(self.reading.lines[self.at].text)
        paths = stated + [frame.path for frame in self.failure.frames]
        ending = re.compile(rf"(?:^|[\\/]){re.escape(self.top)}(?:\.py$|[\\/]_{{0,2}}init_{{0,2}}\.py$)")
        return next((path for path in paths if locate(path).kind == "user" and ending.search(path)), "")

    def verdict(self, id: str, cause: Cause, summary: str, note: str, *packages: str) -> Diagnosis:
        diagnosis = self.reading.diagnosis(self.at, id, cause, summary, note)
        diagnosis.packages = list(dict.fromkeys(filter(None, packages)))
        if cause != "code" and self.top:
            diagnosis.commands = [f"envscan which {self.top}"]
        if cause == "undetermined":
            diagnosis.weight = max(diagnosis.weight, Weight.INFERRED)
        return diagnosis


def _missing_module(case: _Case) -> Diagnosis:
    module, top = case.module, case.top
    own = case.own_file()
    if case.is_public and file_name(own) == f"{top}.py":
        return _shadowed(case, own)
    if case.is_public and module != top and own and not _COMPILED.search(module):
        return _shadowed(case, own)  # a source tree, without the files that a build makes
    if case.is_public and f"'{top}' is not a package" in case.reading.lines[case.at].text:
        return _shadowed(case, f"{top}.py")
    if top in _STANDARD:
        summary = (
            f"This Python version has no standard module {module}, which "
            f"{case.importer or 'the code'} imports"
        )
        note = "Use the Python that it was written for, or a release of it for this Python."
        note += " Installing setuptools brings distutils back." if top == "distutils" else ""
        return case.verdict("python-version-mismatch", "environment", summary, note, case.importer)
    if _COMPILED.search(module):
        summary = (
            f"The compiled extension {module} of {case.provider} was not built for this Python and torch"
        )
        note = (
            "Install its build for this torch and CUDA, or compile it, and do not run from its source folder."
        )
        return case.verdict("extension-not-built", "environment", summary, note, case.provider)
    if case.asker == top and module != top:
        return _inconsistent(case)
    if module != top and top != "google" and (case.is_public or case.is_installed):
        return _dropped(case, f"module {module}")
    if not case.asker and not case.is_public and _is_project_module(case):
        summary = (
            f"Python cannot find {module}, which looks like a module of your own project: "
            "the import is wrong, or the working directory or PYTHONPATH is"
        )
        note = "Run from the project's root (python -m package.script), or put that folder on PYTHONPATH."
        return case.verdict("project-module-not-found", "undetermined", summary, note)
    if case.is_public or (case.asker and "pickle" not in case.failure.frames[-1].source):
        diagnosis = _not_installed(case)
    else:
        summary = (
            f"{module} is not found: either a package that is not installed in this interpreter, "
            "or a module of your own project that is not on sys.path"
        )
        note = "If it is yours, run from the project's root; otherwise install it."
        diagnosis = case.verdict("module-not-found", "undetermined", summary, note)
    diagnosis.missing_module = top
    return diagnosis


def _is_project_module(case: _Case) -> bool:
    folders = {part for frame in case.failure.frames for part in re.split(r"[\\/]", frame.path)[:-1]}
    return case.top in _names("project_modules") or (case.module != case.top and case.top in folders)


def _not_installed(case: _Case) -> Diagnosis:
    name = case.provider
    if case.reading.mentions(r"pip-build-env|build_meta\.py|Getting requirements to build"):
        summary = f"pip builds in an isolated environment, which lacks {name}"
        note = f"Install {name} first, then pass --no-build-isolation."
        return case.verdict("build-isolation", "environment", summary, note, name)
    summary = f"{name} is not installed in the interpreter that ran this"
    summary = (
        "pkg_resources is missing: setuptools is not installed, or is too new to have it"
        if case.top == "pkg_resources"
        else summary
    )
    summary += f", though {case.importer} imports it" if case.importer else ""
    if case.reading.mentions(r"ipython-input|ipykernel|Cell In|Input In"):
        summary += ": the Jupyter kernel may be another Python than the one that holds it"
    elif name in case.reading.listing.versions:
        summary += ", yet the package list shows it: that list is of another Python"
    note = (
        "Print sys.executable there, or in the Jupyter kernel. If it is the Python that you meant, "
        f"install {name} with its own `-m pip`."
    )
    return case.verdict("module-not-installed", "environment", summary, note, name, case.importer)


def _missing_name(case: _Case, missing: import_errors.Missing) -> Diagnosis:
    module, name, text = case.module, case.name, case.reading.lines[case.at].text
    stated = _MODULE_FILE.search(text)
    place = locate(stated[1]) if stated else None
    if (case.is_public or case.top in _STANDARD) and file_name(own := case.own_file()) == f"{case.top}.py":
        return _shadowed(case, own)
    if case.top == "torch" and (own := case.own_file()):
        return _shadowed(case, own)
    if module == "torch" and name in _names("torch_names") and not _is_nested_name(name):
        return _shadowed(case, "")
    is_theirs = case.is_public or case.is_installed or bool(place and place.kind == "package")
    if case.top in _STANDARD and (case.asker or case.top in ("typing", "collections")):
        summary = (
            f"{case.importer or 'The code'} is written for another Python version: {module} has no {name}"
        )
        note = "Use the Python that it was written for, or a release of it for this Python."
        return case.verdict("python-version-mismatch", "environment", summary, note, case.importer)
    if module.endswith("_pb2") and case.asker and (case.asker == case.top or is_theirs):
        return _generated_for_another_protobuf(case)
    if not case.asker and (meant := _misspelling(case, text)):
        summary = f"Your code asks {module} for {name}, which looks like a slip for {meant}"
        return case.verdict("name-misspelled", "code", summary, "Check the spelling and the module.")
    if (
        not is_theirs
        and not case.asker
        and module
        and not _COMPILED.search(name)
        and (missing.partial or case.top in _names("project_modules") or _is_beside_the_script(case, stated))
    ):
        why = ", because two of your modules import each other" if missing.partial else ""
        summary = f"Your own module {module} has no {name}{why}"
        return case.verdict(
            "project-name-missing", "code", summary, "Check the name and the order of imports."
        )
    if not missing.partial and addition(case.provider, module, name):
        return _dropped(case, name)  # a lazy package relays its importers' errors as its own
    if (case.asker == case.top and case.top and not case.importer) or (missing.partial and is_theirs):
        return _inconsistent(case)
    # The large numeric interfaces are stable, so there a wrong name is as likely as a wrong version.
    is_version = (
        missing.kind == "import"
        or case.dotted in _names("version_bound")
        or case.top not in _names("stable_modules")
    )
    if case.asker or (is_theirs and is_version):
        return _dropped(case, case.dotted if "." in module else name)
    summary = (
        f"{module or 'The module'} has no {name}: either your code has the name wrong, "
        f"or it was written for another version of {case.provider or 'that package'}"
    )
    note = "Look the name up in the documentation of the installed version."
    return case.verdict("name-not-found", "undetermined", summary, note, case.provider)


def _is_beside_the_script(case: _Case, stated: re.Match[str] | None) -> bool:
    """A single file of the user's. A folder of modules may be a checkout of a package, at another version."""
    return bool(stated and file_name(stated[1]) == f"{case.module}.py")


def _is_nested_name(name: str) -> bool:
    """Whether it lives in a submodule, so that a healthy `torch` lacks it too."""
    return (name[0].isupper() and "Tensor" not in name) or name in ("is_available", "device_count")


def _misspelling(case: _Case, text: str) -> str:
    if case.dotted in _names("version_bound"):
        return ""
    # Python suggests a near name for one that was renamed, too: only a difference of case is a sure slip.
    choices = {
        each for each in re.findall(r"Did you mean: '(\w+)'", text) if each.lower() == case.name.lower()
    }
    if case.top in ("torch", "torchvision"):
        # New names are made by adding to old ones, as AdamW and SyncBatchNorm were.
        choices |= {
            each for each in _names("torch_names") if each == case.name or not _extends(case.name, each)
        }
    folded = {choice.lower(): choice for choice in sorted(choices - {case.name})}
    close = difflib.get_close_matches(case.name.lower(), folded, n=1, cutoff=0.82)
    return folded[close[0]] if close and case.name not in choices else ""


def _extends(name: str, other: str) -> bool:
    stem = re.sub(r"\d.*", "", other)
    return stem in name and name.lower() != other.lower()


def _inconsistent(case: _Case) -> Diagnosis:
    summary = (
        f"{case.provider} cannot find its own {case.dotted}: its files are left from an earlier "
        "installation, damaged or for another platform, or an earlier import of it failed"
    )
    note = "Restart Python. If it stays, uninstall every copy and install one version again."
    return case.verdict("package-inconsistent", "environment", summary, note, case.provider)


def _generated_for_another_protobuf(case: _Case) -> Diagnosis:
    summary = (
        f"{case.module}, which {case.provider} generated with protobuf, has no {case.name}: "
        f"the installed protobuf probably does not go with this {case.provider}"
    )
    note = f"Install a protobuf that this {case.provider} supports, or upgrade {case.provider}."
    packages = ("protobuf", case.provider, case.importer)
    return case.verdict("protobuf-mismatch", "environment", summary, note, *packages)


def _shadowed(case: _Case, path: str) -> Diagnosis:
    what = path or f"A file or folder called {case.top} in the working directory (or an emptied installation)"
    summary = f"{what} shadows the real {case.top}"
    summary += ": the script's folder or the working directory comes first on sys.path" if path else ""
    note = (
        "Rename it, and delete its __pycache__. Nothing needs reinstalling unless the installed one is empty."
    )
    diagnosis = case.verdict("module-shadowed", "environment", summary, note, case.provider)
    diagnosis.confirmed_by = ("project-file-shadows-module", "user-site-shadowing", "path-shadowing")
    return diagnosis


def _dropped(case: _Case, what: str) -> Diagnosis:
    provider, importer = case.provider, case.importer
    spelled = f"{provider} ({case.top})" if case.top.lower() != provider else provider
    summary = (
        f"The installed {spelled or 'package'} has no {what}: "
        f"{importer or 'the code'} was written for another version of it"
    )
    note = (
        f"Install a version of {provider or 'it'} that has the name, or "
        f"move {importer or 'the code'} to this one."
    )
    note += "" if importer else " If the code is new, check the spelling first."
    diagnosis = case.verdict("name-missing-from-package", "environment", summary, note, provider, importer)
    if importer and case.failure.frames[-1].function == "<module>":  # a scan follows only what runs at import
        diagnosis.confirmed_by = tuple(load("explain-names")["import_checks"].split())
    if gone := removal(provider, case.module, case.name):
        diagnosis.summary = (
            f"{spelled} {gone.removed_in} dropped {case.dotted}, which {importer or 'the code'} uses"
        )
        diagnosis.note = (
            f"Use {provider} {gone.present_in} or older, or a newer {importer or 'version of the code'}."
        )
        diagnosis.source, diagnosis.versions = gone.source, {provider: f">={gone.removed_in}"}
        if not provider.startswith("torch"):  # torch and its companions move only together
            diagnosis.commands = [f"python -m pip install '{provider}<{gone.removed_in}'"]
    elif later := addition(provider, case.module, case.name):
        diagnosis.summary = (
            f"The installed {spelled} is too old to have {case.dotted}, which {importer or 'the code'} uses"
        )
        diagnosis.note = f"Use {provider} {later.added_in} or newer."
        diagnosis.source, diagnosis.versions = later.source, {provider: f"<{later.added_in}"}
        diagnosis.commands = [f"python -m pip install '{provider}>={later.added_in}'"]
    return diagnosis
