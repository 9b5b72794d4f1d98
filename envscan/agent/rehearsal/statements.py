"""Statements that bind names: assignments, imports and definitions."""

import ast

from envscan.agent import failures
from envscan.agent.rehearsal import members, syntax, values
from envscan.agent.rehearsal.handling import Handling
from envscan.agent.rehearsal.state import Frame, Thrown
from envscan.agent.rehearsal.values import UNKNOWN, Class, Function, Real, Scope, Value
from envscan.agent.rehearsal.verdicts import package_at

MYPY = False
if MYPY:
    from typing import Any


class Statements(Handling):
    def block(self, body: "list[Any]") -> str:
        for node in body:
            self.frame.line = node.lineno
            left = self._do(node)
            if left:
                return str(left)
        return ""

    def _do(self, node: "Any") -> "Any":
        try:
            return getattr(self, "_do_" + type(node).__name__.replace("Async", ""), self._do_other)(node)
        except Exception as error:
            packages = (package_at(frame) for frame, _ in failures.frames_of(error))
            if isinstance(error, Thrown) or all(map(members.is_standard, packages)):
                raise
        # An object has objected to being looked at, which the job does not do.
        self.forget([node])
        self.undecided()
        return ""

    def _do_other(self, node: "Any") -> None:
        """Such as `del` and `pass`."""
        self.forget([node])

    def _do_Expr(self, node: "Any") -> str:
        self.evaluate(node.value)
        self.may_have_exited |= self.in_own_code and syntax.starts_anew(node)
        return self.exit(node) if syntax.is_exit(node) else ""

    def _do_Assign(self, node: "Any") -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)
            if isinstance(target, ast.Name) and (value.text or isinstance(node.value, ast.JoinedStr)):
                self.frame.messages[target.id] = value.text or "...".join(syntax.strings_in(node.value))

    def _do_AnnAssign(self, node: "Any") -> None:
        if not self.frame.scope.parent or self.frame.scope.is_class:
            self._annotation(node.annotation)
        if node.value:
            value = self._annotated(self.evaluate(node.value), node.annotation)
            is_a_field = self.frame.scope.is_class  # and a constructor may be given another value
            self.assign(node.target, UNKNOWN if is_a_field else value)

    def _do_AugAssign(self, node: "Any") -> None:
        value = self.evaluate(node.value)
        before = self.look_up(node.target.id) if isinstance(node.target, ast.Name) else UNKNOWN
        if getattr(node.target, "attr", "") == "path" and getattr(node.target.value, "id", "") == "sys":
            self.edit_path(value, False)
        else:
            values.escape(before)
            self.assign(node.target, UNKNOWN)

    def _do_Import(self, node: "Any") -> None:
        for each in node.names:
            module, top = self.module(each.name), each.name.partition(".")[0]
            self.bind(each.asname or top, module if each.asname or module is UNKNOWN else self.module(top))
            if module is UNKNOWN:
                self.undecided()

    def _do_ImportFrom(self, node: "Any") -> None:
        home = self.absolute(node.module, node.level)
        if home == "__future__":
            self.frame.scope.source.postpones_annotations |= any(
                each.name == "annotations" for each in node.names
            )
            return
        module = self.module(home)
        for each in node.names:
            if each.name == "*" and isinstance(module, values.Module):
                self.frame.scope.names.update(
                    item for item in module.scope.names.items() if item[0][0] != "_"
                )
            else:
                self.bind(each.asname or each.name, self.imported_from(module, home, each.name))
        if module is UNKNOWN:
            self.undecided()

    def _do_FunctionDef(self, node: "Any") -> None:
        declared = node.args
        positional = getattr(declared, "posonlyargs", []) + declared.args
        given = list(zip(reversed(positional), reversed(declared.defaults)))
        given += [pair for pair in zip(declared.kwonlyargs, declared.kw_defaults) if pair[1]]
        function = Function(
            node, self.frame.scope, {each.arg: self.evaluate(default) for each, default in given}
        )
        for each in function.defaults.values():
            values.escape(each)
        for each in positional + declared.kwonlyargs if self.in_own_code else ():
            self._annotation(each.annotation)
            function.annotated[each.arg] = self._annotated(UNKNOWN, each.annotation)
        self._annotation(node.returns)
        function.annotated["return"] = self._annotated(UNKNOWN, node.returns)
        self._define(node, function)

    def _annotation(self, node: "Any") -> None:
        if node and self.in_own_code and not self.frame.scope.source.postpones_annotations:
            self.evaluate(node)

    def _annotated(self, value: Value, annotation: "Any") -> Value:
        if (
            values.is_unknown(value)
            and isinstance(annotation, (ast.Name, ast.Attribute))
            and self.in_own_code
        ):
            kind = self._quietly(annotation)
            if isinstance(kind, Real) and values.is_class(kind.thing):
                return self.instance_of(kind.thing, "annotation")
        return value

    def _do_ClassDef(self, node: "Any") -> None:
        outer = self.frame.scope
        scope = Scope(outer.source, outer.parent if outer.is_class else outer)
        scope.is_class = True
        bases = [self.evaluate(each) for each in node.bases] + [UNKNOWN for _ in node.keywords[:1]]
        self.run_frame(Frame(scope, self.is_sure), node.body)
        kind = Class(node.name, bases, scope.names)
        kind.is_decorated = bool(node.decorator_list)
        for member in scope.names.values():
            while isinstance(member, values.Decorated):
                member = member.function
            if isinstance(member, Function) and member.scope is scope:
                member.home = kind
        self._define(node, kind)

    def _define(self, node: "Any", value: Value) -> None:
        if any(syntax.last_word(each) in ("setter", "deleter") for each in node.decorator_list):
            return  # the name goes on standing for the property
        for each in reversed(node.decorator_list):
            spelled = self._quietly(getattr(each, "func", each)).name or "." + syntax.last_word(each)
            value = self.decorate(self.evaluate(each), spelled, value)
        self.bind(node.name, value)

    def _do_Return(self, node: "Any") -> str:
        self.frame.results.append(self.evaluate(node.value))
        if self.frame.handling and self.in_own_code and syntax.returns_a_failure(node):
            self.give_up(SystemExit())
        return "return"

    def _do_Break(self, _: "Any") -> str:
        return "break"

    def _do_Continue(self, _: "Any") -> str:
        return "continue"
