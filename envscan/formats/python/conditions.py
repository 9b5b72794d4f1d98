"""The value of an `if` around an import, where the target alone decides it. Nothing is ever executed."""

import ast
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

_DECIDABLE = re.compile(
    r"version_info|platform|os\.name|TYPE_CHECKING|MYPY|__name__|\bPY[23]\b|_SETUP__|\b(?:True|False|0|1)$"
    r"|(?i:available|has_)|find_spec"
)
_AVAILABLE = re.compile(r"_*(?:is_)?(\w+?)_(?:is_)?available|_*has_(\w+)", re.IGNORECASE)
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}
_METHODS = ("startswith", "lower")
_SYSTEMS = {"linux": "Linux", "win32": "Windows", "darwin": "Darwin"}


class _Unknown(Exception):
    pass


def constants(version: str, platform: str) -> dict[str, Any]:
    """What the expressions that tell targets apart come to, by their spelling."""
    numbers = (*map(int, re.findall(r"\d+", version)[:3]), 0, 0, 0)[:3]
    known: dict[str, Any] = {
        "sys.version_info": (*numbers, "final", 0),
        "sys.version_info.major": numbers[0],
        "sys.version_info.minor": numbers[1],
        "sys.platform": platform,
        "os.name": "nt" if platform == "win32" else "posix",
        "__name__": "a module",
        "TYPE_CHECKING": False,
        "MYPY": False,
        "PY2": False,
        "PY3": True,
    }
    if platform in _SYSTEMS:
        known["platform.system()"] = _SYSTEMS[platform]
    return known


def decide(
    condition: str, known: Mapping[str, Any], installed: Callable[[str], bool] | None = None
) -> bool | None:
    """None where it depends on more. With `installed`, `is_x_available()` is taken to hold where x is."""
    if not _DECIDABLE.search(condition) or ("__name__" in condition and "__main__" not in condition):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _Evaluator(known, installed).truth(ast.parse(condition, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


class _Evaluator:
    def __init__(self, known: Mapping[str, Any], installed: Callable[[str], bool] | None) -> None:
        self._known, self._installed = known, installed

    def truth(self, node: ast.expr) -> bool | None:
        if isinstance(node, ast.BoolOp):
            values, decisive = [self.truth(each) for each in node.values], isinstance(node.op, ast.Or)
            return decisive if decisive in values else None if None in values else not decisive
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            inner = self.truth(node.operand)
            return None if inner is None else not inner
        if self._installed and (module := _tested_module(node)):
            return self._installed(module) or None  # the test's name need not be the module's
        try:
            return bool(self._value(node))
        except (_Unknown, TypeError, LookupError):
            return None

    def _value(self, node: ast.expr | None) -> Any:
        if node is None:
            return None
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, (ast.Tuple, ast.List, ast.Set)):
            return tuple(map(self._value, node.elts))
        if isinstance(node, ast.Slice):
            return slice(self._value(node.lower), self._value(node.upper), self._value(node.step))
        if isinstance(node, ast.Subscript):
            return self._value(node.value)[self._value(node.slice)]
        if isinstance(node, ast.Compare):
            values = [self._value(each) for each in (node.left, *node.comparators)]
            return all(_COMPARISONS[type(test)](*values[at : at + 2]) for at, test in enumerate(node.ops))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _METHODS:
            return getattr(str, node.func.attr)(self._value(node.func.value), *map(self._value, node.args))
        spelling = ast.unparse(node).lstrip("_") if not isinstance(node, ast.Name) else node.id
        last = spelling.rpartition(".")[2]
        if last.endswith("_SETUP__"):  # NumPy and its kin set this only while they are being built
            return False
        for name in (spelling, last.lstrip("_")):
            if name in self._known:
                return self._known[name]
        raise _Unknown


def _tested_module(node: ast.expr) -> str:
    """x, for `is_x_available()`, `HAS_X`, `find_spec("x")` and `find_spec("x") is not None`."""
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.IsNot):
        node = node.left
    arguments = node.args if isinstance(node, ast.Call) else []
    function = node.func if isinstance(node, ast.Call) else node
    name = getattr(function, "attr", None) or getattr(function, "id", "")
    if name == "find_spec" and arguments and isinstance(arguments[0], ast.Constant):
        return str(arguments[0].value)
    named = None if arguments else _AVAILABLE.fullmatch(name)
    return (named[1] or named[2]).lower() if named else ""
