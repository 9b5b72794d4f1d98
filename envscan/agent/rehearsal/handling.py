"""`try` and `with`: whether the job survives a failure."""

import ast
import re

from envscan.agent.rehearsal import syntax, values
from envscan.agent.rehearsal.raising import Raising
from envscan.agent.rehearsal.state import Handler, Thrown
from envscan.agent.rehearsal.values import UNKNOWN, Class, Function, Instance, Real, Value

MYPY = False
if MYPY:
    from typing import Any

_SWALLOWS = re.compile(
    "(?i)raises|optional|ignor|try_|catch(?!_warn)|except|error(?!state)|fail|safe_(?!open|glob)|swallow|guard"
    "|attempt|mock|(?<!dis)patch"
)


class Handling(Raising):
    def _do_Try(self, node: "Any") -> str:
        try:
            left = self._up_to_finally(node)
        except Thrown:
            left = self.block(node.finalbody)
            if left:
                return left
            raise
        return self.block(node.finalbody) or left

    _do_TryStar = _do_Try

    def _up_to_finally(self, node: "Any") -> str:
        handlers = [Handler(self._quietly(each.type), syntax.gives_up(each)) for each in node.handlers]
        undecided = self.undecided_steps
        try:
            left = self._guarded(node.body, handlers)
        except Thrown as thrown:
            fitting = [
                each for each, handler in zip(node.handlers, handlers) if handler.catches(thrown.error)
            ]
            if not fitting:
                raise
            return self._handle(node, fitting[0], thrown)
        swallowing = [each for each in node.handlers if not syntax.gives_up(each)]
        is_decided = all(map(_is_decided, node.body))
        if swallowing and self.undecided_steps > undecided and (is_decided or left == "raise"):
            self.forget(node.body + swallowing)
            self.either(node.orelse, [], ast.Pass())
            return ""
        self._after_handlers([] if is_decided else swallowing)
        # To ask for a variable or an argument, and handle its absence, is to test it.
        tests = [each for each in swallowing if syntax.last_word(each.type) in ("KeyError", "IndexError")]
        if tests and self.in_own_code and not left:
            return self.either(node.orelse, tests[0].body, ast.Pass())
        return left or self.block(node.orelse)

    def _quietly(self, node: "Any") -> Value:
        with self.perhaps(is_silent=True):
            return self.evaluate(node) if node else Real(BaseException)
        return UNKNOWN

    def _guarded(self, body: "list[Any]", handlers: "list[Handler]") -> str:
        frame = self.frame
        before = self.handlers, frame.handlers, frame.doubts
        self.handlers, frame.handlers = self.handlers + handlers, frame.handlers + handlers
        try:
            return self.block(body)
        finally:
            self.handlers, frame.handlers, frame.doubts = before

    def _after_handlers(self, handlers: "list[Any]") -> None:
        """The body may raise what a rehearsal does not see."""
        for name in syntax.assigned(handlers):
            if not isinstance(self.frame.scope.names.get(name), Instance):
                self.bind(name, UNKNOWN)
        if any(isinstance(each, ast.Return) for each in syntax.own_nodes(handlers)):
            self.frame.results.append(UNKNOWN)
            self.frame.presumes = True

    def _handle(self, node: "Any", handler: "Any", thrown: Thrown) -> str:
        if handler.name:
            self.bind(handler.name, UNKNOWN)
            thrown.name = handler.name
        for name in syntax.assigned(handler.body):
            self.fallbacks[self.frame.scope.source.path, name] = thrown
        self.frame.handling.append(thrown)
        try:
            if thrown.failure["sure"] or not self.is_sure:
                return self.block(handler.body)
            self.forget(node.body)
            return self.either(handler.body, [], ast.Pass())
        finally:
            self.frame.handling.pop()

    def _do_With(self, node: "Any") -> str:
        handlers = []
        for item in node.items:
            self.iterated = item.context_expr
            manager, word = self.evaluate(item.context_expr), syntax.last_word(item.context_expr)
            if word == "suppress":
                handlers += [Handler(self.evaluate(each)) for each in getattr(item.context_expr, "args", ())]
            elif _SWALLOWS.search(word) or self._may_swallow(
                manager, self._quietly(getattr(item.context_expr, "func", None))
            ):
                handlers.append(Handler(UNKNOWN))
            entered = self._enter(manager)
            if item.optional_vars:
                self.assign(item.optional_vars, entered)
        try:
            return self._guarded(node.body, handlers)
        except Thrown as thrown:
            if not any(each.catches(thrown.error) for each in handlers):
                raise
            self.forget(node.body)
            return ""

    def _enter(self, manager: Value) -> Value:
        if isinstance(manager, values.OpenFile):
            return manager
        method = self.own_method(manager, "__enter__")
        if method:
            return self.call(method, values.Arguments())
        return self.returned_by(manager, "__enter__") or UNKNOWN

    def _may_swallow(self, manager: Value, made_by: Value) -> bool:
        """Whether it is a context manager of the job's that has a handler, or answers for an exception."""
        if isinstance(manager, Instance) and isinstance(manager.kind, Class):
            made_by = getattr(self.attribute(manager, "__exit__"), "function", UNKNOWN)
        nodes = syntax.own_nodes(syntax.outline(made_by.node).body) if isinstance(made_by, Function) else []
        answers = (
            each.value for each in nodes if isinstance(each, ast.Return) and isinstance(manager, Instance)
        )
        return any(
            isinstance(each, ast.ExceptHandler) and not syntax.gives_up(each) for each in nodes
        ) or any(each and values.truth(values.literal(each) or UNKNOWN) is not False for each in answers)


def _is_decided(node: "Any") -> bool:
    is_flag = isinstance(node, ast.Assign) and values.literal(node.value) is not None
    return is_flag or isinstance(node, (ast.Import, ast.ImportFrom))
