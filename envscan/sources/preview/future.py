"""The partial snapshot of an environment that is yet to be installed."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from envscan.formats.record import local_path
from envscan.knowledge import matrix, owners
from envscan.knowledge.packages import package
from envscan.model import codec
from envscan.model.facts import Unchecked
from envscan.model.facts.builds import Builds, CompanionBuild, TorchBuild
from envscan.model.facts.distributions import CondaPackage, Distribution, Packages, Requirement, normalise
from envscan.model.facts.imports import BrokenImport, Imports
from envscan.model.facts.interpreter import Interpreter
from envscan.model.facts.native import Native, Numpy1Build, RequestedLibrary
from envscan.model.facts.snapshot import SUBJECTS, Snapshot
from envscan.model.versions import matches
from envscan.sources.preview import contents
from envscan.sources.preview.catalog import Catalog
from envscan.sources.preview.contents import Contents
from envscan.sources.preview.releases import Release, platform_of
from envscan.sources.python.builds import by_name
from envscan.system.cache import Cache


def by_versions(base: Snapshot, copies: Sequence[Distribution], is_whole: bool) -> Snapshot:
    """All that names and versions tell."""
    assert base.interpreter
    conda = tuple(each.conda for each in copies if each.conda)
    named = {copy.name: copy for copy in copies if copy.name != "python"}
    torch = _torch(named.get("torch"), base.interpreter)
    companions = tuple(_on_pypi(each, named, base.interpreter) for each in by_name.companions(named))
    return base._replace(
        packages=Packages(tuple(named.values()), conda, listed=is_whole),
        builds=Builds(torch, by_name.dgl(named.get("dgl"), torch), companions),
        not_collected=tuple(each for each in SUBJECTS if each not in ("packages", "builds")),
    )


def copy_of(release: Release, needs: Sequence[str] = ()) -> Distribution:
    modules = (package(release.name).module,)
    requires = tuple(map(Requirement, needs))
    return Distribution(
        release.name, release.version, modules=modules, main_imports=modules, requires=requires
    )


def copies_of_conda(packages: Iterable[CondaPackage]) -> dict[str, Distribution]:
    names, copies = owners.from_conda(), {}
    for each in packages:
        name = names.get(normalise(each.name), normalise(each.name))
        copies[name] = copy_of(Release(name, each.version))._replace(installer="conda", conda=each)
    return copies


def read(
    releases: Sequence[Release], there: Mapping[str, Distribution], catalog: Catalog, cache: Cache
) -> Contents:
    """Raises UnreachableError."""
    modules = {each.name: there[each.name].modules for each in releases if each.name in there}
    local = (
        local_path(each.wheel or each.source)
        for each in releases
        if (each.wheel or each.source).startswith("file:")
    )
    stamps = [(status.st_mtime_ns, status.st_size) for status in map(os.stat, filter(os.path.exists, local))]
    python = catalog.python
    wanted = [each[:4] for each in releases]
    key = repr(("preview", wanted, modules, stamps, python.version, python.base_prefix, platform_of(python)))
    if kept := cache.get(key):
        return codec.decode(Contents, kept)
    found = contents.read(releases, catalog, modules)
    cache.put(key, codec.encode(found))
    return found


def with_contents(
    snapshot: Snapshot, found: Contents, borrowed: Collection[str], is_closed: bool
) -> Snapshot:
    """`borrowed` were read from another build's wheel. `is_closed`: nothing unknown comes along."""
    python = snapshot.interpreter
    assert python
    told = snapshot.installed()
    copies = {each.name: each._replace(location="") for each in found.packages.distributions}
    copies = {
        name: told[name] if name in told and told[name].installer else copy for name, copy in copies.items()
    }
    copies = {
        name: copy._replace(requires=tuple(it._replace(met=True) for it in copy.requires))
        for name, copy in copies.items()
    }
    installed = told | copies
    snapshot = snapshot._replace(packages=snapshot.packages._replace(distributions=tuple(installed.values())))
    unknown = {*found.unread, *(told.keys() - copies.keys())}
    broken = tuple(each for each in found.imports.broken if _is_known(each, installed, unknown, is_closed))
    imports = found.imports._replace(broken=broken, extensions=())
    return snapshot._replace(
        builds=_preferring_files(snapshot.builds, found.builds, {*unknown, *borrowed}, python),
        imports=imports._replace(in_scope=tuple(sorted(_in_use(snapshot, imports)))),
        native=Native(numpy1_builds=found.numpy1_builds),
        not_collected=tuple(each for each in snapshot.not_collected if each != "imports"),
    )


def without_met_libraries(imports: Imports, present: Collection[str] | None) -> Imports:
    """Reading, which is cached for any machine, takes every system library to be missing."""
    broken = (
        each
        for each in imports.broken
        if each.failure != "library" or (present is not None and each.detail not in present)
    )
    return imports._replace(broken=tuple(broken))


def with_numpy_1(snapshot: Snapshot, built_for_it: Collection[CondaPackage]) -> Snapshot:
    """Where pip puts NumPy 2 under conda's packages."""
    installed = snapshot.installed()
    if "numpy" not in installed or not matches(installed["numpy"].version, ">=2"):
        return snapshot
    copies = (each for each in installed.values() if each.conda in built_for_it)
    found = (Numpy1Build(RequestedLibrary("", it.modules[0]), it.name, f"conda's {it.name}") for it in copies)
    return snapshot._replace(native=Native(numpy1_builds=(*snapshot.native.numpy1_builds, *found)))


def unread(names: Collection[str], why: str) -> Iterator[Unchecked]:
    for name in names:
        yield Unchecked(f"what {name} requires and imports", why, packages=(name,))


def _torch(copy: Distribution | None, python: Interpreter) -> TorchBuild | None:
    if copy is None:
        return None
    variant = (
        ""
        if copy.conda
        else copy.local_version or matrix.torch_on_pypi(copy.version, python.platform, python.machine)
    )
    return by_name.torch(copy, variant, machine=python.machine)


def _on_pypi(
    build: CompanionBuild, copies: Mapping[str, Distribution], python: Interpreter
) -> CompanionBuild:
    """A partner with no local tag is built like its own torch on PyPI."""
    its_torch = matrix.partner_series(build.name, build.version)
    if build.accelerator or copies[build.name].conda or not its_torch:
        return build
    cuda = matrix.cuda_of(matrix.torch_on_pypi(its_torch, python.platform, python.machine))
    return build._replace(accelerator="cuda", cuda=cuda) if cuda else build


def _preferring_files(told: Builds, read: Builds, unknown: Collection[str], python: Interpreter) -> Builds:
    torch = told.torch
    if torch and read.torch and "torch" not in unknown and read.torch.accelerator in ("cuda", "cpu"):
        codes = matrix.torch_architectures(torch.version, matrix.variant_of(read.torch.cuda), python.machine)
        torch = read.torch._replace(root="", architectures=codes)
    companions = {each.name: each for each in told.companions}
    companions |= {each.name: each for each in read.companions if each.name not in unknown}
    return Builds(torch, told.dgl, tuple(companions.values()))


def _is_known(
    broken: BrokenImport, installed: Mapping[str, Distribution], unknown: Collection[str], is_closed: bool
) -> bool:
    """Whether reading saw all that could supply it."""
    if broken.provider in unknown or any(broken.top in installed[name].modules for name in unknown):
        return False
    if broken.failure != "module" or broken.provider in installed:
        return True
    declared = installed[broken.importer].requires if broken.importer in installed else ()
    return is_closed and not any(
        each.name in unknown and not installed[each.name].installer for each in declared
    )


def _in_use(snapshot: Snapshot, imports: Imports) -> set[str]:
    """What the file names, what that imports, and the stack. An unused dependency may be broken."""
    assert snapshot.preview
    named = {each.name for each in snapshot.preview.asked if each.role != "constraint"}
    copies = [
        each
        for each in snapshot.installed().values()
        if each.name in named or package(each.name).weight == "stack"
    ]
    modules = {module for copy in copies for module in _entrances(copy)}
    return modules.union(*map(imports.led_to_by, modules))


def _entrances(copy: Distribution) -> Iterable[str]:
    """A wheel may also ship an alias for its old name, which nobody need import."""
    return [each.partition(".")[0] for each in copy.main_imports] or copy.modules
