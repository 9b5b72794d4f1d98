"""A diagnosis, and how much weight the text gives it."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

Cause = Literal["environment", "node", "code", "undetermined"]
Status = Literal["unchecked", "confirmed", "ruled-out"]


class Weight(IntEnum):
    """Lower comes first."""

    CAUSE = 0  # a message that names its cause
    INFERRED = 1  # judged from the frames alone
    VAGUE = 2  # a message that several causes give
    SURVIVED = 3  # the job went on after it
    FOLLOW_ON = 4  # what other processes print once one has failed
    NOTICE = 5  # a warning, which working jobs print too
    CONTEXT = 6  # read from paths and version lists, not from an error


@dataclass(slots=True)
class Diagnosis:
    id: str
    cause: Cause
    summary: str
    note: str = ""
    commands: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)  # distributions to blame, chief culprit first
    evidence: list[str] = field(default_factory=list)
    source: str = ""
    status: Status = "unchecked"
    # The rest steers ranking and confirmation, and is not printed.
    weight: Weight = Weight.CAUSE
    at: int = 0  # index of the line that it rests on
    covers: set[int] = field(default_factory=set)  # further lines that it accounts for
    explains: tuple[str, ...] = ()  # ids of the diagnoses that are its symptoms
    versions: dict[str, str] = field(default_factory=dict)  # it holds only within these ranges
    confirmed_by: tuple[str, ...] = ()  # ids of the checks whose findings would bear it out
    about_gpus: bool = False  # a sick GPU bears it out, and a scan that saw none cannot rule it out
    is_listed: bool = False  # found by the checks, among the versions that the text lists
    missing_module: str = ""


@dataclass(frozen=True, slots=True)
class Explanation:
    diagnoses: list[Diagnosis]  # best first
    ruled_out: list[Diagnosis]
