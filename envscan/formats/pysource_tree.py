"""Python source read exactly, through its syntax tree: for the user's own files, and to verify a suspect."""

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import islice

from envscan.formats.pysource import FALLBACK, IF, MAYBE, TRY, UNLESS, Statement, catches_import_error

MAX_TOKENS = 500_000  # some 50,000 lines; the tree takes up to 800 bytes for each
_TOKEN = re.compile(rb"""[\w\\]+|#.*|"[^"\n{]*"|'[^'\n{]*'|\S|(?<=[\w"'])\r?\n|\r(?!\n)""")

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_DYNAMIC_IMPORTS = ("import_module", "__import__")
Guard = tuple[str, ...]


def is_too_long(source: bytes) -> bool:
    return len(source) > MAX_TOKENS and any(islice(_TOKEN.finditer(source), MAX_TOKENS, None))


def parse(source: bytes) -> ast.Module | SyntaxError | None:
    """The tree, or why there is none. None: too large or too deep to tell."""
    if is_too_long(source):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except SyntaxError as error:
        return error
    except ValueError as error:  # NUL bytes, before Python 3.12
        return SyntaxError(str(error))
    except (RecursionError, MemoryError):
        return None


def imports(tree: ast.Module, *, deferred: bool = False) -> list[tuple[Statement, int]]:
    """Each import as `pysource.scan` gives it, with its line. `deferred` adds those in functions."""
    found: list[tuple[Statement, int]] = []
    for node, guard in _statements(tree, deferred):
        if isinstance(node, ast.Import):
            found += [([alias.name, "", "\n".join(guard)], node.lineno) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module, names = "." * node.level + (node.module or ""), ",".join(each.name for each in node.names)
            found.append(([module, names, "\n".join(guard)], node.lineno))
    if deferred:
        for call in ast.walk(tree):
            if isinstance(call, ast.Call) and last_name(call.func) in _DYNAMIC_IMPORTS and call.args:
                name = getattr(call.args[0], "value", None)
                if isinstance(name, str) and not name.startswith("."):
                    found.append(([name, "", MAYBE], call.lineno))
    return found


def bindings(tree: ast.Module) -> set[str]:
    """Every name that the module's own statements may bind, in any branch."""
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
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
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
        for node in _evaluated(statement):
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                name = node.value.id
                if name in aliases and name not in unsure and "." + node.attr not in unsure:
                    found.append((aliases[name], node.attr, "\n".join(guard), node.lineno))
    return found


def _evaluated(statement: ast.stmt) -> Iterator[ast.AST]:
    """The expressions that running the statement is sure to evaluate, its nested statements aside."""
    pending: list[ast.AST] = [statement]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.IfExp):
            pending.append(node.test)
        elif isinstance(node, ast.BoolOp):
            pending.append(node.values[0])
        elif not isinstance(node, (ast.Lambda, ast.arg, ast.excepthandler)):
            skipped = (getattr(node, "annotation", None), getattr(node, "returns", None))
            pending += [
                child
                for child in ast.iter_child_nodes(node)
                if not isinstance(child, ast.stmt) and child not in skipped
            ]


def _statements(tree: ast.Module, deferred: bool) -> Iterator[tuple[ast.stmt, Guard]]:
    pending: list[tuple[ast.stmt, Guard]] = [(node, ()) for node in reversed(tree.body)]
    while pending:
        node, guard = pending.pop()
        yield node, guard
        if deferred or not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            inner = [(child, guard + marks) for body, marks in _branches(node) for child in body]
            pending += reversed(inner)


def _branches(node: ast.stmt) -> list[tuple[list[ast.stmt], Guard]]:
    if isinstance(node, ast.If):
        condition = _text(node.test)
        return [(node.body, (IF + condition,)), (node.orelse, (UNLESS + condition,))]
    if isinstance(node, ast.Try):
        catching = [each for each in node.handlers if catches_import_error(_text(each.type))]
        swallowing = [each for each in node.handlers if not any(map(_gives_up, each.body))]
        return [
            (node.body, (f"{TRY}{node.lineno}",) if any(each in catching for each in swallowing) else ()),
            *(
                (each.body, (f"{FALLBACK}{node.lineno}" if each in catching else MAYBE,))
                for each in node.handlers
            ),
            (node.orelse, (MAYBE,) if swallowing else ()),
            (node.finalbody, ()),
        ]
    if isinstance(node, ast.With) and "catch_warnings" in _text(node.items[0]):
        return [(node.body, ())]
    clauses = [node, *getattr(node, "cases", ()), *getattr(node, "handlers", ())]
    return [
        (getattr(each, part, []), (MAYBE,)) for each in clauses for part in ("body", "orelse", "finalbody")
    ]


def _gives_up(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return last_name(node.value.func) == "exit"
    return isinstance(node, ast.Raise)


def last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _text(node: ast.AST | None) -> str:
    try:
        return ast.unparse(node).replace("\n", " ") if node else ""
    except (RecursionError, ValueError):
        return "unknown"
