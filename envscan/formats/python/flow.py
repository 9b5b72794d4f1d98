"""The statements of a syntax tree, each with the guard under which it runs.

In the user's own files, a function's body runs under the guard of each statement that names the function.
"""

import ast
from collections import Counter
from collections.abc import Iterator

from envscan.formats.python.scanner import FALLBACK, IF, MAYBE, TRY, UNLESS, catches_import_error

# Marks that only the user's own files get.
CATCHES = "C"  # then the number of the `try`, a space, and its exceptions in order; `!` where it gives up
INSTEAD = "I"  # then the imports, as `module` or `module:name`, one of which must fail for this to run
OUTSIDE = "O"  # then a function or a switch: this runs only if another file, or a computed name, uses it

Guard = tuple[str, ...]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_AS_PROGRAM = (f"{IF}__name__ == '__main__'", f"{IF}'__main__' == __name__")
_GUARDS_APART = 4  # a function that is reached in more ways than this is taken to run, perhaps
# Decorators that run a function when it is called, and not otherwise.
_PASSING = frozenset(
    """
    cache click.argument click.command click.option dataclass dataclasses.dataclass functools.cache
    functools.lru_cache hydra.main lru_cache record torch.inference_mode torch.no_grad
    """.split()
)
_EXITS = ("exit", "_exit", "quit", "abort")


def at_import(tree: ast.Module) -> Iterator[tuple[ast.stmt, Guard]]:
    """Outside functions and classes, with the guards that `scanner.scan` gives."""
    pending: list[tuple[ast.stmt, Guard]] = [(node, ()) for node in reversed(tree.body)]
    while pending:
        node, guard = pending.pop()
        yield node, guard
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            pending += reversed([(each, guard + marks) for body, marks in _branches(node) for each in body])


def in_program(tree: ast.Module) -> list[tuple[ast.stmt, Guard]]:
    """Functions too. A statement may come several times."""
    flow = _Flow(tree)
    found = list(flow.statements())
    return list(flow.statements()) if flow.drop_futile_guards(found) else found


class _Flow:
    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._bound: Counter[str] = Counter()  # how often each name is bound, in any scope
        self._cleared: Counter[str] = Counter()  # and how often to None
        self._switches: dict[str, bool] = {}
        self._futile: set[ast.stmt] = set()
        self._named: dict[ast.stmt, dict[str, bool]] = {}
        is_dynamic = False
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                self._bound[node.id] += not isinstance(node.ctx, ast.Load)
                is_dynamic |= node.id in ("exec", "globals")
            elif isinstance(node, ast.alias):
                self._bound[_bound_by(node)] += 1
            elif isinstance(node, ast.Assign) and getattr(node.value, "value", 0) is None:
                self._cleared.update(each.id for each in node.targets if isinstance(each, ast.Name))
            elif isinstance(node, (ast.arg, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                self._bound[node.arg if isinstance(node, ast.arg) else node.name] += 1
        self._definitions: dict[str, ast.stmt] = {}  # those that nothing runs without naming them
        for node in tree.body:
            match node:
                case ast.FunctionDef(name) | ast.ClassDef(name, [], []):
                    is_plain = all(text(each).partition("(")[0] in _PASSING for each in node.decorator_list)
                    if is_plain and self._bound[name] == 1 and not name.lower().startswith(("test", "__")):
                        self._definitions[name] = node
                case ast.Assign([ast.Name(name)], ast.Constant(value)) if self._bound[name] == 1:
                    self._switches |= {} if is_dynamic else {name: bool(value)}

    def statements(self) -> Iterator[tuple[ast.stmt, Guard]]:
        entered: dict[str, set[Guard]] = {name: set() for name in self._definitions}
        pending = list(self._block(self._tree.body, ()))[::-1]
        outside = list(self._definitions)
        while pending or outside:
            if pending:
                node, guard = pending.pop()
                yield node, guard
                inner = [
                    each for body, marks in self._inside(node, guard) for each in self._block(body, marks)
                ]
                calls = [(name, guard if sure else _later(guard)) for name, sure in self._names(node).items()]
            else:
                inner, calls = [], [(name := outside.pop(), (OUTSIDE + name, MAYBE))]
            for name, guard in calls:
                guard, seen = tuple(dict.fromkeys(guard)), entered[name]
                if not _is_sure(guard) and (len(seen) >= _GUARDS_APART or seen & {(), (MAYBE,)}):
                    guard = () if () in seen else (MAYBE,)
                if guard not in seen:
                    seen.add(guard)
                    inner += [
                        each
                        for body in _deferred(self._definitions[name])
                        for each in self._block(body, guard)
                    ]
            pending += reversed(inner)

    def drop_futile_guards(self, statements: list[tuple[ast.stmt, Guard]]) -> bool:
        """A `try` does not save a program that goes on to use what it failed to import."""
        imported: dict[str, ast.stmt] = {}
        for node, guard in statements:
            if _ends(node) and not _is_sure(guard) and not any(mark[0] == FALLBACK for mark in guard):
                break
            if not _is_sure(guard):
                continue
            for each in evaluated(node) if imported else ():
                if isinstance(each, (ast.Attribute, ast.Call)):
                    used = each.value if isinstance(each, ast.Attribute) else each.func
                    if isinstance(used, ast.Name) and used.id in imported:
                        self._futile.add(imported[used.id])
            if isinstance(node, ast.Try) and not _returns(node):
                imports = (each for each in node.body if isinstance(each, (ast.Import, ast.ImportFrom)))
                names = (_bound_by(alias) for each in imports for alias in each.names)
                imported |= {name: node for name in names if self._bound[name] - self._cleared[name] == 1}
        return bool(self._futile)

    def _block(self, body: list[ast.stmt], guard: Guard) -> Iterator[tuple[ast.stmt, Guard]]:
        for node in body:
            yield node, guard
            if node is body[-1] or isinstance(node, ast.Return) or _ends(node):
                return
            if isinstance(node, ast.If) and isinstance(node.body[-1], ast.Return) and not node.orelse:
                guard = guard if MAYBE in guard else (*guard, *self._tested(node.test, False))
            elif MAYBE not in guard and _returns(node):
                guard += (MAYBE,)

    def _inside(self, node: ast.stmt, guard: Guard) -> list[tuple[list[ast.stmt], Guard]]:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            bodies = [] if self._definitions.get(node.name) is node else _deferred(node)
            rest = [each for each in node.body if not isinstance(each, FUNCTIONS)]
            now = [(rest, guard)] if isinstance(node, ast.ClassDef) else []
            return [*now, *((body, _later(guard)) for body in bodies)]
        branches = _branches(node)
        if isinstance(node, ast.If):
            branches = [
                (node.body, self._tested(node.test, True)),
                (node.orelse, self._tested(node.test, False)),
            ]
        elif isinstance(node, ast.Try):
            caught = [name for each in node.handlers for name in _exceptions(each.type, _may_give_up(each))]
            marks = (f"{CATCHES}{node.lineno} {','.join(caught)}", *branches[0][1])
            branches[0] = (node.body, marks if caught and node not in self._futile else ())
            if tried := _only_imports(node.body):
                for at in range(1, len(node.handlers) + 1):
                    branches[at] = (branches[at][0], (INSTEAD + ",".join(tried), *branches[at][1]))
        elif isinstance(node, ast.With):
            call = node.items[0].context_expr
            if isinstance(call, ast.Call) and last_name(call.func) == "suppress":
                names = ",".join(_exceptions(ast.Tuple(call.args), False))
                swallowed = (f"{TRY}{node.lineno}",) if catches_import_error(names) else ()
                branches = [(node.body, (f"{CATCHES}{node.lineno} {names}", *swallowed))]
        return [(body, guard + marks) for body, marks in branches]

    def _tested(self, test: ast.expr, holds: bool) -> Guard:
        negated = isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
        switch = test.operand if negated and isinstance(test, ast.UnaryOp) else test
        mark = (IF if holds else UNLESS) + text(test)
        if not isinstance(switch, ast.Name) or switch.id not in self._switches:
            return (mark,)
        return () if self._switches[switch.id] ^ negated == holds else (OUTSIDE + switch.id, mark)

    def _names(self, node: ast.stmt) -> dict[str, bool]:
        """The definitions that the statement names, and whether it is sure to run each."""
        if node not in self._named:
            named = self._named[node] = {}
            pending: list[ast.AST] = [node] if self._definitions else []
            for each in pending:
                pending += (child for child in ast.iter_child_nodes(each) if not isinstance(child, ast.stmt))
                word = each.value if isinstance(each, ast.Constant) else last_name(each)
                if (
                    isinstance(word, str)
                    and (name := word.replace(":", ".").rpartition(".")[2]) in self._definitions
                ):
                    named[name] = False
            for each in evaluated(node) if named else ():
                if isinstance(each, ast.Call) and isinstance(each.func, ast.Name) and each.func.id in named:
                    function = self._definitions[each.func.id]
                    named[each.func.id] = isinstance(function, ast.FunctionDef) and not _yields(function)
        return self._named[node]


def evaluated(statement: ast.stmt) -> Iterator[ast.AST]:
    """The expressions that running the statement is sure to evaluate, its nested statements aside."""
    pending: list[ast.AST] = [statement]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, (ast.IfExp, ast.Assert)):
            pending.append(node.test)
        elif isinstance(node, ast.BoolOp):
            pending.append(node.values[0])
        elif isinstance(node, (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)):
            pending.append(node.generators[0].iter)
        elif not isinstance(node, (ast.Lambda, ast.arg, ast.excepthandler)):
            skipped = (getattr(node, "annotation", None), getattr(node, "returns", None))
            pending += [
                child
                for child in ast.iter_child_nodes(node)
                if not isinstance(child, ast.stmt) and child not in skipped
            ]


def last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def text(node: ast.AST | None) -> str:
    try:
        return ast.unparse(node).replace("\n", " ") if node else ""
    except (RecursionError, ValueError):
        return "unknown"


def _branches(node: ast.stmt) -> list[tuple[list[ast.stmt], Guard]]:
    if isinstance(node, ast.If):
        condition = text(node.test)
        return [(node.body, (IF + condition,)), (node.orelse, (UNLESS + condition,))]
    if isinstance(node, ast.Try):
        catching = [each for each in node.handlers if catches_import_error(text(each.type))]
        swallowing = [each for each in node.handlers if not any(map(_ends, each.body))]
        return [
            (node.body, (f"{TRY}{node.lineno}",) if any(each in catching for each in swallowing) else ()),
            *(
                (each.body, (f"{FALLBACK}{node.lineno}" if each in catching else MAYBE,))
                for each in node.handlers
            ),
            (node.orelse, (MAYBE,) if swallowing else ()),
            (node.finalbody, ()),
        ]
    if isinstance(node, ast.With) and "catch_warnings" in text(node.items[0]):
        return [(node.body, ())]
    clauses = [node, *getattr(node, "cases", ()), *getattr(node, "handlers", ())]
    return [
        (getattr(each, part, []), (MAYBE,)) for each in clauses for part in ("body", "orelse", "finalbody")
    ]


def _deferred(definition: ast.stmt) -> list[list[ast.stmt]]:
    """A function's body, or those of a class's methods."""
    members = definition.body if isinstance(definition, ast.ClassDef) else [definition]
    return [each.body for each in members if isinstance(each, (ast.FunctionDef, ast.AsyncFunctionDef))]


def _later(guard: Guard) -> Guard:
    """For code that is handed on, and runs when the `try` around it may be over."""
    return (*(mark for mark in guard if mark[0] not in (CATCHES, TRY, MAYBE)), MAYBE)


def _is_sure(guard: Guard) -> bool:
    return all(mark in _AS_PROGRAM for mark in guard)


def _ends(node: ast.AST) -> bool:
    if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
        return last_name(call.func) in _EXITS and text(call.func).rpartition(".")[0].strip("_") in (
            "",
            "sys",
            "os",
        )
    return isinstance(node, ast.Raise)


def _may_give_up(handler: ast.ExceptHandler) -> bool:
    """Also by `return 1`, which sys.exit is usually given."""
    return any(
        _ends(each)
        or (isinstance(each, ast.Return) and text(each.value).lstrip("-0").isdecimal())
        or (isinstance(each, ast.Call) and text(each.func).endswith(("parser.error", ".exit")))
        for each in ast.walk(handler)
    )


def _returns(node: ast.stmt) -> bool:
    is_definition = isinstance(node, (*FUNCTIONS, ast.ClassDef))
    return (
        hasattr(node, "cases" if isinstance(node, ast.Match) else "body")
        and not is_definition
        and any(isinstance(each, ast.Return) for each in ast.walk(node))
    )


def _yields(function: ast.FunctionDef) -> bool:
    if "yields" not in vars(function):  # asked at each call
        vars(function)["yields"] = any(
            isinstance(each, (ast.Yield, ast.YieldFrom)) for each in ast.walk(function)
        )
    return bool(vars(function)["yields"])


def _exceptions(handled: ast.expr | None, gives_up: bool) -> list[str]:
    kinds = handled.elts if isinstance(handled, ast.Tuple) else [handled]
    return ["!" * gives_up + (last_name(each) if each else "BaseException") for each in kinds]


def _only_imports(body: list[ast.stmt]) -> list[str]:
    """Empty if anything else there could raise."""
    found = []
    for node in body:
        if isinstance(node, ast.Import):
            found += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            found += [f"{node.module}:{alias.name}" for alias in node.names]
        elif not (isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)):
            return []
    return found


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]
