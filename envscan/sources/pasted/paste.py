"""Everything that was read from a pasted text."""

import re
from collections.abc import Iterator
from functools import cache, cached_property

from envscan.knowledge.owners import distribution, names
from envscan.sources.pasted import listings, tracebacks
from envscan.sources.pasted.lines import PastedLine
from envscan.sources.pasted.paths import locate, owner_of_binary
from envscan.sources.pasted.tracebacks import Frame, PastedError

_BINARY = re.compile(r"(?<![^\s'\"`(])[^\s'\"`(]{1,400}?\.(?:so|dll|pyd|dylib)\b[\d.]{0,20}")
_NAMESPACE = re.compile(r"(?:'(?!aten)(?=\w{1,40}::)|_OpNamespace' '(?!aten|_)(?=\w{1,40}'))(\w{1,40})")
_IN_A_SITE = re.compile(r"(?<![^\s'\"`(])[^\s'\"`(]{1,400}?-packages[\\/]\w+")
_IMPORT = re.compile(r"^(?:import|from) (\w{1,60})")
_FEW_ERRORS = 20


class Paste:
    def __init__(self, lines: list[PastedLine]) -> None:
        self.lines = lines
        found = tracebacks.Tracebacks(lines)
        self.errors, self.frames, self.quoted_code = found.errors, found.frames, found.quoted_code
        self.listing = listings.parse(lines)
        # Anywhere in the text, which is searched once however many errors ask.
        self.mentions = cache(lambda pattern: bool(re.search(pattern, self.text)))
        self._error_at = {at: error for error in self.errors for at in error.extent}

    @cached_property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    @cached_property
    def _lowered(self) -> str:
        return self.text.lower()

    def names(self, package: str) -> bool:
        """Anywhere, and however it is spelled. Most are ruled out without the slow pattern."""
        is_possible = package.partition("-")[0] in self._lowered
        return is_possible and self.mentions(rf"(?i)\b{package.replace('-', '.')}\b")

    @cached_property
    def packages(self) -> set[str]:
        """Those that any frame lies in."""
        return {frame.location.package for frame in self.frames}

    @cached_property
    def installations(self) -> list[str]:
        """The folders of the Pythons that the text shows: by its frames, or else by any path in it."""
        paths = [*(frame.path for frame in self.frames), *_IN_A_SITE.findall(self.text)]
        return list(dict.fromkeys(root for path in paths if (root := locate(path).root)))

    @cached_property
    def python(self) -> str:
        """The version that the frames show, or else the stated one."""
        ran = {frame.location.python for frame in self.frames} - {""}
        return ran.pop() if len(ran) == 1 else self.listing.versions.get("python", "")

    @property
    def has_few_errors(self) -> bool:
        """Few enough to search the large tables for each."""
        return len(self.errors) <= _FEW_ERRORS

    def output(self) -> Iterator[tuple[int, PastedLine]]:
        """The lines that a program printed, less the source code that tracebacks quote."""
        return ((at, line) for at, line in enumerate(self.lines) if at not in self.quoted_code)

    def text_at(self, at: int) -> str:
        """A scan's finding explains even an empty text."""
        return self.lines[at].text if self.lines else ""

    def error_at(self, at: int) -> PastedError | None:
        return self._error_at.get(at)

    def frames_at(self, at: int) -> list[Frame]:
        return error.frames if (error := self.error_at(at)) else []

    def module_files_at(self, at: int) -> list[str]:
        """Those that an import error gives in brackets."""
        return re.findall(r"\(([^()]{1,400}\.py)\)", self.text_at(at))

    def binary_at(self, at: int) -> str:
        """The first binary that the line names, preferring one that belongs to a package."""
        binaries: list[str] = _BINARY.findall(self.text_at(at))
        return next((path for path in binaries if owner_of_binary(path)), binaries[0] if binaries else "")

    def package_at(self, at: int) -> str:
        """The package that the line is about; torch only if no other is, since it loads them all."""
        error, text = self.error_at(at), self.lines[at].text
        found = [owner_of_binary(self.binary_at(at)), *_NAMESPACE.findall(text)[:1]]
        found += error.packages[:2] if error else [locate(text.partition(".py:")[0]).package]
        if error and error.packages[:1] == ["torch"] and error.frames[-1].function == "<module>":
            found = found[:1]  # it is torch's own import that fails, whoever started it
        if error and not error.packages and (frame := error.user_frame):
            found += [name for name in _IMPORT.findall(frame.source) if name in names("extensions")]
        named = [distribution(name) for name in found if name]
        fallback = "torch" if "torch" in named or (error and "torch" in error.packages) else ""
        return next((name for name in named if name != "torch"), fallback)

    @cached_property
    def extensions(self) -> str:
        """For a loader's error that names nobody: the compiled packages that the text mentions anywhere."""
        spelled = self.text.lower().replace("-", "_")
        found = [name for name in names("extensions") if re.search(rf"(?<![a-z]){name}(?![a-z])", spelled)]
        return " or ".join(map(distribution, found[:3]))
