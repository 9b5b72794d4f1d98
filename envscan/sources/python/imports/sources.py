"""Source files as the walk sees them: each read once, and remembered for as long as it is unchanged."""

import ast
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from envscan import knowledge
from envscan.formats.python import notebook, parser, patterns, scanner
from envscan.formats.python.scanner import Statement
from envscan.system.inputs import MAX_READ, Inputs

_LAZY_MARKS = (b"_LazyModule", b"\ndef __getattr__(", b"\n    def __getattr__(name", b"\n__getattr__")
_UNPARSED = f"it has over {parser.MAX_TOKENS:,} tokens, or is nested too deeply to parse"
_NOTEBOOK = re.compile(rb'[^\w#"\'{]*\{\s*"(?:cells|metadata|nbformat\w*|worksheets)"\s*:')


class Source(NamedTuple):
    statements: list[Statement]
    damage: str = ""  # why Python cannot load it
    lazy: bool = False  # it imports the names of its TYPE_CHECKING block when they are asked for
    discovers: str | None = None  # it imports every module of its folder whose name ends so
    mentions: list[list[str]] | None = None  # [module, attribute]: watched attributes that it may read
    lines: list[int] | None = None  # of each statement, in the user's own files
    attributes: list[Any] | None = None  # as `parser.attribute_uses`, in the user's own files
    syntax_error: str = ""  # by envscan's own Python
    beyond: str = ""  # the limit that kept it from being read in full


class Sources:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._watched = _watched_attributes()
        self._refused: set[str] = set()
        self._texts: dict[str, str] = {}
        self._trees: dict[str, ast.Module | None] = {}

    def installed(self, path: str) -> Source:
        return self._source("imports", path, self._scan)

    def own(self, path: str) -> Source:
        """One of the user's files, with the imports inside its functions."""
        return self._source("own imports", path, self._parse)

    def text(self, path: str) -> str:
        if path not in self._texts:
            is_notebook = not path.endswith(".py") and self.is_notebook(path)
            self._texts[path] = (
                "\n".join(["", *self._cells(path)]) if is_notebook else scanner.as_text(self._bytes(path))
            )
        return self._texts[path]

    def tree(self, path: str) -> ast.Module | None:
        if path not in self._trees:
            tree = self._notebook_tree(path) if self.is_notebook(path) else parser.parse(self._bytes(path))
            self._trees[path] = tree if isinstance(tree, ast.Module) else None
        return self._trees[path]

    def is_notebook(self, path: str) -> bool:
        """By its name or by its start: a download or a copy may be called anything."""

        def starts_as_one(path: str) -> bool:
            return bool(_NOTEBOOK.match((self._inputs.read_bytes(path, 256) or b"").replace(b"\0", b"")))

        return path.lower().endswith(".ipynb") or self._inputs.fact("notebook", path, starts_as_one)

    def too_new(self, path: str, grammar: tuple[int, int]) -> str:
        """Where it has syntax that this older Python lacks, as far as envscan's own can tell."""

        def read(path: str) -> str:
            error = parser.parse(self._bytes(path), grammar)
            return f"line {error.lineno or 1}: {error.msg}" if isinstance(error, SyntaxError) else ""

        return self._inputs.fact(f"grammar {grammar}", path, read)

    def changes_path(self, path: str) -> bool:
        if not self.is_notebook(path):
            return self._inputs.fact("edits path", path, lambda _: patterns.edits_path(self.text(path)))
        tests = (patterns.edits_path, notebook.changes_what_is_importable)
        return any(test(cell) for cell in self._cells(path) for test in tests)

    def _cells(self, path: str) -> list[str]:
        try:
            return notebook.cells(self._inputs.read_bytes(path, notebook.MAX_BYTES) or b"")
        except ValueError:  # `own` reports it
            return []

    def _notebook_tree(self, path: str) -> ast.Module | None:
        return notebook.tree(self._cells(path))

    def _source(self, kind: str, path: str, read: Callable[[str], Source]) -> Source:
        """`read` raises ValueError at a limit."""

        def fields(path: str) -> list[Any]:
            try:
                return list(read(path))
            except ValueError as limit:
                return list(Source([], beyond=str(limit)))

        source = Source(*self._inputs.fact(kind, path, fields))
        if source.beyond:
            self._refuse(path, source.beyond)
        return source

    def _refuse(self, path: str, why: str) -> None:
        if path not in self._refused:
            self._refused.add(path)
            self._inputs.skip(f"the imports of {path}", why, needed=True)

    def _bytes(self, path: str) -> bytes:
        try:
            return self._read(path) or b""
        except ValueError as limit:
            self._refuse(path, str(limit))
            return b""

    def _read(self, path: str, limit: int = MAX_READ) -> bytes | None:
        if (status := self._inputs.stat(path)) and status.st_size > limit:
            raise ValueError(f"it is larger than {limit >> 20} MiB")
        return self._inputs.read_bytes(path, limit)

    def _scan(self, path: str) -> Source:
        data = self._read(path)
        if data is None or b"\0" in data:
            return _damaged(data)
        statements = scanner.scan(data)
        lazy, discovers = False, None
        if path.endswith("__init__.py"):
            lazy = b"TYPE_CHECKING" in data and any(mark in data for mark in _LAZY_MARKS)
            if b"import_module(" in data or b"exec_module(" in data or b"__import__(" in data:
                discovers = patterns.discovered_suffix(scanner.as_text(data))
        mentions = [
            [module, attribute]
            for module in {each[0] for each in statements if not each[1] and each[0] in self._watched}
            for attribute in patterns.mentions_outside_functions(data, self._watched[module])
        ]
        return Source(statements, "", lazy, discovers, sorted(mentions))

    def _parse(self, path: str) -> Source:
        if self.is_notebook(path):
            return self._parse_notebook(path)
        data = self._read(path)
        if data is None or b"\0" in data:
            return _damaged(data)
        tree = parser.parse(data)
        if tree is None:
            return Source(scanner.scan(data), beyond=_UNPARSED)
        if isinstance(tree, SyntaxError):
            return Source(scanner.scan(data), syntax_error=f"line {tree.lineno or 1}: {tree.msg}")
        return _from_tree(tree)

    def _parse_notebook(self, path: str) -> Source:
        if (data := self._read(path, notebook.MAX_BYTES)) is None:
            return _damaged(data)
        try:
            cells = notebook.cells(data)
        except ValueError as error:
            return Source([], str(error))
        tree = notebook.tree(cells)
        return _from_tree(tree) if tree else Source([], beyond=_UNPARSED)


def _damaged(data: bytes | None) -> Source:
    nul = "it holds NUL bytes, as a damaged, compressed or UTF-16 file does"
    return Source([], "it cannot be read" if data is None else nul)


def _from_tree(tree: ast.Module) -> Source:
    imports = parser.imports(tree, deferred=True)
    uses = {use[:3]: list(use) for use in reversed(parser.attribute_uses(tree, deferred=True))}
    return Source(
        [each for each, _ in imports], lines=[line for _, line in imports], attributes=list(uses.values())
    )


def _watched_attributes() -> dict[str, re.Pattern[bytes]]:
    tables = knowledge.load("imports")
    names: dict[str, list[str]] = {}
    for table in (tables["watched"], *tables["standard"]["removed_names"].values()):
        for module, attributes in table.items():
            names.setdefault(module, []).extend(attributes)
    aliases = {module: "np" if module == "numpy" else module for module in names}
    return {
        module: re.compile(rf"{aliases[module]}\.({'|'.join(each)})\b".encode())
        for module, each in names.items()
    }
