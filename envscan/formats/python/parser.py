"""Python source read exactly, through its syntax tree: for the user's own files, and to verify a suspect."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice

from envscan.formats.python import flow
from envscan.formats.python.flow import FUNCTIONS, Guard, last_name
from envscan.formats.python.scanner import MAYBE, Statement

MAX_TOKENS = 500_000  # some 50,000 lines; the tree takes up to 800 bytes for each
_TOKEN = re.compile(rb"""[\w\\]+|#.*|"[^"\n{]*"|'[^'\n{]*'|\S|(?<=[\w"'])\r?\n|\r(?!\n)""")

_DYNAMIC_IMPORTS = ("import_module", "__import__")


def is_too_long(source: bytes) -> bool:
    return len(source) > MAX_TOKENS and any(islice(_TOKEN.finditer(source), MAX_TOKENS, None))


def parse(source: bytes, grammar: tuple[int, int] | None = None) -> ast.Module | SyntaxError | None:
    """The tree, or why there is none. None: too large or too deep to tell."""
    if is_too_long(source):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source, feature_version=grammar)
    except SyntaxError as error:
        return error
    except ValueError as error:  # NUL bytes, before Python 3.12
        return SyntaxError(str(error))
    except (RecursionError, MemoryError):
        return None


def imports(tree: ast.Module, *, deferred: bool = False) -> list[tuple[Statement, int]]:
    """Each import as `scanner.scan` gives it, with its line. `deferred` adds those in functions."""
    found: list[tuple[Statement, int]] = []
    for node, guard in _statements(tree, deferred):
        if isinstance(node, ast.Import):
            found += [([alias.name, "", "\n".join(guard)], node.lineno) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module, names = "." * node.level + (node.module or ""), ",".join(each.name for each in node.names)
            found.append(([module, names, "\n".join(guard)], node.lineno))
        elif deferred:
            found += [
                ([name, "", "\n".join(guard + marks)], node.lineno) for name, marks in _computed_imports(node)
            ]
    return found


def bindings(tree: ast.Module, *, lazy: bool = False) -> set[str]:
    """Every name that the module's own statements may bind, in any branch. `lazy` adds its tables' names."""
    names = set()
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(name := getattr(node, "name", None), str):
            names.add(name)
        elif lazy:
            names.update(str(each.value) for each in _table(node) if isinstance(each, ast.Constant))
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            pending += ast.iter_child_nodes(node)
    return names


def simple_statement_lines(tree: ast.Module) -> list[int]:
    """Where the statements start that run at import and hold no others."""
    return [node.lineno for node, _ in _statements(tree, deferred=False) if not hasattr(node, "body")]


def attribute_uses(tree: ast.Module, *, deferred: bool = False) -> list[tuple[str, str, str, int]]:
    """(module, attribute, guard, line) for each `alias.attribute` that reads from an imported module."""
    aliases: dict[str, str] = {}
    unsure: set[str] = set()  # rebound aliases, and attributes that the file sets or tests for
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                name, module = (alias.asname, alias.name) if alias.asname else (top, top)
                if aliases.setdefault(name, module) != module:
                    unsure.add(name)
        elif isinstance(node, ast.ImportFrom):
            unsure.update(alias.asname or alias.name for alias in node.names)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            unsure.add(node.id)
        elif isinstance(node, ast.arg):
            unsure.add(node.arg)
        elif isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            unsure.add("." + node.attr)
        elif isinstance(node, ast.Call) and last_name(node.func) in ("hasattr", "setattr"):
            unsure.update(f".{each.value!s}" for each in node.args[1:2] if isinstance(each, ast.Constant))
    found = []
    for statement, guard in _statements(tree, deferred):
        for node in flow.evaluated(statement):
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                name = node.value.id
                if name in aliases and name not in unsure and "." + node.attr not in unsure:
                    found.append((aliases[name], node.attr, "\n".join(guard), node.lineno))
    return found


def _table(node: ast.AST) -> list[ast.expr | None]:
    """The entries of a list, or of a map from name to module. Farewell messages have spaces in them."""
    if not isinstance(node, ast.Dict):
        return getattr(node, "elts", [])
    texts = (
        "".join(str(each.value) for each in ast.walk(value) if isinstance(each, ast.Constant))
        for value in node.values
    )
    return [key for key, text in zip(node.keys, texts, strict=True) if " " not in text]


def _statements(tree: ast.Module, deferred: bool) -> Iterable[tuple[ast.stmt, Guard]]:
    if not deferred:
        return flow.at_import(tree)
    if "flow" not in vars(tree):  # for the imports and the attributes alike
        vars(tree)["flow"] = flow.in_program(tree)
    return list(vars(tree)["flow"])


def _computed_imports(statement: ast.stmt) -> Iterator[tuple[str, Guard]]:
    """`import_module("x")` and its like, outside the statements that this one holds."""
    pending: list[ast.AST] = [statement]
    for node in pending:
        pending += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt))
        if isinstance(node, ast.Call) and last_name(node.func) in _DYNAMIC_IMPORTS and node.args:
            name = getattr(node.args[0], "value", None)
            if isinstance(name, str) and all(part.isidentifier() for part in name.split(".")):
                yield name, () if getattr(statement, "value", None) is node else (MAYBE,)
