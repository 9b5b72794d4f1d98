"""The value of an expression, as far as constants and the real objects decide it."""

import ast
import operator
import re
import sys

from envscan.agent.rehearsal import ranks, syntax, values
from envscan.agent.rehearsal.stale import Stale
from envscan.agent.rehearsal.values import (
    UNKNOWN,
    Arguments,
    Function,
    Instance,
    Items,
    Keywords,
    Real,
    Value,
)

MYPY = False
if MYPY:
    from typing import Any

_INSTALLS = re.compile(r"\b(?:pip3?|conda|mamba|uv|apt(?:-get)?)\b[^\n]{0,200}?\b(?:install|add|uninstall)\b")
_BUILDS = re.compile(r"\.(?:sh|py)\b|\bc?make\b|install|build|pip")
_MAY_RUN_A_COMMAND = re.compile(
    r"(?i)system|run|call|popen|output|exec|spawn|main|sh$|shell|cmd|command|split"
)
_STARTS_A_PROGRAM = ("subprocess.", "os.system", "os.popen")
_RUNS_THROUGH = ("list", "tuple", "set", "dict", "sorted", "sum", "max", "min", "next", "join", "extend")
_HANDS_ON = ("enumerate", "zip", "tqdm", "iter")
_KEEPS_ITEMS = (*_HANDS_ON, "list", "tuple", "set", "sorted", "reversed", "map")
MOST_ITEMS = 16
_LONGEST_TEXT = 10000


class Expressions(Stale):
    def evaluate(self, node: "Any") -> Value:
        self.steps += 1
        if node is None:
            return Real(None)
        found = values.literal(node)
        if found:
            return found
        method = getattr(self, "_" + type(node).__name__, None)
        if method:
            return method(node)  # type: ignore[no-any-return]
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                values.escape(self.evaluate(child))
        return UNKNOWN

    def _Name(self, node: "Any") -> Value:
        return self.look_up(node.id)

    def _Attribute(self, node: "Any", call: "Any" = None) -> Value:
        holder = self.unnested(self.evaluate(node.value), node.attr)
        self.frame.line = node.lineno
        if self.in_own_code:
            return self.own_attribute(holder, node.attr, call is not None)
        return self.installed_attribute(
            holder, node.attr, call and [each.arg for each in call.keywords if each.arg]
        )

    def _Await(self, node: "Any") -> Value:
        return self.evaluate(node.value)

    _Index = _Await  # before Python 3.9

    def _NamedExpr(self, node: "Any") -> Value:
        value = self.evaluate(node.value)
        self.bind(node.target.id, value)
        return value

    def _Tuple(self, node: "Any") -> Value:
        return self._row(node.elts, isinstance(node, (ast.List, ast.Set)))

    def _row(self, nodes: "list[Any]", is_list: bool = False) -> Items:
        """Open from the first `*items` that are not known."""
        row = Items([], is_list)
        for node in nodes:
            is_spread = isinstance(node, ast.Starred)
            more = self.items_of(self.evaluate(node.value)) if is_spread else [self.evaluate(node)]
            row.is_open |= more is None
            if more and not row.is_open:
                row.items += more
        return row

    _List = _Set = _Tuple

    def _Dict(self, node: "Any") -> Value:
        table = Keywords({})
        for key_node, value_node in zip(node.keys, node.values):
            key, value = self.evaluate(key_node), self.evaluate(value_node)
            if key.text:
                table.items[key.text] = value
            else:  # it may replace those before it
                table.items, table.is_open = dict.fromkeys(table.items, UNKNOWN), True
        return table

    def _JoinedStr(self, node: "Any") -> Value:
        return self.computed(lambda *parts: "".join(map(str, parts)), *map(self.evaluate, node.values))

    def _FormattedValue(self, node: "Any") -> Value:
        value = self.evaluate(node.value)
        return value if node.conversion == -1 and not node.format_spec else UNKNOWN

    def _Lambda(self, node: "Any") -> Value:
        return Function(node, self.frame.scope, {})

    def _Slice(self, node: "Any") -> Value:
        return self.computed(slice, *map(self.evaluate, (node.lower, node.upper, node.step)))

    def _Subscript(self, node: "Any") -> Value:
        holder, key = self.evaluate(node.value), self.evaluate(node.slice)
        method = self.own_method(holder, "__getitem__")
        if method:
            return self.call(method, Arguments([key]))
        if not (key.text or type(key.thing) is int):
            values.escape_parts(holder)
        if isinstance(holder, Keywords):
            return holder.items.get(key.text, UNKNOWN)
        if isinstance(holder, Items) and not holder.is_open and type(key.thing) is int:
            return holder.items[key.thing] if -len(holder.items) <= key.thing < len(holder.items) else UNKNOWN
        if isinstance(holder, Real) and values.is_class(holder.thing):
            if sys.version_info < (3, 9) and holder.thing in (list, dict, tuple, set, frozenset, type):
                self.attempt("call", holder.name + "[...]", operator.getitem, holder.thing, int)
            return holder  # a generic base
        if isinstance(holder, Real) and type(holder.thing).__name__ == "_PathParents":
            return self.computed(holder.thing.__getitem__, key)
        is_real = isinstance(holder, (Real, Items))
        if is_real:
            return self.computed(operator.getitem, holder, key)
        self.index(holder, node)
        return self.returned_by(holder, "__getitem__") or self.item_of(holder)

    def _UnaryOp(self, node: "Any") -> Value:
        value = self.evaluate(node.operand)
        if isinstance(node.op, ast.Not):
            return UNKNOWN if values.truth(value) is None else Real(not values.truth(value))
        return self.computed(operator.neg, value) if isinstance(node.op, ast.USub) else UNKNOWN

    def _BinOp(self, node: "Any") -> Value:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        if isinstance(node.op, ast.BitOr) and sys.version_info < (3, 10):
            things = [each.thing for each in (left, right) if isinstance(each, Real)]
            if (
                len(things) == 2
                and all(type(each) is type or each is None for each in things)
                and any(things)
            ):
                self.attempt("call", "X | Y", operator.or_, *things)
        if isinstance(left, Instance) and isinstance(left.kind, Real) and left.kind.thing in self.sampled():
            is_same = (
                values.is_constant(right)
                or values.merged(left.kind, getattr(right, "kind", UNKNOWN)) is not UNKNOWN
            )
            # The quotient of two sparse matrices is a dense one.
            changes_class = ast.MatMult if hasattr(left.kind.thing, "__array__") else ast.Div
            if is_same and not isinstance(node.op, changes_class) and left.known_by != "annotation":
                return Instance(left.kind, "result")
        return self.computed(syntax.OPERATORS.get(type(node.op)), left, right)

    def _Compare(self, node: "Any") -> Value:
        operands = [self.evaluate(each) for each in [node.left] + node.comparators]
        parts = [self._compared(type(how), *operands[at : at + 2]) for at, how in enumerate(node.ops)]
        return self.computed(lambda *each: all(each), *parts)

    def _compared(self, how: type, left: Value, right: Value) -> Value:
        if how in (ast.Is, ast.IsNot) and isinstance(right, Real):
            is_exact = getattr(left, "known_by", "constructor") == "constructor"
            is_something = is_exact and not values.is_opaque(left)
            is_known = isinstance(left, Real) or (is_something and values.is_constant(right))
            return Real((left.thing is right.thing) == (how is ast.Is)) if is_known else UNKNOWN
        if how in (ast.In, ast.NotIn) and isinstance(right, Keywords) and isinstance(left, Real):
            is_in = left.text in right.items
            return Real(is_in == (how is ast.In)) if is_in or not right.is_open else UNKNOWN
        if how is ast.NotIn and right.thing is sys.path:
            return Real(True)  # to add a folder twice does no harm
        return self.computed(syntax.OPERATORS[how], left, right)

    def computed(self, function: "Any", *operands: Value) -> Value:
        try:
            found = function(*map(values.concrete, operands))
            return values.result(found) if len(str(found)) < _LONGEST_TEXT else UNKNOWN
        except Exception:
            return UNKNOWN

    def _BoolOp(self, node: "Any") -> Value:
        for at, each in enumerate(node.values):
            value = self.evaluate(each)
            if values.truth(value) is isinstance(node.op, ast.Or) or each is node.values[-1]:
                return value
            if values.truth(value) is None:
                self.possibly(ast.BoolOp(node.op, node.values[at + 1 :]), each)
                break
        return UNKNOWN

    def test(self, node: "Any") -> "bool | None":
        """Unlike its value, the truth of `unknown and False` is known."""
        if not isinstance(node, ast.BoolOp):
            holds = values.truth(self.evaluate(node))
            return ranks.on_the_first(node, self.own_texts) if holds is None and self.in_own_code else holds
        decisive = isinstance(node.op, ast.Or)
        first = self.test(node.values[0])
        if first is decisive or len(node.values) == 1:
            return first
        rest = ast.BoolOp(node.op, node.values[1:])
        if first is not None:
            return self.test(rest)
        with self.perhaps(syntax.tests_versions(node.values[0])):
            return decisive if self.test(rest) is decisive else None
        return None

    def _IfExp(self, node: "Any") -> Value:
        holds = self.test(node.test)
        if holds is not None:
            return self.evaluate(node.body if holds else node.orelse)
        return values.merged(self.possibly(node.body, node.test), self.possibly(node.orelse, node.test))

    def possibly(self, node: "Any", condition: "Any") -> Value:
        with self.perhaps(syntax.tests_versions(condition)):
            return self.evaluate(node)
        return UNKNOWN

    def _ListComp(self, node: "Any") -> Value:
        scope, first = self.frame.scope, node.generators[0]
        source = self.evaluate(first.iter)
        items = self.items_of(source)
        before, is_simple = dict(scope.names), len(node.generators) == 1
        has_a_turn = items is not None or (self.in_own_code and not values.may_be_empty(source))
        made = Items([], is_list=True, is_open=items is None or not is_simple)
        made.may_be_empty = values.may_be_empty(source) or any(each.ifs for each in node.generators)
        parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        parts = [part for each in node.generators[1:] for part in [each.iter] + each.ifs] + parts
        for item in [UNKNOWN] if items is None else items:
            self.assign(first.target, item)
            for each in node.generators[1:]:
                self.assign(each.target, UNKNOWN)
            passes = self._passes(first, has_a_turn)
            made.is_open |= passes is None
            if passes is not False:
                is_sure = is_simple and has_a_turn and passes
                found = [self.evaluate(each) if is_sure else self.possibly(each, first) for each in parts]
                made.items += [] if made.is_open else found[-1:]
                made.may_be_empty &= not is_sure
        for each in ast.walk(node):
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                scope.names.pop(each.id, None)
                scope.names.update({each.id: before[each.id]} if each.id in before else {})
        if isinstance(node, (ast.ListComp, ast.GeneratorExp)):
            return made
        return values.some_or_none() if made.may_be_empty else UNKNOWN

    _GeneratorExp = _SetComp = _DictComp = _ListComp

    def _passes(self, generator: "Any", is_sure: bool) -> "bool | None":
        """Whether the item gets through a comprehension's filters."""
        if not generator.ifs:
            return True
        test = ast.BoolOp(ast.And(), generator.ifs)
        if is_sure:
            return self.test(test)
        with self.perhaps(syntax.tests_versions(generator)):
            return self.test(test)
        return None

    def items_of(self, value: Value) -> "list[Value] | None":
        if isinstance(value, Items):
            if not value.is_open and len(value.items) <= MOST_ITEMS:
                return list(value.items)
            values.escape_parts(value)
        is_row = issubclass(type(value.thing), (tuple, range)) and len(value.thing) <= MOST_ITEMS
        return list(map(values.real, value.thing)) if is_row else None

    def assign(self, target: "Any", value: Value) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
        elif isinstance(target, ast.Attribute):
            self.store(self.evaluate(target.value), target.attr, value)
        elif isinstance(target, ast.Subscript):
            self.set_item(self.evaluate(target.value), self.evaluate(target.slice), value)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, UNKNOWN)
        else:
            items = self.items_of(value) or []
            fits = len(items) == len(target.elts) and not any(
                isinstance(each, ast.Starred) for each in target.elts
            )
            for at, each in enumerate(target.elts):
                self.assign(each, items[at] if fits else self.item_of(value))

    def _Call(self, node: "Any") -> Value:
        is_attribute = isinstance(node.func, ast.Attribute)
        callee = self._Attribute(node.func, node) if is_attribute else self.evaluate(node.func)
        word = syntax.last_word(node)
        if node.args and (word in _RUNS_THROUGH or (word in _HANDS_ON and node is self.iterated)):
            self.iterated = node.args[0]
        if word == "gather" and any(each.arg == "return_exceptions" for each in node.keywords):
            self.possibly(ast.Tuple(node.args, ast.Load()), ast.Pass())
            return UNKNOWN
        arguments = self._arguments(node)
        self.frame.line = node.lineno
        if self.in_own_code and not isinstance(callee, Function) and _MAY_RUN_A_COMMAND.search(word):
            self._note_command(node, callee, arguments)
        if self.in_own_code and not isinstance(callee, Function):
            self.note_writing(node, callee, arguments)
        self.call_node = node
        found = self.call(callee, arguments)
        self.explore(callee, word if is_attribute else "", arguments)
        if found is UNKNOWN and (self.in_own_code or self.has_leads()):
            found = self.result_of(callee, arguments)
        is_handed_on = word in _KEEPS_ITEMS and any(map(values.may_be_empty, arguments.positional))
        may_be_empty = callee.name == "filter" or callee.name.startswith(
            tuple(self.tables["may_find_nothing"])
        )
        return values.some_or_none() if may_be_empty or is_handed_on else found

    def _note_command(self, node: "Any", callee: Value, arguments: Arguments) -> None:
        given = [each for value in arguments.values() for each in self.items_of(value) or [value]]
        text = " ".join(each.text for each in given) + "\n" + " ".join(syntax.strings_in(node))
        self.may_install |= bool(_INSTALLS.search(text[:_LONGEST_TEXT]))
        is_a_magic = callee is UNKNOWN and syntax.last_word(node) in ("system", "run_line_magic")
        if is_a_magic or callee.name.startswith(_STARTS_A_PROGRAM):
            self.may_make_files = True
            self.may_supply |= not text.strip() or bool(_BUILDS.search(text))

    def _arguments(self, node: "Any") -> Arguments:
        row = self._row(node.args)
        arguments = Arguments(row.items)
        arguments.more_positional = row.is_open
        for each in node.keywords:
            value = self.evaluate(each.value)
            if each.arg:
                arguments.keywords[each.arg] = value
            else:
                arguments.keywords.update(value.items if isinstance(value, Keywords) else {})
                arguments.more_keywords |= not isinstance(value, Keywords) or value.is_open
        return arguments
