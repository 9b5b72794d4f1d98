"""The value of an `if` around an import, where the target alone decides it. Nothing is ever executed."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

from envscan.formats.python.parser import expression, last_name

_DECIDABLE = re.compile(
    r"version_info|platform|os\.name|TYPE_CHECKING|MYPY|__name__|\bPY[23]\b|_SETUP__|\b(?:True|False|0|1)$"
    r"|(?i:available|has_)|find_spec|sys\.argv"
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
# Tests that some process of an ordinary run passes, and ones that it fails.
_PASSED = re.compile(
    r"(?:rank(?:\(\))? (?:== 0|<= 0|< 1|in \W(?:-1, 0|0, -1)\W)| % .* == \d+|cuda\.is_available\(\)"
    r"|(?:(?:main|master)_process|is_(?:main|master|global_zero|rank_zero))(?:\(\))?)$",
    re.IGNORECASE,
)
_FAILED = re.compile(
    r"(?:rank(?:\(\))? (?:!= 0|> 0|not in \W(?:-1, 0|0, -1)\W)| % .* != \d+)$", re.IGNORECASE
)
_SYSTEMS = {"linux": "Linux", "win32": "Windows", "darwin": "Darwin"}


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
        "_SETUP__": False,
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
        return _truth(node, known, installed) if (node := expression(condition)) else None
    except (ValueError, RecursionError):
        return None


@lru_cache(maxsize=4096)
def is_optional(condition: str, holds: bool) -> bool:
    """Whether a run may well end without the test coming out so: `args.wandb`, but not `rank == 0`."""
    try:
        return not (node := expression(condition)) or _is_optional(node, holds)
    except (ValueError, RecursionError):
        return True


def _is_optional(node: ast.expr, holds: bool) -> bool:
    match node:
        case ast.UnaryOp(ast.Not(), inner):
            return _is_optional(inner, not holds)
        case ast.BoolOp(how, parts):
            needs_all = isinstance(how, ast.And) == holds
            return (any if needs_all else all)(_is_optional(each, holds) for each in parts)
    return not (_PASSED if holds else _FAILED).search(ast.unparse(node)[-200:])


def _truth(node: ast.expr, known: Mapping[str, Any], installed: Callable[[str], bool] | None) -> bool | None:
    if isinstance(node, ast.BoolOp):
        values = [_truth(each, known, installed) for each in node.values]
        decisive = isinstance(node.op, ast.Or)
        return decisive if decisive in values else None if None in values else not decisive
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        inner = _truth(node.operand, known, installed)
        return None if inner is None else not inner
    if installed and (module := _tested_module(node)):
        return installed(module) or None  # the test's name need not be the module's
    try:
        return bool(_value(node, known))
    except (TypeError, LookupError):
        return None


def _value(node: ast.expr | None, known: Mapping[str, Any]) -> Any:
    """Raises LookupError where it is not known."""
    value = partial(_value, known=known)
    match node:
        case None | ast.Constant():
            return node and node.value
        case ast.Tuple(items) | ast.List(items) | ast.Set(items):
            return tuple(map(value, items))
        case ast.Slice(lower, upper, step):
            return slice(value(lower), value(upper), value(step))
        case ast.Subscript(whole, part):
            return value(whole)[value(part)]
        case ast.Compare(left, tests, others):
            values = list(map(value, (left, *others)))
            return all(_COMPARISONS[type(test)](*values[at : at + 2]) for at, test in enumerate(tests))
        case ast.Call(ast.Attribute(subject, "startswith" | "lower" as method), arguments):
            return getattr(str, method)(value(subject), *map(value, arguments))
    spelling = node.id if isinstance(node, ast.Name) else ast.unparse(node).lstrip("_")
    last = spelling.rpartition(".")[2]
    if last.endswith("_SETUP__"):  # NumPy and its kin set this only while they are being built
        return known["_SETUP__"]
    return known[spelling if spelling in known else last.lstrip("_")]


def _tested_module(node: ast.expr) -> str:
    """x, for `is_x_available()`, `HAS_X`, `find_spec("x")` and `find_spec("x") is not None`."""
    match node:
        case ast.Compare(left, [ast.IsNot(), *_]):
            return _tested_module(left)
        case ast.Call(function, [ast.Constant(module), *_]) if last_name(function) == "find_spec":
            return str(module)
        case ast.Call(function, []):
            node = function
    named = _AVAILABLE.fullmatch(last_name(node))
    return (named[1] or named[2]).lower() if named else ""
