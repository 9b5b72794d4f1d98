"""Notes the form of each expression of the job's, and each call into a package as a step for `trying`."""

import ast
import os
import re

from envscan.agent.attempts import Attempts
from envscan.agent.rehearsal import forms, members, origins, signatures, syntax, values
from envscan.agent.rehearsal.forms import OWN, Blend, Constant, Data, Form, Made, Part, Row, Step
from envscan.agent.rehearsal.state import matches
from envscan.agent.rehearsal.statements import Statements
from envscan.agent.rehearsal.values import Instance, Real, Value

MYPY = False
if MYPY:
    from typing import Any

_MOST_STEPS = 2000
_MOST_TURNS = 2  # of one call in a loop
_MOST_WITHOUT_DATA = 50
_LONGEST_ROW = 10000
_CHANGE_A_TABLE = ("add", "append", "extend", "insert", "pop", "remove", "setdefault", "update")
_ONLY_LOOK = (ast.Name, ast.Call, ast.FormattedValue, ast.JoinedStr, ast.UnaryOp, ast.Lambda)


class Sketching(Statements):
    def __init__(self, attempts: Attempts) -> None:
        super().__init__(attempts)
        self.sketch: "list[Step]" = []
        self.set_up: "set[str]" = set()  # the packages whose settings the job changes
        self._without_data: "dict[str, tuple[Form, ...]]" = {}  # by package; each may have an effect
        self._savers: "dict[str, Form]" = {}  # by the name of a file
        self._forms: "dict[Any, Form]" = {}  # by node, as it was last evaluated
        self._turns: "dict[Any, int]" = {}

    def try_stand_ins(self) -> None:
        """Unless the job is already known to fail, or has changed packages in a way that no fork has."""
        tables, text = self.tables["stand_ins"], "\n".join(self.own_texts)
        is_known = any(each["sure"] and not each["excuse"] for each in self.failures)
        if is_known or self.has_shims or self.patched or not self.sketch:
            return
        sets_up = re.compile(r"\w+\.(?:[a-z_.]*\.)?(?:%s)[^.]*$" % tables["sets_up"])
        names = (name for call in self.calls for name in call.names[:1])
        self.set_up.update(
            name.partition(".")[0]
            for name in names
            if (sets_up.match(name) or name.endswith(".register"))
            and not re.search(tables["has_no_bearing"], name)
        )
        self.set_up.update(name for name, sign in tables["set_up_by"].items() if re.search(sign, text))
        found = self.stand_ins.failure(self.sketch, self.set_up)
        if found:
            self.fail_as_in_a_fork(*found)

    def _define(self, node: "Any", value: Value) -> None:
        """No fork knows what the job enters into a package's registry."""
        for each in node.decorator_list if self.in_own_code else ():
            spelled = getattr(each, "func", each)
            roots = (self.look_up(part.id).name for part in ast.walk(spelled) if isinstance(part, ast.Name))
            for root in filter(None, roots):
                if isinstance(value, values.Class) or "regist" in (root + syntax.words(spelled)).lower():
                    self.set_up.add(root.partition(".")[0])
        super()._define(node, value)

    @property
    def is_sketching(self) -> bool:
        return self.in_own_code and len(self.sketch) < _MOST_STEPS

    def evaluate(self, node: "Any") -> Value:
        value = super().evaluate(node)
        if node is not None and self.is_sketching:
            is_told = isinstance(value, Real) and not isinstance(node, ast.Tuple)
            method = getattr(self, "_form_of_" + type(node).__name__, None)
            form = method(node, value) if method and not is_told else None
            if form is None and not (is_told or isinstance(node, _ONLY_LOOK)):
                inner = (getattr(each, "iter", each) for each in ast.iter_child_nodes(node))
                self.lose(*map(self.form_of, inner))
            self._forms[node] = form or self._of_value(value)
        return value

    def form_of(self, node: "Any") -> Form:
        return Constant(None) if node is None else self._forms.get(node, OWN)

    def _of_value(self, value: Value) -> Form:
        return forms.of_value(value, self.tables["stand_ins"]["objects"])

    # Each of these gives None where the value tells as much.

    def _form_of_List(self, node: "Any", _: Value) -> "Form | None":
        if any(isinstance(each, ast.Starred) for each in node.elts):
            return None
        return Row(map(self.form_of, node.elts), list if isinstance(node, ast.List) else tuple)

    _form_of_Tuple = _form_of_List

    def _form_of_Dict(self, node: "Any", _: Value) -> "Form | None":
        parts = [self.form_of(each) for pair in zip(node.keys, node.values) for each in pair]
        return Row(parts, dict) if all(node.keys) else None

    def _form_of_Slice(self, *_: "Any") -> Form:
        return Constant(slice(None))

    def _form_of_Index(self, node: "Any", _: Value) -> Form:  # before Python 3.9, as is the next
        return self.form_of(node.value)

    def _form_of_ExtSlice(self, node: "Any", _: Value) -> Form:
        parts = (self._forms.get(each) or self._form_of_dimension(each) for each in node.dims)
        return Row(parts, tuple)

    def _form_of_dimension(self, node: "Any") -> Form:
        self.evaluate(node)
        return self.form_of(node)

    def _form_of_BinOp(self, node: "Any", _: Value) -> Form:
        left, right = self.form_of(node.left), self.form_of(node.right)
        if _is_a_row(left) and _is_a_row(right) and isinstance(node.op, ast.Add):
            return Row(left.parts + right.parts, list)
        times = getattr(right, "thing", None) if isinstance(node.op, ast.Mult) else None
        if _is_a_row(left) and type(times) is int and 0 < times * len(left.parts) < _LONGEST_ROW:
            return Row(left.parts * times, list)
        return Blend((left, right), type(node.op).__name__)

    def _form_of_UnaryOp(self, node: "Any", _: Value) -> "Form | None":
        return None if isinstance(node.op, ast.Not) else Blend([self.form_of(node.operand)], "Bit")

    def _form_of_Compare(self, node: "Any", _: Value) -> Form:
        return Blend(map(self.form_of, [node.left] + node.comparators), "Compare")

    def _form_of_Subscript(self, node: "Any", _: Value) -> "Form | None":
        whole = self.form_of(node.value)
        return self._part(node, Part(whole, key=self.form_of(node.slice)))

    def _form_of_Attribute(self, node: "Any", _: Value) -> "Form | None":
        whole = self.form_of(node.value)
        names = getattr(whole.thing, "__dict__", {}) if isinstance(whole, Constant) else {}
        if type(names.get(node.attr)) is float:  # such as numpy.nan
            return Constant(names[node.attr])
        return self._part(node, Part(whole, node.attr))

    def _part(self, node: "Any", form: Part) -> "Form | None":
        if not forms.is_a_packages(form.whole):
            return None
        if self.is_sure:
            self.add(node, form)
        return form

    def callee_of(self, function: "Any") -> Form:
        is_a_method = isinstance(function, ast.Attribute)
        return Part(self.form_of(function.value), function.attr) if is_a_method else self.form_of(function)

    def _form_of_Call(self, node: "Any", value: Value) -> "Form | None":
        callee = self.callee_of(node.func)
        made = Made(callee, *self.given(node))
        if _changes_a_table(made):
            self.set_up.add(made.name.partition(".")[0])
        if not _is_installed(callee):
            if not matches([callee.name], self.tables["stand_ins"]["only_looks"]):
                self.lose(*made.parts[1:], *callee.parts)
            return None
        source = origins.data_of(made, self.tables["stand_ins"]["sources"])
        if source or matches([made.name], self.tables["stand_ins"]["gives_an_array"]):
            return source or Data("NUMBERS", name="numpy.ndarray")
        made = self._with_files(made)
        known = self._of_value(value)
        made.otherwise = known if isinstance(known, Data) and known.code else Data(name=made.name)
        is_of_an_object = any(isinstance(each, Made) and each is not made for each in made.walk())
        if is_of_an_object or forms.has_data(made) or self._makes_an_object(made):
            found: "Form | None" = made if self.add(node, made) else None
        else:
            found = self._incidental(node, made, known)
        if found is made and isinstance(value, Instance) and not value.form:
            value.form, made.is_an_instance = made, True
        return found

    def _with_files(self, made: Made) -> Made:
        """A file that one call saves and another loads holds stand-ins."""
        tables, word = self.tables["stand_ins"], made.name.rpartition(".")[2]
        paths = {each: os.path.normpath(forms.text_of(each)) for each in made.parts if forms.text_of(each)}
        if re.search(tables["saves"], word):
            self._savers.update(dict.fromkeys(paths.values(), made))
        first = next(iter(made.positional), OWN)
        if re.search(tables["loads"], word) and paths.get(first) in self._savers:
            saved = forms.Saved(first, self._savers[paths[first]])
            return Made(made.callee, [saved, *made.positional[1:]], made.keywords)
        return made

    def _incidental(self, node: "Any", made: Made, known: Form) -> Form:
        """A function that is given only constants. To try it for its own sake would be to run the job."""
        tables, package, found = self.tables["stand_ins"], made.name.partition(".")[0], OWN
        if made.otherwise.code or re.search(tables["makes_data"], made.name):
            found = made.otherwise
        if not isinstance(known, Data):
            found = known
        if found is OWN and self.add(node, made):
            found, self.sketch[-1].is_incidental = made, True
        if package not in tables["of_data"] and not re.search(tables["has_no_bearing"], made.name):
            earlier = self._without_data.get(package, ())
            self._without_data[package] = (*earlier, made) if len(earlier) < _MOST_WITHOUT_DATA else (OWN,)
        return found

    def _makes_an_object(self, made: Made) -> bool:
        is_listed = matches([made.name], self.tables["stand_ins"]["constructs"])
        return is_listed or forms.class_called(made) is not None

    def given(self, node: "Any") -> "tuple[list[Form], dict[str, Form]]":
        """A call's arguments, with OWN for what is spread out, unless that is a dict or a package's."""
        keywords: "dict[str, Form]" = {}
        for each in node.keywords:
            form = self.form_of(each.value)
            if not each.arg and isinstance(form, Row) and form.kind is dict and not form.is_lost:
                keys = (str(getattr(key, "thing", "")) for key in form.parts[::2])
                keywords.update(zip(keys, form.parts[1::2]))
            elif not each.arg and forms.SPREAD not in keywords and isinstance(form, (Made, Part, Data)):
                keywords[forms.SPREAD] = form
            else:
                keywords[each.arg or ""] = form if each.arg else OWN
        spread = [self.form_of(each.value) for each in node.args if isinstance(each, ast.Starred)]
        self.lose(*spread)
        return [OWN if isinstance(each, ast.Starred) else self.form_of(each) for each in node.args], keywords

    def add(self, node: "Any", form: Form) -> bool:
        """Whether it has become a step that can be tried."""
        turns = self._turns[node] = self._turns.get(node, 0) + self.is_sure
        can_be_tried = self.is_sure and not self.silence and turns <= _MOST_TURNS
        step = Step(form, self.site(), self.handlers, can_be_tried)
        step.suspects, self.suspects = self.suspects, set()
        step.left_out = self._without_data.get(step.package, ())
        self.sketch.append(step)
        return can_be_tried

    def lose(self, *given: Form) -> None:
        """Something that no stand-in follows may change these."""
        for each in given:
            if isinstance(each, Row):
                each.is_lost = each.kind is not tuple
                self.lose(*set(each.parts))
        objects = list(filter(forms.is_a_packages, given))
        if objects:
            self.sketch.append(Step(Row(objects, tuple), "", [], False))


def _is_a_row(form: Form) -> bool:
    return isinstance(form, Row) and form.kind is list and not form.is_lost


def _changes_a_table(made: Made) -> bool:
    """One that a package keeps, such as that of its colours."""
    table = getattr(getattr(made.callee, "whole", None), "thing", None)
    return issubclass(type(table), (dict, list, set)) and forms.method_of(made) in _CHANGE_A_TABLE


def _is_installed(callee: Form) -> bool:
    """Whether it comes from a package: not from Python, the job, or nobody knows where."""
    while isinstance(callee, Part):
        callee = callee.whole
    if not isinstance(callee, Constant):
        return bool(callee.name)
    is_named = "." in callee.name or values.is_module(callee.thing)
    home = signatures.home_of(callee.thing) or callee.name
    return is_named and not (values.is_plain(callee.thing) or members.is_standard(home))
