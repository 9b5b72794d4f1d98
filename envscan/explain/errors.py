"""The diagnoses of the errors in a text: by their messages first, and then by reasoning."""

from collections.abc import Mapping

from envscan.explain import (
    architectures,
    blame,
    changes,
    directions,
    eras,
    findings,
    gpu_memory,
    libraries,
    names,
    other_causes,
    pins,
    ranking,
    requests,
    signatures,
    wheels,
)
from envscan.explain.diagnosis import Diagnosis
from envscan.sources.pasted.paste import Paste


def diagnose(
    paste: Paste, versions: Mapping[str, str], whose: str
) -> tuple[list[Diagnosis], list[Diagnosis]]:
    """Those that stand, and the known messages that the versions rule out."""
    known, topics = signatures.diagnose(paste)
    for diagnosis in known:
        if diagnosis.id == "gpu-out-of-memory":
            gpu_memory.reconsider(diagnosis, paste)
    findings.by_versions(known, versions, whose)
    # Where the versions rule a known bug out, the exception is judged like any other.
    found = [each for each in known if each.status != "ruled-out"]
    traced = [*libraries.diagnose(paste), *names.diagnose(paste), *changes.diagnose(paste)]
    traced += pins.diagnose(paste)
    changes.lend_bounds(traced, found)
    found += ranking.without_covered(traced, found, paste)
    found += ranking.without_covered(list(blame.diagnose(paste)), found, paste)
    found = ranking.with_topic(found, topics, paste)
    other_causes.reconsider(found, paste)
    for diagnosis in (found := ranking.distinct(found)):
        changes.date_model(diagnosis, paste)
        changes.date_clash(diagnosis, paste)
        requests.follow(diagnosis, paste)
        wheels.advise(diagnosis, paste)
        architectures.advise(diagnosis, paste)
        changes.name_candidates(diagnosis, paste)
        eras.align(diagnosis, paste, versions)
        directions.point(diagnosis, paste)
    return found, [each for each in known if each.status == "ruled-out"]
