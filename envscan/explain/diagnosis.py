"""A diagnosis, made from its table in checks/, and how much weight the text gives it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from envscan.explain.templates import fill, is_filled
from envscan.knowledge import rows
from envscan.knowledge.owners import distribution
from envscan.model.facts.earlier import Earlier
from envscan.model.faults import Owner
from envscan.model.shells import Posix
from envscan.sources.pasted.paste import Paste

_LONGEST_QUOTE = 300


class Weight(IntEnum):
    """Lower comes first."""

    CAUSE = 0  # a message that names its cause
    INFERRED = 1  # judged from the frames alone
    VAGUE = TOPIC = 2  # a message that several causes give; a telling word
    SURVIVED = 3  # the job went on after it
    FOLLOW_ON = 4  # what other processes print once one has failed
    NOTICE = 5  # a warning, which working jobs print too
    CONTEXT = 6  # read from paths and version lists, not from an error


@dataclass(slots=True)
class Diagnosis:
    id: str
    cause: Owner | Literal["undetermined"]
    summary: str
    note: str = ""
    commands: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)  # distributions to blame, chief culprit first
    evidence: list[str] = field(default_factory=list)
    source: str = ""
    status: Literal["unchecked", "confirmed", "ruled-out"] = "unchecked"
    # The rest steers ranking and confirmation, and is not printed. docs/explain.md describes a table's.
    weight: Weight = Weight.CAUSE
    install: list[str] = field(default_factory=list)  # requirements, for the planner
    match_torch: str = ""  # or the package that has to go with the installed torch
    explains: Sequence[str] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    confirmed_by: Sequence[str] = ()
    about_gpus: bool = False
    names_user_site: bool = False
    note_needs_certainty: bool = False
    at: int = 0  # index of the line that it rests on
    covers: set[int] = field(default_factory=set)  # further lines that it accounts for
    is_listed: bool = False  # found by the checks, among the versions that the text lists
    missing_module: str = ""
    lacked: tuple[str, str] | None = None  # a package's module, and the name that is not in it, if any

    @property
    def has_install_command(self) -> bool:
        return any(" install " in each for each in self.commands)

    @property
    def has_mend(self) -> bool:
        """Whether it has an install command, or says what the planner is to make one of."""
        return bool(self.install or self.match_torch or self.has_install_command)

    def resting_on(self, paste: Paste, at: int) -> "Diagnosis":
        """Take that line and the user's frame as evidence."""
        line, error = paste.lines[at], paste.error_at(at)
        quote = " ".join(line.text.split())
        if len(quote) > _LONGEST_QUOTE:
            quote = f"{quote[: _LONGEST_QUOTE // 2]} ... {quote[-_LONGEST_QUOTE // 2 :]}"
        self.at, self.evidence = at, [f"line {line.number}: {quote}"]
        if error and (frame := error.user_frame):
            self.evidence.append(f"reached from {frame}" + (frame.source and f": {frame.source[:120]}"))
        if line.is_warning and not paste.frames_at(at):
            self.weight = max(self.weight, Weight.NOTICE)
        return self

    def reword(self, key: str, **values: object) -> None:
        """Become another diagnosis, on the same evidence."""
        new = reasoned(key, **values)
        self.id, self.cause, self.summary, self.note = new.id, new.cause, new.summary, new.note
        self.about_gpus, self.install = new.about_gpus, new.install


class Explanation(NamedTuple):
    diagnoses: list[Diagnosis]  # best first
    ruled_out: list[Diagnosis]
    changed: Earlier | None = None  # in the scanned environment, likeliest cause first


def from_table(id: str, table: Mapping[str, Any], values: Mapping[str, object]) -> Diagnosis:
    found = Diagnosis(id, **table)
    found.weight = Weight[table.get("weight", "cause").upper().replace("-", "_")]
    found.summary, found.note = fill(found.summary, values), fill(found.note, values)
    quoted = {name: Posix().quote(str(value).lstrip("-")) for name, value in values.items() if value}
    found.commands = [fill(command, quoted) for command in found.commands if is_filled(command, quoted)]
    found.install = [fill(each, values) for each in found.install if is_filled(each, values)]
    found.match_torch = distribution(fill(found.match_torch, values))
    named = (distribution(fill(name, values)) for name in found.packages)
    found.packages = list(dict.fromkeys(filter(None, named)))
    return found


def reasoned(key: str, /, **values: object) -> Diagnosis:
    """`key` is ID or ID/VARIANT in checks/diagnoses.toml."""
    id, _, variant = key.partition("/")
    table = rows("diagnoses")[id]
    variants = table.pop("variants", {})
    return from_table(id, table | (variants[variant] if variant else {}), values)
