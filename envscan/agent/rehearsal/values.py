"""What a rehearsal knows of a value: a real object, something that the job would make, or nothing."""

import ast
import builtins
import enum
import sys
import types
from functools import lru_cache

MYPY = False
if MYPY:
    from collections.abc import Iterable
    from typing import Any


class Value:
    thing: "Any" = object()  # the real object, where there is one
    is_true = False  # known to be, though no more is known of it
    name = ""  # dotted, as the job comes by it: `numpy.linalg.norm`, `pandas.DataFrame.to_sql`

    @property
    def text(self) -> str:
        """Empty unless it is a known string."""
        return self.thing if type(self.thing) is str else ""


UNKNOWN = Value()


class Real(Value):
    """A module, class, function or constant of the target."""

    def __init__(self, thing: "Any", name: str = "") -> None:
        self.thing, self.name = thing, name


class Source:
    """A file, with what its text says about which of its globals stay as they are."""

    def __init__(self, path: str, module: str, text: str, is_own: bool) -> None:
        self.path, self.module, self.text, self.is_own = path, module, text, is_own
        self.package = module.rpartition(".")[0]
        self.has_cells = False  # it is a notebook, and a line number is that of a cell
        self.postpones_annotations = sys.version_info >= (3, 14)


class Scope:
    def __init__(
        self, source: Source, parent: "Scope | None" = None, real: "dict[str, Any] | None" = None
    ) -> None:
        """`real` are the globals of an installed function."""
        self.source, self.parent, self.real = source, parent, real or {}
        self.names: "dict[str, Value]" = {}
        self.shared: "set[str]" = set()  # declared global or nonlocal
        self.is_class = False


class Module(Value):
    """One of the user's, which is read and never run."""

    def __init__(self, scope: Scope, folders: "list[str] | None") -> None:
        self.scope, self.folders = scope, folders


class Function(Value):
    def __init__(self, node: "Any", scope: Scope, defaults: "dict[str, Value]") -> None:
        self.node, self.scope, self.defaults = node, scope, defaults
        self.home: "Value" = UNKNOWN  # its class, for super()
        self.annotated: "dict[str, Value]" = {}  # what its annotations say of its parameters and its result
        self.kind = ""  # staticmethod, classmethod or property


class Decorated(Value):
    """A function of the job's behind an installed decorator, which may give it other arguments."""

    def __init__(self, function: Value, is_sure: bool, by: Value) -> None:
        self.function, self.is_sure, self.by = function, is_sure, by
        self.kind = ""  # as for a Function


class Class(Value):
    def __init__(self, title: str, bases: "list[Value]", members: "dict[str, Value]") -> None:
        self.title, self.bases, self.members = title, bases, members
        self.as_error: "type | None" = None
        self.is_decorated = False


class Instance(Value):
    def __init__(self, kind: "Real | Class", known_by: str = "constructor") -> None:
        """Unless a constructor made it, its class may be a subclass of `kind`."""
        self.kind, self.known_by, self.name = kind, known_by, kind.name
        self.members: "dict[str, Value]" = {}
        self.options: "dict[str, Any]" = {}  # the constants that its constructor was given by keyword
        self.holds: "list[Any]" = []  # the classes of the objects that it was given; None where not installed
        self.form: "Any" = None  # how the job has made it, for a stand-in
        self.is_changed = False  # by the job, since then


class Product(Value):
    """What a package has made, or a part of that. It is of one of the `kinds`, if any are known."""

    def __init__(self, package: str, kinds: "tuple[type, ...]", is_nested: bool = False) -> None:
        """If it `is_nested`, it may also be an array of such objects, or of such arrays."""
        self.package, self.kinds, self.is_nested = package, kinds, is_nested


product = lru_cache(None)(Product)  # alike ones are the same, as all that is unknown is


class OpenFile(Value):
    """Nothing but its path is known."""

    def __init__(self, path: str) -> None:
        self.path = path


class Bound(Value):
    def __init__(self, function: Value, receiver: Value, name: str = "") -> None:
        self.function, self.receiver, self.name = function, receiver, name


class Partial(Value):
    """What functools.partial makes of an installed function or class."""

    def __init__(self, function: Value, given: "Arguments") -> None:
        self.function, self.given = function, given

    def completed(self, more: "Arguments") -> "Arguments":
        joined = Arguments(self.given.positional + more.positional)
        joined.keywords = dict(self.given.keywords, **more.keywords)
        joined.more_positional = more.more_positional
        joined.more_keywords = self.given.more_keywords or more.more_keywords
        return joined


class Super(Value):
    def __init__(self, home: Value, receiver: Value) -> None:
        self.home, self.receiver = home, receiver


class Items(Value):
    """A tuple or a list. Once `is_open`, something that was not followed may have changed it."""

    def __init__(self, items: "Iterable[Value]", is_list: bool = False, is_open: bool = False) -> None:
        self.items, self.is_list, self.is_open = list(items), is_list, is_open
        self.may_be_empty = False  # it is what a filter or a search has left


class Keywords(Value):
    """A dict with names as its keys. It has those in `items`; if `is_open`, perhaps others too."""

    def __init__(self, items: "dict[str, Value]", is_open: bool = False) -> None:
        self.items, self.is_open = items, is_open


class Parser(Value):
    """An ArgumentParser, or a part of a `whole` one. Once `is_open`, it may have more options."""

    def __init__(self, real: "Any", whole: "Parser | None" = None) -> None:
        self.real, self.is_open = real, False
        self.whole: Parser = whole or self


class Namespace(Value):
    """What a Parser has read from the command line."""

    def __init__(self, options: "dict[str, Value]") -> None:
        self.options = options


class Arguments:
    def __init__(self, positional: "Iterable[Value]" = (), is_open: bool = False) -> None:
        self.positional = list(positional)
        self.keywords: "dict[str, Value]" = {}
        self.more_positional = self.more_keywords = is_open
        self.node: "Any" = None  # the job's call, if they are its own

    def values(self) -> "list[Value]":
        return self.positional + list(self.keywords.values())

    def first(self) -> Value:
        return self.positional[0] if self.positional else UNKNOWN

    def after(self, first: Value) -> "Arguments":
        joined = Arguments([first] + self.positional)
        vars(joined).update(vars(self), positional=joined.positional)
        return joined


class StandIn:
    """Takes the place of something of the job's in a real module, where the job puts a shim."""

    __path__: "list[str]" = []  # noqa: RUF012
    __spec__ = None

    def __call__(self, *_: "Any", **__: "Any") -> "StandIn":
        return self

    def __getattr__(self, name: str) -> "StandIn":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __mro_entries__(self, _: "Any") -> "tuple[type, ...]":
        return (type("StandIn", (), {}),)


_SCALARS = (str, bytes, int, float, complex, type(None), enum.Enum, range, slice)


def is_plain(thing: "Any") -> bool:
    """It cannot change, and comparing it runs nothing of consequence."""
    kind = type(thing)  # isinstance would ask a lazy proxy for its class
    if issubclass(kind, (tuple, frozenset)):
        return all(map(is_plain, thing))
    return issubclass(kind, _SCALARS) or kind.__name__.endswith(("Version", "PosixPath", "WindowsPath"))


def is_module(thing: "Any") -> bool:
    return issubclass(type(thing), types.ModuleType)


def is_class(thing: "Any") -> bool:
    return issubclass(type(thing), type) and "GenericAlias" not in type(thing).__name__


def is_constant(value: Value) -> bool:
    return isinstance(value, Real) and is_plain(value.thing)


def name_of(thing: "Any") -> str:
    """As its package spells it; empty unless it is a module, a class or a function."""
    if is_module(thing):
        return str(object.__getattribute__(thing, "__dict__").get("__name__", ""))
    if is_class(thing) or type(thing) in (types.FunctionType, types.BuiltinFunctionType):
        return "%s.%s" % (thing.__module__, thing.__qualname__)
    return ""


def real(thing: "Any", name: str = "") -> Value:
    return UNKNOWN if type(thing) is StandIn else Real(thing, name)


def concrete(value: Value) -> "Any":
    """The object itself. Raises LookupError unless it is a constant, a class, a module or a row of those."""
    if isinstance(value, Items) and not value.is_open:
        return (list if value.is_list else tuple)(map(concrete, value.items))
    if isinstance(value, Real):
        thing = value.thing
        if is_plain(thing) or is_module(thing) or is_class(thing):
            return thing
    raise LookupError


def result(thing: "Any") -> Value:
    """What a real evaluation gave."""
    if isinstance(thing, (list, map, zip, enumerate, reversed)):
        return Items(map(result, thing), is_list=True)
    return real(thing)


def some_or_none() -> Items:
    """Unknown items, of which there may well be none."""
    found = Items([], is_list=True, is_open=True)
    found.may_be_empty = True
    return found


def may_be_empty(value: Value) -> bool:
    return isinstance(value, Items) and value.is_open and value.may_be_empty


def is_unknown(value: "Value | None") -> bool:
    return value is UNKNOWN or isinstance(value, (Product, OpenFile))


def is_opaque(value: Value) -> bool:
    """An installed decorator may have made anything of a function, such as a property."""
    return is_unknown(value) or isinstance(getattr(value, "function", value), Decorated)


def error_class(kind: Value) -> "Any":
    """The real class of exceptions, or an empty one with the same bases as the job's; else None."""
    if isinstance(kind, Class) and kind.as_error is None:
        bases = tuple(filter(None, map(error_class, kind.bases)))
        try:
            kind.as_error = type("OwnError", bases, {}) if bases else None
        except TypeError:
            return None
    if isinstance(kind, Class):
        return kind.as_error
    return kind.thing if is_class(kind.thing) and issubclass(kind.thing, BaseException) else None


def truth(value: Value) -> "bool | None":
    if isinstance(value, (Items, Keywords)):
        return bool(value.items) if not value.is_open else None
    if isinstance(value, Real) and is_plain(value.thing):
        return bool(value.thing)
    if is_opaque(value):
        return None
    is_true = isinstance(value, Real) and (is_module(value.thing) or hasattr(type(value.thing), "__code__"))
    return True if is_true or value.is_true or isinstance(value, (Function, Module, Bound)) else None


def merged(first: "Value | None", second: "Value | None") -> Value:
    """What is known of a name after two branches, in each of which it may be unbound."""
    if first is None or second is None:
        only = first or second or UNKNOWN
        return UNKNOWN if is_constant(only) or isinstance(only, (Items, Keywords)) else only
    if isinstance(first, Instance) and isinstance(second, Instance) and first is not second:
        is_alike = _same(first.kind, second.kind) and first.known_by == second.known_by
        return Instance(first.kind, first.known_by) if is_alike else UNKNOWN
    if _same(first, second):
        return first
    escape(first)  # either may be changed under this name
    escape(second)
    return UNKNOWN


def _same(first: Value, second: Value) -> bool:
    is_real = isinstance(first, Real) and isinstance(second, Real)
    return first is second or (is_real and first.thing is second.thing)


def escape(value: Value) -> None:
    """Code that is not followed gets hold of it."""
    parts = parts_of(value)
    if isinstance(value, Keywords):
        value.items, value.is_open = {}, True
    elif isinstance(value, Items) and value.is_list:
        value.items, value.is_open = [], True
    elif isinstance(value, Parser):
        value.whole.is_open = True
    for each in parts:
        escape(each)


def escape_parts(value: Value) -> None:
    """Any of them may have been taken out, and changed under another name."""
    for each in parts_of(value):
        escape(each)


def parts_of(value: Value) -> "list[Value]":
    if isinstance(value, Keywords):
        return list(value.items.values())
    return value.items if isinstance(value, Items) else []


def classes_in(given: "list[Value]") -> "list[Any]":
    """Of these objects, also in lists; None for each that is not known to be of an installed class."""
    found: "list[Any]" = []
    for each in given:
        if isinstance(each, Items):
            found += classes_in(each.items) + [None] * each.is_open
        elif not is_constant(each):
            found.append(
                each.kind.thing if isinstance(each, Instance) and is_class(each.kind.thing) else None
            )
    return found


def lineage(kind: Value) -> "list[Value]":
    """The classes in which an attribute is looked for, in order."""
    if isinstance(kind, Real) and is_class(kind.thing):
        return [Real(each) for each in type.mro(kind.thing)] if kind.thing is not type else [kind]
    if not isinstance(kind, Class):
        return [UNKNOWN]
    every = [kind] + [each for base in kind.bases or [Real(builtins.object)] for each in lineage(base)]
    return [each for at, each in enumerate(every) if not any(_same(each, later) for later in every[at + 1 :])]


def real_classes(kind: Value) -> "list[Any]":
    """Those of its lineage that are installed, or Python's."""
    return [each.thing for each in lineage(kind) if isinstance(each, Real)]


def literal(node: "Any") -> "Value | None":
    """Before Python 3.8, each kind of constant has a node of its own."""
    kind = type(node).__name__
    if kind in ("Constant", "Num", "Str", "Bytes", "NameConstant"):
        return Real(ast.literal_eval(node))
    return Real(...) if kind == "Ellipsis" else None
