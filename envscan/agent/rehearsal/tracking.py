"""Follows forms through the job's names, parameters and results, and notes where one is changed or lost."""

import ast
import operator

from envscan.agent.attempts import Attempts
from envscan.agent.rehearsal import forms
from envscan.agent.rehearsal.forms import OWN, Blend, Constant, Form, Made, Part, Row
from envscan.agent.rehearsal.sketching import Sketching
from envscan.agent.rehearsal.state import Frame
from envscan.agent.rehearsal.values import UNKNOWN, Arguments, Function, Scope, Value

MYPY = False
if MYPY:
    from typing import Any


class Tracking(Sketching):
    def __init__(self, attempts: Attempts) -> None:
        super().__init__(attempts)
        self._named: "dict[Scope, dict[str, Form]]" = {}
        self._entering: "dict[str, Form]" = {}  # the parameters of the job's function that is being entered
        self._result: "Form | None" = None  # of the one that was left last
        self._followed_call: "Any" = None  # to which that belongs

    def _form_of_Name(self, node: "Any", _: Value) -> "Form | None":
        scope: "Scope | None" = self.frame.scope
        while scope and node.id not in scope.names:
            scope = scope.parent
        return self._named.get(scope, {}).get(node.id) if scope else None

    def _form_of_Call(self, node: "Any", value: Value) -> "Form | None":
        followed, self._followed_call = self._followed_call, None
        return self._result if followed is node else super()._form_of_Call(node, value)

    def bind(self, name: str, value: Value) -> None:
        super().bind(name, value)
        scope = self.frame.scope
        for names in self._named.values() if name in scope.shared else [self._named.get(scope, {})]:
            before = names.pop(name, None)
            if before and not self.is_sure:  # the name may still stand for it
                self.lose(before)

    def _do_Assign(self, node: "Any") -> None:
        super()._do_Assign(node)
        for target in node.targets if self.is_sketching else ():
            self._name(target, self.form_of(node.value))

    def _do_AnnAssign(self, node: "Any") -> None:
        super()._do_AnnAssign(node)
        if node.value and self.is_sketching:
            self._name(node.target, self.form_of(node.value))

    def _name(self, target: "Any", form: Form) -> None:
        if isinstance(target, (ast.Attribute, ast.Subscript)):
            self._store(target, form)
        elif isinstance(target, ast.Name) and self.is_sure and not self.frame.scope.is_class:
            self._named.setdefault(self.frame.scope, {})[target.id] = form
        elif not hasattr(target, "elts") or any(isinstance(each, ast.Starred) for each in target.elts):
            self.lose(form)
        elif isinstance(form, Row) and len(form.parts) == len(target.elts) and not form.is_lost:
            for each, part in zip(target.elts, form.parts):
                self._name(each, part)
        elif forms.is_a_packages(form):
            for at, each in enumerate(target.elts):
                self._name(each, Part(form, key=Constant(at)))

    def _store(self, target: "Any", form: Form) -> None:
        root, whole = target, self.form_of(target.value)
        while isinstance(root, (ast.Attribute, ast.Subscript)):
            root = root.value
        if isinstance(self.form_of(root), Constant):
            self.set_up.add(self.form_of(root).name.partition(".")[0])
        is_an_attribute = isinstance(target, ast.Attribute)
        if forms.is_a_packages(whole):
            key = Constant(target.attr) if is_an_attribute else self.form_of(target.slice)
            setter = Constant(setattr if is_an_attribute else operator.setitem)
            self.add(target, Made(setter, [whole, key, form], {}))
        elif not (is_an_attribute and getattr(form, "is_an_instance", False)):  # the rehearsal follows those
            self.lose(whole, form)

    def _do_AugAssign(self, node: "Any") -> None:
        before = self._form_of_Name(node.target, UNKNOWN) if isinstance(node.target, ast.Name) else None
        super()._do_AugAssign(node)
        if self.is_sketching and before and forms.is_a_packages(before) and self.is_sure:
            self._name(node.target, Blend([before, self.form_of(node.value)], type(node.op).__name__))
        elif self.is_sketching:
            self.lose(before or self.form_of(getattr(node.target, "value", None)), self.form_of(node.value))

    def _do_Delete(self, node: "Any") -> None:
        names = (each for each in ast.walk(node) if isinstance(each, ast.Name) and self.is_sketching)
        self.lose(*(self._form_of_Name(each, UNKNOWN) or OWN for each in names))
        self._do_other(node)

    def _loop(self, node: "Any", *more: "Any") -> str:
        rows = self.form_of(getattr(node, "iter", None)) if self.is_sketching else OWN
        if isinstance(rows, Made):
            self.add(node, Made(Part(Made(Part(rows, "__iter__"), [], {}), "__next__"), [], {}))
        self.lose(*(rows.parts if isinstance(rows, Row) else [rows]))  # the loop may change its items
        return super()._loop(node, *more)

    def _do_With(self, node: "Any") -> str:
        names = (each.context_expr for each in node.items if self.is_sketching)
        self.lose(*(self._form_of_Name(each, UNKNOWN) or OWN for each in names if isinstance(each, ast.Name)))
        return super()._do_With(node)

    def _arguments(self, node: "Any") -> Arguments:
        arguments = super()._arguments(node)
        arguments.node = node if self.is_sketching else None
        return arguments

    def run_function(self, function: Function, arguments: Arguments, is_sure: bool) -> Value:
        is_tracked = function.scope.source.is_own and arguments.node
        if is_tracked:
            self._entering = self._parameters(function.node.args, arguments)
        found = super().run_function(function, arguments, is_sure)
        self._followed_call = arguments.node if is_tracked else None
        return found

    def _parameters(self, declared: "Any", arguments: Arguments) -> "dict[str, Form]":
        positional, keywords = self.given(arguments.node)
        names = [each.arg for each in getattr(declared, "posonlyargs", []) + declared.args]
        receivers = len(arguments.positional) - len(positional)
        places = names[receivers:] if receivers in (0, 1) and not arguments.more_positional else []
        names += [each.arg for each in declared.kwonlyargs]
        self.lose(*positional[len(places) :], *(each for name, each in keywords.items() if name not in names))
        found = dict(zip(places, positional), **keywords)
        return {name: each for name, each in found.items() if name in names and each is not OWN}

    def run_frame(self, frame: Frame, body: "list[Any]") -> str:
        if self._entering:
            self._named[frame.scope], self._entering = self._entering, {}
        left = super().run_frame(frame, body)
        self._result = frame.returned
        return left

    def _do_Return(self, node: "Any") -> str:
        left = super()._do_Return(node)
        if self.is_sketching:
            is_the_only = self.is_sure and len(self.frame.results) == 1
            self.frame.returned = self.form_of(node.value) if is_the_only else None
            self.lose(*[self.form_of(node.value)] * (not is_the_only))
        return left
