"""The releases that an installer would take, or what would stop it."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from envscan.formats import index_page
from envscan.formats.index_page import File
from envscan.formats.record import local_path
from envscan.formats.requirements import requirement
from envscan.model import ranges
from envscan.model.facts.interpreter import Interpreter
from envscan.model.facts.preview import Asked, Hindrance
from envscan.model.versions import admits, compare, parse, series
from envscan.model.wording import listed, shortened
from envscan.sources.preview.building import Builder, Outlook
from envscan.sources.preview.catalog import Catalog, side_by_side
from envscan.sources.preview.releases import Release, among, is_final, is_within, nearest
from envscan.sources.preview.resolver import ConflictError, Problem, resolve
from envscan.sources.preview.wish import Wish

_MOST_LINES_TRIED = 6

_SITES = ("lib/python3*/*-packages", "Lib/site-packages")  # Debian's and Windows' too


class Outcome(NamedTuple):
    releases: Mapping[str, Release]  # where it is not `whole`, only what the file pins
    hindrances: tuple[Hindrance, ...] = ()
    whole: bool = False
    at_newest: tuple[str, ...] = ()


def pinned(asked: Sequence[Asked]) -> dict[str, Release]:
    pins = {each.name: ranges.exact(each.specifier) for each in asked if each.role != "constraint"}
    return {name: Release(name, version) for name, version in pins.items() if version}


def of_lock(wish: Wish, builder: Builder, python: Interpreter, poetry: str) -> Outcome:
    """From the lock alone. `poetry` is that program, if it is there."""
    releases, hindrances = {}, list(_outdated(wish, poetry))
    for each in (each for each in wish.locked if not each.conda):
        found = among(map(File, each.files), each.name, python)
        release = found[0] if found else Release(each.name, each.version)
        releases[each.name] = release = release._replace(
            version=each.version, requires_python=each.requires_python
        )
        if found and not (release.has_file and is_within(python, each.requires_python)):
            hindrances.append(_unsuited(release, python, ""))
        elif found and not release.wheel:
            outlook = builder.known(release) or Outlook(compiles=bool(release.pythons))
            hindrances += _from_source(release, outlook, python, "")
    return Outcome(releases, tuple(hindrances), whole=True)


def _outdated(wish: Wish, program: str) -> Iterator[Hindrance]:
    """Poetry is taken to be the newest, unless the installed one shows its version."""
    if not wish.outdated:
        return
    prefix = Path(os.path.realpath(program)).parent.parent
    records = (each for site in _SITES for each in prefix.glob(f"{site}/poetry-[0-9]*-info"))
    version = next((each.stem.removeprefix("poetry-") for each in records), "") if program else ""
    if wish.outdated == "old" and not version.startswith("1."):
        summary = f"Poetry 2 refuses {wish.file}, which an earlier Poetry wrote"
        advice = "Run `poetry lock`, or install with Poetry 1."
        is_sure = bool(version or not program)  # a shim, such as pyenv's, may lead to either
        yield Hindrance("lock", ("poetry",), summary, advice=advice, is_sure=is_sure)
    elif wish.outdated == "stale" and compare(version or "2", "1.8") >= 0:  # an earlier one may only warn
        summary = f"Poetry refuses {wish.file}, because pyproject.toml has changed since it was written"
        yield Hindrance("lock", ("poetry",), summary, advice="Run `poetry lock`.")


class Installation:
    """Its methods may raise UnreachableError."""

    def __init__(self, problem: Problem, catalog: Catalog, builder: Builder, deadline: float) -> None:
        self._problem, self._catalog, self._builder, self._deadline = problem, catalog, builder, deadline
        self._python, self._search = catalog.python, problem.search

    def outcome(self, unisolated: Sequence[str] = (), is_strict: bool = False) -> Outcome:
        """`is_strict`: the installer refuses a requirement that is not in the standard form."""
        lines = [each for each in self._problem.asked if each.role == "requirement"]
        found = [each for each in side_by_side(self._of_line, lines) if each]
        if not found:
            try:
                releases = self._with_numpy_moved(self._resolve(self._problem.asked))
            except ConflictError as conflict:
                found = [self._conflict(str(conflict), lines)]
        if is_hindered := bool(found):
            blamed = {each.packages[0] for each in found}
            releases = {name: self._listed(each) or each for name, each in pinned(lines).items()}
            releases = {
                name: each._replace(source="") if name in blamed else each for name, each in releases.items()
            }

        def built(release: Release) -> list[Hindrance]:
            outlook = self._builder.outlook(release, {":all:", release.name}.isdisjoint(unisolated))
            return list(
                _from_source(release, outlook, self._python, self._nearest(release.name, release.version))
            )

        self._builder.alongside = releases.keys()
        sources = [each for each in releases.values() if each.source and not each.wheel]
        found += [each for some in side_by_side(built, sources) for each in some]
        if is_strict:
            pins = [releases[name] for name in pinned(lines) if name in releases and releases[name].has_file]
            found += [each for each in side_by_side(self._malformed, pins) if each]
        at_newest = [name for name, each in releases.items() if each.listed_at and self._is_newest(each)]
        return Outcome(releases, tuple(found), not is_hindered, tuple(at_newest))

    def _is_newest(self, release: Release) -> bool:
        return next(filter(is_final, self._catalog.installable(release.name, self._search)), None) == release

    def _resolve(self, asked: Sequence[Asked]) -> dict[str, Release]:
        return resolve(self._problem._replace(asked=asked), self._catalog, self._deadline)

    def _with_numpy_moved(self, releases: dict[str, Release]) -> dict[str, Release]:
        """uv takes older releases to keep the installed NumPy. pip takes the newest, and replaces it."""
        numpy, problem = releases.get("numpy"), self._problem
        if not numpy or numpy not in problem.present or self._search.as_uv:
            return releases
        if all(self._is_newest(each) for each in releases.values() if each.has_file):
            return releases
        free = resolve(problem._replace(upgraded=[*problem.upgraded, "numpy"]), self._catalog, self._deadline)
        markers = {**self._python.markers, "extra": ""}
        is_pushed = any(
            not admits(str(wanted.specifier), numpy.version)
            for each in free.values()
            if each.has_file
            and each.name in releases
            and compare(each.version, releases[each.name].version) > 0
            for wanted in map(requirement, self._catalog.requirements(each) or ())
            if wanted
            and wanted.name.lower() == "numpy"
            and (not wanted.marker or wanted.marker.evaluate(markers))
        )
        return free if is_pushed else releases

    def _listed(self, pin: Release) -> Release | None:
        if pin.name in self._problem.opaque:
            return None
        offered = self._catalog.installable(pin.name, self._search)
        return next((each for each in offered if admits(f"=={pin.version}", each.version)), None)

    def _nearest(self, name: str, version: str) -> str:
        offered = self._catalog.installable(name, self._search)
        while found := nearest(offered, version):
            release = next(each for each in offered if each.version == found)
            if self._catalog.suits(self._catalog.completed(release), self._search):
                break
            offered = [each for each in offered if compare(each.version, found) < 0]
        return found

    def _of_line(self, line: Asked) -> Hindrance | None:
        name, problem = line.name, self._problem
        if line.url:
            return _at_url(line, self._python)
        if name in problem.only or any(
            it.name == name and admits(line.specifier, it.version) for it in problem.present
        ):
            return None
        if any(each.name == name and each.role == "override" for each in problem.asked):
            return None
        releases = self._catalog.releases(name, self._search)
        if not releases:
            is_standard = name.replace("-", "_") in sys.stdlib_module_names or name == "python"
            advice = (
                "It is part of Python: delete the line."
                if is_standard
                else "Check its spelling, and its index."
            )
            return Hindrance("name", (name,), f"no index has a package called {name}", advice=advice)
        matching = [each for each in releases if admits(line.specifier, each.version)]
        if len(matching) == 1 and matching[0].has_file:
            matching = [self._catalog.completed(matching[0])]
        if any(each.has_file and self._catalog.suits(each, self._search) for each in matching):
            return None
        pin = ranges.exact(line.specifier)
        other = self._nearest(name, pin or (matching or releases)[0].version)
        if matching:
            return _unsuited(matching[0], self._python, other)
        if "+" in pin:
            summary = f"{name} {pin} is a build that none of the file's indexes has"
            return Hindrance("index", (name,), summary, instead={name: other} if other else {})
        newest = f"its newest is {releases[0].version}"
        return Hindrance(
            "release",
            (name,),
            f"{name} has no release {line.specifier}",
            (newest,),
            {name: other} if other else {},
        )

    def _conflict(self, account: str, lines: Sequence[Asked]) -> Hindrance:
        """With the fewest lines that have to change, found by resolving without their bounds."""
        places = {
            each.name: found.start()
            for each in self._problem.asked
            if (found := _mention(each.name, account))
        }
        names = sorted(places, key=lambda name: (name == "torch", -places[name]))
        bound = [
            name
            for name in names
            if any(each.name == name and each.specifier for each in self._problem.asked)
        ]
        # What others demand moves more easily than what makes the demand.
        bound.sort(
            key=lambda name: (
                name == "torch",
                not re.search(rf"depends? on {re.escape(name)}(?![\w-])", account),
            )
        )
        instead: dict[str, str] = {}
        for free in [*([name] for name in bound[:_MOST_LINES_TRIED]), *[bound] * (len(bound) > 1)]:
            if instead := self._without_bounds(free):
                break
        blamed = tuple(dict.fromkeys([*instead, *names]))
        involved = [each for each in self._problem.asked if each.name in blamed]
        involved = [each for each in involved if each.specifier or each.name not in bound]
        wanted = listed([each.requirement for each in involved], 4) or "the file"
        summary = f"no set of releases meets {wanted} on Python {series(self._python.version)}"
        return Hindrance("conflict", blamed or (lines[0].name,), summary, (shortened(account, 700),), instead)

    def _without_bounds(self, names: Sequence[str]) -> dict[str, str]:
        asked = self._problem.asked
        try:
            releases = self._resolve([it._replace(specifier="") if it.name in names else it for it in asked])
        except ConflictError:
            return {}
        names = [name for name in names if name in releases]
        if any(releases[name].pythons and not releases[name].wheel for name in names):
            return {}  # it went back to a release that would have to be compiled
        wanted = {
            name: ",".join(filter(None, (it.specifier for it in asked if it.name == name))) for name in names
        }
        moved = {
            name: releases[name].version for name in names if not admits(wanted[name], releases[name].version)
        }
        return {
            name: self._nearer(name, wanted[name], releases) or version for name, version in moved.items()
        }

    def _nearer(self, name: str, wanted: str, releases: Mapping[str, Release]) -> str:
        """The resolver takes the newest. The allowed release next to the old pin changes less."""
        lines = (
            line
            for each in releases.values()
            if each.has_file
            for line in self._catalog.requirements(each) or ()
        )
        demands = [
            str(it.specifier)
            for it in map(requirement, lines)
            if it and it.name.lower() == name and not it.marker
        ]
        offered = self._catalog.installable(name, self._search)
        allowed = [each for each in offered if all(admits(demand, each.version) for demand in demands)]
        version = nearest(allowed, ranges.exact(wanted)) if ranges.exact(wanted) else ""
        try:
            asked = [
                it._replace(specifier=f"=={version}") if it.name == name else it for it in self._problem.asked
            ]
            return version if version and self._resolve(asked) else ""
        except ConflictError:
            return ""

    def _malformed(self, release: Release) -> Hindrance | None:
        if not (
            line := next((it for it in self._catalog.requirements(release) or () if not requirement(it)), "")
        ):
            return None
        later = [each for each in self._catalog.installable(release.name, self._search)[::-1] if each.wheel]
        later = [each for each in later if admits(f">{release.version}", each.version) and not each.yanked]
        sound = (it for it in later if all(map(requirement, self._catalog.requirements(it) or ())))
        instead = {release.name: other.version} if (other := next(sound, None)) else {}
        summary = f"pip refuses {release.label}, whose requirement `{shortened(line, 60)}` is malformed"
        return Hindrance(
            "metadata",
            (release.name,),
            summary,
            instead=instead,
            advice="uv, and pip before 24.1, accept it.",
        )


def _mention(name: str, text: str) -> re.Match[str] | None:
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)


def _here(python: Interpreter) -> str:
    return f"Python {series(python.version)} on {python.platform} {python.machine}"


def _its_pythons(release: Release) -> tuple[str, ...]:
    return (f"it has wheels for Python {', '.join(release.pythons.split())}",) if release.pythons else ()


def _other_python(release: Release, other: str) -> str:
    start = "Or keep it, and" if other else "Choose another release of it, or"
    return f"{start} use Python {release.pythons.split()[-1]}." if release.pythons else ""


def _unsuited(release: Release, python: Interpreter, other: str) -> Hindrance:
    instead, name = {release.name: other} if other else {}, (release.name,)
    if release.has_file:
        summary = f"{release.label} requires Python {release.requires_python}, but this is {python.version}"
        advice = "Or keep it, and use such a Python." * bool(other)
        return Hindrance("python", name, summary, instead=instead, advice=advice)
    summary = f"{release.label} has no wheel for {_here(python)}, and no source to build"
    return Hindrance("wheel", name, summary, _its_pythons(release), instead, _other_python(release, other))


def _from_source(release: Release, outlook: Outlook, python: Interpreter, other: str) -> Iterator[Hindrance]:
    lacks, instead = (
        f"{release.label} has no wheel for {_here(python)}",
        {release.name: other} if other else {},
    )
    found = Hindrance(
        "compiles",
        (release.name,),
        "",
        _its_pythons(release),
        instead,
        outlook.advice or _other_python(release, other),
    )
    if outlook.fails:
        summary = f"{lacks}, and its build fails: {outlook.fails}"
        yield found._replace(kind="build", summary=summary, lacks=outlook.lacks)
    elif outlook.would_fail:
        summary = f"{lacks}. This pip may build it, but uv or a later pip fails: {outlook.would_fail}"
        yield found._replace(summary=summary)
    elif outlook.compiles:
        found = found if release.pythons else found._replace(instead={})
        yield found._replace(summary=f"{lacks}, so it is compiled, which takes time and may fail")


def wheel_at(line: Asked, python: Interpreter) -> Release | None:
    """The wheel that a line names by its address."""
    name = index_page.name_in(line.url)
    if not (name.endswith(".whl") and (parsed := index_page.parsed(name)) and parse(parsed.version)):
        return None
    url = line.url if line.url.startswith("http") else "file:" + _path_of(line)
    return next(iter(among([File(name, url)], line.name, python)), None)


def _path_of(line: Asked) -> str:
    path = local_path(line.url) if line.url.startswith("file:") else line.url.partition("#")[0]
    return os.path.abspath(os.path.join(os.path.dirname(line.place.file), os.path.expanduser(path)))


def _at_url(line: Asked, python: Interpreter) -> Hindrance | None:
    is_local = line.url.startswith("file:") or not re.match(r"[\w+]+://|git\+", line.url)
    if is_local and "$" not in line.url and not os.path.exists(_path_of(line)):
        advice = f"Write `{line.name}` alone, or with its version."
        evidence = (
            "`pip freeze` writes such paths for conda's packages; `pip list --format=freeze` does not",
        )
        summary = f"{line.name} is to come from {shortened(line.url, 80)}, which does not exist"
        return Hindrance(
            "path", (line.name,), summary, evidence * line.url.endswith(("/work", "/dist")), advice=advice
        )
    wheel = wheel_at(line, python)
    return _unsuited(wheel, python, "") if wheel and not wheel.wheel else None
