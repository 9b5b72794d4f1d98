"""Version-bound faults from checks/advisories, which no file on disk reveals."""

from collections.abc import Iterator, Mapping

from envscan.knowledge.advisories import Advisory, Case, about
from envscan.model.check import declare
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Depth, Fault, Install, ReplaceTorch, Step
from envscan.model.versions import matches, release
from envscan.rules.builds.shared import provenance

# These distributors patch old releases to work with what else they ship.
_PATCHING_INSTALLERS = ("conda", "debian", "rpm")


@declare({}, needs=("packages",))  # each advisory's file describes its id
def check(snapshot: Snapshot) -> Iterator[Fault]:
    installed = snapshot.installed()
    versions = {package.name: package.version for package in snapshot.packages.conda}
    versions.update((name, copy.version) for name, copy in installed.items())
    versions["python"] = snapshot.interpreter.version if snapshot.interpreter else ""
    gpus = max(snapshot.job.gpus, len(snapshot.machine.visible_gpus))
    for advisory in about(installed):
        if gpus < advisory.gpus or advisory.platform not in ("", snapshot.platform):
            continue
        for case in advisory.cases:
            # `{name}` stands for the installed release of a package that the case names.
            releases = {name: release(versions.get(name, "")) for name in case.when}
            if all(releases.values()) and all(
                matches(releases[name], within.format_map(releases)) for name, within in case.when.items()
            ):
                if advisory.enforces:
                    yield from _enforced_pins(snapshot, advisory)
                else:
                    yield _version_fault(snapshot, advisory, case, releases)
                break


def _version_fault(snapshot: Snapshot, advisory: Advisory, case: Case, releases: Mapping[str, str]) -> Fault:
    wanted = [(name, specifier.format_map(releases)) for name, specifier in case.install.items()]
    if upgrade := _known_upgrade(snapshot, advisory, case):
        wanted = [(advisory.package, upgrade)]
    steps = [ReplaceTorch(within) if name == "torch" else Install(name, within) for name, within in wanted]
    blamed = tuple(name for name in advisory.blame if name in case.when)
    fault = _fault(snapshot, advisory, advisory.summary.format_map(releases), blamed, *steps)
    installer = snapshot.installed()[advisory.package].installer
    if advisory.trial and advisory.package in blamed and installer in _PATCHING_INSTALLERS:
        return fault._replace(severity="info", if_reproduced=advisory.severity)
    return fault


def _known_upgrade(snapshot: Snapshot, advisory: Advisory, case: Case) -> str:
    """In a project's manifest a cap stays for good, so a mended release is better if all may have it."""
    name, installed = advisory.package, snapshot.installed()
    copy = installed[name]
    is_held = name == "torch" or copy.editable or copy.source
    if not snapshot.management.manifest or name in case.install or is_held:
        return ""
    from envscan.model import ranges  # late: packaging takes a twentieth of a repeat scan's time

    bounds = [each.specifier for each in snapshot.management.declared if each.name == name]
    bounds += [need.specifier for each in installed.values() for need in each.requires if need.name == name]
    # The newest may be several major versions on. Only uv can lock another without a bound in the manifest.
    operator = "==" if snapshot.management.manager == "uv" else ">="
    spans = (operator + version for version in advisory.works)
    return next(
        (it for it in spans if ranges.lies_above(it, copy.version) and ranges.overlap(it, *bounds)), ""
    )


def _enforced_pins(snapshot: Snapshot, advisory: Advisory) -> Iterator[Fault]:
    """A violated pin is mostly harmless, but not where the package checks it at import."""
    installed = snapshot.installed()
    copy = installed[advisory.package]
    for need in copy.requires:
        if not need.met and need.name in advisory.enforces and (other := installed.get(need.name)):
            words = {copy.name: copy.version, "wanted": need.name + need.specifier, "found": other.version}
            summary, step = advisory.summary.format_map(words), Install(need.name, need.specifier)
            fault = _fault(snapshot, advisory, summary, (need.name, copy.name), step)
            yield fault._replace(cause=advisory.id)


def _fault(snapshot: Snapshot, advisory: Advisory, text: str, blamed: tuple[str, ...], *steps: Step) -> Fault:
    copies = map(snapshot.installed().get, blamed)
    return Fault(
        advisory.id,
        advisory.severity,
        text,
        blamed,
        (*(line for copy in copies for line in provenance(snapshot, copy)), f"see {advisory.source}"),
        steps,
        advisory.advice,
        modules=(advisory.module.partition(".")[0],),
        stops_import=advisory.fails == "import" and "." not in advisory.module,
        depth=Depth.KNOWN,
        trial=advisory.trial,
    )
