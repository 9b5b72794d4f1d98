"""Version-bound faults from checks/advisories, which no file on disk reveals."""

from collections.abc import Iterator, Mapping

from envscan.knowledge.advisories import Advisory, Case, about
from envscan.model.check import declare
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Depth, Fault, Install, ReplaceTorch, Step
from envscan.model.versions import matches, numbers, release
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
        if case := next((case for case in advisory.cases if _holds(case, versions)), None):
            if advisory.enforces:
                yield from _enforced_pins(snapshot, advisory, installed)
            else:
                yield _version_fault(snapshot, advisory, case, installed, versions)


def _holds(case: Case, versions: Mapping[str, str]) -> bool:
    return all(numbers(versions.get(name, "")) for name in case.when) and all(
        matches(versions[name], _filled(specifier, case, versions)) for name, specifier in case.when.items()
    )


def _filled(text: str, case: Case, versions: Mapping[str, str]) -> str:
    """`{name}` stands for the installed release of a package that the case names."""
    return text.format_map({name: release(versions[name]) for name in case.when})


def _version_fault(
    snapshot: Snapshot,
    advisory: Advisory,
    case: Case,
    installed: Mapping[str, Distribution],
    versions: Mapping[str, str],
) -> Fault:
    wanted = [(name, _filled(specifier, case, versions)) for name, specifier in case.install.items()]
    steps = [
        ReplaceTorch(specifier) if name == "torch" else Install(name, specifier) for name, specifier in wanted
    ]
    blamed = tuple(name for name in advisory.blame if name in case.when)
    copies = [installed[name] for name in blamed if name in installed]
    fault = _fault(snapshot, advisory, _filled(advisory.summary, case, versions), copies, tuple(steps))
    fault = fault._replace(packages=blamed)
    if advisory.trial and any(
        copy.installer in _PATCHING_INSTALLERS for copy in copies if copy.name == advisory.package
    ):
        return fault._replace(severity="info", if_reproduced=advisory.severity)
    return fault


def _enforced_pins(
    snapshot: Snapshot, advisory: Advisory, installed: Mapping[str, Distribution]
) -> Iterator[Fault]:
    """A violated pin is mostly harmless, but not where the package checks it at import."""
    copy = installed[advisory.package]
    for need in copy.requires:
        if not need.met and need.name in advisory.enforces and (other := installed.get(need.name)):
            summary = advisory.summary.format_map(
                {copy.name: copy.version, "wanted": need.name + need.specifier, "found": other.version}
            )
            fault = _fault(snapshot, advisory, summary, [other, copy], (Install(need.name, need.specifier),))
            yield fault._replace(cause=advisory.id)


def _fault(
    snapshot: Snapshot, advisory: Advisory, summary: str, copies: list[Distribution], steps: tuple[Step, ...]
) -> Fault:
    return Fault(
        advisory.id,
        advisory.severity,
        summary,
        tuple(copy.name for copy in copies),
        (*(line for copy in copies for line in provenance(snapshot, copy)), f"see {advisory.source}"),
        steps,
        advisory.advice,
        modules=(advisory.module.partition(".")[0],),
        stops_import=advisory.fails == "import" and "." not in advisory.module,
        depth=Depth.KNOWN,
        trial=advisory.trial,
    )
