"""Stages for the packages that conda, mamba or micromamba looks after."""

from collections.abc import Iterator, Sequence

from envscan.knowledge import matrix
from envscan.model import ranges
from envscan.model.facts.distributions import CondaPackage
from envscan.model.versions import major
from envscan.repair.draft import Draft
from envscan.repair.plan import Action, Change, Stage, faults_of, run
from envscan.repair.surroundings import paths
from envscan.repair.wording import describe

_TOOLS = ("micromamba", "mamba", "conda")  # fastest first; any of them can change any conda environment
_NAMES = {
    "torch": "pytorch",
    "torch-scatter": "pytorch_scatter",
    "torch-sparse": "pytorch_sparse",
    "torch-cluster": "pytorch_cluster",
    "torch-spline-conv": "pytorch_spline_conv",
}
_DEFAULTS = ("pkgs/main", "main", "defaults")


def package_of(draft: Draft, change: Change) -> CondaPackage | None:
    """Also one that is no Python package, such as libstdcxx."""
    if change.old:
        return change.old.conda
    name = _NAMES.get(change.name, change.name)
    return next((each for each in draft.snapshot.packages.conda if each.name.replace("_", "-") == name), None)


def name_of(draft: Draft, change: Change) -> str:
    package = package_of(draft, change)
    return package.name if package else _NAMES.get(change.name, change.name)


def specifier_of(draft: Draft, change: Change) -> str:
    """As conda reads it: no local tags, and the build where only that tells CPU from CUDA."""
    version = ranges.exact(change.specifier).partition("+")[0]
    specifier = f"=={version}" if version else change.specifier
    torch, package = _torch(draft), package_of(draft, change)
    if change.name == "torch" and draft.torch:
        cuda = major(matrix.cuda_of(draft.torch.variant))
        return f"{specifier}=*cuda{cuda}*" if cuda else f"{specifier}=*cpu*"
    kinds = [each.build[:3] if each else "" for each in (torch, package)]
    if not specifier and sorted(kinds) == ["cpu", "cud"] and not draft.moves("torch"):
        return "=*=cpu*" if kinds[0] == "cpu" else "=*=cuda*"
    return specifier


def _torch(draft: Draft) -> CondaPackage | None:
    return next((package for package in draft.snapshot.packages.conda if package.name == "pytorch"), None)


def _exact(package: CondaPackage) -> str:
    return "=".join(filter(None, (package.name, package.version, package.build)))


def _channels(draft: Draft, batch: Sequence[Change]) -> list[str]:
    """Those of the packages that change, then torch's, then that of Python itself."""
    python = next((each for each in draft.snapshot.packages.conda if each.name == "python"), None)
    packages = [*(package_of(draft, change) for change in batch), _torch(draft), python]
    channels = ["defaults" if each.channel in _DEFAULTS else each.channel for each in packages if each]
    return [word for channel in dict.fromkeys(channels) if channel[:1].isalnum() for word in ("-c", channel)]


def _command(draft: Draft, verb: str, *arguments: str) -> tuple[str, ...]:
    tools = draft.snapshot.management.tools
    name = next((name for name in _TOOLS if name in tools), "conda")
    program = name if draft.disk.is_on_path(name) else tools.get(name, name)
    aim = ("--prefix", draft.interpreter.prefix) if draft.interpreter.prefix else ()
    return (program, verb, "--yes", *aim, *arguments)


def _install(draft: Draft, batch: Sequence[Change], *arguments: str) -> Action:
    command = _command(draft, "install", *_channels(draft, batch), *arguments)
    return run(*command, dry_run=(*command, "--dry-run"))


def needs_restoring(draft: Draft, change: Change) -> bool:
    """Whether conda's own record already suits, so that a plain install would do nothing."""
    package = package_of(draft, change)
    if package is None or change.kind == "reinstall":
        return package is not None
    if change.specifier:
        return change.name != "torch" and ranges.admits(change.specifier, package.version)
    return change.old is None or is_overwritten(change)


def is_overwritten(change: Change) -> bool:
    """pip or uv has put its own copy over conda's."""
    return change.old is not None and change.old.conda is not None and change.old.installer != "conda"


def _requests(draft: Draft, changes: Sequence[Change]) -> Iterator[tuple[list[Change], list[str]]]:
    restored = [change for change in changes if needs_restoring(draft, change)]
    if moved := [change for change in changes if change not in restored]:
        torch = _torch(draft)
        held = [_exact(torch)] if torch and all(change.name != "torch" for change in moved) else []
        yield moved, [*(name_of(draft, change) + specifier_of(draft, change) for change in moved), *held]
    if restored:
        packages = [package for change in restored if (package := package_of(draft, change))]
        yield restored, ["--force-reinstall", "--no-deps", *map(_exact, packages)]


def dry_runs(draft: Draft, changes: Sequence[Change]) -> Iterator[tuple[list[Change], tuple[str, ...]]]:
    for batch, arguments in _requests(draft, changes):
        if "--force-reinstall" not in arguments:
            yield batch, _install(draft, batch, *arguments).dry_run


def install_stages(draft: Draft, changes: Sequence[Change], fetched: bool) -> Iterator[Stage]:
    for batch, arguments in _requests(draft, changes):
        if "--force-reinstall" in arguments:
            yield _restoring(draft, batch, arguments, fetched)
            continue
        before = [package for change in batch if (package := package_of(draft, change))]
        added = [name_of(draft, change) for change in batch if not package_of(draft, change)]
        undo = [run(*_command(draft, "remove", "--force", *added))] if added else []
        undo += [_install(draft, batch, *map(_exact, before))] if before else []
        rest = "conda-meta/history records all else that conda moves."
        actions = (_install(draft, batch, *arguments),)
        yield Stage(
            "install", describe(batch), faults_of(batch), actions, tuple(undo), _tool_notes(draft), rest
        )


def _restoring(draft: Draft, batch: list[Change], arguments: list[str], fetched: bool) -> Stage:
    """micromamba's --force-reinstall downloads nothing, and fails where its cache lacks the package."""
    steps = [_download(draft, batch, arguments), run(*_install(draft, batch, *arguments).arguments)]
    actions, notes = steps[fetched:], _tool_notes(draft)
    if _is_poisoned(draft, batch):
        fresh = draft.disk.unused(paths(draft).join(draft.interpreter.prefix, "envscan-fetched"))
        actions = [run("env", f"CONDA_PKGS_DIRS={fresh}", *step.arguments) for step in steps]
        actions.append(Action("discard", (fresh,)))
        notes += ("The damaged file is hard-linked, so conda's package cache may share the damage.",)
    return Stage("install", describe(batch), faults_of(batch), tuple(actions), (), notes)


def _download(draft: Draft, batch: list[Change], arguments: list[str]) -> Action:
    return run(*_install(draft, batch, "--download-only", *arguments).arguments)


def fetch_stage(draft: Draft, changes: Sequence[Change]) -> Iterator[Stage]:
    if actions := tuple(_download(draft, *request) for request in _requests(draft, changes)):
        title = "Fetch conda's packages, before anything is removed"
        yield Stage("fetch", title, faults_of(changes), actions)


def removal_stage(draft: Draft, changes: Sequence[Change]) -> Stage:
    """`--force` keeps conda from removing every dependant as well."""
    packages = [package for change in changes if (package := package_of(draft, change))]
    action = run(*_command(draft, "remove", "--force", *(package.name for package in packages)))
    undo = _install(draft, changes, "--no-deps", *map(_exact, packages))
    title = f"Remove conda's {', '.join(package.name for package in packages)}"
    return Stage("remove", title, faults_of(changes), (action,), (undo,), _tool_notes(draft))


def _tool_notes(draft: Draft) -> tuple[str, ...]:
    found = any(name in draft.snapshot.management.tools for name in _TOOLS)
    return () if found else ("No conda, mamba or micromamba is on PATH: make one available first.",)


def _is_poisoned(draft: Draft, batch: Sequence[Change]) -> bool:
    names, join = [change.name for change in batch], paths(draft).join
    damages = [damage for damage in draft.snapshot.integrity.damage if damage.package in names]
    linked = any(
        draft.disk.is_linked(join(each.location, file.path)) for each in damages for file in each.files
    )
    return linked and draft.interpreter.platform != "win32"
