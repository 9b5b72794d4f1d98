"""What a requirements file, a project or a lock asks for. A line that cannot be read is refused."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from envscan.formats import locks, manifests, requirements, text
from envscan.formats.locks import Locked
from envscan.formats.manifests import items, table
from envscan.formats.poetry_freshness import Outdated, outdated
from envscan.formats.requirements import Line
from envscan.formats.selection import selected, with_own_index
from envscan.knowledge import owners, parse_toml
from envscan.model.errors import ScanError
from envscan.model.facts import Unchecked
from envscan.model.facts.distributions import normalise
from envscan.model.facts.interpreter import Interpreter
from envscan.model.facts.job_file import Place
from envscan.model.facts.preview import LONGEST_LINE, Asked, Syntax
from envscan.model.redact.secrets import without_secrets
from envscan.model.wording import listed, shortened
from envscan.sources.preview.catalog import Search
from envscan.sources.preview.settings import Indexes, in_uvs_table
from envscan.sources.python.wanted import ENCODINGS

MAX_BYTES = 16 << 20
MOST_LINES = 3000  # that name a package
_IN_EVERY_LOCK: Mapping[locks.Tool | None, str] = {
    "uv": "package",
    "poetry": "metadata",
    "pylock": "packages",
}
MOST_FILES = 100
_WITHOUT_EFFECT = ("--trusted-host", "--require-hashes", "--use-feature", "--no-binary", "--hash")
_PROJECT = re.compile(r"[./]+(\[.*\])?")
_FOR_CONDA = re.compile(r"([\w.-]+)\s*=\s*(\d[^\s=]*)(?:=\S+)?")
# What stands above a listing that was saved from a terminal.
_PROMPT = re.compile(
    r"(?:\S*\s*\S*[$#%>]\s*)?(?:(?:python\S* -m|uv) )?(?:pip\d?\S* freeze|cat \S+|type \S+)\s*"
)


class Wish(NamedTuple):
    syntax: Syntax
    file: str = ""
    asked: tuple[Asked, ...] = ()
    search: Search = Search()
    python: Asked | None = None
    index_lines: tuple[Place, ...] = ()
    prereleases: bool = False
    hashed: bool = False
    unisolated: tuple[str, ...] = ()  # packages whose build is given what it imports
    tool: str = ""  # where the file is for one alone
    misspelled: tuple[Asked, ...] = ()  # as conda spells them, where pip reads
    locked: tuple[Locked, ...] = ()
    named: tuple[str, ...] = ()  # what the project beside a lock asks for itself
    outdated: Outdated = ""
    channels: tuple[str, ...] = ()
    conda_specs: tuple[str, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()


def read(path: str, python: Interpreter, extras: Collection[str] = ()) -> Wish:
    """Raises ScanError."""
    content, name = _text(path), os.path.basename(path).lower()
    extras = list(map(normalise, extras))
    try:
        if name.endswith((".yml", ".yaml")):
            wish = _environment(path, content, python)
        elif locks.tool_of(name) == "pixi":
            lock = locks.pixi(content, locks.conda_platform(python.markers), *list(extras)[:1])
            wish = _locked("pixi", path, lock, extras)
        elif name.endswith(".toml") or locks.tool_of(name) or re.search(r"(?m)^\[\[package\]\]", content):
            wish = _toml(path, content, python, extras)
        elif name.endswith((".py", ".cfg", ".json", ".ipynb")) or name.startswith("pipfile"):
            raise ValueError("it is no requirements file, pyproject.toml, environment.yml or lock file")
        else:
            wish = _Lines(python).read(path, content, requirements.read(content))
    except (ValueError, KeyError, RecursionError) as error:
        raise ScanError(f"cannot read {path}: {without_secrets(str(error))[:300]}") from None
    if len(wish.asked) > MOST_LINES:
        raise ScanError(f"{path} names more than {MOST_LINES:,} packages")
    if not (wish.asked or wish.unchecked or wish.conda_specs or wish.misspelled):
        return wish._replace(unchecked=(Unchecked("any package", f"{path} names none for this Python"),))
    return wish


def constraints_in(paths: Iterable[str], python: Interpreter) -> tuple[Asked, ...]:
    """Those of the installer's own settings."""
    reader = _Lines(python)
    contents = {path: _text(path) for path in paths if os.path.isfile(path)}
    for path, content in contents.items():
        reader.read(path, content, requirements.read(content), constrains=True)
    return tuple(reader.asked)


def _text(path: str, named_at: str = "") -> str:
    if named_at and not os.path.isfile(path):
        raise ScanError(f"{named_at} includes {path}, which is not a file")
    with text.opened(path) as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ScanError(f"{path} is larger than {MAX_BYTES >> 20} MiB")
    return text.decode(data, ENCODINGS)


class _Lines:
    """A requirements file and those that it includes."""

    def __init__(self, python: Interpreter) -> None:
        self._markers = python.markers
        self.asked: list[Asked] = []
        self._wish = Wish("requirements")
        self._rows: dict[str, list[str]] = {}
        self._opened: set[str] = set()

    def read(self, path: str, content: str, lines: Iterable[Line], constrains: bool = False) -> Wish:
        self._keep(path, content)
        for file, line, is_constraint in requirements.with_includes(path, lines, self._included):
            place = _place(file, self._rows[file], line.number)
            if line.requirement:
                self.add(line, place, role="constraint" if constrains or is_constraint else "requirement")
            elif line.option in requirements.INCLUDES:
                self._note(f"what {place.label} includes", "a file on a server is not read", needed=True)
            elif line.option == "--editable" or (not line.option and _PROJECT.fullmatch(line.value)):
                self._note(f"the project at {place.label}", "preview its pyproject.toml by itself")
            elif line.option:
                self._option(line, place)
            elif found := _FOR_CONDA.fullmatch(line.value):
                misspelled = Asked(normalise(found[1]), f"=={found[2]}", place)
                self._wish = self._wish._replace(misspelled=(*self._wish.misspelled, misspelled))
            elif not _PROMPT.fullmatch(line.value):
                raise ScanError(
                    f"{place.label}: `{_shown(line.value)}` is not a requirement", _hint(line.value)
                )
        return self._wish._replace(file=path, asked=tuple(self.asked))

    def add(self, line: Line, place: Place, **fields: Any) -> None:
        try:
            if (wanted := line.wanted_by(self._markers)) is None:
                return
        except (ValueError, KeyError) as error:
            raise ScanError(f"{place.label}: its marker cannot be evaluated: {error}") from None
        name, extras = normalise(wanted.name), tuple(sorted(wanted.extras))
        self.asked.append(Asked(name, str(wanted.specifier), place, extras, wanted.url or "", **fields))

    def _note(self, what: str, why: str, needed: bool = False) -> None:
        self._wish = self._wish._replace(unchecked=(*self._wish.unchecked, Unchecked(what, why, needed)))

    def _included(self, path: str, file: str, line: Line) -> str:
        label = Place(file, line.number).label
        if len(self._opened) >= MOST_FILES:
            raise ScanError(f"{label}: more than {MOST_FILES} files are included")
        return "" if os.path.realpath(path) in self._opened else self._keep(path, _text(path, label))

    def _keep(self, path: str, content: str) -> str:
        self._opened.add(os.path.realpath(path))
        self._rows[path] = rows = content.split("\n")
        if any("--hash" in row.partition("#")[0] for row in rows):
            self._wish = self._wish._replace(hashed=True)
        return content

    def _option(self, line: Line, place: Place) -> None:
        wish, value = self._wish, line.value
        search = wish.search
        beside = os.path.join(os.path.dirname(place.file), value)
        indexes = {
            "--index-url": Indexes(default=value),
            "--extra-index-url": Indexes(extra=(value,)),
            "--find-links": Indexes(links=(beside if os.path.exists(beside) else value,)),
            "--no-index": Indexes(none=True),
        }
        if line.option in indexes:
            if not value and line.option != "--no-index":
                raise ScanError(f"{place.label}: {line.option} lacks its address")
            search = search._replace(indexes=search.indexes.over(indexes[line.option]))
            wish = wish._replace(index_lines=(*wish.index_lines, place))
        elif line.option == "--only-binary":
            search = search._replace(only_binary=(*search.only_binary, *map(normalise, value.split(","))))
        elif line.option == "--prefer-binary":
            search = search._replace(prefers_binary=True)
        elif line.option == "--pre":
            wish = wish._replace(prereleases=True)
        elif line.option not in _WITHOUT_EFFECT:
            raise ScanError(f"{place.label}: a requirements file cannot have the option {line.option}")
        self._wish = wish._replace(search=search)


def _place(path: str, rows: Sequence[str], number: int) -> Place:
    return Place(path, number, rows[number - 1].strip().removesuffix("\\").strip()[:LONGEST_LINE])


def _shown(line: str) -> str:
    return shortened(without_secrets(line), 80)


def _hint(line: str) -> str:
    if re.search(r"\b(?:pip3?|conda) install\b", line):
        return "the file takes the packages alone, one a line"
    if re.fullmatch(r"[\w.-]+\s+(?:\d|Version).*", line):
        return "write NAME==VERSION, as `pip freeze` does"
    if re.search(r"[<>~]=?\s*[\d.]+\*", line):
        return "only == and != take a *; pip refuses it elsewhere since 24.1"
    return "a comment starts with #"


def _environment(path: str, content: str, python: Interpreter) -> Wish:
    lines, for_pip = manifests.conda_environment(content)
    channels, specs = manifests.conda_request(content)
    wish, rows, names = _Lines(python).read(path, content, for_pip), content.split("\n"), owners.from_conda()
    asked = []
    for line in lines:
        place = _place(path, rows, line.number)
        if line.requirement:
            name = normalise(line.requirement.name)
            asked.append(Asked(names.get(name, name), str(line.requirement.specifier), place, of_conda=True))
    for word in (*channels, *specs):
        if word.startswith("-") or not word.isprintable():
            raise ValueError(f"`{_shown(word)}` is neither a package nor a channel")
    return wish._replace(syntax="conda", asked=(*asked, *wish.asked), channels=channels, conda_specs=specs)


def _toml(path: str, content: str, python: Interpreter, extras: Collection[str]) -> Wish:
    document = parse_toml(content)
    if (needed := _IN_EVERY_LOCK.get(locks.tool_of(os.path.basename(path)))) and needed not in document:
        raise ValueError(f"it has no `{needed}`, so it is empty or cut short: lock the project again")
    if "lock-version" in document:
        return _locked("pylock", path, locks.pylock(document, content, python.markers, extras), extras)
    by_poetry = "content-hash" in table(document, "metadata")
    if not (by_poetry or "package" in document):
        return _project(path, content, document, python, extras)
    project = _project_beside(path)
    lock = (locks.poetry if by_poetry else locks.uv)(document, content, python.markers, extras, project)
    wish = _locked("poetry" if by_poetry else "uv", path, lock, extras, with_own_index(project))
    named = (normalise(it.requirement.name) for it, _ in manifests.pyproject(project, "") if it.requirement)
    return wish._replace(named=tuple(named), outdated=outdated(document, project) if by_poetry else "")


def _project_beside(lock: str) -> Mapping[str, Any]:
    path = os.path.join(os.path.dirname(lock), "pyproject.toml")
    try:
        return parse_toml(_text(path)) if os.path.isfile(path) else {}
    except ValueError as error:
        raise ScanError(f"cannot read {path}: {error}") from None


def _locked(
    tool: locks.Tool, path: str, lock: locks.Lock, extras: Collection[str], indexed: Collection[str] = ()
) -> Wish:
    """The project keeps those that are `indexed` to an index of their own."""
    if unknown := set(extras).difference(map(normalise, lock.parts)):
        raise ValueError(f"it has no extra or group called {min(unknown)}")
    packages, names = [each for each in lock.packages if not each.optional], owners.from_conda()
    asked = []
    for each in packages:
        place = Place(path, each.line, f"{each.name} {each.version}".strip())
        name = names.get(each.name, each.name) if each.conda else each.name
        line = Asked(name, f"=={each.version}" * bool(each.version), place, url=each.direct, role="locked")
        part = max(each.parts, key=lambda it: normalise(it.partition(":")[2]) in extras, default="")
        asked.append(line._replace(registry=each.registry * (name in indexed), part=part))
    python = Asked("python", lock.requires_python, Place(path)) if lock.requires_python else None
    others = sorted({each.name for each in lock.packages} - {each.name for each in packages})
    unchecked = (
        [Unchecked(listed(others, 3), "they belong to extras or groups: see --extra")] if others else []
    )
    return Wish(
        tool, path, tuple(asked), python=python, tool=tool, locked=tuple(packages), unchecked=tuple(unchecked)
    )


def _project(
    path: str, content: str, document: Mapping[str, Any], python: Interpreter, extras: Collection[str]
) -> Wish:
    uv, rows, reader = table(document, "tool", "uv"), content.split("\n"), _Lines(python)
    for line, options in manifests.pyproject(*selected(document, content, python.markers, extras)):
        reader.add(line, _place(path, rows, line.number), registry=options[-1] if options else "")
    for role in ("constraint", "override"):
        for spelled in items(uv.get(f"{role}-dependencies"), str):
            number = next((at for at, row in enumerate(rows, 1) if spelled in row), 1)
            place = _place(path, rows, number)
            reader.add(Line(number, requirements.requirement(spelled)), place, role=role)
    unchecked = [
        Unchecked(f"what the workspace's member {name} requires", "preview uv.lock, or its pyproject.toml")
        for name, source in table(uv, "sources").items()
        if table(source).get("workspace")
    ]
    if "dependencies" in items(table(document, "project").get("dynamic"), str) and not table(
        document, "tool", "poetry"
    ):
        unchecked.append(
            Unchecked(f"the dependencies of {path}", "they are dynamic: preview their own file", True)
        )
    sources = items(table(document, "tool", "poetry").get("source"), dict)
    extra = tuple(
        str(each.get("url")) for each in sources if "url" in each and each.get("priority") != "explicit"
    )
    asked = [each for each in reader.asked if each.name != "python"]
    own = {each.name: each.registry for each in asked if each.registry}
    beside = os.listdir(os.path.dirname(path) or ".")
    by_poetry = table(document, "tool", "poetry") or "poetry.lock" in beside
    unisolated = (*items(uv.get("no-build-isolation-package"), str), *table(uv, "extra-build-dependencies"))
    return Wish(
        "pyproject",
        path,
        tuple(asked),
        Search(in_uvs_table(uv).over(Indexes(extra=extra)), own),
        python=next((each for each in reader.asked if each.name == "python"), None),
        prereleases=uv.get("prerelease") == "allow",
        unisolated=(":all:",) if uv.get("no-build-isolation") else tuple(map(normalise, unisolated)),
        tool="uv" if uv or "uv.lock" in beside else "poetry" if by_poetry else "",
        unchecked=tuple(unchecked),
    )
