"""uv's resolution of some requirements, over what the catalog offers."""

import os
import re
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import uv

from envscan.formats.requirements import name_in, requirement
from envscan.model import ranges
from envscan.model.facts.preview import Asked
from envscan.model.versions import admits
from envscan.sources.preview import mirror
from envscan.sources.preview.catalog import Catalog, Search
from envscan.sources.preview.releases import Release
from envscan.system import children
from envscan.system.web import UnreachableError

_PLATFORMS = {"linux": "unknown-linux-gnu", "win32": "pc-windows-msvc", "darwin": "apple-darwin"}
_PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}


class Problem(NamedTuple):
    asked: Sequence[Asked]
    search: Search
    present: Sequence[Release] = ()  # installed already: they have no file, and are taken before others
    only: Mapping[str, Release] = {}  # by name: one wheel stands for the whole package
    opaque: Collection[str] = ()  # names that come from where nothing can be read
    prereleases: bool = False
    upgraded: Collection[str] = ()  # those of `present` that are not taken before others


class ConflictError(Exception):
    """With uv's own account."""


def resolve(problem: Problem, catalog: Catalog, deadline: float) -> dict[str, Release]:
    """Raises ConflictError or UnreachableError."""
    shelf, failures = _Shelf(problem, catalog), list[Exception]()
    with (
        tempfile.TemporaryDirectory(prefix="envscan-") as folder,
        mirror.serving(shelf, failures.append) as index,
    ):

        def listing(role: str) -> str:
            lines = (each for each in problem.asked if each.role == role and each.name not in problem.opaque)
            return _written(folder, role, [each.requirement for each in lines])

        # uv keeps to the versions that its output already holds, where it can.
        staying = (each for each in problem.present if each.name not in problem.upgraded)
        result = _written(folder, "result", [f"{each.name}=={each.version}" for each in staying])
        python = catalog.python
        processor = _PROCESSORS.get(python.machine.lower(), python.machine)
        platform = f"{processor}-{_PLATFORMS.get(python.platform)}"
        command = [
            *(
                os.fsdecode(uv.find_uv_bin()),
                "pip",
                "compile",
                listing("requirement"),
                "--output-file",
                result,
            ),
            *("--constraints", listing("constraint"), "--overrides", listing("override")),
            *("--default-index", index, "--no-build", "--no-config", "--no-cache", "--quiet"),
            *("--python", sys.executable, "--python-version", python.version),
            *(("--python-platform", platform) if processor in _PROCESSORS.values() else ()),
            *(("--prerelease", "allow") if problem.prereleases else ()),
        ]
        kept = {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
        variables = {**kept, "TMPDIR": folder, "TEMP": folder, "UV_NO_WRAP": "1", "UV_HTTP_TIMEOUT": "3600"}
        ended = children.Child(command, variables, folder).wait(deadline)
        pins = re.findall(r"^([\w.-]+)==(\S+)", Path(result).read_text("utf-8"), re.M)
    if failures and (ended.status or any(not isinstance(each, UnreachableError) for each in failures)):
        raise failures[0]
    if ended.status == 0:
        return {
            name: next(it for it in shelf.offered(name) if it.version == version) for name, version in pins
        }
    if "No solution found" not in ended.output:
        why = "time ran out (see --timeout)" if ended.status is None else ended.output[-300:]
        raise UnreachableError(f"uv could not resolve them: {why}")
    if "pre-release" in ended.output and not problem.prereleases:  # pip takes one that a dependency names
        return resolve(problem._replace(prereleases=True), catalog, deadline)
    account = ended.output.partition("\n")[2].partition("hint:")[0]
    raise ConflictError(re.sub(r"^\W*(?:cause: )?", "", " ".join(account.split())))


class _Shelf:
    def __init__(self, problem: Problem, catalog: Catalog) -> None:
        self._problem, self._catalog = problem, catalog
        self._offered = {name: [release] for name, release in problem.only.items()}

    def offered(self, name: str) -> list[Release]:
        if name not in self._offered:
            present = [each for each in self._problem.present if each.name == name]
            listed = self._catalog.installable(name, self._problem.search)
            taken = {each.version for each in present}
            self._offered[name] = present + [each for each in listed if each.version not in taken]
        return self._offered[name]

    def python(self, release: Release) -> str:
        """Empty where it is met. uv would ignore a ceiling, so one that pip minds is put as a floor."""
        release = self._catalog.completed(release) if release.has_file else release
        if self._catalog.suits(release, self._problem.search):
            return ""
        is_floor = ranges.lies_above(release.requires_python, self._catalog.python.version)
        return release.requires_python if is_floor else ">=4"

    def needs(self, release: Release) -> list[str]:
        """One that is named by a URL could be anything, so uv is not sent there."""
        lines = self._catalog.requirements(release) if release.has_file else self._bounds(release)
        plain = (line for line in lines or () if "@" not in line.partition(";")[0])
        return [_well_formed(line) for line in plain if name_in(line) not in self._problem.opaque]

    def _bounds(self, installed: Release) -> list[str]:
        """What keeps pip from moving NumPy under an installed package, as its wheel has it."""
        numpy = next((each.version for each in self._problem.present if each.name == "numpy"), "")
        listed = self._catalog.releases(installed.name, self._problem.search) if numpy else ()
        twins = (it for it in listed if it.version == installed.version and (it.wheel or it.other_wheel))
        wanted = (requirement(line) for twin in twins for line in self._catalog.requirements(twin) or ())
        return [str(it) for it in wanted if it and it.name == "numpy" and admits(str(it.specifier), numpy)]


@cache  # uv asks for many releases of a package, which have much the same lines
def _well_formed(line: str) -> str:
    """pip before 24.1 makes what it can of a malformed bound, and uv would refuse the release."""
    _, semicolon, marker = line.partition(";")
    spellings = (line, line.replace(".*", ""), name_in(line) + semicolon + marker)
    return next(filter(requirement, spellings), line)


def _written(folder: str, name: str, lines: Sequence[str]) -> str:
    path = Path(folder, f"{name}.txt")
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return str(path)
