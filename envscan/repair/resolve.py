"""Ranges to exact versions, by the installer's dry run, guarding the dependants that it would ignore."""

from envscan.model import ranges
from envscan.repair import conda, overlay, projects, wheels
from envscan.repair.draft import DEFAULT_SOURCE, Draft
from envscan.repair.family import is_compiled
from envscan.repair.index import Index, RefusedError
from envscan.repair.plan import Change, ImpossibleError, Source, faults_of
from envscan.repair.schedule import is_condas

MOST_ROUNDS = 5


def prefer_own_index(draft: Draft, index: Index) -> None:
    """A site may mirror builds such as 2.5.1+cpu, and reach no other index."""
    for name, change in draft.changes.items():
        elsewhere = (change.source.index_url or change.source.links) and "+" in ranges.exact(change.specifier)
        if elsewhere and index.newest(name, change.specifier):
            draft.changes[name] = change._replace(source=DEFAULT_SOURCE)
        elif elsewhere and (folder := index.wheelhouse_with(name, ranges.exact(change.specifier))):
            draft.changes[name] = change._replace(source=Source(links=folder))


def check_conda(draft: Draft, index: Index) -> None:
    """Where conda's channels have nothing that fits, a wheel takes the package's place."""
    changes = [change for change in draft.changes.values() if is_condas(draft, change)]
    if projects.is_locked(draft) or overlay.is_needed(draft):
        return
    for batch, dry_run in conda.dry_runs(draft, changes):
        if refusal := index.conda_refusal(dry_run):
            if any(
                change.old is None or is_compiled(change.name) or change.name == "torch" for change in batch
            ):
                raise ImpossibleError(f"Conda finds no solution: {refusal}")
            draft.not_in_conda += [change.name for change in batch]
            draft.note(
                faults_of(batch), "Conda's channels have no release that fits, so a wheel takes its place."
            )


def replace_unobtainable(draft: Draft, index: Index) -> None:
    """A compiled package that has no wheel for this Python or system is better moved than built."""
    for name, change in list(draft.changes.items()):
        old = change.old
        compiled = old is not None and any(not tag.endswith("-any") for tag in old.tags)
        if not (old and compiled and change.kind == "reinstall" and change.source == DEFAULT_SOURCE):
            continue
        if (
            name == "torch"
            or is_compiled(name)
            or is_condas(draft, change)
            or index.newest(name, change.specifier)
        ):
            continue
        newer, older = (
            index.releases(name, draft.narrowed(name, side + old.public_version)) for side in "><"
        )
        for version in (*newer[-1:], *older[:1]):
            if not draft.objectors(name, f"=={version}"):
                draft.install(
                    name, f"=={version}", change.faults, f"{old.version} has no wheel for this target"
                )
                break


def resolve(draft: Draft, index: Index) -> None:
    """Raises ImpossibleError, with the installer's reason, where it finds no solution."""
    installs = [change for change in draft.changes.values() if change.kind == "install"]
    asked = [
        change for change in installs if change.source == DEFAULT_SOURCE and not is_condas(draft, change)
    ]
    # The installer would judge by a torch that is about to go.
    torch_elsewhere = any(change.name == "torch" and change not in asked for change in installs)
    if not asked or torch_elsewhere or not index.installer.has_dry_run:
        return
    try:
        versions = _solution(draft, index, asked)
    except RefusedError as refusal:
        if not refusal.needs_source:
            raise ImpossibleError(f"The installer finds no solution: {refusal}") from None
        draft.note(
            faults_of(asked), "Not checked beforehand: a package has no wheel, and will be built from source."
        )
        return
    for change in asked:
        current = change.old.version if change.old else ""
        chosen = versions.pop(change.name, "")
        if chosen and chosen != current:
            draft.changes[change.name] = change._replace(version=chosen)
        elif removed := [
            each.old.version for each in draft.removals if each.name == change.name and each.old
        ]:
            draft.changes[change.name] = change._replace(version=removed[0])
    for name, version in versions.items():
        if name not in draft.changes:
            old = draft.present.get(name)
            draft.changes[name] = Change(
                "install", name, faults_of(asked), old, version=version, incidental=True
            )
        if name in draft.changes and (old := draft.changes[name].old) and old.conda:
            draft.changes[name] = draft.changes[name]._replace(specifier=f"=={version}", incidental=False)
    draft.hold_sources()


def _solution(draft: Draft, index: Index, asked: list[Change]) -> dict[str, str]:
    """Least upheaval first: nothing else moves; nothing leaves a dependant's range; dependants follow."""
    requirements = [change.requirement for change in asked]
    firm = [
        *wheels.held_torch(draft, asked),
        *(bound.package + bound.specifier for bound in draft.hidden_bounds()),
    ]
    firm += [name + specifier for name, specifier in draft.rejected.items()]
    staying = [copy for copy in draft.present.values() if not draft.moves(copy.name) and copy.name != "torch"]
    frozen = [f"{copy.name}=={copy.version}" for copy in staying if ranges.parse(copy.version)]
    content = [name + specifier for name, specifier in _kept_demands(draft)]
    # With all else frozen, a range that has no floor could backtrack to a release of years ago.
    floored = all(not ranges.admits(change.specifier, "0.0.0.1") for change in asked)
    for constraints in (*([frozen] if floored else []), content):
        try:
            return index.dry_run(requirements, firm + constraints)
        except RefusedError:
            continue
    for _ in range(MOST_ROUNDS):
        versions = index.dry_run(requirements, firm)
        upset = [
            copy.name
            for copy in staying
            for each in copy.requires
            if each.met and each.name in versions and not ranges.admits(each.specifier, versions[each.name])
            if copy.name not in (*versions, *requirements) and not copy.editable
        ]
        if not upset:
            break
        requirements += dict.fromkeys(upset)
    return versions


def _kept_demands(draft: Draft) -> list[tuple[str, str]]:
    """The requirements that are met now, and that no planned change overrules."""
    return [
        (each.name, joined)
        for copy in draft.present.values()
        if not draft.moves(copy.name)
        for each in copy.requires
        if each.met and (joined := ranges.join(each.specifier))
        if not draft.moves(each.name) or ranges.overlap(joined, draft.changes[each.name].specifier)
    ]
