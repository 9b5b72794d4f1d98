"""Lock files: what uv.lock, poetry.lock, pylock.toml and pixi.lock would install on one machine."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from packaging.markers import Marker

from envscan.formats.index_page import name_in
from envscan.formats.manifests import items, poetry_specifier, table
from envscan.formats.selection import default_groups
from envscan.model.facts.distributions import CondaPackage, normalise
from envscan.model.versions import admits

Tool = Literal["uv", "poetry", "pylock", "pixi"]
Row = Mapping[str, Any]

_NAME_LINE = re.compile(r"""^name\s*=\s*["']([^"']+)["']\s*\n(?:version\s*=\s*["']([^"']+))?""", re.M)
_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']+)""")
_CONDA_FILE = re.compile(r"(.*)/[^/]+/([^/]+)-([^-]+)-([^-]+)\.(?:conda|tar\.bz2)")


class Locked(NamedTuple):
    name: str  # normalised
    version: str
    line: int = 1
    registry: str = ""  # its index
    direct: str = ""  # the repository, archive or folder, where it comes from no index
    files: tuple[str, ...] = ()  # names of its wheels and source archives
    uploaded: str = ""  # ISO date of the first
    requires_python: str = ""
    needs: tuple[str, ...] = ()  # normalised names
    optional: bool = False  # only an extra or a group that is not installed by default has it
    conda: CondaPackage | None = None
    parts: tuple[
        str, ...
    ] = ()  # each "extra:NAME" or "group:NAME" that has it, unless the project itself does


class Lock(NamedTuple):
    packages: tuple[Locked, ...]  # without the project's own
    requires_python: str = ""
    parts: tuple[str, ...] = ()  # the names of its extras and groups


def tool_of(file_name: str) -> Tool | None:
    name = file_name.lower()
    tools: dict[str, Tool] = {"uv.lock": "uv", "poetry.lock": "poetry", "pixi.lock": "pixi"}
    return "pylock" if re.fullmatch(r"pylock\.(?:.+\.)?toml", name) else tools.get(name)


def uv(
    document: Row,
    text: str,
    markers: Mapping[str, str],
    extras: Collection[str] = (),
    project: Row | None = None,
) -> Lock:
    """Follows the dependencies from the project, as `uv sync` does. `extras` may name groups too.

    Only the `project`'s pyproject.toml says which groups are installed unasked. Raises ValueError.
    """
    for exclusive in items(document.get("conflicts"), list):
        names = {str(each.get("extra") or each.get("group")) for each in items(exclusive, dict)}
        if len(both := sorted(names.intersection(extras))) > 1:
            raise ValueError(f"{' and '.join(both)} exclude one another")
    rows, lines = items(document.get("package"), dict), _lines(text)
    by_name: dict[str, list[Row]] = {}
    for row in rows:
        by_name.setdefault(str(row.get("name")), []).append(row)
    members = items(table(document, "manifest").get("members"), str)
    own = [row for row in rows if row.get("name") in members or "." in table(row, "source").values()]

    def reached(parts: Collection[str], starts: Sequence[Row]) -> dict[int, tuple[Row, list[str]]]:
        # Where extras exclude one another, uv writes markers on such names.
        chosen = [
            f"{kind}-{len(str(row['name']))}-{row['name']}-{part}"
            for row in own
            for kind in ("extra", "group")
            for part in parts
        ]
        found: dict[int, tuple[Row, list[str]]] = {}
        queue, seen = [(row, part) for row in starts for part in ("", *parts)], set[tuple[int, str]]()
        for row, part in queue:
            if (id(row), part) in seen:
                continue
            seen.add((id(row), part))
            needs = found.setdefault(id(row), (row, []))[1]
            for edge in items(_parts(row).get(part), dict):
                if _holds(edge.get("marker"), markers, chosen):
                    needs.append(str(edge.get("name")))
                    if needs[-1] not in by_name:
                        raise ValueError(f"it has no entry for {needs[-1]}, which {row.get('name')} needs")
                    for other in by_name[needs[-1]]:
                        if all(edge[key] == other.get(key) for key in ("version", "source") if key in edge):
                            queue += [(other, each) for each in ("", *items(edge.get("extra"), str))]
        return found

    by_part = {part: reached([part], own) for row in own for part in _parts(row)}
    others, groups = by_part.values(), {name for row in own for name in table(row, "dev-dependencies")}
    # A member of the workspace that the root does not need is not installed.
    roots = [row for row in own if "." in table(row, "source").values()] or own
    usual = reached([*default_groups(project, groups), *extras], roots)
    if not own:  # a script's lock, or that of a workspace without a project
        fitting = (each for each in rows if _any_holds(each.get("resolution-markers"), markers))
        usual = {id(row): (row, []) for row in fitting}
    packages = []
    for key, (row, needs) in {key: each for found in (*others, usual) for key, each in found.items()}.items():
        if not any(row is each for each in own):
            source = table(row, "source")
            index = str(source.get("registry", ""))
            direct = "" if index else str(next(iter(source.values()), ""))
            direct = f"git+{direct}" if "git" in source else direct
            locked = _with_files(row, lines)._replace(registry=index, direct=direct, needs=tuple(needs))
            having = [part for part, each in by_part.items() if key in each]
            parts = (
                f"{'group' if part in groups else 'extra'}:{part}" for part in having if "" not in having
            )
            packages.append(locked._replace(optional=key not in usual, parts=tuple(parts)))
    declared = (each for row in own for each in items(table(row, "metadata").get("provides-extras"), str))
    return Lock(tuple(packages), str(document.get("requires-python", "")), (*by_part, *declared))


def _parts(row: Row) -> Row:
    groups = table(row, "dev-dependencies")
    return {**groups, **table(row, "optional-dependencies"), "": row.get("dependencies")}


def pylock(document: Row, text: str, markers: Mapping[str, str], extras: Collection[str] = ()) -> Lock:
    groups = {*items(document.get("default-groups"), str), *extras}
    usual = {**markers, "extras": set(extras), "dependency_groups": groups}
    every = {
        **markers,
        "extras": set(items(document.get("extras"), str)),
        "dependency_groups": groups | set(items(document.get("dependency-groups"), str)),
    }
    lines, packages = _lines(text), []
    for row in items(document.get("packages"), dict):
        is_usual = _holds(row.get("marker"), usual)
        if (is_usual or _holds(row.get("marker"), every)) and table(row, "directory").get("path") != ".":
            place = table(row, "vcs") or table(row, "directory") or table(row, "archive")
            locked = _with_files(row, lines)._replace(
                registry=str(row.get("index", "")),
                direct=str(place.get("url") or place.get("path") or ""),
                requires_python=str(row.get("requires-python", "")),
                needs=tuple(normalise(str(it.get("name"))) for it in items(row.get("dependencies"), dict)),
                optional=not is_usual,
            )
            packages.append(locked)
    parts = (*every["extras"], *items(document.get("dependency-groups"), str))
    return Lock(tuple(packages), str(document.get("requires-python", "")), parts)


def poetry(
    document: Row,
    text: str,
    markers: Mapping[str, str],
    extras: Collection[str] = (),
    project: Row | None = None,
) -> Lock:
    """Only the `project`'s pyproject.toml says which groups are optional."""
    groups = {normalise(name): each for name, each in table(project, "tool", "poetry", "group").items()}
    left_out = {name for name, each in groups.items() if table(each).get("optional") and name not in extras}
    rows, lines = items(document.get("package"), dict), _lines(text)
    old_files = {normalise(name): each for name, each in table(document, "metadata", "files").items()}
    offered = table(document, "extras")
    wanted = {normalise(name) for extra in extras for name in items(offered.get(extra), str)}
    has_markers = any("groups" in row for row in rows)  # from Poetry 2
    packages = []
    for row in rows if has_markers else _reached_in_poetry(rows, markers):
        stated = row.get("markers")
        choices = [stated.get(it) for it in items(row.get("groups"), str)] if isinstance(stated, dict) else ()
        if not any(_holds(each, markers, None) for each in choices or [stated]):
            continue
        name, source = normalise(str(row.get("name"))), table(row, "source")
        is_index, url = source.get("type", "legacy") == "legacy", str(source.get("url", ""))
        is_usual = any(_holds(each, markers, extras) for each in choices or [stated])
        is_usual &= not left_out.issuperset(map(normalise, items(row.get("groups"), str) or ["main"]))
        locked = _with_files({"files": old_files.get(name), **row}, lines)._replace(
            registry=url if is_index else "",
            direct="" if is_index else f"git+{url}" if source.get("type") == "git" else url,
            requires_python=poetry_specifier(row.get("python-versions")),
            needs=tuple(other for other, _ in _poetry_edges(row, markers)),
            optional=not is_usual or (bool(row.get("optional")) and name not in wanted and not has_markers),
            parts=_poetry_parts(row, offered, markers),
        )
        packages.append(locked)
    parts = (*offered, *groups, *(name for row in rows for name in items(row.get("groups"), str)))
    return Lock(tuple(packages), poetry_specifier(table(document, "metadata").get("python-versions")), parts)


def _poetry_parts(row: Row, offered: Row, markers: Mapping[str, str]) -> tuple[str, ...]:
    """Poetry 1.5 to 1.8 record no groups."""
    groups, stated = items(row.get("groups") or row.get("category", "main"), str), row.get("markers")
    parts = [f"group:{name}" for name in groups if name != "main"]
    if "main" not in groups:
        return tuple(parts)
    marker, name = stated.get("main") if isinstance(stated, dict) else stated, normalise(str(row.get("name")))
    if _holds(marker, markers) and (marker or "groups" in row or not row.get("optional")):
        return ()
    naming = [extra for extra, names in offered.items() if name in map(normalise, items(names, str))]
    return (*(f"extra:{extra}" for extra in _EXTRA.findall(str(marker)) or naming or offered), *parts)


def _reached_in_poetry(rows: Sequence[Row], markers: Mapping[str, str]) -> list[Row]:
    """Such a lock has the markers on the edges, and does not say what the project itself asks for."""
    by_name: dict[str, list[Row]] = {}
    for row in rows:
        by_name.setdefault(normalise(str(row.get("name"))), []).append(row)
    needed = {normalise(name) for row in rows for name in table(row, "dependencies")}
    found: dict[str, Row] = {}
    queue = [(name, "") for name in by_name if name not in needed]
    for name, specifier in queue:
        fitting = [
            row
            for row in by_name.get(name, ())
            if admits(specifier, str(row.get("version")))
            and admits(poetry_specifier(row.get("python-versions")), markers["python_full_version"])
        ]
        if name not in found and (choices := fitting or by_name.get(name)):
            found[name] = choices[-1]
            queue += _poetry_edges(found[name], markers)
    return list(found.values())


def _poetry_edges(row: Row, markers: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in table(row, "dependencies").items():
        for edge in [{"version": value}] if isinstance(value, str) else items(value, dict):
            if _holds(edge.get("markers"), markers, None):  # it lists only the extras that are asked for
                yield normalise(name), poetry_specifier(edge.get("version"))


def conda_platform(markers: Mapping[str, str]) -> str:
    system = {"win32": "win", "darwin": "osx"}.get(markers.get("sys_platform", ""), "linux")
    machine = markers.get("platform_machine", "").lower()
    return f"{system}-{'64' if machine in ('x86_64', 'amd64') else machine}"


def pixi(text: str, subdir: str, environment: str = "default") -> Lock:
    """`subdir` is conda's name of the platform, such as linux-64. Raises ValueError."""
    import yaml  # late: only this lock is YAML

    try:
        document = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    platforms = table(document, "environments", environment, "packages")
    if subdir not in platforms:
        raise ValueError(f"its environment {environment} has no packages for {subdir}")
    described = {str(it.get("pypi") or it.get("url")): it for it in items(document.get("packages"), dict)}
    lines = {row.rpartition(" ")[2]: number for number, row in enumerate(text.split("\n"), 1)}
    packages = []
    for entry in items(platforms[subdir], dict):
        url = str(entry.get("conda") or entry.get("pypi"))
        if found := _CONDA_FILE.fullmatch(url):
            channel, name, version, build = found.groups()
            conda = CondaPackage(name, version, build, channel)
            packages.append(Locked(normalise(name), version, lines.get(url, 1), conda=conda))
        elif (row := described.get(url)) and url not in (".", "./"):
            name, version = normalise(str(row.get("name"))), str(row.get("version", ""))
            is_file = "://" in url and not url.startswith(("git+", "direct+"))
            files, direct = ((_file_name({"url": url}),), "") if is_file else ((), url)
            packages.append(Locked(name, version, lines.get(url, 1), direct=direct, files=files))
    return Lock(tuple(packages), parts=tuple(table(document, "environments")))


def _lines(text: str) -> dict[tuple[str, str], int]:
    found: dict[tuple[str, str], int] = {}
    number, done = 1, 0
    for each in _NAME_LINE.finditer(text):
        number, done = number + text.count("\n", done, each.start()), each.start()
        for version in (each[2] or "", ""):
            found.setdefault((normalise(each[1]), version), number)
    return found


def _with_files(row: Row, lines: Mapping[tuple[str, str], int]) -> Locked:
    name, version = normalise(str(row.get("name"))), str(row.get("version", ""))
    files = [each for key in ("wheels", "sdist", "files") for each in items(row.get(key), dict)]
    dates = (str(each[key])[:10] for each in files for key in ("upload-time", "upload_time") if key in each)
    line = lines.get((name, version)) or lines.get((name, ""), 1)
    return Locked(name, version, line, files=tuple(map(_file_name, files)), uploaded=min(dates, default=""))


def _file_name(file: Row) -> str:
    place = next((file[key] for key in ("name", "file", "filename", "url", "path") if key in file), "")
    return name_in(str(place))


def _any_holds(choices: object, markers: Mapping[str, str]) -> bool:
    return any(_holds(each, markers) for each in items(choices, str) or [""])


def _holds(marker: object, markers: Mapping[str, Any], extras: Collection[str] | None = ()) -> bool:
    """With None for `extras`, any extra will do. Raises ValueError for what is no marker."""
    if not marker:
        return True
    named = _EXTRA.findall(str(marker))
    chosen = ["", *named] if extras is None else [each for each in extras if each in str(marker)] or [""]
    return any(Marker(str(marker)).evaluate({**markers, "extra": extra}) for extra in chosen)
