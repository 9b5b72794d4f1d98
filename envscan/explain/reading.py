"""Everything that was read from the text, for the reasoners to share."""

import re
from collections.abc import Iterator
from functools import cached_property

from envscan.explain.diagnosis import Cause, Diagnosis, Weight
from envscan.knowledge import load
from envscan.model.facts.distributions import normalise
from envscan.sources.pasted import listings, tracebacks
from envscan.sources.pasted.lines import Line
from envscan.sources.pasted.paths import locate
from envscan.sources.pasted.tracebacks import Failure

_BINARY = re.compile(r"(?<![^\s'\"`(])[^\s'\"`(]{1,400}?\.(?:so|dll|pyd|dylib)\b[\d.]{0,20}")
_NAMESPACE = re.compile(r"(?:'(?!aten)(?=\w{1,40}::)|_OpNamespace' '(?!aten)(?=\w{1,40}'))(\w{1,40})")
_IMPORT = re.compile(r"^(?:import|from) (\w{1,60})")
_LONGEST_QUOTE = 300


def distribution(module: str) -> str:
    """The usual distribution of a module."""
    top = module.partition(".")[0]
    return normalise(load("explain-names")["distributions"].get(top, top))


def _extensions() -> list[str]:
    return list(load("explain-names")["extensions"].split())


def file_name(path: str) -> str:
    return re.split(r"[\\/]", path)[-1]


def owner(path: str) -> str:
    """The distribution that a binary belongs to, as far as its path tells."""
    package = locate(path).package or file_name(path).partition(".")[0]
    names = load("explain-names")
    if locate(path).package or package in names["distributions"]:
        return distribution(package)
    # Built in place, in a checkout: the package is one of its folders.
    folders = reversed(re.split(r"[\\/]", path)[:-1]) if file_name(path)[:3] != "lib" else ()
    return next((distribution(name) for name in folders if name in names["modules"].split()), "")


class Reading:
    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines
        found = tracebacks.parse(lines)
        self.failures, self.frames, self.quoted_code = found.failures, found.frames, found.quoted_code
        self.listing = listings.parse(lines)
        self._mentions: dict[str, bool] = {}
        self._failure_at = {at: failure for failure in self.failures for at in failure.extent}

    @cached_property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    @cached_property
    def packages(self) -> set[str]:
        """Those that any frame lies in."""
        return {frame.place.package for frame in self.frames}

    def mentions(self, pattern: str) -> bool:
        """Anywhere in the text, which is searched once however many errors ask."""
        if pattern not in self._mentions:
            self._mentions[pattern] = bool(re.search(pattern, self.text))
        return self._mentions[pattern]

    def output(self) -> Iterator[tuple[int, Line]]:
        """The lines that a program printed, less the source code that tracebacks quote."""
        return ((at, line) for at, line in enumerate(self.lines) if at not in self.quoted_code)

    def failure_at(self, at: int) -> Failure | None:
        return self._failure_at.get(at)

    def binary_at(self, at: int) -> str:
        """The first binary that the line names, preferring one that belongs to a package."""
        binaries: list[str] = _BINARY.findall(self.lines[at].text)
        return next((path for path in binaries if owner(path)), binaries[0] if binaries else "")

    def package_at(self, at: int) -> str:
        """The package that the line is about; torch only if no other is, since it loads them all."""
        failure, text = self.failure_at(at), self.lines[at].text
        names = [owner(self.binary_at(at)), *_NAMESPACE.findall(text)[:1]]
        names += failure.packages[:2] if failure else [locate(text.partition(".py:")[0]).package]
        if failure and failure.packages[:1] == ["torch"] and failure.frames[-1].function == "<module>":
            names = names[:1]  # it is torch's own import that fails, whoever started it
        if failure and not failure.packages and (frame := failure.user_frame):
            names += [name for name in _IMPORT.findall(frame.source) if name in _extensions()]
        named = [distribution(name) for name in names if name]
        fallback = "torch" if "torch" in named or (failure and "torch" in failure.packages) else ""
        return next((name for name in named if name != "torch"), fallback)

    @cached_property
    def suspects(self) -> str:
        """For a loader's error that names nobody: the compiled packages that the text mentions anywhere."""
        spelled = self.text.lower().replace("-", "_")
        names = [name for name in _extensions() if re.search(rf"(?<![a-z]){name}(?![a-z])", spelled)]
        return " or ".join(map(distribution, names[:3]))

    def diagnosis(
        self, at: int, id: str, cause: Cause, summary: str, note: str = "", weight: Weight = Weight.CAUSE
    ) -> Diagnosis:
        """A diagnosis that rests on one line, with that line and the user's frame as evidence."""
        line, failure = self.lines[at], self.failure_at(at)
        quote = " ".join(line.text.split())
        if len(quote) > _LONGEST_QUOTE:
            quote = f"{quote[: _LONGEST_QUOTE // 2]} ... {quote[-_LONGEST_QUOTE // 2 :]}"
        evidence = [f"line {line.number}: {quote}"]
        if failure and (frame := failure.user_frame):
            evidence.append(f"reached from {frame}" + (f": {frame.source[:120]}" if frame.source else ""))
        if line.is_warning and not (failure and failure.frames):
            weight = max(weight, Weight.NOTICE)
        return Diagnosis(id, cause, summary, note, evidence=evidence, weight=weight, at=at)
