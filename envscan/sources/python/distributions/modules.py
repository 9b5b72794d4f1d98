"""Which modules a distribution installs, and which of them its users import."""

import os
from collections.abc import Iterable, Sequence

from envscan.model.facts.distributions import normalise
from envscan.sources.python.installed_files import read_record
from envscan.system.inputs import Inputs

_CODE = (".py", ".so", ".pyd")
# Folders that careless packaging puts beside the real package.
_STRAYS = frozenset(
    """
    benchmark benchmarks bin build build_backend conftest demo demos doc docs example examples sample
    samples script scripts setup sitecustomize src test testing tests tools usercustomize
    """.split()
)

Modules = tuple[tuple[str, ...], tuple[str, ...]]


def read(inputs: Inputs, metadata: str, project: str, editable: str, search: Sequence[str]) -> Modules:
    """Top-level names, and main imports. `search` is sys.path."""
    record = os.path.join(metadata, "RECORD")
    found = inputs.fact("modules", record, lambda _: _entry_points(read_record(inputs, metadata)))
    site = os.path.join(os.path.dirname(metadata), "")
    # A .pth can put a folder of the distribution's own on sys.path: what is in there goes by its short name.
    for inner in (entry[len(site) :].replace(os.sep, "/") for entry in search if entry.startswith(site)):
        top = inner.partition("/")[0]
        if top in found and top not in found[top] and not editable:
            found = _entry_points(path.removeprefix(f"{inner}/") for path in read_record(inputs, metadata))
    if editable:
        found = {name: inner for name, inner in found.items() if "editable" not in name}
    found = found or _without_record(inputs, metadata, project, editable)
    public = [name for name in found if not name.startswith("_") and name not in _STRAYS]
    plain = project.removeprefix("python-").removesuffix("-python")
    chosen = [name for name in found if normalise(name) in (project, plain)] or public
    main = []
    for name in chosen:  # a namespace holds one package that is called like the distribution, or a few
        main += [inner for inner in found[name] if normalise(inner) == project] or found[name][:1]
    return tuple(found), tuple(main)


def _entry_points(paths: Iterable[str]) -> dict[str, list[str]]:
    """Top-level name -> itself, or for a namespace its outermost regular packages."""
    found: dict[str, list[str]] = {}
    settled = "/"  # a regular package that is found already; nothing inside it matters
    for path in paths:
        if path.startswith(settled) or not path.endswith(_CODE):
            continue
        top, nested, _ = path.partition("/")
        name = top if nested else top.partition(".")[0]
        if not name.isidentifier() or (not nested and top.startswith("lib") and top == f"{name}.so"):
            continue
        packages = found.setdefault(name, [])
        folder, _, file = path.rpartition("/")
        if not nested:
            packages.append(name)
        elif file.startswith("__init__.") and folder.replace("/", "_").isidentifier():
            packages.append(folder.replace("/", "."))
            settled = f"{folder}/"
    for name, packages in found.items():
        inner = [each for each in packages if each == name or not _is_private(each)]
        depth = min((each.count(".") for each in inner), default=0)
        found[name] = sorted({each for each in inner if each.count(".") == depth})
    return dict(sorted(found.items()))


def _is_private(package: str) -> bool:
    return any(part.startswith("_") or part in _STRAYS for part in package.split(".")[1:])


def _without_record(inputs: Inputs, metadata: str, project: str, editable: str) -> dict[str, list[str]]:
    declared = (inputs.read_text(os.path.join(metadata, "top_level.txt")) or "").split()
    names = [name for name in declared if name.isidentifier()]
    if editable and names:
        return {name: [name] for name in names}
    if not editable and inputs.is_file(os.path.join(metadata, "RECORD")):
        return {}  # a package of data, programs or requirements alone
    folders = [editable, os.path.join(editable, "src")] if editable else [os.path.dirname(metadata)]
    found = {}
    for name in names or [project.replace("-", "_")]:
        if editable and not inputs.is_folder(editable):
            found[name] = [name]
        for folder in folders:
            if inputs.is_folder(os.path.join(folder, name)):
                regular = inputs.is_file(os.path.join(folder, name, "__init__.py"))
                found[name] = [name] if regular else []
            elif any(
                file.startswith(f"{name}.") for file in inputs.listing(folder, _CODE) if file.endswith(_CODE)
            ):
                found[name] = [name]
    return found
