"""The folders that a file puts on sys.path, where its source spells them out. Nothing is ever executed."""

import ast
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from envscan.formats.python.flow import last_name, text

_LONGEST = 4096  # a path; it also stops a text that doubles itself


class Step(NamedTuple):
    kind: Literal["import", "first", "last"]
    subject: str  # a module, or a folder


class Place(NamedTuple):
    """Where the file runs."""

    file: str
    working_folder: str
    real_path: Callable[[str], str]
    variable: Callable[[str], str | None]


class PathEdits:
    def __init__(self, tree: ast.Module, place: Place) -> None:
        self._place = place
        self._functions = {each.name: each for each in tree.body if isinstance(each, ast.FunctionDef)}
        self._calls = 0
        self._understood: dict[ast.AST, bool] = {}
        self._globals: dict[str, Any] = {"__file__": place.file}
        try:
            self.steps = list(self._run(tree.body, self._globals, ()))  # in the order that they happen
        except RecursionError:
            self.steps, self._understood = [], {}
        self.understood = sum(self._understood.values())  # how many edits have all their folders in `steps`

    def _run(self, body: list[ast.stmt], names: dict[str, Any], calling: tuple[str, ...]) -> Iterator[Step]:
        for node in body:
            match node:
                case ast.Import():
                    yield from (Step("import", alias.name) for alias in node.names)
                case ast.ImportFrom(module, aliases, level):
                    yield Step("import", base := "." * level + (module or ""))
                    yield from (Step("import", f"{base}{'.' * bool(module)}{each.name}") for each in aliases)
                case ast.Expr(ast.Call(ast.Name(name), given)) if name in self._functions:
                    function, self._calls = self._functions[name], self._calls + 1
                    if name not in calling and self._calls < 1000:  # later edits count as not understood
                        values = [self._value(each, names) for each in given] + [None] * len(
                            function.args.args
                        )
                        inner = self._globals | {
                            each.arg: value for each, value in zip(function.args.args, values, strict=False)
                        }
                        yield from self._run(function.body, inner, (*calling, name))
                case ast.For(ast.Name(name), items, inner_body):
                    listed = self._value(items, names)
                    is_flat = not any(
                        isinstance(each, ast.For) for each in ast.walk(node) if each is not node
                    )
                    for names[name] in listed if isinstance(listed, list) and is_flat else [None]:
                        yield from self._run(inner_body, names, calling)
                case ast.If() | ast.Try() | ast.With():
                    before = dict(names) if isinstance(node, ast.If) else {}
                    for part in ("body", "orelse", "finalbody"):
                        yield from self._run(getattr(node, part, []), names, calling)
                        names |= {name: None for name in before if names[name] != before[name]}
                        before = dict(names) if before else {}
                case _ if edit := _edit(node):
                    folders = self._value(edit[1], names)
                    known = isinstance(folders, list) and all(isinstance(each, str) for each in folders)
                    self._understood[node] = known and self._understood.get(node, True)
                    for folder in (folders[::-1] if edit[0] == "first" else folders) if known else ():
                        yield Step(edit[0], self._absolute(folder))
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    names[name] = self._value(value, names)
                case ast.Assign() | ast.AugAssign():
                    stored = (
                        each for each in ast.walk(node) if isinstance(getattr(each, "ctx", None), ast.Store)
                    )
                    names |= dict.fromkeys(map(last_name, stored))

    def _value(self, node: ast.expr, names: Mapping[str, Any]) -> Any:
        """A path or another text, a number, or a list of them; None where it is not known."""
        try:
            value = self._compute(node, lambda inner: self._value(inner, names), names)
        except (TypeError, ValueError, AttributeError):  # something in it is not known
            return None
        return None if isinstance(value, (str, list)) and (len(value) > _LONGEST or "\0" in value) else value

    def _compute(self, node: ast.expr, value: Callable[[ast.expr], Any], names: Mapping[str, Any]) -> Any:
        match node:
            case ast.Constant(str() | int() as constant):
                return constant
            case ast.Name(name):
                return names.get(name)
            case ast.List(items) | ast.Tuple(items):
                return [each if isinstance(each := value(item), str) else None for item in items]
            case ast.JoinedStr(parts):
                return "".join(
                    value(each.value if isinstance(each, ast.FormattedValue) else each) for each in parts
                )
            case ast.BinOp(left, ast.Add(), right):
                return value(left) + value(right)
            case ast.BinOp(left, ast.Div(), right):
                return os.path.join(value(left), value(right))
            case ast.Attribute(path, "parent"):
                return os.path.dirname(value(path).rstrip("/"))
            case ast.Attribute(_, "pardir" | "curdir" | "sep" as name):
                return getattr(os, name)
            case ast.Subscript(ast.Attribute(path, "parents"), ast.Constant(int() as up)) if 0 <= up < 100:
                return os.path.normpath(os.path.join(value(path), *[os.pardir] * (up + 1)))
            case ast.Subscript(ast.Attribute(_, "environ"), name_node):
                return self._place.variable(value(name_node) + "")
            case ast.Call(function, arguments):
                name, given = last_name(function), list(map(value, arguments))
                if isinstance(function, ast.Attribute) and name in (
                    "resolve",
                    "absolute",
                    "joinpath",
                    "as_posix",
                ):
                    given.insert(0, value(function.value))
                if isinstance(function, ast.Attribute) and isinstance(function.value, ast.Constant):
                    return None  # "/".join is no os.path.join
                return self._call(name, given)
        return None

    def _call(self, name: str, given: list[Any]) -> str | None:
        if name in ("getcwd", "cwd"):
            return self._place.working_folder
        if name in ("join", "joinpath", "Path", "PurePath", "str", "fspath", "as_posix"):
            return str(os.path.join(*given or [""]))
        operations: dict[str, Callable[[str], str]] = {
            "dirname": os.path.dirname,
            "normpath": os.path.normpath,
            "abspath": self._absolute,
            "absolute": self._absolute,
            "realpath": lambda path: self._place.real_path(self._absolute(path)),
            "resolve": lambda path: self._place.real_path(self._absolute(path)),
        }
        return operations[name](*given) if name in operations else None

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._place.working_folder, path))


def _edit(node: ast.stmt) -> tuple[Literal["first", "last"], ast.expr] | None:
    """Which end of sys.path the statement adds to, and the list that it adds."""
    match node:
        case ast.Expr(ast.Call(ast.Attribute(path, "insert"), [where, folder])) if text(path) == "sys.path":
            return "first" if text(where) in ("0", "1") else "last", ast.List([folder])
        case ast.Expr(ast.Call(ast.Attribute(path, "append"), [folder])) if text(path) == "sys.path":
            return "last", ast.List([folder])
        case ast.Expr(ast.Call(function, [folder])) if last_name(function) == "addsitedir":
            return "last", ast.List([folder])
        case ast.Expr(ast.Call(ast.Attribute(path, "extend"), [folders])) | ast.AugAssign(
            path, ast.Add(), folders
        ):
            return ("last", folders) if text(path) == "sys.path" else None
        case ast.Assign([target], ast.BinOp(left, ast.Add(), right)) if text(target) == "sys.path":
            return (
                ("last", right)
                if text(left) == "sys.path"
                else ("first", left)
                if text(right) == "sys.path"
                else None
            )
        case ast.Assign([target], folders) if text(target) in ("sys.path[:0]", "sys.path[0:0]"):
            return "first", folders
    return None
