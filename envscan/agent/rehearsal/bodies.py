"""What a real function's source says of every call: the classes it returns, and the keywords it ignores."""

import ast
import inspect
import types

from envscan.agent.rehearsal import members, signatures, syntax, values

MYPY = False
if MYPY:
    from typing import Any

_MOST_HOPS = 3


def classes_returned(kind: type, method: str, is_exact: bool, hops: int = _MOST_HOPS) -> "tuple[type, ...]":
    """Empty unless each `return` gives the object itself, a new one, or what such a method returns."""
    function = inspect.unwrap(inspect.getattr_static(kind, method, print))
    node = signatures.node_of(function) if hops and type(function) is types.FunctionType else None
    if not (isinstance(node, ast.FunctionDef) and node.args.args) or inspect.isgeneratorfunction(function):
        return ()
    if not is_exact and members.is_redefined(kind, method):
        return ()
    found: "list[type]" = []
    for result in (each.value for each in syntax.own_nodes(node.body) if isinstance(each, ast.Return)):
        words, itself = _words(getattr(result, "func", result)), node.args.args[0].arg
        if not isinstance(result, ast.Call):
            more: "tuple[type, ...]" = (kind,) if words == [itself] else ()
        elif len(words) == 2 and words[0] == itself:
            more = classes_returned(kind, words[1], is_exact, hops - 1)
        else:
            more = _constructed(function, words)
        if not more:
            return ()
        found += [each for each in more if each not in found]
    return tuple(found)


def _words(node: "Any") -> "list[str]":
    """Of a dotted name; else one of them is empty."""
    return [*_words(node.value), node.attr] if isinstance(node, ast.Attribute) else [getattr(node, "id", "")]


def _constructed(function: "Any", words: "list[str]") -> "Any":
    """The class of that name, unless a `__new__` or a metaclass may make another."""
    code = function.__code__
    is_local = words[0] in code.co_varnames + code.co_cellvars + code.co_freevars
    thing: "Any" = None if is_local else function.__globals__.get(words[0])
    for word in words[1:]:
        thing = vars(thing).get(word) if values.is_module(thing) else None
    makers = (thing.__new__, type(thing).__call__) if values.is_class(thing) else ()
    return (thing,) if makers and types.FunctionType not in map(type, makers) else ()


def only_raises(function: "Any", *errors: str) -> bool:
    """Whether its one statement raises one of these."""
    if set(errors).isdisjoint(function.__code__.co_names):
        return False
    statements = getattr(signatures.node_of(function), "body", [])[bool(function.__doc__) :]
    return len(statements) == 1 and isinstance(statements[0], ast.Raise)


def ignores(function: "Any", keyword: str) -> bool:
    """It only picks other names from its **kwargs, or hands them to itself, and so this one has no effect."""
    node = signatures.node_of(function)
    if node is None or node.args.kwarg is None or "locals" in function.__code__.co_names:
        return False
    holders, harmless = {node.args.kwarg.arg}, []
    for call in (each for each in ast.walk(node) if isinstance(each, ast.Call)):
        words, first = _words(call.func), "".join(getattr(each, "id", "") for each in call.args[:1])
        receiver: "Any" = getattr(call.func, "value", None)
        if words == [node.name]:
            harmless += [each.value for each in call.keywords if not each.arg]
        elif words[1:] in (["pop"], ["get"]) and call.args and values.literal(call.args[0]):
            harmless.append(receiver)
        elif words[1:] == ["update"] and first in holders and words[0] in syntax.assigned(node.body):
            holders.add(words[0])
            harmless += [receiver, call.args[0]]
    reads = (each for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is ast.Load)
    text = members.text_of(function.__code__.co_filename)
    is_quoted = any(quote % keyword in text for quote in ("'%s'", '"%s"'))
    return all(each in harmless for each in reads if each.id in holders) and not is_quoted


def keywords_added(function: "Any") -> "list[str]":
    """Those that it spells where it hands its own on to a function that it has looked up."""
    node = signatures.node_of(function)
    for call in _handing_on(node) if node else ():
        if call.func.id in function.__code__.co_varnames:
            return [each.arg for each in call.keywords if each.arg]
    return []


def first_refusal(function: "Any", keywords: "list[str]") -> "tuple[str, str] | None":
    """The job's function, or the one class to which it hands its **kwargs, and a keyword that it lacks."""
    node, scope, title = function.node, function.scope, function.node.name
    keywords = [each for each in keywords if each not in _named(node)]
    if keywords and node.args.kwarg:
        calls = _handing_on(node)
        uses = [each for each in ast.walk(node) if getattr(each, "id", "") == node.args.kwarg.arg]
        kind = scope.names.get(calls[0].func.id) if len(calls) == len(uses) == 1 else None
        node = getattr(getattr(kind, "members", {}).get("__init__"), "node", None)
        if not isinstance(kind, values.Class) or node is None or node.args.kwarg:
            return None
        title, keywords = kind.title + ".__init__", [each for each in keywords if each not in _named(node)]
    return (title, keywords[0]) if keywords else None


def _handing_on(node: "Any") -> "list[Any]":
    """Its calls of a plain name that are given its own **kwargs."""
    own = node.args.kwarg and node.args.kwarg.arg
    calls = (
        each for each in ast.walk(node) if isinstance(each, ast.Call) and isinstance(each.func, ast.Name)
    )
    return [
        call
        for call in calls
        if any(not each.arg and getattr(each.value, "id", "") == own for each in call.keywords)
    ]


def _named(node: "Any") -> "list[str]":
    return [each.arg for each in node.args.args + node.args.kwonlyargs]
