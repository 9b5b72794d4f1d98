"""A repair as data. Nothing here is quoted for a shell yet."""

from typing import Literal, NamedTuple

from envscan.model.facts.distributions import Distribution
from envscan.model.facts.interpreter import Interpreter

# verified: read in the releases themselves, or in a sourced table. guessed: only the direction is known.
Basis = Literal["verified", "guessed", ""]
Faults = frozenset[int]  # positions in the list that was planned


class Source(NamedTuple):
    """Where a package comes from. The default is the user's configured index."""

    index_url: str = ""
    links: str = ""  # a page for --find-links
    direct: str = ""  # the folder, file or URL that it was installed from
    editable: bool = False
    build: bool = False  # compile it against the installed torch
    conda: bool = False


class Change(NamedTuple):
    """What happens to one package."""

    kind: Literal["install", "reinstall", "remove"]
    name: str
    faults: Faults
    old: Distribution | None = None
    specifier: str = ""
    source: Source = Source()
    why: str = ""
    basis: Basis = ""
    version: str = ""  # what the installer's dry run chose
    incidental: bool = False  # asked for by the installer alone

    @property
    def requirement(self) -> str:
        resolved = self.version and not self.specifier.startswith("===")
        return f"{self.name}=={self.version}" if resolved else self.name + self.specifier


class Action(NamedTuple):
    """run: a command. copy, rename: FROM, TO. folder, discard: make one, or delete one that the plan made.
    set: NAME, VALUE. unset: NAME.
    """

    kind: Literal["run", "copy", "rename", "folder", "discard", "set", "unset"]
    arguments: tuple[str, ...]
    dry_run: tuple[str, ...] = ()  # a command that shows what this one would change


def run(*command: str, dry_run: tuple[str, ...] = ()) -> Action:
    return Action("run", command, dry_run)


def undoing(python: Interpreter) -> Action:
    return run("envscan", "fix", "--undo", "--python", python.executable)


class Stage(NamedTuple):
    """One numbered step of the plan."""

    kind: Literal["variable", "file", "backup", "fetch", "overlay", "remove", "install", "manifest"]
    title: str
    faults: Faults
    actions: tuple[Action, ...]
    undo: tuple[Action, ...] = ()
    notes: tuple[str, ...] = ()
    undo_note: str = ""  # what `undo` does not cover
    routine: bool = False  # a precaution or a convenience, left out of the short fix beside a finding


class Remark(NamedTuple):
    faults: Faults
    text: str


class Plan(NamedTuple):
    stages: tuple[Stage, ...] = ()
    changes: tuple[Change, ...] = ()
    notes: tuple[Remark, ...] = ()
    left: tuple[Remark, ...] = ()  # what no step mends, and why


class ImpossibleError(Exception):
    """No change meets every constraint. The message names the one that cannot be met."""
