"""Reason about a module or a name that is missing: whose it is, and who asked for it."""

import re
import sys
from collections.abc import Iterator
from functools import cached_property

from envscan.explain.changes import bounded
from envscan.explain.diagnosis import Diagnosis, Weight, reasoned
from envscan.formats import import_errors
from envscan.knowledge import load
from envscan.knowledge.history import Life, holders, is_module, packages, predates, respelled
from envscan.knowledge.owners import distribution, names, providers, public_modules, renamed
from envscan.knowledge.packages import package
from envscan.knowledge.removed import lives, removal
from envscan.model.versions import numbers
from envscan.model.wording import listed
from envscan.sources.pasted.paste import Paste
from envscan.sources.pasted.paths import file_name, locate
from envscan.sources.pasted.tracebacks import PastedError

_COMPILED = re.compile(r"(?:^|[._])(?:_?C|_?ext|cuda|CUDA|cpp|kernels?|rasterization)$|_cuda_")
_UNPICKLED = re.compile(r"Can't get attribute '?(?P<name>\w{1,200})'? on <module '?(?P<module>[\w.]{1,200})")
_OF_SOME_MODULE = re.compile(r"'module' object has no attribute '(\w{1,200})")
_BUILD = r"pip-build-env|build_meta\.py|Getting requirements to build|builds-v0|\[end of output\]"
_TOLD = ("module", "top", "name", "dotted", "provider", "importer")  # to the wording of every diagnosis
_STANDARD = sys.stdlib_module_names | {"distutils", "imp", "cgi", "audioop", "tomllib"}


def diagnose(paste: Paste) -> Iterator[Diagnosis]:
    for at, line in paste.output():
        if missing := import_errors.parse(line.text) or _in_python_2(paste, at):
            case = _Case(paste, at, missing)
            diagnosis = _missing_module(case) if missing.kind == "module" else _missing_name(case, missing)
        elif "get attribute" in line.text and (saved := _UNPICKLED.search(line.text)):
            case = _Case(paste, at, import_errors.Missing("attribute", saved["module"], saved["name"]))
            diagnosis = _saved_elsewhere(case)
        else:
            continue
        if case.error.is_handled or not case.error.kind:
            diagnosis.weight = max(diagnosis.weight, Weight.INFERRED)
        yield diagnosis


def _in_python_2(paste: Paste, at: int) -> import_errors.Missing | None:
    """It does not say which module lacks the attribute, but the failing line may."""
    told = _OF_SOME_MODULE.search(paste.lines[at].text)
    if not told:
        return None
    source = "".join(frame.source for frame in paste.frames_at(at)[-1:])
    used = re.search(rf"(?<![\w.])([\w.]{{1,200}})\.{told[1]}\b", source)
    module = used[1] if used and used[1].partition(".")[0] in public_modules() else _only_home(told[1], paste)
    return import_errors.Missing("attribute", module, told[1]) if module else None


def _only_home(name: str, paste: Paste) -> str:
    """Python 3.6 does not say what was imported from. A long name that one package had for a time tells."""
    if not (_is_telling(name) and paste.has_few_errors):
        return ""
    found = [held for each in packages() if (held := holders(each, "names", name))]
    return min(found[0], key=len) if len(found) == 1 else ""


def _is_telling(name: str) -> bool:
    """Of several words, so that a namesake is seldom chance."""
    return "_" in name.strip("_") or len(re.findall("[A-Z][a-z]", name)) > 1


class _Case:
    def __init__(self, paste: Paste, at: int, missing: import_errors.Missing) -> None:
        self.paste, self.at, self.text = paste, at, paste.lines[at].text
        self.error = error = paste.error_at(at) or PastedError("", "", at, [])
        above = paste.lines[max(at - 1, 0)].text.strip(" `>")  # a post may quote the import without its frame
        source = re.match(r"from (\S+) import", error.frames[-1].source if error.frames else above)
        name = missing.name
        module = missing.module or (source[1] if source else _only_home(name, paste))
        self.module, self.name = module, name
        self.top = module.partition(".")[0]
        self.provider = "protobuf" if module.startswith("google.protobuf") else distribution(module)
        self.version = paste.listing.versions.get(self.provider, "")
        self.dotted = f"{module}.{name}" if name else module
        lookers = (self.top, "lazy_loader")
        others = [package for package in error.packages if package not in lookers]
        # A package's own `__getattr__` raises on behalf of whoever asked.
        askers = [frame for frame in error.frames if frame.location.kind != "python"]
        while (
            askers and askers[-1].location.package in lookers and askers[-1].function.strip("_") == "getattr"
        ):
            askers.pop()
        self.asker = askers[-1].location.package if askers else ""
        self.importer = distribution(others[0]) if others and self.asker else ""
        self.is_public = self.top in public_modules() or (self.top in renamed() and self.top not in _STANDARD)
        self.is_installed = self.top in paste.packages

    @cached_property
    def lives(self) -> list[Life]:
        found = lives(self.provider, self.module, self.name)
        if found and not found[0].before and predates(self.provider, self.version):
            # Nothing was read of so old a release, but the error shows that it lacks the name.
            return [found[0]._replace(before=self.version), *found[1:]]
        return found

    def own_file(self) -> str:
        """A file of the user's that is, or lies in, the top-level module."""
        paths = self.paste.module_files_at(self.at) + [frame.path for frame in self.error.frames]
        ending = re.compile(rf"(?:^|[\\/]){re.escape(self.top)}(?:\.py$|[\\/]_{{0,2}}init_{{0,2}}\.py$)")
        return next((path for path in paths if locate(path).kind == "user" and ending.search(path)), "")

    def diagnosis(self, key: str, **values: object) -> Diagnosis:
        told = {name: getattr(self, name) for name in _TOLD}
        found = reasoned(key, **told, **values).resting_on(self.paste, self.at)
        if key in ("name-not-found", "name-missing-from-package") and self.module:
            found.lacked = self.module, self.name
        if found.cause != "code" and self.top and not found.commands:
            found.commands = [f"envscan which {self.top}"]
        if found.cause == "undetermined":
            found.weight = max(found.weight, Weight.INFERRED)
        return found


def _missing_module(case: _Case) -> Diagnosis:
    module, top, own = case.module, case.top, case.own_file()
    is_unbuilt_tree = module != top and own and not _COMPILED.search(module)
    if case.is_public and (file_name(own) == f"{top}.py" or is_unbuilt_tree):
        return case.diagnosis("module-shadowed", file=own)
    if case.is_public and f"'{top}' is not a package" in case.text:
        return case.diagnosis("module-shadowed", file=f"{top}.py")
    if top in _STANDARD:
        return _other_python(case, "python-version-mismatch")
    if top in names("built_in_place"):
        return case.diagnosis("extension-not-built/in-place")
    if _COMPILED.search(module):
        return case.diagnosis("extension-not-built")
    if case.asker == top and module != top and "pickle" not in case.error.frames[-1].source:
        return case.diagnosis("package-inconsistent")
    is_a_part = top not in names("namespace_modules") or bool(case.lives and module.count(".") > 1)
    if module != top and is_a_part and (case.is_public or case.is_installed):
        return _dropped(case, f"module {module}")
    if not (case.asker or case.is_public):
        if _is_project_module(case):
            return case.diagnosis("project-module-not-found", sibling=_may_be_a_sibling(case))
        if meant := _listed_twin(case):
            return case.diagnosis("name-misspelled/module", meant=meant)
    is_theirs = case.is_public or (case.asker and "pickle" not in case.error.frames[-1].source)
    if module != top and not is_theirs and "'" in case.text and top not in names("namespace_modules"):
        return case.diagnosis("module-not-found/part")  # Python 3 names the first part that is missing
    if is_theirs:
        diagnosis = _not_installed(case)
    else:
        diagnosis = case.diagnosis("module-not-found", sibling=_may_be_a_sibling(case))
    diagnosis.missing_module = top
    return diagnosis


def _may_be_a_sibling(case: _Case) -> bool:
    """Whether a module of the user's package asks for it. Python 2 looked beside that module first."""
    paths = [frame.path for frame in case.error.frames[-2:]]
    return case.module == case.top and any(re.fullmatch(r"_*init_*\.py", file_name(each)) for each in paths)


def _listed_twin(case: _Case) -> str:
    """A package that the text lists, and whose name is all but this module's."""
    import difflib

    modules = [name.replace("-", "_") for name in case.paste.listing.versions]
    close = difflib.get_close_matches(case.top, modules, n=1, cutoff=0.93) if case.top not in modules else []
    return next(iter(close), "")


def _is_project_module(case: _Case) -> bool:
    folders = {part for frame in case.error.frames for part in re.split(r"[\\/]", frame.path)[:-1]}
    return case.top in names("project_modules") or (case.module != case.top and case.top in folders)


def _not_installed(case: _Case) -> Diagnosis:
    if case.paste.mentions(_BUILD) and not removal(case.provider, case.top):
        return case.diagnosis("build-isolation")
    notebook = case.paste.mentions(r"ipython-input|ipykernel|Cell In|Input In")
    gone = removal(case.provider, case.top)
    is_sure = (
        case.provider in providers(case.top) or case.provider == "protobuf" or case.top in names("on_pypi")
    )
    requirement = case.provider + (f"<{gone.removed_in}" if gone else "")
    return case.diagnosis(
        "module-not-installed",
        notebook=notebook,
        listed=case.version and not (notebook or gone),
        dropped=gone,
        # Without a package's frame, nothing shows which Python a notebook's kernel is.
        requirement=is_sure and not (notebook and not case.asker) and requirement,
        in_cell=is_sure and notebook and requirement,
        home=load("imports")["namesakes"].get(case.top),
    )


def _pythons(case: _Case) -> tuple[str, str]:
    """The Python that dropped it from the standard library, and the one that brought it."""
    tables = load("imports")["standard"]

    def version_in(table: str) -> str:
        return next(
            (each for each, rows in tables[table].items() if case.name in rows.get(case.module, ())), ""
        )

    gone = (version for version, modules in tables["removed_modules"].items() if case.top in modules)
    return next(gone, version_in("removed_names")), version_in("added_names")


def _other_python(case: _Case, key: str) -> Diagnosis:
    gone, came = _pythons(case)
    stand_in = not case.name and renamed().get(case.top)
    behind = gone and not stand_in and distribution(case.asker)
    return case.diagnosis(key, stand_in=stand_in, gone=gone, came=came, behind=behind)


def _missing_name(case: _Case, missing: import_errors.Missing) -> Diagnosis:
    module, name, own = case.module, case.name, case.own_file()
    stated = next(iter(case.paste.module_files_at(case.at)), "")
    is_known = case.is_public or case.top in _STANDARD
    if own and (case.top == "torch" or (is_known and file_name(own) == f"{case.top}.py")):
        return case.diagnosis("module-shadowed", file=own)
    if module == "torch" and name in names("torch_names") and not _is_nested_name(name):
        return case.diagnosis("module-shadowed/unseen")
    if case.is_public and module == case.top and "(unknown location)" in case.text:
        return case.diagnosis("module-shadowed/unseen")  # a folder without __init__.py
    is_theirs = case.is_public or case.is_installed or locate(stated).kind == "package"
    if case.top in _STANDARD and (case.asker or case.top in ("typing", "collections") or any(_pythons(case))):
        return _other_python(case, "python-version-mismatch/name")
    if module.endswith("_pb2") and case.asker and (case.asker == case.top or is_theirs):
        return case.diagnosis("protobuf-mismatch/name")
    is_watched = name in load("imports")["watched"].get(module, ())
    is_version_bound = is_watched or case.dotted in names("version_bound") or bool(case.lives)
    if not case.asker and not is_version_bound and (meant := _misspelling(case)):
        return case.diagnosis("name-misspelled", meant=meant)
    # A folder of modules, unlike a single file, may be a checkout of a package at another version.
    is_own_file = file_name(stated) == f"{module}.py"
    looks_own = missing.partial or case.top in names("project_modules") or is_own_file
    if looks_own and module and not (is_theirs or case.asker or _COMPILED.search(name)):
        return case.diagnosis("project-name-missing", partial=missing.partial)
    if not missing.partial and _may_hide_a_failure(case):
        return case.diagnosis("name-not-found/on-demand")
    if not missing.partial and case.lives:
        return _dropped(case, name)  # a lazy package relays its importers' errors as its own
    if (case.asker == case.top and case.top and not case.importer) or (missing.partial and is_theirs):
        return case.diagnosis("package-inconsistent")
    if missing.kind == "attribute" and not case.asker and is_module(case.provider, case.dotted):
        return case.diagnosis("name-not-found/submodule")
    # The large numeric interfaces are stable, so there a wrong name is as likely as a wrong version.
    is_version = missing.kind == "import" or is_version_bound or case.top not in names("stable_modules")
    may_be_a_typo = "Did you mean" in case.text and not is_version_bound
    if case.asker or (is_theirs and is_version and not may_be_a_typo):
        return _dropped(case, case.dotted if "." in module else name)
    return case.diagnosis("name-not-found")


def _may_hide_a_failure(case: _Case) -> bool:
    """A package that makes its names on demand seems to lack one whose module does not import.

    That is likelier than a release from before the name, once that is two major releases back.
    """
    if case.module not in names("hide_failed_imports") or case.version:
        return False
    life = case.lives[-1] if case.lives else None
    return not life or (not life.after and numbers(life.first)[0] + 2 <= numbers(life.last)[0])


def _saved_elsewhere(case: _Case) -> Diagnosis:
    if case.lives:
        return _dropped(case, case.dotted)
    return case.diagnosis("saved-by-another-version" + ("" if case.is_public else "/own"))


def _is_nested_name(name: str) -> bool:
    """Whether it lives in a submodule, so that a healthy `torch` lacks it too."""
    return (name[0].isupper() and "Tensor" not in name) or name in ("is_available", "device_count")


def _misspelling(case: _Case) -> str:
    # Python suggests a near name for one that was renamed, too: only a difference of case is a sure slip.
    suggested = re.findall(r"Did you mean: '(\w+)'", case.text)
    choices = {each for each in suggested if each.lower() == case.name.lower()}
    # An acronym, such as the class LLM, is no slip for its module llm.
    is_hard_to_spell = len(re.findall("[A-Z]", case.name)) > 2 and not case.name.isupper()
    if is_hard_to_spell and (meant := respelled(case.provider, case.name)):
        return meant
    if case.top in names("have_torch_names"):
        # New names are made by adding to old ones, as AdamW and SyncBatchNorm were.
        choices |= {each for each in names("torch_names") if not _extends(case.name, each)}
    folded = {choice.lower(): choice for choice in sorted(choices - {case.name})}
    import difflib

    close = difflib.get_close_matches(case.name.lower(), folded, n=1, cutoff=0.82)
    return folded[close[0]] if close and case.name not in choices else ""


def _extends(name: str, other: str) -> bool:
    stem = re.sub(r"\d.*", "", other)
    return stem in name and name.lower() != other.lower()


def _dropped(case: _Case, what: str) -> Diagnosis:
    provider = case.provider
    if len(case.lives) > 1 and not case.version and _returned_much_later(case.lives[0], case.lives[-1]):
        ranges = listed([provider + each.specifier for each in case.lives[-3:]])
        return case.diagnosis("name-missing-from-package/twice", ranges=ranges)
    found = bounded(case.lives, case.dotted, case.importer, case.paste, case.at) if case.lives else None
    if case.lives and not found:
        return case.diagnosis("package-inconsistent")
    if found is None:
        spelled = f"{provider} ({case.top})" if case.top.lower() != provider else provider
        found = case.diagnosis("name-missing-from-package", spelled=spelled, what=what)
        if namesake := _namesake(case):
            found.note = f"{namesake.note} {found.note}"
        if provider == "torch" and package(case.importer).partner:
            found.match_torch = case.importer
    elif home := _new_home(case):
        found.note += f" The newest release has {home}."
    if not (case.importer and case.error.frames[-1].function == "<module>"):
        found.confirmed_by = ()  # a scan follows only what runs at import
    return found


def _returned_much_later(old: Life, new: Life) -> bool:
    """Code that suits the one run of releases is then unlikely to suit the other."""
    return not new.after and numbers(old.last)[0] < numbers(new.first)[0]


def _namesake(case: _Case) -> Diagnosis | None:
    """Not every module was read. A name that is copied or re-exported comes and goes with its namesakes."""
    held = holders(case.provider, "names", case.name) if _is_telling(case.name) else {}
    if not held or case.module in held:
        return None
    nearest = max(held, key=lambda each: len(set(each.split(".")) & set(case.module.split("."))))
    life = held[nearest][-1]
    if len({bool(each[-1].after) for each in held.values()}) > 1 or (
        case.version and life.covers(case.version)
    ):
        return None
    return reasoned(
        "known-to-history/name", name=case.name, module=nearest, wanted=life.package + life.specifier
    )


def _new_home(case: _Case) -> str:
    """Where the newest release has a name, or a private twin of it, that it had not always had there."""
    name = case.dotted.rpartition(".")[2]
    for spelled in (name, f"_{name}") if case.lives[-1].after else ():
        held = holders(case.provider, "names", spelled)
        if homes := [module for module, runs in held.items() if not runs[-1].after]:
            return f"{min(homes, key=len)}.{spelled}"
    return ""
