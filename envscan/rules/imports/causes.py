"""What each kind of failing import says, whom it blames, and what mends it."""

import re
from collections.abc import Mapping

from envscan import knowledge
from envscan.knowledge import history
from envscan.knowledge.packages import substitute
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.imports import ON_WINDOWS, BrokenImport
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import (
    Administrator,
    Depth,
    DropPathEntry,
    Fault,
    Install,
    Reinstall,
    Remove,
    RestoreName,
    Step,
)
from envscan.rules.imports.providers import advice_without, in_project

Installed = Mapping[str, Distribution]


def explain(broken: BrokenImport, installed: Installed, snapshot: Snapshot) -> Fault:
    """The fault, as if it were sure to stop the job."""
    if broken.failure == "other python":
        return _other_python(broken, installed, snapshot)
    if broken.failure in ("unreadable", "syntax"):
        return _damaged(broken, installed)
    if broken.failure == "generated code":
        return _generated_too_early(broken, installed)
    if broken.failure == "library":
        return _without_library(broken, installed)
    if broken.failure == "no program":
        return Fault(
            id="required-module-missing",
            severity="error",
            summary=f"python -m cannot run {broken.module}: {broken.detail}",
            packages=(broken.provider or broken.module,),
            advice="Name a module that can be run, or use the package's own command.",
            owner="code",
        )
    if broken.failure == "standard library":
        return _standard(broken, installed, snapshot)
    if broken.provider in installed and (broken.recorded or broken.provider == broken.importer):
        return _incomplete(broken, installed)
    if broken.provider in installed or (broken.found and not broken.detail):
        return _dropped(broken, installed, snapshot)
    return _absent(broken, installed, snapshot)


def _absent(broken: BrokenImport, installed: Installed, snapshot: Snapshot) -> Fault:
    importer = installed.get(broken.importer)
    declared = {each.name: each.specifier for each in importer.requires} if importer else {}
    evidence = [f"{broken.found} is {broken.detail}"] if broken.found else []
    if importer and broken.provider not in declared:
        evidence.append(f"{importer.name} does not declare it, so no installer brings it in")
    if broken.provider not in declared and (name := in_project(broken.module, snapshot.project, installed)):
        broken = broken._replace(provider=name)
    return Fault(
        id="module-missing" if broken.importer else "required-module-missing",
        severity="error",
        summary=f"{_asker(broken, installed)} imports {broken.module}, which is not installed",
        packages=_blamed(broken.provider or broken.module, broken.importer),
        evidence=tuple(evidence),
        steps=(Install(broken.provider, declared.get(broken.provider, "")),) if broken.provider else (),
        advice="" if broken.provider else advice_without(broken.module),
        cause=f"needs:{broken.importer or broken.module}",
    )


def _dropped(broken: BrokenImport, installed: Installed, snapshot: Snapshot) -> Fault:
    verb = "uses" if broken.failure == "attribute" else "imports"
    holder = _release(broken.provider, installed) or _file_name(broken.found)
    provider, importer = installed.get(broken.provider), installed.get(broken.importer)
    evidence = [f"not in {broken.found}"] if broken.found else []
    required = importer.requires if importer else ()
    violated = [each for each in required if each.name == broken.provider and not each.met]
    evidence += [f"{broken.importer} requires {each.name}{each.specifier}" for each in violated]
    hidden = _hidden_copy(provider, snapshot)
    if provider and hidden:
        evidence.append(f"this copy ({provider.origin}) hides {hidden.version} in {hidden.location}")
    blames_provider = bool(violated or hidden) or broken.provider in knowledge.load("imports")["only_grow"]
    packages = _blamed(broken.importer, broken.provider)
    steps: tuple[Step, ...] = ()
    if provider and hidden and broken.python_path_entry is not None:
        steps = (DropPathEntry("PYTHONPATH", broken.python_path_entry),)
    elif violated:
        steps = (Install(broken.provider, violated[0].specifier),)
    elif provider and not provider.editable:
        steps = (RestoreName(broken.provider, broken.module, broken.name, broken.importer),)
    advice = f"Or change your code to do without {broken.wanted}." if steps and not broken.importer else ""
    return Fault(
        id="imported-name-missing",
        severity="error",
        summary=f"{_asker(broken, installed)} {verb} {broken.wanted}, which {holder} does not have",
        packages=(packages[::-1] if blames_provider else packages) or (broken.top,),
        evidence=tuple(evidence),
        steps=steps,
        advice=advice if steps else f"Define {broken.wanted} there, or stop importing it.",
        owner="environment" if packages else "code",
        cause=f"drops:{broken.provider or broken.module}:{broken.importer}",
    )


def _incomplete(broken: BrokenImport, installed: Installed) -> Fault:
    copy = installed[broken.provider]
    return Fault(
        id="package-incomplete",
        severity="error",
        summary=f"{_release(copy.name, installed)} lacks its own {broken.wanted}",
        packages=(copy.name,),
        steps=() if copy.editable else (Reinstall(copy.name),),
        advice=f"Build it again in {copy.editable}, or mend the import." if copy.editable else "",
        cause=f"incomplete:{copy.name}",
    )


def _standard(broken: BrokenImport, installed: Installed, snapshot: Snapshot) -> Fault:
    python = f"Python {snapshot.interpreter.version}" if snapshot.interpreter else "this Python"
    asks = f"{_asker(broken, installed)} {'uses' if broken.name else 'imports'} {broken.wanted}"
    summary = f"{asks}, which {python} does not have"
    importer = installed.get(broken.importer)
    steps: tuple[Step, ...] = ()
    advice, is_removed = "", broken.detail.startswith("removed")
    if broken.detail == "not built":
        asks = f"{_asker(broken, installed)} imports {broken.module}"
        summary = f"{asks}, but {python} was built without {broken.name}"
        advice = "Or make the environment anew on a complete Python, such as one from uv or conda."
        steps = (
            Administrator(f"provide a Python with {broken.name}: install its library's headers, and rebuild"),
        )
    elif broken.detail == ON_WINDOWS:
        summary = f"{asks}, which Python has {ON_WINDOWS}"
        advice = f"Do without {broken.importer or broken.wanted} here."
        advice += ' In a requirements file, add `; sys_platform == "win32"` to its line.' * bool(importer)
    elif broken.provider:
        steps = (Install(broken.provider),)
    elif importer and is_removed and history.is_last(importer.name, importer.public_version):
        last = f"{_release(importer.name, installed)} is its last known release"
        advice = f"{last}. Use a Python that has {broken.wanted}, or do without {importer.name}."
    elif importer and not importer.editable and broken.detail:
        sign = ">" if is_removed else "<"
        steps = (Install(importer.name, f"{sign}{importer.public_version}"),)
        advice = f"If no release of {importer.name} suits {python}, use a Python that has {broken.wanted}."
    else:
        advice = f"Use a Python that has {broken.wanted}, or do without it."
    return Fault(
        id="standard-module-missing",
        severity="error",
        summary=summary,
        packages=_blamed(broken.importer, broken.provider) or (broken.module,),
        evidence=(f"it was {broken.detail}",) if "Python" in broken.detail else (),
        steps=steps,
        advice=advice,
        cause=f"standard:{broken.importer or broken.module}",
    )


def _other_python(broken: BrokenImport, installed: Installed, snapshot: Snapshot) -> Fault:
    name, python = broken.provider or broken.top, snapshot.interpreter
    tag = re.match(r"(?:cpython-|cp)(\d)(\d+)(t?)", broken.detail)
    built_for = f"Python {tag[1]}.{tag[2]}{tag[3]}" if tag else broken.detail
    this = f"Python {python.version}" if python else "another"
    if tag and python and python.version_info == (int(tag[1]), int(tag[2])):
        built_for, this = broken.detail, f"{this} on {python.platform} {python.machine}"
    copy, source = installed.get(name), ""
    steps: tuple[Step, ...] = ()
    if broken.python_path_entry is not None:
        source, steps = " from PYTHONPATH", (DropPathEntry("PYTHONPATH", broken.python_path_entry),)
        if copy and not _hidden_copy(copy, snapshot) and copy.origin == "PYTHONPATH":
            steps += (Install(name),)
    elif copy and broken.provider and not copy.editable:
        steps = (Remove(name),) if _hidden_copy(copy, snapshot) else (Reinstall(name),)
    return Fault(
        id="extension-for-another-python",
        severity="error",
        summary=f"{_release(name, installed)}{source} was built for {built_for}, but this is {this}",
        packages=(name,),
        evidence=(f"this Python cannot load {broken.found}",),
        steps=steps,
        advice="" if steps else "Compile it again with this Python.",
        depth=Depth.ROOT,
        cause=f"other-python:{name if broken.python_path_entry is None else broken.python_path_entry}",
    )


def _damaged(broken: BrokenImport, installed: Installed) -> Fault:
    copy = installed.get(broken.provider)
    is_installed = copy is not None and not copy.editable
    return Fault(
        id="source-unloadable",
        severity="error",
        summary=f"Python cannot load {broken.found}: {broken.detail}",
        packages=_blamed(broken.provider),
        steps=(Reinstall(broken.provider),) if is_installed else (),
        advice="" if is_installed else "Mend or restore that file.",
        owner="environment" if broken.provider else "code",
        cause=f"unloadable:{broken.provider or broken.found}",
    )


def _generated_too_early(broken: BrokenImport, installed: Installed) -> Fault:
    runtime = _release("protobuf", installed)
    return Fault(
        id="source-unloadable",
        severity="error",
        summary=f"{_asker(broken, installed)} has generated code that is too old for {runtime}",
        packages=_blamed("protobuf", broken.importer),
        evidence=(f'{broken.module} would raise "Descriptors cannot be created directly"',),
        steps=(Install("protobuf", "<4"),),
        cause="generated:protobuf",
    )


def _without_library(broken: BrokenImport, installed: Installed) -> Fault:
    other = substitute(broken.provider, broken.detail)
    return Fault(
        id="system-library-missing",
        severity="error",
        summary=f"{_release(broken.provider, installed)} opens {broken.detail}, which this machine lacks",
        packages=(broken.provider,),
        advice=f"Install {broken.detail} with the system's package manager{other and f', or use {other}'}.",
        cause=f"absent:{broken.detail}",
    )


def _hidden_copy(copy: Distribution | None, snapshot: Snapshot) -> Distribution | None:
    """The environment's own copy, where one from outside comes first."""
    if copy is None or copy.origin not in ("PYTHONPATH", "user site"):
        return None
    rivals = (each for each in snapshot.packages.distributions if each.name == copy.name)
    return next((each for each in rivals if each.status == "shadowed"), None)


def _asker(broken: BrokenImport, installed: Installed) -> str:
    if broken.importer:
        return _release(broken.importer, installed)
    return file_of(broken.site) or "the job"


def file_of(site: str) -> str:
    return _file_name(re.sub(r"(:|, code cell )\d+$", "", site))


def _release(name: str, installed: Installed) -> str:
    return f"{name} {installed[name].version}" if name in installed else name


def _file_name(path: str) -> str:
    *_, folder, file = ["", *re.split(r"[\\/]", path)]
    return f"{folder}/{file}" if file.startswith("__init__.") else file


def _blamed(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, names)))
