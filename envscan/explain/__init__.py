"""Diagnose an error, a job log or a forum post."""

from collections.abc import Sequence
from typing import IO

from envscan.explain import (
    blame,
    confirm,
    doubts,
    gpu_memory,
    installations,
    libraries,
    names,
    ranking,
    sifting,
    signatures,
)
from envscan.explain.diagnosis import Diagnosis, Explanation, Weight
from envscan.explain.reading import Reading
from envscan.formats import logs
from envscan.model.report import Finding, Report
from envscan.sources.pasted.lines import Line, tidy


def telling_lines(stream: IO[bytes]) -> list[Line]:
    return tidy(logs.excerpt(logs.blocks(stream), sifting.is_suspect, sifting.classify))


def diagnose(reading: Reading, listed: Sequence[Finding], report: Report | None) -> Explanation:
    """The causes that the text allows, best first.

    `listed` is what the checks find in the text's own snapshot. `report` confirms a cause, or rules it out.
    """
    versions, whose = confirm.known_versions(reading, report)
    known, topics = signatures.diagnose(reading)
    for diagnosis in known:
        if diagnosis.id == "gpu-out-of-memory":
            gpu_memory.reconsider(diagnosis, reading)
    confirm.by_versions(known, versions, whose)
    # Where the versions rule a known bug out, the exception is judged like any other.
    found = [each for each in known if each.status != "ruled-out"]
    found += ranking.without_covered([*libraries.diagnose(reading), *names.diagnose(reading)], found, reading)
    found += ranking.without_covered(list(blame.diagnose(reading)), found, reading)
    found = ranking.with_topic(found, topics, reading)
    doubts.reconsider(found, reading)
    found = ranking.distinct([*found, *installations.diagnose(reading), *confirm.from_listing(listed)])
    if report is not None:
        confirm.by_versions(found, versions, whose)
        found = confirm.by_report(found, report, reading)
    refuted = [each for each in found if each.status == "ruled-out"]
    found = [each for each in found if each.status != "ruled-out"]
    if refuted and not any(each.weight <= Weight.VAGUE for each in found):
        found.append(_unexplained(refuted[0]))
    ruled_out = [each for each in known if each.status == "ruled-out" and each not in refuted] + refuted
    ranked = ranking.with_context(ranking.rank(found, reading))
    if ranked:
        installations.mention_user_site(ranked[0], reading)
    return Explanation(ranked, ruled_out)


def _unexplained(refuted: Diagnosis) -> Diagnosis:
    return Diagnosis(
        "not-in-this-environment",
        "undetermined",
        "The scanned environment does not have the fault that this error points to",
        "The job ran with another Python, node or variables, or the fault has been mended since. "
        "Scan from inside the job: envscan run -- COMMAND.",
        evidence=refuted.evidence[:1],
        weight=Weight.VAGUE,
    )
