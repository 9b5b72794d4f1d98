"""Find the exceptions in a text, with their frames, whatever printed them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from envscan.formats.logs import words
from envscan.sources.pasted.lines import PastedLine
from envscan.sources.pasted.paths import CodeLocation, locate

_FUNCTION = r"(?P<function>[\w.<>]{0,120})"
_FRAMES = tuple(
    re.compile(pattern)
    for pattern in (
        rf"""File ["']?(?P<path>[^"]{{0,400}}?)["']?, line (?P<line>\d{{1,7}})(?:,? in ?{_FUNCTION})?""",
        rf"""^"?(?P<path>[^"]{{1,400}}\.py)", line (?P<line>\d{{1,7}}), in {_FUNCTION}""",  # cut short
        rf"^\s{{0,12}}File (?P<path>.{{1,400}}?):(?P<line>\d{{1,7}})(?:, in {_FUNCTION}|$)",  # IPython 8
        r"^\s{0,12}(?P<path>(?:Cell|Input) In ?\[\d{0,6}\]),(?: line (?P<line>\d{1,7}))?",
        # IPython 7, rich and pytest
        r"^\s{0,12}(?P<path>(?:[A-Za-z]:\\[^:]{1,400}?|[^\s:]{1,400}?)\.pyc?|<ipython-input-[\w-]{1,40}>)"
        rf"(?::(?P<line>\d{{1,7}}):?)? in(?: {_FUNCTION}|$)",
    )
)
EXCEPTION = re.compile(
    r"(?<![\w.])_?(?:[a-zA-Z_]\w{0,40}\.){0,8}"
    r"(?P<kind>(?:[A-Z]\w{0,60})?(?:Error|Exception)|StopIteration|KeyboardInterrupt|DistributionNotFound"
    r"|VersionConflict|(?<=cv2\.)error|(?<=[a-z]\.)[A-Z]\w{2,60}(?=: ?(?!:)))(?: ?: ?(?P<message>.*)|$)"
)
_BARE = re.compile(
    r"(?P<AttributeError>'[A-Z]\w{0,100}' object has no attribute '\w)"
    r"|(?P<TypeError>(?<![\w.])[\w.]{1,200}\(\) "
    r"(?:got an unexpected keyword|missing \d+ required|takes (?:from )?\d))"
    r"|(?P<NameError>name '\w{1,100}' is not defined)"
)
_NOTEBOOK_SOURCE = re.compile(r"\s{0,12}(?P<arrow>-{1,8}> {0,4})?\d{1,6}(?:\s+(?P<code>.*)|$)")
_RAISE = re.compile(r"\s*(?:raise [\w.]+(?:\(|$)|except\b[\w\s.,()]*:|warnings\.warn\(|assert \w)")
_CHAIN = re.compile(r"(During handling of the above)|The above exception was the direct|Original Traceback")
_WRAPPER = re.compile(r"Caught \w+ in |Failed to import [\w.]+ because")
# Top-level code that is run, not imported: a launcher under `python -m`, or an `eval`.
_PROGRAM = re.compile(r"(?:main_{0,2}|launch|run|cli)\.py$|^<string>")
_RELAYS = ("getattr", "getattribute", "setattr", "call_impl", "wrapped_call_impl", "decorate_context")
_HANDS_ON = re.compile(r"\(.{0,20}(?:args|input), \W{0,4}kwargs\)")
_UNFINISHED = (":", "keyword argument", "has no attribute")
_MESSAGE_LINES = 6
_MOST_FRAMES = 400


@dataclass(slots=True)
class Frame:
    path: str
    line: str
    function: str
    location: CodeLocation
    source: str = ""

    @property
    def only_relays(self) -> bool:
        """Whether it hands a call or a look-up on, so that the fault is its caller's."""
        return self.function.strip("_") in _RELAYS or bool(_HANDS_ON.search(self.source))

    def __str__(self) -> str:
        return self.path + (f", line {self.line}" if self.line else "")


@dataclass(slots=True)
class PastedError:
    """One exception. The same one from several ranks is one error."""

    kind: str
    message: str
    at: int  # index of its line
    frames: list[Frame]
    extent: set[int] = field(default_factory=set)  # indexes of the lines of its message
    is_handled: bool = False  # another exception was raised while this one was being handled
    is_wrapper: bool = False  # it only passes on another exception in the text

    @property
    def packages(self) -> list[str]:
        """The packages entered after the user's last frame, innermost first."""
        names = []
        for frame in reversed(self.frames):
            if frame.location.kind == "user":
                break
            if frame.location.package:
                names.append(frame.location.package)
        return list(dict.fromkeys(names))

    @property
    def user_frame(self) -> Frame | None:
        return next((frame for frame in reversed(self.frames) if frame.location.kind == "user"), None)

    @property
    def is_importing(self) -> bool:
        """Whether the user's last frame is an import, with a package's top-level code running under it."""
        for frame in reversed(self.frames):
            if frame.location.kind == "user":
                return bool(re.match(r"(?:import|from) \w", frame.source))
            is_run = "main(" in frame.source or _PROGRAM.search(frame.path)
            if frame.location.kind == "package" and frame.function == "<module>" and not is_run:
                return True
        return False


@dataclass(slots=True)
class _Process:
    frames: list[Frame] = field(default_factory=list)
    has_header: bool = False
    frame_prefix: str | None = None  # set while the next line should be that frame's source
    last: PastedError | None = None
    message_lines: int = 0
    passes_on: bool = False


class Tracebacks:
    def __init__(self, lines: list[PastedLine]) -> None:
        self.errors: list[PastedError] = []
        self.frames: list[Frame] = []
        self.quoted_code: set[int] = set()  # indexes of lines that are source, not output
        self._processes: defaultdict[str, _Process] = defaultdict(_Process)
        self._known: dict[tuple[str, str], PastedError] = {}
        for at, line in enumerate(lines):
            self._feed(at, line)
        if not self.errors:
            self._take_bare_message(lines)

    def _take_bare_message(self, lines: list[PastedLine]) -> None:
        """A title, or a program that catches the exception, gives Python's message without its class."""
        for at, line in enumerate(lines):
            if not line.is_warning and at not in self.quoted_code and (bare := _BARE.search(line.text)):
                kind = str(bare.lastgroup)
                frames = self._processes[line.rank].frames
                self.errors.append(PastedError(kind, line.text[bare.start() :], at, frames, {at}))
                return

    def _feed(self, at: int, line: PastedLine) -> None:
        process, text = self._processes[line.rank], line.text
        prefix, process.frame_prefix = process.frame_prefix, None
        column = None if prefix is None else len(prefix) * (words(prefix) == words(text[: len(prefix)]))
        if chain := _CHAIN.search(text):
            process.message_lines = 0
            if process.last and chain[1]:
                process.last.is_handled = True
            process.passes_on = chain[0].startswith("The above")
        elif "Traceback (most recent call last)" in text:
            process.frames, process.has_header, process.message_lines = [], True, 0
            last = process.last
            if last and last.at == at - 1 and last.frames and "exc_type(" in last.frames[-1].source:
                last.is_wrapper = True  # an old DataLoader's message is its worker's traceback
        elif not (self._frame(process, at, text) or self._source(process, at, text, column)):
            if (raised := EXCEPTION.search(text)) and _is_report(raised, bool(process.frames)):
                if column is not None and process.frames and raised.start() > column:
                    process.frames[-1].source = text[column : raised.start()].strip()
                self._error(process, at, raised)
            elif process.last and process.message_lines and not line.is_warning:
                process.message_lines -= 1
                process.last.extent.add(at)
                if not process.last.message or process.last.message.endswith(_UNFINISHED):
                    process.last.message = f"{process.last.message} {text.strip()}".strip()[:2000]

    def _frame(self, process: _Process, at: int, text: str) -> bool:
        if not ("File " in text or " in" in text or "In" in text):
            return False
        match = next(filter(None, (pattern.search(text) for pattern in _FRAMES)), None)
        if not match:
            return False
        parts = match.groupdict()
        # A forum takes `<module>` for a tag and drops it.
        function = parts.get("function") or ("<module>" if parts.get("function") == "" else "")
        frame = Frame(parts["path"], parts["line"] or "", function, locate(parts["path"]))
        if frame.path == "<string>" and process.frames:  # generated code belongs to whoever ran it
            frame.location = process.frames[-1].location
        self.frames.append(frame)
        process.frames.append(frame)
        del process.frames[:-_MOST_FRAMES]
        process.message_lines = 0
        process.frame_prefix = text[: match.start()].rstrip()
        tail = text[match.end() :]
        if raised := EXCEPTION.search(tail):  # the line breaks were lost
            frame.source = tail[: raised.start()].strip()
            if raised["message"] is not None:
                self._error(process, at, raised)
        elif tail.startswith(" "):
            frame.source = tail.strip()
        return True

    def _source(self, process: _Process, at: int, text: str, column: int | None) -> bool:
        if process.frames and (numbered := _NOTEBOOK_SOURCE.match(text)):
            if numbered["arrow"]:
                process.frames[-1].source = numbered["code"] or ""
        elif column is not None and process.frames and not EXCEPTION.search(text):
            process.frames[-1].source = text[column:].strip()
            # Without indentation this may as well be another process's output.
            if not (text[column:].startswith("  ") or _RAISE.match(text)):
                return False
        elif (
            not _RAISE.match(text)
            or re.search(r"Error: ", text[len("except Error: ") + 30 :])
            or (not text.lstrip().startswith("except") and re.search(r"\) ?[\w.]{0,80}Error: ", text))
        ):
            return False
        self.quoted_code.add(at)
        return True

    def _error(self, process: _Process, at: int, raised: re.Match[str]) -> None:
        message = (raised["message"] or "").strip()
        error = PastedError(raised["kind"], message, at, process.frames)
        error.is_wrapper = bool(_WRAPPER.match(message)) or (process.passes_on and process.last is not None)
        first = self._known.setdefault((error.kind, re.sub(r"\d+", "", message) or str(at)), error)
        if first is error:
            self.errors.append(error)
        elif not process.has_header:  # ranks that print at once share out one traceback's frames
            first.frames = (first.frames + process.frames)[-_MOST_FRAMES:]
        elif len(process.frames) > len(first.frames):  # a title quotes the error before its traceback
            first.frames = process.frames
        first.extent.add(at)
        process.frames, process.has_header, process.passes_on = [], False, False
        process.last, process.message_lines, process.frame_prefix = first, _MESSAGE_LINES, None


def _is_report(raised: re.Match[str], has_frames: bool) -> bool:
    """Whether the line reports an exception, rather than mentioning the name of one."""
    if raised["message"] is None:
        return has_frames and not raised.string[: raised.start()].strip()
    if not re.search(r"rror|Exception|Stop|Interrupt|NotFound|Conflict", raised["kind"]):
        # Any class may be raised, but only a traceback's end tells it from a logger's name.
        return has_frames and not raised.start() and not raised["kind"].endswith("Warning")
    return raised["kind"] != "Error" or (has_frames and raised.start("kind") > raised.start())
