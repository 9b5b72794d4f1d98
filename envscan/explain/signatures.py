"""Match the text against the known messages in checks/signatures."""

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from envscan import knowledge
from envscan.explain.diagnosis import Cause, Diagnosis, Weight
from envscan.explain.reading import Reading, distribution, file_name
from envscan.explain.templates import Index, Template, fill
from envscan.formats.logs import words
from envscan.sources.pasted.lines import Line

WEIGHTS = {
    "cause": Weight.CAUSE,
    "vague": Weight.VAGUE,
    "follow-on": Weight.FOLLOW_ON,
    "notice": Weight.NOTICE,
    "topic": Weight.VAGUE,
}
_FAILURE = re.compile(
    r"error\b ?[:!](?! ?\d)|\berror (?:in|loading|while|when)\b|^MemoryError"
    r"|\b(?:fail(?:ed|s|ure)?|fatal|cannot|can't|unable|could(?:n't| not(?! collect))"
    r"|incompatible|mismatch|unsupported|not (?:found|supported|compatible))\b",
    re.I,
)
_WRAPPED_LINES = 3  # a message may run over this many lines
_MOST_TRIES = 200  # lines tried against one template


@dataclass(frozen=True)
class Signature:
    id: str
    cause: Cause
    match: Sequence[str]
    summary: str
    source: str
    weight: str = "cause"
    note: str = ""
    commands: Sequence[str] = ()
    packages: Sequence[str] = ()
    needs: Sequence[Sequence[str]] = ()
    unless: Sequence[str] = ()
    explains: Sequence[str] = ()
    confirmed_by: Sequence[str] = ()
    about_gpus: bool = False
    versions: Mapping[str, str] = field(default_factory=dict)


@cache
def signatures() -> tuple[Signature, ...]:
    return tuple(Signature(id, **table) for id, table in knowledge.entries("signatures").items())


@cache
def template(text: str) -> Template:
    return Template(text)


def templates() -> list[Template]:
    return [template(text) for text in dict.fromkeys(text for each in signatures() for text in each.match)]


@cache
def index() -> Index:
    return Index(templates())


_Hit = tuple[int, dict[str, str]]  # line, captures


def diagnose(reading: Reading) -> tuple[list[Diagnosis], list[Diagnosis]]:
    """The known messages in the text, and the topics of its failing lines."""
    hits = _hits(reading)
    known: list[Diagnosis] = []
    topics: list[Diagnosis] = []
    for signature in signatures():
        found = [hit for text in signature.match for hit in hits.get(text, ())]
        if is_topic := signature.weight == "topic":
            found = [hit for hit in found if _is_failing(reading.lines[hit[0]])]
        if found and _holds(signature, reading):
            (topics if is_topic else known).append(_diagnosis(signature, reading, found))
    return known, topics


def _is_failing(line: Line) -> bool:
    return not line.is_warning and bool(_FAILURE.search(line.text))


def _hits(reading: Reading) -> dict[str, list[_Hit]]:
    hits: defaultdict[str, list[_Hit]] = defaultdict(list)
    tries: defaultdict[str, int] = defaultdict(int)
    processes = defaultdict(list)
    for at, line in reading.output():
        processes[line.rank].append((at, line.text, words(line.text)))
    seen = set()
    for lines in processes.values():
        for position, (at, text, _) in enumerate(lines):
            window = lines[position : position + _WRAPPED_LINES]
            around = {word for _, _, each in window for word in each}
            joined = "\n".join(each for _, each, _ in window)
            if joined in seen:
                continue
            seen.add(joined)
            for candidate in index().candidates(around):
                if tries[candidate.text] >= _MOST_TRIES:
                    continue
                match = candidate.search(joined)
                tries[candidate.text] += match is not None
                if match and match[0] < len(text):
                    hits[candidate.text].append((at, match[1]))
    return hits


def _holds(signature: Signature, reading: Reading) -> bool:
    def occurs(text: str) -> bool:
        # `__init__` loses its underscores to bold type, and a template takes each as optional.
        return template(text).search(reading.text) is not None

    return all(any(map(occurs, group)) for group in signature.needs) and not any(
        map(occurs, signature.unless)
    )


def _diagnosis(signature: Signature, reading: Reading, hits: list[_Hit]) -> Diagnosis:
    def is_weak(hit: _Hit) -> tuple[bool, bool, int]:
        failure = reading.failure_at(hit[0])
        return reading.lines[hit[0]].is_warning, not (failure and failure.frames), hit[0]

    at = min(hits, key=is_weak)[0]
    failure = reading.failure_at(at)
    values = {"package": reading.package_at(at), "file": file_name(reading.binary_at(at))}
    for _, captures in reversed([hit for hit in hits if hit[0] == at] or hits):
        values |= captures
    values.setdefault("extension", "" if values["package"] == "torch" else values["package"])
    values["suspects"] = reading.suspects if "{suspects" in signature.summary else ""
    values["suspects"] = values["extension"] or values["suspects"]
    bystanders = {"protobuf", distribution(values.get("name", ""))}
    importers = [distribution(name) for name in failure.packages] if failure else []
    values["importer"] = next((name for name in importers if name not in bystanders), "")
    diagnosis = reading.diagnosis(
        at,
        signature.id,
        signature.cause,
        fill(signature.summary, values),
        fill(signature.note, values),
        WEIGHTS[signature.weight],
    )
    quoted = {name: shlex.quote(value.lstrip("-")) for name, value in values.items() if value}
    diagnosis.commands = [fill(command, quoted) for command in signature.commands]
    named = (distribution(fill(name, values)) for name in signature.packages)
    diagnosis.packages = list(dict.fromkeys(filter(None, named)))
    diagnosis.source, diagnosis.versions = signature.source, dict(signature.versions)
    diagnosis.explains, diagnosis.confirmed_by = tuple(signature.explains), tuple(signature.confirmed_by)
    diagnosis.about_gpus = signature.about_gpus
    diagnosis.covers = {hit[0] for hit in hits}
    return diagnosis
