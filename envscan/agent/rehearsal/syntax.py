"""What a piece of a syntax tree shows by its shape alone."""

import ast
import operator
import re

from envscan.agent.rehearsal import values

MYPY = False
if MYPY:
    from typing import Any

OPERATORS: "dict[type, Any]" = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Div: operator.truediv,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not,
    ast.In: lambda item, group: item in group, ast.NotIn: lambda item, group: item not in group,
}  # fmt: skip
_EXITS = ("exit", "_exit", "quit", "abort")
_OF_A_RELEASE = re.compile(
    r"(?i)version|hasattr|getattr|\bdir\b|signature|legacy|\b_*has_|_(?:ge|gte|lt)_?\d"
)
_OF_USAGE = re.compile(r"(?i)\b(?:print_|show_)?usage(?::|\s*$)|print_help|--help")
_LONGEST_USAGE = 6  # statements
_OF_AN_EDGE_CASE = re.compile(r"\b(?:len|size|shape|ndim|empty|numel|any|all|isnan|isfinite)\b")


def own_nodes(body: "list[Any]") -> "list[Any]":
    """The nodes of these statements, without those inside a function or a class."""
    nodes = list(body)
    for node in nodes:
        if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)):
            nodes += ast.iter_child_nodes(node)
    return nodes


def assigned(body: "list[Any]") -> "set[str]":
    names = set()
    for node in own_nodes(body):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(getattr(node, "name", None), str):
            names.add(node.name)
    return names


class Outline:
    """Of a function; made once, as it may be gone through many times."""

    def __init__(self, node: "Any") -> None:
        is_lambda = isinstance(node, ast.Lambda)
        self.body = [ast.copy_location(ast.Return(node.body), node)] if is_lambda else node.body
        nodes = own_nodes(self.body)
        declarations = (each for each in nodes if isinstance(each, (ast.Global, ast.Nonlocal)))
        self.shared = {name for each in declarations for name in each.names}
        self.locals = assigned(self.body) - self.shared
        self.yields = any(isinstance(each, (ast.Yield, ast.YieldFrom)) for each in nodes)


def outline(node: "Any") -> Outline:
    if not hasattr(node, "outline"):
        node.outline = Outline(node)
    return node.outline  # type: ignore[no-any-return]


def hollow(title: str, node: "Any", result: str, **names: "Any") -> "Any":
    """A real method of the class `title` that takes what the `def` does. Its defaults are all `_`."""
    declared = node.args
    positional = [each.arg for each in getattr(declared, "posonlyargs", []) + declared.args]
    required = len(positional) - len(declared.defaults)
    words = [each + "=_" * (at >= required) for at, each in enumerate(positional)]
    words += ["*" + declared.vararg.arg] if declared.vararg else ["*"] * bool(declared.kwonlyargs)
    words += [each.arg + "=_" * bool(given) for each, given in zip(declared.kwonlyargs, declared.kw_defaults)]
    words += ["**" + declared.kwarg.arg] if declared.kwarg else []
    method = eval("lambda %s: %s" % (", ".join(words), result), dict({"_": None}, **names))
    method.__name__, method.__qualname__ = node.name, "%s.%s" % (title, node.name)
    if hasattr(method.__code__, "replace"):  # before Python 3.10, messages have this name
        method.__code__ = method.__code__.replace(co_name=node.name)
    return method


def last_word(node: "Any") -> str:
    """Of `a.b.word(...)`, `a.word` or `word`."""
    node = getattr(node, "func", node)
    return str(getattr(node, "attr", getattr(node, "id", "")))


def words(node: "Any") -> str:
    return " ".join(last_word(each) for each in ast.walk(node) if isinstance(each, (ast.Name, ast.Attribute)))


def tests_versions(condition: "Any") -> bool:
    """Such a branch is written for one release, and is not meant to work in another."""
    return bool(_OF_A_RELEASE.search(words(condition)))


def is_edge_case(node: "Any") -> bool:
    """An `if` that returns at once where there is nothing to work on."""
    is_short = not node.orelse and len(node.body) <= 2 and isinstance(node.body[-1], ast.Return)
    return is_short and bool(_OF_AN_EDGE_CASE.search(words(node.test))) and not tests_versions(node.test)


def shows_usage(test: "Any", body: "list[Any]") -> bool:
    """A branch that prints the help and leaves: whoever scans a job means to run more of it."""
    leaves = is_exit(body[-1]) or isinstance(body[-1], ast.Return)
    if not leaves or len(body) > _LONGEST_USAGE:
        return False
    said = [text for each in [test] + body for text in [words(each)] + strings_in(each)]
    return bool(_OF_USAGE.search(" ".join(said)))


def starts_anew(node: "Any") -> bool:
    """`os.execv(...)`"""
    return bool(re.match("exec[lv]", last_word(node.value)))


def is_exit(node: "Any") -> bool:
    called = getattr(node.value, "func", None) if isinstance(node, ast.Expr) else None
    owner = getattr(getattr(called, "value", None), "id", "sys")
    is_usage = last_word(called) == "error" and "parser" in owner
    is_raised = isinstance(node, ast.Raise) and last_word(node.exc) == "SystemExit"
    return is_usage or is_raised or (last_word(called) in _EXITS and owner in ("sys", "os"))


def fails(node: "Any") -> bool:
    """Whether the statement ends the job with an error."""
    if not is_exit(node):
        return isinstance(node, ast.Raise)
    given = getattr(node.exc if isinstance(node, ast.Raise) else node.value, "args", None)
    if not given:
        return False
    if isinstance(given[0], ast.Call):  # the status of some work, unless it makes a message
        return last_word(given[0]) in ("format", "join", "str", "dedent")
    return values.truth(values.literal(given[0]) or values.UNKNOWN) is not False


def gives_up(handler: "Any") -> bool:
    return fails(handler.body[-1]) or returns_a_failure(handler.body[-1])


def returns_a_failure(node: "Any") -> bool:
    """`return 1`, which sys.exit is usually given."""
    status = getattr(values.literal(node.value), "thing", None) if isinstance(node, ast.Return) else None
    return type(status) is int and status == 1


def strings_in(node: "Any") -> "list[str]":
    constants = ((each, getattr(values.literal(each), "thing", None)) for each in ast.walk(node))
    found = [
        (vars(each)["lineno"], vars(each)["col_offset"], text)
        for each, text in constants
        if isinstance(text, str)
    ]
    return [text for _, _, text in sorted(found)]
