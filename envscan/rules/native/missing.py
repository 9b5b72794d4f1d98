"""The loader finds no copy of a library."""

from envscan import knowledge
from envscan.knowledge.packages import substitute
from envscan.model import versions
from envscan.model.facts.native import LoadFailure
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Administrator, Depth, Install, Reinstall, Remove, Step
from envscan.rules.native import pairing
from envscan.rules.native.cause import (
    Cause,
    file_name,
    located,
    override_steps,
    reinstall,
    release,
    stem,
    unmet_pin,
)
from envscan.rules.native.providers import another_release


def lost_file(failure: LoadFailure, snapshot: Snapshot) -> Cause | None:
    copy, name = failure.provider, file_name(failure.names[0])
    if not copy or file_name(copy.path) != name or copy.location == "elsewhere":
        return None
    if failure.working and failure.working.path == copy.path:  # it is there, for its own package's use
        return None
    reason = f"{name} of {copy.package} {copy.version} is gone, or cannot be read"
    cause = reinstall("library-missing", reason, copy.package, key=f"lost:{copy.package}")
    return cause._replace(evidence=(f"missing: {copy.path}",))


def _another_cuda(failure: LoadFailure, snapshot: Snapshot) -> Cause | None:
    table = knowledge.load("native")
    majors = {name: "" for name in failure.names if stem(name) in table["nvidia"]}
    for name in majors:
        if stem(name) in table["libraries"]["follow_cuda"]:
            majors[name] = name.partition(".so.")[2].partition(".")[0]
    return pairing.another_cuda(failure, snapshot, majors)


def _nvidia_wheel(failure: LoadFailure, snapshot: Snapshot) -> Cause | None:
    installed, components = snapshot.installed(), knowledge.load("native")["nvidia"]
    declared = {each.name for copy in installed.values() for each in copy.requires}
    torch = snapshot.builds.torch
    major = versions.release(torch.cuda, 1) if torch else ""
    wheels: dict[str, str] = {}
    for name in failure.names:
        component = components.get(stem(name))
        spellings = (f"nvidia-{component}-cu{major}", f"nvidia-{component}")
        others = sorted(each for each in declared if each.startswith(f"nvidia-{component}-cu"))
        wheel = next((each for each in (*spellings, *others) if component and each in declared), None)
        if wheel and (wheel not in installed or unmet_pin(wheel, snapshot)):
            wheels.setdefault(wheel, name)
    if not wheels:
        return None
    wheel, name = next(iter(wheels.items()))
    state = f"is at {installed[wheel].version}" if wheel in installed else "is not installed"
    return Cause(
        "nvidia-wheel-missing",
        f"{name} comes from {wheel}, which {state}",
        (*wheels, failure.package),
        tuple(Install(each, unmet_pin(each, snapshot)) for each in wheels),
        key=f"provider:{wheel}",
        depth=Depth.KNOWN,
    )


def _off_the_path(failure: LoadFailure, snapshot: Snapshot) -> Cause | None:
    if not failure.override:
        return None
    reason = f"{failure.names[0]} is installed, but not where the loader looks"
    return Cause("library-off-the-path", reason, (failure.asker,), override_steps(failure, snapshot))


def _another_version(failure: LoadFailure, snapshot: Snapshot) -> Cause | None:
    copy, package = failure.provider, failure.asker
    if not copy or copy.location == "elsewhere" or copy.package == package:
        return None
    specifier = unmet_pin(copy.package, snapshot) or failure.wanted
    if not specifier and copy.location != "conda":  # wheels bundle private copies
        return None
    has = f"{copy.package} {copy.version} has {file_name(copy.path)}"
    reason = f"{release(package, snapshot)} needs {failure.names[0]}, and {has}"
    cause = another_release(copy.package, package, specifier, reason)
    return cause._replace(evidence=(f"there instead: {located(copy)}",))


def _absent(failure: LoadFailure, snapshot: Snapshot) -> Cause:
    name, package, table = file_name(failure.names[0]), failure.asker, knowledge.load("native")
    steps: tuple[Step, ...] = (Administrator(f"Install the system package that provides {name}."),)
    advice = "If it is installed, as in a module, add its folder to LD_LIBRARY_PATH."
    if stem(name) in table["nvidia"]:
        steps = ()
        advice = (
            f"Install the CUDA toolkit or the nvidia-{table['nvidia'][stem(name)]} wheel that has {name} "
            f"and add its folder to LD_LIBRARY_PATH, "
            f"or install a build of {package} for the CUDA that is here."
        )
    elif failure.expected_from == "torch":
        steps, advice = (Reinstall(package),), ""
    if other := substitute(package, stem(name)):
        installed = snapshot.installed().get(package)
        steps = (Remove(package), Install(other, f"=={installed.public_version}" if installed else ""))
        advice = f"{other} opens no windows. If you need them, have {name} installed instead."
    reason = f"{release(package, snapshot)} needs {name}, which the loader cannot find"
    return Cause("library-missing", reason, (package, failure.package), steps, advice, key=f"absent:{name}")


EXPLANATIONS = (lost_file, _another_cuda, _nvidia_wheel, _off_the_path, _another_version, _absent)
