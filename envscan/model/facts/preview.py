"""What a requirements file asks for, and what would keep an installer from giving it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from envscan.model.facts.job_file import Place

# How a line is spelled. A lock is named after its tool, and `names` were given on the command line.
Syntax = Literal["requirements", "pyproject", "conda", "uv", "poetry", "pylock", "pixi", "names"]
HindranceKind = Literal[
    "name",
    "release",
    "index",
    "python",
    "wheel",
    "path",
    "metadata",
    "conflict",
    "build",
    "compiles",
    "set",
    "lock",
    "spelling",
    "cuda",
]
LONGEST_LINE = 300  # what is kept of one
LOCKS = ("uv", "poetry", "pylock", "pixi")


class Asked(NamedTuple):
    """One line that names a package."""

    name: str  # normalised; conda's packages are under the name of their distribution
    specifier: str = ""
    place: Place = Place("")
    extras: tuple[str, ...] = ()
    url: str = ""
    registry: str = ""  # the index that it alone comes from
    role: Literal["requirement", "constraint", "override", "locked"] = "requirement"
    of_conda: bool = False
    part: str = ""  # "extra:NAME" or "group:NAME", where a lock has it for that alone

    @property
    def requirement(self) -> str:
        return self.name + f"[{','.join(self.extras)}]" * bool(self.extras) + self.specifier


class Hindrance(NamedTuple):
    kind: HindranceKind
    packages: tuple[str, ...]
    summary: str
    evidence: tuple[str, ...] = ()
    instead: Mapping[str, str] = {}  # name -> a release that would install
    advice: str = ""
    lacks: str = ""  # the module that its build imports in vain
    is_sure: bool = True  # False where the machine may make up for it


class Choice(NamedTuple):
    """One package of a set that works together."""

    name: str
    version: str
    registry: str = ""
    links: str = ""  # a page for --find-links
    url: str = ""  # of its wheel, where no index has it
    why: str = ""  # set where it was not asked for


class Preview(NamedTuple):
    syntax: Syntax
    file: str = ""
    asked: tuple[Asked, ...] = ()
    index_lines: tuple[Place, ...] = ()
    hindrances: tuple[Hindrance, ...] = ()
    chosen: tuple[Choice, ...] = ()
    holding_back: str = ""  # why no newer set was chosen
    at_newest: tuple[str, ...] = ()  # the packages that have no later release
    installer: str = "pip"  # or uv, poetry or pixi
    hashed: bool = False  # the file holds each release's hashes, so no line can be changed alone

    def line_of(self, name: str) -> Asked | None:
        """The line that has most say in its version."""
        lines = [each for each in self.asked if each.name == name]
        return max(lines, key=lambda each: ("==" in each.specifier, bool(each.specifier)), default=None)
