"""Stages for the packages that conda, mamba or micromamba looks after."""

from collections.abc import Iterator, Sequence

from envscan.knowledge import matrix, packages
from envscan.model import ranges
from envscan.model.facts.distributions import CondaPackage
from envscan.model.shells import Action, run
from envscan.model.versions import major
from envscan.repair.draft import Draft
from envscan.repair.plan import Change, Stage, faults_of
from envscan.repair.stages.files import cache_may_be_damaged, download_folder
from envscan.repair.wording import stage_for

_TOOLS = ("micromamba", "mamba", "conda")  # fastest first; any of them can change any conda environment
_DEFAULTS = ("pkgs/main", "main", "defaults")


def _named(draft: Draft, name: str) -> CondaPackage | None:
    name = packages.package(name).conda_name or name
    return next((each for each in draft.snapshot.packages.conda if each.name.replace("_", "-") == name), None)


def package_of(draft: Draft, change: Change) -> CondaPackage | None:
    """Also one that is no Python package, such as libstdcxx."""
    return change.old.conda if change.old else _named(draft, change.name)


def is_condas(draft: Draft, change: Change) -> bool:
    """A package in conda-meta is conda's to change, unless it must match a torch that is not."""
    if change.name in draft.not_in_conda:
        return False
    if change.source.conda or change.kind == "remove":
        return change.source.conda or package_of(draft, change) is not None
    for_wheel_torch = (
        packages.package(change.name).follows_torch and draft.torch and not draft.torch.source.conda
    )
    return package_of(draft, change) is not None and not for_wheel_torch and not any(change.source)


def is_overwritten(change: Change) -> bool:
    """pip or uv has put its own copy over conda's."""
    return change.old is not None and change.old.conda is not None and change.old.installer != "conda"


def name_of(draft: Draft, change: Change) -> str:
    package = package_of(draft, change)
    return package.name if package else packages.package(change.name).conda_name or change.name


def requirement(draft: Draft, change: Change) -> str:
    """As conda reads it: no local tags, and the build where only that tells CPU from CUDA."""
    version = ranges.exact(change.specifier).partition("+")[0]
    specifier = f"=={version}" if version else change.specifier
    kinds = [each.build[:3] if each else "" for each in (_named(draft, "torch"), package_of(draft, change))]
    if change.name == "torch" and draft.torch:
        cuda = major(matrix.cuda_of(draft.torch.variant))
        specifier += f"=*cuda{cuda}*" if cuda else "=*cpu*"
    elif not specifier and sorted(kinds) == ["cpu", "cud"] and not draft.moves("torch"):
        specifier = "=*=cpu*" if kinds[0] == "cpu" else "=*=cuda*"
    return name_of(draft, change) + specifier


def _exact(*found: CondaPackage | None) -> list[str]:
    return ["=".join(filter(None, (each.name, each.version, each.build))) for each in found if each]


def _installed(draft: Draft, batch: Sequence[Change]) -> list[str]:
    return _exact(*(package_of(draft, change) for change in batch))


def _command(draft: Draft, verb: str, *arguments: str) -> Action:
    tools = draft.management.tools
    name = next((name for name in _TOOLS if name in tools), "conda")
    aim = ("--prefix", draft.interpreter.prefix) if draft.interpreter.prefix else ()
    return run(
        tools.get(name, name) if draft.disk.lacks_program(name) else name, verb, "--yes", *aim, *arguments
    )


def _install(draft: Draft, batch: Sequence[Change], *arguments: str) -> Action:
    """From the channels of the packages that change, then torch's, then that of Python itself."""
    found = [
        *(package_of(draft, change) for change in batch),
        _named(draft, "torch"),
        _named(draft, "python"),
    ]
    channels = dict.fromkeys(
        "defaults" if each.channel in _DEFAULTS else each.channel for each in found if each
    )
    options = [word for channel in channels if channel[:1].isalnum() for word in ("-c", channel)]
    return _command(draft, "install", *options, *arguments)


def _needs_restoring(draft: Draft, change: Change) -> bool:
    """Whether conda's own record already suits, so that a plain install would do nothing."""
    package = package_of(draft, change)
    if package is None or change.kind == "reinstall":
        return package is not None
    if change.specifier:
        return change.name != "torch" and ranges.admits(change.specifier, package.version)
    return change.old is None or is_overwritten(change)


def _requests(draft: Draft, changes: Sequence[Change]) -> Iterator[tuple[list[Change], list[str]]]:
    restored = [change for change in changes if _needs_restoring(draft, change)]
    if moved := [change for change in changes if change not in restored]:
        held = _exact(_named(draft, "torch")) if all(change.name != "torch" for change in moved) else []
        yield moved, [*(requirement(draft, change) for change in moved), *held]
    if restored:
        yield restored, ["--force-reinstall", "--no-deps", *_installed(draft, restored)]


def dry_runs(draft: Draft, changes: Sequence[Change]) -> Iterator[tuple[list[Change], tuple[str, ...]]]:
    for batch, arguments in _requests(draft, changes):
        if "--force-reinstall" not in arguments:
            yield batch, _install(draft, batch, *arguments, "--dry-run").arguments


def install_stages(draft: Draft, changes: Sequence[Change], fetched: bool) -> Iterator[Stage]:
    for batch, arguments in _requests(draft, changes):
        install, notes = _install(draft, batch, *arguments), _tool_notes(draft)
        if "--force-reinstall" in arguments:
            # With that option micromamba downloads nothing, and fails where its cache lacks the package.
            both = [_install(draft, batch, "--download-only", *arguments), install]
            actions = both[fetched:]
            if cache_may_be_damaged(draft, batch) and draft.interpreter.platform != "win32":
                fresh = download_folder(draft)
                actions = [run("env", f"CONDA_PKGS_DIRS={fresh}", *each.arguments) for each in both]
                actions.append(Action("discard", (fresh,)))
                notes.append(
                    "The damaged file is hard-linked, so conda's package cache may share the damage."
                )
            yield stage_for(batch, actions, [], notes)
            continue
        added = [name_of(draft, change) for change in batch if not package_of(draft, change)]
        undo = [_command(draft, "remove", "--force", *added)] if added else []
        undo += [_install(draft, batch, *before)] if (before := _installed(draft, batch)) else []
        install = install._replace(dry_run=(*install.arguments, "--dry-run"))
        yield stage_for(
            batch, [install], undo, notes, "conda-meta/history records all else that conda moves."
        )


def fetch_stage(draft: Draft, changes: Sequence[Change]) -> Iterator[Stage]:
    if actions := [
        _install(draft, batch, "--download-only", *rest) for batch, rest in _requests(draft, changes)
    ]:
        yield Stage(
            "fetch", "Fetch conda's packages, before anything is removed", faults_of(changes), actions
        )


def removal_stage(draft: Draft, changes: Sequence[Change]) -> Stage:
    """`--force` keeps conda from removing every dependant as well."""
    names = [package.name for change in changes if (package := package_of(draft, change))]
    action = _command(draft, "remove", "--force", *names)
    undo = _install(draft, changes, "--no-deps", *_installed(draft, changes))
    title = f"Remove conda's {', '.join(names)}"
    return Stage("remove", title, faults_of(changes), [action], [undo], _tool_notes(draft))


def _tool_notes(draft: Draft) -> list[str]:
    found = any(name in draft.management.tools for name in _TOOLS)
    return [] if found else ["No conda, mamba or micromamba is on PATH: make one available first."]
