"""Hollow classes: they have the bases, members and signatures of the job's, and none of its code.

A package calls their methods as it would call the job's, and so shows whether the signatures still fit.
"""

import ast
import inspect
import types

from envscan.agent.rehearsal import members, syntax, values
from envscan.agent.rehearsal.forms import Heir
from envscan.agent.rehearsal.standins import Unlike, parameters_of
from envscan.agent.rehearsal.values import Function

MYPY = False
if MYPY:
    from collections.abc import Callable
    from typing import Any

HOME = "__main__"
_NOT_GIVEN = object()


class _Untold:
    """A property or a class's variable, whose value only the job's code could tell."""

    def __get__(self, holder: "Any", _: "Any" = None) -> "Any":
        if holder is None:  # a metaclass goes through all members
            return self
        raise Unlike


def hollow(heir: Heir, rows: "dict[str, dict[str, str]]", evaluate: "Callable[..., Any]") -> type:
    """`rows` have, by base class, the expression that takes the place of a method."""
    fillings: "dict[str, str]" = {}
    for name, row in rows.items():
        if any(members.loaded(name) in each.__mro__ for each in heir.bases):
            fillings.update(row)

    def act(name: str, this: "Any", given: "dict[str, Any]") -> "Any":
        given = {key: each for key, each in given.items() if each is not _NOT_GIVEN}
        try:
            if name in fillings:
                return evaluate(fillings[name], SELF=this, GIVEN=list(given.values()))
            if name.startswith("__") and not hasattr(super(kind, this), name):
                raise Unlike
            return _inherit(getattr(super(kind, this), name, None), given)
        except Exception:  # the job's own method may be there to avoid just that
            raise Unlike from None

    def initialise(this: "Any", *positional: "Any", **keywords: "Any") -> None:
        try:
            super(kind, this).__init__(*positional, **keywords)
        except Exception:
            if "__init__" in heir.own:  # the job's own may give its base other arguments
                raise Unlike from None
            raise
        evaluate(fillings.get("__init__", "None"), SELF=this)
        for name in set_up_calls(heir) or ():
            getattr(this, name)()

    def fill(names: "dict[str, Any]") -> None:
        for name, member in heir.own.items():
            if isinstance(member, Function) and not member.kind and hasattr(member.node, "name"):
                names[name] = _method(heir.title, member.node, act)
            elif not name.startswith("__"):
                names[name] = member.thing if values.is_constant(member) else _Untold()
        names.update(__init__=initialise, __module__=HOME)

    kind: "Any" = types.new_class(heir.title, heir.bases, {}, fill)
    return kind  # type: ignore[no-any-return]


def set_up_calls(heir: Heir) -> "list[str] | None":
    """The inherited methods that its constructor calls; None if that may do more to the object."""
    node = getattr(heir.own.get("__init__"), "node", None)
    if node is None or heir.has_own_base or not node.args.args:
        return None
    this = node.args.args[0].arg
    uses = sum(getattr(each, "id", "") == this for each in ast.walk(node))
    reads = [each for each in ast.walk(node) if getattr(getattr(each, "value", None), "id", "") == this]
    in_super = [each for each in ast.walk(node) if getattr(getattr(each, "func", None), "id", "") == "super"]
    called = [each.func for each in ast.walk(node) if isinstance(each, ast.Call) and each.func in reads]
    plain = [
        each.value.func
        for each in node.body
        if isinstance(getattr(each, "value", None), ast.Call) and not (each.value.args or each.value.keywords)
    ]
    names = [each.attr for each in plain if each in called and isinstance(each, ast.Attribute)]
    is_inherited = all(name not in heir.own and hasattr(heir.bases[0], name) for name in names)
    is_handed_on = uses > len(reads) + sum(bool(each.args) for each in in_super)  # type: ignore[attr-defined]
    is_simple = len(in_super) == 1 and len(names) == len(called) and is_inherited and not is_handed_on
    return names if is_simple else None


def _method(title: str, node: "Any", act: "Callable[..., Any]") -> "Any":
    positional = [each.arg for each in getattr(node.args, "posonlyargs", []) + node.args.args]
    if not positional:
        return _Untold()
    named = positional[1:] + [each.arg for each in node.args.kwonlyargs]
    given = "{%s}" % ", ".join("%r: %s" % (each, each) for each in named)
    result = "_act(%r, %s, %s)" % (node.name, positional[0], given)
    return syntax.hollow(title, node, result, _=_NOT_GIVEN, _act=act, __name__=HOME)


def _inherit(method: "Any", given: "dict[str, Any]") -> "Any":
    """The job may have other names for the parameters that the base class requires."""
    if method is None:
        return None
    declared = parameters_of(method)
    required = [
        name
        for name, each in declared.items()
        if each.default is inspect.Parameter.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
    ]
    rest = list(given.items())[len(required) :]
    return method(
        *list(given.values())[: len(required)], **{key: each for key, each in rest if key in declared}
    )
