"""pip's requirements files, line by line. Nothing that a line names is opened."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

from packaging.requirements import Requirement

from envscan.model.facts.distributions import normalise

LONGEST = 4000  # int() refuses more than 4,300 digits
INCLUDES = ("--requirement", "--constraint")
INDEXES = ("--index-url", "--extra-index-url", "--find-links", "--no-index")

_SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
_COMMENT = re.compile(r"(?:^|\s)#.*")
_OPTION = re.compile(r"""(--[a-z-]+|-[a-z])[\s=]*(?:"([^"]*)"|'([^']*)'|((?:\\ |\S)*))\s*""")
_ITS_OPTIONS = re.compile(r"\s--?[a-zA-Z]")  # such as --hash
_LOCATION = re.compile(r"[\w+]+://|git\+|file:|[./~]|[A-Za-z]:[\\/]|[\w.-]+[\\/]|\S+\.(?:whl|zip|tar\.gz)$")
_EGG = re.compile(r"[#&]egg=([\w.-]+?)(?:-\d[\w.]*)?(\[[\w,.-]*\])?(?:$|[&=<>])")


class Line(NamedTuple):
    """A requirement, or an option. With neither, `value` is a line that could not be read."""

    number: int  # where it starts
    requirement: Requirement | None = None
    option: str = ""  # in its long form; `--editable` comes with a requirement, where its name is plain
    value: str = ""

    def wanted_by(self, markers: Mapping[str, str]) -> Requirement | None:
        """Its requirement, unless a marker rules it out. Raises ValueError, KeyError or RecursionError."""
        marker = self.requirement and self.requirement.marker
        return self.requirement if not marker or marker.evaluate({**markers, "extra": ""}) else None


def read(text: str) -> Iterator[Line]:
    return read_lines(_joined(text))


def read_lines(lines: Iterable[tuple[int, str]]) -> Iterator[Line]:
    for number, line in lines:
        if not (line := _COMMENT.sub("", line).strip()):
            continue
        if not line.startswith("-"):
            parsed = requirement(_ITS_OPTIONS.split(line, maxsplit=1)[0].strip())
            yield Line(number, parsed, value="" if parsed else line)
            continue
        done = 0
        while found := _OPTION.match(line, done):
            option, done = _SHORT.get(found[1], found[1]), found.end()
            value = (found[2] or found[3] or found[4] or "").replace("\\ ", " ")
            if value.startswith("-"):  # a switch, and then another option
                value, done = "", found.start(found.lastindex or 0)
            if option == "--editable":
                rest = line[done:] if line.startswith(";", done) or value.endswith(";") else ""
                yield Line(number, requirement(f"{value} {rest}".strip()), option, value)
            else:
                yield Line(number, None, option, value)
        if not done:
            yield Line(number, value=line)


def with_includes(
    file: str, lines: Iterable[Line], text_of: Callable[[str, str, Line], str]
) -> Iterator[tuple[str, Line, bool]]:
    """Each line in pip's order, after its file and before whether it only constrains.

    `text_of` gets an included path, and the file and line that name it. It ends a circle by giving nothing.
    """
    pending = [(file, iter(lines), False)]
    while pending:
        file, rest, constrains = pending[-1]
        if (line := next(rest, None)) is None:
            pending.pop()
        elif line.option in INCLUDES and not re.match(r"https?://", line.value):
            path = beside(file, line.value.removeprefix("file:"))
            pending.append(
                (path, read(text_of(path, file, line)), constrains or line.option == "--constraint")
            )
        else:
            yield file, line, constrains


def beside(file: str, path: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(file), path))


def requirement(text: str) -> Requirement | None:
    """Also of a bare URL or path, which is named by its `#egg=`, or else like its file or repository."""
    if len(text) > LONGEST:
        return None
    if _LOCATION.match(text):
        location, *marker = re.split(r"\s;|;\s", text, maxsplit=1)
        location, extras = re.split(r"(?=\[[\w,.-]*\]$)|$", location.strip(), maxsplit=1)
        if parsed := _standard(f"{_name_at(location) + extras} @ file:///unnamed ; {''.join(marker)}"):
            parsed.url = location
        return parsed
    return _standard(text)


def name_in(line: str) -> str:
    """The normalised name that a requirement starts with, even if the rest is malformed."""
    return normalise(re.split(r"[^\w.-]", line.strip(), maxsplit=1)[0])


def _standard(text: str) -> Requirement | None:
    try:
        return Requirement(text.removesuffix(" ; "))
    except (ValueError, RecursionError):
        return None


def _name_at(location: str) -> str:
    if egg := _EGG.search(location):
        return egg[1] + (egg[2] or "")
    path = re.sub(r"^[\w+]+://[^/]*|[#?].*", "", location).partition("@")[0]
    path = re.sub(r"/archive/.*", "", path)  # a forge's download of a branch or tag
    last = unquote(re.split(r"[\\/]", path.rstrip("/\\"))[-1])
    return re.sub(r"-\d.*\.(?:whl|zip|tar\.\w+)$|\.(?:git|zip|tar\.\w+)$", "", last)


def _joined(text: str) -> Iterator[tuple[int, str]]:
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        is_comment = line.lstrip().startswith("#")
        parts.append("" if is_comment else line.rstrip().removesuffix("\\"))
        if is_comment or not line.rstrip().endswith("\\"):
            yield number - len(parts) + 1, "".join(parts)
            parts = []
