"""Installed distributions."""

from typing import Literal, NamedTuple

from envscan.model.facts.interpreter import Origin

SYSTEM_INSTALLERS = ("system", "debian", "rpm")
_OUTSIDE = {"user site": "the user site", "PYTHONPATH": "PYTHONPATH", "working folder": "the working folder"}


def normalise(name: str) -> str:
    """PEP 503's form of a distribution name."""
    parts = name.lower().replace("_", "-").replace(".", "-").split("-")
    return "-".join(part for part in parts if part)


class Requirement(NamedTuple):
    """A declared requirement whose marker holds for the target. An extra's count if a package asks for it."""

    name: str  # normalised
    specifier: str = ""
    met: bool = True  # by the copy that wins
    url: str = ""  # of `name @ url`
    asked_by: tuple[str, ...] = ()  # where only an extra has it: the packages that ask for that


class CondaPackage(NamedTuple):
    name: str
    version: str
    build: str = ""
    channel: str = ""
    record: str = ""  # its file in conda-meta
    channel_url: str = ""  # where that channel is not on one of Anaconda's servers
    subdir: str = ""  # of the channel: linux-64, noarch
    suffix: str = ""  # of its archive: .conda or .tar.bz2


class Distribution(NamedTuple):
    """One installed copy."""

    name: str  # normalised
    version: str
    location: str = ""  # the sys.path entry
    origin: Origin = "environment"
    # shadowed: an earlier sys.path entry has it too. leftover: another version's files replaced its own.
    status: Literal["active", "shadowed", "leftover"] = "active"
    metadata: str = ""  # name of its .dist-info or .egg-info inside `location`
    installer: str = ""  # pip, uv, conda, debian...
    tags: tuple[str, ...] = ()
    fits_interpreter: bool = True  # one of the tags suits the target, or there are none
    requires_python: str = ""  # set only where the target does not meet it
    requires: tuple[Requirement, ...] = ()
    modules: tuple[str, ...] = ()  # top-level names that it installs
    main_imports: tuple[str, ...] = ()  # what a user of it imports; dotted inside a namespace
    editable: str = ""  # the project folder
    conda: CondaPackage | None = None  # the conda package that claims it, even if pip has replaced it
    requires_torch: str = ""  # the floor in its extra called torch; set only where torch is older
    source: str = ""  # the URL that it was installed from, if not an index; with the commit of a repository
    requested: bool = False  # somebody installed it by name, and its installer keeps note of that
    # A sign in its metadata that it was never published. private: it forbids an upload.
    terms: Literal["", "unlicensed", "proprietary", "private"] = ""

    @property
    def public_version(self) -> str:
        return self.version.partition("+")[0]

    @property
    def local_version(self) -> str:
        return self.version.partition("+")[2]

    @property
    def by_conda(self) -> CondaPackage | None:
        """The conda package whose files these are."""
        return self.conda if self.installer == "conda" else None

    @property
    def repackaged(self) -> bool:
        """Such packagers rename, split and patch what they ship, and resolve it by their own metadata."""
        return self.installer in ("conda", *SYSTEM_INSTALLERS)

    @property
    def outside_place(self) -> str:
        """Where it comes from, if that precedes the environment."""
        return _OUTSIDE.get(self.origin, "")


class Packages(NamedTuple):
    distributions: tuple[Distribution, ...] = ()  # in order of precedence
    conda: tuple[CondaPackage, ...] = ()  # every package of a conda environment, Python or not
    listed: bool = True  # False where the probe failed: absence then proves nothing
