"""Python source as a syntax tree, and what a tree shows without regard to which statements run."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from envscan.model.facts.statements import Import

MAX_TOKENS = 500_000  # some 50,000 lines; the tree takes up to 800 bytes for each
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)

_TOKEN = re.compile(rb"""[\w\\]+|#.*|"[^"\n{]*"|'[^'\n{]*'|\S|(?<=[\w"'])\r?\n|\r(?!\n)""")
_ASSIGNMENT = re.compile(r"""^(\w+)(?::[^=\n]+)? *= *((?:['"{]|True|False).*)""", re.MULTILINE)


def is_too_long(source: bytes) -> bool:
    return len(source) > MAX_TOKENS and any(islice(_TOKEN.finditer(source), MAX_TOKENS, None))


def parse(source: bytes | str, grammar: tuple[int, int] | None = None) -> ast.Module | SyntaxError | None:
    """The tree, or why there is none. None: too large or too deep to tell."""
    source = source.encode(errors="replace") if isinstance(source, str) else source
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return None if is_too_long(source) else ast.parse(source, feature_version=grammar)
    except (SyntaxError, ValueError) as error:  # the latter for NUL bytes, before Python 3.12
        return error if isinstance(error, SyntaxError) else SyntaxError(str(error))
    except (RecursionError, MemoryError):
        return None


def compiler_error(tree: ast.Module) -> SyntaxError | None:
    """What the grammar allows and the compiler does not, such as `return` outside a function."""
    try:
        with warnings.catch_warnings(), suppress(RecursionError, MemoryError, ValueError):
            warnings.simplefilter("ignore")
            compile(tree, "", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error
    return None


def expression(source: str) -> ast.expr | None:
    match parse(source):
        case ast.Module([ast.Expr(value)]):
            return value
    return None


def literals(source: str) -> dict[str, Any]:
    """The strings, truth values and tables that a generated module assigns, each on a line of its own."""
    found = {}
    for name, value in _ASSIGNMENT.findall(source):
        with suppress(ValueError, TypeError, SyntaxError):
            found[name] = ast.literal_eval(expression(value) or "")
    return found


def literal_calls(source: bytes) -> Iterator[tuple[str, list[Any]]]:
    """The function and the arguments of each call whose arguments are all literal."""
    for node in ast.walk(tree) if isinstance(tree := parse(source), ast.Module) else ():
        if isinstance(node, ast.Call):
            with suppress(ValueError, TypeError):
                yield last_name(node.func), list(map(ast.literal_eval, node.args))


def imports_of(node: ast.AST) -> list[Import]:
    if isinstance(node, ast.ImportFrom):
        listed = ",".join(each.name for each in node.names)
        return [Import("." * node.level + (node.module or ""), listed, line=node.lineno)]
    return (
        [Import(each.name, line=node.lineno) for each in node.names] if isinstance(node, ast.Import) else []
    )


def bindings(tree: ast.Module, *, lazy: bool = False) -> set[str]:
    """Each name that the module's own statements may bind, in any branch. `lazy` adds those in its tables."""
    names = set()
    pending: list[ast.AST] = [tree]
    for node in pending:
        names.add(bound_by(node))
        if lazy:
            names.update(str(each.value) for each in _table(node) if isinstance(each, ast.Constant))
        if not isinstance(node, (*DEFINITIONS, ast.Lambda)):
            pending += ast.iter_child_nodes(node)
    return names - {""}


def bound_by(node: ast.AST) -> str:
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else ""
    return name if isinstance(name := getattr(node, "name", None), str) else ""


def last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def text(node: ast.AST | None) -> str:
    try:
        return ast.unparse(node).replace("\n", " ") if node else ""
    except (RecursionError, ValueError):
        return "unknown"


def _table(node: ast.AST) -> list[ast.expr | None]:
    """The entries of a list, or of a map from name to module. Farewell messages have spaces in them."""
    if not isinstance(node, ast.Dict):
        return getattr(node, "elts", [])
    return [
        key
        for key, value in zip(node.keys, node.values, strict=True)
        if not any(" " in str(each.value) for each in ast.walk(value) if isinstance(each, ast.Constant))
    ]
