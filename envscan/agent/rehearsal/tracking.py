"""Follows forms through the job's names, parameters and results, and notes where one is changed or lost."""

import ast
import operator
import sys

from envscan.agent.attempts import Attempts
from envscan.agent.rehearsal import forms, members, values
from envscan.agent.rehearsal.forms import OWN, Blend, Constant, Form, Heir, Made, Part, Row
from envscan.agent.rehearsal.sketching import Sketching
from envscan.agent.rehearsal.state import Frame
from envscan.agent.rehearsal.values import UNKNOWN, Arguments, Class, Function, Instance, Scope, Value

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
        self._heirs: "dict[Any, Form]" = {}  # by the call that has just made it
        self._held: "dict[tuple[Value, str], Form]" = {}  # in the attributes of the job's objects

    def _own_object(self, node: "Any") -> "Instance | None":
        value = self.look_up(node.id) if isinstance(node, ast.Name) else None
        return value if isinstance(value, Instance) and isinstance(value.kind, Class) else None

    def _form_of_Attribute(self, node: "Any", value: Value) -> "Form | None":
        holder = self._own_object(node.value)
        if holder and node.attr in holder.members:
            return self._held.get((holder, node.attr))
        return super()._form_of_Attribute(node, value)

    def callee_of(self, function: "Any") -> Form:
        holder = self._own_object(getattr(function, "value", None))
        if holder and getattr(function, "attr", "") in holder.members:
            return self._held.get((holder, function.attr), OWN)
        whole = getattr(function, "value", None)
        kind = self.look_up(whole.id) if isinstance(whole, ast.Name) else None
        heir = self._heir(kind) if isinstance(kind, Class) else None
        if heir and function.attr not in heir.own:  # such as `from_pretrained`
            return Part(heir, function.attr)
        return super().callee_of(function)

    def _heir(self, kind: Class) -> "Heir | None":
        """None unless the job has models, all the bases are known, and one is an installed package's."""
        kinds = values.lineage(kind)
        own = [each for each in kinds if isinstance(each, Class)]
        has_models = any(each in sys.modules for each in self.tables["stand_ins"]["models"]["beside"])
        if not has_models or UNKNOWN in kinds or kinds[: len(own)] != own:
            return None
        real = [each.thing for each in kinds[len(own) :]]
        bases = tuple(each for each in real if not any(each in other.__mro__[1:] for other in real))
        if members.is_standard(bases[0].__module__):
            return None
        defined = {name: member for each in reversed(own) for name, member in each.members.items()}
        heir = Heir(kind.title, bases, defined, values.name_of(bases[0]))
        heir.texts, heir.has_own_base = self.own_texts, len(own) > 1
        return heir

    def _construct_own(self, kind: Class, arguments: Arguments) -> Value:
        made = super()._construct_own(kind, arguments)
        heir = self._heir(kind) if arguments.node and self.is_sketching else None
        if heir and isinstance(made, Instance):
            form = Made(heir, *self.given(arguments.node))
            if self.add(arguments.node, form):
                made.form = self._heirs[arguments.node] = form
                form.is_an_instance = True
        return made

    def _form_of_Name(self, node: "Any", value: Value) -> "Form | None":
        if value is self.frame.receiver and self._own_object(node) and node.id == "self":
            return OWN  # what its methods do to it depends on when they are called
        scope: "Scope | None" = self.frame.scope
        while scope and node.id not in scope.names:
            scope = scope.parent
        return self._named.get(scope, {}).get(node.id) if scope else None

    def _form_of_Call(self, node: "Any", value: Value) -> "Form | None":
        followed, self._followed_call = self._followed_call, None
        if node in self._heirs:
            return self._heirs.pop(node)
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
                part = Part(form, key=Constant(at))
                part.is_unpacked = True
                self._name(each, part)

    def _store(self, target: "Any", form: Form) -> None:
        root, whole = target, self.form_of(target.value)
        while isinstance(root, (ast.Attribute, ast.Subscript)):
            root = root.value
        if isinstance(self.form_of(root), Constant):
            self.set_up.add(self.form_of(root).name.partition(".")[0])
        is_an_attribute = isinstance(target, ast.Attribute)
        holder = self._own_object(target.value) if is_an_attribute else None
        if holder:
            self._held.pop((holder, target.attr), None)
        if holder and self.is_sure and forms.is_a_packages(form) and self._changes_of(target.attr) == 1:
            self._held[holder, target.attr] = form
        elif forms.is_a_packages(whole):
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
