"""The imports that a Python file runs when it is imported, found without parsing it.

Parsing a large environment takes longer than importing it. This reads only lines that start in column 0,
and the compound statements there that hold an import. `parser` is the exact reader.
"""

import io
import re
from functools import cached_property

# An import is [module, names, guard], all text, so that it can be cached as it is:
#   module  dotted, with the leading dots of a relative import
#   names   what follows `import` in a from-import, as written; empty for a plain import
#   guard   one line for each enclosing branch, outermost first, starting with one of these marks
Statement = list[str]
IF = "+"  # then the condition
UNLESS = "-"  # then the condition
TRY = "T"  # then the number of a `try` whose handlers swallow an ImportError
FALLBACK = "F"  # then the number of the `try` that this handler belongs to
MAYBE = "?"  # a function, a loop, a context manager

_FROM = r"from[ \t]*([\w.]+)[ \t]*(?:\\\n\s*)?import\b[ \t]*(?:\\\n\s*)?"
_NAMES = r"(\([^()#]*(?:#.*\n[^()#]*)*\)|[^\n\\#;]*(?:\\\n[^\n\\#;]*)*)"
_PLAIN = r"import[ \t]+([^\n\\#;]*(?:\\\n[^\n\\#;]*)*)"
_TOP_LINE = re.compile(rf"\n(?=[fitw])(?:{_FROM}{_NAMES}|{_PLAIN}|(?:if|try|with)\b)")
_BLOCK_LINE = re.compile(
    rf"\n([ \t]*)(?:{_FROM}{_NAMES}|{_PLAIN}|(if|elif|else|try|except|finally|with|for|while|def|class|async"
    r"|raise|sys\.exit|exit)\b)"
)
_BLOCK_END = re.compile(r"\n(?![\s#)\]}]|(?:else|elif|except|finally)\b)")
_BLOCK_END_BYTES = re.compile(_BLOCK_END.pattern.encode())
_BEFORE_QUOTES = re.compile(r"""#|\"\"\"|'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""")
_COMMENT = re.compile(r"#.*")
_CATCHES = re.compile(r"^\W*$|\b(?:ImportError|ModuleNotFoundError|(?:Base)?Exception|[a-z_]\w*|[A-Z_]+)\b")
_MAX_HEADER = 2000
_MAX_NESTING = 100  # Python's own limit
# Each `elif` repeats the conditions before it: this is room for a thousand that each hold an import.
_MAX_GUARDS = 32 << 20


def as_text(source: bytes) -> str:
    """The source with a line break in front.

    Not `importlib.util.decode_source`: it refuses a stray byte in a comment, which Python 3.6 to 3.13 import.
    """
    return "\n" + io.TextIOWrapper(io.BytesIO(source), "utf-8-sig", "replace").read()


def names_of(written: str) -> list[str]:
    """The names in `a as b, (c)`: a and c."""
    if written.isidentifier():
        return [written]
    return [words[0] for words in clauses_of(written)]


def clauses_of(written: str) -> list[list[str]]:
    if "#" in written:
        written = _COMMENT.sub("", written)
    parts = written.strip("() \t\n").replace("\\", " ").split(",")
    return [words for part in parts if (words := part.split())]


def catches_import_error(handled: str) -> bool:
    """Whether `except HANDLED:` may catch one. A variable may hold anything."""
    return bool(_CATCHES.search(handled.partition(" as ")[0]))


def scan(source: bytes) -> list[Statement]:
    """The imports outside functions and classes, in order. Raises ValueError at too many branches."""
    last = source.rfind(b"import")
    if last < 0:
        return []
    # Most of a file comes after its last import.
    after = _BLOCK_END_BYTES.search(source, last)
    if after and source.rfind(b"(", last, after.start()) > source.rfind(b")", last, after.start()):
        after = None  # a list of names that goes on in column 0
    text = as_text(source[: after.start()] if after and source[after.start() - 1] not in b"\\\r" else source)
    strings = Strings(text)
    found: list[Statement] = []
    position, room = 0, _MAX_GUARDS
    search = _TOP_LINE.search
    while line := search(text, position):
        start, position = line.span()
        module, names, plain = line.groups()
        if module is None and plain is None:
            position, imports = _scan_block(text, start, strings)
            for name, written, clauses in imports:
                found.append([name, written, "\n".join(mark for each in clauses for mark in each.marks)])
                if (room := room - len(found[-1][2])) < 0:
                    raise ValueError("its imports are behind too many branches")
        elif start > strings.next and (closed := strings.end_of_enclosing(start)):
            position = closed
        elif module is None:
            found += [[name, "", ""] for name in names_of(plain)]
        elif names:
            found.append([module, names, ""])
    return found


class Strings:
    """Tells which places are inside triple quotes. Ask from the front of the text to its back."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._double = self._single = -1
        self._code_from = 0
        self._advance(0)

    def end_of_enclosing(self, position: int) -> int:
        """Where the string around `position` ends; 0 if there is none."""
        text = self._text
        while self.next < position:
            start = self.next
            if not self._opens(start):
                self._advance(start + 1)
                continue
            quotes = text[start : start + 3]
            close = text.find(quotes, start + 3)
            while close > 0 and text[close - 1] == "\\" and _escaped(text, close):
                close = text.find(quotes, close + 1)
            self._code_from = len(text) if close < 0 else close + 3
            self._advance(self._code_from)
        return self._code_from if position < self._code_from else 0

    def _advance(self, position: int) -> None:
        text = self._text
        if self._double < position:
            self._double = text.find('"""', position) % (len(text) + 1)
        if self._single < position:
            self._single = text.find("'''", position) % (len(text) + 1)
        self.next = min(self._double, self._single)

    def _opens(self, start: int) -> bool:
        """Quotes in a comment or in a short string open nothing."""
        text = self._text
        line = max(text.rfind("\n", max(start - _MAX_HEADER, 0), start), self._code_from, start - _MAX_HEADER)
        if text[line:start].isspace():
            return True
        for token in _BEFORE_QUOTES.finditer(text, line, start + _MAX_HEADER):
            if token.end() > start or token.group() == "#":
                return token.start() == start
        return False


def block_end(text: str, start: int) -> int:
    """Where the compound statement whose line break is at `start` ends."""
    found = _BLOCK_END.search(text, start + 1)
    return found.start() if found else len(text)


class _Clause:
    """One branch of a compound statement."""

    def __init__(self, text: str, indent: int, keyword: str, header: int, before: "_Clause | None") -> None:
        self.text, self.indent, self.keyword, self.header = text, indent, keyword, header
        self.siblings: list[_Clause] = before.siblings if before else []
        self.position = len(self.siblings)
        self.siblings.append(self)
        self.raises = False

    @cached_property
    def condition(self) -> str:
        """What stands between the keyword and its colon, on one line."""
        depth = 0
        rest = _COMMENT.sub("", self.text[self.header : self.header + _MAX_HEADER])
        for mark in re.finditer(r"[()\[\]{}]|:(?!=)", rest):
            if mark.group() == ":" and depth == 0:
                return " ".join(rest[: mark.start()].replace("\\\n", " ").split())
            depth += (mark.group() in "([{") - (mark.group() in ")]}")
        return "unknown"

    @cached_property
    def marks(self) -> list[str]:
        """Ask once the whole statement has been read."""
        first, keyword = self.siblings[0], self.keyword
        if first.keyword == "if":
            own = [] if keyword == "else" else [IF + self.condition]
            return [UNLESS + other.condition for other in self.siblings[: self.position]] + own
        if first.keyword == "try":
            if keyword == "except":
                return [f"{FALLBACK}{first.header}" if catches_import_error(self.condition) else MAYBE]
            if len(self.siblings) == 1:  # its handlers were not seen
                return [MAYBE]
            if keyword == "try" and any(catches_import_error(each.condition) for each in first.swallowing):
                return [f"{TRY}{first.header}"]
            return [MAYBE] if keyword == "else" and first.swallowing else []
        return [] if keyword == "with" and "catch_warnings" in self.condition else [MAYBE]

    @cached_property
    def swallowing(self) -> list["_Clause"]:
        return [each for each in self.siblings if each.keyword == "except" and not each._gives_up()]

    def _gives_up(self) -> bool:
        line = self.text[self.header : self.header + _MAX_HEADER].partition("\n")[0]
        return self.raises or line.partition(":")[2].lstrip().startswith("raise")


_Guarded = tuple[str, str, tuple[_Clause, ...]]  # module, names, the branches around it


def _scan_block(text: str, start: int, strings: Strings) -> tuple[int, list[_Guarded]]:
    """Where the compound statement ends, and its imports."""
    end = block_end(text, start)
    if text.find("import", start, end) < 0 and text.find('"""', start, end) < 0:
        return end, []
    if closed := strings.end_of_enclosing(start):
        return closed, []
    stack: list[_Clause] = []
    imports: list[_Guarded] = []
    position = start
    while True:
        line = _BLOCK_LINE.search(text, position, end)
        closed = strings.end_of_enclosing(line.start() if line else end)
        if closed > position:
            position = closed
            if closed > end:  # column-0 text inside a string did not end the block
                end = block_end(text, closed - 1)
            continue
        if line is None:
            return end, imports
        position = line.end()
        spaces, module, names, plain, keyword = line.groups()
        indent, before = len(spaces), None
        while stack and stack[-1].indent >= indent:
            before = stack.pop()
        if keyword in ("raise", "sys.exit", "exit"):
            if stack:
                stack[-1].raises = True
        elif keyword:
            continues = (
                keyword in ("elif", "else", "except", "finally") and before and before.indent == indent
            )
            if len(stack) < _MAX_NESTING:
                stack.append(_Clause(text, indent, keyword, position, before if continues else None))
        elif not any(clause.keyword in ("def", "class", "async") for clause in stack):
            pairs = [(module, names)] if module else [(name, "") for name in names_of(plain)]
            imports += [(name, written, tuple(stack)) for name, written in pairs]


def _escaped(text: str, position: int) -> bool:
    before = text[max(position - 64, 0) : position]
    return (len(before) - len(before.rstrip("\\"))) % 2 == 1
