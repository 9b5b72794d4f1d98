"""The imports that a Python file runs when it is imported, found without parsing it.

Parsing a large environment takes longer than importing it: `ast` is 85 times as slow as this, which reads
only lines that start in column 0, and the compound statements there that hold an import.
"""

import re
from codecs import BOM_UTF8
from functools import cached_property

from envscan.formats.python import branches
from envscan.model.facts.statements import MAYBE, Branch, Guard, Import, names_in

_FROM = r"from[ \t]*([\w.]+)[ \t]*(?:\\\n\s*)?import\b[ \t]*(?:\\\n\s*)?"
_NAMES = r"(\([^()#]*(?:#.*\n[^()#]*)*\)|[^\n\\#;]*(?:\\\n[^\n\\#;]*)*)"
_PLAIN = r"import[ \t]+([^\n\\#;]*(?:\\\n[^\n\\#;]*)*)"
_COMPOUND = "if elif else try except finally with for while def class async".split()
_TOP_LINE = re.compile(rf"\n(?=[fitw])(?:{_FROM}{_NAMES}|{_PLAIN}|(?:if|try|with)\b)")
_KEYWORD = rf"({'|'.join(_COMPOUND)}|raise|{branches.EXIT}(?=\())\b"
_BLOCK_LINE = re.compile(rf"\n([ \t]*)(?=[a-z_])(?:{_FROM}{_NAMES}|{_PLAIN}|{_KEYWORD})")
_BLOCK_END = re.compile(r"\n(?![\s#)\]}]|(?:else|elif|except|finally)\b)")
_BLOCK_END_BYTES = re.compile(_BLOCK_END.pattern.encode())
_IMPORT_LINE = re.compile(rb"[\r\n][ \t]*(?:from|import)")
_BEFORE_QUOTES = re.compile(r"""#|\"\"\"|'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""")
_SIMPLE_HEADER = re.compile(r"([^:#\n\[{]{0,2000}):\n")
_GIVES_UP_AT_ONCE = re.compile(rf"[^:\n]*:[ \t]*(?:raise\b|{branches.EXIT}\()")
_OS_ERROR = re.compile(r"\b(?:OS|IO|Environment)Error\b")
_MAX_HEADER = 2000
_LONG_CHAIN = 32  # to repeat all earlier conditions at each `elif` would take quadratic time
_MAX_NESTING = 100  # Python's own limit
_new = tuple.__new__  # twice as fast as calling a NamedTuple


def as_text(source: bytes) -> str:
    """The source with a line break in front.

    Not `importlib.util.decode_source`: it refuses a stray byte in a comment, which Python 3.6 to 3.13 import.
    Nor `io.TextIOWrapper`, which adds a twentieth to the time of a large environment's imports.
    """
    text = (b"\n" + source.removeprefix(BOM_UTF8)).decode("utf-8", "replace")
    return re.sub(r"\r\n?", "\n", text) if "\r" in text else text


def scan(source: bytes) -> list[Import]:
    """The imports outside functions and classes, in order."""
    last = source.rfind(b"import")
    # Most mentions near the end are in examples and comments.
    is_import = _IMPORT_LINE.search
    while (start := source.rfind(b"\n", 0, max(last, 0))) > 0 and not is_import(source, start, last + 6):
        last = source.rfind(b"import", 0, start)
    if last < 0:
        return []
    # Most of a file comes after its last import.
    after = _BLOCK_END_BYTES.search(source, last)
    if after and source.rfind(b"(", last, after.start()) > source.rfind(b")", last, after.start()):
        after = None  # a list of names that goes on in column 0
    text = as_text(source[: after.start()] if after and source[after.start() - 1] not in b"\\\r" else source)
    strings = _Strings(text)
    found: list[Import] = []
    position, search = 0, _TOP_LINE.search
    while line := search(text, position):
        start, position = line.span()
        module, listed, plain = line.groups()
        if module is None and plain is None:
            position, imports = _scan_block(text, start, strings)
            found += imports
        elif start > strings.next and (closed := strings.end_of_enclosing(start)):
            position = closed
        else:
            found += _imports(module, listed, plain)
    return found


def _imports(module: str | None, listed: str, plain: str) -> list[Import]:
    if module is not None:
        return [_new(Import, (module, _compact(listed), (), 0))] if listed else []
    return [_new(Import, (name, "", (), 0)) for name in names_in(_compact(plain))]


def _compact(listed: str) -> str:
    """`a as b,c` for `(a as b, c)`. Its layout would be half of what the cache has to search and keep."""
    if listed.isidentifier():
        return listed
    code = re.sub("#.*", "", listed) if "#" in listed else listed
    return " ".join(code.replace("\\", " ").split()).strip("(), ").replace(", ", ",")


class _Strings:
    """Tells which places are inside triple quotes. Ask from the front of the text to its back."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._double = self._single = -1
        self._code_from = self._read_to = 0
        self._advance(0)

    def end_of_enclosing(self, position: int) -> int:
        """Where the string around `position` ends; 0 if there is none."""
        text = self._text
        while self.next < position:
            start = self.next
            if past := self._past_decoy(start):
                self._read_to = past
                self._advance(past)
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

    def _past_decoy(self, start: int) -> int:
        """Quotes in a comment or in a short string open nothing: where that ends, or 0 if they do open."""
        text, earliest = self._text, max(self._code_from, self._read_to, start - _MAX_HEADER)
        line = max(text.rfind("\n", earliest, start), earliest)
        if text[line:start].isspace():
            return 0
        for token in _BEFORE_QUOTES.finditer(text, line, start + _MAX_HEADER):
            if token.group() == "#":
                return text.find("\n", start) % (len(text) + 1)
            if token.end() > start:
                return 0 if token.start() == start else token.end()
        return start + 1


def _block_end(text: str, start: int) -> int:
    """Where the compound statement whose line break is at `start` ends."""
    found = _BLOCK_END.search(text, start + 1)
    return found.start() if found else len(text)


class _Clause:
    """One branch of a compound statement. Ask for the guards in order, once all of it has been read."""

    def __init__(self, line: re.Match[str], outer: "_Clause | None", before: "_Clause | None") -> None:
        self.line, self.outer, self.indent, self.keyword = line, outer, len(line[1]), line[5]
        self.siblings: list[_Clause] = []
        if before and before.indent == self.indent and self.keyword in ("elif", "else", "except", "finally"):
            self.siblings = before.siblings
        self.position = len(self.siblings)
        self.siblings.append(self)
        self.told = 0  # of a long chain's first clause: how many conditions earlier imports have listed
        self.deferred: bool = self.keyword in ("def", "class", "async") or bool(outer and outer.deferred)
        self.gives_up = self.keyword == "except" and bool(_GIVES_UP_AT_ONCE.match(line.string, line.end()))

    @cached_property
    def header(self) -> str:
        """What stands between the keyword and its colon, on one line."""
        if simple := _SIMPLE_HEADER.match(self.line.string, self.line.end()):
            return " ".join(simple[1].split())
        depth, start = 0, self.line.end()
        rest = re.sub("#.*", "", self.line.string[start : start + _MAX_HEADER])
        for mark in re.finditer(r"[()\[\]{}]|:(?!=)", rest):
            if mark.group() == ":" and depth == 0:
                return " ".join(rest[: mark.start()].replace("\\\n", " ").split())
            depth += (mark.group() in "([{") - (mark.group() in ")]}")
        return "unknown"

    def guard(self) -> Guard:
        first = self.siblings[0]
        own: Guard = (MAYBE,)
        if first.keyword == "if":
            start, block = 0, ""
            if self.position > _LONG_CHAIN:
                start, block = min(first.told, self.position - 1), str(first.line.start())
                first.told = self.position
            own = tuple(Branch("unless", each.header, block) for each in self.siblings[start : self.position])
            own += () if self.keyword == "else" else (Branch("if", self.header),)
        elif first.keyword == "try" and len(self.siblings) > 1:  # else its handlers were not seen
            own = first.try_guards.get(self, own)
        elif self.keyword == "with":
            own = branches.of_with(str(self.line.start()), self.header)
        return self.outer.guard() + own if self.outer else own

    @cached_property
    def try_guards(self) -> "dict[_Clause | None, Guard]":
        handlers = [each for each in self.siblings if each.keyword == "except"]
        guards = branches.of_try(str(self.line.start()), [(each.header, each.gives_up) for each in handlers])
        if not guards[0] and any(_OS_ERROR.search(each.header) and not each.gives_up for each in handlers):
            guards[0] = (Branch("catches", "OSError"),)  # it runs for sure, but a library may be missing
        last = {each.keyword: each for each in self.siblings}
        return dict(zip((self, *handlers, last.get("else"), last.get("finally")), guards, strict=True))


def _scan_block(text: str, start: int, strings: _Strings) -> tuple[int, list[Import]]:
    """Where the compound statement ends, and its imports."""
    end = _block_end(text, start)
    if text.find("import", start, end) < 0 and text.find('"""', start, end) < 0:
        return end, []
    if closed := strings.end_of_enclosing(start):
        return closed, []
    stack: list[_Clause] = []
    clauses: list[_Clause] = []
    imports: list[tuple[Import, _Clause | None]] = []
    position = start
    while True:
        line = _BLOCK_LINE.search(text, position, end)
        closed = strings.end_of_enclosing(line.start() if line else end)
        if closed > position:
            position = closed
            if closed > end:  # column-0 text inside a string did not end the block
                end = _block_end(text, closed - 1)
            continue
        if line is None:
            break
        position, before = line.end(), None
        spaces, module, listed, plain, keyword = line.groups()
        while stack and stack[-1].indent >= len(spaces):
            before = stack.pop()
        outer = stack[-1] if stack else None
        if not keyword:
            if not (outer and outer.deferred):
                imports += [(each, outer) for each in _imports(module, listed, plain)]
        elif keyword in _COMPOUND:
            if len(stack) < _MAX_NESTING:
                stack.append(_Clause(line, outer, before))
                clauses.append(stack[-1])
        elif outer:
            outer.gives_up = True
    found = [Import(each.module, each.listed, clause.guard()) if clause else each for each, clause in imports]
    for clause in clauses:
        vars(clause).clear()  # they refer to each other, and would keep the whole text in memory
    return end, found


def _escaped(text: str, position: int) -> bool:
    before = text[max(position - 64, 0) : position]
    return (len(before) - len(before.rstrip("\\"))) % 2 == 1
