"""What the job's project asks for, in its requirements files, pyproject.toml and environment.yml."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from envscan import knowledge
from envscan.formats import manifests, requirements, text
from envscan.formats.record import local_path
from envscan.formats.requirements import Line, beside
from envscan.knowledge import owners
from envscan.model.facts.distributions import normalise
from envscan.model.facts.project import Project, Wanted
from envscan.model.redact.secrets import without_secrets
from envscan.system.inputs import Inputs

MAX_BYTES = 4 << 20
# As for pip, UTF-16 needs its mark: a short list of names could otherwise pass for it.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# `pip freeze` gives the folder in which conda's makers built a package.
_BUILT_FOR_CONDA = re.compile(r"file:.*_\d{10,}/work\b")


def read(inputs: Inputs, paths: Iterable[str], markers: Mapping[str, str]) -> Project:
    reader = _Reader(inputs, markers)
    found = [each for path in paths for each in reader.read(path)]
    python = next((each for each in found if each.name == "python"), None)
    return Project(tuple(each for each in found if each.name != "python"), python)


class _Reader:
    def __init__(self, inputs: Inputs, markers: Mapping[str, str]) -> None:
        self._inputs, self._markers = inputs, markers
        self._opened: set[str] = set()

    def read(self, path: str) -> Iterable[Wanted]:
        """One for each name, within all the bounds that the file and its includes set."""
        merged: dict[str, list[Wanted]] = {}
        for each in self._read(path):
            merged.setdefault(each.name, []).append(each)
        return [
            same[0]._replace(
                specifier=",".join(dict.fromkeys(each.specifier for each in same if each.specifier)),
                extras=tuple(sorted({extra for each in same for extra in each.extras})),
                url=next((each.url for each in same if each.url), ""),
                place=next((each.place for each in same if each.url or each.specifier), same[0].place),
            )
            for same in merged.values()
        ]

    def _read(self, path: str) -> Iterable[Wanted]:
        content = self._text(path)
        if path.endswith(".toml"):
            return self._pyproject(path, content)
        if not path.endswith((".yml", ".yaml")):
            return self._with_includes(path, requirements.read(content))
        try:
            conda, pip = manifests.conda_environment(content)
        except (ValueError, RecursionError) as error:
            self._inputs.skip(f"what {path} asks for", f"it is not valid YAML: {str(error)[:100]}")
            return ()
        # On an index, a name of conda's may be a stranger's.
        names, by_pip = {"python": "python", **owners.from_conda()}, self._with_includes(path, pip)
        found = (each for line in conda for each in self._wanted(path, line))
        renamed = (each._replace(name=names[each.name]) for each in found if each.name in names)
        replaced = {each.name for each in by_pip}  # pip runs last
        return [*(each for each in renamed if each.name not in replaced), *by_pip]

    def _pyproject(self, path: str, content: str) -> Iterable[Wanted]:
        try:
            document = knowledge.parse_toml(content)
        except (ValueError, RecursionError) as error:
            self._inputs.skip(f"what {path} asks for", f"it is not valid TOML: {str(error)[:100]}")
            return ()
        first: dict[str, Wanted] = {}  # extras and groups may exclude one another
        for line, options in manifests.pyproject(document, content):
            for each in self._wanted(path, line):
                first.setdefault(each.name, each._replace(options=tuple(map(_without_login, options))))
        return first.values()

    def _with_includes(self, path: str, lines: Iterable[Line]) -> list[Wanted]:
        found: list[Wanted] = []
        indexes: dict[tuple[str, ...], None] = {}
        for file, line, _ in requirements.with_includes(path, lines, lambda other, *_: self._text(other)):
            found += self._wanted(file, line)
            if line.option == "--no-index":
                indexes[(line.option,)] = None
            elif line.option in requirements.INDEXES and line.value:
                indexes[line.option, _located(file, line.value)] = None
        options = tuple(word for each in list(indexes)[:16] for word in each)
        return [each._replace(options=options) for each in found]

    def _wanted(self, path: str, line: Line) -> Iterator[Wanted]:
        with suppress(ValueError, KeyError, RecursionError):  # a marker that cannot be evaluated
            if asked := line.wanted_by(self._markers):
                url = _located(path, asked.url) if asked.url and not _BUILT_FOR_CONDA.match(asked.url) else ""
                name, place = normalise(asked.name), f"{path}:{line.number}"
                editable = line.option == "--editable" and os.path.isabs(url)
                yield Wanted(name, str(asked.specifier), tuple(asked.extras), url, place, (), editable)

    def _text(self, path: str) -> str:
        """Empty for a file that has been read, so that includes may form a circle."""
        if not self._inputs.is_file(path) or (real := self._inputs.real_path(path)) in self._opened:
            return ""
        self._opened.add(real)
        data = self._inputs.read_bytes(path, MAX_BYTES + 1) or b""
        if len(data) > MAX_BYTES:
            self._inputs.skip(f"what {path} asks for", f"it is larger than {MAX_BYTES >> 20} MiB")
            return ""
        return text.decode(data, ENCODINGS)


def _located(file: str, location: str) -> str:
    """A URL without its credentials, or an absolute path."""
    if location.startswith("file:"):
        with suppress(ValueError):
            return beside(file, local_path(location))
    is_url = re.match(r"[\w+]+://|git\+|\$", location)
    return _without_login(location) if is_url else beside(file, location)


def _without_login(url: str) -> str:
    return without_secrets(url, keep_paths=True)
